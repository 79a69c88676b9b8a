"""A cache that loads its missing entries on a background thread."""

from collections.abc import Callable, Hashable, Iterable

from app.workers.latest_request import LatestRequestWorker
from model.lru_cache import LruCache


class BackgroundCache[Key: Hashable, Value]:
    """Holds up to `max_size` results of `load`, or None for a key on which it raised. For the GUI thread."""

    def __init__(
        self, name: str, load: Callable[[Key], Value], on_loaded: Callable[[], object], max_size: int
    ) -> None:
        self._on_loaded = on_loaded
        self._max_size = max_size
        self._values = LruCache[Key, Value | None](max_size)
        self._stale_keys: set[Key] = set()
        self._generation = 0
        """Increases on invalidation, so that the result of a load that overlapped it is dropped."""
        self._worker = LatestRequestWorker[tuple[Key, int], Value](
            name, lambda request: load(request[0]), self._on_result
        )

    def get_value(self, key: Key) -> Value | None:
        """Return the cached value, which may be stale, or None."""
        return self._values.get(key)

    def has_failed(self, key: Key) -> bool:
        return key in self._values and self._values[key] is None

    def request_keys(self, keys: Iterable[Key]) -> None:
        """Replace the queue with those of `keys` that are missing or stale."""
        self._worker.replace_requests(
            (key, self._generation) for key in keys if key not in self._values or key in self._stale_keys
        )

    def invalidate(self, keys: Iterable[Key] | None = None) -> None:
        """Mark `keys`, or all keys, as stale. Their values remain until reloaded, which avoids flicker."""
        self._generation += 1
        self._stale_keys.update(self._values if keys is None else keys)
        self._stale_keys.intersection_update(self._values)

    def set_max_size(self, max_size: int) -> None:
        if max_size != self._max_size:
            self._max_size = max_size
            previous_values = self._values
            self._values = LruCache(max_size)
            self._values.update(previous_values)

    def clear(self) -> None:
        self._values.clear()
        self.invalidate()

    def close(self) -> None:
        self._worker.close()

    def _on_result(self, request: tuple[Key, int], result: Value | Exception) -> None:
        key, generation = request
        if generation == self._generation:
            self._values[key] = None if isinstance(result, Exception) else result
            self._stale_keys.discard(key)
        self._on_loaded()
