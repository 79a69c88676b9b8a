"""Helpers for the tests that edit labels in the window."""

from PySide6.QtTest import QTest

from tests.support.window_driver import LEFT_BUTTON, NO_MODIFIER


def read_saved_rows(driver, path, image_size=(200, 100)):
    """Wait for saving, then return a YOLO file's rows as [class_id, x1, y1, x2, y2] in whole pixels."""
    driver.wait_until_idle()
    rows = []
    for line in path.read_text().splitlines() if path.exists() else []:
        class_id, x, y, w, h = map(float, line.split())
        xyxy = (x - w / 2, y - h / 2, x + w / 2, y + h / 2)
        rows.append(
            [int(class_id), *(round(edge * side) for edge, side in zip(xyxy, image_size * 2, strict=True))]
        )
    return rows


def click_class_menu_item(driver, name, entry):
    classes = driver.window.get_panel("labels").classes
    row = [class_row.name for class_row in classes.rows].index(name)
    QTest.mouseClick(classes.viewport(), LEFT_BUTTON, NO_MODIFIER, classes.get_menu_button_rect(row).center())
    driver.click_menu_item(entry)
