"""The Train panel, with a toy model that learns colored squares in about a second."""

import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication
lazy import onnx

from model.data.discovery.open import open_dataset
from model.inference.config import DetectorConfig
from model.network.checkpoint import read_metadata
from model.training.data.snapshot import create_snapshot
from model.training.options import TrainingOptions
from model.training.run_history import acquire_training_lock
from tests.support.onnx_models import CELL_COUNT, create_dense_rows, write_onnx_model
from tests.support.toy_factories import create_toy_dataset, create_toy_model
from tests.support.train_panel_driver import start_training, wait_for_training
from tests.support.window_driver import LEFT_BUTTON
lazy from model.training.train import train

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="finds the process through /proc")

# Runs the real entry point, clicks Train, and prints a line after the first training step.
WINDOW_SCRIPT = """
import app.launch
from PySide6.QtCore import QTimer
from app.cli import main

open_window = app.launch.open_window

def open_and_train(*arguments):
    window = open_window(*arguments)
    panel = window.show_panel("train")
    window.workspace.detection.model_changed.connect(lambda: QTimer.singleShot(0, click))
    click = lambda: panel.training.run_state or panel.button.click()
    panel.training.changed.connect(
        lambda: panel.training.run_state.last_step and print("training", flush=True)
    )
    return window

app.launch.open_window = open_and_train
main()
"""


@pytest.fixture(autouse=True)
def limit_to_one_thread(monkeypatch):
    """On a network this small, thread synchronization costs more than it saves."""
    monkeypatch.setenv("OMP_NUM_THREADS", "1")


@pytest.fixture(scope="module")
def toy_config(tmp_path_factory):
    return DetectorConfig(
        str(create_toy_model(tmp_path_factory.mktemp("model"))), device="cpu", precision="fp32"
    )


@pytest.fixture
def shapes_root(tmp_path):
    return create_toy_dataset(tmp_path / "shapes", splits={"train": 32, "val": 12, "test": 4})


@pytest.fixture(scope="module")
def checkpoint_path(toy_config, tmp_path_factory):
    directory = tmp_path_factory.mktemp("run")
    snapshot = create_snapshot(open_dataset(create_toy_dataset(directory / "data", 12)))
    return train(snapshot, TrainingOptions(directory / "run.safetensors", toy_config, epochs=2)).path


@pytest.fixture
def runs_directory(shapes_root, checkpoint_path):
    directory = shapes_root / ".boxwright/runs"
    directory.mkdir(parents=True)
    shutil.copyfile(checkpoint_path, directory / "<b>old & good.safetensors")
    return directory


def launch_train_panel(driver, path=None, model=None):
    driver.launch(path, model)
    driver.open_panel("train")
    driver.wait_until_idle()
    return driver.window.get_panel("train")


def open_history(driver, panel):
    driver.click_tab(panel.tabs, "History")
    driver.wait_until_idle()
    return panel.history


def find_training_pid(window_pid=None):
    for children_path in Path(f"/proc/{window_pid or os.getpid()}/task").glob("*/children"):
        with suppress(OSError):  # The thread may have exited.
            for pid in children_path.read_text().split():
                if b"app.workers.training.process" in Path(f"/proc/{pid}/cmdline").read_bytes():
                    return int(pid)
    return None


def is_alive(pid):
    try:
        return "State:\tZ" not in Path(f"/proc/{pid}/status").read_text()
    except OSError:
        return False


def test_empty_states_show_next_step(driver, pets_root):
    panel = launch_train_panel(driver)
    assert panel.hint_label.text().startswith("Open a folder")
    assert not panel.button.isEnabled()
    (pets_root / "b.txt").unlink()
    driver.workspace.open_location(str(pets_root))
    driver.wait_until(lambda: "only one image has boxes" in panel.hint_label.text())
    assert not panel.button.isEnabled()
    assert not (pets_root / ".boxwright").exists()
    driver.wait_until_idle()
    driver.press_keys("D")
    driver.drag_on_canvas((20, 20), (90, 80))
    driver.wait_until(panel.button.isEnabled)
    assert panel.summary_label.text().startswith(
        "Starts from Starter. Train: 1 image. Validation: 1 held out"
    )
    assert "Images left out: 1 unlabeled" in panel.box_counts_label.text()
    assert "scores are noisy" in panel.warning_label.text()
    driver.click_button("Advanced settings")
    driver.select_combo_item(panel.advanced.base_model_combo, "YOLOv3-tiny")
    driver.click_button("Train")
    wait_for_training(driver, panel.training.run_state)
    assert "Download it" in panel.run_page.status_label.text()
    assert "Download it" in driver.notification_text


