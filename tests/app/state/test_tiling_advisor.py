"""The prompt to use tiled inference on small objects."""

import pytest
from PIL import Image

from model.boxes import Boxes
from model.data.discovery.open import open_dataset
from model.data.editing.editor import DatasetEditor
from model.inference.config import DetectorConfig


@pytest.fixture
def small_objects_root(tmp_path):
    """Two 2400 px images: one with a 40 px manual label, and one with 600 px model labels."""
    root = tmp_path / "specks"
    root.mkdir()
    for stem in "ab":
        Image.new("RGB", (2400, 1200), "grey").save(root / f"{stem}.jpg")
    (root / "classes.txt").write_text("bird\n")
    (root / "a.txt").write_text(f"0 0.5 0.5 {40 / 2400} {40 / 1200}\n")
    editor = DatasetEditor(open_dataset(root), lambda _: None)
    editor.add_model_boxes(
        "b.jpg", Boxes.from_arrays([[left, 0, left + 600, 600] for left in (0, 700, 1400)])
    )
    editor.close(5)
    return root


def test_suggested_tile_count_scales_manual_labels_to_detectable_size(driver, small_objects_root):
    driver.launch(small_objects_root, DetectorConfig("starter"))
    driver.wait_until(lambda: "too small to detect" in driver.notification_text)
    driver.click_button("Detect with 6 tiles across")
    detection = driver.workspace.detection
    driver.wait_until(lambda: detection.info and detection.info.tile_count == 6)
    # Six tiles that overlap by a quarter span 4.75 times their size.
    assert 40 / 2400 * 4.75 * detection.info.input_size == pytest.approx(32, abs=2)


def test_tile_count_persists_across_launches(driver, pets_root):
    window = driver.launch(pets_root, DetectorConfig("starter"))
    driver.select_combo_item(window.model_bar.size_combo, "2 tiles")
    driver.wait_until(
        lambda: driver.workspace.detection.info and driver.workspace.detection.info.tile_count == 2
    )
    window.close()
    window = driver.launch(pets_root)
    driver.wait_until(lambda: driver.workspace.detection.info)
    assert window.model_bar.size_combo.currentText() == "2 tiles"
