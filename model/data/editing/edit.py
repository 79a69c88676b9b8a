"""Reversible edits, and their delta-compressed form on the undo stack."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from model.data.index.edit_state import EditState
from model.data.types import DocumentKey, Documents
from model.errors import BoxwrightError

# Below this size, storing both versions costs less than finding where they differ.
_MIN_BYTES_TO_DIFF = 2_000


class Edit(NamedTuple):
    """A reversible change to the documents, marks and classes of a dataset."""

    image_ids: tuple[str, ...]
    before: EditState
    after: EditState

    def invert(self) -> Edit:
        return Edit(self.image_ids, self.after, self.before)

    def merge(self, other: Edit) -> Edit:
        """Combine two edits that change disjoint parts of the dataset."""
        return Edit(
            self.image_ids + other.image_ids,
            _merge_states(self.before, other.before),
            _merge_states(self.after, other.after),
        )


class UndoConflictError(BoxwrightError):
    """A step cannot be undone or redone while the document `key` has its current content."""

    def __init__(self, key: DocumentKey, cause: str) -> None:
        super().__init__(f"{cause}, so this step is kept for later. Repeat the command to skip it")
        self.key = key


class _DocumentDiff(NamedTuple):
    prefix_length: int
    suffix_length: int
    before_hash: int
    after_hash: int


class EditDelta:
    """An edit stored without the prefix and suffix that each document has both before and after it."""

    def __init__(self, edit: Edit) -> None:
        self._diffs: dict[DocumentKey, _DocumentDiff] = {}
        trimmed_before: Documents = {}
        trimmed_after: Documents = {}
        for key, before in edit.before.documents.items():
            after = edit.after.documents[key]
            prefix_length, suffix_length = _measure_common_affixes(before or b"", after or b"")
            self._diffs[key] = _DocumentDiff(prefix_length, suffix_length, hash(before), hash(after))
            trimmed_before[key] = before and before[prefix_length : len(before) - suffix_length]
            trimmed_after[key] = after and after[prefix_length : len(after) - suffix_length]
        self._trimmed_edit = Edit(
            edit.image_ids,
            replace(edit.before, documents=trimmed_before),
            replace(edit.after, documents=trimmed_after),
        )

    def to_edit(self, read_document: Callable[[DocumentKey], bytes | None], *, is_redo: bool) -> Edit:
        """Reconstruct the edit, or for an undo its inverse, from the documents' current content.

        Raises `UndoConflictError` if a document does not have the expected content.
        """
        image_ids, source, target = self._trimmed_edit if is_redo else self._trimmed_edit.invert()
        before: Documents = {}
        after: Documents = {}
        for key, diff in self._diffs.items():
            before[key] = read_document(key)
            if hash(before[key]) != (diff.before_hash if is_redo else diff.after_hash):
                raise UndoConflictError(key, f"Another program has changed {key.file}")
            content = before[key] or b""
            prefix = content[: diff.prefix_length]
            suffix = content[len(content) - diff.suffix_length :]
            middle = target.documents[key]
            after[key] = None if middle is None else prefix + middle + suffix
        return Edit(image_ids, replace(source, documents=before), replace(target, documents=after))


def _merge_states(first: EditState, second: EditState) -> EditState:
    return EditState(
        documents=first.documents | second.documents,
        marks=first.marks | second.marks,
        row_ids=first.row_ids | second.row_ids,
        classes=second.classes if first.classes is None else first.classes,
    )


def _measure_common_affixes(before: bytes, after: bytes) -> tuple[int, int]:
    """Return the lengths of a common prefix and a common suffix that do not overlap."""
    min_length = min(len(before), len(after))
    if min_length < _MIN_BYTES_TO_DIFF:
        return 0, 0
    first = np.frombuffer(before, np.uint8)
    second = np.frombuffer(after, np.uint8)
    prefix_length = int((first[:min_length] != second[:min_length]).argmax())
    remaining_length = min_length - prefix_length
    suffix_length = int((first[-remaining_length:] != second[-remaining_length:])[::-1].argmax())
    return prefix_length, suffix_length
