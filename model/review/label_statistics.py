"""All labels of a dataset in one columnar table, with class counts and size histograms."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from model.boxes import FloatArray, box_area
from model.data.dataset import Dataset
from model.errors import ProgressCallback, ignore_progress
from model.evaluation.matching import BatchedBoxes, IndexArray
from model.evaluation.subset import GroundTruth
from model.inference.config import DetectorInfo
from model.inference.tiling import DEFAULT_INPUT_SIZE, compute_tiling
from model.network.model import Preprocessing

SIZE_BIN_EDGES = (8, 16, 32, 64, 128, 256)
"""The edges of the box size histogram, in pixels of the network input."""


def get_effective_input_size(detector_info: DetectorInfo | None) -> int:
    """Return the size in pixels that an image's longer side is scaled to, across all tiles."""
    if detector_info is None or not detector_info.input_size:
        return DEFAULT_INPUT_SIZE
    input_size = detector_info.input_size
    preprocessing = Preprocessing(input_size, input_size, tile_count=detector_info.tile_count)
    return compute_tiling((input_size, input_size), preprocessing, stride=1).scaled_size[0]


@dataclass(frozen=True, eq=False)
class LabelStatistics:
    """A snapshot of every label. Immutable, so any thread may read it."""

    images: Sequence[str]
    """The ids of the images that have boxes, or had them in an earlier snapshot."""
    image_indices: dict[str, int]
    """The inverse of `images`."""
    splits: Sequence[str | None]
    """The split of each image."""
    image_sizes: FloatArray
    """(images, 2) widths and heights in pixels."""
    classes: tuple[str, ...]
    labels: BatchedBoxes
    """Sorted by image index."""

    @classmethod
    def from_dataset(cls, dataset: Dataset, progress: ProgressCallback) -> Self:
        dataset.build_index(progress)
        image_ids = [
            image_id
            for image_id in dataset.images
            if (summary := dataset.get_summary(image_id)) and summary.class_ids
        ]
        empty = cls([], {}, [], np.ones((0, 2)), (), BatchedBoxes.from_images([]))
        return empty._replace_images(dataset, image_ids, GroundTruth.load(dataset, image_ids, progress))

    def update_images(
        self, dataset: Dataset, edited_ids: Collection[str], progress: ProgressCallback = ignore_progress
    ) -> Self:
        """Reload the labels of the images `edited_ids`, or of every image if the classes have changed."""
        if dataset.classes == self.classes:
            ground_truth = GroundTruth.load(dataset, list(edited_ids), progress)
            if ground_truth.classes == self.classes:
                return self._replace_images(dataset, edited_ids, ground_truth)
        return self.from_dataset(dataset, progress)

    @cached_property
    def class_counts(self) -> IndexArray:
        """(classes,) label counts."""
        return np.bincount(self.labels.boxes.class_ids, minlength=len(self.classes))

    @cached_property
    def relative_sizes(self) -> FloatArray:
        """(labels,) the square root of each box's area, as a fraction of its image's longer side."""
        long_sides = self.image_sizes.max(axis=1)[self.labels.image_indices]
        relative_sizes: FloatArray = np.sqrt(box_area(self.labels.boxes.xyxy)) / long_sides
        return relative_sizes

    def count_by_class_in_split(self, split: str) -> IndexArray:
        """Return the (classes,) label counts of one split."""
        is_image_in_split = np.array([image_split == split for image_split in self.splits], bool)
        class_ids = self.labels.boxes.class_ids[is_image_in_split[self.labels.image_indices]]
        return np.bincount(class_ids, minlength=len(self.classes))

    def compute_size_histogram(self, long_side: int) -> IndexArray:
        """Count the labels in each bin of `SIZE_BIN_EDGES`, with images scaled to `long_side` pixels."""
        bins = np.searchsorted(SIZE_BIN_EDGES, self.relative_sizes * long_side, "right")
        return np.bincount(bins, minlength=len(SIZE_BIN_EDGES) + 1)

    def get_label_indices(self, class_id: int | None) -> IndexArray:
        """Return the ascending indices into `labels` of one class, or of all classes for None."""
        class_ids = self.labels.boxes.class_ids
        return np.arange(len(class_ids)) if class_id is None else np.flatnonzero(class_ids == class_id)

    def group_by_image(self, label_indices: IndexArray) -> dict[str, IndexArray]:
        """Group `label_indices` by image id."""
        label_indices = np.sort(label_indices)
        image_indices, starts = np.unique(self.labels.image_indices[label_indices], return_index=True)
        groups = np.split(label_indices, starts)[1:]
        return {self.images[index]: group for index, group in zip(image_indices, groups, strict=True)}

    def _replace_images(
        self, dataset: Dataset, image_ids: Collection[str], ground_truth: GroundTruth
    ) -> Self:
        """Return a snapshot in which the labels of `image_ids` are those in `ground_truth`."""
        added_ids = [image_id for image_id in image_ids if image_id not in self.image_indices]
        image_indices = self.image_indices | {
            image_id: index for index, image_id in enumerate(added_ids, len(self.images))
        }
        replaced_indices = [image_indices[image_id] for image_id in image_ids]
        loaded_indices = np.array([image_indices[image_id] for image_id in ground_truth.labels], np.int64)

        loaded = BatchedBoxes.from_images([labels.boxes for labels in ground_truth.labels.values()])
        loaded = BatchedBoxes(loaded.boxes, loaded_indices[loaded.image_indices])
        unchanged = self.labels[~np.isin(self.labels.image_indices, replaced_indices)]
        merged = BatchedBoxes.concatenate([unchanged, loaded])

        image_sizes = np.vstack([self.image_sizes, np.ones((len(added_ids), 2))])
        loaded_sizes = [labels.size for labels in ground_truth.labels.values()]
        image_sizes[loaded_indices] = np.reshape(loaded_sizes, (-1, 2))
        return type(self)(
            images=[*self.images, *added_ids],
            image_indices=image_indices,
            splits=[*self.splits, *map(dataset.get_split, added_ids)],
            image_sizes=image_sizes,
            classes=ground_truth.classes,
            labels=merged[merged.image_indices.argsort(kind="stable")],
        )
