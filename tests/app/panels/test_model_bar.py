"""ONNX models, detection options and model export in the window."""

from dataclasses import replace

import onnx
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from app.panels.onnx_options_dialog import OnnxOptionsDialog
from model.inference.config import DetectorConfig
from tests.support.onnx_models import CELL_COUNT, create_dense_rows, write_onnx_model
from tests.support.small_models import write_small_model
from tests.support.window_driver import LEFT_BUTTON

NAMES = {"names": "{0: 'cat', 1: 'dog'}"}


def get_scores(driver):
    workspace = driver.workspace
    return workspace.detection.get_predictions(workspace.display.display_image).scores.round(2).tolist()


def click_option(driver, text):
    button = driver.window.model_bar.options_button
    button.menu().popup(button.mapToGlobal(button.rect().bottomLeft()))
    driver.click_menu_item(text)


def test_controls_that_a_detr_cannot_serve_are_disabled(driver, pets_root, tmp_path):
    outputs = {"dets": [[0.5, 0.5, 0.2, 0.2]] * 2, "labels": [[2, -9], [1, -9]]}
    window = driver.launch(pets_root)
    driver.workspace.open_location(str(write_onnx_model(tmp_path / "a.onnx", outputs, metadata=NAMES)))
    driver.wait_until_idle()
    assert get_scores(driver) == [0.88, 0.73]
    bar = window.model_bar
    assert not bar.nms_iou.isEnabled()
    assert "needs no NMS" in bar.nms_iou.slider.toolTip()
    assert not bar.int8_checkbox.isEnabled()
    assert not bar.class_thresholds_action.isEnabled()
    assert [bar.size_combo.itemText(index) for index in range(3)] == ["64", "", "2 tiles"]
    assert not window.commands["export_darknet"].isEnabled()
    click_option(driver, "Class-agnostic NMS")
    assert get_scores(driver) == [0.88]
    assert bar.nms_iou.isEnabled()


def test_ambiguous_model_offers_its_layouts(driver, pets_root, tmp_path):
    rows = create_dense_rows(100, (24, 32, 16, 16, 0.8, 0, 1))
    driver.launch(pets_root, DetectorConfig(str(write_onnx_model(tmp_path / "a.onnx", {"output": rows}))))
    assert "ambiguous" in driver.notification_text
    driver.click_button("Run as yolov5")
    driver.wait_until_idle()
    assert get_scores(driver) == [0.8]
    assert driver.workspace.settings.onnx_layout == "yolov5"


def test_class_thresholds_apply_until_the_slider_moves(driver, pets_root, tmp_path):
    rows = create_dense_rows(CELL_COUNT, (24, 32, 8, 8, 0.5, 0), (48, 32, 8, 8, 0, 0.2))
    path = write_onnx_model(tmp_path / "a.onnx", {"output0": rows.T}, metadata=NAMES)
    window = driver.launch(pets_root, DetectorConfig(str(path)))
    detection = driver.workspace.detection
    detection.info = replace(detection.info, class_thresholds=(0.6, 0.1))
    detection.model_changed.emit()
    assert "cat 0.60, dog 0.10" in window.model_bar.class_thresholds_action.toolTip()
    click_option(driver, "Per-class")
    assert get_scores(driver) == [0.2]
    QTest.keyClick(window.model_bar.confidence.slider, Qt.Key.Key_Right)
    assert get_scores(driver) == [0.5]


def test_custom_onnx_export_applies_the_dialog_options(driver, tmp_path):
    window = driver.launch(model=DetectorConfig(str(write_small_model(tmp_path / "model"))))
    driver.stub_file_dialogs(tmp_path / "a.onnx")
    window.commands["export_custom_onnx"].trigger()
    dialog = QApplication.activeModalWidget()
    assert isinstance(dialog, OnnxOptionsDialog)
    for button in (dialog.nms_button, dialog.fixed_shape_checkbox):
        QTest.mouseClick(button, LEFT_BUTTON)
    driver.click_button("Export…")
    driver.wait_until_idle()
    dimensions = onnx.load(tmp_path / "a.onnx").graph.output[0].type.tensor_type.shape.dim
    assert [dimension.dim_value for dimension in dimensions] == [1, 300, 6]
