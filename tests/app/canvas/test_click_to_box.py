"""Click to box in the window, with the real weights and worker process."""

import numpy as np
import pytest
from PIL import Image, ImageDraw
from PySide6.QtTest import QTest

from model.segmentation.weights import SAM_WEIGHTS
from tests.support.sam_weights import sam_weights
from tests.support.saved_labels import read_saved_rows
from tests.support.window_driver import CONTROL_MODIFIER, SHIFT_MODIFIER

__all__ = ["sam_weights"]

IMAGE_SIZE = (1200, 800)
DISK_XYXY = (100, 100, 400, 400)
LEFT_HALF_XYXY = (600, 450, 800, 700)
BOTH_HALVES_XYXY = (600, 450, 1000, 700)
DOT_XYXY = (900, 150, 912, 162)
TOLERANCE = 8
"""In pixels, of which the margin that is added to each mask takes up to 5."""
LOAD_TIMEOUT_SECONDS = 170


@pytest.fixture
def shapes_root(tmp_path):
    root = tmp_path / "shapes"
    root.mkdir()
    image = Image.new("RGB", IMAGE_SIZE, "#d8d8d0")
    draw = ImageDraw.Draw(image)
    draw.ellipse(DISK_XYXY, "#c02020")
    draw.rectangle(BOTH_HALVES_XYXY, "#20a040")
    draw.rectangle(LEFT_HALF_XYXY, "#2040c0")
    # Pillow includes the right and bottom coordinates.
    draw.ellipse(np.subtract(DOT_XYXY, (0, 0, 1, 1)).tolist(), "#202020")
    image.save(root / "a.png")
    (root / "classes.txt").write_text("shape\n")
    return root


def test_weights_are_downloaded_only_on_request(driver, shapes_root):
    window = driver.launch(shapes_root)
    driver.press_keys("B")
    assert "156 MB from huggingface.co" in driver.notification_text
    assert not window.commands["click_to_box"].isChecked()
    assert not SAM_WEIGHTS.path.exists()


def test_corrupt_weights_are_reported_and_offered_again(driver, shapes_root, monkeypatch, tmp_path):
    monkeypatch.setenv("BOXWRIGHT_CACHE", str(tmp_path / "cache"))
    SAM_WEIGHTS.path.parent.mkdir(parents=True)
    with SAM_WEIGHTS.path.open("wb") as file:
        file.truncate(SAM_WEIGHTS.byte_count)
    window = driver.launch(shapes_root)
    driver.press_keys("B")
    driver.wait_until(lambda: "Click to box stopped" in driver.notification_text, LOAD_TIMEOUT_SECONDS)
    assert not window.commands["click_to_box"].isChecked()
    driver.press_keys("B")
    assert "156 MB" in driver.notification_text


def test_preview_click_refine_cycle_tighten_and_zoom(driver, shapes_root, sam_weights):
    driver.launch(shapes_root)
    click_to_box = driver.canvas.click_to_box
    overlay = driver.workspace.overlay

    def get_xyxy_after(action, *arguments):
        """Return the saved coordinates of the last label, once `action` has changed the labels."""
        previous_xyxy = overlay.labels.boxes.xyxy
        action(*arguments)
        driver.wait_until(lambda: not np.array_equal(overlay.labels.boxes.xyxy, previous_xyxy))
        return read_saved_rows(driver, shapes_root / "a.txt", IMAGE_SIZE)[-1][1:]

    driver.press_keys("B")
    QTest.mouseMove(driver.canvas, driver.to_canvas_point(250, 250))
    driver.wait_until(lambda: click_to_box.preview_xyxy is not None, LOAD_TIMEOUT_SECONDS)
    assert click_to_box.preview_xyxy[0] == pytest.approx(DISK_XYXY, abs=TOLERANCE)
    assert not (shapes_root / "a.txt").exists()
    assert get_xyxy_after(driver.click_canvas, 250, 250) == pytest.approx(DISK_XYXY, abs=TOLERANCE)
    driver.click_canvas(180, 300)
    driver.click_canvas(700, 570)
    driver.wait_until(lambda: overlay.labels.boxes.xyxy[-1, 0] > DISK_XYXY[2])
    assert len(overlay.labels.boxes) == 2, "a click in the selected box refines it instead of adding one"

    assert get_xyxy_after(driver.click_canvas, 900, 570, SHIFT_MODIFIER) == pytest.approx(
        BOTH_HALVES_XYXY, abs=TOLERANCE
    )
    driver.press_keys("Ctrl+Z", "Ctrl+Z")
    get_xyxy_after(driver.click_canvas, 700, 570)
    first_xyxy = get_xyxy_after(driver.click_canvas, 900, 570, CONTROL_MODIFIER)
    assert first_xyxy == pytest.approx(LEFT_HALF_XYXY, abs=TOLERANCE)

    driver.press_keys("Del")
    get_xyxy_after(driver.click_canvas, 700, 570)
    cycled_xyxy = []
    for _ in range(3):
        driver.press_keys("M")
        cycled_xyxy.append(read_saved_rows(driver, shapes_root / "a.txt", IMAGE_SIZE)[-1][1:])
    assert cycled_xyxy[-1] == pytest.approx(LEFT_HALF_XYXY, abs=TOLERANCE)
    assert cycled_xyxy[-1] != cycled_xyxy[0] or cycled_xyxy[-1] != cycled_xyxy[1]

    driver.drag_on_canvas((60, 70), (450, 440))
    assert get_xyxy_after(driver.press_keys, "Shift+B") == pytest.approx(DISK_XYXY, abs=TOLERANCE)

    anchor = driver.to_canvas_point(906, 156)
    driver.canvas.zoom_by(8, (anchor.x(), anchor.y()))
    assert get_xyxy_after(driver.click_canvas, 906, 156) == pytest.approx(DOT_XYXY, abs=1)
