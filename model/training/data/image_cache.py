"""A size-limited in-memory cache of decoded training images."""

import threading
from collections.abc import Callable, Iterable

from model.errors import FileError
from model.training.data.sample import TrainingSample


class ImageCache[T]:
    """Caches decoded images until `max_bytes` is reached. Thread-safe.

    It never evicts: every image is read once per shuffled epoch, so LRU eviction would lower the hit rate.
    """

    def __init__(
        self, decode: Callable[[TrainingSample], T], get_byte_count: Callable[[T], int], max_bytes: int
    ) -> None:
        self._decode = decode
        self._get_byte_count = get_byte_count
        self._free_bytes = max_bytes
        self._entries: dict[str, T | None] = {}
        self._errors: list[FileError] = []
        self._failed_paths: set[object] = set()
        self._lock = threading.Lock()

    def get(self, sample: TrainingSample) -> T | None:
        """Return the decoded image, or `None` if it is unreadable."""
        if sample.image_id in self._entries:
            return self._entries[sample.image_id]
        try:
            image = self._decode(sample)
        except FileError as error:
            self._entries[sample.image_id] = None
            self.add_errors([error])
            return None
        byte_count = self._get_byte_count(image)
        with self._lock:
            if byte_count <= self._free_bytes and sample.image_id not in self._entries:
                self._free_bytes -= byte_count
                self._entries[sample.image_id] = image
        return image

    def add_errors(self, errors: Iterable[FileError]) -> None:
        """Queue those of `errors` whose file has not failed before."""
        with self._lock:
            for error in errors:
                if error.path not in self._failed_paths:
                    self._failed_paths.add(error.path)
                    self._errors.append(error)

    def pop_errors(self) -> list[FileError]:
        """Return the read errors since the last call. Each image is reported at most once."""
        with self._lock:
            errors = self._errors
            self._errors = []
        return errors
