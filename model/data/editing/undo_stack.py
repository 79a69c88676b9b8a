"""Unlimited undo and redo, which skips steps that conflict with external changes."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import NamedTuple

from model.data.codec import ClassKey, ParsedDocument, ParseError
from model.data.dataset import Dataset
from model.data.editing.edit import Edit, EditDelta, UndoConflictError
from model.data.editing.transactions import TransactionManager
from model.data.storage.journal import find_reassigned_class_ids
from model.data.types import DocumentKey, Documents
from model.errors import FileError
from model.files import try_get_file_signature


@dataclass(frozen=True)
class ChangeEvent:
    """What an undo step changed. `description` is shown to the user."""

    description: str
    images: tuple[str, ...]
    classes_changed: bool
    layout_changed: bool = False
    """Whether images were added, removed or assigned to splits. `images` then includes their former ids."""
    moved_images: Mapping[str, str | None] = field(default_factory=dict)
    """The new id of each image that has left its old one, or None if it has left the dataset."""


@dataclass(frozen=True)
class PendingStep:
    """An undo step that is being recorded."""

    description: str
    edits: list[Edit]

    def to_event(self) -> ChangeEvent:
        image_ids = dict.fromkeys(image_id for edit in self.edits for image_id in edit.image_ids)
        classes_changed = any(edit.after.classes is not None for edit in self.edits)
        return ChangeEvent(self.description, tuple(image_ids), classes_changed)


class _Conflict(NamedTuple):
    get_state: Callable[[], object]
    """Returns a value that changes with the file that caused the conflict."""
    state: object


class _RecordedStep(NamedTuple):
    event: ChangeEvent
    deltas: list[EditDelta]
    classes: tuple[str, ...]
    """The dataset's classes when the step was last applied, undone or redone."""
    conflict: _Conflict | None = None
    """Why the last attempt to undo or redo the step failed."""
    replay_layout: Callable[[bool], ChangeEvent] | None = None
    """Redoes (True) or undoes a step that moves files, which has no `deltas`."""


class UndoStack:
    """Records each outermost step as one transaction, and replays it in either direction."""

    def __init__(self, dataset: Dataset, transactions: TransactionManager) -> None:
        self._dataset = dataset
        self._transactions = transactions
        self._undo_steps: list[_RecordedStep] = []
        self._redo_steps: list[_RecordedStep] = []

    @contextmanager
    def record_step(self, description: str, overwritten: Documents | None = None) -> Iterator[PendingStep]:
        """Record the edits applied in the body as one step. A nested step is part of the outermost.

        `overwritten` is passed to `TransactionManager.begin`.
        """
        with self._transactions.begin(overwritten) as edits:
            step = PendingStep(description, edits)
            yield step
            if self._transactions.depth == 1 and edits:
                deltas = list(map(EditDelta, edits))
                self._undo_steps.append(_RecordedStep(step.to_event(), deltas, self._dataset.classes))
                self._redo_steps.clear()

    def record_layout_step(self, event: ChangeEvent, replay: Callable[[bool], ChangeEvent]) -> None:
        """Record a step that has moved files. `replay(is_redo)` raises `FileError` if a file has changed."""
        self._undo_steps.append(_RecordedStep(event, [], self._dataset.classes, replay_layout=replay))
        self._redo_steps.clear()

    def apply_edit(self, edit: Edit, document: ParsedDocument | None = None) -> None:
        """Apply `edit` as part of the step that is being recorded."""
        self._transactions.apply_edit(edit, document)

    def apply_step(self, description: str, edit: Edit) -> ChangeEvent:
        """Apply `edit` as a step."""
        with self.record_step(description) as step:
            self.apply_edit(edit)
        return step.to_event()

    def peek_step(self, *, is_redo: bool) -> ChangeEvent | None:
        """Return the event of the step that `replay_step` would replay, if any."""
        steps = self._redo_steps if is_redo else self._undo_steps
        # An edit on another thread may shorten the list at any point.
        with suppress(IndexError):
            return steps[self._find_next_index(steps)].event
        return None

    def replay_step(self, *, is_redo: bool) -> ChangeEvent | None:
        """Undo or redo one step, and return its event, or None if there is no step.

        A conflicting step raises `UndoConflictError` once, and is then skipped while the conflict lasts.
        """
        source = self._redo_steps if is_redo else self._undo_steps
        destination = self._undo_steps if is_redo else self._redo_steps
        if not source:
            return None
        index = self._find_next_index(source)
        step = source[index]
        try:
            event = step.replay_layout(is_redo) if step.replay_layout else self._replay_deltas(step, is_redo)
        except UndoConflictError as error:
            get_hash = partial(self._hash_state, error.key)
            source[index] = step._replace(conflict=_Conflict(get_hash, get_hash()))
            raise
        except FileError as error:
            if not step.replay_layout or error.path == self._dataset.root:
                raise
            get_signature = partial(try_get_file_signature, Path(error.path))
            source[index] = step._replace(conflict=_Conflict(get_signature, get_signature()))
            raise UndoConflictError(DocumentKey(str(error.path)), str(error)) from None
        del source[index]
        destination.append(step._replace(classes=self._dataset.classes, conflict=None))
        return event

    def _replay_deltas(self, step: _RecordedStep, is_redo: bool) -> ChangeEvent:
        stale_class_keys = self._find_stale_class_keys(step.classes)
        with self._transactions.begin():
            for delta in step.deltas if is_redo else reversed(step.deltas):
                edit = delta.to_edit(self._dataset.working_copy.read_document, is_redo=is_redo)
                for image_id in edit.before.row_ids | edit.after.row_ids:
                    if (key := self._dataset.storage.get_document_key(image_id)) not in edit.after.documents:
                        raise UndoConflictError(key, f"The labels of {image_id} are now in {key.file}")
                if stale_class_keys:
                    self._reject_stale_classes(edit.after.documents, stale_class_keys)
                self.apply_edit(edit)
        return step.event

    def _find_next_index(self, steps: list[_RecordedStep]) -> int:
        """Return the index of the newest step without a known conflict, or else -1 for the newest."""
        for index in reversed(range(len(steps))):
            conflict = steps[index].conflict
            if conflict is None or conflict.state != conflict.get_state():
                return index
        return -1

    def _hash_state(self, key: DocumentKey) -> int:
        try:
            return hash((self._dataset.working_copy.read_document(key), self._dataset.classes))
        except FileError:
            return 0

    def _find_stale_class_keys(self, old_classes: tuple[str, ...]) -> set[ClassKey | None]:
        """Return the class keys that no longer refer to the same class as under `old_classes`."""
        if self._dataset.storage.uses_class_indices:
            return {*find_reassigned_class_ids(old_classes, self._dataset.classes)}
        removed_names = set(old_classes).difference(self._dataset.classes)
        # A COCO row whose category was removed parses with the key None.
        return {*removed_names, None} if removed_names else set()

    def _reject_stale_classes(self, documents: Documents, stale_class_keys: set[ClassKey | None]) -> None:
        for key, content in documents.items():
            if content and key not in self._dataset.label_cache.class_documents:
                with suppress(ParseError):
                    rows = self._dataset.storage.get_codec(key).parse_document(content).parsed_rows
                    if any(row and row.class_key in stale_class_keys for row in rows):
                        raise UndoConflictError(key, f"A class that {key.file} used has changed")
