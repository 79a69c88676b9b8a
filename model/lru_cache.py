"""A bounded mapping with least-recently-used (LRU) eviction."""

from collections import OrderedDict
from collections.abc import Iterator, MutableMapping


class LruCache[K, V](MutableMapping[K, V]):
    """Holds at most `max_size` entries. Reading or writing an entry marks it as recently used.

    Not thread-safe: reads reorder the entries, so they need the same lock as writes.
    """

    def __init__(self, max_size: int) -> None:
        self._max_size = max_size
        self._entries: OrderedDict[K, V] = OrderedDict()

    def __getitem__(self, key: K) -> V:
        self._entries.move_to_end(key)
        return self._entries[key]

    def __setitem__(self, key: K, value: V) -> None:
        self._entries[key] = value
        self._entries.move_to_end(key)
        if len(self._entries) > self._max_size:
            self._entries.popitem(last=False)

    def __delitem__(self, key: K) -> None:
        del self._entries[key]

    def __contains__(self, key: object) -> bool:
        return key in self._entries

    def __iter__(self) -> Iterator[K]:
        # A snapshot, because `items` and `values` reorder the entries as they read them.
        return iter(list(self._entries))

    def __len__(self) -> int:
        return len(self._entries)

    def clear(self) -> None:
        self._entries.clear()
