"""Exit the process without finalizing the interpreter."""

import os
import sys
from typing import NoReturn


def exit_without_cleanup(exit_code: int) -> NoReturn:
    """Flush stderr and exit at once. The caller must already have flushed and closed its output.

    Finalization unloads the inference runtimes, which takes as long as detecting in ten images and can
    crash a worker thread that is still inside one.
    """
    sys.stderr.flush()
    os._exit(exit_code)
