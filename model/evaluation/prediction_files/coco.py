"""Read a COCO results file: a JSON list of predicted boxes."""

import json
import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from itertools import batched, islice
from pathlib import Path, PurePosixPath

import msgspec
import numpy as np

from model.boxes import Boxes, FloatArray
from model.data.dataset import Dataset
from model.data.formats.coco.codec import normalize_id
from model.data.limits import MAX_COCO_BYTES
from model.data.text.json_index import index_top_level_arrays
from model.errors import FileError, ProgressCallback, ignore_progress
from model.evaluation.coco.ids import CocoId, CocoIdTable, get_id_tables
from model.evaluation.coco.results import ResultEntry
from model.evaluation.prediction_files.image_names import match_image_names
from model.evaluation.prediction_files.records import AmbiguousSplitError, PredictionRecords, check_box_count
from model.files import read_bytes
from model.images import read_image_header

_BOX_FORMAT_CHECK_IMAGE_COUNT = 200
_ENTRY_BATCH_SIZE = 5000
_SURROGATE_ESCAPE = re.compile(r"(?<!\\)(?<!\\ud[89ab]..)\\udc([89a-f][0-9a-f])")
"""How Python's json writes a file name's non-UTF-8 byte. msgspec rejects such a lone surrogate."""
_FIELD_REQUIREMENTS = {
    "image_id": "an integer or a file name",
    "category_id": "an integer or a class name",
    "bbox": "four numbers, [x, y, width, height] in pixels, with no negative width or height",
    "score": "a number from 0 to 1",
}


def read_coco_results(
    path: Path, text: str, dataset: Dataset, split_images: set[str], progress: ProgressCallback
) -> PredictionRecords:
    """Parse `text`, the content of `path`. `split_images` take precedence where an id is ambiguous."""
    entries = _decode_entries(path, text, progress)
    # A file name is unambiguous, whereas `image_id` may be a numeric stem that equals another image's id.
    has_file_names = all(entry.image_path or entry.file_name for entry in entries)
    indices_by_key = defaultdict[CocoId, list[int]](list)
    for index, entry in enumerate(entries):
        key = (has_file_names and (entry.image_path or entry.file_name)) or normalize_id(entry.image_id)
        indices_by_key[key].append(index)
    has_names = all(entry.category_name for entry in entries)
    tables = _filter_tables(get_id_tables(dataset), split_images)
    if tables and not has_file_names and not _are_file_names(indices_by_key, tables):
        tables = [_find_matching_table(path, dataset.root, tables, indices_by_key)]
        image_by_coco_id = tables[0].image_by_coco_id
        image_by_key = {key: image_by_coco_id[key] for key in indices_by_key if key in image_by_coco_id}
    else:
        source_directory = entries[0].source_directory if entries else ""
        image_by_key = match_image_names(
            path, dataset, indices_by_key, preferred_images=split_images, source_directory=source_directory
        )
        tables = _filter_tables(tables, split_images.intersection(image_by_key.values()))
    if not has_names and any(table.category_names != tables[0].category_names for table in tables):
        raise AmbiguousSplitError(path, f"{_join_file_names(tables)} have different category ids")

    category_indices: dict[CocoId, int] = {}
    categories = ((has_names and entry.category_name) or normalize_id(entry.category_id) for entry in entries)
    class_ids = [category_indices.setdefault(category, len(category_indices)) for category in categories]
    xywh_batches = batched((entry.bbox for entry in entries), _ENTRY_BATCH_SIZE, strict=False)
    xywh = np.concatenate([np.empty((0, 4)), *map(np.array, xywh_batches)])
    xyxy = np.hstack([xywh[:, :2], xywh[:, :2] + xywh[:, 2:]])
    boxes = Boxes.from_arrays(xyxy, class_ids, [entry.score for entry in entries])
    indices_by_image = defaultdict[str, list[int]](list)
    for key, image_id in image_by_key.items():
        indices_by_image[image_id] += indices_by_key[key]
        check_box_count(path, image_id, len(indices_by_image[image_id]))
    _check_box_format(path, dataset, xywh, indices_by_image)
    return PredictionRecords(
        boxes={image_id: boxes[indices] for image_id, indices in indices_by_image.items()},
        categories=list(category_indices),
        unmatched_names=[str(key) for key in indices_by_key if key not in image_by_key],
        dataset_categories=tables[0].category_names if tables and not has_names else None,
    )


