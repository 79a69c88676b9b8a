"""Dynamic batching: combines the inputs of concurrent callers into batches, for a device that needs them."""

from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from threading import Lock


@dataclass(frozen=True, eq=False)
class _Request[T, R]:
    item: T
    key: Hashable
    max_batch_size: int
    future: Future[R]


class DynamicBatcher[T, R]:
    """Calls `run_batch` on one batch at a time, oldest item first.

    It never waits for a batch to fill: the items that arrive while one batch runs form the next ones.
    """

    def __init__(self, run_batch: Callable[[Sequence[T]], Sequence[R]]) -> None:
        self._run_batch = run_batch
        self._lock = Lock()
        self._pending: list[_Request[T, R]] = []
        # Always the same thread, because PyTorch caches cuDNN's plans per thread.
        self._executor = ThreadPoolExecutor(1, "batcher")

    def run_item(self, item: T, key: Hashable, max_batch_size: int) -> R:
        """Return the result for `item`, batched with items of an equal `key`. Raise the batch's error."""
        request = _Request(item, key, max_batch_size, Future[R]())
        with self._lock:
            self._pending.append(request)
        # One task per item is enough, since a task takes at least one item if any is pending.
        self._executor.submit(self._run_next_batch)
        return request.future.result()

    def close(self) -> None:
        """Finish the pending items and end the thread."""
        self._executor.shutdown()

    def _run_next_batch(self) -> None:
        if not (batch := self._take_batch()):
            return
        try:
            results = list(zip(batch, self._run_batch([request.item for request in batch]), strict=True))
        except Exception as error:
            for request in batch:
                request.future.set_exception(error)
        else:
            for request, result in results:
                request.future.set_result(result)

    def _take_batch(self) -> list[_Request[T, R]]:
        with self._lock:
            if not self._pending:
                return []
            oldest = self._pending[0]
            matches = [request for request in self._pending if request.key == oldest.key]
            # Only powers of two, because cuDNN plans each batch size anew.
            batch = matches[: 1 << (min(len(matches), oldest.max_batch_size).bit_length() - 1)]
            self._pending = [request for request in self._pending if request not in batch]
            return batch
