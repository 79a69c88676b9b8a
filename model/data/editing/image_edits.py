"""Builders for edits of one image's document and marks. They change nothing themselves."""

import json
from collections.abc import Sequence
from contextlib import suppress

from model.data.codec import ParsedDocument, ParseError
from model.data.dataset import Dataset
from model.data.editing.edit import Edit
from model.data.editing.provenance import build_origin_marks
from model.data.index.edit_state import EditState
from model.data.index.loaded_labels import LoadedLabels
from model.data.storage.image_marks import FORMER_SPLIT_MARK
from model.data.text.json_edit import parse_json
from model.data.types import LabelState, Marks
from model.errors import BoxwrightError, FileError


def load_editable_labels(dataset: Dataset, image_id: str) -> LoadedLabels:
    """Load an image's labels. Raises `BoxwrightError` if editing them could lose data."""
    labels, summary = dataset.label_cache.load_labels(image_id)
    if summary.state == LabelState.UNREADABLE:
        cause = "it could not be read, so it is not overwritten; repair or remove it"
        raise FileError(labels.key.file, cause)
    if error_message := dataset.storage.get_edit_error(image_id):
        raise BoxwrightError(error_message)
    return labels


def get_document_or_empty(dataset: Dataset, image_id: str, labels: LoadedLabels) -> ParsedDocument:
    """Return the image's document, or a new one without rows if it has none."""
    if labels.document:
        return labels.document
    codec = dataset.storage.get_codec(labels.key)
    content = codec.create_document(labels.key.file, image_id, labels.header.size)
    former_entry = dataset.working_copy.marks.get((FORMER_SPLIT_MARK, image_id), "").partition(" ")[2]
    if former_entry and dataset.format == "cvat":
        with suppress(ParseError):
            return codec.parse_document(former_entry.encode())
    elif former_entry and labels.key.part:
        # The fields of the COCO entry that the image had before it was unlisted, such as "license", return.
        with suppress(ParseError, TypeError):
            fields = parse_json(content.decode())
            content = json.dumps(fields | parse_json(former_entry) | fields).encode()
    return codec.parse_document(content)


def build_marks_edit(dataset: Dataset, marks: Marks, image_id: str | None = None) -> Edit:
    """Build an edit that sets `marks`. `image_id` is the image that they describe, if any."""
    old_marks: Marks = {mark_key: dataset.working_copy.marks.get(mark_key) for mark_key in marks}
    return Edit((image_id,) if image_id else (), EditState(marks=old_marks), EditState(marks=marks))


def build_document_edit(
    dataset: Dataset,
    image_id: str,
    labels: LoadedLabels,
    *,
    content: bytes | None,
    marks: Marks,
    row_ids: Sequence[int] | None = None,
) -> Edit:
    """Build an edit that replaces the document of `labels` with `content`, and sets `marks`.

    Without `row_ids`, the rows of a changed document get new ids.
    """
    if content != labels.content:
        marks = marks | build_origin_marks(dataset, image_id, labels.content, labels.document)
    edit = build_marks_edit(dataset, marks, image_id)
    edit.before.documents[labels.key] = labels.content
    edit.before.row_ids[image_id] = labels.row_ids
    edit.after.documents[labels.key] = content
    if row_ids is not None:
        edit.after.row_ids[image_id] = row_ids
    return edit
