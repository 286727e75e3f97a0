"""Locating an encoder's files in a local directory, in the hub's cache, or on the hub."""

import hashlib
import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import xxhash

from lfstudio.core.errors import InputError, LfstudioError, ServiceError
from lfstudio.core.hashing import compute_digest
from lfstudio.core.progress import track_progress
from lfstudio.core.serialization import serializable

ENGLISH_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
MULTILINGUAL_ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
WEIGHTS_FILE = "model.safetensors"
_ONNX_FILES = ["onnx/model.onnx", "model.onnx"]
_CONFIG_FILES = [
    "config.json",
    "tokenizer.json",
    "modules.json",
    "sentence_bert_config.json",
    "1_Pooling/config.json",
]


@serializable("name revision")
@dataclass(frozen=True)
class EncoderSpec:
    """A hub model and its commit, or a local directory and the digest of its files."""

    name: str = ENGLISH_ENCODER
    revision: str = ""


@dataclass(frozen=True)
class ModelFamily:
    """The names of one layer's attention weights, and the position id of the first token."""

    projections: tuple[str, str, str] = ("self.query", "self.key", "self.value")
    output: str = "output.dense"
    norm: str = "output.LayerNorm"
    first_position: int = 0


FAMILIES = {
    "bert": ModelFamily(),
    "roberta": ModelFamily(first_position=2),
    "xlm-roberta": ModelFamily(first_position=2),
    "mpnet": ModelFamily(("attn.q", "attn.k", "attn.v"), "attn.o", "LayerNorm", first_position=2),
}


def get_default_encoder(language: str) -> EncoderSpec:
    return EncoderSpec(ENGLISH_ENCODER if language == "en" else MULTILINGUAL_ENCODER)


def pin_revision(spec: EncoderSpec) -> EncoderSpec:
    """Fill in a missing revision. The first use of a hub model downloads it."""
    if spec.revision:
        return spec
    directory = Path(spec.name).expanduser()
    if directory.is_dir():
        return EncoderSpec(str(directory.resolve()), _hash_directory(directory))
    return EncoderSpec(spec.name, _get_snapshot(spec).name)


def get_model_directory(spec: EncoderSpec) -> Path:
    """Return the directory with a pinned encoder's files, downloading them if necessary."""
    directory = Path(spec.name)
    if not directory.is_dir():
        return _get_snapshot(spec)
    if _hash_directory(directory) != spec.revision:
        cause = f"The encoder in {directory} has changed since the project chose it."
        advice = "Restore the old files, or name the directory as the project's encoder again."
        raise InputError(f"{cause} {advice}", code="encoder_changed", encoder=spec.name)
    return directory


def find_network_file(directory: Path) -> Path | None:
    """Prefer the weights of a model in FAMILIES to the model's own ONNX export."""
    paths = (directory / name for name in _list_network_files(directory))
    return next(filter(Path.is_file, paths), None)


def read_config(directory: Path, name: str) -> Any:
    """Parse one of the model's JSON files. A missing file is empty."""
    path = directory / name
    try:
        return json.loads(path.read_bytes()) if path.is_file() else {}
    except ValueError as error:
        message = f"{path} is damaged ({error}). Delete it and download it again."
        raise InputError(message, code="encoder_unusable", encoder=str(directory)) from error


def _list_network_files(directory: Path) -> list[str]:
    is_supported = read_config(directory, "config.json").get("model_type") in FAMILIES
    return [WEIGHTS_FILE, *_ONNX_FILES] if is_supported else _ONNX_FILES


def _require_model_files(directory: Path, name: str) -> None:
    if not (directory / "tokenizer.json").is_file() or find_network_file(directory) is None:
        weights = f"the {WEIGHTS_FILE} and config.json of one of: {', '.join(FAMILIES)}"
        required = f"tokenizer.json, and either model.onnx or {weights}"
        message = f"{name} can't be used as an encoder. It needs {required}."
        raise InputError(message, code="encoder_unusable", encoder=name)


def _hash_directory(directory: Path) -> str:
    _require_model_files(directory, str(directory))
    hashes = []
    for path in [*(directory / name for name in _CONFIG_FILES), find_network_file(directory)]:
        if path and path.is_file():
            with path.open("rb") as file:
                hashes.append(hashlib.file_digest(file, xxhash.xxh3_128).digest())
    return compute_digest(*hashes)


def _get_snapshot(spec: EncoderSpec) -> Path:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    from huggingface_hub import errors, try_to_load_from_cache

    try:
        cached = try_to_load_from_cache(spec.name, "config.json", revision=spec.revision or None)
        if not isinstance(cached, str):
            return _download_snapshot(spec.name, spec.revision or None)
        # Another tool, or an interrupted download, may have left only some of the files.
        directory = Path(cached).parent
        required_files = [*_CONFIG_FILES, _list_network_files(directory)[0]]
        if all((directory / name).is_file() for name in required_files):
            return directory
        return _download_snapshot(spec.name, directory.name)
    except LfstudioError:
        raise
    except (errors.HFValidationError, errors.RepositoryNotFoundError) as error:
        problem = "is neither a directory nor a model on the Hugging Face hub."
        message = f"The encoder {spec.name} {problem}"
        hint = "Check its name, or set HF_TOKEN if it is private."
        raise InputError(message, code="encoder_unknown", hint=hint, encoder=spec.name) from error
    except Exception as error:
        raise ServiceError(
            f"The encoder {spec.name} could not be downloaded. It needs the network once: "
            "connect and run again, or name a directory that holds the model as the encoder.\n"
            f"The hub's client reported: {error}",
            code="encoder_download_failed",
            encoder=spec.name,
        ) from error


def _download_snapshot(name: str, revision: str | None) -> Path:
    """Fetch the missing files. For a commit that is fully cached, the client stays offline."""
    from huggingface_hub import snapshot_download

    with track_progress(f"Fetching {name}"):
        directory = Path(snapshot_download(name, revision=revision, allow_patterns=_CONFIG_FILES))
        for network in _list_network_files(directory):
            # The client warns when no pattern matches, so config.json is listed too.
            files = [network, f"{network}_data", "config.json"]
            snapshot_download(name, revision=directory.name, allow_patterns=files)
            if find_network_file(directory):
                break
    _require_model_files(directory, name)
    return directory
