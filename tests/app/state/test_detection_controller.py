"""Detection in the window: results, thresholds, prefetching, and switching or downloading models."""

import hashlib
import json
import threading
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
from PIL import Image
from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QGuiApplication
from PySide6.QtTest import QTest

from model.inference.catalog import CATALOG
from model.inference.config import DetectorConfig
from model.inference.yolo_detector import YoloDetector
from tests.support.window_driver import LEFT_BUTTON, NO_MODIFIER


def get_class_names(driver):
    return [caption.rpartition(" ")[0] for caption in driver.captions]


def test_each_image_shows_reference_detections(driver, photos_root, tiny_config, shared):
    expected = json.loads((shared / "reference/yolov3-tiny/expected.json").read_text())
    driver.launch(photos_root, tiny_config)
    for image, boxes in sorted(expected.items()):
        scene_boxes = driver.workspace.overlay.scene.boxes
        assert driver.workspace.display.image_id == image
        assert scene_boxes.class_ids.tolist() == [box["class_id"] for box in boxes]
        assert scene_boxes.xyxy.ravel() == pytest.approx(
            [edge for box in boxes for edge in box["xyxy"]], abs=0.5
        )
        assert driver.window.get_panel("labels").boxes.row_count == len(boxes)
        driver.press_keys("D")
        driver.wait_until_idle()


def test_thresholds_and_class_visibility_need_no_inference(driver, photos_root, tiny_config, monkeypatch):
    for path in sorted(photos_root.iterdir())[1:]:
        path.unlink()
    window = driver.launch(photos_root, tiny_config)
    monkeypatch.delattr(YoloDetector, "detect_candidates")
    assert window.get_panel("labels").class_counts_label.text() == "chair 4 · tv 1 · dining table 1"

    slider = window.model_bar.confidence.slider
    QTest.mouseClick(slider, LEFT_BUTTON, NO_MODIFIER, QPoint(int(slider.width() * 0.55), 8))
    assert driver.captions == ["tv 0.93", "chair 0.65"]
    QTest.keyClick(window.model_bar.nms_iou.slider, Qt.Key.Key_End)
    assert get_class_names(driver).count("tv") > 1

    driver.wait_until_idle()
    classes = window.get_panel("labels").classes
    row = [entry.name for entry in classes.rows].index("tv")
    QTest.mouseClick(
        classes.viewport(), LEFT_BUTTON, NO_MODIFIER, classes.get_visibility_button_rect(row).center()
    )
    assert set(get_class_names(driver)) == {"chair"}
    assert not driver.notification_text


def test_neighbor_images_are_detected_in_advance(driver, photos_root, tiny_config):
    driver.launch(photos_root, tiny_config)
    workspace = driver.workspace
    get_neighbors = workspace.navigator.get_neighbor_images
    driver.wait_until(
        lambda: (
            get_neighbors()
            and all(workspace.detection.get_predictions(image) is not None for image in get_neighbors())
        )
    )
    QTest.keyClick(driver.canvas, Qt.Key.Key_D)
    assert get_class_names(driver) == ["potted plant", "book", "book", "book", "book"]


def test_model_and_input_size_can_be_switched_and_persist(driver, photos_root, tiny_config, shared):
    model_bar = driver.launch(photos_root, tiny_config).model_bar
    captions_at_416 = driver.captions
    driver.select_combo_item(model_bar.size_combo, "320")
    driver.wait_until_idle()
    assert driver.captions
    assert driver.captions != captions_at_416
    driver.select_combo_item(model_bar.model_combo, "No model")
    assert driver.captions == []
    driver.stub_file_dialogs(shared / "models/yolo-fastest-1.1-xl.weights")
    driver.select_combo_item(model_bar.model_combo, "Open model")
    driver.wait_until_idle()
    expected_captions = driver.captions
    assert expected_captions
    driver.window.close()
    driver.launch(photos_root)
    driver.wait_until(lambda: driver.captions == expected_captions)


def test_invalid_model_shows_error_and_navigation_continues(driver, pets_root, tmp_path):
    (tmp_path / "page.weights").write_text("<!DOCTYPE html><html></html>")
    driver.launch(pets_root, DetectorConfig(str(tmp_path / "page.weights")))
    assert "page.weights" in driver.notification_text
    driver.press_keys("D")
    assert driver.captions == ["dog"]


def test_model_is_downloaded_only_on_request(driver, photos_root, shared, monkeypatch, tmp_path):
    requests = []

    class MirrorHandler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            requests.append(self.path)

    monkeypatch.setenv("BOXWRIGHT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), partial(MirrorHandler, directory=shared / "models")) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        entry = CATALOG["yolov3-tiny"]
        url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setitem(CATALOG, entry.name, replace(entry, urls=(f"{url}/absent",)))
        driver.launch(photos_root, DetectorConfig(entry.name))
        assert requests == []
        driver.click_button("Download (35 MB)")
        driver.wait_until_idle()
        assert "could not be downloaded" in driver.notification_text

        monkeypatch.setitem(CATALOG, entry.name, replace(entry, urls=(f"{url}/yolov3-tiny.weights",)))
        driver.select_combo_item(driver.window.model_bar.model_combo, entry.title)
        driver.wait_until_idle()
        driver.click_button("Download")
        driver.wait_until_idle()
        server.shutdown()
    assert get_class_names(driver)[:2] == ["tv", "chair"]
    assert hashlib.sha256(entry.path.read_bytes()).hexdigest() == entry.sha256


def test_annotated_image_is_saved_and_copied_but_never_overwrites_source(
    driver, photos_root, tiny_config, tmp_path
):
    original = photos_root / "000000000139.jpg"
    before = original.read_bytes()
    driver.launch(photos_root, tiny_config)
    driver.stub_file_dialogs(tmp_path / "drawn.png")
    driver.press_keys("Ctrl+Shift+S", "Ctrl+Shift+C")
    driver.wait_until_idle()
    changed_mask = (np.asarray(Image.open(tmp_path / "drawn.png")) != np.asarray(Image.open(original))).any(
        axis=2
    )
    assert changed_mask[257, 20:90].all()
    assert not changed_mask[:100].any()
    assert QGuiApplication.clipboard().image().size().toTuple() == (416, 416)
    QGuiApplication.clipboard().clear()

    driver.stub_file_dialogs(original)
    driver.press_keys("Ctrl+Shift+S")
    driver.wait_until_idle()
    assert original.read_bytes() == before


def test_previous_model_is_restored_after_load_failure(driver, photos_root, tiny_config, tmp_path):
    (tmp_path / "short.weights").write_bytes(bytes(100))
    window = driver.launch(photos_root, tiny_config)
    before = driver.captions
    driver.stub_file_dialogs(tmp_path / "short.weights")
    driver.press_keys("Ctrl+Shift+O")
    driver.wait_until_idle()
    assert "short.weights" in driver.notification_text
    assert (driver.captions, window.model_bar.model_combo.currentText()) == (before, "yolov3-tiny.weights")


def test_hiding_boxes_shows_prompt_to_restore_them(driver, pets_root):
    driver.launch(pets_root)
    driver.press_keys("H")
    assert driver.get_canvas_color(20, 50) == "#804020"
    driver.click_button("Show them")
    assert driver.get_canvas_color(20, 50) != "#804020"
