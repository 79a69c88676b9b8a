"""Write a detector's output as COCO results or YOLO text files, which `PredictionFile` reads back."""

import shutil
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

import numpy as np

from model.boxes import Boxes, Size
from model.class_names import normalize_class_name
from model.errors import FileError, wrap_os_errors
from model.evaluation.coco.ids import escape_undecodable_bytes, get_stem_id
from model.evaluation.coco.results import ResultEntry, convert_to_xywh, open_results_writer
from model.evaluation.prediction_files.categories import COCO_CATEGORY_IDS
from model.evaluation.prediction_files.yolo import CLASS_LIST_NAME, SOURCE_FILE_NAME
from model.files import check_output_path, walk_files

_SOURCE_DIRECTORY_DEPTH = 2
"""Enough to distinguish `images/val` from `images/train`, and `val/images` from `train/images`."""
_SCORE_DECIMALS = 6

type PredictionWriter = Callable[[str, Size, Boxes], None]
"""Called with an image's relative path, its size, and its detections in pixels."""


def check_prediction_output(format_name: str, output_path: Path, force: bool) -> None:
    """Raise `FileError` if `output_path` exists, unless `force` is set and it holds only predictions."""
    check_output_path(output_path, force)
    if not output_path.exists():
        return
    if output_path.is_dir() != (format_name == "yolo"):
        expected = "a directory" if format_name == "yolo" else "a file"
        raise FileError(output_path, f"the output of the format {format_name} is {expected}, and this is not")
    with wrap_os_errors(output_path):
        if output_path.is_dir():
            is_replaceable = not any(output_path.iterdir()) or (
                (output_path / SOURCE_FILE_NAME).is_file()
                and all(file.endswith(".txt") for file in walk_files(output_path))
            )
        else:
            with output_path.open("rb") as file:
                is_replaceable = file.read(1) in (b"[", b"")
    if not is_replaceable:
        raise FileError(output_path, "this holds something other than predictions, so it is not overwritten")


@contextmanager
def open_prediction_writer(
    format_name: str,
    output_path: Path,
    *,
    classes: Sequence[str],
    source_directory: Path,
    image_ids: Sequence[str],
) -> Iterator[PredictionWriter]:
    """Yield a writer for "coco" or "yolo". `output_path` is replaced only if the block succeeds.

    `image_ids` are the paths that will be written, relative to `source_directory`, if they are known.
    """
    source_parts = source_directory.resolve().parts[1:][-_SOURCE_DIRECTORY_DEPTH:]
    source = escape_undecodable_bytes("/".join(source_parts))
    open_writer = _open_yolo_writer if format_name == "yolo" else _open_coco_writer
    with open_writer(output_path, classes, source, image_ids) as write:
        yield write


@contextmanager
def _open_coco_writer(
    path: Path, classes: Sequence[str], source: str, image_ids: Sequence[str]
) -> Iterator[PredictionWriter]:
    has_coco_classes = len(classes) == len(COCO_CATEGORY_IDS) and normalize_class_name(classes[0]) == "person"
    category_ids = COCO_CATEGORY_IDS if has_coco_classes else range(1, len(classes) + 1)
    stem_counts = Counter(map(get_stem_id, image_ids))

    def write(image_id: str, size: Size, boxes: Boxes) -> None:
        file_name = escape_undecodable_bytes(image_id)
        columns = (
            boxes.class_ids.tolist(),
            convert_to_xywh(boxes),
            boxes.scores.round(_SCORE_DECIMALS).tolist(),
        )
        write_entries(
            ResultEntry(
                image_id=file_name if stem_counts[get_stem_id(image_id)] > 1 else get_stem_id(file_name),
                category_id=category_ids[class_id],
                bbox=bbox,
                score=score,
                file_name=file_name,
                category_name=classes[class_id],
                source_directory=source,
            )
            for class_id, bbox, score in zip(*columns, strict=True)
        )

    with open_results_writer(path) as write_entries:
        yield write


@contextmanager
def _open_yolo_writer(
    directory: Path, classes: Sequence[str], source: str, image_ids: Sequence[str]
) -> Iterator[PredictionWriter]:
    # An image whose text file name is taken keeps its suffix, as in `a.png.txt`.
    name_counts = Counter([CLASS_LIST_NAME, *(_get_text_file_name(name).casefold() for name in image_ids)])

    def write(image_id: str, size: Size, boxes: Boxes) -> None:
        file_name = _get_text_file_name(image_id)
        path = staging_directory / (f"{image_id}.txt" if name_counts[file_name.casefold()] > 1 else file_name)
        corners = boxes.xyxy.reshape(-1, 2, 2) / size
        rows = np.column_stack([boxes.class_ids, corners.mean(axis=1), np.ptp(corners, axis=1), boxes.scores])
        with wrap_os_errors(directory):
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("wb") as file:
                np.savetxt(file, rows, "%d" + 5 * " %.6f")

    directory = directory.resolve()
    with wrap_os_errors(directory):
        directory.parent.mkdir(parents=True, exist_ok=True)
        temporary_directory = Path(tempfile.mkdtemp(".boxwright-tmp", ".", directory.parent))
    try:
        staging_directory = temporary_directory / "new"
        with wrap_os_errors(directory):
            staging_directory.mkdir()
            class_lines = "".join(f"{' '.join(name.splitlines())}\n" for name in classes)
            (staging_directory / CLASS_LIST_NAME).write_bytes(class_lines.encode(errors="replace"))
            (staging_directory / SOURCE_FILE_NAME).write_bytes(source.encode())
        yield write
        with wrap_os_errors(directory):
            if directory.exists():
                directory.rename(temporary_directory / "old")
            staging_directory.rename(directory)
    finally:
        shutil.rmtree(temporary_directory, ignore_errors=True)


def _get_text_file_name(image_id: str) -> str:
    return str(PurePosixPath(image_id).with_suffix(".txt"))
