"""The command line. A command parses its arguments, calls `Project`, and prints the result."""

import atexit
import gc
import io
import sys

from lfstudio.core.errors import LfstudioError
from lfstudio.core.progress import use_display

# With the default threshold, garbage collection takes a second of a first run.
_GC_THRESHOLD = 20_000


def main() -> None:
    gc.set_threshold(_GC_THRESHOLD)
    # At exit, in reverse order: finalize what LF modules left, then skip all further collections.
    atexit.register(gc.freeze)
    atexit.register(gc.collect)
    # Redirected output would be in the locale's encoding: on Windows, one script's code page.
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")

    from lfstudio.cli.app import app
    from lfstudio.cli.output import ProgressBars, sanitize_text

    try:
        with use_display(ProgressBars()):
            app(prog_name="lfstudio")
    except (LfstudioError, OSError) as error:
        sys.exit(f"Error: {sanitize_text(str(error), keep_lines=True)}")
    except MemoryError:
        sys.exit("Error: Out of memory. The unfinished step was rolled back.")
