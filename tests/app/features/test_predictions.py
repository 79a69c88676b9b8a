"""A predictions file in place of a model: on the canvas, to accept, and in Evaluate and Review."""

import json

import pytest
from PIL import Image

from tests.support.noisy_dataset import CORRECT_ROWS, NOISY_ROWS, create_noisy_dataset, read_sorted_rows


@pytest.fixture
def root(tmp_path):
    return create_noisy_dataset(tmp_path / "set")


@pytest.fixture
def prediction_directory(root, tmp_path):
    directory = tmp_path / "predict"
    directory.mkdir()
    for path in root.glob("*.png"):
        (directory / f"{path.stem}.txt").write_text(CORRECT_ROWS.replace("\n", " 0.9\n"))
    return directory


def open_predictions(driver, path):
    driver.stub_file_dialogs(path)
    driver.select_combo_item(driver.window.model_bar.model_combo, "Open predictions")
    driver.wait_until_idle()


def test_predictions_are_shown_accepted_evaluated_and_audited(driver, root, prediction_directory):
    window = driver.launch(root)
    open_predictions(driver, prediction_directory / "right0.txt")
    driver.workspace.reveal_box("unlabelled.png")
    driver.wait_until(lambda: driver.captions == ["cat 0.90", "dog 0.90"])
    driver.press_keys("Shift+Return")
    driver.wait_until_idle()
    assert read_sorted_rows(root / "unlabelled.txt") == read_sorted_rows(root / "right0.txt")

    driver.open_panel("review")
    driver.click_button("Run audit")
    driver.wait_until_idle()
    assert sorted(issue.issue_type for issue in driver.workspace.audit.issues) == sorted(NOISY_ROWS)

    driver.open_panel("evaluate")
    panel = window.get_panel("evaluate")
    (prediction_directory / "right0.txt").write_text("")
    driver.select_combo_item(panel.run_bar.baseline_combo, "vs predictions")
    driver.wait_until_idle()
    panel.run_bar.button.click()
    driver.wait_until_idle()
    first, second = panel.controller.result.evaluations
    assert len(first.metrics.predictions) == len(second.metrics.predictions) + 2 == 32
    assert "changed" not in panel.header.warning_label.text()
    assert driver.workspace.settings.recent_models == []


def test_ambiguous_category_ids_are_resolved_by_a_prompt(driver, root, tmp_path):
    entry = {"image_id": "unlabelled", "category_id": 1, "bbox": [20, 20, 60, 60], "score": 0.9}
    (tmp_path / "results.json").write_text(json.dumps([entry]))
    driver.launch(root)
    open_predictions(driver, tmp_path / "results.json")
    assert "ambiguous" in driver.notification_text
    driver.click_button("Ids start at 1")
    driver.workspace.reveal_box("unlabelled.png")
    driver.wait_until(lambda: driver.captions == ["cat 0.90"])


def test_opening_another_dataset_unloads_the_predictions(driver, root, prediction_directory, tmp_path):
    driver.launch(root)
    open_predictions(driver, prediction_directory / "right0.txt")
    assert driver.workspace.detection.config.stored_detector
    (tmp_path / "other").mkdir()
    Image.new("RGB", (50, 50)).save(tmp_path / "other/a.png")
    driver.workspace.open_location(str(tmp_path / "other"))
    driver.wait_until_idle()
    config = driver.workspace.detection.config
    assert config is None or config.stored_detector is None
