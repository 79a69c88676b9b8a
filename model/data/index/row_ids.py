"""Stable ids for the rows of documents, which label files do not store."""

from collections.abc import Sequence
from threading import RLock
from typing import NamedTuple


class RowIds(NamedTuple):
    content_hash: int
    ids: Sequence[int]


class RowIdRegistry:
    """Row ids are unique in a dataset and survive edits and undo. An external change assigns new ones."""

    def __init__(self, lock: RLock) -> None:
        self._lock = lock
        self._by_image: dict[str, RowIds] = {}
        self._next_id = 0

    def get_ids(self, image_id: str) -> list[int] | None:
        entry = self._by_image.get(image_id)
        return list(entry.ids) if entry else None

    def set_ids(self, image_id: str, content: bytes | None, ids: Sequence[int]) -> None:
        self._by_image[image_id] = RowIds(hash(content), ids)

    def allocate_ids(self, count: int) -> range:
        with self._lock:
            self._next_id += count
            return range(self._next_id - count, self._next_id)

    def get_or_allocate_ids(self, image_id: str, content: bytes | None, row_count: int) -> Sequence[int]:
        """Return the ids of an image's rows, allocating new ones unless they were set for this `content`."""
        with self._lock:
            entry = self._by_image.get(image_id)
            if entry is None or entry.content_hash != hash(content) or len(entry.ids) != row_count:
                self.set_ids(image_id, content, self.allocate_ids(row_count))
            return self._by_image[image_id].ids
