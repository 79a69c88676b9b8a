"""Detect datasets whose empty label files may be untouched frames instead of background images."""

from collections.abc import Sequence

from model.data.dataset import Dataset
from model.data.index.edit_state import EditState
from model.data.types import STATE_MARK, LabelState


def find_unconfirmed_images(dataset: Dataset) -> list[str]:
    """Return the indexed images that are empty only because their label file or entry has no rows."""
    marks = dataset.working_copy.marks
    return [
        image_id
        for image_id in dataset.images
        if (summary := dataset.get_summary(image_id))
        and summary.state == LabelState.EMPTY
        and not summary.is_reviewed
        and (STATE_MARK, image_id) not in marks
    ]


def find_ambiguous_images(dataset: Dataset) -> list[str]:
    """Return the empty images of an indexed dataset if they are the majority and none was confirmed."""
    summaries = map(dataset.get_summary, dataset.images)
    empty_count = sum(summary is not None and summary.state == LabelState.EMPTY for summary in summaries)
    if 2 * empty_count <= len(dataset.images):
        return []
    image_ids = find_unconfirmed_images(dataset)
    return image_ids if len(image_ids) == empty_count else []


def describe_ambiguous_images(dataset: Dataset, image_ids: Sequence[str]) -> str:
    """Return the cause of the ambiguity, as a clause."""
    return (
        f"{len(image_ids):,} of {len(dataset.images):,} images have empty labels, which tools such as CVAT "
        "write both for background images and for images that nobody has labeled"
    )


def assume_label_state(dataset: Dataset, image_ids: Sequence[str], state: LabelState | None) -> None:
    """Give the empty `image_ids` a `state` in memory only. None withdraws it."""
    dataset.apply_state(EditState(marks={(STATE_MARK, image_id): state for image_id in image_ids}), image_ids)
