"""Origin marks: who made an image's original labels, and the class name of each original row.

Names are recorded because class ids can be reassigned before the original is restored.
"""

import json
from contextlib import suppress

from model.data.codec import ParsedDocument
from model.data.dataset import Dataset
from model.data.editing.edit import Edit
from model.data.editing.row_edits import RowClassNames, get_row_class_names
from model.data.index.edit_state import EditState
from model.data.storage.journal import compute_fingerprint
from model.data.types import MODEL_LABELED, MODEL_ORIGIN_MARK, ORIGIN_MARK, REVIEWED_MARK, STATE_MARK, Marks


def build_origin_marks(
    dataset: Dataset, image_id: str, content: bytes | None, document: ParsedDocument | None
) -> Marks:
    """Return the marks to set before an image's document first changes, or none if they exist."""
    current_marks = dataset.working_copy.marks
    if (ORIGIN_MARK, image_id) in current_marks:
        return {}
    origin = [compute_fingerprint(content), *get_row_class_names(document, dataset.classes)]
    marks: Marks = {(ORIGIN_MARK, image_id): json.dumps(origin)}
    if content and current_marks.get((STATE_MARK, image_id)) == MODEL_LABELED:
        marks[MODEL_ORIGIN_MARK, image_id] = "1"
    return marks


def build_restored_marks(
    dataset: Dataset, image_id: str, original: bytes | None, *, changes_labels: bool
) -> Marks:
    """Return the marks to set when `original` is restored. Model-labeled boxes stay model-labeled."""
    marks = dataset.working_copy.marks
    state_key = STATE_MARK, image_id
    reviewed_key = REVIEWED_MARK, image_id
    if original and (MODEL_ORIGIN_MARK, image_id) in marks:
        return {state_key: MODEL_LABELED, reviewed_key: None} if changes_labels else {}
    if original and _read_origin_names(dataset, image_id, original) is None:
        # The author of the original is unknown, and it may equal the image's current labels.
        return {} if marks.get(state_key) == MODEL_LABELED else {state_key: None}
    return {state_key: None, reviewed_key: "1" if reviewed_key in marks else None}


def was_unlabeled(dataset: Dataset, image_id: str) -> bool:
    """Return whether an image that its file's backup omits had no labels in any other file either."""
    origin = _decode_origin(dataset.working_copy.marks.get((ORIGIN_MARK, image_id), ""))
    return origin[:1] == [compute_fingerprint(None)] if origin else not dataset.storage.is_multi_image


def get_original_class_names(dataset: Dataset, image_id: str, original: bytes) -> RowClassNames:
    """Return the current name of the class of each row in `original`. Raises `ParseError`."""
    storage = dataset.storage
    document = storage.get_codec(storage.get_document_key(image_id)).parse_document(original)
    names = _read_origin_names(dataset, image_id, original)
    if names is not None and len(names) == len(document.rows):
        return names
    return get_row_class_names(document, dataset.classes)


def build_origin_rename_edit(dataset: Dataset, old_name: str, new_name: str) -> Edit:
    """Rename a class in the origin marks, so that restored boxes follow a rename or a merge."""
    before = EditState()
    after = EditState()
    encoded_name = json.dumps(old_name)
    for mark_key, value in list(dataset.working_copy.marks.items()):
        if mark_key[0] == ORIGIN_MARK and encoded_name in value:
            origin = [new_name if name == old_name else name for name in _decode_origin(value)]
            before.marks[mark_key] = value
            after.marks[mark_key] = json.dumps(origin)
    return Edit((), before, after)


def _read_origin_names(dataset: Dataset, image_id: str, original: bytes) -> RowClassNames | None:
    """Return the class names in the image's origin mark, or None if no mark describes `original`."""
    origin = _decode_origin(dataset.working_copy.marks.get((ORIGIN_MARK, image_id), ""))
    return origin[1:] if origin[:1] == [compute_fingerprint(original)] else None


def _decode_origin(value: str) -> list[str | None]:
    """Parse an origin mark: a fingerprint, then one class name per row. A malformed mark gives []."""
    with suppress(ValueError, TypeError, RecursionError):
        return [item if isinstance(item, str) else None for item in json.loads(value)]
    return []
