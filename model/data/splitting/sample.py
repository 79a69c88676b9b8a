"""What splitting needs to know about an image."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from model.boxes import Boxes, Size
from model.data.dataset import Dataset
from model.data.types import LabelState
from model.errors import FileError, ProgressCallback


class ImageSample(Protocol):
    """An image file and its boxes, in pixels."""

    @property
    def image_id(self) -> str: ...
    @property
    def path(self) -> Path: ...
    @property
    def size(self) -> Size: ...
    @property
    def boxes(self) -> Boxes: ...


class DatasetSample(NamedTuple):
    """An `ImageSample` of an open dataset."""

    image_id: str
    path: Path
    size: Size
    boxes: Boxes
    split: str | None
    """As `Dataset.infer_split` returns it."""
    exclusion_reason: str | None
    """Why the labels are not ground truth, or None if they are."""

    @property
    def is_unlabeled(self) -> bool:
        """Whether the image has no label file, so that other trainers would take it for background."""
        return self.exclusion_reason == LabelState.UNLABELED


def has_ground_truth(sample: ImageSample) -> bool:
    """Return whether the image has a box that is neither a crowd region nor a difficult object."""
    return not sample.boxes.flags.all()


def load_samples(
    dataset: Dataset, progress: ProgressCallback, image_ids: Sequence[str] | None = None
) -> list[DatasetSample]:
    """Read the labels of `image_ids`, by default every image. Images with unreadable headers are skipped."""
    return list(iter_samples(dataset, progress, image_ids))


def iter_samples(
    dataset: Dataset, progress: ProgressCallback, image_ids: Sequence[str] | None = None
) -> Iterator[DatasetSample]:
    """Yield what `load_samples` returns, each while the dataset still caches its image's labels."""
    dataset.build_index(progress)
    image_ids = dataset.images if image_ids is None else image_ids
    for index, image_id in enumerate(image_ids):
        progress(index, len(image_ids))
        try:
            labels = dataset.get_labels(image_id)
        except FileError:
            continue
        yield DatasetSample(
            image_id=image_id,
            path=dataset.get_image_path(image_id),
            size=labels.size,
            boxes=labels.boxes,
            split=dataset.infer_split(image_id),
            exclusion_reason=labels.exclusion_reason,
        )
