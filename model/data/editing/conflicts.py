"""Loading external changes, and resolving their conflicts with unsaved edits."""

from collections.abc import Iterable
from contextlib import suppress

from model.data.dataset import Dataset
from model.data.editing.class_list_edits import build_class_list_edit
from model.data.editing.edit import Edit
from model.data.editing.row_edits import get_row_class_names, set_row_classes
from model.data.editing.saver import BackgroundSaver
from model.data.editing.transactions import TransactionManager
from model.data.editing.undo_stack import ChangeEvent, UndoStack
from model.data.editing.write_lock import WriteLock
from model.data.index.edit_state import EditState
from model.data.storage.base import LabelStorage
from model.data.storage.journal import find_reassigned_class_ids
from model.data.types import JOURNAL_CLASS_NAMES_KEY, DocumentKey, Documents
from model.errors import FileError


class ConflictResolver:
    """Reconciles the working copy with changes that other programs make to the label files."""

    def __init__(
        self,
        dataset: Dataset,
        *,
        undo_stack: UndoStack,
        transactions: TransactionManager,
        saver: BackgroundSaver,
        write_lock: WriteLock,
    ) -> None:
        self._dataset = dataset
        self._undo_stack = undo_stack
        self._transactions = transactions
        self._saver = saver
        self._write_lock = write_lock
        self._reported_revision = dataset.revision

    @property
    def _storage(self) -> LabelStorage:
        return self._dataset.storage

    def needs_full_reload(self, image_id: str) -> bool:
        """Return whether `reload_image` would reload a multi-image file, which is as slow as opening it."""
        try:
            return self._storage.is_stale(self._storage.get_document_key(image_id).file)
        except FileError:
            return False

    def reload_image(self, image_id: str) -> bool:
        """Load external changes to an image's labels and the class lists. Return whether there were any."""
        dataset = self._dataset
        with suppress(FileError):
            dataset.reload_if_stale(self._storage.get_document_key(image_id).file)
        self.reload_classes()
        previous_revision = self._reported_revision
        self._reported_revision = dataset.revision
        return dataset.label_cache.reload_image(image_id) or previous_revision != self._reported_revision

    def reload_classes(self) -> None:
        """Load external changes to the class lists, and remap the class ids in unsaved YOLO rows."""
        with suppress(FileError):
            self._dataset.label_cache.reload_classes()
            if self._write_lock.read_only_reason:
                return
            if edits := _build_class_id_remap_edits(self._dataset, list(self._saver.pending_entries)):
                # Not an undo step: undoing it would put the rows in the wrong classes.
                with self._transactions.begin():
                    for edit in edits:
                        self._transactions.apply_edit(edit)

    def resolve_conflicts(self, keep_local: bool) -> ChangeEvent:
        """Resolve every conflict in favor of the unsaved edits, or else of the external versions.

        An overwritten external version is backed up, and discarding unsaved edits can be undone.
        """
        dataset = self._dataset
        conflicting_keys = self._saver.conflicting_keys
        self.reload_classes()
        external = {key: self._storage.read_document(key) for key in conflicting_keys}
        external_lists = {key: external[key] for key in external if key in self._storage.class_list_keys}
        image_ids = tuple(filter(None, map(dataset.find_image_by_key, external)))
        description = "Keep my labels" if keep_local else "Take the other program's labels"
        with self._undo_stack.record_step(description, overwritten=external):
            if not keep_local:
                self._accept_external(external, external_lists, image_ids)
            elif self._is_class_order_changed(external_lists):
                # The other label files follow the reordered list, so overwriting it would corrupt them.
                self._accept_external(external_lists, external_lists, image_ids)
        classes_changed = bool(external_lists) or dataset.revision != self._reported_revision
        return ChangeEvent(description, image_ids, classes_changed)

    def _accept_external(
        self, documents: Documents, class_lists: Documents, image_ids: tuple[str, ...]
    ) -> None:
        """Replace the local version of `documents`, of which `class_lists` is a subset."""
        dataset = self._dataset
        local = {key: dataset.working_copy.read_document(key) for key in documents}
        before = EditState(local, classes=dataset.classes if class_lists else None)
        after = EditState(documents, classes=self._parse_classes(class_lists) if class_lists else None)
        self._undo_stack.apply_edit(Edit(image_ids, before, after))
        self.reload_classes()

    def _is_class_order_changed(self, class_lists: Documents) -> bool:
        """Return whether the external YOLO `class_lists` give any current class another id."""
        if not self._storage.uses_class_indices:
            return False
        classes = self._dataset.classes
        external_classes = self._parse_classes(class_lists)
        reassigned_ids = find_reassigned_class_ids(classes, external_classes)
        return not set(external_classes).isdisjoint(classes[class_id] for class_id in reassigned_ids)

    def _parse_classes(self, class_lists: Documents) -> tuple[str, ...]:
        """Return the classes that result from replacing some of the current lists with `class_lists`."""
        return tuple(self._storage.parse_class_lists(self._dataset.label_cache.class_documents | class_lists))


def _build_class_id_remap_edits(dataset: Dataset, unsaved_keys: Iterable[DocumentKey]) -> list[Edit]:
    """Build the edits that keep unsaved YOLO rows in their classes after an external class list change.

    A class that the rows use and the new list lacks is appended to it.
    """
    storage = dataset.storage
    old_classes = dataset.working_copy.journal_class_names
    listed_classes = storage.parse_class_lists(dataset.label_cache.class_documents)
    moved_names = {old_classes[index] for index in find_reassigned_class_ids(old_classes, listed_classes)}
    if not moved_names:
        return []
    new_classes = list(listed_classes)
    before = EditState()
    after = EditState()
    image_ids = []
    for key in unsaved_keys:
        if image_id := dataset.find_image_by_key(key):
            content = dataset.working_copy.read_document(key)
            document = storage.get_codec(key).parse_document(content or b"")
            old_names = get_row_class_names(document, old_classes)
            names = [name if name in moved_names else None for name in old_names]
            new_classes += [name for name in dict.fromkeys(names) if name and name not in new_classes]
            before.documents[key] = content
            after.documents[key] = content and set_row_classes(storage, key, content, names, new_classes)
            image_ids.append(image_id)
    if not image_ids:
        return []
    # The mark forces a commit, which journals the new class list, even if no row changes.
    after.marks[JOURNAL_CLASS_NAMES_KEY] = None
    rows_edit = Edit(tuple(image_ids), before, after)
    if new_classes == listed_classes:
        return [rows_edit]
    return [build_class_list_edit(dataset, new_classes), rows_edit]
