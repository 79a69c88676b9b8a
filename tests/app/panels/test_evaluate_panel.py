"""The Evaluate panel: metrics, charts, error browsing, incremental updates, comparison and export."""

import csv
import json
import threading
from dataclasses import replace
from functools import partial
from xml.etree import ElementTree

import pytest
from PIL import Image
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest

from model.boxes import Boxes
from model.evaluation import batch_prediction
from model.inference.config import DetectorConfig
from tests.support.fake_detector import FakeDetector
from tests.support.window_driver import LEFT_BUTTON, NO_MODIFIER

CAT_IN_A = [20, 20, 80, 80]
DOG_IN_A = [130, 30, 170, 70]
DOG_IN_B = [50, 25, 150, 75]
FALSE_POSITIVE_IN_B = [5, 5, 30, 30]


class PetsDetector(FakeDetector):
    """A replacement for `load_detector` that identifies the pets images by their red channel.

    The source "flawed" predicts one dog as a cat and adds a false positive; "renamed" calls dogs "puppy".
    """

    total_call_count = 0
    can_proceed = threading.Event()

    def __init__(self, config, progress=None, throughput_mode=False):
        classes = ("cat", "puppy") if config.source == "renamed" else ("cat", "dog")
        super().__init__(classes, self._predict_pets, name=config.source)

    def _predict_pets(self, image):
        PetsDetector.total_call_count += 1
        assert self.can_proceed.wait(10)
        is_flawed = self.info.name == "flawed"
        if image.pixels[0, 0, 0] == 0x80:
            return Boxes.from_arrays([CAT_IN_A, DOG_IN_A], [0, 0 if is_flawed else 1], [0.8, 0.9])
        return Boxes.from_arrays([DOG_IN_B, FALSE_POSITIVE_IN_B], 1, [0.6, 0.3])[: 2 if is_flawed else 1]


