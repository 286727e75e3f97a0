"""Errors as the studio shows them: each code's hint names a control instead of a CLI option."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from lfstudio.core.errors import LfstudioError

UNEXPECTED_ERROR = "lfstudio failed unexpectedly. The terminal that runs it shows the traceback."

_SELECT_TEXT = "Choose a column in “{text_control}”."
_SELECT_ID = "Choose another column in “Id column”, or “None” to generate ids from the texts."
_SELECT_LABEL = "Choose a column in “Intent column”."
_CONNECT = "Choose “Connect another”, and enter the server's address and token."
# The pages focus the control whose label a hint quotes.
HINTS = {
    "header_not_found": "Name the messages' column “text” in the file or, if each line is one "
    "message, use the suffix .txt.",
    "text_column_ambiguous": _SELECT_TEXT,
    "text_column_empty": _SELECT_TEXT,
    "text_column_unknown": _SELECT_TEXT,
    "text_not_scalar": _SELECT_TEXT,
    "id_column_unknown": _SELECT_ID,
    "id_conflict": _SELECT_ID,
    "id_precision_lost": f"Export the ids as text. {_SELECT_ID}",
    "id_too_long": _SELECT_ID,
    "label_column_missing": _SELECT_LABEL,
    "label_column_unknown": _SELECT_LABEL,
    "language_mismatch": "Enter “{detected}” in “Language code”, or “xx” for a mix of languages.",
    "language_unknown": "Enter a code such as en, es, de, fr or zh in “Language code”, or xx.",
    "no_messages": "“Add messages” on the Intents page takes a file.",
    "no_intents": "Use “Find the intents”, “Add messages” or “Add an intent” on the Intents page.",
    "no_intents_found": "Import more, or give intents with {intent_control}.",
    "nothing_to_report": "Use “Find the intents” on the Intents page.",
    "label_studio_not_running": "Start one with “Start Label Studio”, or choose “Connect another”.",
    "label_studio_project_missing": "Name that server in “Connect another”, or send again.",
    "label_studio_redirect": _CONNECT,
    "label_studio_token_missing": _CONNECT,
    "label_studio_token_rejected": _CONNECT,
    "label_studio_url_invalid": _CONNECT,
    "review_count_invalid": "Change “How many”.",
    "review_not_pushed": "Start with “Send”.",
    "write_conflict": "Try again.",
    # The page already shows what these hints point to.
    "intent_id_unknown": "",
    "intent_unknown": "",
    "lf_unknown": "",
    "merge_needs_two_intents": "",
    "project_name_invalid": "",
    "project_not_found": "",
}
_DEFAULT_CONTROLS = {"text_control": "Text column", "intent_control": "“Add an intent”"}


def describe_error(error: LfstudioError) -> str:
    """Return the error's message and the studio's hint for its code, or else the CLI's hint."""
    if error.code in HINTS:
        hint = HINTS[error.code].format_map(_DEFAULT_CONTROLS | error.fields)
    else:
        hint = error.hint and f"In a terminal: {error.hint}"
    return f"{error.message} {hint}".strip().encode(errors="replace").decode()


@contextmanager
def add_error_context(upload: Path, **controls: str) -> Iterator[None]:
    """Make the block's errors name `upload` without its temporary directory, and `controls`."""
    try:
        yield
    except LfstudioError as error:
        error.message = error.message.replace(str(upload), upload.name)
        error.fields |= controls
        raise
