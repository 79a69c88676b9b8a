"""Drawing, editing and accepting boxes on the canvas, checked against the label files."""

import random

import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QColor
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication, QColorDialog

from tests.support.saved_labels import click_class_menu_item, read_saved_rows
from tests.support.window_driver import LEFT_BUTTON, NO_MODIFIER, SHIFT_MODIFIER

CAT = [0, 20, 20, 80, 80]
DOG = [1, 130, 30, 170, 70]


def read_label_files(root):
    return {path.name: path.read_bytes() for path in root.glob("*.txt")}


def test_drag_draws_box_in_current_class_clipped_to_image(driver, pets_root):
    driver.launch(pets_root / "c.png")
    driver.press_keys("2")
    driver.drag_on_canvas((150, 60), (100, 10))
    driver.drag_on_canvas((170, 80), (205, 120))
    assert read_saved_rows(driver, pets_root / "c.txt") == [[1, 100, 10, 150, 60], [1, 170, 80, 200, 100]]
    assert driver.window.status_bar.save_status_label.text() == "Saved"


def test_two_clicks_draw_nested_box_that_can_be_selected(driver, pets_root):
    driver.launch(pets_root)
    driver.press_keys("W")
    driver.click_canvas(40, 40)
    driver.click_canvas(46, 46)
    driver.press_keys("Esc")
    driver.click_canvas(43, 43)
    driver.press_keys("2")
    assert read_saved_rows(driver, pets_root / "a.txt") == [CAT, DOG, [1, 40, 40, 46, 46]]


def test_click_or_cancelled_drag_changes_nothing(driver, pets_root):
    before = read_label_files(pets_root)
    driver.launch(pets_root)
    driver.click_canvas(100, 10)
    driver.click_canvas(50, 50)
    QTest.mousePress(driver.canvas, LEFT_BUTTON, NO_MODIFIER, driver.to_canvas_point(50, 50))
    QTest.mouseMove(driver.canvas, driver.to_canvas_point(70, 60))
    driver.press_keys("Esc")
    QTest.mouseRelease(driver.canvas, LEFT_BUTTON, NO_MODIFIER, driver.to_canvas_point(70, 60))
    driver.wait_until_idle()
    assert read_label_files(pets_root) == before


@pytest.mark.parametrize(
    ("start", "end", "expected"),
    [
        ((50, 50), (60, 55), [0, 30, 25, 90, 85]),
        ((50, 50), (10, 95), [0, 0, 40, 60, 100]),
        ((80, 80), (100, 90), [0, 20, 20, 100, 90]),
        ((20, 50), (10, 70), [0, 10, 20, 80, 80]),
        ((50, 20), (50, 95), [0, 20, 80, 80, 95]),
    ],
)
def test_move_and_resize_modify_only_one_row(driver, pets_root, start, end, expected):
    driver.launch(pets_root)
    driver.drag_on_canvas(start, end)
    assert read_saved_rows(driver, pets_root / "a.txt") == [expected, DOG]
    assert (pets_root / "a.txt").read_text().endswith("\n1 0.7500 0.5000 0.2000 0.4000\n")


def test_keyboard_selects_nudges_duplicates_and_deletes(driver, pets_root):
    driver.launch(pets_root)
    driver.press_keys("Tab", "Tab", "Right", "Shift+Up", "Ctrl+D")
    assert read_saved_rows(driver, pets_root / "a.txt") == [CAT, [1, 131, 20, 171, 60], [1, 135, 24, 175, 64]]
    driver.press_keys("Shift+Tab", "Backspace")
    assert read_saved_rows(driver, pets_root / "a.txt") == [CAT, [1, 135, 24, 175, 64]]


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        (["Ctrl+Right", "Ctrl+Shift+Up"], [0, 20, 20, 81, 70]),
        (["Alt+Down", "Alt+Shift+Left"], [0, 10, 21, 80, 80]),
        (["Ctrl+Shift+Down", "Alt+Shift+Left"] * 3, [0, 0, 20, 80, 100]),
        (["Ctrl+Shift+Left"] * 7, [0, 20, 20, 21, 80]),
    ],
)
def test_keyboard_resizes_box_within_image(driver, pets_root, keys, expected):
    driver.launch(pets_root)
    driver.press_keys("Tab", *keys)
    assert read_saved_rows(driver, pets_root / "a.txt") == [expected, DOG]


