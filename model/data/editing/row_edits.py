"""Stateless functions that rewrite the rows of one document, leaving the text of other rows unchanged."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import cast

import numpy as np
from numpy.typing import NDArray

from model.boxes import NO_ID, Boxes, Size, clip_boxes_to_image
from model.data.codec import ClassKey, LabelCodec, ParsedDocument, ParsedRow
from model.data.index.loaded_labels import LoadedLabels
from model.data.storage.base import LabelStorage
from model.data.types import Corners, DocumentKey
from model.errors import BoxwrightError, FileError

type RowClassNames = list[str | None]
"""One class name per row; None for a row without a known class."""

_MIN_BOX_SIDE_PIXELS = 0.05


def update_document_boxes(
    labels: LoadedLabels,
    document: ParsedDocument,
    codec: LabelCodec,
    boxes: Boxes,
    *,
    get_class_key: Callable[[int], ClassKey],
    allocate_ids: Callable[[int], Sequence[int]],
) -> tuple[ParsedDocument, Sequence[int]]:
    """Replace `labels.boxes` with `boxes` in `document`. Return the new document and its row ids.

    Boxes are in image pixels and are matched by id. Those with `NO_ID` are appended, and rows whose id is
    absent from `boxes` are deleted.
    """
    codec = codec.adapt_to_document(document)
    transform = labels.transform
    has_id = boxes.ids != NO_ID
    unmatched_index_by_id = dict(zip(labels.boxes.ids.tolist(), range(len(labels.boxes)), strict=True))
    matched_indices = [unmatched_index_by_id.pop(box_id, -1) for box_id in boxes.ids[has_id].tolist()]
    if -1 in matched_indices:
        raise BoxwrightError(f"{labels.key.file} has changed since these boxes were loaded; check it again")
    rows = list(document.rows)
    parsed_rows = list(document.parsed_rows)
    row_ids = list(labels.row_ids)

    before = labels.boxes[np.array(matched_indices, np.int64)]
    after = boxes[has_id]
    is_moved = (before.xyxy != after.xyxy).any(axis=1)
    is_relabeled = before.class_ids != after.class_ids
    for index in np.flatnonzero(is_moved | is_relabeled).tolist():
        row_index = labels.row_indices[matched_indices[index]]
        row = rows[row_index]
        # A row can be valid within its document, yet not parse in isolation.
        if (isolated_row := codec.parse_row(row)) and isolated_row.error_message:
            raise FileError(labels.key.file, f"this box cannot be edited: {isolated_row.error_message}")
        if is_moved[index]:
            stored_xyxy = cast(Corners, cast(ParsedRow, parsed_rows[row_index]).xyxy)
            clipped_xyxy = _clip_and_validate(after.xyxy[index], transform.image_size)
            old_xyxy, new_xyxy = transform.to_file(np.stack([before.xyxy[index], clipped_xyxy]))
            # An unchanged side keeps its stored value, even if that lies outside the image.
            new_xyxy = np.where(old_xyxy == new_xyxy, stored_xyxy, new_xyxy)
            row = codec.update_row_box(row, stored_xyxy, tuple(new_xyxy.tolist()))
        if is_relabeled[index]:
            row = codec.update_row_class(row, get_class_key(int(after.class_ids[index])))
        rows[row_index] = row
        parsed_rows[row_index] = _parse_box_row(codec, row)

    added = boxes[~has_id]
    for xyxy, class_id, flags in zip(added.xyxy, added.class_ids.tolist(), added.flags.tolist(), strict=True):
        file_xyxy = transform.to_file(_clip_and_validate(xyxy, transform.image_size)[None])[0]
        rows.append(codec.create_row(document, get_class_key(class_id), tuple(file_xyxy.tolist()), flags))
        parsed_rows.append(_parse_box_row(codec, rows[-1]))
    row_ids += allocate_ids(len(added))

    deleted_row_indices = [labels.row_indices[index] for index in unmatched_index_by_id.values()]
    for row_index in sorted(deleted_row_indices, reverse=True):
        del rows[row_index], parsed_rows[row_index], row_ids[row_index]

    new_document = replace(document, rows=rows, parsed_rows=parsed_rows)
    # Sharing the unchanged ids keeps the undo stack small.
    return new_document, row_ids if len(added) or deleted_row_indices else labels.row_ids


def get_row_class_names(document: ParsedDocument | None, classes: Sequence[str]) -> RowClassNames:
    """Return the class name of each row, looking up class ids in `classes`."""
    names: RowClassNames = []
    for row in document.parsed_rows if document else ():
        class_key = row.class_key if row else None
        if isinstance(class_key, int):
            class_key = classes[class_key] if class_key < len(classes) else None
        names.append(class_key)
    return names


def set_row_classes(
    storage: LabelStorage, key: DocumentKey, content: bytes, names: RowClassNames, classes: Sequence[str]
) -> bytes:
    """Return `content` with row i in the class `names[i]`, under the class list `classes`.

    A row keeps its text if its name is None or it already has that class.
    """
    codec = storage.get_codec(key)
    document = codec.parse_document(content)
    rows = list(document.rows)
    class_key_by_name: dict[str, ClassKey] = {}
    if storage.uses_class_indices:
        class_key_by_name = {name: class_id for class_id, name in enumerate(classes)}
    current_names = get_row_class_names(document, classes)
    for row_index, (current_name, name) in enumerate(zip(current_names, names, strict=True)):
        if name is not None and name != current_name:
            rows[row_index] = codec.update_row_class(rows[row_index], class_key_by_name.get(name, name))
    return replace(document, rows=rows).to_bytes()


def _clip_and_validate(xyxy: NDArray[np.float64], image_size: Size) -> NDArray[np.float64]:
    """Order the corners of one (4,) box and clip it to the image. Raise if it has no area there."""
    ordered_xyxy = np.sort(xyxy.reshape(2, 2), axis=0).ravel()
    clipped_xyxy = np.asarray(clip_boxes_to_image(ordered_xyxy, image_size), np.float64)
    if not (clipped_xyxy[2:] - clipped_xyxy[:2] >= _MIN_BOX_SIDE_PIXELS).all():
        raise BoxwrightError("A box must cover some of the image")
    return clipped_xyxy


def _parse_box_row(codec: LabelCodec, row: str) -> ParsedRow:
    """Parse a row that was just serialized. Raise if rounding has made its box degenerate."""
    parsed_row = codec.parse_row(row)
    if parsed_row is None or parsed_row.xyxy is None:
        raise BoxwrightError("This box cannot be stored in the dataset's format; make it larger")
    return parsed_row
