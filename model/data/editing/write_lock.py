"""Restricts editing of a dataset to one window at a time."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from io import FileIO
from pathlib import Path

from model.data.storage.base import require_dataset_root
from model.data.storage.locking import LockHeldError, acquire_directory_lock
from model.data.storage.sidecar import Sidecar, get_dataset_cache_directory
from model.errors import BoxwrightError

_LOCK_HELD_MESSAGE = (
    "This dataset is open in another window; close that one and open it again to edit it here"
)


class WriteLock:
    """Two file locks, because opening a dataset must not write to it.

    One in the user's cache is taken on opening. One in the dataset, which also excludes other users, is taken
    on the first edit.
    """

    def __init__(self, root: Path, sidecar: Sidecar) -> None:
        self.read_only_reason: str | None = None
        self._root = root
        self._sidecar = sidecar
        self._cache_lock_file: FileIO | None = None
        # Without a cache directory, the lock in the dataset still protects the first edit.
        with self.read_only_if_held(), suppress(OSError):
            self._cache_lock_file = acquire_directory_lock(get_dataset_cache_directory(root))

    @contextmanager
    def read_only_if_held(self) -> Iterator[None]:
        """Switch to read-only mode if the body raises `LockHeldError`."""
        try:
            yield
        except LockHeldError:
            self.read_only_reason = _LOCK_HELD_MESSAGE

    def ensure_writable(self) -> None:
        """Take the lock in the dataset if necessary. Raises `BoxwrightError` in read-only mode."""
        if not self.read_only_reason:
            require_dataset_root(self._root)
            with self.read_only_if_held():
                self._sidecar.acquire_lock()
        if self.read_only_reason:
            raise BoxwrightError(self.read_only_reason)

    def release(self) -> None:
        """Close the sidecar, and release both locks."""
        self._sidecar.close()
        if self._cache_lock_file:
            self._cache_lock_file.close()
