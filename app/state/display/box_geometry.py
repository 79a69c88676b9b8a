"""Moves, resizes and merges boxes for the editing commands. Coordinates are image pixels."""

import numpy as np

from model.boxes import NO_ID, Boxes, FloatArray, Size

MIN_BOX_SIDE = 1.0
_DUPLICATE_OFFSET_FRACTION = 0.02
"""Of the image's longer side."""


def translate_within_image(xyxy: FloatArray, dx: float, dy: float, size: Size) -> FloatArray:
    """Translate (N, 4) boxes together by (`dx`, `dy`) pixels, stopping at the edges of an image of `size`."""
    min_offset = np.minimum(-xyxy[:, :2].min(axis=0), 0)
    max_offset = np.maximum(np.array(size) - xyxy[:, 2:].max(axis=0), 0)
    translated: FloatArray = xyxy + np.tile(np.clip((dx, dy), min_offset, max_offset), 2)
    return translated


def offset_copies(boxes: Boxes, size: Size) -> Boxes:
    """Shift copied boxes diagonally, so that they do not hide their originals."""
    offset = max(round(max(size) * _DUPLICATE_OFFSET_FRACTION), 1)
    xyxy = translate_within_image(boxes.xyxy, offset, offset, size)
    if np.array_equal(xyxy, boxes.xyxy):
        xyxy = translate_within_image(boxes.xyxy, -offset, -offset, size)
    return boxes.replace(xyxy=xyxy)


def upsert_boxes(labels: Boxes, boxes: Boxes) -> Boxes:
    """Replace the labels whose ids are in `boxes`, keeping their rows, and append the rest with `NO_ID`."""
    row_by_id = {label_id: row for row, label_id in enumerate(labels.ids.tolist())}
    rows = list(range(len(labels)))
    for row, box_id in enumerate(boxes.ids.tolist(), start=len(labels)):
        if box_id in row_by_id:
            rows[row_by_id[box_id]] = row
        else:
            rows.append(row)
    ids = np.where(np.isin(boxes.ids, labels.ids), boxes.ids, NO_ID)
    return Boxes.concatenate([labels, boxes.replace(ids=ids)])[rows]


def move_corner(xyxy: FloatArray, dx: float, dy: float, size: Size, *, is_top_left: bool) -> FloatArray:
    """Move the top-left or bottom-right corner of (N, 4) boxes, keeping them in the image and nonempty."""
    top_left = xyxy[:, :2]
    bottom_right = xyxy[:, 2:]
    if is_top_left:
        limit = np.maximum(bottom_right - MIN_BOX_SIDE, top_left)
        return np.hstack([np.clip(np.add(top_left, (dx, dy)), 0, limit), bottom_right])
    limit = np.minimum(top_left + MIN_BOX_SIDE, bottom_right)
    return np.hstack([top_left, np.clip(np.add(bottom_right, (dx, dy)), limit, size)])
