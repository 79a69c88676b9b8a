"""The labelling loop in the window: auto-label, active-learning order and the retraining prompt."""

import json

import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from app.panels.auto_label_dialog import AutoLabelDialog
from app.state.jobs import Job
from model.data.discovery.open import open_dataset
from model.inference.config import DetectorConfig
from model.inference.detector_factory import load_detector
from model.review.active_learning import rank_images
from tests.support.toy_factories import create_toy_dataset, create_toy_model


@pytest.fixture
def toy_config(tmp_path):
    return DetectorConfig(str(create_toy_model(tmp_path / "model")), device="cpu", precision="fp32")


@pytest.fixture
def shapes_root(tmp_path):
    """The first 9 of 24 images are labelled."""
    root = create_toy_dataset(tmp_path / "shapes", 24)
    for index in range(9, 24):
        (root / f"labels/shape{index}.txt").unlink()
    return root


def open_auto_label_dialog(driver):
    driver.press_keys("Ctrl+Shift+Return")
    driver.wait_until_idle()
    return driver.window.findChild(AutoLabelDialog)


def test_auto_label_previews_applies_and_undoes(driver, photos_root, tiny_config, shared):
    expected = json.loads((shared / "reference/yolov3-tiny/expected.json").read_text())
    counts = [sum(box["score"] >= 0.45 for box in boxes) for boxes in expected.values()]
    window = driver.launch(photos_root, tiny_config)
    dialog = open_auto_label_dialog(driver)
    dataset = driver.workspace.session.dataset
    for _ in range(2):
        QTest.keyClick(dialog.threshold_slider, Qt.Key.Key_PageUp)
    driver.wait_until_idle()
    labeled_count = sum(map(bool, counts))
    assert dialog.total_label.text() == f"{sum(counts)} boxes in {labeled_count} of 6 images."
    assert not list(photos_root.glob("*.txt"))
    QTest.mouseClick(dialog.accept_button, Qt.MouseButton.LeftButton)
    driver.activate_window()
    driver.wait_until_idle()
    assert [len(dataset.get_labels(image).boxes) for image in expected] == counts
    assert window.get_panel("labels").model_labeled_warning.isVisible()
    assert window.canvas_bar.model_labeled_badge.isVisible()
    assert window.get_panel("images").image_list.describe_row(0).count(f"\n{counts[0]} model-label") == 1

    driver.press_keys("Tab", "Del")
    assert len(dataset.get_dismissed_predictions(dataset.images[0])) == 1
    driver.press_keys("Space")
    driver.select_combo_item(window.get_panel("images").state_combo, "Model-labeled")
    driver.wait_until_idle()
    assert len(driver.workspace.navigator.image_ids) == labeled_count - 1 == dataset.get_model_labeled_count()
    driver.press_keys("Ctrl+Z", "Ctrl+Z", "Ctrl+Z")
    driver.wait_until_idle()
    assert not list(photos_root.glob("0*.txt"))
    assert not window.get_panel("labels").model_labeled_warning.isVisible()


def test_auto_label_preview_covers_listed_images_and_closes_with_model(driver, shapes_root, toy_config):
    window = driver.launch(shapes_root, toy_config)
    driver.workspace.detection.set_score_threshold(0.1)
    QTest.keyClicks(window.get_panel("images").search_edit, "shape2")
    driver.wait_until_idle()
    dialog = open_auto_label_dialog(driver)
    assert "in 4 of 5 images" in dialog.total_label.text()
    assert {check_box.text(): check_box.isChecked() for check_box, _ in dialog.class_rows.values()} == {
        "red": True,
        "other (new class)": False,
    }
    driver.click_button("None")
    driver.wait_until_idle()
    assert not dialog.accept_button.isEnabled()
    driver.workspace.detection.load_model(None)
    driver.wait_until(lambda: window.findChild(AutoLabelDialog) is None)


def test_uncertainty_order_keeps_nearby_images_when_model_changes(driver, shapes_root, toy_config, tmp_path):
    def compute_ranking(config):
        return rank_images(open_dataset(shapes_root), load_detector(config))

    window = driver.launch(shapes_root / "images/shape9.png", toy_config)
    navigator = driver.workspace.navigator
    ranking = compute_ranking(toy_config)
    driver.select_combo_item(window.get_panel("images").order_combo, "Most uncertain first")
    driver.wait_until_idle()
    expected_order = [image for image in ranking.pending if image != "images/shape9.png"]
    assert expected_order != sorted(expected_order, key=driver.workspace.session.dataset.images.index)
    assert list(navigator.image_ids) == [*ranking.completed, "images/shape9.png", *expected_order]
    before = list(navigator.image_ids)
    driver.press_keys("N", "N")
    driver.wait_until_idle()
    assert navigator.current_image_id == expected_order[1]
    assert list(navigator.image_ids) == before

    other_config = DetectorConfig(
        str(create_toy_model(tmp_path / "other", seed=1)), device="cpu", precision="fp32"
    )
    driver.workspace.detection.load_model(other_config)
    driver.wait_until_idle()
    nearby_images = before[: navigator.current_index + 4]
    assert (
        list(navigator.image_ids)
        == nearby_images
        + [image for image in compute_ranking(other_config).pending if image not in nearby_images]
        != before
    )
    driver.select_combo_item(window.get_panel("images").order_combo, "By name")
    assert navigator.image_ids == driver.workspace.session.dataset.images


