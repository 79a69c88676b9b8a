"""The entry point for editing a dataset."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from model.data.dataset import Dataset
from model.data.editing.add_images import ImageImporter
from model.data.editing.box_edits import BoxEditor
from model.data.editing.class_edits import ClassEditor
from model.data.editing.conflicts import ConflictResolver
from model.data.editing.false_backgrounds import has_pending_images, is_false_background
from model.data.editing.files.layout_editor import LayoutEditor
from model.data.editing.restore import restore_original
from model.data.editing.saver import BackgroundSaver, SaveStatus
from model.data.editing.transactions import TransactionManager
from model.data.editing.undo_stack import ChangeEvent, UndoStack
from model.data.editing.write_lock import WriteLock
from model.data.storage.sidecar import Sidecar
from model.errors import BoxwrightError

__all__ = ["ChangeEvent", "DatasetEditor", "SaveStatus"]


class DatasetEditor:
    """A facade over the classes of this package, which document the operations that it forwards.

    When an operation returns, its edit is journaled and survives a kill; the label files are written in the
    background. A rejected operation raises `BoxwrightError` and changes nothing.
    """

    def __init__(self, dataset: Dataset, on_status: Callable[[SaveStatus], None]) -> None:
        """Lock the dataset and recover its journal. `on_status` may be called on any thread."""
        sidecar = Sidecar(dataset.root, dataset.working_copy.stored_rows)
        self._dataset = dataset
        self._write_lock = WriteLock(dataset.root, sidecar)
        self._saver = BackgroundSaver(
            dataset,
            sidecar,
            on_status_change=lambda: on_status(self.status),
            on_stop=self._write_lock.release,
        )
        transactions = TransactionManager(dataset, self._saver, self._write_lock.ensure_writable)
        self._undo_stack = UndoStack(dataset, transactions)

        box_editor = BoxEditor(dataset, self._undo_stack)
        self.set_boxes = box_editor.set_boxes
        self.add_model_boxes = box_editor.add_model_boxes
        self.set_reviewed = box_editor.set_reviewed
        self.mark_as_background = box_editor.mark_as_background
        self.set_label_states = box_editor.set_label_states
        self.dismiss_prediction = box_editor.dismiss_prediction
        self.restore_original = partial(restore_original, dataset, self._undo_stack)

        class_editor = ClassEditor(dataset, self._undo_stack)
        self.add_class = class_editor.add_class
        self.get_or_create_class_id = class_editor.get_or_create_class_id
        self.set_class_color = class_editor.set_class_color
        self.rename_class = class_editor.rename_class
        self.merge_classes = class_editor.merge_classes
        self.delete_class = class_editor.delete_class

        layout_editor = LayoutEditor(dataset, self._undo_stack, transactions, self._saver)
        self.remove_images = layout_editor.remove_images
        self.restore_images = layout_editor.restore_images
        self.list_removed_images = layout_editor.list_removed_images
        self.set_splits = layout_editor.set_splits
        self.is_false_background = partial(is_false_background, dataset)
        self.has_pending_split_updates = partial(has_pending_images, dataset)
        self.update_emptied_images = layout_editor.update_emptied_images
        self.scan_disk = layout_editor.scan_disk

        importer = ImageImporter(dataset, transactions, layout_editor.record_added_images)
        self.add_image = importer.add_image
        self.add_frame = importer.add_frame
        self.add_frames = importer.add_frames

        resolver = ConflictResolver(
            dataset,
            undo_stack=self._undo_stack,
            transactions=transactions,
            saver=self._saver,
            write_lock=self._write_lock,
        )
        self.needs_full_reload = resolver.needs_full_reload
        self.reload_image = resolver.reload_image
        self.resolve_conflicts = resolver.resolve_conflicts

        with self._write_lock.read_only_if_held():
            if not self._write_lock.read_only_reason and self._saver.recover_journal():
                resolver.reload_classes()
                self._saver.request_save()

    @property
    def status(self) -> SaveStatus:
        saver = self._saver
        return SaveStatus(
            pending_count=len(saver.pending_entries),
            error_message=saver.error_message,
            conflicts=tuple(
                self._dataset.find_image_by_key(key) or key.file for key in saver.conflicting_keys
            ),
            read_only_reason=self._write_lock.read_only_reason,
        )

    @property
    def is_read_only(self) -> bool:
        """Whether `status` has a `read_only_reason`. Most commands ask after every edit, so it is cheap."""
        return bool(self._write_lock.read_only_reason)

    @property
    def next_undo(self) -> ChangeEvent | None:
        return self._undo_stack.peek_step(is_redo=False)

    @property
    def next_redo(self) -> ChangeEvent | None:
        return self._undo_stack.peek_step(is_redo=True)

    def undo(self) -> ChangeEvent | None:
        return self._undo_stack.replay_step(is_redo=False)

    def redo(self) -> ChangeEvent | None:
        return self._undo_stack.replay_step(is_redo=True)

    @contextmanager
    def group_edits(self, description: str) -> Iterator[None]:
        """Make the edits in the body one undo step, journaled at its end and rolled back if it raises."""
        with self._undo_stack.record_step(description):
            yield

    def retry_save(self) -> None:
        if not self._write_lock.read_only_reason:
            self._saver.request_save()

    def restore_sidecar(self) -> None:
        """Rewrite the marks and the journal in the background if another program has deleted them."""
        if not self._write_lock.read_only_reason:
            self._saver.restore_sidecar()

    def close(self, timeout: float) -> SaveStatus:
        """Save for up to `timeout` seconds and return the final status. Unsaved edits stay in the journal."""
        if timeout and self._saver.commit_count:
            # If this fails, the marks still keep the emptied images out of training and exports.
            with suppress(BoxwrightError):
                self.update_emptied_images()
        self.restore_sidecar()
        self._saver.close(timeout)
        status = self.status
        self._write_lock.read_only_reason = "The dataset has been closed"
        return status
