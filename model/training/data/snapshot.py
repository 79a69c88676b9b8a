"""An immutable, picklable copy of a dataset's labels, split for training. Imports no heavy library."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

import numpy as np

from model.class_names import format_name_list, match_class_ids
from model.data.dataset import Dataset
from model.data.splitting.holdout import select_holdout_images
from model.data.storage.image_marks import RENAMED_CLASS_MARK
from model.data.types import MODEL_LABELED, LabelState
from model.errors import FileError, ProgressCallback, ignore_progress
from model.training.data.sample import TrainingSample, count_boxes_per_class

MIN_RECOMMENDED_BOXES = 5
MIN_RECOMMENDED_VALIDATION_IMAGES = 10
_MIN_ESTIMATED_IMAGE_COUNT = 5000
"""A snapshot of this many images takes about a second."""


@dataclass(frozen=True)
class SnapshotSummary:
    """Statistics of the data that a run would use."""

    training_image_count: int
    """Includes background images."""
    validation_image_count: int
    uses_holdout: bool
    """Whether the validation images are a holdout set, because the dataset has no usable `val` split."""
    box_counts: dict[str, int]
    """The number of training boxes, by class name."""
    excluded_counts: dict[str, int]
    """The number of excluded images, by reason: unlabelled, model-labelled, unreadable or test."""
    warnings: tuple[str, ...]
    """Messages for the user. None of them prevents training."""
    error_message: str | None
    """Why training cannot start, or `None` if it can."""


@dataclass(frozen=True, eq=False)
class DatasetSnapshot:
    """The classes and samples of a run."""

    classes: tuple[str, ...]
    training: tuple[TrainingSample, ...]
    validation: tuple[TrainingSample, ...]
    summary: SnapshotSummary
    renamed_classes: Mapping[str, str] = field(default_factory=dict)
    """The current name of each class that was renamed or merged, by its former name."""

    def translate_class_names(self, names: Sequence[str]) -> tuple[str, ...]:
        """Return the dataset's current name for each of a model's class `names`."""
        current_names = list(self.renamed_classes.values())
        indices = match_class_ids(names, list(self.renamed_classes))
        return tuple(
            name if index < 0 else current_names[index] for name, index in zip(names, indices, strict=True)
        )


def create_snapshot(dataset: Dataset, progress: ProgressCallback = ignore_progress) -> DatasetSnapshot:
    """Copy the labels of every split except `test`. Reads all label files, so call it on a worker thread."""
    training: list[TrainingSample] = []
    validation: list[TrainingSample] = []
    excluded_counts = Counter[str]()
    dataset.build_index(progress)
    image_ids = dataset.images
    for index, image_id in enumerate(image_ids):
        progress(index, len(image_ids))
        split = dataset.infer_split(image_id)
        sample_or_reason = "test" if split == "test" else _load_sample(dataset, image_id)
        if isinstance(sample_or_reason, str):
            excluded_counts[sample_or_reason] += 1
        elif split == "val":
            validation.append(sample_or_reason)
        else:
            training.append(sample_or_reason)
    classes = list(dataset.classes)
    if len(class_ids := dataset.active_class_ids) < len(classes):
        classes = [classes[class_id] for class_id in class_ids]
        training, validation = (
            [_keep_classes(sample, class_ids) for sample in split] for split in (training, validation)
        )
    snapshot = create_snapshot_from_samples(classes, training, validation, dict(excluded_counts), progress)
    former_names = [name for kind, name in dataset.working_copy.marks.copy() if kind == RENAMED_CLASS_MARK]
    translated_names = zip(former_names, dataset.translate_class_names(former_names), strict=True)
    return replace(
        snapshot, renamed_classes={former: current for former, current in translated_names if current}
    )


def estimate_summary(dataset: Dataset, progress: ProgressCallback) -> SnapshotSummary | None:
    """Summarize a large dataset from its index. Return None if it is small or needs a holdout set.

    This opens no image, so unlike a snapshot it counts unreadable images, and crowd and difficult boxes.
    """
    if len(dataset.images) < _MIN_ESTIMATED_IMAGE_COUNT:
        return None
    dataset.build_index(progress)
    excluded_counts = Counter[str]()
    training: list[tuple[int, ...]] = []
    validation: list[tuple[int, ...]] = []
    for index, image_id in enumerate(dataset.images):
        progress(index, len(dataset.images))
        split = dataset.infer_split(image_id)
        if (summary := dataset.get_summary(image_id)) is None:
            return None
        if reason := "test" if split == "test" else summary.exclusion_reason:
            excluded_counts[reason] += 1
        else:
            (validation if split == "val" else training).append(summary.class_ids)
    if not (any(training) and any(validation)):
        return None

    def count_boxes(class_ids_per_image: list[tuple[int, ...]]) -> dict[str, int]:
        counts = Counter(chain.from_iterable(class_ids_per_image))
        return {dataset.classes[class_id]: counts[class_id] for class_id in dataset.active_class_ids}

    box_counts = count_boxes(training)
    return SnapshotSummary(
        training_image_count=len(training),
        validation_image_count=len(validation),
        uses_holdout=False,
        box_counts=box_counts,
        excluded_counts=dict(excluded_counts),
        warnings=tuple(_find_data_size_warnings(box_counts, count_boxes(validation), len(validation))),
        error_message=None,
    )


def create_snapshot_from_samples(
    classes: Sequence[str],
    training: Sequence[TrainingSample],
    validation: Sequence[TrainingSample] = (),
    excluded_counts: dict[str, int] | None = None,
    progress: ProgressCallback = ignore_progress,
) -> DatasetSnapshot:
    """Build a snapshot from samples in natural sort order.

    If `training` or `validation` has no ground truth, they are merged and a holdout set is selected.
    """
    excluded_counts = excluded_counts or {}
    warnings = []
    error_message = None
    uses_holdout = not (_has_ground_truth(training) and _has_ground_truth(validation))
    if uses_holdout:
        if _has_ground_truth(validation):
            warnings.append("Only the val split has labels, so most of it is used for training.")
        training = [*training, *validation]
        validation = []
        positive_count = sum(sample.has_ground_truth for sample in training)
        if positive_count < 2:
            error_message = _format_too_few_labels(positive_count, excluded_counts)
        else:
            holdout_ids, is_independent = select_holdout_images(training, progress)
            validation = [sample for sample in training if sample.image_id in holdout_ids]
            training = [sample for sample in training if sample.image_id not in holdout_ids]
            if not is_independent:
                warnings.append("The labeled images are all similar, so validation scores are inflated.")
    box_counts, validation_counts = (
        dict(zip(classes, count_boxes_per_class(samples, len(classes)).tolist(), strict=True))
        for samples in (training, validation)
    )
    if not error_message:
        warnings += _find_data_size_warnings(box_counts, validation_counts, len(validation))
    summary = SnapshotSummary(
        training_image_count=len(training),
        validation_image_count=len(validation),
        uses_holdout=uses_holdout,
        box_counts=box_counts,
        excluded_counts=excluded_counts,
        warnings=tuple(warnings),
        error_message=error_message,
    )
    return DatasetSnapshot(tuple(classes), tuple(training), tuple(validation), summary)


def _keep_classes(sample: TrainingSample, class_ids: list[int]) -> TrainingSample:
    """Drop the boxes of other classes, and renumber the rest by their index in the sorted `class_ids`."""
    boxes = sample.boxes[np.isin(sample.boxes.class_ids, class_ids)]
    return replace(sample, boxes=boxes.replace(class_ids=np.searchsorted(class_ids, boxes.class_ids)))


def _load_sample(dataset: Dataset, image_id: str) -> TrainingSample | str:
    """Return the image's sample, or the reason why it is excluded."""
    summary = dataset.get_summary(image_id)
    if summary and summary.exclusion_reason:
        return summary.exclusion_reason
    try:
        labels = dataset.get_labels(image_id)
    except FileError:
        return LabelState.UNREADABLE.value
    if labels.exclusion_reason:
        return labels.exclusion_reason
    return TrainingSample(image_id, dataset.get_image_path(image_id), labels.size, labels.boxes)


