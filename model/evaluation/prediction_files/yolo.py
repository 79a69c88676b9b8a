"""Read a directory of YOLO text files whose rows end in a score, as Ultralytics writes with `save_conf`."""

from pathlib import Path

import numpy as np

from model.boxes import Boxes, FloatArray
from model.data.codec import ParseError
from model.data.config.config_file import parse_config
from model.data.dataset import Dataset
from model.data.limits import MAX_CONFIG_BYTES
from model.errors import FileError, ProgressCallback
from model.evaluation.coco.ids import CocoId
from model.evaluation.prediction_files.categories import FROM_0
from model.evaluation.prediction_files.image_names import match_image_names
from model.evaluation.prediction_files.records import PredictionRecords, check_box_count, read_text
from model.files import read_bytes, walk_files
from model.images import read_image_header

CLASS_LIST_NAME = "classes.txt"
SOURCE_FILE_NAME = ".boxwright-source"
"""Holds the end of the path of the images' directory, and marks a directory that `detect` wrote."""

_MAX_TEXT_FILE_BYTES = 5_000_000
_COLUMN_COUNT = 6
_LABEL_COLUMN_COUNT = 5
_MAX_CLASS_ID = 1_000_000
_MAX_NORMALIZED_VALUE = 2
"""Unclipped boxes may extend past the image, but a larger value is in pixels."""


def read_yolo_directory(
    directory: Path, dataset: Dataset, split_images: set[str], progress: ProgressCallback
) -> PredictionRecords:
    """Read every text file under `directory` that is named after one of the dataset's images."""
    file_by_name: dict[CocoId, str] = {
        file[: -len(".txt")]: file
        for file in sorted(walk_files(directory))
        if file.lower().endswith(".txt") and file != CLASS_LIST_NAME
    }
    if not file_by_name:
        raise FileError(directory, "the directory contains no YOLO text files")
    source_path = directory / SOURCE_FILE_NAME
    image_by_name = match_image_names(
        directory,
        dataset,
        file_by_name,
        preferred_images=split_images,
        source_directory=read_text(source_path, MAX_CONFIG_BYTES) if source_path.is_file() else "",
    )
    category_indices: dict[CocoId, int] = {}
    boxes_by_image = {}
    for completed_count, (name, image_id) in enumerate(image_by_name.items()):
        progress(completed_count, len(image_by_name))
        rows = _read_rows(directory / file_by_name[name])
        try:
            image_size = read_image_header(dataset.get_image_path(image_id)).size
        except FileError:
            # Evaluation excludes and reports the image.
            continue
        centers = rows[:, 1:3] * image_size
        half_sizes = rows[:, 3:5] * image_size / 2
        boxes_by_image[image_id] = Boxes.from_arrays(
            np.hstack([centers - half_sizes, centers + half_sizes]),
            [category_indices.setdefault(int(value), len(category_indices)) for value in rows[:, 0]],
            rows[:, 5],
        )
    class_list_path = directory / CLASS_LIST_NAME
    return PredictionRecords(
        boxes=boxes_by_image,
        categories=list(category_indices),
        unmatched_names=[file for name, file in file_by_name.items() if name not in image_by_name],
        class_names=load_class_names(class_list_path) if class_list_path.is_file() else None,
        default_numbering=FROM_0,
    )


def load_class_names(path: Path) -> list[str]:
    """Read a detector's class names from a class list or a YOLO data.yaml file."""
    try:
        names = parse_config(path.name, read_bytes(path, MAX_CONFIG_BYTES)).names
    except ParseError as error:
        raise FileError(path, str(error)) from None
    if not names:
        raise FileError(path, "the file contains no class names")
    return names


def _read_rows(path: Path) -> FloatArray:
    """Return the (N, 6) class id, normalized center x, center y, width and height, and score."""
    rows = []
    for line_number, line in enumerate(read_text(path, _MAX_TEXT_FILE_BYTES).splitlines(), 1):
        if fields := line.split():
            try:
                rows.append(_parse_row(fields))
            except ValueError as error:
                raise FileError(path, f"line {line_number:,}: {error}") from None
    check_box_count(path, "the image", len(rows))
    return np.reshape(rows, (-1, _COLUMN_COUNT))


def _parse_row(fields: list[str]) -> list[float]:
    layout = "class, center x, center y, width, height and score"
    if len(fields) == _LABEL_COLUMN_COUNT:
        raise ValueError("the row has no score; Ultralytics writes scores with save_conf=True")
    has_track_id = len(fields) == _COLUMN_COUNT + 1 and fields[-1].isdecimal()
    if len(fields) != _COLUMN_COUNT and not has_track_id:
        raise ValueError(f"expected {_COLUMN_COUNT} values ({layout}), got {len(fields)}")
    class_id, center_x, center_y, width, height, score = values = list(map(float, fields[:_COLUMN_COUNT]))
    if not (class_id.is_integer() and 0 <= class_id <= _MAX_CLASS_ID):
        raise ValueError(f"the class must be an integer from 0 to {_MAX_CLASS_ID:,}, got {fields[0]}")
    if not all(0 <= value < _MAX_NORMALIZED_VALUE for value in (abs(center_x), abs(center_y), width, height)):
        raise ValueError(f"expected {layout}, with the box normalized to [0, 1]")
    if not 0 <= score <= 1:
        raise ValueError(f"the score must be from 0 to 1, got {fields[5]}")
    return values
