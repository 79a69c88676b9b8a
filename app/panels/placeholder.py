"""The empty state of the canvas."""

from collections.abc import Mapping

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QMenu, QWidget

from app.state.workspace import Workspace
from app.widgets.controls import (
    create_action_button,
    create_hbox,
    create_label,
    create_push_button,
    create_vbox,
)


class Placeholder(QWidget):
    """Explains why no image is displayed and what to do next. Hidden while there is an image."""

    def __init__(self, workspace: Workspace, actions: Mapping[str, QAction], camera_menu: QMenu) -> None:
        super().__init__()
        self._workspace = workspace
        self.title_label = create_label(role="title")
        self.hint_label = create_label(role="muted", wrap=True)
        for label in (self.title_label, self.hint_label):
            label.setAlignment(Qt.AlignmentFlag.AlignCenter)
        camera_button = create_push_button(
            "Camera…",
            lambda: camera_menu.popup(camera_button.mapToGlobal(camera_button.rect().bottomLeft())),
            "Start a camera or a stream",
        )
        self._buttons = [
            create_action_button(actions["open_directory"], "primary"),
            create_action_button(actions["open_file"]),
            camera_button,
        ]
        self.setLayout(
            create_vbox(
                None,
                self.title_label,
                self.hint_label,
                create_hbox(None, *self._buttons, None, margin=8),
                None,
                margin=40,
                spacing=10,
            )
        )
        for signal in (
            workspace.display.changed,
            workspace.navigator.current_image_changed,
            workspace.session.status_changed,
            workspace.playback.changed,
        ):
            signal.connect(self._update_view)
        self._update_view()

    def _update_view(self) -> None:
        if self._workspace.display.display_image:
            self.hide()
            return
        title, hint, shows_buttons = self._get_content()
        self.title_label.setText(title)
        self.hint_label.setText(hint)
        for button in self._buttons:
            button.setVisible(shows_buttons)
        self.show()

    def _get_content(self) -> tuple[str, str, bool]:
        """Return the title, the hint, and whether to show the Open buttons."""
        display = self._workspace.display
        session = self._workspace.session
        playback = self._workspace.playback
        navigator = self._workspace.navigator
        if display.is_video:
            if playback.error_message:
                return "", "No frame. The reason is shown below.", False
            return "", "Waiting for the first frame…", False
        if problem := navigator.decode_errors.get(navigator.current_image_id or ""):
            next_hint = "\nPress D for the next one." if navigator.can_step_by(1) else ""
            return "This image cannot be shown", f"{problem.file}: {problem.message}{next_hint}", False
        if session.is_opening or (session.dataset and session.dataset.images):
            return "", "Opening…", False
        if session.dataset:
            return (
                "No images here",
                "Open another folder, or start a camera and press C to capture frames into this one.\n"
                "Dataset > Restore removed images lists any that were removed.",
                True,
            )
        return (
            "Open something to detect in",
            "Drop an image, a folder, a dataset, a zip or a video here.\n"
            "YOLO, VOC, COCO, CVAT and LabelMe labels are edited in place.",
            True,
        )