def _has_ground_truth(samples: Sequence[TrainingSample]) -> bool:
    return any(sample.has_ground_truth for sample in samples)


def _format_too_few_labels(positive_count: int, excluded_counts: Mapping[str, int]) -> str:
    message = f"There are too few labels to train: {'only one' if positive_count else 'no'} image has boxes"
    if "test" in excluded_counts:
        message += ", outside the test split"
    message += ". Label at least two images; twenty make a useful model."
    if MODEL_LABELED in excluded_counts:
        message += " Model-labeled images count once you have reviewed them."
    return message


def _find_data_size_warnings(
    box_counts: dict[str, int], validation_counts: dict[str, int], validation_image_count: int
) -> list[str]:
    """Return warnings about classes with few training boxes, and about a small validation set."""
    warnings = []
    untrained = [name for name, count in box_counts.items() if not count]
    if validation_only := [name for name in untrained if validation_counts[name]]:
        names = format_name_list(validation_only)
        warnings.append(f"All boxes of {names} are on validation images; label some in training images.")
    if unused := [name for name in untrained if not validation_counts[name]]:
        names = format_name_list(unused)
        warnings.append(f"There are no training boxes of {names}: the model will not learn to detect them.")
    if rare := [name for name, count in box_counts.items() if 0 < count < MIN_RECOMMENDED_BOXES]:
        names = format_name_list(rare)
        warnings.append(f"There are fewer than {MIN_RECOMMENDED_BOXES} training boxes of {names}.")
    if validation_image_count < MIN_RECOMMENDED_VALIDATION_IMAGES:
        warnings.append(
            f"With fewer than {MIN_RECOMMENDED_VALIDATION_IMAGES} validation images, scores are noisy."
        )
    return warnings
