"""Follows the dataset's files on disk, and prompts when they need the user's decision."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, Qt, QTimer
from PySide6.QtGui import QGuiApplication

from app.commands import Command
from app.features import FeatureContext
from app.state.dataset.disk_watcher import DiskWatcher
from app.state.notifications import NotificationAction, format_error
from app.text_format import format_count
from model.data.editing.editor import ChangeEvent, DatasetEditor

_MOVED_TOPIC = "dataset moved"
_EMPTIED_TOPIC = "emptied images"
_SPLIT_UPDATE_DELAY_MILLISECONDS = 500
"""Longer than the inactive state between two of our own windows, and shorter than any trainer's startup."""


class DiskPrompts(QObject):
    """Reports a dataset that has moved, and emptied images that other trainers would read as background."""

    def __init__(self, context: FeatureContext) -> None:
        super().__init__(context.window)
        workspace = self._workspace = context.workspace
        self._dialogs = context.dialogs
        self._session = workspace.session
        self._notifications = workspace.notifications
        self._emptied_ids: set[str] = set()
        self._prompted_ids: list[str] = []
        watcher = DiskWatcher(workspace.session, self)
        watcher.root_lost.connect(self._on_root_lost)
        watcher.root_returned.connect(partial(self._notifications.clear_topic, _MOVED_TOPIC))
        watcher.scan_failed.connect(self._on_scan_failed)
        workspace.closing.connect(watcher.close)
        workspace.session.edited.connect(self._on_edited)
        workspace.navigator.current_image_changed.connect(self._update_emptied_prompt)
        self._split_timer = QTimer(self, singleShot=True, interval=_SPLIT_UPDATE_DELAY_MILLISECONDS)
        self._split_timer.timeout.connect(self._update_splits_if_inactive)
        workspace.closing.connect(self._split_timer.stop)
        application = QGuiApplication.instance()
        assert isinstance(application, QGuiApplication)
        application.applicationStateChanged.connect(self._schedule_split_update)
        self._is_recovery_pending = False
        workspace.session.opened.connect(self._on_opened)
        workspace.session.indexed.connect(self._finish_recovery)

    def _on_opened(self) -> None:
        self._emptied_ids.clear()
        # Closing a dataset updates its splits, so this is true only after a kill.
        editor = self._session.editor
        self._is_recovery_pending = editor is not None and editor.has_pending_split_updates()

    def _finish_recovery(self) -> None:
        if self._is_recovery_pending:
            self._is_recovery_pending = False
            self._update_splits()

    def _schedule_split_update(self) -> None:
        self._split_timer.start()

    def _update_splits_if_inactive(self) -> None:
        """The user starts another trainer from another window. Until then, moving images would disturb."""
        if QGuiApplication.applicationState() != Qt.ApplicationState.ApplicationActive:
            if self._session.is_busy:
                self._split_timer.start()
            else:
                self._update_splits()

    def _update_splits(self) -> None:
        editor = self._session.editor
        can_edit = self._session.can_edit and not self._session.is_save_blocked
        # A new undo step would discard the steps that can be redone.
        if editor and can_edit and not editor.next_redo and editor.has_pending_split_updates():
            self._move_emptied_images()

    def _on_root_lost(self, new_root: Path | None) -> None:
        action: NotificationAction = ("Locate…", self._dialogs.open_directory)
        text = "The dataset has been moved or deleted, or its drive is disconnected."
        if new_root:
            action = ("Open it", partial(self._workspace.open_dataset, new_root))
            text = f"The dataset has been renamed to {new_root.name}."
        self._notifications.show_error(
            f"{text} It cannot be edited at its old path.", action, topic=_MOVED_TOPIC
        )

    def _on_scan_failed(self, error: Exception) -> None:
        self._notifications.show_error(f"Another program's changes were not loaded: {format_error(error)}")

    def _on_edited(self, change: ChangeEvent) -> None:
        dataset = self._session.dataset
        editor = self._session.editor
        # In lists and multi-image files, `update_emptied_images` moves no file, so it needs no notice.
        if dataset and editor and not (dataset.storage.is_multi_image or dataset.split_resolver.list_files):
            self._emptied_ids.update(filter(editor.is_false_background, change.images))
            self._update_emptied_prompt()

    def _update_emptied_prompt(self) -> None:
        if (editor := self._session.editor) is None:
            return
        self._emptied_ids -= {item for item in self._emptied_ids if not editor.is_false_background(item)}
        # The current image is probably about to get a new box.
        image_ids = sorted(self._emptied_ids - {self._workspace.navigator.current_image_id})
        if image_ids == self._prompted_ids:
            return
        self._prompted_ids = image_ids
        self._notifications.clear_topic(_EMPTIED_TOPIC)
        if image_ids:
            subject = format_count(len(image_ids), "image")
            self._notifications.show_prompt(
                f"{subject} with no boxes left will move to “unsplit” when you leave this window, "
                "so that other trainers do not read a false background.",
                ("Move out of the split now", self._move_emptied_images),
                ("Mark as background", partial(self._mark_as_background, image_ids)),
                topic=_EMPTIED_TOPIC,
            )

    def _move_emptied_images(self) -> None:
        self._session.apply_edit_in_background(
            "Updating the splits", lambda editor, _: editor.update_emptied_images()
        )

    def _mark_as_background(self, image_ids: list[str]) -> None:
        def mark_images(editor: DatasetEditor) -> None:
            for image_id in image_ids:
                editor.mark_as_background(image_id)

        self._session.apply_edit("Mark as background", mark_images)


def install_feature(context: FeatureContext) -> dict[str, Command]:
    DiskPrompts(context)
    return {}