def test_ranking_pauses_for_other_jobs_and_can_be_cancelled_and_resumed(driver, shapes_root, toy_config):
    window = driver.launch(shapes_root, toy_config)
    jobs = driver.workspace.jobs
    navigator = driver.workspace.navigator
    training = Job("Training")
    jobs.add_job(training)
    driver.select_combo_item(window.get_panel("images").order_combo, "Most uncertain first")
    driver.wait_until(lambda: "paused" in window.status_bar.job_progress.title_label.text())
    QTest.mouseClick(window.status_bar.job_progress.cancel_button, Qt.MouseButton.LeftButton)
    jobs.remove_job(training)
    driver.wait_until_idle()
    assert list(navigator.image_ids) == list(driver.workspace.session.dataset.images)
    driver.click_button("Resume")
    driver.wait_until_idle()
    assert list(navigator.image_ids) != list(driver.workspace.session.dataset.images)


def test_tenth_labeled_image_shows_prompt_that_starts_training(driver, shapes_root, toy_config, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setattr("app.state.training.retraining_prompt._EDIT_DELAY_MILLISECONDS", 1)
    monkeypatch.setattr("model.review.retraining._SHORT_RUN_SECONDS", 1)
    window = driver.launch(shapes_root / "images/shape9.png", toy_config)
    assert not driver.notification_text
    driver.press_keys("N")
    driver.wait_until(lambda: "You have labeled 10 images" in driver.notification_text)
    driver.click_button("Train for")
    run_state = driver.workspace.training.run_state
    driver.wait_until(lambda: run_state.is_finished, 90)
    assert run_state.start_event.training_image_count + run_state.start_event.validation_image_count == 10
    assert run_state.result
    window.show_panel("train")
    driver.press_keys("N")
    driver.wait_until_idle()
    assert window.get_panel("train").run_page.isVisible()
    assert "You have labeled" not in driver.notification_text
    assert window.get_panel("train").duration.minutes.isVisible()
    assert driver.canvas.hasFocus()

    driver.workspace.detection.switch_model(str(run_state.checkpoint_path))
    driver.wait_until_idle()
    assert window.get_panel("images").order_combo.currentText() == "Most uncertain first"
    driver.select_combo_item(window.get_panel("images").order_combo, "By name")
    driver.press_keys("D")
    driver.wait_until_idle()
    assert window.get_panel("images").order_combo.currentText() == "By name"


def test_train_panel_shows_duration_of_prompted_run(driver, shapes_root, toy_config, monkeypatch):
    monkeypatch.setattr("app.state.training.retraining_prompt._EDIT_DELAY_MILLISECONDS", 1)
    window = driver.launch(shapes_root / "images/shape9.png", toy_config)
    driver.press_keys("N")
    driver.wait_until(lambda: "You have labeled 10 images" in driver.notification_text)
    window.show_panel("train")
    driver.click_button("Train for 15 s")
    presets = window.get_panel("train").duration.presets
    driver.wait_until(lambda: presets.tabText(presets.currentIndex()) == "15 s")


def test_undoing_tenth_label_clears_prompt(driver, shapes_root, toy_config, monkeypatch):
    monkeypatch.setattr("app.state.training.retraining_prompt._EDIT_DELAY_MILLISECONDS", 1)
    driver.launch(shapes_root / "images/shape9.png", toy_config)
    driver.press_keys("N")
    driver.wait_until(lambda: "You have labeled 10 images" in driver.notification_text)
    driver.press_keys("Ctrl+Z")
    driver.wait_until(lambda: "You have labeled" not in driver.notification_text)
    driver.press_keys("Ctrl+Shift+Z")
    driver.wait_until(lambda: "You have labeled 10 images" in driver.notification_text)


def test_training_error_clears_when_labels_change(driver, pets_root):
    (pets_root / "b.txt").unlink()
    driver.launch(pets_root)
    training = driver.workspace.training
    training.start_training(training.create_options_factory(15))
    driver.wait_until(
        lambda: "only one image has boxes" in driver.notification_text and not training.is_running
    )
    driver.press_keys("Tab", "Right")
    driver.wait_until(lambda: training.run_state is None and not driver.notification_text)
