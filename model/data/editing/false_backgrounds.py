"""Finds the images that other trainers would misread because their last box was deleted.

The search starts from marks, which are stored with each edit, so it also works after a kill.
"""

from contextlib import suppress

from model.data.codec import ParseError
from model.data.dataset import Dataset
from model.data.layout.naming import get_directory
from model.data.storage.image_marks import EMPTIED_MARK, FORMER_SPLIT_MARK
from model.data.types import STATE_MARK, LabelState
from model.errors import FileError


def is_false_background(dataset: Dataset, image_id: str) -> bool:
    """Return whether the image's last box was deleted, and other trainers still read it as background."""
    marks = dataset.working_copy.marks
    summary = dataset.get_summary(image_id)
    if (EMPTIED_MARK, image_id) not in marks or marks.get((STATE_MARK, image_id)) != LabelState.UNLABELED:
        return False
    if summary is None or summary.state != LabelState.UNLABELED:
        return False
    if dataset.storage.is_multi_image:
        return _has_empty_document(dataset, image_id)
    return bool(dataset.get_split(image_id)) or is_in_shared_directory(dataset, image_id)


def is_in_shared_directory(dataset: Dataset, image_id: str) -> bool:
    """Return whether the image has no split only because both `train` and `val` name its directory."""
    is_configured = dataset.split_resolver.is_configured_directory(get_directory(image_id))
    return is_configured and not dataset.get_split(image_id)


def find_false_backgrounds(dataset: Dataset) -> list[str]:
    return [item for item in _find_marked_images(dataset, EMPTIED_MARK) if is_false_background(dataset, item)]


def find_relabeled_images(dataset: Dataset) -> list[str]:
    """Return the images that left their split when they were emptied, and are ground truth again."""
    return [
        image_id
        for image_id in _find_marked_images(dataset, FORMER_SPLIT_MARK)
        if (summary := dataset.get_summary(image_id)) and not summary.exclusion_reason
    ]


def has_pending_images(dataset: Dataset) -> bool:
    """Return whether any image must leave its split or return to it."""
    if dataset.storage.is_multi_image and dataset.format not in ("coco", "cvat"):
        return False
    return bool(find_false_backgrounds(dataset) or find_relabeled_images(dataset))


def _find_marked_images(dataset: Dataset, mark_kind: str) -> list[str]:
    """Return the images that have a mark of `mark_kind`, after adding them to the index."""
    marked_ids = {name for kind, name in dataset.working_copy.marks.copy() if kind == mark_kind}
    image_ids = sorted(marked_ids.intersection(dataset.images)) if marked_ids else []
    dataset.label_cache.index_images(image_ids)
    return image_ids


def _has_empty_document(dataset: Dataset, image_id: str) -> bool:
    """Return whether a label file lists the image with nothing, such as keypoints, that unlisting loses."""
    key = dataset.storage.get_document_key(image_id)
    with suppress(FileError, ParseError):
        if (content := dataset.working_copy.read_document(key)) is not None:
            return not any(dataset.storage.get_codec(key).parse_document(content).parsed_rows)
    return False
