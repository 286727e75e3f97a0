"""A project's settings in `project.toml`, and the fixed limits on input."""

import tomllib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal, get_args

from lfstudio.core.errors import InputError
from lfstudio.core.serialization import from_dict, serializable, to_dict

# Each limit is above real use, so input that exceeds it is a mistake or a decompression bomb.
MAX_MESSAGE_LENGTH = 1_000_000  # characters: ten times a very long e-mail
MAX_ID_LENGTH = 256
MAX_LINE_LENGTH = 10_000_000  # characters in a line of any text file but JSON
MAX_COLUMNS = 2_000
MAX_ROWS = 20_000_000
MAX_NESTING = 32  # depth of lists and objects in JSON, YAML and Parquet
# A value that is parsed in one piece takes ten to fifty times its size in memory.
MAX_JSON_VALUE = 32_000_000  # characters; a top-level list is streamed item by item
MAX_YAML_SIZE = 8_000_000  # characters, with aliases expanded
# Real text compresses about 5:1. Repetitive text compresses far better, hence the allowance.
MAX_UNPACKED_RATIO = 100
UNPACKED_ALLOWANCE = 200_000_000  # bytes that a file of any size may decompress to
EXCEL_ROWS = 1_048_576
EXCEL_CELL_LENGTH = 32_767  # UTF-16 code units

LabelMethod = Literal["lfstudio", "majority", "snorkel"]
DEVICES = ("cpu", "cuda")
_MIN_REFERENCE_SIZE = 100

DEFAULT_SETTINGS_FILE = b"""\
# The label model: "lfstudio", "majority" or "snorkel".
model = "lfstudio"

# Whether a message's neighbours count beside its own votes.
spread = true

# The distinct texts that everything is fitted on. More finds rarer intents and takes longer.
reference_size = 20_000

# Where the encoder runs: "cpu" or "cuda".
device = "cpu"
"""


@serializable("model spread reference_size device")
@dataclass(frozen=True)
class Settings:
    model: LabelMethod = "lfstudio"
    spread: bool = True
    reference_size: int = 20_000
    device: str = "cpu"

    def __post_init__(self) -> None:
        methods, size = get_args(LabelMethod), self.reference_size
        if self.model not in methods:
            message = f"There is no label model {self.model!r}. Choose from: {', '.join(methods)}."
        elif self.device not in DEVICES:
            message = f"There is no device {self.device!r}. Use {' or '.join(DEVICES)}."
        elif not isinstance(self.spread, bool):
            message = f"`spread` is true or false, not {self.spread!r}."
        elif not isinstance(size, int) or size < _MIN_REFERENCE_SIZE:
            message = f"`reference_size` is an integer from {_MIN_REFERENCE_SIZE} up, not {size!r}."
        else:
            return
        raise InputError(message, code="setting_invalid")

    def override(self, **values: Any) -> Settings:
        """Return a copy with the values that aren't None."""
        return replace(self, **{name: value for name, value in values.items() if value is not None})


def render_settings(content: bytes, settings: Settings) -> bytes:
    """Update the values in the `content` of a `project.toml`, preserving its comments."""
    import tomlkit

    document = tomlkit.parse(content.decode("utf-8-sig"))
    for name, value in to_dict(settings).items():
        if document.get(name) != value:
            document[name] = value
    return document.as_string().encode()


def read_settings(path: Path) -> Settings:
    if not path.exists():
        return Settings()
    try:
        values, names = tomllib.loads(path.read_text(encoding="utf-8-sig")), to_dict(Settings())
        if unknown := sorted(values.keys() - names):
            raise InputError(f"`{unknown[0]}` is no setting. There are: {', '.join(names)}.")
        return from_dict(Settings, values)
    except (ValueError, InputError) as error:
        raise InputError(f"{path}: {error}", code="setting_invalid", path=path) from error
