"""Load batches ahead of the training step, in threads or in worker processes."""

import os
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import count

import cv2
from torch.utils.data import DataLoader, Dataset

from model.errors import FileError
from model.training.data.loader import Batch, BatchLoader

_CORES_PER_THREAD = 4
"""On a CPU, loader threads compete with the network for cores."""
_MAX_WORKER_COUNT = 8


def prefetch_in_threads(loader: BatchLoader, first_step: int, shard: slice) -> Generator[Batch]:
    """Yield `shard` of each step's batch."""
    thread_count = min(max((os.process_cpu_count() or 1) // _CORES_PER_THREAD, 1), _MAX_WORKER_COUNT)
    with ThreadPoolExecutor(thread_count) as executor:
        yield from executor.map(
            partial(loader.load_batch, shard=shard), count(first_step), buffersize=thread_count
        )


def prefetch_in_processes(loader: BatchLoader, first_step: int, shard: slice) -> Generator[Batch]:
    """Yield the same batches as `prefetch_in_threads`. A GPU outpaces threads, which share one GIL."""
    worker_count = min(max((os.process_cpu_count() or 1) - 1, 1), _MAX_WORKER_COUNT)
    results = DataLoader(
        _WorkerDataset(loader, shard),
        batch_size=None,
        sampler=count(first_step),
        num_workers=worker_count,
        collate_fn=tuple,
        multiprocessing_context="spawn",
    )
    for batch, errors in results:
        loader.image_cache.add_errors(errors)
        yield batch


@dataclass
class _WorkerDataset(Dataset[tuple[Batch, list[FileError]]]):
    loader: BatchLoader
    shard: slice

    def __getitem__(self, step: int) -> tuple[Batch, list[FileError]]:
        cv2.setNumThreads(1)
        return self.loader.load_batch(step, shard=self.shard), self.loader.image_cache.pop_errors()
