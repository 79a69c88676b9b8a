"""One image's document together with its boxes in image pixels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np

from model.boxes import Boxes, clip_boxes_to_image
from model.data.codec import ParsedDocument, ParsedRow
from model.data.index.coordinate_transform import CoordinateTransform
from model.data.types import DocumentKey
from model.images import ImageHeader

# A fraction of the image's side. More suggests corners stored as sizes, or labels made for another image.
_MAX_OUT_OF_BOUNDS_FRACTION = 0.1
_MIN_SIDE_PIXELS = 0.01
"""Label files round coordinates, so a thinner box would be saved without area."""


@dataclass(frozen=True)
class LoadedLabels:
    """Everything needed to display an image's boxes and to write edits back to their rows."""

    key: DocumentKey
    content: bytes | None
    document: ParsedDocument | None
    """None if the document is absent or unreadable."""
    row_ids: Sequence[int]
    """The id of each row of `document`. A box has the id of its row."""
    header: ImageHeader
    transform: CoordinateTransform
    boxes: Boxes
    row_indices: list[int]
    """The row index of each box."""


def extract_boxes(
    document: ParsedDocument,
    class_id_by_row: dict[int, int],
    row_ids: Sequence[int],
    transform: CoordinateTransform,
) -> tuple[Boxes, list[int], list[int]]:
    """Convert the rows in `class_id_by_row` to boxes clipped to the image, dropping those with no area in it.

    Returns the boxes, their row indices, and the indices of rows that extend far out of bounds.
    """
    rows = cast(list[ParsedRow], [document.parsed_rows[row_index] for row_index in class_id_by_row])
    coordinates = [value for row in rows for value in row.xyxy or ()]
    unclipped_xyxy = transform.to_image(np.array(coordinates, np.float64).reshape(-1, 4))
    boxes = Boxes.from_arrays(
        clip_boxes_to_image(unclipped_xyxy, transform.image_size),
        list(class_id_by_row.values()),
        flags=[row.flags for row in rows],
        ids=[row_ids[row_index] for row_index in class_id_by_row],
    )
    has_extent = boxes.xyxy[:, 2:] - boxes.xyxy[:, :2] >= _MIN_SIDE_PIXELS
    # Fast path for nearly every image; training and evaluation load the labels of all of them.
    if has_extent.all() and (unclipped_xyxy == boxes.xyxy).all():
        return boxes, list(class_id_by_row), []
    visible_indices = np.flatnonzero(has_extent.all(axis=1))
    max_overflow = np.array(transform.image_size * 2) * _MAX_OUT_OF_BOUNDS_FRACTION
    is_out_of_bounds = (abs(unclipped_xyxy - boxes.xyxy) > max_overflow).any(axis=1)
    row_indices = np.array(list(class_id_by_row), np.int64)
    return (
        boxes[visible_indices],
        row_indices[visible_indices].tolist(),
        row_indices[is_out_of_bounds].tolist(),
    )
