"""Terminal output: results as JSON or aligned text on stdout, and progress on stderr."""

import re
import shlex
import shutil
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

import typer

from lfstudio.core.formatting import truncate_text
from lfstudio.core.progress import ProgressCallback
from lfstudio.core.serialization import dump_json

if TYPE_CHECKING:
    from rich.progress import Progress

# Control characters in a customer's message could inject terminal escape sequences.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_NUMBER = re.compile(r"[-+–\d.,% ]*")
_MIN_TEXT_WIDTH = 30
_LOG_DELAY_SECONDS = 1.0  # a shorter step is not logged

is_json = ContextVar("is_json", default=False)  # whether the command was given --json


def print_result[T](
    result: T, print_text: Callable[[T], None], next_command: Sequence[object] = ()
) -> None:
    if is_json.get():
        typer.echo(dump_json(result, indent=2))
    else:
        print_text(result)
        if next_command:
            print_next_command(*next_command)


def print_line(text: str = "", **style: Any) -> None:
    """`style` is passed to `typer.style`, and applies on terminals only."""
    typer.secho(sanitize_text(text, keep_lines=True), **style)


def print_heading(text: str) -> None:
    print_line(f"\n{text}", bold=True)


def print_next_command(*arguments: object, comment: str = "") -> None:
    suffix = f"   # {comment}" if comment else ""
    print_line(f"\nNext: lfstudio {shlex.join(map(str, arguments))}{suffix}")


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Align the columns, numbers to the right. On a terminal, truncate the last one to fit."""
    from rich.cells import cell_len

    cells = [list(header), *(list(map(_format_value, row)) for row in rows)]
    columns = list(zip(*cells, strict=True))
    widths = [max(map(cell_len, column)) for column in columns]
    is_numeric = [all(map(_NUMBER.fullmatch, column[1:])) for column in columns]
    remaining_width = shutil.get_terminal_size().columns - sum(widths[:-1]) - 2 * len(widths)
    for index, row in enumerate(cells):
        if sys.stdout.isatty():
            row[-1] = shorten_text(row[-1], max(remaining_width, _MIN_TEXT_WIDTH))
        padded = []
        for text, width, is_right_aligned in zip(row, widths, is_numeric, strict=True):
            padding = " " * (width - cell_len(text))
            padded.append(padding + text if is_right_aligned else text + padding)
        print_line("  ".join(padded).rstrip(), dim=index == 0 or None)


def sanitize_text(text: str, *, keep_lines: bool = False) -> str:
    """Replace control characters and, unless `keep_lines`, collapse whitespace."""
    return _CONTROL.sub("\ufffd", text if keep_lines else " ".join(text.split()))


def shorten_text(text: str, width: int = 90) -> str:
    return truncate_text(sanitize_text(text), width)


def format_percent(fraction: float | None) -> str:
    return "–" if fraction is None else f"{fraction:.1%}"


def format_names(names: Sequence[str], max_count: int = 5) -> str:
    suffix = f" and {len(names) - max_count:,} more" if len(names) > max_count else ""
    return ", ".join(map(sanitize_text, names[:max_count])) + suffix


def _format_value(value: object) -> str:
    if value is None:
        return "–"
    return f"{value:,}" if isinstance(value, int) else sanitize_text(str(value))


class ProgressBars:
    """A `ProgressDisplay`: transient, nestable bars on a terminal, or else one line per step."""

    def __init__(self) -> None:
        self._bars: Progress | None = None

    def __call__(self, title: str, total: int | None) -> AbstractContextManager[ProgressCallback]:
        return self._show_bar(title, total) if sys.stderr.isatty() else _log_step(title)

    @contextmanager
    def _show_bar(self, title: str, total: int | None) -> Iterator[ProgressCallback]:
        from rich import console, progress

        bars = self._bars = self._bars or progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeElapsedColumn(),
            console=console.Console(stderr=True),
            transient=True,
            redirect_stdout=False,
        )
        bars.start()
        task = bars.add_task(title, total=total)
        try:
            yield lambda count: bars.advance(task, count)
        finally:
            bars.remove_task(task)
            if not bars.tasks:
                bars.stop()
                self._bars = None


@contextmanager
def _log_step(title: str) -> Iterator[ProgressCallback]:
    timer = threading.Timer(_LOG_DELAY_SECONDS, print, [f"{title}..."], {"file": sys.stderr})
    timer.start()
    try:
        yield lambda _: None
    finally:
        timer.cancel()
