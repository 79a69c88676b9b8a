"""Nestable transactions: edits that are journaled together, or rolled back together."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from model.data.codec import ParsedDocument
from model.data.dataset import Dataset
from model.data.editing.edit import Edit
from model.data.editing.saver import BackgroundSaver
from model.data.storage.base import resolve_write_path
from model.data.types import Documents, Marks


class TransactionManager:
    """Applies edits to a dataset immediately, and journals them when the outermost transaction ends."""

    def __init__(self, dataset: Dataset, saver: BackgroundSaver, ensure_writable: Callable[[], None]) -> None:
        """`ensure_writable` raises if the dataset may not be edited."""
        self._dataset = dataset
        self._saver = saver
        self._ensure_writable = ensure_writable
        self._lock = threading.RLock()
        self._open_transactions: list[list[Edit]] = []
        """The edits of each open transaction, outermost first."""

    @property
    def depth(self) -> int:
        """The number of open transactions."""
        return len(self._open_transactions)

    @contextmanager
    def begin(self, overwritten: Documents | None = None) -> Iterator[list[Edit]]:
        """Open a transaction and yield the live list of its edits. An exception rolls them back.

        `overwritten` holds the external content of documents that the transaction may overwrite.
        """
        with self._lock:
            self._ensure_writable()
            edits: list[Edit] = []
            self._open_transactions.append(edits)
            try:
                yield edits
            except BaseException:
                self._open_transactions.pop()
                self._roll_back(edits)
                raise
            self._open_transactions.pop()
            if self._open_transactions:
                self._open_transactions[-1].extend(edits)
            else:
                self._commit(edits, overwritten or {})

    def apply_edit(self, edit: Edit, document: ParsedDocument | None = None) -> None:
        """Apply `edit` in the innermost open transaction, unless it changes nothing.

        `document` is the already parsed content, if the edit changes the boxes of a single image.
        """
        _, before, after = edit
        if (before.documents, before.marks, before.classes) == (after.documents, after.marks, after.classes):
            return
        for file in {key.file for key in after.documents}:
            resolve_write_path(self._dataset.root, file)
        self._update_dataset(edit, document)
        self._open_transactions[-1].append(edit)

    def _commit(self, edits: list[Edit], overwritten: Documents) -> None:
        if not edits and not overwritten:
            return
        before: Documents = {}
        after: Documents = {}
        marks: Marks = {}
        for edit in reversed(edits):
            before.update(edit.before.documents)
        for edit in edits:
            after.update(edit.after.documents)
            marks.update(edit.after.marks)
        after |= {key: self._dataset.working_copy.read_document(key) for key in overwritten}
        self._saver.submit(before | overwritten, after, marks, overwritten_keys=overwritten)

    def _roll_back(self, edits: list[Edit]) -> None:
        restored: Documents = {}
        for edit in reversed(edits):
            self._update_dataset(edit.invert(), None)
            restored.update(edit.before.documents)
        uncommitted_keys = {
            key for outer in self._open_transactions for edit in outer for key in edit.after.documents
        }
        # The other documents equal their files again, so they leave the overlay of unsaved documents.
        for key in restored.keys() - uncommitted_keys - self._saver.pending_entries.keys():
            self._dataset.working_copy.mark_saved(key, restored[key])

    def _update_dataset(self, edit: Edit, document: ParsedDocument | None) -> None:
        state = edit.after
        before = edit.before.classes
        after = edit.after.classes
        # Label files that were read after the edit was created may have added class names.
        if before is not None and after is not None and not self._dataset.storage.uses_class_indices:
            if len(before) == len(after):
                renames = dict(zip(before, after, strict=True))
                classes = tuple(renames.get(name, name) for name in self._dataset.classes)
            else:
                known_names = {*before, *after}
                classes = after + tuple(name for name in self._dataset.classes if name not in known_names)
            state = replace(state, classes=classes)
        self._dataset.apply_state(state, edit.image_ids, document)
