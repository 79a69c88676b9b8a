"""The Review panel: label issues, class crops, class balance and split leakage."""

import shutil
from dataclasses import replace

import pytest
from PIL import Image
from PySide6.QtTest import QTest

from model.boxes import Boxes
from model.evaluation import batch_prediction
from model.inference.config import DetectorConfig
from tests.support.noisy_dataset import (
    CORRECT_ROWS,
    NOISY_ROWS,
    CatDogDetector,
    create_noisy_dataset,
    read_sorted_rows,
)
from tests.support.toy_factories import create_toy_dataset
from tests.support.window_driver import CONTROL_MODIFIER, LEFT_BUTTON, NO_MODIFIER, SHIFT_MODIFIER


@pytest.fixture
def noisy_root(tmp_path):
    return create_noisy_dataset(tmp_path / "set")


def open_page(driver, noisy_root, title):
    window = driver.launch(noisy_root)
    driver.open_panel("review")
    panel = window.get_panel("review")
    driver.click_tab(panel.tabs, title)
    driver.wait_until_idle()
    return getattr(panel, "issues" if title == "Label issues" else title.lower())


@pytest.fixture
def issues_page(driver, noisy_root, monkeypatch):
    monkeypatch.setattr(batch_prediction, "load_detector", CatDogDetector)
    page = open_page(driver, noisy_root, "Label issues")
    detection = driver.workspace.detection
    monkeypatch.setattr(detection, "request_detections", lambda views: None)
    monkeypatch.setattr(detection, "get_predictions", lambda view: Boxes.from_arrays())
    detection.config = DetectorConfig("cat,dog")
    detection.info = CatDogDetector(detection.config).info
    driver.click_button("Run audit")
    driver.wait_until_idle()
    return page


def click_tile(driver, gallery, index, modifier=NO_MODIFIER):
    gallery.scroll_to_tile(index)
    QTest.mouseClick(gallery.viewport(), LEFT_BUTTON, modifier, gallery.get_tile_rect(index).center())
    driver.wait_until_idle()


def get_issue_types(page):
    return [issue.issue_type for issue in page.controller.issues]


def click_issue(driver, page, issue_type):
    click_tile(driver, page.gallery, get_issue_types(page).index(issue_type))


def get_tile_notes(gallery):
    return [gallery.get_tile(index).note for index in range(gallery.tile_count)]


def read_label_files(noisy_root):
    return {path.name: path.read_text() for path in noisy_root.glob("*.txt")}


def test_issue_tile_shows_its_box_and_suggested_fix(driver, issues_page):
    assert sorted(get_issue_types(issues_page)) == sorted(NOISY_ROWS)
    click_issue(driver, issues_page, "loose")
    assert driver.workspace.display.image_id == "loose.png"
    assert driver.captions[:2] == ["cat", "dog · localization error?"]
    assert driver.captions[2] == "dog · better fit"
    assert driver.workspace.overlay.selected_boxes.xyxy.round().tolist() == [[120, 5, 180, 95]]
    click_issue(driver, issues_page, "wrong-class")
    assert driver.captions == ["cat", "cat · should be dog?"]
    assert issues_page.fix_label.text() == "Change cat to dog?"


def test_fix_key_fixes_each_issue_and_undo_restores_it(driver, issues_page, noisy_root):
    before = read_label_files(noisy_root)
    initial_order = get_issue_types(issues_page)
    # The first press only displays an issue, so that no fix is applied unseen.
    driver.press_keys("F")
    driver.wait_until_idle()
    assert read_label_files(noisy_root) == before
    for _ in NOISY_ROWS:
        driver.press_keys("F")
        driver.wait_until_idle()
    assert all(
        read_sorted_rows(noisy_root / f"{issue_type}.txt") == read_sorted_rows(noisy_root / "right0.txt")
        for issue_type in NOISY_ROWS
    )
    assert "No likely issue is left" in issues_page.gallery.placeholder_text
    for issue_type in reversed(initial_order):
        driver.press_keys("Ctrl+Z")
        driver.wait_until_idle()
        assert issues_page.controller.current_issue.issue_type == issue_type
        assert issues_page.controller.is_issue_displayed
    assert read_label_files(noisy_root) == before


