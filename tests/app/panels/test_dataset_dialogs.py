"""The split and export dialogs, the fixes on the Leaks page, and opening a zip."""

import json
import shutil
from collections import Counter

from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from app.panels.dataset_dialogs.preview_dialog import PreviewDialog
from app.state.dataset.image_filter import ImageFilter
from tests.support.split_samples import create_distinct_dataset, create_pattern, write_labeled_image


def open_dialog(driver, command_name):
    driver.window.commands[command_name].trigger()
    dialog = next(dialog for dialog in driver.window.findChildren(PreviewDialog) if dialog.isVisible())
    driver.wait_until(dialog.apply_button.isEnabled)
    return dialog


def apply_dialog(driver, dialog):
    QTest.mouseClick(dialog.apply_button, Qt.MouseButton.LeftButton)
    driver.activate_window()
    driver.wait_until_idle()


def get_image_counts(dialog):
    table = dialog.table
    columns = range(1, table.columnCount())
    return {table.horizontalHeaderItem(column).text(): table.item(0, column).text() for column in columns}


def count_splits(driver):
    dataset = driver.workspace.session.dataset
    return Counter(map(dataset.get_split, dataset.images))


def test_split_dialog_previews_and_applies_one_undo_step(driver, tmp_path):
    root = create_distinct_dataset(tmp_path / "set", 10)
    write_labeled_image(root, "new.png", create_pattern(99), None)
    driver.launch(root)
    dialog = open_dialog(driver, "split_dataset")
    assert get_image_counts(dialog) == {"Train": "7", "Val": "2", "Test": "1"}
    dialog.ratio_controls.val_spin_box.selectAll()
    QTest.keyClicks(dialog.ratio_controls.val_spin_box, "90")
    driver.wait_until(lambda: "no images for training" in dialog.summary_label.text())
    assert not dialog.apply_button.isEnabled()
    dialog.ratio_controls.val_spin_box.selectAll()
    QTest.keyClicks(dialog.ratio_controls.val_spin_box, "30")
    driver.wait_until(dialog.apply_button.isEnabled)
    apply_dialog(driver, dialog)
    assert count_splits(driver) == {"train": 6, "val": 3, "test": 1, None: 1}
    driver.press_keys("Ctrl+Z")
    driver.wait_until_idle()
    assert count_splits(driver) == {None: 11}


def test_export_dialog_summarizes_before_it_writes(driver, pets_root, tmp_path):
    driver.launch(pets_root)
    dialog = open_dialog(driver, "export_coco")
    assert (get_image_counts(dialog), dialog.summary_label.text()) == (
        {"All": "2"},
        "Unlabeled images left out: 1",
    )
    assert not (tmp_path / "pets-coco").exists()
    apply_dialog(driver, dialog)
    document = json.loads((tmp_path / "pets-coco/annotations/instances_default.json").read_text())
    assert [row["bbox"] for row in document["annotations"]] == [
        [20, 20, 60, 60],
        [130, 30, 40, 40],
        [50, 25, 100, 50],
    ]


def test_export_dialog_exports_the_filter_and_the_selection(driver, tmp_path):
    driver.launch(create_distinct_dataset(tmp_path / "set", 20))
    driver.workspace.navigator.set_filter(ImageFilter(class_name="dog"))
    driver.wait_until_idle()
    dialog = open_dialog(driver, "export_voc")
    driver.select_combo_item(dialog.splits_combo_box, "Divide")
    driver.wait_until(dialog.apply_button.isEnabled)
    apply_dialog(driver, dialog)
    lists = [
        (tmp_path / f"set-voc/ImageSets/Main/{split}.txt").read_text() for split in ("train", "val", "test")
    ]
    assert sorted("".join(lists).split()) == ["photo0", "photo10", "photo15", "photo5"]
    driver.workspace.image_selection.select_index(1)
    apply_dialog(driver, open_dialog(driver, "export_selected_images"))
    assert [path.name for path in (tmp_path / "set-yolo").rglob("*.png")] == ["photo5.png"]


def test_leaks_page_fixes_leaks_and_removes_duplicates(driver, tmp_path):
    root = create_distinct_dataset(tmp_path / "set", 3, "train/")
    write_labeled_image(root, "val/other.png", create_pattern(9))
    write_labeled_image(root, "val/photo1_copy.png", create_pattern(1))
    driver.launch(root)
    panel = driver.open_panel("review")
    driver.click_tab(panel.tabs, "Leaks")
    driver.click_button("Find leaks")
    driver.wait_until_idle()
    assert panel.leaks.summary_label.text() == "1 leak, 1 duplicate"
    driver.click_button("Fix leaks")
    driver.wait_until_idle()
    assert (count_splits(driver), panel.leaks.summary_label.text()) == (
        {"train": 4, "val": 1},
        "0 leaks, 1 duplicate",
    )
    driver.click_button("Remove duplicates")
    driver.wait_until_idle()
    assert (count_splits(driver), panel.leaks.gallery.tile_count) == ({"train": 3, "val": 1}, 0)
    assert (root / "images/train/photo1.png").exists()


def test_zip_is_extracted_beside_itself_only_after_consent(driver, tmp_path):
    path = shutil.make_archive(tmp_path / "download", "zip", create_distinct_dataset(tmp_path / "set", 3))
    driver.launch(path)
    driver.wait_until(lambda: "3 images" in driver.notification_text)
    driver.wait_until_idle()
    assert not (tmp_path / "download").exists()
    driver.click_button("Extract and open")
    driver.wait_until_idle()
    dataset = driver.workspace.session.dataset
    assert (dataset.root, len(dataset.images)) == (tmp_path / "download", 3)
    driver.workspace.open_location(path)
    driver.wait_until(lambda: "“download-2”" in driver.notification_text)
