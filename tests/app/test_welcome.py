"""The first launch, using only the files that ship with Boxwright."""

import threading
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
from PySide6.QtWidgets import QApplication

import resources
from app.samples import get_samples_directory
from app.settings import Settings
from model.files import compute_file_sha256
from model.inference.catalog import CATALOG
from model.network.checkpoint import read_metadata
from model.video import VideoWriter
from tests.support.train_panel_driver import start_training, wait_for_training


@pytest.fixture
def window(driver):
    Settings().save()
    window = driver.launch()
    driver.wait_until(lambda: driver.workspace.detection.info)
    driver.wait_until_idle()
    return window


def get_class_names(driver):
    return [caption.split()[0] for caption in driver.captions]


def test_label_train_and_evaluate_on_samples(driver, window, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    bundled_paths = sorted((resources.RESOURCE_DIRECTORY / "samples").iterdir())
    assert (driver.workspace.navigator.current_image_id, get_class_names(driver)) == (
        "astronaut.jpg",
        ["person"],
    )
    driver.press_keys("Shift+Return", "Space")
    driver.wait_until_idle()
    assert get_class_names(driver) == [], "the dataset's only class is person"
    driver.press_keys("O")
    assert get_class_names(driver) == ["cat"]
    driver.press_keys("Shift+Return")
    driver.click_button("Add the class")
    driver.press_keys("O", "Space")
    driver.wait_until_idle()
    assert driver.workspace.navigator.current_image_id == "collage.jpg"
    assert len(driver.captions) > 1
    assert set(get_class_names(driver)) <= {"person", "cat"}
    driver.press_keys("D")
    driver.wait_until_idle()
    assert "person" in get_class_names(driver)
    driver.press_keys("W")
    driver.drag_on_canvas((2, 60), (335, 508))
    driver.press_keys("Ctrl+E")
    driver.type_in_popup("person")
    driver.wait_until_idle()
    assert (get_samples_directory() / "classes.txt").read_text().split() == ["person", "cat"]
    drawn_row = [float(token) for token in (get_samples_directory() / "photographer.txt").read_text().split()]
    assert drawn_row == pytest.approx([0, 168.5 / 512, 284 / 512, 333 / 512, 448 / 512], abs=0.005)
    assert sorted((resources.RESOURCE_DIRECTORY / "samples").iterdir()) == bundled_paths

    driver.open_panel("train")
    driver.wait_until_idle()
    run_state = start_training(driver, window.get_panel("train"), 4)
    wait_for_training(driver, run_state)
    metadata = read_metadata(run_state.checkpoint_path)
    assert (metadata.classes, metadata.training.base_model) == (("person", "cat"), "Starter")
    assert metadata.training.scores.best_threshold <= 0.3

    driver.select_combo_item(window.model_bar.model_combo, "Starter")
    driver.wait_until_idle()
    driver.open_panel("evaluate")
    driver.click_button("Evaluate")
    driver.wait_until_idle()
    assert window.get_panel("evaluate").controller.result.primary_evaluation.metrics.map50 == pytest.approx(1)


def test_welcome_actions_work_and_samples_are_not_reopened(driver, window, pets_root):
    driver.click_button("Start the camera")
    assert QApplication.activePopupWidget() is window.camera_menu
    window.camera_menu.close()
    driver.activate_window()
    window.commands["open_samples"].trigger()
    driver.wait_until_idle()
    driver.stub_file_dialogs(pets_root)
    driver.click_button("Open a folder")
    driver.wait_until_idle()
    assert (driver.workspace.navigator.current_image_id, driver.notification_text) == ("a.png", "")
    window.close()
    assert driver.launch().placeholder.isVisible()


def test_welcome_action_downloads_and_loads_larger_model(driver, shared, monkeypatch, tmp_path, request):
    class MirrorHandler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            pass

    monkeypatch.setenv("BOXWRIGHT_CACHE", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), partial(MirrorHandler, directory=shared / "models")) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        # YOLOv3-tiny substitutes for YOLOv3, whose weights are not in the shared directory.
        url = f"http://127.0.0.1:{server.server_port}/yolov3-tiny.weights"
        entry = replace(CATALOG["yolov3-tiny"], urls=(url,))
        for name in ("yolov3", "yolov3-tiny"):
            monkeypatch.setitem(CATALOG, name, entry)
        request.getfixturevalue("window")
        driver.click_button("Get 80-class YOLOv3 (35 MB)")
        driver.wait_until(lambda: (info := driver.workspace.detection.info) and len(info.classes) == 80)
        server.shutdown()
    assert compute_file_sha256(entry.path) == entry.sha256


def test_extracted_frames_are_not_added_to_samples(driver, window, tmp_path):
    with VideoWriter(tmp_path / "clip.mp4", 2, (64, 48)) as writer:
        for gray in (40, 120, 200):
            writer.write(np.full((48, 64, 3), gray, np.uint8))
    driver.stub_file_dialogs(tmp_path / "clip.mp4")
    driver.press_keys("Ctrl+O")
    driver.wait_until(lambda: driver.workspace.display.frame)
    before = sorted(get_samples_directory().iterdir())
    (frames_directory := tmp_path / "frames").mkdir()
    driver.stub_file_dialogs(frames_directory)
    driver.click_button("Frames")
    driver.click_button("Extract")
    driver.wait_until(lambda: "Added 3 frames" in driver.notification_text)
    assert (len(list(frames_directory.glob("*.jpg"))), sorted(get_samples_directory().iterdir())) == (
        3,
        before,
    )
