import os
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from app.state.display import playback as playback_module
from app.state.display.playback import Camera, PlaybackController
from tests.support.video_sources import FakeCameras, MjpegServer, decode_frame_index, write_indexed_video

pytestmark = pytest.mark.skipif(
    sys.platform == "win32", reason="the fake device and process checks are POSIX"
)
CAMERA = Camera("R&D cam", "usb-2")


@pytest.fixture
def playback(qtbot):
    with closing(PlaybackController()) as playback:
        yield playback


@pytest.fixture
def frames(playback):
    frames = []
    playback.frame_ready.connect(frames.append)
    return frames


@pytest.fixture
def fake_cameras(tmp_path, monkeypatch):
    return FakeCameras(tmp_path, monkeypatch)


@pytest.fixture
def server(monkeypatch):
    with MjpegServer(monkeypatch) as server:
        yield server


@pytest.fixture
def wait_until(qtbot):
    return lambda condition: qtbot.waitUntil(lambda: bool(condition()), timeout=60_000)


def is_process_alive(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


def test_file_playback_never_exceeds_the_frame_rate(playback, frames, wait_until, shared):
    start_time = time.perf_counter()
    playback.open_file(shared / "data/video/car-detection.mp4")
    wait_until(lambda: playback.frame_index >= 8)
    assert (playback.fps, playback.frame_count, playback.frame.image.size) == (12.5, 377, (768, 432))
    assert all(frame.capture_time - start_time >= frame.index / 12.5 for frame in frames)


def test_busy_gui_thread_receives_only_the_newest_frame(playback, frames, wait_until, qapp, tmp_path):
    playback.open_file(write_indexed_video(tmp_path / "a.mp4", fps=200))
    wait_until(lambda: frames)
    while playback.is_playing:
        time.sleep(0.3)
        before = len(frames)
        qapp.sendPostedEvents()
        assert len(frames) - before <= 1
    assert frames[-1].index == 99


def test_file_pauses_on_its_last_frame_and_play_restarts_it(playback, frames, wait_until, tmp_path):
    playback.open_file(write_indexed_video(tmp_path / "a.mp4", frame_count=12))
    wait_until(lambda: not playback.is_playing)
    assert (decode_frame_index(playback.frame.image.pixels), playback.error_message) == (11, None)
    frames.clear()
    playback.set_playing(True)
    assert playback.frame_index == 0
    wait_until(lambda: not playback.is_playing)
    assert frames[-1].index == 11


def test_steps_and_seeks_accumulate_and_reach_the_exact_frame(playback, frames, wait_until, tmp_path):
    def wait_for_frame(index):
        wait_until(lambda: playback.frame and playback.frame.index == index == playback.frame_index)
        return decode_frame_index(playback.frame.image.pixels) == index and not playback.is_playing

    playback.open_file(write_indexed_video(tmp_path / "a.mp4"))
    playback.set_playing(False)
    assert wait_for_frame(0)
    frames.clear()
    for index in range(99, 49, -1):
        playback.seek(index)
    assert wait_for_frame(50)
    assert len(frames) < 50
    for _ in range(3):
        playback.step_by(-1)
    assert wait_for_frame(47)
    playback.step_by(1)
    assert wait_for_frame(48)
    playback.step_by(500)
    assert wait_for_frame(99)
    playback.step_by(-500)
    assert wait_for_frame(0)


def test_truncated_file_reports_an_error_and_remains_seekable(playback, wait_until, tmp_path):
    path = write_indexed_video(tmp_path / "a.avi", fps=250)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    playback.open_file(path)
    wait_until(lambda: playback.error_message)
    assert playback.error_message.startswith("a.avi: the video is truncated after frame")
    playback.seek(3)
    wait_until(lambda: playback.frame.index == 3)
    assert playback.error_message is None


def test_replaced_source_emits_no_more_frames(playback, frames, wait_until, tmp_path):
    playback.open_file(write_indexed_video(tmp_path / "a.mp4", fps=100))
    wait_until(lambda: frames)
    time.sleep(0.05)
    playback.open_file(tmp_path / "absent.mp4")
    frames.clear()
    wait_until(lambda: playback.error_message)
    assert (frames, playback.frame, playback.is_playing) == ([], None, False)


def test_working_directory_cannot_shadow_project_modules(playback, wait_until, tmp_path, monkeypatch):
    for name in ("app.py", "model.py"):
        (tmp_path / name).write_text("raise SystemExit")
    monkeypatch.chdir(tmp_path)
    playback.open_file(write_indexed_video(Path("é.mp4")))
    wait_until(lambda: playback.frame or playback.error_message)
    assert playback.error_message is None


@pytest.mark.parametrize(
    ("mode", "message"),
    [
        ("busy", "R&D cam could not be opened"),
        ("unplugged", "R&D cam is not connected"),
        ("crashes", "crashed"),
        ("blocks in open", "does not answer"),
    ],
)
def test_camera_that_fails_to_open_can_be_reconnected(
    playback, wait_until, fake_cameras, monkeypatch, mode, message
):
    fake_cameras.set_mode(mode)
    with monkeypatch.context() as patch:
        if mode.startswith("blocks"):
            patch.setattr(playback_module, "OPEN_TIMEOUT_SECONDS", 0.7)
        playback.open_camera(CAMERA)
        wait_until(lambda: playback.error_message)
    assert message in playback.error_message
    assert not playback.is_playing
    fake_cameras.set_mode("plugged in again")
    playback.reconnect()
    wait_until(lambda: playback.frame)
    assert playback.frame.image.pixels[0, 0].tolist() == [200, 0, 6]
    assert playback.error_message is None


@pytest.mark.parametrize(
    ("mode", "message"), [("unplugged", "unplugged"), ("blocks with the GIL", "stopped")]
)
def test_camera_failure_during_capture_terminates_its_process(
    playback, wait_until, fake_cameras, monkeypatch, mode, message
):
    playback.open_camera(CAMERA)
    wait_until(lambda: playback.frame)
    if mode.startswith("blocks"):
        monkeypatch.setattr(playback_module, "STALL_TIMEOUT_SECONDS", 0.3)
        playback.set_playing(False)
    fake_cameras.set_mode(mode)
    pid = fake_cameras.read_pid()
    wait_until(lambda: playback.error_message)
    assert message in playback.error_message
    wait_until(lambda: not is_process_alive(pid))


@pytest.mark.parametrize("mode", ["working", "blocks in open", "blocks with the GIL"])
def test_application_exits_cleanly_during_capture(fake_cameras, mode):
    fake_cameras.set_mode(mode)
    directory = fake_cameras.directory
    script = f"""
import os, sys
from PySide6.QtCore import QCoreApplication
from app.state.display.playback import Camera, PlaybackController
application, playback = QCoreApplication(), PlaybackController()
os.environ["PYTHONPATH"] = {str(directory)!r}
playback.open_camera({CAMERA!r})
while not (playback.frame or os.path.exists({str(directory / "blocked")!r})):
    application.processEvents()
assert "cv2" not in sys.modules
"""
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[3])}
    result = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, timeout=120)
    assert (result.returncode, result.stderr) == (0, b"")
    assert not is_process_alive(fake_cameras.read_pid())