def test_settings_widgets_set_training_options(driver, shapes_root, toy_config, tmp_path):
    panel = launch_train_panel(driver, shapes_root, toy_config)
    advanced = panel.advanced
    output_path = tmp_path / "out.safetensors"
    assert panel.minimumSizeHint().width() <= 360
    options = advanced.create_options_factory(panel.duration.seconds)(output_path)
    assert (options.seconds, options.epochs, options.horizontal_flip, options.base_model) == (
        60,
        None,
        True,
        toy_config,
    )
    driver.click_tab(panel.duration.presets, "Other")
    driver.click_tab(panel.duration.presets, "15 s")
    assert panel.duration.seconds == 15
    assert driver.canvas.hasFocus()
    driver.click_tab(panel.duration.presets, "Other")
    QTest.keyClicks(QApplication.focusWidget(), "12")
    driver.click_button("Advanced settings")
    driver.process_events_for(0.05)
    assert panel.minimumSizeHint().width() <= 360
    advanced.seed.selectAll()
    QTest.keyClicks(advanced.seed, "7")
    assert (options.learning_rate, options.batch_size, options.frozen_layer_count) == (None, None, None)
    for field, text in (
        (advanced.learning_rate, "0.02"),
        (advanced.batch_size, "6"),
        (advanced.frozen_layers, "0"),
    ):
        field.selectAll()
        QTest.keyClicks(field, text)
    QTest.keyClick(advanced.horizontal_flip, Qt.Key.Key_Space)
    driver.select_combo_item(advanced.loss_combo, "Classic")
    driver.select_combo_item(advanced.size_combo, "320")
    driver.stub_file_dialogs(tmp_path / "darknet53.conv.74")
    driver.select_combo_item(advanced.base_model_combo, "A model or backbone")
    options = advanced.create_options_factory(panel.duration.seconds)(output_path)
    assert (options.seconds, options.seed, options.horizontal_flip, options.loss_name) == (
        720,
        7,
        False,
        "classic",
    )
    assert (options.learning_rate, options.batch_size, options.frozen_layer_count) == (0.02, 6, 0)
    assert (options.base_model.source, options.base_model.input_size) == (
        str(tmp_path / "darknet53.conv.74"),
        320,
    )


def test_improved_model_is_activated_and_used_as_next_base(driver, shapes_root, toy_config, monkeypatch):
    for name in ("app.py", "model.py", "torch.py"):
        (shapes_root.parent / name).write_text("raise SystemExit('the wrong module')")
    monkeypatch.chdir(shapes_root.parent)
    panel = launch_train_panel(driver, shapes_root, toy_config)
    detection = driver.workspace.detection
    page = panel.run_page
    assert panel.summary_label.text() == "Starts from toy. Train: 32 images. Validation: 12 from val."
    class_ids = [
        row[0] for path in shapes_root.glob("labels/train/*") for row in path.read_text().splitlines()
    ]
    assert f"red {class_ids.count('0')}" in panel.box_counts_label.text()
    assert "4 test" in panel.box_counts_label.text()
    wait_for_training(driver, start_training(driver, panel, 25))

    first_checkpoint = shapes_root / ".boxwright/runs/shapes run 1.safetensors"
    record = read_metadata(first_checkpoint).training
    assert record.scores.map50 > 0.5 > record.baseline_scores.map50
    assert (
        page.metrics.map50.text()
        == f"{100 * record.baseline_scores.map50:.1f} → {100 * record.scores.map50:.1f}"
    )
    assert detection.info.classes == ("red", "blue")
    assert detection.score_threshold == pytest.approx(record.scores.best_threshold, abs=0.005)
    assert driver.window.model_bar.model_combo.currentText() == "shapes run 1"
    assert page.curves.loss.series[0].points
    assert len(page.curves.scores.series[0].points) > 2
    before, after = page.previews.tiles[:2]
    assert (before.caption_prefix, after.caption_prefix, before.image_id) == (
        "Before: ",
        "After: ",
        after.image_id,
    )
    assert not page.grab().isNull()
    # At heights where the page barely fits, an oscillating scroll bar would overflow the stack.
    threshold_height = driver.window.height() + page.verticalScrollBar().maximum()
    widths = set()
    for height in (*range(threshold_height - 20, threshold_height + 40, 2), driver.window.height()):
        driver.window.resize(1366, height)
        driver.process_events_for(0)
        widths.add(page.previews.width())
    assert len(widths) == 1
    QTest.mouseClick(page.previews, LEFT_BUTTON, pos=page.previews.get_tile_rect(3).center())
    driver.wait_until(lambda: driver.workspace.display.image_id == page.previews.tiles[3].image_id)

    driver.click_button("Go back to toy")
    driver.wait_until_idle()
    assert (detection.config, detection.score_threshold) == (toy_config, 0.25)
    driver.click_button("Use it")
    driver.wait_until_idle()
    second_run = start_training(driver, panel, 1)
    wait_for_training(driver, second_run)
    assert second_run.checkpoint_path.stem == "shapes run 2"
    assert second_run.start_event.base_model_name == "shapes run 1"
    assert second_run.result.before.map50 == pytest.approx(record.scores.map50, abs=0.02)
    assert detection.info.name == ("shapes run 2" if second_run.result.has_improved else "shapes run 1")


