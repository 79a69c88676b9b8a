"""The Camera menu, and the dialog that opens a network stream."""

from dataclasses import replace
from functools import partial

from PySide6.QtGui import QAction, QActionGroup
from PySide6.QtWidgets import QDialog, QDialogButtonBox, QFormLayout, QLineEdit, QMenu, QWidget

from app.state.display.playback import OPEN_TIMEOUT_SECONDS, PlaybackController
from app.widgets.controls import create_label, escape_mnemonics, set_accessible_text
from app.workers.capture.client import CaptureClient
from app.workers.capture.messages import Camera, CaptureReport, ListCameras
from model.errors import BoxwrightError
from model.video.stream_urls import build_stream_url, redact_url

_AUTOMATIC_MODE = "auto"
_RESOLUTIONS = (
    *((3840, 2160), (2592, 1944), (2560, 1440), (1920, 1080), (1600, 1200)),
    *((1280, 960), (1280, 720), (800, 600), (640, 480), (320, 240)),
)
"""Common camera modes. OpenCV cannot list a camera's own, and selects the nearest."""
_RESOLUTION_BY_MODE = {f"{width}x{height}": (width, height) for width, height in _RESOLUTIONS}


class CameraMenu(QMenu):
    """Enumerates the cameras each time it opens, because they can be hot-plugged."""

    def __init__(
        self,
        playback: PlaybackController,
        parent: QWidget | None = None,
        camera_modes: dict[str, str] | None = None,
    ) -> None:
        """`camera_modes` maps a camera's name to a resolution such as `1280x720`, and is updated in place."""
        super().__init__("Camera", parent)
        self._playback = playback
        self._camera_modes = {} if camera_modes is None else camera_modes
        self._scan_client: CaptureClient | None = None
        self._stream_dialog: StreamDialog | None = None
        self._camera_actions: list[QAction] = []
        self._separator = self.addSeparator()
        self.resolution_menu = self.addMenu("Resolution")
        self._resolution_group = QActionGroup(self)
        self._add_resolution_actions()
        self.addAction("Stream address…", self._open_stream_dialog)
        self._add_camera_action("Looking for cameras…").setEnabled(False)
        self.aboutToShow.connect(self._start_scan)
        playback.changed.connect(self._update_resolution_menu)
        self._update_resolution_menu()

    def _add_resolution_actions(self) -> None:
        texts = {mode: f"{width} × {height}" for mode, (width, height) in _RESOLUTION_BY_MODE.items()}
        for mode, text in {_AUTOMATIC_MODE: "Automatic", **texts}.items():
            action = self.resolution_menu.addAction(text)
            action.setCheckable(True)
            action.setData(mode)
            self._resolution_group.addAction(action)
        self._resolution_group.triggered.connect(self._on_resolution_selected)

    def _update_resolution_menu(self) -> None:
        camera = self._playback.camera
        self.resolution_menu.setEnabled(camera is not None)
        resolution = camera.resolution if camera else None
        for action in self._resolution_group.actions():
            action.setChecked(_RESOLUTION_BY_MODE.get(action.data()) == resolution)

    def _on_resolution_selected(self, action: QAction) -> None:
        if camera := self._playback.camera:
            self._camera_modes[camera.name] = action.data()
            self._open_camera(camera)

    def _open_camera(self, camera: Camera) -> None:
        mode = self._camera_modes.get(camera.name, _AUTOMATIC_MODE)
        self._playback.open_camera(replace(camera, resolution=_RESOLUTION_BY_MODE.get(mode)))

    def _start_scan(self) -> None:
        if self._scan_client is None:
            self._scan_client = CaptureClient(ListCameras())
            self._scan_client.report_received.connect(self._on_scan_finished)
            self._scan_client.start_watchdog(OPEN_TIMEOUT_SECONDS, "no answer")

    def _on_scan_finished(self, report: CaptureReport) -> None:
        assert self._scan_client is not None
        self._scan_client.close()
        self._scan_client = None
        while self._camera_actions:
            action = self._camera_actions.pop()
            self.removeAction(action)
            action.deleteLater()
        names = [camera.name for camera in report.cameras]
        for index, camera in enumerate(report.cameras):
            suffix = f" ({names[: index + 1].count(camera.name)})" if names.count(camera.name) > 1 else ""
            action = self._add_camera_action(escape_mnemonics(camera.name) + suffix)
            action.triggered.connect(partial(self._open_camera, camera))
        if not report.cameras:
            text = "Cameras could not be listed" if report.error_message else "No camera found"
            self._add_camera_action(text).setEnabled(False)

    def _add_camera_action(self, text: str) -> QAction:
        action = QAction(text, self)
        self.insertAction(self._separator, action)
        self._camera_actions.append(action)
        return action

    def _open_stream_dialog(self) -> None:
        # The dialog is reused, so that a mistyped URL or user name can be corrected.
        self._stream_dialog = self._stream_dialog or StreamDialog(self._playback, self.parentWidget())
        self._stream_dialog.open()


class StreamDialog(QDialog):
    """Asks for a stream URL and credentials. The URL is masked while it contains a secret."""

    def __init__(self, playback: PlaybackController, parent: QWidget | None = None) -> None:
        super().__init__(parent)
        self._playback = playback
        self.setWindowTitle("Open a stream")
        self.setMinimumWidth(480)
        self.url_edit = QLineEdit(placeholderText="rtsp://camera.local:554/live")
        self.url_edit.textEdited.connect(self._update_redaction)
        self.user_edit = QLineEdit(placeholderText="If the stream needs one")
        self.password_edit = QLineEdit(placeholderText="Never saved", echoMode=QLineEdit.EchoMode.Password)
        set_accessible_text(self.url_edit, "Address", "An rtsp, rtmp or http address")
        set_accessible_text(self.user_edit, "User name", "The stream's own login, if it has one")
        set_accessible_text(self.password_edit, "Password", "It is never saved, shown or logged")
        self.error_label = create_label("", "danger", wrap=True)
        self.redacted_url_label = create_label("", "muted", wrap=True)
        self.redacted_url_label.hide()
        self.error_label.hide()
        buttons = QDialogButtonBox(
            QDialogButtonBox.StandardButton.Open | QDialogButtonBox.StandardButton.Cancel
        )
        buttons.button(QDialogButtonBox.StandardButton.Open).setToolTip("Connect to the stream")
        buttons.button(QDialogButtonBox.StandardButton.Cancel).setToolTip("Close without connecting")
        buttons.accepted.connect(self.accept)
        buttons.rejected.connect(self.reject)
        form = QFormLayout(self)
        form.addRow("Address", self.url_edit)
        form.addRow("", self.redacted_url_label)
        form.addRow("User name", self.user_edit)
        form.addRow("Password", self.password_edit)
        form.addRow(self.error_label)
        form.addRow(buttons)

    def accept(self) -> None:
        try:
            url = build_stream_url(self.url_edit.text(), self.user_edit.text(), self.password_edit.text())
        except BoxwrightError as error:
            self.error_label.setText(str(error))
            self.error_label.show()
            return
        self._playback.open_stream(url)
        self.password_edit.clear()
        super().accept()

    def _update_redaction(self, url: str) -> None:
        redacted_url = redact_url(url)
        has_secret = redacted_url != url.strip()
        self.url_edit.setEchoMode(QLineEdit.EchoMode.Password if has_secret else QLineEdit.EchoMode.Normal)
        self.redacted_url_label.setText(redacted_url)
        self.redacted_url_label.setVisible(has_secret)
