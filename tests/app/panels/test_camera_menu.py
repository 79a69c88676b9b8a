from contextlib import closing

import pytest
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QApplication, QLineEdit

from app.panels.camera_menu import CameraMenu, StreamDialog
from app.panels.playback_bar import PlaybackBar
from app.state.display.playback import PlaybackController
from tests.support.video_sources import FakeCameras, MjpegServer

TIMEOUT_MILLISECONDS = 60_000


@pytest.fixture
def playback(qtbot):
    with closing(PlaybackController()) as playback:
        yield playback


@pytest.fixture
def server(monkeypatch):
    with MjpegServer(monkeypatch) as server:
        yield server


def test_stream_dialog_authenticates_with_a_masked_password(qtbot, playback, server):
    bar = PlaybackBar(playback)
    qtbot.addWidget(bar)
    server.credentials = "me:50%41@/"
    menu = CameraMenu(playback)
    menu.actions()[-1].trigger()
    dialog = QApplication.activeModalWidget()
    qtbot.keyClick(dialog.url_edit, Qt.Key.Key_Return)
    assert "starts with" in dialog.error_label.text()
    qtbot.keyClicks(dialog.url_edit, f"http://{server.host}/live")
    qtbot.keyClicks(dialog.user_edit, "me")
    qtbot.keyClicks(dialog.password_edit, "50%41@/")
    assert dialog.url_edit.echoMode() == QLineEdit.EchoMode.Normal
    assert "50" not in dialog.password_edit.displayText()
    qtbot.keyClick(dialog.password_edit, Qt.Key.Key_Return)
    qtbot.waitUntil(lambda: playback.frame is not None, timeout=TIMEOUT_MILLISECONDS)
    assert bar.title_label.text() == f"http://{server.host}/live"


def test_stream_dialog_masks_a_password_typed_into_the_url(qtbot, playback):
    dialog = StreamDialog(playback)
    qtbot.addWidget(dialog)
    for character in "rtsp://me:ZZ@Z/Z@cam/live?token=ZZ":
        qtbot.keyClicks(dialog.url_edit, character)
        if character == "Z":
            assert "Z" not in dialog.url_edit.displayText()
    assert dialog.redacted_url_label.text() == "rtsp://cam/live?token="


def test_selected_resolution_reopens_the_camera_and_is_stored(qtbot, playback, tmp_path, monkeypatch):
    def wait_for_frame_size():
        qtbot.waitUntil(lambda: playback.frame is not None, timeout=TIMEOUT_MILLISECONDS)
        return playback.frame.image.size

    FakeCameras(tmp_path, monkeypatch)
    camera_modes = {"Built-in": "800x600"}
    menu = CameraMenu(playback, camera_modes=camera_modes)
    qtbot.addWidget(menu)
    assert not menu.resolution_menu.isEnabled()
    menu.aboutToShow.emit()
    qtbot.waitUntil(lambda: menu.actions()[0].text() == "Built-in", timeout=TIMEOUT_MILLISECONDS)
    menu.actions()[0].trigger()
    assert wait_for_frame_size() == (80, 60)
    actions = {action.text(): action for action in menu.resolution_menu.actions()}
    assert [text for text, action in actions.items() if action.isChecked()] == ["800 × 600"]
    actions["1280 × 720"].trigger()
    assert wait_for_frame_size() == (128, 72)
    assert camera_modes == {"Built-in": "1280x720"}