@linux_only
def test_stop_keeps_best_checkpoint_and_killed_run_resumes(driver, shapes_root, toy_config):
    panel = launch_train_panel(driver, shapes_root, toy_config)
    run_state = start_training(driver, panel, 100_000)
    driver.wait_until(lambda: "left" in panel.run_page.status_label.text(), 60)
    assert os.getpriority(os.PRIO_PROCESS, find_training_pid()) > os.getpriority(os.PRIO_PROCESS, 0)
    driver.press_keys("Space")
    assert driver.workspace.session.dataset.get_reviewed_count() == 1
    driver.click_button("Stop")
    wait_for_training(driver, run_state)
    assert run_state.result.was_stopped
    assert read_metadata(run_state.checkpoint_path).training.scores == run_state.result.after
    assert panel.run_page.status_label.text().startswith("Stopped early")

    driver.click_button("Resume")
    resumed = panel.training.run_state
    driver.wait_until(lambda: resumed.last_step or resumed.is_finished, 60)
    assert resumed.checkpoint_path == run_state.checkpoint_path
    assert resumed.last_step.epochs > run_state.result.epochs
    driver.open_panel("labels")
    os.kill(find_training_pid(), signal.SIGKILL)
    wait_for_training(driver, resumed)
    assert "memory ran out" in driver.notification_text
    driver.click_button("Resume")
    assert panel.training.is_running
    panel.training.stop_training()
    wait_for_training(driver, panel.training.run_state)
    assert read_metadata(run_state.checkpoint_path).training.scores == run_state.result.after


@linux_only
def test_training_process_exits_when_window_is_killed(shapes_root, toy_config, tmp_path, monkeypatch):
    monkeypatch.setenv("BOXWRIGHT_SETTINGS", str(tmp_path / "settings.json"))
    command = [sys.executable, "-c", WINDOW_SCRIPT, shapes_root, "--model", toy_config.source]
    with subprocess.Popen(
        command, cwd=Path(__file__).parents[3], stdout=subprocess.PIPE, text=True
    ) as window:
        try:
            assert window.stdout.readline() == "training\n"
            pid = find_training_pid(window.pid)
        finally:
            window.kill()
    deadline = time.monotonic() + 10
    while is_alive(pid):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    acquire_training_lock(shapes_root).handle.close()


def test_finished_run_does_not_affect_other_dataset_or_model(driver, shapes_root, pets_root, toy_config):
    panel = launch_train_panel(driver, shapes_root, toy_config)
    run_state = start_training(driver, panel, 8)
    driver.workspace.open_location(str(pets_root))
    driver.select_combo_item(driver.window.model_bar.model_combo, "No model")
    driver.wait_until(lambda: "shapes, which is no longer open" in panel.summary_label.text())
    wait_for_training(driver, run_state)
    assert run_state.result.has_improved
    assert driver.workspace.detection.config is None
    assert run_state.checkpoint_path.parent == shapes_root / ".boxwright/runs"
    assert not (pets_root / ".boxwright").exists()
    assert panel.training.history.runs == []
    driver.click_button("Use it")
    driver.wait_until_idle()
    assert driver.workspace.detection.info.name == "shapes run 1"


@linux_only
def test_crash_before_first_checkpoint_offers_retry(driver, shapes_root, toy_config):
    panel = launch_train_panel(driver, shapes_root, toy_config)
    run_state = start_training(driver, panel, 1)
    driver.wait_until(find_training_pid)
    os.kill(find_training_pid(), signal.SIGTERM)
    wait_for_training(driver, run_state)
    assert "crashed" in panel.run_page.status_label.text()
    driver.click_button("Try again")
    driver.process_events_for(0.05)
    driver.click_button("Stop")
    wait_for_training(driver, panel.training.run_state)
    assert panel.run_page.status_label.text() == "Stopped before there was a model to keep."
    assert find_training_pid() is None
    assert panel.training.history.runs == []


