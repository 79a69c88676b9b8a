"""Classifies images for the labeling loop, and decides when to suggest retraining."""

from model.data.dataset import Dataset
from model.data.types import LabelState

_MIN_NEW_IMAGE_COUNT = 10
_MAX_NEW_IMAGE_COUNT = 200
_SHORT_RUN_SECONDS = 15
_DEFAULT_RUN_SECONDS = 60
_MIN_IMAGES_FOR_DEFAULT_RUN = 50
_HELD_OUT_SPLITS = ("val", "test")


def is_training_example(dataset: Dataset, image_id: str) -> bool:
    """Return whether an indexed image has manual or reviewed labels and is not held out."""
    summary = dataset.get_summary(image_id)
    return summary is not None and not summary.exclusion_reason and is_in_training_split(dataset, image_id)


def needs_labeling(dataset: Dataset, image_id: str) -> bool:
    """Return whether an indexed image is model-labeled, or is unlabeled and not reviewed."""
    summary = dataset.get_summary(image_id)
    if summary is None:
        return False
    return summary.is_model_labeled or (summary.state == LabelState.UNLABELED and not summary.is_reviewed)


def is_in_training_split(dataset: Dataset, image_id: str) -> bool:
    """Return whether an image is in the training split or in no split."""
    return dataset.infer_split(image_id) not in _HELD_OUT_SPLITS


def suggest_training_seconds(example_count: int, previous_example_count: int) -> int | None:
    """Return a training duration, or None if too few examples were added since the previous run.

    Each doubling of the training set improves a model about equally, so a run is suggested at each doubling.
    """
    required_new_count = min(max(previous_example_count, _MIN_NEW_IMAGE_COUNT), _MAX_NEW_IMAGE_COUNT)
    if example_count - previous_example_count < required_new_count:
        return None
    return _SHORT_RUN_SECONDS if example_count < _MIN_IMAGES_FOR_DEFAULT_RUN else _DEFAULT_RUN_SECONDS