def test_multiple_boxes_move_together_and_paste_into_another_image(driver, pets_root):
    driver.launch(pets_root)
    driver.drag_on_canvas((5, 5), (190, 95), SHIFT_MODIFIER)
    driver.drag_on_canvas((50, 50), (60, 50))
    driver.press_keys("Ctrl+C", "D", "D", "Ctrl+V")
    moved = [[0, 30, 20, 90, 80], [1, 140, 30, 180, 70]]
    assert (
        read_saved_rows(driver, pets_root / "a.txt") == read_saved_rows(driver, pets_root / "c.txt") == moved
    )
    driver.click_canvas(50, 50, SHIFT_MODIFIER)
    driver.press_keys("Del")
    assert read_saved_rows(driver, pets_root / "c.txt") == moved[:1]


def test_class_picker_finds_or_creates_class(driver, pets_root):
    driver.launch(pets_root)
    driver.click_canvas(50, 50)
    QTest.mouseDClick(driver.canvas, LEFT_BUTTON, NO_MODIFIER, driver.to_canvas_point(50, 50))
    driver.type_in_popup("DO")
    driver.click_canvas(150, 50)
    driver.press_keys("Ctrl+E")
    driver.type_in_popup("<b>fox & co</b>")
    assert [row[0] for row in read_saved_rows(driver, pets_root / "a.txt")] == [1, 2]
    assert (pets_root / "classes.txt").read_text() == "cat\ndog\n<b>fox & co</b>\n"


def test_first_box_without_classes_asks_for_class_name(driver, pets_root):
    for path in pets_root.glob("*.txt"):
        path.unlink()
    driver.launch(pets_root)
    driver.drag_on_canvas((20, 20), (80, 80))
    driver.type_in_popup("owl")
    driver.wait_until_idle()
    assert read_saved_rows(driver, next(pets_root.rglob("a.txt"))) == [CAT]
    assert (pets_root / "classes.txt").read_text().split() == ["owl"]


def test_undo_across_images_restores_file_bytes(driver, pets_root):
    before = read_label_files(pets_root)
    driver.launch(pets_root)
    driver.press_keys("Tab", "Del", "D", "D")
    driver.drag_on_canvas((20, 20), (80, 80))
    driver.wait_until_idle()
    after = read_label_files(pets_root)
    driver.press_keys("Ctrl+Z", "Ctrl+Z")
    driver.wait_until_idle()
    assert (read_label_files(pets_root), driver.workspace.display.image_id) == (before, "a.png")
    driver.press_keys("Ctrl+Y", "Ctrl+Shift+Z")
    driver.wait_until_idle()
    assert (read_label_files(pets_root), driver.workspace.display.image_id) == (after, "c.png")


@pytest.mark.parametrize("seed", range(3))
def test_random_edit_sequence_can_be_undone_and_redone(driver, pets_root, seed):
    rng = random.Random(seed)
    before = read_label_files(pets_root)
    driver.launch(pets_root)
    keys = [
        "Tab",
        "Tab",
        "Del",
        "1",
        "2",
        "Left",
        "Shift+Down",
        "Ctrl+D",
        "Ctrl+C",
        "Ctrl+V",
        "A",
        "D",
        "N",
        "Space",
        "W",
        "Ctrl+A",
    ]
    for _ in range(60):
        if rng.random() < 0.4:
            driver.drag_on_canvas(*((rng.uniform(-2, 202), rng.uniform(-2, 102)) for _ in range(2)))
        else:
            driver.press_keys(rng.choice(keys))
    driver.wait_until_idle()
    after = read_label_files(pets_root)
    assert after != before
    for key, command, expected in (("Ctrl+Z", "undo", before), ("Ctrl+Y", "redo", after)):
        while driver.window.commands[command].isEnabled():
            driver.press_keys(key)
        driver.wait_until_idle()
        assert read_label_files(pets_root) == expected


def test_review_marks_advance_and_persist(driver, pets_root):
    driver.launch(pets_root)
    driver.press_keys("Space", "N")
    assert driver.workspace.display.image_id == "b.png", "an image with boxes cannot be marked as background"
    driver.press_keys("D", "N")
    driver.window.close()
    window = driver.launch(pets_root)
    assert (pets_root / "c.txt").read_text() == ""
    assert window.status_bar.reviewed_label.text() == "2 of 3 reviewed"
    assert window.get_panel("images").image_list.describe_row(2) == "c.png\nBackground image"