def test_training_errors_are_shown_in_panel(driver, shapes_root, tmp_path):
    (tmp_path / "page.weights").write_text("<html>Not found</html>")
    panel = launch_train_panel(driver, shapes_root, DetectorConfig(str(tmp_path / "page.weights")))
    lock = acquire_training_lock(shapes_root)
    wait_for_training(driver, start_training(driver, panel, 1))
    assert panel.run_page.status_label.text().startswith("Another window is training")
    lock.handle.close()
    wait_for_training(driver, start_training(driver, panel, 1))
    assert "page.weights: this is a web page" in panel.run_page.status_label.text()
    assert panel.button.text() == "Train"
    assert panel.training.history.runs == []


def test_past_run_can_be_used_compared_renamed_and_deleted(driver, shapes_root, toy_config, runs_directory):
    panel = launch_train_panel(driver, shapes_root, toy_config)
    history = open_history(driver, panel)
    detection = driver.workspace.detection
    assert "from toy" in history.run_list.describe_row(0)
    assert not history.grab().isNull()
    driver.click_button("Use")
    driver.wait_until_idle()
    assert detection.info.name == "<b>old & good"

    driver.click_button("Compare")
    driver.wait_until_idle()
    evaluations = driver.window.get_panel("evaluate").controller.result.evaluations
    assert driver.window.get_panel("evaluate").isVisible()
    assert [evaluation.predictions.info.name for evaluation in evaluations] == ["<b>old & good", "toy"]

    driver.open_panel("train")
    for name in ("../outside", "best yet"):
        driver.click_button("Rename")
        QTest.keyClicks(QApplication.focusWidget(), name)
        driver.press_keys("Return")
        driver.wait_until_idle()
    assert "file name" in driver.notification_text
    assert driver.canvas.hasFocus()
    assert [path.name for path in runs_directory.iterdir()] == ["best yet.safetensors"]
    assert driver.window.model_bar.model_combo.currentText() == detection.info.name == "best yet"

    QTest.mouseClick(history.buttons["Delete"], LEFT_BUTTON)
    driver.wait_until_idle()
    assert any(runs_directory.iterdir())
    driver.click_button("Delete run")
    driver.wait_until_idle()
    assert not any(runs_directory.iterdir())
    assert detection.config == toy_config
    assert driver.workspace.settings.recent_models == [toy_config.source]


def test_base_model_defaults_to_last_run_without_active_model(driver, shapes_root, runs_directory):
    assert (
        launch_train_panel(driver, shapes_root).summary_label.text().startswith("Starts from <b>old & good.")
    )


def test_summary_explains_why_an_onnx_model_is_not_the_base_model(driver, pets_root, tmp_path):
    output = create_dense_rows(CELL_COUNT, (24, 32, 16, 16, 0.8)).T
    path = write_onnx_model(tmp_path / "other.onnx", {"output0": output})
    summary_text = launch_train_panel(driver, pets_root, DetectorConfig(str(path))).summary_label.text()
    assert summary_text.startswith("Starts from Starter.")
    assert "“other” cannot be fine-tuned" in summary_text


def test_model_export_asks_before_overwriting(driver, checkpoint_path, tmp_path):
    driver.launch(model=DetectorConfig(str(checkpoint_path), precision="fp32"))

    def export_model(title):
        menu_bar = driver.window.menuBar()
        QTest.mouseClick(menu_bar, LEFT_BUTTON, pos=menu_bar.actionGeometry(menu_bar.actions()[0]).center())
        driver.click_menu_item("Export model as")
        driver.wait_until(lambda: QApplication.activePopupWidget().title() == "Export model as")
        driver.click_menu_item(title)
        driver.wait_until_idle()

    driver.stub_file_dialogs(tmp_path / "mine")
    export_model("ONNX")
    onnx.checker.check_model(tmp_path / "mine.onnx")
    (tmp_path / "mine.names").write_text("precious")
    export_model("Darknet")
    assert "would replace mine.names" in driver.notification_text
    assert not (tmp_path / "mine.weights").exists()
    driver.click_button("Replace")
    driver.wait_until_idle()
    assert (tmp_path / "mine.names").read_text().split() == ["red", "blue"]
    assert "[yolo]" in (tmp_path / "mine.cfg").read_text()
    assert (tmp_path / "mine.weights").exists()