def test_stream_authenticates_and_never_exposes_its_password(playback, wait_until, server, capfd):
    server.credentials = "me:other"
    playback.open_stream(f"http://me:hunter@2/é@{server.host}/live?token=hunter3")
    wait_until(lambda: playback.error_message)
    visible_text = playback.error_message + repr(playback.source) + repr(vars(playback))
    assert "could not be opened" in playback.error_message
    server.credentials = "me:hunter@2/é"
    playback.reconnect()
    wait_until(lambda: playback.frame or playback.error_message)
    assert 0 < decode_frame_index(playback.frame.image.pixels) <= server.sent_frame_count
    assert server.requested_paths[-1] == "/live?token=hunter3"
    server.should_disconnect = True
    wait_until(lambda: playback.error_message)
    assert "ended" in playback.error_message
    assert "hunter" not in visible_text + playback.error_message + "".join(capfd.readouterr())


def test_paused_stream_resumes_at_the_live_frame(playback, frames, wait_until, server, monkeypatch):
    playback.open_stream(f"http://{server.host}/live")
    wait_until(lambda: frames)
    playback.set_playing(False)
    frames.clear()
    pause_index = server.sent_frame_count
    wait_until(lambda: server.sent_frame_count > pause_index + 100)
    assert frames == []
    playback.set_playing(True)
    wait_until(lambda: frames)
    assert decode_frame_index(frames[0].image.pixels) > pause_index + 10
    monkeypatch.setattr(playback_module, "STALL_TIMEOUT_SECONDS", 0.3)
    frames.clear()
    wait_until(lambda: frames or playback.error_message)
    server.is_responding.clear()
    wait_until(lambda: playback.error_message)
    assert playback.error_message == "The stream stopped sending frames."


def test_stream_that_changes_size_is_not_stretched(playback, wait_until, server):
    playback.open_stream(f"http://{server.host}/live")
    wait_until(lambda: playback.frame)
    assert playback.frame.image.size == (128, 64)
    server.is_rotated = True
    wait_until(lambda: playback.frame.image.size == (64, 128))
    assert decode_frame_index(np.rot90(playback.frame.image.pixels, -1)) <= server.sent_frame_count
