"""Lists a dataset's files again after they have changed."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from model.data.dataset import Dataset
from model.data.storage.base import require_dataset_root
from model.errors import FileError
from model.files import sort_naturally


@dataclass(frozen=True)
class DiskScan:
    """A newly opened copy of a dataset, and how it differs from the open one."""

    dataset: Dataset
    image_ids: list[str]
    """The images to show."""
    changed_ids: set[str]
    """The images that appeared, disappeared, or have another label file."""


def scan_dataset(dataset: Dataset, *, include_subdirectories: bool = False) -> DiskScan:
    """Open the files of `dataset` again, without changing it. Raises `FileError`."""
    require_dataset_root(dataset.root)
    fresh = _reopen_dataset(dataset, include_subdirectories)
    old_ids = set(dataset.images)
    image_ids = list(fresh.images)
    if not fresh.is_complete:
        # An image that was captured into a directory outside the opened one stays visible.
        image_ids = sort_naturally([*old_ids.intersection(fresh.split_resolver.image_ids).union(image_ids)])
    changed_ids = old_ids.symmetric_difference(image_ids)
    changed_ids.update(
        image_id
        for image_id in old_ids - changed_ids
        if dataset.storage.get_document_key(image_id) != fresh.storage.get_document_key(image_id)
    )
    return DiskScan(fresh, image_ids, changed_ids)


def _reopen_dataset(dataset: Dataset, include_subdirectories: bool) -> Dataset:
    """Open the first path that gives the same root and format, or else the root."""
    if dataset.open_path is None:
        raise FileError(dataset.root, "the dataset was not opened from a path")
    for path in _iter_candidate_paths(dataset, include_subdirectories):
        with suppress(FileError):
            fresh = dataset.open_path(path)
            is_same_view = fresh.storage.hides_unlisted_images <= dataset.storage.hides_unlisted_images
            if (fresh.root, fresh.format) == (dataset.root, dataset.format) and is_same_view:
                return fresh
    fresh = dataset.open_path(dataset.root)
    if fresh.root != dataset.root:
        raise FileError(dataset.root, f"the directory is now a part of the dataset {fresh.root}; open that")
    return fresh


def _iter_candidate_paths(dataset: Dataset, include_subdirectories: bool) -> Iterator[Path]:
    if dataset.initial_image is None:
        yield dataset.opened_path
    elif dataset.is_flat_view and not include_subdirectories:
        existing_paths = filter(Path.exists, map(dataset.get_image_path, dataset.images))
        yield next(existing_paths, dataset.root)
