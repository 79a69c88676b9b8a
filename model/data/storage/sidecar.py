"""A dataset's sidecar state: review marks, class colors, dismissals and the journal of unsaved edits."""

import hashlib
import os
import threading
from collections.abc import Mapping
from contextlib import suppress
from io import FileIO
from pathlib import Path

from model.data.storage.base import SIDECAR_DIRECTORY, create_sidecar_directory, require_dataset_root
from model.data.storage.locking import LockHeldError, acquire_directory_lock
from model.data.storage.state_database import StateDatabase, StateKey
from model.errors import FileError, wrap_os_errors
from model.files import (
    get_cache_directory,
)


def get_dataset_cache_directory(root: Path) -> Path:
    """Return the dataset's directory in the user's cache, the fallback for an unwritable `root`."""
    return get_cache_directory("datasets") / hashlib.sha256(os.fsencode(root)).hexdigest()[:32]


def read_state(root: Path) -> tuple[dict[StateKey, bytes], FileError | None]:
    """Return the rows of the primary database overlaid with the fallback's, and the last read error."""
    rows: dict[StateKey, bytes | None] = {}
    last_error = None
    for directory in (root / SIDECAR_DIRECTORY, get_dataset_cache_directory(root)):
        try:
            rows.update(StateDatabase(directory).read_rows())
        except FileError as error:
            last_error = error
    return {key: value for key, value in rows.items() if value is not None}, last_error


class Sidecar:
    """Writes to the dataset's database or, while that fails, to a fallback in the user's cache."""

    def __init__(self, root: Path, stored_rows: Mapping[StateKey, bytes] | None = None) -> None:
        """`stored_rows` is the database's current content, which is rewritten if the file is deleted."""
        self.was_recreated = False
        self._root = root
        self._rows: dict[StateKey, bytes | None] = dict(stored_rows or {})
        self._primary = StateDatabase(root / SIDECAR_DIRECTORY)
        self._fallback = StateDatabase(get_dataset_cache_directory(root))
        self._inode = self._primary.get_inode()
        self._lock = threading.Lock()
        self._lock_file: FileIO | None = None
        self._backlog: dict[StateKey, bytes | None] = {}
        with suppress(FileError):
            self._backlog = self._fallback.read_rows()

    @property
    def has_backlog(self) -> bool:
        """Whether any row has yet to reach the primary database."""
        return bool(self._backlog)

    @property
    def is_detached(self) -> bool:
        """Whether another program has deleted or replaced the database since it was last read or written."""
        return self._inode is not None and self._inode != self._primary.get_inode()

    def acquire_lock(self) -> None:
        """Lock the sidecar directory against other users, if permissions allow. Raises `LockHeldError`."""
        with suppress(OSError, FileError):
            if self._lock_file is None:
                self._prepare_directory()
                self._lock_file = acquire_directory_lock(self._primary.directory)

    def write_rows(self, rows: Mapping[StateKey, bytes | None]) -> None:
        """Write `rows` atomically; None deletes a row. On failure they are queued for `flush_backlog`."""
        with self._lock:
            self._rows.update(rows)
            if not self._backlog:
                with suppress(FileError):
                    self._write_primary(rows)
                    return
            self._backlog.update(rows)
            with suppress(FileError):
                # If its last write failed, the fallback may lack earlier rows too.
                missing_rows = rows if self._fallback.is_connected else self._backlog
                self._fallback.write_rows(missing_rows, keep_tombstones=True)

    def flush_backlog(self) -> None:
        """Move the queued rows to the primary database, recreating it if necessary. Raises `FileError`."""
        with self._lock:
            if self._backlog or self.is_detached:
                self._write_primary(self._backlog)
                self._fallback.delete_files()
                self._backlog = {}

    def checkpoint_wal(self) -> None:
        self._primary.checkpoint_wal()

    def close(self) -> None:
        with self._lock:
            self._primary.close()
            self._fallback.close()
            self._release_lock()

    def _release_lock(self) -> None:
        if self._lock_file:
            self._lock_file.close()
            self._lock_file = None

    def _write_primary(self, rows: Mapping[StateKey, bytes | None]) -> None:
        if self.is_detached:
            require_dataset_root(self._root)
            # The connection and the lock refer to deleted files.
            self._primary.close()
            if self._lock_file:
                self._release_lock()
                with suppress(LockHeldError):
                    self.acquire_lock()
            rows = {**self._rows, **rows}
            self.was_recreated = True
        if not self._primary.is_connected:
            self._prepare_directory()
        self._primary.write_rows(rows, keep_tombstones=False)
        self._inode = self._primary.get_inode()

    def _prepare_directory(self) -> None:
        with wrap_os_errors(self._primary.directory):
            self._primary.reject_special_files()
            create_sidecar_directory(self._primary.directory)