def test_unlikely_issues_are_listed_only_on_request(driver, issues_page):
    report = issues_page.controller.report
    unlikely = replace(report.value.issues[-1], probability=0.2)
    report.set_value(replace(report.value, issues=[*report.value.issues[:4], unlikely]))
    assert (issues_page.gallery.tile_count, issues_page.unlikely_checkbox.text()) == (
        4,
        "Unlikely issues (1)",
    )
    issues_page.unlikely_checkbox.click()
    assert get_tile_notes(issues_page.gallery)[4].startswith("20% · ")


def test_skipped_issue_keeps_labels_and_stays_skipped(driver, issues_page, noisy_root):
    before = read_label_files(noisy_root)
    click_issue(driver, issues_page, "spurious")
    driver.press_keys("S")
    driver.click_button("Rerun audit")
    driver.wait_until_idle()
    assert len(get_issue_types(issues_page)) == 4
    assert "spurious" not in get_issue_types(issues_page)
    assert read_label_files(noisy_root) == before


def test_fix_and_skip_keys_require_issue_to_be_displayed(driver, issues_page, noisy_root):
    before = read_label_files(noisy_root)
    click_issue(driver, issues_page, "spurious")
    driver.press_keys("D", "F")
    driver.wait_until_idle()
    assert driver.workspace.display.image_id == "spurious.png"
    driver.open_panel("labels")
    driver.press_keys("F", "S")
    driver.wait_until_idle()
    assert read_label_files(noisy_root) == before
    assert driver.workspace.session.editor.next_undo is None


def test_issues_update_after_manual_edits_in_any_tab(driver, issues_page, noisy_root):
    click_issue(driver, issues_page, "duplicate")
    driver.workspace.overlay.select_boxes(driver.workspace.overlay.scene.boxes.ids[1:2])
    driver.press_keys("Del")
    assert "duplicate" not in get_issue_types(issues_page)
    driver.press_keys("F")
    driver.wait_until_idle()
    assert len(read_sorted_rows(noisy_root / "duplicate.txt")) == 2
    driver.open_panel("labels")
    driver.workspace.reveal_box("right3.png")
    driver.wait_until_idle()
    driver.press_keys("Ctrl+A", "Ctrl+C", "1")
    driver.open_panel("review")
    assert ("right3.png", "wrong-class") in [
        (issue.image, issue.issue_type) for issue in issues_page.controller.issues
    ]


def test_issues_update_after_class_rename(driver, issues_page):
    driver.workspace.session.apply_edit_in_background(
        "Rename", lambda editor, _: editor.rename_class(1, "hound")
    )
    driver.wait_until_idle()
    assert {issue.box.name for issue in issues_page.controller.issues} == {"cat", "hound"}
    assert sorted(get_issue_types(issues_page)) == sorted(NOISY_ROWS)


def test_fix_never_overwrites_external_change(driver, issues_page, noisy_root):
    click_issue(driver, issues_page, "spurious")
    external_content = CORRECT_ROWS + "1 0.5 0.85 0.1 0.2\n"
    (noisy_root / "spurious.txt").write_text(external_content)
    driver.press_keys("F")
    driver.wait_until_idle()
    assert (noisy_root / "spurious.txt").read_text() == external_content
    Image.new("RGB", (200, 100), "white").save(noisy_root / "missing.png")
    driver.wait_until(lambda: "missing" not in get_issue_types(issues_page))


def test_audit_without_model_finds_duplicates(driver, noisy_root):
    page = open_page(driver, noisy_root, "Label issues")
    driver.click_button("Run audit")
    driver.wait_until_idle()
    assert get_issue_types(page) == ["duplicate"]
    assert "only duplicates" in page.warning_label.text()


