"""Read the output of `boxwright detect --json`: one JSON object per image or frame."""

import json
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np

from model.boxes import Boxes, Size
from model.data.dataset import Dataset
from model.errors import FileError, ProgressCallback
from model.evaluation.coco.ids import CocoId
from model.evaluation.coco.results import Coordinate, Score
from model.evaluation.prediction_files.image_names import format_frame_name, match_image_names
from model.evaluation.prediction_files.records import PredictionRecords, check_box_count
from model.images import read_image_header

_ASPECT_RATIO_TOLERANCE = 0.02

_Side = Annotated[int, msgspec.Meta(ge=1, le=10**9)]


class _Box(msgspec.Struct, gc=False):
    class_name: str = msgspec.field(name="class")
    score: Score
    xyxy: tuple[Coordinate, Coordinate, Coordinate, Coordinate]

    def __post_init__(self) -> None:
        if self.xyxy[2] < self.xyxy[0] or self.xyxy[3] < self.xyxy[1]:
            raise ValueError("xyxy must have x1 <= x2 and y1 <= y2")


class _Line(msgspec.Struct, gc=False):
    image: str
    size: tuple[_Side, _Side]
    boxes: list[_Box]
    frame: int | None = None


def read_json_lines(
    path: Path, text: str, dataset: Dataset, split_images: set[str], progress: ProgressCallback
) -> PredictionRecords:
    """Parse `text`, the content of `path`. Of several lines for one image, the last applies."""
    category_indices: dict[CocoId, int] = {}
    results_by_name: dict[CocoId, tuple[Boxes, Size]] = {}
    for line in _parse_lines(path, text, progress):
        name: CocoId = line.image if line.frame is None else format_frame_name(line.image, line.frame)
        check_box_count(path, str(name), len(line.boxes))
        boxes = Boxes.from_arrays(
            [box.xyxy for box in line.boxes],
            [category_indices.setdefault(box.class_name, len(category_indices)) for box in line.boxes],
            [box.score for box in line.boxes],
        )
        results_by_name[name] = (boxes, line.size)
    image_by_name = match_image_names(path, dataset, results_by_name, preferred_images=split_images)
    boxes_by_image: dict[str, Boxes] = {}
    for name, image_id in image_by_name.items():
        progress(len(boxes_by_image), len(image_by_name))
        boxes_by_image[image_id] = _scale_to_image(path, dataset, image_id, *results_by_name[name])
    return PredictionRecords(
        boxes=boxes_by_image,
        categories=list(category_indices),
        unmatched_names=[str(name) for name in results_by_name if name not in image_by_name],
    )


def _parse_lines(path: Path, text: str, progress: ProgressCallback) -> Iterator[_Line]:
    rows = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
    for line_number, row in enumerate(rows, 1):
        progress(line_number, len(rows))
        if not row.strip():
            continue
        try:
            # Unlike msgspec, json accepts the lone surrogates that stand for a file name's non-UTF-8 bytes.
            yield msgspec.convert(json.loads(row), _Line, strict=False)
        except (ValueError, msgspec.ValidationError, RecursionError) as error:
            cause = (
                "this is not a COCO results list, and "
                f"line {line_number:,} is not a line of `boxwright detect --json`"
            )
            raise FileError(path, cause, detail=str(error)) from None


def _scale_to_image(path: Path, dataset: Dataset, image_id: str, boxes: Boxes, size: Size) -> Boxes:
    """Scale `boxes`, which refer to an image of `size`, to the dataset's possibly resized copy."""
    try:
        image_size = read_image_header(dataset.get_image_path(image_id)).size
    except FileError:
        # Evaluation excludes and reports the image.
        return boxes
    scales = np.divide(image_size, size)
    if not math.isclose(*scales, rel_tol=_ASPECT_RATIO_TOLERANCE):
        sizes = [f"{width} × {height}" for width, height in (size, image_size)]
        raise FileError(
            path, f"its boxes for {image_id} refer to {sizes[0]} px, but the image is {sizes[1]} px"
        )
    return boxes.replace(xyxy=boxes.xyxy * np.tile(scales, 2))
