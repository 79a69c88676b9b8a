"""Notifications neither cover nor move the image, and are cleared when they no longer apply."""

import shutil

import pytest
from PIL import Image

from model.inference.config import DetectorConfig


@pytest.fixture
def tall_images_root(tmp_path):
    """Images that fill the canvas vertically, with a label at the bottom edge."""
    root = tmp_path / "towers"
    root.mkdir()
    for stem in "ab":
        Image.new("RGB", (300, 600), "grey").save(root / f"{stem}.png")
        (root / f"{stem}.txt").write_text("0 0.5 0.95 0.2 0.1\n")
    (root / "classes.txt").write_text("door\n")
    return root


def show_prompt(driver):
    driver.workspace.notifications.show_prompt(
        "Something to answer.", ("Answer", lambda: None), topic="asked"
    )


def test_notification_neither_moves_nor_covers_image(driver, tall_images_root):
    driver.launch(tall_images_root)
    initial_viewport = driver.canvas.viewport
    bottom_box_position = driver.to_canvas_point(150, 570)
    show_prompt(driver)
    driver.workspace.notifications.show_error("A long error. " * 200)
    driver.wait_until_idle()
    assert driver.window.notification_stack.isVisible()
    assert (driver.canvas.viewport, driver.window.height()) == (initial_viewport, 740)
    assert driver.window.childAt(driver.canvas.mapTo(driver.window, bottom_box_position)) is driver.canvas
    driver.press_keys("Esc", "Esc")
    driver.wait_until_idle()
    assert not driver.window.notification_stack.isVisible()
    assert driver.canvas.viewport == initial_viewport


def test_opening_another_dataset_clears_notifications(driver, tall_images_root, pets_root):
    driver.launch(tall_images_root)
    show_prompt(driver)
    driver.workspace.notifications.show_error("An error in this dataset.")
    driver.stub_file_dialogs(pets_root)
    driver.press_keys("Ctrl+U")
    driver.wait_until(lambda: driver.workspace.session.dataset.root == pets_root)
    assert not driver.notification_text


def test_hiding_boxes_does_not_move_image(driver, tall_images_root):
    driver.launch(tall_images_root)
    initial_viewport = driver.canvas.viewport
    driver.press_keys("H")
    assert "hidden" in driver.notification_text
    assert driver.canvas.viewport == initial_viewport
    driver.press_keys("H")
    assert not driver.notification_text
    assert driver.canvas.viewport == initial_viewport


@pytest.mark.parametrize("has_working_model", [True, False])
def test_opening_dataset_clears_model_error_only_if_another_model_works(
    driver, tall_images_root, tmp_path, has_working_model
):
    (tmp_path / "page.weights").write_text("<!DOCTYPE html><html></html>")
    other_root = shutil.copytree(tall_images_root, tmp_path / "other")
    driver.launch(tall_images_root, DetectorConfig("starter") if has_working_model else None)
    driver.stub_file_dialogs(tmp_path / "page.weights")
    driver.press_keys("Ctrl+Shift+O")
    driver.wait_until(lambda: "page.weights" in driver.notification_text)
    assert ("stays in use" in driver.notification_text) == has_working_model
    driver.stub_file_dialogs(other_root)
    driver.press_keys("Ctrl+U")
    driver.wait_until(lambda: driver.workspace.session.dataset.root == other_root)
    assert ("page.weights" in driver.notification_text) != has_working_model
