"""Statistics of a dataset's labels that guide proposals: classes that share a box, and box sizes."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import Self

import numpy as np
from numpy.typing import NDArray

from model.boxes import Boxes, FloatArray, Size
from model.data.dataset import Dataset
from model.errors import FileError, ProgressCallback, check_cancelled, ignore_progress
from model.review.proposals import StackedClasses, find_competing_pairs
from model.sequences import sample_evenly

_MAX_SAMPLED_IMAGES = 1000
_MAX_SIZES_PER_CLASS = 1000
# Of the rarer class's labels. Accidental overlaps reach at most 0.01 in the benchmark datasets and BCCD.
_MIN_STACKED_FRACTION = 0.1


@dataclass(frozen=True, eq=False)
class _ImageStatistics:
    class_ids: list[int]
    relative_sizes: FloatArray
    """(labels, 2) widths and heights, as fractions of the image's."""
    overlapping_classes: list[tuple[int, int]]
    """The ascending class ids of each two labels that cover one object."""

    @classmethod
    def from_labels(cls, labels: Boxes, image_size: Size) -> Self:
        class_pairs = np.sort(labels.class_ids[np.column_stack(find_competing_pairs(labels))])
        relative_sizes = (labels.xyxy[:, 2:] - labels.xyxy[:, :2]) / image_size
        return cls(labels.class_ids.tolist(), relative_sizes, list(map(tuple, class_pairs.tolist())))


@dataclass(frozen=True, eq=False)
class LabelPriors:
    """Computed from a sample of the manually labeled images. Immutable, so any thread may read it."""

    statistics_by_image: Mapping[str, _ImageStatistics] = field(default_factory=dict)

    @classmethod
    def from_dataset(cls, dataset: Dataset, progress: ProgressCallback = ignore_progress) -> Self:
        dataset.build_index(progress)
        labeled_ids = [
            image_id
            for image_id in dataset.images
            if (summary := dataset.get_summary(image_id)) and summary.class_ids
            if not summary.is_model_labeled
        ]
        return cls().update_images(dataset, sample_evenly(labeled_ids, _MAX_SAMPLED_IMAGES), progress)

    def update_images(
        self, dataset: Dataset, image_ids: Iterable[str], progress: ProgressCallback = ignore_progress
    ) -> Self:
        """Return a copy in which the statistics of `image_ids` are those of their current labels."""
        statistics = dict(self.statistics_by_image)
        for image_id in image_ids:
            check_cancelled(progress)
            statistics.pop(image_id, None)
            with suppress(FileError):
                labels = dataset.get_labels(image_id)
                if labels.exclusion_reason is None:
                    statistics[image_id] = _ImageStatistics.from_labels(labels.boxes, labels.size)
        return type(self)(statistics)

    @cached_property
    def stacked_classes(self) -> StackedClasses:
        """The pairs of classes that the labels deliberately give to one object."""
        images: Collection[_ImageStatistics] = self.statistics_by_image.values()
        pair_counts = Counter(pair for image in images for pair in image.overlapping_classes)
        if not pair_counts:
            return frozenset()
        class_counts = Counter[int]()
        for image in images:
            class_counts.update(image.class_ids)
        return frozenset(
            (first, second)
            for (first, second), count in pair_counts.items()
            if count >= _MIN_STACKED_FRACTION * min(class_counts[first], class_counts[second])
        )

    def get_relative_sizes(self, class_id: int | None) -> FloatArray:
        """Return the (N, 2) widths and heights of the labels of `class_id`, as fractions of their images."""
        class_ids, sizes = self._size_table
        return sizes[np.flatnonzero(class_ids == class_id)[-_MAX_SIZES_PER_CLASS:]]

    @cached_property
    def _size_table(self) -> tuple[NDArray[np.int64], FloatArray]:
        images = self.statistics_by_image.values()
        class_ids = np.fromiter(chain.from_iterable(image.class_ids for image in images), np.int64)
        return class_ids, np.vstack([np.zeros((0, 2)), *(image.relative_sizes for image in images)])