def test_class_rename_recolor_merge_and_delete_can_be_undone(driver, pets_root, monkeypatch):
    before = read_label_files(pets_root)
    driver.launch(pets_root)
    monkeypatch.setattr(QColorDialog, "getColor", lambda *_: QColor("#12ab34"))
    click_class_menu_item(driver, "cat", "Rename")
    driver.type_in_popup("kitten")
    driver.wait_until_idle()
    click_class_menu_item(driver, "kitten", "Change color")
    driver.wait_until_idle()
    assert driver.get_canvas_color(50, 80) == "#12ab34"
    click_class_menu_item(driver, "dog", "Merge")
    driver.type_in_popup("kit")
    driver.wait_until_idle()
    assert driver.captions == ["kitten", "kitten"]
    click_class_menu_item(driver, "kitten", "Delete class and its 3 boxes")
    assert read_saved_rows(driver, pets_root / "a.txt") == read_saved_rows(driver, pets_root / "b.txt") == []
    driver.activate_window()
    for _ in range(4):
        driver.press_keys("Ctrl+Z")
        driver.wait_until_idle()
    assert (read_label_files(pets_root), driver.captions) == (before, ["cat", "dog"])


def test_predictions_become_labels_only_when_accepted(driver, photos_root, tiny_config):
    def read_named_rows():
        driver.wait_until_idle()
        classes = (photos_root / "classes.txt").read_text().splitlines()
        rows = read_saved_rows(driver, next(photos_root.rglob("000000000139.txt")), (416, 416))
        return [[classes[class_id], *xyxy] for class_id, *xyxy in rows]

    (photos_root / "classes.txt").write_text("tv\nchair\ndining table\n")
    driver.launch(photos_root, tiny_config)
    assert [path.name for path in photos_root.rglob("*.txt")] == ["classes.txt"]
    driver.press_keys("Tab", "Return")
    assert read_named_rows() == [["tv", 5, 166, 97, 258]]
    assert driver.captions[:2] == ["tv", "chair 0.65"], "the prediction that matches the label is hidden"
    driver.press_keys("Del")
    driver.click_canvas(160, 290)
    driver.drag_on_canvas((160, 290), (160, 350))
    assert read_named_rows()[1] == pytest.approx(["chair", 139, 277, 198, 375], abs=1)
    driver.window.close()

    driver.launch(photos_root, tiny_config)
    assert driver.captions == ["tv", "chair", "chair 0.49", "dining table 0.34", "chair 0.29"]
    driver.press_keys("Shift+Return")
    assert [row[0] for row in read_named_rows()] == ["tv", "chair", "chair", "dining table", "chair"]


def test_conflicting_prediction_is_flagged_and_skipped_by_accept_all(driver, photos_root, tiny_config):
    (photos_root / "classes.txt").write_text("Sofa\nTV\n")
    (photos_root / "000000000139.txt").write_text("0 0.123 0.509 0.22 0.222\n")
    driver.launch(photos_root, tiny_config)
    assert driver.captions[:2] == ["Sofa", "TV 0.93 · ≠ label"]
    driver.press_keys("Shift+Return")
    assert driver.captions[0] == "Sofa"
    assert driver.captions[-1] == "TV 0.93 · ≠ label"
    driver.press_keys("Shift+Tab", "Return")
    driver.wait_until_idle()
    assert (photos_root / "000000000139.txt").read_text().startswith("1 0.123 0.509 0.22 0.222\n")
    assert not driver.workspace.overlay.scene.is_prediction.any()


def test_arrow_keys_in_menu_do_not_nudge_boxes(driver, pets_root):
    window = driver.launch(pets_root)
    driver.press_keys("Tab")
    menu_bar = window.menuBar()
    QTest.mouseClick(
        menu_bar, LEFT_BUTTON, NO_MODIFIER, menu_bar.actionGeometry(menu_bar.actions()[0]).center()
    )
    QTest.keyClick(QApplication.activePopupWidget(), Qt.Key.Key_Right)
    assert QApplication.activePopupWidget().title() == menu_bar.actions()[1].text()
    QApplication.activePopupWidget().close()
    assert read_saved_rows(driver, pets_root / "a.txt") == [CAT, DOG]


def test_deleted_class_keeps_its_id_and_is_not_listed(driver, pets_root):
    window = driver.launch(pets_root / "c.png")
    click_class_menu_item(driver, "cat", "Delete")
    driver.wait_until_idle()
    driver.activate_window()
    driver.press_keys("1")
    driver.drag_on_canvas((20, 20), (80, 80))
    assert read_saved_rows(driver, pets_root / "c.txt") == [[1, 20, 20, 80, 80]]
    assert [entry.name for entry in window.get_panel("labels").classes.rows] == ["dog"]
