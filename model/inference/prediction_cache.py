"""An on-disk LRU cache of predictions, keyed by the image's digest and the detector's settings."""

import hashlib
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import numpy as np

from model.boxes import Boxes
from model.checksum import append_checksum, strip_checksum
from model.files import get_cache_directory

MAX_CACHE_BYTES = 500_000_000
"""Above this size, the least recently used entries are evicted."""
_FILE_NAME = "format-1.sqlite"
_WRITE_BATCH_SIZE = 100
_ACCESS_BATCH_SIZE = 5000
_COLUMN_COUNT = 6
"""Each box is stored as little-endian float64: x1, y1, x2, y2, class id and score."""
_SCHEMA = """
    PRAGMA synchronous = OFF;
    CREATE TABLE IF NOT EXISTS predictions (key BLOB PRIMARY KEY, used REAL NOT NULL, boxes BLOB NOT NULL);
    CREATE INDEX IF NOT EXISTS by_use ON predictions (used);
"""
_EVICT_OLDEST = (
    "DELETE FROM predictions WHERE rowid IN (SELECT rowid FROM predictions ORDER BY used LIMIT 10)"
)


class PredictionCache:
    """A thread-safe cache. A corrupt, locked or read-only database causes cache misses, never errors.

    Writes are not synced, so each entry has a checksum that detects a partial write after a power failure.
    """

    def __init__(self, settings_key: str) -> None:
        """Open the cache. `settings_key` identifies everything but the image that affects a prediction."""
        self._settings_key = settings_key
        self._path = get_cache_directory("predictions") / _FILE_NAME
        self._lock = threading.Lock()
        self._connection: sqlite3.Connection | None = None
        self._pending_entries: dict[bytes, bytes] = {}
        self._accessed_keys: list[bytes] = []
        with self._disconnect_on_error():
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._connection = sqlite3.connect(self._path, timeout=2, check_same_thread=False)
            self._connection.executescript(_SCHEMA)

    def get(self, image_digest: str) -> Boxes | None:
        """Return the cached predictions for an image, or `None` on a miss."""
        key = self._compute_key(image_digest)
        with self._lock, self._disconnect_on_error():
            entry = self._pending_entries.get(key) or self._read_entry(key)
            if entry and (payload := strip_checksum(entry, key)) is not None:
                self._accessed_keys.append(key)
                if len(self._accessed_keys) >= _ACCESS_BATCH_SIZE:
                    self._flush()
                rows = np.frombuffer(payload, "<f8").reshape(-1, _COLUMN_COUNT)
                return Boxes.from_arrays(rows[:, :4], rows[:, 4], rows[:, 5])
        return None

    def put(self, image_digest: str, boxes: Boxes) -> None:
        """Store the predictions for an image. Writes are batched until `close`."""
        key = self._compute_key(image_digest)
        rows = np.column_stack([boxes.xyxy, boxes.class_ids, boxes.scores])
        with self._lock:
            self._pending_entries[key] = append_checksum(rows.astype("<f8").tobytes(), key)
            if len(self._pending_entries) >= _WRITE_BATCH_SIZE:
                self._flush()

    def close(self) -> None:
        with self._lock:
            self._flush()
            self._disconnect()

    def _compute_key(self, image_digest: str) -> bytes:
        return hashlib.sha256(f"{self._settings_key} {image_digest}".encode()).digest()

    def _read_entry(self, key: bytes) -> bytes | None:
        if self._connection is None:
            return None
        row = self._connection.execute("SELECT boxes FROM predictions WHERE key = ?", (key,)).fetchone()
        return row[0] if row else None

    def _flush(self) -> None:
        """Write the pending entries and access times, then evict down to `MAX_CACHE_BYTES`."""
        now = time.time()
        new_rows = [(key, now, entry) for key, entry in self._pending_entries.items()]
        access_rows = [(now, key) for key in self._accessed_keys]
        self._pending_entries.clear()
        self._accessed_keys.clear()
        if (connection := self._connection) is None:
            return
        with self._disconnect_on_error(), connection:
            connection.executemany("UPDATE predictions SET used = ? WHERE key = ?", access_rows)
            connection.executemany("REPLACE INTO predictions VALUES (?, ?, ?)", new_rows)
            while _get_used_bytes(connection) > MAX_CACHE_BYTES:
                if not connection.execute(_EVICT_OLDEST).rowcount:
                    break

    def _disconnect(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    @contextmanager
    def _disconnect_on_error(self) -> Iterator[None]:
        """Suppress database errors and stop using the file. Delete it if it is corrupt."""
        try:
            yield
        except sqlite3.OperationalError, OSError:
            self._disconnect()
        except sqlite3.DatabaseError:
            self._disconnect()
            with suppress(OSError):
                self._path.unlink()


def _get_used_bytes(connection: sqlite3.Connection) -> int:
    page_count, free_page_count, page_size = (
        connection.execute(f"PRAGMA {name}").fetchone()[0]
        for name in ("page_count", "freelist_count", "page_size")
    )
    return int((page_count - free_page_count) * page_size)
