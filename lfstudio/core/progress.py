"""Progress reporting. Long steps report here, and the interface chooses the display."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar

ProgressCallback = Callable[[int], None]
ProgressDisplay = Callable[[str, int | None], AbstractContextManager[ProgressCallback]]

_display: ContextVar[ProgressDisplay | None] = ContextVar("display", default=None)


def track_progress(
    title: str, total: int | None = None
) -> AbstractContextManager[ProgressCallback]:
    """Use as `with track_progress("Embedding", len(texts)) as advance: advance(count)`."""
    display = _display.get()
    return display(title, total) if display else nullcontext(lambda _: None)


def use_display(display: ProgressDisplay) -> AbstractContextManager[object]:
    return _display.set(display)
