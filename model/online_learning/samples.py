"""Selects the images from which the online learner may learn. Imports no heavy library."""

from collections.abc import Collection, Iterable

from model.data.dataset import Dataset
from model.errors import FileError
from model.review.retraining import is_in_training_split, is_training_example
from model.sequences import sample_evenly
from model.training.data.sample import TrainingSample

MAX_EXISTING_IMAGE_COUNT = 200
"""The most images to learn from that were labeled earlier, or in one bulk edit."""


def find_existing_images(dataset: Dataset) -> list[str]:
    """Return the ids of evenly spaced training examples of an indexed dataset."""
    image_ids = [image_id for image_id in dataset.images if is_training_example(dataset, image_id)]
    return sample_evenly(image_ids, MAX_EXISTING_IMAGE_COUNT)


def read_samples(
    dataset: Dataset, image_ids: Iterable[str], unfinished_ids: Collection[str]
) -> dict[str, TrainingSample | None]:
    """Return each image's sample, or None if it is held out, unlabeled, model-labeled or unreadable.

    The images of `unfinished_ids` are partly labeled, and count only if they are marked as reviewed.
    """
    return {image_id: _read_sample(dataset, image_id, image_id in unfinished_ids) for image_id in image_ids}


def _read_sample(dataset: Dataset, image_id: str, requires_review: bool) -> TrainingSample | None:
    if not is_in_training_split(dataset, image_id):
        return None
    try:
        labels = dataset.get_labels(image_id)
    except FileError:
        return None
    if labels.exclusion_reason or (requires_review and not labels.is_reviewed):
        return None
    return TrainingSample(image_id, dataset.get_image_path(image_id), labels.size, labels.boxes)
