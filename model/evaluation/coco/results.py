"""Write COCO results files: JSON lists of predicted boxes."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import msgspec
import numpy as np

from model.boxes import Boxes
from model.data.dataset import Dataset
from model.errors import ProgressCallback
from model.evaluation.coco.ids import (
    CocoId,
    escape_undecodable_bytes,
    get_id_tables,
    get_stem_id,
)
from model.evaluation.evaluation import Evaluation
from model.files import atomic_write

Coordinate = Annotated[float, msgspec.Meta(ge=-1e9, le=1e9)]
Score = Annotated[float, msgspec.Meta(ge=0, le=1)]
_Length = Annotated[float, msgspec.Meta(ge=0, le=1e9)]


class ResultEntry(msgspec.Struct, gc=False, omit_defaults=True):
    """One predicted box. Other readers ignore the optional fields, which make a file unambiguous."""

    image_id: int | str
    category_id: int | str
    bbox: tuple[Coordinate, Coordinate, _Length, _Length]
    score: Score
    image_path: str | None = None
    """Relative to the dataset's root."""
    file_name: str | None = None
    category_name: str | None = None
    source_directory: str = ""
    """The last components of the directory that `file_name` is relative to."""


def convert_to_xywh(boxes: Boxes) -> list[tuple[float, float, float, float]]:
    """Return each box's COCO `bbox`, in pixels."""
    xywh = np.hstack([boxes.xyxy[:, :2], boxes.xyxy[:, 2:] - boxes.xyxy[:, :2]])
    return list(map(tuple, xywh.round(3).tolist()))


@contextmanager
def open_results_writer(path: Path) -> Iterator[Callable[[Iterable[ResultEntry]], None]]:
    """Yield a function that appends entries to a results file, which replaces `path` on success."""

    def write_entries(entries: Iterable[ResultEntry]) -> None:
        if encoded := msgspec.json.encode(list(entries))[1:-1]:
            file.write(encoded if file.tell() == 1 else b",\n" + encoded)

    with atomic_write(path) as temporary_path, temporary_path.open("wb") as file:
        file.write(b"[")
        yield write_entries
        file.write(b"]\n")


def write_coco_results(
    path: Path, dataset: Dataset, evaluation: Evaluation, progress: ProgressCallback
) -> None:
    """Write the evaluation's predictions as a results file, in the dataset's classes."""
    image_ids = evaluation.subset.image_ids
    export_ids = _assign_export_ids(dataset, evaluation)
    with open_results_writer(path) as write_entries:
        for index, image_id in enumerate(image_ids):
            progress(index, len(image_ids))
            coco_id, category_ids = export_ids[image_id]
            (boxes,) = evaluation.predictions.remap_classes([image_id], evaluation.class_id_map)
            names = [evaluation.classes[class_id] for class_id in boxes.class_ids]
            write_entries(
                ResultEntry(
                    image_id=escape_undecodable_bytes(coco_id) if isinstance(coco_id, str) else coco_id,
                    category_id=category_ids[name],
                    bbox=bbox,
                    score=score,
                    image_path=escape_undecodable_bytes(image_id),
                    category_name=name,
                )
                for name, bbox, score in zip(
                    names, convert_to_xywh(boxes), boxes.scores.tolist(), strict=True
                )
            )


def _assign_export_ids(
    dataset: Dataset, evaluation: Evaluation
) -> dict[str, tuple[CocoId, dict[str, CocoId]]]:
    """Map each image to its COCO id and its category ids by class name.

    The ids come from the dataset's COCO files. Without one, an image's id is its stem, or its path if the
    stem is not unique, and category ids start at 1.
    """
    stem_counts = Counter(map(get_stem_id, dataset.images))
    default_category_ids: dict[str, CocoId] = {
        name: category_id for category_id, name in enumerate(evaluation.classes, 1)
    }
    export_ids = {}
    for image_id in evaluation.subset.image_ids:
        stem_id = get_stem_id(image_id)
        export_ids[image_id] = (stem_id if stem_counts[stem_id] == 1 else image_id, default_category_ids)
    for table in get_id_tables(dataset):
        stored_category_ids = {name: category_id for category_id, name in table.category_names.items()}
        category_ids = default_category_ids | stored_category_ids
        for image_id, coco_id in table.coco_id_by_image.items():
            export_ids[image_id] = (coco_id, category_ids)
    return export_ids
