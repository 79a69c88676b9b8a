"""Shares a detector's runtimes between threads."""

import ctypes
import platform
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from queue import SimpleQueue

from model.images import Pixels
from model.inference.backends.base import Runtime
from model.inference.config import DEFAULT_CONCURRENCY
from model.inference.decoding import SelectedAnchors, select_anchors


class RuntimePool:
    """Lends each runtime to one caller at a time."""

    def __init__(self, runtimes: Sequence[Runtime]) -> None:
        self._runtimes = runtimes
        self._idle_runtimes = SimpleQueue[Runtime]()
        for runtime in runtimes:
            self._idle_runtimes.put(runtime)

    @contextmanager
    def acquire_runtime(self) -> Iterator[Runtime]:
        """Wait for an idle runtime. Its outputs are valid only inside the block."""
        runtime = self._idle_runtimes.get()
        try:
            yield runtime
        finally:
            self._idle_runtimes.put(runtime)

    def close(self) -> None:
        for runtime in self._runtimes:
            runtime.close()
        # glibc would otherwise keep hundreds of megabytes of freed memory.
        if platform.libc_ver()[0] == "glibc":
            ctypes.CDLL(None).malloc_trim(0)


class PooledBackend(RuntimePool):
    """A `YoloBackend` that runs each input on an idle runtime. A CPU gains little from batches."""

    concurrency = DEFAULT_CONCURRENCY

    def __init__(self, runtimes: Sequence[Runtime], class_count: int) -> None:
        super().__init__(runtimes)
        self.device = runtimes[0].device
        self.precision = runtimes[0].precision
        self.version = runtimes[0].version
        self._class_count = class_count

    def predict_anchors(self, pixels: Pixels, score_threshold: float) -> SelectedAnchors:
        with self.acquire_runtime() as runtime:
            return select_anchors(runtime.run(pixels), self._class_count, score_threshold)
