"""Terminal output: results go to stdout, progress and messages to stderr.

Control characters are escaped, because names come from users' files.
"""

import json
import sys
import time
from collections.abc import Iterable, Sequence

from model.errors import ProgressCallback, escape_control_characters

_PROGRESS_INTERVAL_SECONDS = 0.5
# One long cell must not widen every row beyond the screen.
_MAX_COLUMN_WIDTH = 60


def print_json(result: object) -> None:
    print(json.dumps(result, allow_nan=False))


def print_message(message: object) -> None:
    print(escape_control_characters(str(message)), file=sys.stderr)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Print a table with the first column aligned left and the others right."""
    cells = [[escape_control_characters(str(cell)) for cell in row] for row in (header, *rows)]
    widths = [min(max(map(len, column)), _MAX_COLUMN_WIDTH) for column in zip(*cells, strict=True)]
    for first, *others in cells:
        print(first.ljust(widths[0]), *map(str.rjust, others, widths[1:], strict=True), sep="  ")


def create_progress_reporter(activity: str) -> ProgressCallback:
    """Return a callback that updates one line on stderr if it is a terminal, and otherwise prints nothing."""
    last_update_time = time.monotonic()

    def report_progress(done: int, total: int) -> None:
        nonlocal last_update_time
        if sys.stderr.isatty() and time.monotonic() - last_update_time > _PROGRESS_INTERVAL_SECONDS:
            last_update_time = time.monotonic()
            count = f"{done:,} of {total:,}" if total else f"{done:,}"
            print(f"{activity}: {count}", end="\r", file=sys.stderr, flush=True)

    return report_progress
