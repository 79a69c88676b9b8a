"""A locked temporary directory, in which output is built before it is moved to its destination."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from model.data.storage.locking import LockHeldError, acquire_directory_lock
from model.errors import FileError


@contextmanager
def create_staging_directory(directory: Path, destination: Path) -> Iterator[Path]:
    """Lock `directory`, yield an empty subdirectory of it, and delete `directory` on exit.

    The caller uses a fixed name, so that what a killed process leaves is reused and never accumulates.
    """
    if directory.is_symlink():
        raise FileError(directory, "expected a temporary directory, but found a symbolic link")
    try:
        lock_file = acquire_directory_lock(directory)
    except LockHeldError:
        raise FileError(destination, "another process is writing this directory") from None
    content_directory = directory / "new"
    try:
        with lock_file:
            shutil.rmtree(content_directory, ignore_errors=True)
            content_directory.mkdir()
            yield content_directory
    finally:
        shutil.rmtree(directory, ignore_errors=True)