def _decode_entries(path: Path, text: str, progress: ProgressCallback) -> list[ResultEntry]:
    """Decode one entry at a time, because one call for a large file would hold the GIL for seconds."""
    decoder = msgspec.json.Decoder(ResultEntry, strict=False)
    entries: list[ResultEntry] = []
    if "\\udc" in text:
        text = _SURROGATE_ESCAPE.sub(lambda match: f"%{match[1].upper()}", text)
    try:
        raw_entries = msgspec.json.decode(text, type=list[msgspec.Raw])
        for batch in batched(raw_entries, _ENTRY_BATCH_SIZE, strict=False):
            progress(len(entries), len(raw_entries))
            entries.extend(map(decoder.decode, batch))
    except msgspec.ValidationError as error:
        raise FileError(path, _format_validation_error(error, entry_number=len(entries) + 1)) from None
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        cause = "it is truncated, too deeply nested or not Unicode text"
        if position := re.search(r"byte \d+", str(error)):
            cause = f"unexpected token, such as NaN, at {position[0]}"
        raise FileError(path, f"this is not valid JSON: {cause}") from None
    return entries


def _format_validation_error(error: msgspec.ValidationError, entry_number: int) -> str:
    """Reword a msgspec error, whose only record of the field is a final path such as `$.bbox[2]`."""
    entry = f"entry {entry_number:,}"
    if field := re.search(r"`\$\.(\w+)", str(error)):
        return f"{entry}: its {field[1]} must be {_FIELD_REQUIREMENTS.get(field[1], 'a string')}"
    if missing_field := re.search(r"field `(\w+)`", str(error)):
        return f"{entry} has no {missing_field[1]}"
    return f"{entry} must be an object with {', '.join(_FIELD_REQUIREMENTS)}"


def _filter_tables(tables: Sequence[CocoIdTable], image_ids: set[str]) -> Sequence[CocoIdTable]:
    """Return the tables that list any of `image_ids`, or all tables if none does."""
    return [table for table in tables if not image_ids.isdisjoint(table.coco_id_by_image)] or tables


def _are_file_names(coco_ids: Collection[CocoId], tables: Sequence[CocoIdTable]) -> bool:
    """Return whether `coco_ids` are image file names, rather than ids from `tables`."""
    if any(coco_id in table.image_by_coco_id for table in tables for coco_id in coco_ids):
        return False
    paths = [PurePosixPath(image_id) for table in tables for image_id in table.coco_id_by_image]
    names = {name for path in paths for name in (str(path), path.name, path.stem)}
    return not names.isdisjoint(coco_ids)


def _find_matching_table(
    path: Path, root: Path, tables: Sequence[CocoIdTable], coco_ids: Collection[CocoId]
) -> CocoIdTable:
    """Return the only table whose file lists all `coco_ids`, counting images that are missing on disk."""
    unknown_ids = {}
    for table in tables:
        unresolved_ids = [coco_id for coco_id in coco_ids if coco_id not in table.image_by_coco_id]
        listed_ids = _read_image_ids(root / table.file_name) if unresolved_ids else set()
        unknown_ids[table.file_name] = [coco_id for coco_id in unresolved_ids if coco_id not in listed_ids]
    matching_tables = [table for table in tables if not unknown_ids[table.file_name]]
    if not matching_tables:
        closest_file = min(unknown_ids, key=lambda file_name: len(unknown_ids[file_name]))
        raise FileError(path, f"image_id {unknown_ids[closest_file][0]!r} is not in {closest_file}")
    if len(matching_tables) > 1:
        raise AmbiguousSplitError(path, f"its image ids match {_join_file_names(matching_tables)}")
    return matching_tables[0]


def _read_image_ids(annotation_path: Path) -> set[CocoId]:
    content = read_bytes(annotation_path, MAX_COCO_BYTES)
    images = index_top_level_arrays(content, ["images"], ignore_progress)["images"]
    return {normalize_id(entry.get("id")) for entry in json.loads(images.to_bytes())}


def _join_file_names(tables: Sequence[CocoIdTable]) -> str:
    return " and ".join(table.file_name for table in tables)


def _check_box_format(
    path: Path, dataset: Dataset, xywh: FloatArray, indices_by_image: Mapping[str, list[int]]
) -> None:
    """Reject normalized or xyxy boxes, which would otherwise just give a low mAP."""
    requirement = "COCO results need [x, y, width, height] in pixels"
    if len(xywh) and xywh.max() < 2:
        raise FileError(path, f"its boxes appear to be normalized to [0, 1]; {requirement}")
    if not (xywh[:, 2:] >= xywh[:, :2]).all():
        return
    # Reading xyxy as xywh pushes many boxes past the right or bottom edge.
    is_out_of_bounds: list[bool] = []
    for image_id, indices in islice(indices_by_image.items(), _BOX_FORMAT_CHECK_IMAGE_COUNT):
        with suppress(FileError):
            image_size = read_image_header(dataset.get_image_path(image_id)).size
            bottom_right = (xywh[indices, :2] + xywh[indices, 2:]) / image_size
            is_out_of_bounds += (bottom_right.max(axis=1) > 1.1).tolist()
    if sum(is_out_of_bounds) > len(is_out_of_bounds) / 5:
        raise FileError(path, f"its boxes appear to be [x1, y1, x2, y2]; {requirement}")
