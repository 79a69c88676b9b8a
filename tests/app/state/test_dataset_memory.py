"""Each dataset keeps its own image, filter, model and thresholds."""

import shutil
from pathlib import Path

import pytest

from app.settings import Settings, get_dataset_settings_path
from model.inference.config import DetectorConfig
from tests.support.toy_factories import create_toy_model


@pytest.fixture
def model_path(tmp_path):
    return create_toy_model(tmp_path)


@pytest.fixture
def other_root(pets_root, tmp_path):
    return shutil.copytree(pets_root, tmp_path / "other")


def open_dataset(driver, root):
    driver.workspace.open_location(str(root))
    driver.wait_until_idle()


def get_model_state(driver):
    detection = driver.workspace.detection
    return Path(detection.config.source).stem, detection.score_threshold


def launch_with_saved_model(driver, root):
    driver.launch(root)
    driver.wait_until(lambda: driver.workspace.detection.info)


def select_model(driver, path, score_threshold):
    driver.workspace.open_location(str(path))
    driver.wait_until_idle()
    driver.workspace.detection.set_score_threshold(score_threshold)


def test_image_and_filter_return_after_relaunch_without_writing_to_dataset(driver, pets_root, other_root):
    files = sorted(pets_root.rglob("*"))
    panel = driver.launch(pets_root).get_panel("images")
    driver.select_combo_item(panel.class_combo, "dog")
    driver.wait_until_idle()
    driver.press_keys("D")
    open_dataset(driver, other_root)
    assert (driver.workspace.navigator.current_image_id, panel.class_combo.currentData()) == ("a.png", "")
    driver.window.close()

    driver.launch(pets_root)
    navigator = driver.workspace.navigator
    assert (navigator.current_image_id, list(navigator.image_ids)) == ("b.png", ["a.png", "b.png"])
    assert sorted(pets_root.rglob("*")) == files
    open_dataset(driver, pets_root / "c.png")
    assert (navigator.current_image_id, len(navigator.image_ids)) == ("c.png", 3)


@pytest.mark.parametrize(
    "content", ["{", '{"image_id": "gone.png", "image_filter": {"state": "?", "x": "y"}}']
)
def test_invalid_stored_state_opens_the_first_image(driver, pets_root, content):
    path = get_dataset_settings_path(pets_root)
    path.parent.mkdir()
    path.write_text(content)
    driver.launch(pets_root)
    navigator = driver.workspace.navigator
    assert (navigator.current_image_id, len(navigator.image_ids)) == ("a.png", 3)


def test_model_and_threshold_stay_with_their_dataset(driver, pets_root, other_root, model_path):
    Settings(recent_paths=["earlier"]).save()
    launch_with_saved_model(driver, pets_root)
    select_model(driver, model_path, 0.6)
    open_dataset(driver, other_root)
    assert get_model_state(driver) == ("starter", 0.25)
    assert "another dataset's model" in driver.notification_text
    open_dataset(driver, pets_root)
    assert get_model_state(driver) == ("toy", 0.6)
    driver.window.close()

    launch_with_saved_model(driver, shutil.copytree(pets_root, pets_root.with_name("third")))
    assert get_model_state(driver) == ("starter", 0.25)
    driver.click_button("Use it here too")
    driver.wait_until_idle()
    assert get_model_state(driver) == ("toy", 0.6)

    model_path.unlink()
    open_dataset(driver, pets_root)
    assert get_model_state(driver) == ("starter", 0.25)
    assert "no longer exists" in driver.notification_text


def test_command_line_model_and_model_of_no_dataset_carry_over(driver, pets_root, other_root, model_path):
    driver.launch()
    select_model(driver, model_path, 0.6)
    open_dataset(driver, pets_root)
    assert get_model_state(driver) == ("toy", 0.6)
    driver.window.close()

    driver.launch(pets_root, DetectorConfig(str(model_path)))
    open_dataset(driver, other_root)
    assert get_model_state(driver) == ("toy", 0.6)
