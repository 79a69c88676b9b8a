"""The open dataset and its editor. Every edit in the window goes through `DatasetSession`."""

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from PySide6.QtCore import QObject, QTimer, Signal

from app.state.jobs import JobManager, JobSlot
from app.state.notifications import ERROR_TOPIC, INFO_TOPIC, Notifications
from app.workers.dispatcher import MainThreadDispatcher
from model.class_names import is_placeholder_class
from model.data.dataset import Dataset
from model.data.discovery.open import open_dataset
from model.data.editing.editor import ChangeEvent, DatasetEditor, SaveStatus
from model.errors import BoxwrightError, ProgressCallback, check_cancelled

_OPEN_TOPIC = "open"
_CLOSE_TIMEOUT_SECONDS = 5.0
_SAVE_POLL_SECONDS = 0.01
_PAINT_PAUSE_SECONDS = 0.015
_MAX_INLINE_UNDO_IMAGES = 20
"""An undo or redo of more images runs as a background job."""
_INDEX_DELAY_MILLISECONDS = 150
"""Indexing reads every label file, which would delay the first image."""


class DatasetSession(QObject):
    """Opens, indexes and edits one dataset at a time, and announces each change."""

    opened = Signal()
    """`dataset` was replaced."""
    indexed = Signal()
    """Every label file has been read, so counts and problems are complete."""
    edited = Signal(object)
    """The `ChangeEvent` of an edit, an undo, a redo, or a reload of an externally changed file."""
    images_changed = Signal(object)
    """The `ChangeEvent` of images that were added, removed, moved or given a split. It precedes `edited`."""
    image_reverted = Signal(str)
    """An undo or redo changed only the image with this id."""
    status_changed = Signal()
    """`save_status`, `is_busy` or `can_edit` changed."""
    save_requested = Signal()

    def __init__(self, jobs: JobManager, notifications: Notifications) -> None:
        super().__init__()
        self.dataset: Dataset | None = None
        self.editor: DatasetEditor | None = None
        self.is_indexed = False
        self.is_busy = False
        """A background edit is running. Labels must be neither read nor edited meanwhile."""
        self._jobs = jobs
        self._notifications = notifications
        self._dispatcher = MainThreadDispatcher()
        self._revision = 0
        self._resume_time = 0.0
        self._open_slot = JobSlot(jobs)
        self._index_slot = JobSlot(jobs)
        self._index_timer = QTimer(self, singleShot=True, interval=_INDEX_DELAY_MILLISECONDS)
        self._index_timer.timeout.connect(self._start_indexing)

    @property
    def save_status(self) -> SaveStatus | None:
        return self.editor.status if self.editor else None

    @property
    def class_names(self) -> list[str]:
        """The dataset's classes, without the placeholders that keep YOLO class ids stable."""
        classes = self.dataset.classes if self.dataset else ()
        return [name for name in classes if not is_placeholder_class(name)]

    @property
    def is_idle(self) -> bool:
        """Whether a dataset is open, and is being neither replaced nor edited in the background."""
        return self.editor is not None and not self.is_busy and not self.is_opening

    @property
    def can_edit(self) -> bool:
        return self.editor is not None and self.is_idle and not self.editor.is_read_only

    @property
    def is_opening(self) -> bool:
        return self._open_slot.is_running

    @property
    def is_save_blocked(self) -> bool:
        status = self.save_status
        return status is not None and bool(status.error_message or status.conflicts)

    def get_class_name(self, class_id: int) -> str | None:
        """Return the name of `class_id`, or None if it is out of range or a placeholder."""
        classes = self.dataset.classes if self.dataset else ()
        if class_id >= len(classes) or is_placeholder_class(classes[class_id]):
            return None
        return classes[class_id]

    def open_dataset(
        self, path: Path, on_success: Callable[[], object] = lambda: None, ignore_unsaved: bool = False
    ) -> None:
        """Open `path` in the background. The current dataset stays open if that fails."""
        if self.is_save_blocked and not ignore_unsaved:
            self._notifications.show_error(
                "Some edits in this dataset are not saved yet.",
                ("Open anyway", lambda: self.open_dataset(path, on_success, ignore_unsaved=True)),
                topic=_OPEN_TOPIC,
            )
            return
        self._notifications.clear_topic(_OPEN_TOPIC)

        editor = None if self.is_save_blocked else self.editor

        def read_dataset(progress: ProgressCallback) -> Dataset:
            # The two datasets may share files, so pending edits are saved first.
            while self.is_busy or self._is_saving():
                check_cancelled(progress)
                time.sleep(_SAVE_POLL_SECONDS)
            if editor:
                with suppress(BoxwrightError):
                    change = editor.update_emptied_images()
                    self._dispatcher.dispatch(
                        lambda: self._emit_change(change if self.editor is editor else None)
                    )
            return open_dataset(path, progress)

        def on_opened(dataset: Dataset) -> None:
            self._set_dataset(dataset)
            on_success()

        self._open_slot.start_job(
            f"Opening {path.name}",
            read_dataset,
            on_opened,
            on_error=lambda error: self._notifications.show_error(error, topic=_OPEN_TOPIC),
            on_finished=self.status_changed.emit,
        )
        self.status_changed.emit()

    def apply_edit(self, description: str, edit: Callable[[DatasetEditor], object]) -> bool:
        """Run a fast `edit` on the GUI thread as one undo step. Return False if it was rejected."""
        if self.editor and self.can_edit:
            with self._notifications.report_errors():
                with self.editor.group_edits(description):
                    edit(self.editor)
                self._notifications.clear_topic(ERROR_TOPIC)
                self._emit_change(self.editor.next_undo)
                return True
        return False

    def apply_edit_in_background(
        self,
        title: str,
        edit: Callable[[DatasetEditor, ProgressCallback], ChangeEvent | None],
        on_success: Callable[[], object] | None = None,
    ) -> None:
        """Run an `edit` that may touch many files as a job. Other edits are rejected until it ends."""
        editor = self.editor
        if editor is None or not self.is_idle:
            return

        def on_edited(change: ChangeEvent | None) -> None:
            self._emit_change(change)
            if on_success:
                on_success()

        self._set_busy(True)
        self._jobs.start_job(
            title,
            lambda progress: edit(editor, progress),
            on_edited,
            on_finished=lambda: self._set_busy(False),
        )

    def pause_background_work(self) -> None:
        """Pause indexing briefly, because it competes with painting for the GIL."""
        self._resume_time = time.monotonic() + _PAINT_PAUSE_SECONDS

    def yield_to_painting(self) -> None:
        """Sleep, on a background thread, until the pause from `pause_background_work` ends."""
        if (pause_seconds := self._resume_time - time.monotonic()) > 0:
            time.sleep(pause_seconds)

    def save_now(self) -> None:
        if self.editor:
            self.editor.retry_save()
            self.save_requested.emit()

    def undo(self) -> None:
        if self.editor:
            self._apply_history_step("Undoing", self.editor.next_undo, DatasetEditor.undo)

    def redo(self) -> None:
        if self.editor:
            self._apply_history_step("Redoing", self.editor.next_redo, DatasetEditor.redo)

    def reload_if_changed(self, image_id: str) -> bool:
        """Load external changes to the labels of `image_id` or the class list. Return whether any exist."""
        dataset = self.dataset
        editor = self.editor
        if dataset is None or editor is None or not self.is_idle:
            return False
        known_revision = self._revision
        change: ChangeEvent | None = None

        def reload_labels(*_: object) -> ChangeEvent | None:
            nonlocal change
            if editor.reload_image(image_id):
                change = ChangeEvent(
                    "Reload", (image_id,), classes_changed=known_revision != dataset.revision
                )
            return change

        def record_revision() -> None:
            if change:
                self._revision = dataset.revision

        if editor.needs_full_reload(image_id):
            self.apply_edit_in_background("Reading another program's changes", reload_labels, record_revision)
            return True
        with self._notifications.report_errors():
            reload_labels()
        record_revision()
        self._emit_change(change)
        return change is not None

    def load_disk_scan(
        self, load_scan: Callable[[], ChangeEvent | None], on_stale: Callable[[], object]
    ) -> None:
        """Run the result of `DatasetEditor.scan_disk`, or `on_stale` if an edit has made it obsolete."""

        def load_changes(*_: object) -> ChangeEvent | None:
            change = load_scan()
            if change is None:
                self._dispatcher.dispatch(on_stale)
            return change

        if self.dataset is None or not self.is_idle:
            on_stale()
        elif self.dataset.storage.is_multi_image:
            self.apply_edit_in_background("Reading another program's changes", load_changes)
        else:
            with self._notifications.report_errors():
                self._emit_change(load_changes())

    def close(self) -> None:
        self._index_timer.stop()
        self._dispatcher.close()
        self._close_editor()

    def _is_saving(self) -> bool:
        status = self.save_status
        return bool(status and status.pending_count and not self.is_save_blocked)

    def _apply_history_step(
        self, verb: str, step: ChangeEvent | None, apply_step: Callable[[DatasetEditor], ChangeEvent | None]
    ) -> None:
        """Undo or redo `step`, in the background if it may touch many files."""
        if step is None or self.editor is None or not self.can_edit:
            return
        self._notifications.clear_topic(INFO_TOPIC)
        image_count = len(step.images)
        is_class_edit = step.classes_changed and image_count != 1
        if image_count > _MAX_INLINE_UNDO_IMAGES or is_class_edit or step.layout_changed:
            self.apply_edit_in_background(
                f"{verb} “{step.description}”", lambda editor, _: apply_step(editor)
            )
            return
        with self._notifications.report_errors():
            self._emit_change(apply_step(self.editor))
            if image_count == 1:
                self.image_reverted.emit(step.images[0])

    def _set_dataset(self, dataset: Dataset) -> None:
        self._index_slot.discard_job()
        self._close_editor()
        self.dataset = dataset
        self.is_indexed = False
        self._revision = dataset.revision
        with self._notifications.report_errors():
            self.editor = DatasetEditor(
                dataset, lambda _: self._dispatcher.dispatch(self.status_changed.emit)
            )
        self.opened.emit()
        self.status_changed.emit()
        self._index_timer.start()

    def _restart_indexing(self) -> None:
        self._index_slot.discard_job()
        self.is_indexed = False
        self._index_timer.start()

    def _start_indexing(self) -> None:
        if (dataset := self.dataset) is None:
            return

        def build_index(progress: ProgressCallback) -> None:
            def report_throttled(completed: int, total: int) -> None:
                progress(completed, total)
                self.yield_to_painting()

            dataset.build_index(report_throttled)

        self._index_slot.start_job("Reading labels", build_index, self._on_indexed)

    def _on_indexed(self, _: None) -> None:
        self.is_indexed = True
        self.indexed.emit()

    def _emit_change(self, change: ChangeEvent | None) -> None:
        if change:
            if change.layout_changed and self.dataset:
                self._revision = self.dataset.revision
                self._restart_indexing()
                self.images_changed.emit(change)
            self.edited.emit(change)
            self.status_changed.emit()

    def _set_busy(self, is_busy: bool) -> None:
        self.is_busy = is_busy
        self.status_changed.emit()

    def _close_editor(self) -> None:
        if self.editor:
            self.editor.close(0 if self.is_save_blocked else _CLOSE_TIMEOUT_SECONDS)
        self.dataset = None
        self.editor = None
