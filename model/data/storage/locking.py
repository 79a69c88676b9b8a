"""Exclusive inter-process locks on directories."""

from contextlib import suppress
from io import FileIO
from pathlib import Path

lazy from filelock import lock_descriptor

from model.data.storage.base import SIDECAR_DIRECTORY, create_sidecar_directory
from model.errors import FileError
from model.files import create_directories, share_with_directory_group

_LOCK_FILE_NAME = "lock"


class LockHeldError(Exception):
    """Another process, or another window of this one, holds the lock."""


def acquire_directory_lock(directory: Path) -> FileIO:
    """Lock `directory`, creating it if necessary, until the returned file is closed or the process exits.

    Raises `LockHeldError` without waiting, and `OSError` if the lock file cannot be opened or locked.
    """
    for sidecar_directory in (path for path in directory.parents if path.name == SIDECAR_DIRECTORY):
        # Training locks a directory in the sidecar, possibly before any edit has created that.
        with suppress(FileError):
            create_sidecar_directory(sidecar_directory)
    create_directories(directory)
    path = directory / _LOCK_FILE_NAME
    # `FileLock` requires write access, so it could not detect the holder of another user's lock file.
    try:
        file = FileIO(path, "a")
        share_with_directory_group(path)
    except PermissionError:
        file = FileIO(path, "r")
    try:
        if not lock_descriptor(file.fileno(), blocking=False):
            raise LockHeldError(path)
    except BaseException:
        file.close()
        raise
    return file
