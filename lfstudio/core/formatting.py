"""Text formatting that the CLI, the studio and the report share."""

from collections.abc import Mapping


def format_count(count: int, noun: str) -> str:
    """Return `1 message` or `1,200 messages`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_skipped(counts_by_reason: Mapping[str, int]) -> str:
    """Return a sentence on the skipped rows with a leading space, or "" if there are none."""
    reasons = [f"{reason}: {count:,}" for reason, count in counts_by_reason.items() if count]
    return f" Skipped {'; '.join(reasons)}." if reasons else ""


def truncate_text(text: str, max_length: int) -> str:
    return text if len(text) <= max_length else f"{text[: max_length - 1]}…"