@pytest.fixture
def open_panel(driver, pets_root, monkeypatch, tmp_path):
    def launch(source="flawed"):
        window = driver.launch(pets_root)
        detection = window.workspace.detection
        detection.config = DetectorConfig(source)
        monkeypatch.setattr(detection, "request_detections", lambda views: None)
        monkeypatch.setattr(detection, "get_predictions", lambda view: Boxes.from_arrays())
        detection.info = PetsDetector(detection.config).info
        driver.open_panel("evaluate")
        return window.get_panel("evaluate")

    monkeypatch.setenv("BOXWRIGHT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(batch_prediction, "load_detector", PetsDetector)
    PetsDetector.total_call_count = 0
    PetsDetector.can_proceed.set()
    return launch


@pytest.fixture
def panel(driver, open_panel):
    return run_evaluation(driver, open_panel())


def run_evaluation(driver, panel):
    QTest.mouseClick(panel.run_bar.button, LEFT_BUTTON)
    driver.wait_until_idle()
    return panel


def get_table_cells(view):
    model = view.model()
    return [
        [model.index(row, index).data() for index in range(model.columnCount())]
        for row in range(model.rowCount())
    ]


def click_cell(view, row):
    QTest.mouseClick(
        view.viewport(), LEFT_BUTTON, NO_MODIFIER, view.visualRect(view.model().index(row, 0)).center()
    )


def get_tile_texts(driver, panel):
    driver.process_events_for(0.02)
    gallery = panel.errors.gallery
    assert gallery.isVisible()
    return [
        (gallery.get_tile(index).title, gallery.get_tile(index).note) for index in range(gallery.tile_count)
    ]


def click_tile(driver, panel, index):
    gallery = panel.errors.gallery
    QTest.mouseClick(gallery.viewport(), LEFT_BUTTON, NO_MODIFIER, gallery.get_tile_rect(index).center())
    driver.wait_until_idle()


def export_to(driver, panel, entry, path):
    driver.stub_file_dialogs(path)
    panel.export_menu.popup(panel.mapToGlobal(QPoint()))
    driver.click_menu_item(entry)
    driver.wait_until_idle()
    return path


def test_real_model_is_evaluated_and_panel_fits_window(driver, shared, tiny_config, tmp_path):
    root = tmp_path / "few"
    for subdirectory in ("images", "labels"):
        (root / subdirectory / "val").mkdir(parents=True)
        for path in sorted((shared / f"data/coco128/{subdirectory}/val").iterdir())[:8]:
            (root / subdirectory / "val" / path.name).write_bytes(path.read_bytes())
    (root / "classes.txt").write_bytes((shared / "models/coco.names").read_bytes())
    window = driver.launch(root, tiny_config)
    driver.open_panel("evaluate")
    panel = run_evaluation(driver, window.get_panel("evaluate"))
    assert panel.header.description_label.text() == "YOLOv3-tiny · val split · 8 images · 416 px · CPU fp32"
    driver.click_tab(panel.tabs, "Summary")
    driver.wait_until(lambda: len(get_table_cells(panel.summary.table)) == 14)
    assert (
        dict(get_table_cells(panel.summary.table))["COCO AP, IoU 0.50"]
        == panel.header.map50.value_label.text()
        != "0.0"
    )
    low, high = map(float, panel.header.map50.interval_label.text().split(" to "))
    assert low < float(panel.header.map50.value_label.text()) < high
    assert panel.minimumSizeHint().width() <= 360
    assert window.height() <= 740


def test_error_tile_selects_box_and_edit_updates_metrics_without_inference(driver, panel, pets_root):
    # The cat's true positive ranks second of two (AP 50); one of two dogs ranks first (AP 50.5).
    assert panel.header.map50.value_label.text() == "50.2"
    assert (
        panel.header.description_label.text()
        == "flawed · all splits · 2 images · 64 px · CPU fp32 · 1 left out"
    )
    driver.click_tab(panel.tabs, "Errors")
    assert get_tile_texts(driver, panel) == [
        ("cat 0.90", "label: dog"),
        ("dog 0.30", "False positive"),
        ("dog", "False negative"),
    ]
    driver.wait_until(lambda: len([crop for crop in panel.errors.gallery.crop_cache.values() if crop]) == 3)

    click_tile(driver, panel, 1)
    assert driver.workspace.display.image_id == "b.png"
    assert driver.workspace.overlay.selected_boxes.xyxy.tolist() == [FALSE_POSITIVE_IN_B]
    assert driver.captions == ["dog · detected", "dog 0.60 · true positive", "dog 0.30 · false positive"]

    driver.click_button("Wrong class")
    assert len(get_tile_texts(driver, panel)) == 1
    click_tile(driver, panel, 0)
    assert driver.captions == [
        "cat · detected",
        "dog · false negative",
        "cat 0.90 · wrong class",
        "cat 0.80 · true positive",
    ]
    driver.press_keys("Return")
    driver.wait_until_idle()
    assert [line[0] for line in (pets_root / "a.txt").read_text().splitlines()] == ["0", "0"]
    assert (
        panel.header.map50.value_label.text(),
        get_tile_texts(driver, panel),
        PetsDetector.total_call_count,
    ) == ("100.0", [], 2)
    driver.press_keys("Ctrl+Z")
    driver.wait_until_idle()
    assert panel.header.map50.value_label.text() == "50.2"


def test_curve_operating_point_is_synchronized_with_slider(driver, panel):
    chart = panel.curves.precision_recall
    slider = driver.window.model_bar.confidence.slider
    assert chart.hover_text == "At 0.25 · Precision 50.0 · Recall 66.7"
    start, end = (QPoint(*map(round, chart.map_to_widget(chart.plot.lines[0])[step])) for step in (250, 700))
    QTest.mouseMove(chart, end)
    assert chart.hover_text.endswith("Precision 50.0 · Recall 33.3")
    assert slider.value() == 25
    QTest.mousePress(chart, LEFT_BUTTON, NO_MODIFIER, start)
    QTest.mouseMove(chart, end)
    QTest.mouseRelease(chart, LEFT_BUTTON, NO_MODIFIER, end)
    assert 60 < slider.value() <= 80

    QTest.keyClick(slider, Qt.Key.Key_Home)
    driver.wait_until_idle()
    assert chart.hover_text.startswith("At 0.01")
    driver.click_button("Use best threshold")
    driver.wait_until_idle()
    assert chart.hover_text == "At 0.45 · Precision 66.7 · Recall 66.7"
    assert (slider.value(), panel.header.map50.value_label.text()) == (45, "50.2")


def test_higher_iou_threshold_reports_localization_error(driver, panel):
    driver.drag_on_canvas((50, 50), (60, 50))
    driver.select_combo_item(panel.iou_combo, "IoU 0.90")
    driver.click_tab(panel.tabs, "Errors")
    assert ("cat 0.80", "Localization error") in get_tile_texts(driver, panel)
    driver.select_combo_item(panel.iou_combo, "IoU 0.50")
    assert ("cat 0.80", "Localization error") not in get_tile_texts(driver, panel)


def test_class_table_sorts_and_rows_and_matrix_cells_filter_errors(driver, panel):
    driver.click_tab(panel.tabs, "Classes")
    table = panel.classes.table
    assert get_table_cells(table) == [
        ["cat", "1", "50.0", "50.0", "50.0", "100.0"],
        ["dog", "2", "50.5", "50.5", "50.0", "50.0"],
    ]
    header = table.horizontalHeader()
    for _ in range(2):
        QTest.mouseClick(
            header.viewport(), LEFT_BUTTON, NO_MODIFIER, QPoint(header.sectionViewportPosition(1) + 20, 8)
        )
    assert [row[0] for row in get_table_cells(table)] == ["dog", "cat"]
    click_cell(table, 0)
    assert get_tile_texts(driver, panel) == [("dog 0.30", "False positive"), ("dog", "False negative")]
    assert panel.class_combo.currentText() == "dog"

    driver.click_tab(panel.tabs, "Matrix")
    chart = panel.matrix.chart
    assert chart.plot.counts.tolist() == [[1, 0, 0], [1, 1, 0], [0, 1, 0]]
    QTest.mouseClick(chart, LEFT_BUTTON, NO_MODIFIER, chart.get_cell_rect(1, 0).center())
    assert get_tile_texts(driver, panel) == [("cat 0.90", "label: dog")]
    assert panel.errors.heading.text().startswith("dog predicted as cat: 1 box")


def test_keyboard_navigates_from_curve_to_box(driver, panel):
    panel.curves.precision_recall.setFocus()
    driver.press_keys("Right")
    assert driver.workspace.detection.score_threshold == 0.26
    driver.click_tab(panel.tabs, "Matrix")
    panel.matrix.chart.setFocus()
    driver.press_keys("Up", "Right", "Return")
    assert get_tile_texts(driver, panel) == [("dog 0.30", "False positive")]
    panel.errors.gallery.setFocus()
    driver.press_keys("Right", "Return")
    driver.wait_until_idle()
    assert driver.workspace.overlay.selected_boxes.xyxy.tolist() == [FALSE_POSITIVE_IN_B]


def test_edits_in_another_tab_update_metrics(driver, panel):
    driver.open_panel("labels")
    assert driver.captions == ["cat", "dog"]
    driver.workspace.session.apply_edit_in_background(
        "Deleting", lambda editor, progress: editor.delete_class(0, progress)
    )
    driver.wait_until_idle()
    driver.press_keys("D", "D", "N")
    driver.open_panel("evaluate")
    driver.wait_until_idle()
    assert panel.header.map50.value_label.text() == "50.5"
    assert panel.header.warning_label.text().startswith("More images have labels now")
    run_evaluation(driver, panel)
    assert "3 images" in panel.header.description_label.text()
    assert (panel.header.warning_label.isVisible(), PetsDetector.total_call_count) == (False, 3)


def test_image_without_remaining_labels_is_excluded(driver, panel):
    driver.press_keys("D", "Tab", "Del")
    driver.wait_until_idle()
    assert "1 image ·" in panel.header.description_label.text()
    driver.click_tab(panel.tabs, "Errors")
    assert get_tile_texts(driver, panel) == [("cat 0.90", "label: dog"), ("dog", "False negative")]


def test_unmatched_class_is_reported_and_can_be_mapped(driver, open_panel):
    panel = run_evaluation(driver, open_panel("renamed"))
    assert (panel.header.warning_label.text(), panel.header.map50.value_label.text()) == (
        "The model does not know dog.",
        "50.0",
    )
    driver.click_button("Match classes")
    assert get_table_cells(panel.class_mapping_dialog.table) == [["dog", "Choose…"], ["cat", "cat"]]
    click_cell(panel.class_mapping_dialog.table, 0)
    driver.type_in_popup("pup")
    driver.wait_until_idle()
    assert get_table_cells(panel.class_mapping_dialog.table)[0] == ["dog", "puppy"]
    assert (panel.header.map50.value_label.text(), PetsDetector.total_call_count) == ("100.0", 2)


def test_two_models_are_compared_and_swapped(driver, open_panel, tmp_path):
    panel = open_panel()
    driver.stub_file_dialogs("perfect")
    driver.select_combo_item(panel.run_bar.baseline_combo, "vs a model file")
    run_evaluation(driver, panel)
    driver.wait_until(lambda: panel.controller.extended_metrics)
    assert (
        panel.header.comparison_label.text()
        == "49.8 mAP50:95 behind perfect at 64 px.\nNot significant at 95 %."
    )
    assert get_table_cells(panel.header.comparison_table) == [
        ["flawed", "50.2", "50.2", "66.7", "66.7"],
        ["perfect", "100.0", "100.0", "100.0", "100.0"],
    ]
    assert [line.name for line in panel.curves.precision_recall.plot.lines] == ["flawed", "perfect"]
    assert panel.curves.by_confidence.hover_text.startswith("At 0.25 · F1 57.1 · F1 of perfect 100.0")
    driver.click_tab(panel.tabs, "Classes")
    assert get_table_cells(panel.classes.table)[0] == ["cat", "1", "50.0", "100.0", "-50.0"]
    driver.click_tab(panel.tabs, "Errors")
    driver.click_button("Images where")
    assert get_tile_texts(driver, panel) == [("2 errors", "other model: 0"), ("1 error", "other model: 0")]
    click_tile(driver, panel, 1)
    driver.click_button("Swap")
    assert (driver.workspace.display.image_id, driver.captions) == (
        "b.png",
        ["dog · detected", "dog 0.60 · true positive"],
    )
    assert panel.run_bar.baseline_combo.currentText() == "vs flawed"
    run_evaluation(driver, panel)
    assert [evaluation.name for evaluation in panel.controller.result.evaluations] == ["perfect", "flawed"]
    driver.click_button("Swap")
    assert panel.run_bar.baseline_combo.currentText() == "vs perfect"
    assert "a.png,2,0" in export_to(driver, panel, "Disagreements", tmp_path / "d.csv").read_text()


def test_curves_use_the_class_colors_of_the_canvas(driver, panel):
    driver.workspace.session.apply_edit("Change color", lambda editor: editor.set_class_color(1, "#123456"))
    driver.click_tab(panel.tabs, "Classes")
    driver.click_tab(panel.tabs, "Curves")
    colors = {line.name: line.color for line in panel.curves.precision_recall.plot.lines}
    assert (colors["cat"], colors["dog"]) == (driver.workspace.overlay.scene.class_colors[0], "#123456")


def test_model_still_matches_a_renamed_class(driver, panel):
    driver.workspace.session.apply_edit_in_background("", lambda editor, _: editor.rename_class(1, "hound"))
    driver.wait_until(lambda: panel.controller.result.primary_evaluation.classes == ("cat", "hound"))
    assert (panel.header.map50.value_label.text(), panel.header.warning_label.text()) == ("50.2", "")


def test_class_mapping_survives_class_rename(driver, open_panel):
    panel = run_evaluation(driver, open_panel("renamed"))
    panel.controller.set_class_mapping({"puppy": "dog"})
    driver.wait_until_idle()
    driver.workspace.session.apply_edit_in_background("", lambda editor, _: editor.rename_class(1, "hound"))
    driver.wait_until(lambda: panel.controller.result.primary_evaluation.classes == ("cat", "hound"))
    driver.process_events_for(0.05)
    driver.wait_until_idle()
    assert panel.header.map50.value_label.text() == "100.0"
    driver.workspace.session.undo()
    driver.wait_until(lambda: panel.controller.result.primary_evaluation.classes == ("cat", "dog"))
    driver.process_events_for(0.05)
    driver.wait_until_idle()
    assert (panel.header.map50.value_label.text(), panel.controller.class_mapping) == (
        "100.0",
        {"puppy": "dog"},
    )


def test_image_changed_on_disk_is_excluded_until_next_run(driver, panel, pets_root):
    Image.new("RGB", (200, 100), "white").save(pets_root / "b.png")
    driver.press_keys("D")
    driver.wait_until(lambda: driver.workspace.display.display_image.decoded.pixels[0, 0, 0] == 255)
    assert driver.captions == ["dog"]
    driver.wait_until(
        lambda: panel.header.warning_label.text().startswith("1 image changed on disk. Evaluate again")
    )
    driver.click_tab(panel.tabs, "Errors")
    assert get_tile_texts(driver, panel) == [("cat 0.90", "label: dog"), ("dog", "False negative")]
    run_evaluation(driver, panel)
    assert (panel.header.warning_label.isVisible(), driver.captions[0]) == (False, "dog · detected")


def test_metrics_update_after_external_label_change(driver, panel, pets_root):
    (pets_root / "b.txt").write_text("1 0.0875 0.175 0.125 0.25\n")
    # One of two dogs now matches, at rank 2 of 2: AP 25.2. The cat's AP is still 50.
    driver.wait_until(lambda: panel.header.map50.value_label.text() == "37.6")
    assert PetsDetector.total_call_count == 2


def test_labels_changed_before_run_are_reloaded(driver, open_panel, pets_root):
    panel = open_panel()
    driver.workspace.session.dataset.get_labels("b.png")
    (pets_root / "b.txt").write_text("1 0.0875 0.175 0.125 0.25\n")
    run_evaluation(driver, panel)
    driver.wait_until(lambda: panel.header.map50.value_label.text() == "37.6")


def test_changing_split_prompts_for_new_run(driver, open_panel, pets_root):
    panel = open_panel()
    detection = driver.workspace.detection
    detection.info = replace(detection.info, training_image_digests=frozenset("0"))
    detection.model_changed.emit()
    run_evaluation(driver, panel)
    driver.select_combo_item(panel.run_bar.split_combo, "Trained on")
    assert panel.header.warning_label.text() == "Another split is selected. Evaluate again to score it."
    driver.select_combo_item(panel.run_bar.split_combo, "All images")
    assert "split" not in panel.header.warning_label.text()


def test_voc_protocol_shows_voc_ap_and_keeps_sort_column(driver, panel):
    driver.click_tab(panel.tabs, "Classes")
    table = panel.classes.table
    table.sortByColumn(2, Qt.SortOrder.DescendingOrder)
    driver.select_combo_item(panel.iou_combo, "IoU 0.50, VOC")
    driver.wait_until_idle()
    assert [row[:4] for row in get_table_cells(table)] == [
        ["cat", "1", "50.0", "50.0"],
        ["dog", "2", "50.0", "54.5"],
    ]
    panel.controller.set_iou_index(0)
    driver.wait_until_idle()
    assert [row[0] for row in get_table_cells(table)] == ["dog", "cat"]


def test_run_can_be_cancelled_and_failure_is_reported(driver, open_panel, pets_root):
    panel = open_panel()
    PetsDetector.can_proceed.clear()
    QTest.mouseClick(panel.run_bar.button, LEFT_BUTTON)
    driver.wait_until(lambda: PetsDetector.total_call_count)
    assert (panel.run_bar.button.text(), panel.run_bar.progress.isVisible()) == ("Cancel", True)
    QTest.mouseClick(panel.run_bar.button, LEFT_BUTTON)
    PetsDetector.can_proceed.set()
    driver.wait_until_idle()
    assert (panel.controller.result, panel.run_bar.button.text()) == (None, "Evaluate")

    for name in "ab":
        (pets_root / f"{name}.png").write_bytes(b"broken")
    run_evaluation(driver, panel)
    assert panel.message_label.text().startswith("There is nothing to score in the dataset: 2 unreadable")


def test_opening_another_dataset_clears_result(driver, panel, tmp_path):
    (tmp_path / "other").mkdir()
    Image.new("RGB", (50, 50)).save(tmp_path / "other/a.png")
    driver.workspace.open_location(str(tmp_path / "other"))
    driver.wait_until_idle()
    assert (panel.header.isVisible(), driver.captions) == (False, [])


def test_exports_write_each_format_and_never_overwrite_images(driver, panel, pets_root, tmp_path):
    export = partial(export_to, driver, panel)
    assert "AP, IoU 0.50" in export("COCO summary", tmp_path / "s.csv").read_text()
    export("Confidence", tmp_path / "conf.jpg")
    assert ("only as .png or .svg" in driver.notification_text, list(tmp_path.glob("conf.*"))) == (True, [])
    assert "flawed · all splits · 2 images" in export("Report", tmp_path / "r.html").read_text("utf-8")
    assert "all classes" in ElementTree.parse(export("Precision", tmp_path / "p.svg")).getroot().itertext()
    export("Confusion plot", tmp_path / "bare")
    assert (tmp_path / "bare.png").read_bytes().startswith(b"\x89PNG")
    with export("Classes", tmp_path / "c.csv").open(encoding="utf-8-sig") as file:
        assert [(row["Class"], row["False negative"]) for row in csv.DictReader(file)] == [
            ("cat", "0"),
            ("dog", "1"),
        ]
    first_prediction = json.loads(export("Predictions", tmp_path / "p.json").read_text())[0]
    assert (first_prediction["image_id"], first_prediction["category_id"], first_prediction["bbox"]) == (
        "a",
        1,
        [130, 30, 40, 40],
    )
    image_bytes = (pets_root / "a.png").read_bytes()
    assert export("Confidence", pets_root / "a.png").read_bytes() == image_bytes
    assert "not overwritten" in driver.notification_text
