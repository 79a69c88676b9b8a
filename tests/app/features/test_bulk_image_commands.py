"""Selecting several images in the list and the grid, and the commands that apply to them."""

import pytest
from PIL import Image
from PySide6.QtGui import QContextMenuEvent, QDesktopServices
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from app.panels.images.restore_dialog import RestoreImagesDialog
from tests.support.window_driver import CONTROL_MODIFIER, LEFT_BUTTON, NO_MODIFIER, SHIFT_MODIFIER


@pytest.fixture
def root(tmp_path):
    """A YOLO dataset with train images a to e and val image f. Only c and d have no labels."""
    root = tmp_path / "dataset"
    for stem in "abcdef":
        split = "val" if stem == "f" else "train"
        for directory in ("images", "labels"):
            (root / directory / split).mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (200, 100), "#204080").save(root / f"images/{split}/{stem}.png")
        if stem not in "cd":
            (root / f"labels/{split}/{stem}.txt").write_text("0 0.5 0.5 0.5 0.5\n")
    (root / "data.yaml").write_text("train: images/train\nval: images/val\nnames: [cat]\n")
    return root


def get_stems(image_ids):
    return "".join(image_id[-5] for image_id in image_ids)


def get_selected_stems(driver):
    return get_stems(driver.workspace.image_selection.get_image_ids())


def list_stems(directory):
    return "".join(sorted(path.stem for path in directory.iterdir()))


def click_row(driver, row, modifier=NO_MODIFIER):
    image_list = driver.window.get_panel("images").image_list
    QTest.mouseClick(image_list.viewport(), LEFT_BUTTON, modifier, image_list.get_row_rect(row).center())


def press_and_wait(driver, *shortcuts):
    for shortcut in shortcuts:
        driver.press_keys(shortcut)
        driver.wait_until_idle()


def test_clicks_and_keys_select_images_and_a_filter_deselects_hidden_ones(driver, root):
    panel = driver.launch(root).get_panel("images")
    click_row(driver, 1)
    click_row(driver, 3, SHIFT_MODIFIER)
    click_row(driver, 5, CONTROL_MODIFIER)
    click_row(driver, 2, CONTROL_MODIFIER)
    assert get_selected_stems(driver) == "bdf"
    driver.press_keys("Ctrl+A")
    assert (get_selected_stems(driver), len(driver.workspace.overlay.selected_ids)) == ("abcdef", 0)
    driver.select_combo_item(panel.state_combo, "Unlabeled")
    driver.wait_until_idle()
    assert get_selected_stems(driver) == "cd"
    click_row(driver, 1)
    assert get_selected_stems(driver) == "d"
    assert driver.canvas.hasFocus()


def test_marks_apply_to_selection_as_one_undo_step_and_keep_labels(driver, root):
    driver.launch(root)
    dataset = driver.workspace.session.dataset
    click_row(driver, 1)
    click_row(driver, 3, SHIFT_MODIFIER)
    press_and_wait(driver, "N")
    assert "Marked 2 images as background. Skipped 1" in driver.notification_text
    assert [(root / f"labels/train/{stem}.txt").read_text() for stem in "bcd"] == [
        "0 0.5 0.5 0.5 0.5\n",
        "",
        "",
    ]
    press_and_wait(driver, "Ctrl+Z")
    assert list_stems(root / "labels/train") == "abe"
    press_and_wait(driver, "Ctrl+A", "Space")
    assert dataset.get_reviewed_count() == 6
    press_and_wait(driver, "Ctrl+Z")
    assert dataset.get_reviewed_count() == 0


def test_removed_images_return_by_undo_and_by_the_restore_dialog(driver, root):
    window = driver.launch(root)
    navigator = driver.workspace.navigator
    click_row(driver, 2, SHIFT_MODIFIER)
    press_and_wait(driver, "Del")
    assert (list_stems(root / "images/train"), list_stems(root / "labels/train")) == ("de", "e")
    assert (get_stems(navigator.image_ids), get_selected_stems(driver)) == ("def", "d")
    press_and_wait(driver, "Ctrl+Z")
    assert get_stems(navigator.image_ids) == list_stems(root / "images/train") + "f" == "abcdef"

    press_and_wait(driver, "Ctrl+A", "Del")
    assert (list(navigator.image_ids), navigator.current_image_id) == ([], None)
    assert window.placeholder.isVisible()
    window.commands["restore_images"].trigger()
    driver.wait_until_idle()
    assert window.findChild(RestoreImagesDialog).gallery.tile_count == 6
    driver.click_button("Select all")
    driver.click_button("Restore")
    driver.wait_until_idle()
    assert (get_stems(navigator.image_ids), list_stems(root / "labels/train")) == ("abcdef", "abe")
    assert navigator.display_image


def test_selection_follows_images_into_another_split(driver, root):
    driver.launch(root)
    click_row(driver, 1, SHIFT_MODIFIER)
    press_and_wait(driver, "Ctrl+2")
    assert (list_stems(root / "images/val"), list_stems(root / "labels/val")) == ("abf", "abf")
    assert driver.workspace.image_selection.get_image_ids() == ["images/val/a.png", "images/val/b.png"]
    assert (driver.workspace.display.image_id, driver.captions) == ("images/val/b.png", ["cat"])
    press_and_wait(driver, "Ctrl+Z")
    assert list_stems(root / "images/val") == "f"


def test_unlabeled_images_enter_val_only_on_request(driver, root):
    driver.launch(root)
    click_row(driver, 3, SHIFT_MODIFIER)
    press_and_wait(driver, "Ctrl+2")
    assert list_stems(root / "images/val") == "abf"
    assert "2 images now in the val split. Skipped 2 images" in driver.notification_text
    driver.click_button("Move anyway")
    driver.wait_until_idle()
    assert list_stems(root / "images/val") == "abcdf"


def test_grid_draws_labels_selects_by_key_and_opens_an_image(driver, root, monkeypatch):
    window = driver.launch(root)
    class_color = driver.workspace.overlay.scene.get_color(0)
    driver.press_keys("G")
    grid = window.central_view.grid_page.grid

    def has_box(index):
        image = grid.viewport().grab(grid.get_tile_rect(index)).toImage()
        return any(
            image.pixelColor(x, image.width() * 3 // 8).name() == class_color for x in range(image.width())
        )

    driver.wait_until(lambda: has_box(0) and has_box(5))
    assert not has_box(2)
    assert not window.commands["draw"].isEnabled()
    driver.press_keys("Right", "Shift+Right", "Shift+Right")
    assert window.central_view.grid_page.count_label.text() == "3 of 6 images selected"

    opened_paths = []
    monkeypatch.setattr(QDesktopServices, "openUrl", lambda url: not opened_paths.append(url.toLocalFile()))
    position = grid.get_tile_rect(5).center()
    QApplication.sendEvent(
        grid.viewport(), QContextMenuEvent(QContextMenuEvent.Reason.Mouse, position, position)
    )
    driver.click_menu_item("Show in file manager")
    assert opened_paths == [(root / "images/val").as_posix()]

    driver.activate_window()
    driver.press_keys("Home", "Return", "Ctrl+A", "Del", "G")
    driver.wait_until(lambda: has_box(1) and not has_box(0))
    assert list_stems(root / "images/train") == "abcde"