def test_selected_crops_are_relabeled_or_deleted_in_one_undo_step(driver, noisy_root):
    page = open_page(driver, noisy_root, "Crops")
    before = read_label_files(noisy_root)
    gallery = page.gallery
    dataset = driver.workspace.session.dataset
    initial_order = get_tile_notes(gallery)
    assert page.class_combo.currentText() == "cat"
    assert gallery.tile_count == 18
    assert set(initial_order[:2]) == {"spurious.png", "wrong-class.png"}
    driver.wait_until(lambda: any(gallery.crop_cache.values()))
    click_tile(driver, gallery, 0)
    assert driver.workspace.display.image_id == initial_order[0]
    assert len(driver.workspace.overlay.selected_boxes) == 1
    click_tile(driver, gallery, 3, SHIFT_MODIFIER)
    click_tile(driver, gallery, 2, CONTROL_MODIFIER)
    assert page.summary_label.text() == "3 of 18 boxes selected"
    driver.press_keys("1")
    assert not driver.workspace.jobs.running_jobs
    assert not driver.notification_text
    driver.press_keys("2")
    driver.wait_until_idle()
    assert dataset.get_class_counts() == [15, 16]
    assert get_tile_notes(gallery) == [initial_order[2], *initial_order[4:]]
    driver.press_keys("Ctrl+Z")
    driver.wait_until_idle()
    assert read_label_files(noisy_root) == before
    assert get_tile_notes(gallery) == initial_order

    driver.press_keys("Ctrl+A", "Del")
    driver.wait_until_idle()
    assert dataset.get_class_counts() == [0, 13]
    driver.press_keys("Ctrl+Z")
    driver.wait_until_idle()
    assert read_label_files(noisy_root) == before

    click_tile(driver, gallery, 0)
    driver.press_keys("Shift+Right", "Ctrl+E")
    driver.type_in_popup("fox")
    driver.wait_until_idle()
    assert dict(zip(dataset.classes, dataset.get_class_counts(), strict=True)) == {
        "cat": 16,
        "dog": 13,
        "fox": 2,
    }
    driver.press_keys("Ctrl+Z")
    driver.wait_until_idle()
    assert read_label_files(noisy_root) == before


def test_externally_changed_crops_are_not_deleted(driver, noisy_root):
    page = open_page(driver, noisy_root, "Crops")
    page.gallery.setFocus()
    driver.press_keys("Ctrl+A")
    (noisy_root / "right7.txt").write_text("0 0.5 0.5 0.2 0.2\n")
    external_content = read_label_files(noisy_root)
    driver.press_keys("Del")
    driver.wait_until_idle()
    assert read_label_files(noisy_root) == external_content
    assert "Another program" in driver.notification_text


def test_balance_bar_opens_its_crops(driver, noisy_root):
    page = open_page(driver, noisy_root, "Balance")
    assert [bar[:3] for bar in page.classes.bars] == [("cat", 18, "58.1%"), ("dog", 13, "41.9%")]
    driver.click_row(page.classes, 1)
    driver.wait_until_idle()
    crops = driver.window.get_panel("review").crops
    assert crops.isVisible()
    assert crops.gallery.tile_count == 13
    driver.click_tab(driver.window.get_panel("review").tabs, "Balance")
    driver.click_row(page.sizes, 3)
    assert get_tile_notes(crops.gallery)[0] == "spurious.png"
    assert crops.gallery.tile_count == 31


def test_leak_tile_opens_its_image_and_new_dataset_resets_results(driver, tmp_path, noisy_root):
    images = create_toy_dataset(tmp_path / "toys", splits={"train": 5, "val": 2}) / "images"
    shutil.copyfile(images / "train/shape4.png", images / "val/copy.png")
    page = open_page(driver, images.parent, "Leaks")
    driver.click_button("Find leaks")
    driver.wait_until_idle()
    assert get_tile_notes(page.gallery) == ["shape4.png", "copy.png"]
    click_tile(driver, page.gallery, 1)
    assert driver.workspace.display.image_id == "images/val/copy.png"
    panel = driver.window.get_panel("review")
    driver.click_tab(panel.tabs, "Crops")
    driver.workspace.open_location(str(noisy_root))
    driver.wait_until_idle()
    assert page.gallery.tile_count == 0
    assert panel.crops.gallery.tile_count == 18
