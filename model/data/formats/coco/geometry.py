"""The geometry of a COCO annotation: its "bbox", its rotation, or else the extent of its "segmentation"."""

import re
from typing import Any

lazy from pycocotools import mask as coco_mask

from model.data.formats.rotated_boxes import parse_degrees
from model.data.types import Corners

# Each count is a run of continuation characters and a final one. pycocotools does not validate them.
_COMPRESSED_COUNTS = re.compile(r"(?:[P-o]{0,6}[0-O])++")
_MAX_MASK_PIXELS = 2**31


def parse_bbox(annotation: dict[str, Any]) -> Corners:
    """Return the unrotated "bbox". Raise `KeyError`, `TypeError` or `ValueError` if it is invalid."""
    # `list.copy` raises TypeError for a string or an object, which are also iterable.
    x, y, width, height = map(float, list.copy(annotation["bbox"]))
    return x, y, x + width, y + height


def get_rotation(annotation: dict[str, Any]) -> float:
    """Return CVAT's `rotation` attribute in radians. The "bbox" of a segmentation already encloses it."""
    attributes = annotation.get("attributes")
    if not isinstance(attributes, dict) or annotation.get("segmentation"):
        return 0
    return parse_degrees(attributes.get("rotation", 0))


def get_segmentation_points(segmentation: Any) -> list[float]:
    """Return the vertices of polygons, or two corners of an RLE mask, as [x, y, x, y, ...]."""
    if isinstance(segmentation, list):
        return [
            float(value)
            for polygon in segmentation
            for point in zip(polygon[::2], polygon[1::2], strict=True)
            for value in point
        ]
    height, width = map(int, segmentation["size"])
    counts = segmentation["counts"]
    if min(height, width) < 1 or height * width >= _MAX_MASK_PIXELS:
        raise ValueError(f"the mask size {width} × {height} is out of range")
    rle = {"size": [height, width], "counts": counts}
    if isinstance(counts, list) and min(counts) >= 0 and sum(counts) == height * width:
        rle = coco_mask.frPyObjects(rle, height, width)
    elif not _COMPRESSED_COUNTS.fullmatch(counts):
        raise ValueError("the mask has invalid counts")
    x, y, box_width, box_height = coco_mask.toBbox(rle).tolist()
    return [x, y, x + box_width, y + box_height]
