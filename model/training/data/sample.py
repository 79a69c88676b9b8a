"""One labeled image, as used for training and validation."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from model.boxes import Boxes, Size
from model.errors import FileError
from model.files import compute_file_sha256
from model.sequences import sample_evenly


@dataclass(frozen=True, eq=False)
class TrainingSample:
    """An image file and its labels."""

    image_id: str
    path: Path
    size: Size
    boxes: Boxes
    """In image pixels. Empty for a background image."""

    @property
    def ground_truth(self) -> Boxes:
        """The boxes that are neither crowd regions nor difficult objects."""
        return self.boxes[self.boxes.flags == 0]

    @property
    def has_ground_truth(self) -> bool:
        return not self.boxes.flags.all()

    def compute_digest(self) -> str:
        """Return the file's SHA-256 digest or, if it is unreadable, a value that matches no other sample.

        The read error is reported later, when the image is decoded.
        """
        with suppress(FileError):
            return compute_file_sha256(self.path)
        return self.image_id


def subsample(samples: Sequence[TrainingSample], max_count: int) -> list[TrainingSample]:
    """Return up to `max_count` evenly spaced samples, at least one of which has ground truth."""
    selected = sample_evenly(samples, max_count)
    if not any(sample.has_ground_truth for sample in selected):
        selected[0] = next(sample for sample in samples if sample.has_ground_truth)
    return selected


def count_boxes_per_class(samples: Iterable[TrainingSample], class_count: int) -> NDArray[np.int64]:
    """Return the (`class_count`,) numbers of ground-truth boxes."""
    boxes = Boxes.concatenate(sample.boxes for sample in samples)
    return np.bincount(boxes.class_ids[boxes.flags == 0], minlength=class_count)
