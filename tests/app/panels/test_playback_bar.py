from contextlib import closing

import pytest
from PySide6.QtCore import QPoint, Qt

from app.panels.camera_menu import CameraMenu
from app.panels.playback_bar import PlaybackBar
from app.state.display.playback import PlaybackController
from tests.support.video_sources import FakeCameras, decode_frame_index, write_indexed_video

LEFT_BUTTON = Qt.MouseButton.LeftButton
TIMEOUT_MILLISECONDS = 60_000


@pytest.fixture
def playback(qtbot):
    with closing(PlaybackController()) as playback:
        yield playback


@pytest.fixture
def bar(qtbot, playback):
    bar = PlaybackBar(playback)
    bar.resize(800, 60)
    qtbot.addWidget(bar)
    return bar


def test_playback_bar_plays_steps_and_seeks(qtbot, bar, playback, tmp_path):
    def wait_for_frame(index):
        qtbot.waitUntil(
            lambda: decode_frame_index(playback.frame.image.pixels) == index, timeout=TIMEOUT_MILLISECONDS
        )

    assert not bar.isVisible()
    playback.frame_ready.connect(playback.record_frame_painted)
    playback.open_file(write_indexed_video(tmp_path / "a.mp4", frame_count=250, fps=10))
    qtbot.waitUntil(lambda: "fps" in bar.statistics_label.text(), timeout=TIMEOUT_MILLISECONDS)
    assert playback.latency_seconds > 0
    qtbot.mouseClick(bar.play_button, LEFT_BUTTON)
    assert (playback.is_playing, bar.play_button.toolTip()) == (False, "Play")
    qtbot.mouseClick(bar.slider, LEFT_BUTTON, pos=QPoint(bar.slider.width() - 1, 5))
    wait_for_frame(249)
    qtbot.mouseClick(bar.back_button, LEFT_BUTTON)
    qtbot.mouseClick(bar.back_button, LEFT_BUTTON)
    qtbot.mouseClick(bar.forward_button, LEFT_BUTTON)
    wait_for_frame(248)
    assert (bar.slider.value(), bar.time_label.text(), bar.statistics_label.text()) == (
        248,
        "0:24 / 0:25",
        "Frame 248",
    )
    qtbot.mouseClick(bar.play_button, LEFT_BUTTON)
    qtbot.mousePress(bar.slider, LEFT_BUTTON, pos=QPoint(0, 5))
    wait_for_frame(0)
    assert not playback.is_playing
    qtbot.mouseRelease(bar.slider, LEFT_BUTTON, pos=QPoint(0, 5))
    assert playback.is_playing
    playback.close()
    assert not bar.isVisible()


def test_retry_reopens_the_camera_selected_in_the_menu(qtbot, bar, playback, tmp_path, monkeypatch):
    fake_cameras = FakeCameras(tmp_path, monkeypatch)
    menu = CameraMenu(playback)
    qtbot.addWidget(menu)
    menu.popup(QPoint(0, 0))
    qtbot.waitUntil(lambda: len(menu.actions()) == 5, timeout=TIMEOUT_MILLISECONDS)
    expected_texts = ["Built-in", "R&&D cam", "", "Resolution", "Stream address…"]
    assert [action.text() for action in menu.actions()] == expected_texts
    fake_cameras.set_mode("busy")
    qtbot.mouseClick(menu, LEFT_BUTTON, pos=menu.actionGeometry(menu.actions()[1]).center())
    qtbot.waitUntil(bar.retry_button.isVisible, timeout=TIMEOUT_MILLISECONDS)
    assert bar.error_label.text().startswith("R&D cam could not be opened.")
    fake_cameras.set_mode("working")
    qtbot.mouseClick(bar.retry_button, LEFT_BUTTON)
    qtbot.waitUntil(lambda: playback.frame is not None, timeout=TIMEOUT_MILLISECONDS)
    assert playback.frame.image.pixels[0, 0].tolist() == [200, 0, 2]
    assert (bar.retry_button.isVisible(), bar.slider.isVisible(), bar.title_label.text()) == (
        False,
        False,
        "R&D cam",
    )
