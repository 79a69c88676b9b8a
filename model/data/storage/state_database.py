"""One `state.sqlite` file: a table of (kind, name, value) rows."""

import os
import sqlite3
from collections.abc import Mapping
from contextlib import closing, suppress
from pathlib import Path, PurePath
from urllib.parse import quote
lazy import shutil
lazy import tempfile

from model.data.storage.network import is_network_path
from model.errors import FileError
from model.files import create_directories, share_with_directory_group

type StateKey = tuple[str, str]
"""The (kind, name) of a row."""

FORMAT_VERSION = 1
_FILE_NAME = "state.sqlite"
# Compared literally with the schema of existing databases, so the text must not change.
_SCHEMA = "CREATE TABLE state (kind TEXT NOT NULL, name BLOB NOT NULL, value BLOB, PRIMARY KEY (kind, name))"
_FILE_SUFFIXES = ("", "-wal", "-journal")
# With WAL and synchronous = NORMAL, a commit survives a process kill without an fsync.
_LOCAL_PRAGMAS = (
    "PRAGMA synchronous = OFF; PRAGMA journal_mode = WAL;"
    "PRAGMA synchronous = NORMAL; PRAGMA wal_autocheckpoint = 0;"
)
_NETWORK_PRAGMAS = "PRAGMA journal_mode = DELETE; PRAGMA locking_mode = NORMAL; PRAGMA synchronous = NORMAL;"


def format_sqlite_uri(path: PurePath, options: str) -> str:
    """Return the URI of the absolute `path`. SQLite rejects a host name, so a UNC path has none."""
    return f"file:///{quote(os.fsencode(path.as_posix().removeprefix('/')), safe='/:')}?{options}"


class StateDatabase:
    """Connects on the first write. Failures raise `FileError`. Callers serialize writes."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.path = directory / _FILE_NAME
        self._connection: sqlite3.Connection | None = None

    @property
    def is_connected(self) -> bool:
        """Whether the write connection is open. A failed write closes it."""
        return self._connection is not None

    def get_inode(self) -> int | None:
        """Return the inode number of the database file, or None if it does not exist."""
        try:
            return self.path.stat().st_ino
        except OSError:
            return None

    def reject_special_files(self) -> None:
        """Raise if the directory contains a link or a device, which could redirect writes elsewhere."""
        entries = list(self.directory.iterdir()) if self.directory.is_dir() else []
        for path in (self.directory, *entries):
            if path.is_symlink() or (path.exists() and not path.is_dir() and not path.is_file()):
                raise FileError(path, "symbolic links and special files are not allowed here; remove it")

    def read_rows(self) -> dict[StateKey, bytes | None]:
        """Return every row without creating or modifying any file. None is a tombstone."""
        try:
            if not self.path.exists():
                return {}
            self.reject_special_files()
            has_wal = Path(f"{self.path}-wal").exists()
            if Path(f"{self.path}-journal").exists() or (has_wal and is_network_path(self.directory)):
                return self._read_local_copy()
            # Without a log there is no writer to coordinate with, and SQLite need not create its -shm file.
            return self._select_rows(self.path.absolute(), "mode=ro" if has_wal else "immutable=1")
        except (OSError, sqlite3.Error, UnicodeError) as error:
            raise FileError(self.path, f"the database cannot be read: {error}") from None

    def write_rows(self, rows: Mapping[StateKey, bytes | None], *, keep_tombstones: bool) -> None:
        """Write `rows` in one transaction. None deletes a row, or with `keep_tombstones` is stored."""
        upserts = []
        deletions = []
        for (kind, name), value in rows.items():
            encoded_name = name.encode(errors="surrogatepass")
            if value is None and not keep_tombstones:
                deletions.append((kind, encoded_name))
            else:
                upserts.append((kind, encoded_name, value))
        try:
            with self._connect() as connection:
                connection.executemany("REPLACE INTO state VALUES (?, ?, ?)", upserts)
                connection.executemany("DELETE FROM state WHERE kind = ? AND name = ?", deletions)
        except (OSError, sqlite3.Error) as error:
            self.close()
            raise FileError(self.path, getattr(error, "strerror", None) or str(error)) from None

    def checkpoint_wal(self) -> None:
        """Checkpoint the write-ahead log on a separate connection, so that no write waits for it."""
        if self.is_connected:
            uri = format_sqlite_uri(self.path.absolute(), "mode=rw")
            with suppress(sqlite3.Error), closing(sqlite3.connect(uri, timeout=0, uri=True)) as connection:
                connection.execute("PRAGMA wal_checkpoint(PASSIVE)")

    def delete_files(self) -> None:
        self.close()
        for suffix in (*_FILE_SUFFIXES, "-shm"):
            with suppress(OSError):
                Path(f"{self.path}{suffix}").unlink()

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def _read_local_copy(self) -> dict[StateKey, bytes | None]:
        """Read a copy, because recovering a rollback journal writes, and a WAL needs shared memory."""
        with tempfile.TemporaryDirectory() as directory:
            copy_path = Path(directory, _FILE_NAME)
            for suffix in _FILE_SUFFIXES:
                with suppress(FileNotFoundError):
                    shutil.copyfile(f"{self.path}{suffix}", f"{copy_path}{suffix}")
            return self._select_rows(copy_path, "mode=rw")

    def _select_rows(self, path: Path, options: str) -> dict[StateKey, bytes | None]:
        with closing(sqlite3.connect(format_sqlite_uri(path, options), uri=True)) as connection:
            if not self._validate_schema(connection):
                return {}
            rows = connection.execute("SELECT kind, CAST(name AS BLOB), CAST(value AS BLOB) FROM state")
            return {(str(kind), name.decode(errors="surrogatepass")): value for kind, name, value in rows}

    def _connect(self) -> sqlite3.Connection:
        """Return the write connection, creating the directory, database and table if necessary."""
        if self._connection is None:
            self.reject_special_files()
            create_directories(self.directory)
            connection = sqlite3.connect(self.path, timeout=1, check_same_thread=False)
            try:
                # SQLite gives its log files the mode of the database.
                share_with_directory_group(self.path)
                if is_on_network := is_network_path(self.directory):
                    # This opens a database that is still in WAL mode without shared memory.
                    connection.execute("PRAGMA locking_mode = EXCLUSIVE")
                has_table = self._validate_schema(connection)
                connection.executescript(_NETWORK_PRAGMAS if is_on_network else _LOCAL_PRAGMAS)
                if not has_table:
                    connection.executescript(
                        f"BEGIN; {_SCHEMA}; PRAGMA user_version = {FORMAT_VERSION}; COMMIT"
                    )
            except sqlite3.Error, FileError:
                connection.close()
                raise
            self._connection = connection
        return self._connection

    def _validate_schema(self, connection: sqlite3.Connection) -> bool:
        """Return whether the table exists. Raise for any other schema: views and triggers execute SQL."""
        if connection.execute("PRAGMA user_version").fetchone()[0] > FORMAT_VERSION:
            raise FileError(self.path, "it was written by a newer version of Boxwright")
        schema = [sql for (sql,) in connection.execute("SELECT sql FROM sqlite_master WHERE sql NOT NULL")]
        if schema not in ([], [_SCHEMA]):
            raise FileError(self.path, "this is not a Boxwright database; remove it")
        return bool(schema)
