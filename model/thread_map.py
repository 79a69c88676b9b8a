"""Applies a function that reads or decodes a file to many items, on a few threads."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import batched, chain

from model.errors import ProgressCallback

_MAX_THREAD_COUNT = 4
_BATCH_SIZE = 8
"""A future and its thread switches cost about as much as decoding a small image."""


def map_in_threads[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], progress: ProgressCallback
) -> Iterator[Result]:
    """Yield `function(item)` for each item, in order. `progress` is called on the consuming thread."""
    thread_count = min(os.process_cpu_count() or 1, _MAX_THREAD_COUNT)
    executor = ThreadPoolExecutor(thread_count)
    try:
        batches = batched(items, _BATCH_SIZE, strict=False)
        results = executor.map(lambda batch: list(map(function, batch)), batches, buffersize=4 * thread_count)
        for index, result in enumerate(chain.from_iterable(results)):
            progress(index, len(items))
            yield result
    finally:
        executor.shutdown(cancel_futures=True)
