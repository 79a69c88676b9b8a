"""Near-duplicate image detection, invariant to resolution and brightness."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np
from PIL import Image

from model.boxes import FloatArray
from model.errors import FileError, ProgressCallback
from model.files import FileSignature, get_file_signature
from model.images import read_image
from model.thread_map import map_in_threads

DUPLICATE_CORRELATION = 0.98
"""The minimum correlation between the descriptors of two near-duplicates."""

_THUMBNAIL_SIDE = 12
_DESCRIPTOR_LENGTH = _THUMBNAIL_SIDE**2
_MAX_CACHED_DESCRIPTORS = 120_000
"""About 1 kB each. A dataset with more images is decoded again for every search."""
_LSH_TABLE_COUNT = 8
_LSH_BIT_COUNT = 16
_LSH_WINDOW_SIZE = 256


def compute_image_descriptors(paths: Sequence[Path], progress: ProgressCallback) -> FloatArray:
    """Return (N, 144) grayscale thumbnails with zero mean and unit norm, whose dot product is a correlation.

    An unreadable or uniform image gets a zero descriptor, which matches nothing.
    """

    def read_descriptor(path: Path) -> FloatArray:
        try:
            return _compute_descriptor(path, get_file_signature(path))
        except FileError:
            return np.zeros(_DESCRIPTOR_LENGTH, np.float32)

    descriptors = np.empty((len(paths), _DESCRIPTOR_LENGTH), np.float32)
    for index, descriptor in enumerate(map_in_threads(read_descriptor, paths, progress)):
        descriptors[index] = descriptor
    return descriptors


def find_similar_pairs(
    descriptors: FloatArray, min_correlation: float = DUPLICATE_CORRELATION
) -> list[tuple[int, int]]:
    """Return index pairs that correlate by at least `min_correlation`: enough to connect each group, not all.

    Uses random-hyperplane locality-sensitive hashing (LSH): the (N, D) `descriptors` are sorted by hash,
    and compared only within a sliding window.
    """
    count, length = descriptors.shape
    rng = np.random.default_rng(0)
    pairs: set[tuple[int, int]] = set()
    for hyperplanes in rng.standard_normal((_LSH_TABLE_COUNT, _LSH_BIT_COUNT, length), np.float32):
        projections = hyperplanes @ descriptors.T
        order = np.lexsort((projections[0], *(projections > 0)))
        for start in range(0, count, _LSH_WINDOW_SIZE):
            window = order[start : start + 2 * _LSH_WINDOW_SIZE]
            correlations = descriptors[window[:_LSH_WINDOW_SIZE]] @ descriptors[window].T
            is_similar = np.triu(correlations >= min_correlation, 1)
            rows = np.flatnonzero(is_similar.any(axis=1))
            matches = np.sort([window[rows], window[is_similar[rows].argmax(axis=1)]], axis=0)
            pairs.update(zip(*matches.tolist(), strict=True))
    return sorted(pairs)


def find_connected_components(node_count: int, edges: Iterable[tuple[int, int]]) -> list[list[int]]:
    """Group `range(node_count)` by `edges` with union-find. Components and their members are sorted."""
    parents = list(range(node_count))

    def find_root(node: int) -> int:
        while parents[node] != node:
            parents[node] = parents[parents[node]]
            node = parents[node]
        return node

    for edge in edges:
        lower_root, higher_root = sorted(map(find_root, edge))
        parents[higher_root] = lower_root
    components = defaultdict(list)
    for node in range(node_count):
        components[find_root(node)].append(node)
    return list(components.values())


@lru_cache(maxsize=_MAX_CACHED_DESCRIPTORS)
def _compute_descriptor(path: Path, signature: FileSignature) -> FloatArray:
    """Compute one image's descriptor. `signature` only invalidates the cache entry."""
    grayscale = Image.fromarray(read_image(path, 4 * _THUMBNAIL_SIDE).pixels).convert("F")
    values = np.asarray(grayscale.resize((_THUMBNAIL_SIDE, _THUMBNAIL_SIDE), Image.Resampling.BOX)).ravel()
    centered: FloatArray = values - values.mean()
    return centered / max(float(np.linalg.norm(centered)), 1e-3)
