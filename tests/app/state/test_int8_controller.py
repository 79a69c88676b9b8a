"""INT8 in the window: calibration, activation, rejection and cancellation."""

import shutil
import threading
from dataclasses import replace

import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest

from app.settings import Settings
from app.state.detection import int8
from app.state.display.playback import VideoFrame, VideoSource
from model.images import read_image
from model.inference.config import DetectorConfig
from model.inference.quantization import agreement, calibration, policy
from model.inference.yolo_detector import YoloDetector


@pytest.fixture
def small_config(tiny_config, monkeypatch):
    """A small input size for speed, with the lower INT8 thresholds that it needs, and no calibration."""
    monkeypatch.setattr(agreement, "MIN_AGREEMENT", 0.5)
    monkeypatch.setattr(agreement, "MAX_MAP_LOSS", 0.1)
    monkeypatch.setattr(policy, "_read_bundled", lambda model: None)
    return replace(tiny_config, precision="auto", input_size=256)


@pytest.fixture
def calibration_root(shared, tmp_path):
    (tmp_path / "many").mkdir()
    for path in sorted((shared / "data/coco128/images/val").iterdir())[:24]:
        shutil.copyfile(path, tmp_path / "many" / path.name)
    return tmp_path / "many"


@pytest.fixture
def calibration_gate(monkeypatch):
    """An event that blocks calibration until it is set."""
    can_proceed = threading.Event()
    collect_statistics = calibration.collect_activation_statistics
    monkeypatch.setattr(
        calibration,
        "collect_activation_statistics",
        lambda *args: can_proceed.wait(30) and collect_statistics(*args),
    )
    yield can_proceed
    can_proceed.set()


def toggle_int8(driver):
    check_box = driver.window.model_bar.int8_checkbox
    QTest.mouseClick(check_box, Qt.MouseButton.LeftButton, pos=QPoint(6, check_box.height() // 2))


def test_int8_activates_after_calibration_and_persists(
    driver, calibration_root, small_config, calibration_gate, monkeypatch
):
    used_precisions = []
    detect_candidates = YoloDetector.detect_candidates
    monkeypatch.setattr(
        YoloDetector,
        "detect_candidates",
        lambda self, *args: used_precisions.append(self.info.precision) or detect_candidates(self, *args),
    )
    Settings(is_int8_enabled=False).save()
    driver.launch(calibration_root, small_config)
    detection = driver.workspace.detection
    toggle_int8(driver)
    driver.press_keys("D", "D", "D", "D")
    driver.wait_until(lambda: detection.get_predictions(driver.workspace.display.display_image) is not None)
    assert "int8" not in used_precisions
    assert [job.title for job in driver.workspace.jobs.running_jobs] == ["Calibrating INT8"]
    calibration_gate.set()
    driver.wait_until_idle()
    driver.press_keys("D", "D", "D", "D")
    driver.wait_until_idle()
    assert used_precisions[-1] == detection.precision == "int8"
    assert driver.window.status_bar.latency_label.text().endswith("CPU int8")
    assert detection.config == small_config  # Training and exporting start from this.

    driver.window.close()
    driver.launch(calibration_root)
    driver.wait_until(lambda: driver.workspace.detection.precision == "int8")
    assert driver.window.model_bar.int8_checkbox.isChecked()
    toggle_int8(driver)
    driver.wait_until_idle()
    assert "int8" not in (used_precisions[-1], driver.workspace.detection.precision)
    assert driver.captions


def test_new_dataset_is_recalibrated_and_rejection_is_reported(
    driver, calibration_root, photos_root, small_config
):
    driver.launch(calibration_root, replace(small_config, precision="int8"))
    driver.wait_until(lambda: driver.workspace.detection.precision == "int8")
    driver.workspace.open_location(str(photos_root))
    driver.wait_until(lambda: "takes 16 different images" in driver.notification_text)
    driver.wait_until_idle()
    assert driver.window.model_bar.int8_checkbox.text() == "INT8 (not in use)"
    assert driver.workspace.detection.precision != "int8"
    assert driver.captions


def test_cancelling_calibration_keeps_floating_point(
    driver, calibration_root, small_config, calibration_gate
):
    Settings(is_int8_enabled=False).save()
    driver.launch(calibration_root, small_config)
    toggle_int8(driver)
    driver.wait_until(lambda: driver.workspace.detection.info is not None)
    driver.workspace.jobs.running_jobs[0].cancel()
    calibration_gate.set()
    driver.wait_until(lambda: not any("INT8" in thread.name for thread in threading.enumerate()))
    driver.wait_until_idle()
    assert driver.window.model_bar.int8_checkbox.text() == "INT8 (not in use)"
    assert driver.workspace.detection.precision != "int8"


def test_starter_loads_in_int8_until_unchecked(driver, photos_root):
    driver.launch(photos_root, DetectorConfig())
    detection = driver.workspace.detection
    assert driver.window.status_bar.latency_label.text().endswith("CPU int8")
    toggle_int8(driver)
    driver.wait_until_idle()
    assert detection.precision in ("bf16", "fp32")
    assert not detection.config.allow_int8  # Evaluation and auto-labeling start from this.
    assert driver.captions


def test_live_source_is_calibrated_on_incoming_frames(driver, shared, small_config, monkeypatch):
    monkeypatch.setattr(int8, "FRAME_INTERVAL_SECONDS", 0)
    driver.launch(model=replace(small_config, precision="int8"))
    playback = driver.workspace.playback
    playback.source = VideoSource("camera", "Camera")
    paths = iter(sorted((shared / "data/coco128/images/val").iterdir()))
    while driver.workspace.detection.precision != "int8":
        frame = VideoFrame(read_image(next(paths)), 0, 0)
        playback.frame_ready.emit(frame)
        driver.wait_until(lambda frame=frame: driver.workspace.display.frame is frame)
        driver.wait_until(
            lambda: all("Calibrating" not in job.title for job in driver.workspace.jobs.running_jobs)
        )
    assert len(list(paths)) == 128 - 1 - int8.CALIBRATION_FRAME_COUNT
