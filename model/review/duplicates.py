"""Find images that are redundant: the same picture again, perhaps resized or recompressed."""

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from model.boxes import box_iou
from model.data.dataset import Dataset
from model.data.splitting.sample import DatasetSample, load_samples
from model.errors import FileError, ProgressCallback
from model.images import read_image
from model.near_duplicates import compute_image_descriptors, find_connected_components, find_similar_pairs

_THUMBNAIL_SIDE = 96
_MAX_PIXEL_DIFFERENCE = 24
"""In levels of 255. One object that has moved in front of a fixed camera exceeds it."""
_MIN_LABEL_IOU = 0.7
_MAX_COMPARED_ORIGINALS = 64
"""Keeps the cost linear when thousands of frames are similar."""


class DuplicateGroup(NamedTuple):
    kept_id: str
    redundant_ids: list[str]
    """Removing these loses no label: each has no ground truth, or the same as the kept image."""


def find_duplicates(dataset: Dataset, progress: ProgressCallback) -> list[DuplicateGroup]:
    """Return each image that has redundant copies. It is the labeled, training or largest one."""
    samples = load_samples(dataset, progress)
    descriptors = compute_image_descriptors([sample.path for sample in samples], progress)
    components = find_connected_components(len(samples), find_similar_pairs(descriptors))
    groups = []
    for indices in components:
        if len(indices) > 1:
            groups += _group_identical_images([samples[index] for index in indices], progress)
    return groups


def _group_identical_images(
    samples: Sequence[DatasetSample], progress: ProgressCallback
) -> list[DuplicateGroup]:
    """Divide similar images into groups whose pixels and labels agree."""
    groups = []
    originals: list[tuple[DatasetSample, NDArray[np.int16], DuplicateGroup]] = []
    for index, sample in enumerate(sorted(samples, key=_rank_for_keeping)):
        progress(index, len(samples))
        with suppress(FileError):
            thumbnail = _read_thumbnail(sample)
            for original, original_thumbnail, group in originals:
                is_identical = np.abs(thumbnail - original_thumbnail).max() <= _MAX_PIXEL_DIFFERENCE
                if is_identical and _has_redundant_labels(sample, original):
                    group.redundant_ids.append(sample.image_id)
                    break
            else:
                groups.append(DuplicateGroup(sample.image_id, []))
                originals = [(sample, thumbnail, groups[-1]), *originals[: _MAX_COMPARED_ORIGINALS - 1]]
    return [group for group in groups if group.redundant_ids]


def _rank_for_keeping(sample: DatasetSample) -> tuple[bool, bool, bool, int, int]:
    """Return a sort key that puts the copy to keep first. A held-out copy may already be leaked."""
    return (
        sample.is_unlabeled,
        bool(sample.exclusion_reason),
        sample.split in ("val", "test"),
        -sample.size[0] * sample.size[1],
        len(sample.path.name),
    )


def _read_thumbnail(sample: DatasetSample) -> NDArray[np.int16]:
    image = Image.fromarray(read_image(sample.path, 4 * _THUMBNAIL_SIDE).pixels)
    return np.asarray(image.resize((_THUMBNAIL_SIDE, _THUMBNAIL_SIDE), Image.Resampling.BICUBIC), np.int16)


def _has_redundant_labels(sample: DatasetSample, original: DatasetSample) -> bool:
    if sample.is_unlabeled:
        return True
    if len(sample.boxes) != len(original.boxes) or (sample.exclusion_reason and not len(sample.boxes)):
        return False
    ious = box_iou(sample.boxes.xyxy / (sample.size * 2), original.boxes.xyxy / (original.size * 2))
    is_match = (ious >= _MIN_LABEL_IOU) & (sample.boxes.class_ids[:, None] == original.boxes.class_ids)
    return bool(is_match.any(axis=0).all() and is_match.any(axis=1).all())
