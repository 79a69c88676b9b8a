"""Choosing and creating classes in the window, checked against the label files."""

import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from tests.support.saved_labels import read_saved_rows
from tests.support.window_driver import LEFT_BUTTON, NO_MODIFIER


def test_edits_keep_id_of_class_with_duplicate_name(driver, pets_root):
    (pets_root / "classes.txt").write_text("crane\ndog\ncrane\n")
    (pets_root / "a.txt").write_text("2 0.25 0.5 0.3 0.6\n")
    driver.launch(pets_root)
    driver.press_keys("Tab", "Right", "Ctrl+Down", "Ctrl+D", "Ctrl+C", "Ctrl+V", "Esc", "3")
    driver.drag_on_canvas((130, 30), (170, 70))
    assert [row[0] for row in read_saved_rows(driver, pets_root / "a.txt")] == [2, 2, 2, 2]
    for title, expected_class_id in (("crane (id 0", 0), ("crane (id 2", 2)):
        driver.press_keys("Ctrl+E")
        driver.type_in_popup(title)
        assert read_saved_rows(driver, pets_root / "a.txt")[-1][0] == expected_class_id


def test_names_that_differ_in_case_are_different_classes(driver, pets_root):
    (pets_root / "classes.txt").write_text("A\nB\n")
    driver.launch(pets_root)
    driver.press_keys("Tab")
    for name, expected_class_id in (("a", 2), ("A", 0), ("a", 2)):
        driver.press_keys("Ctrl+E")
        driver.type_in_popup(name)
        assert read_saved_rows(driver, pets_root / "a.txt")[0][0] == expected_class_id
    assert (pets_root / "classes.txt").read_text() == "A\nB\na\n"


@pytest.mark.parametrize("text", ["owl\r\n\r\nred fox\r\ncat\r\n", "owl\tred fox\towl", "owl, red fox"])
def test_pasted_list_creates_one_class_per_name_in_one_step(driver, pets_root, text):
    driver.launch(pets_root)
    driver.click_button("Add class")
    QApplication.clipboard().setText(text)
    line_edit = QApplication.activePopupWidget().line_edit
    QTest.keyClick(line_edit, Qt.Key.Key_V, Qt.KeyboardModifier.ControlModifier)
    driver.type_in_popup("")
    driver.wait_until_idle()
    assert (pets_root / "classes.txt").read_text() == "cat\ndog\nowl\nred fox\n"
    assert driver.workspace.editing.current_class == "owl"
    driver.press_keys("Ctrl+Z")
    driver.wait_until_idle()
    assert (pets_root / "classes.txt").read_text() == "cat\ndog\n"


def test_unused_parent_category_is_not_default_class(driver, pets_root):
    (pets_root / "classes.txt").write_text("pets\ndog\n")
    (pets_root / "a.txt").unlink()
    driver.launch(pets_root / "c.png")
    driver.drag_on_canvas((20, 20), (80, 80))
    assert read_saved_rows(driver, pets_root / "c.txt") == [[1, 20, 20, 80, 80]]


def test_class_list_fits_its_rows_and_keeps_dragged_height(driver, pets_root):
    (pets_root / "classes.txt").write_text("\n".join("abcdefgh"))
    panel = driver.launch(pets_root).get_panel("labels")
    assert panel.classes.get_visible_rows() == range(8)
    initial_height = panel.classes.height()
    handle = panel.splitter.handle(1)
    start = handle.rect().center()
    QTest.mousePress(handle, LEFT_BUTTON, NO_MODIFIER, start)
    QTest.mouseMove(handle, start + QPoint(0, 100))
    QTest.mouseRelease(handle, LEFT_BUTTON, NO_MODIFIER, start)
    expected_height = panel.classes.height()
    assert expected_height > initial_height + 90
    driver.window.close()
    assert driver.launch(pets_root).get_panel("labels").classes.height() == expected_height
