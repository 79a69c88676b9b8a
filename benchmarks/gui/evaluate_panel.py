"""Measures the Evaluate panel in a real window, on 5,000 images with 100 predictions each.

python -m benchmarks.gui.evaluate_panel [--model M] [--images N]
"""

import argparse
import io
import statistics
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from PIL import Image
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication

from app.cli.console import print_table
from app.cli.model_options import add_model_options, build_detector_config
from app.launch import open_window
from app.main_window import MainWindow
from app.panels.evaluate.panel import EvaluatePanel
from benchmarks.common.datasets import write_flat_yolo_dataset
from benchmarks.common.stalls import measure_longest_stall
from benchmarks.common.synthetic_boxes import IMAGE_SIZE, generate_labels_and_predictions
from benchmarks.gui.application import create_application, run_event_loop
from model.evaluation.predictions import Predictions
from model.inference.config import DetectorConfig
from tests.support.waiting import wait_until

_CLASS_NAMES = tuple(f"class {class_id}" for class_id in range(80))
_REPEAT_COUNT = 12
_STALL_OBSERVATION_SECONDS = 4


def write_synthetic_dataset(root: Path, image_count: int) -> Predictions:
    """Write a labeled dataset, and return synthetic predictions for it."""
    labels, predictions = generate_labels_and_predictions(image_count, len(_CLASS_NAMES))
    jpeg = io.BytesIO()
    Image.linear_gradient("L").resize(IMAGE_SIZE).save(jpeg, "JPEG")
    write_flat_yolo_dataset(root, _CLASS_NAMES, ((jpeg.getvalue(), boxes, IMAGE_SIZE) for boxes in labels))
    return Predictions(
        "synthetic", _CLASS_NAMES, {f"{index}.jpg": boxes for index, boxes in enumerate(predictions)}
    )


def measure_update_ms(panel: EvaluatePanel, action: Callable[[], object]) -> float:
    """Return the milliseconds from `action` until a new result has been painted."""
    previous_result = panel.controller.result
    run_event_loop(100)
    start_time = time.perf_counter()
    action()
    assert wait_until(lambda: panel.controller.result is not previous_result, poll_seconds=0.001)
    # The first iteration updates the visible page, and the second paints it.
    QApplication.processEvents()
    QApplication.processEvents()
    return 1000 * (time.perf_counter() - start_time)


def measure_label_deletion_ms(window: MainWindow, panel: EvaluatePanel) -> float:
    workspace = window.workspace
    workspace.navigator.step_by(1)
    assert wait_until(lambda: workspace.display.shows_current_image)
    workspace.overlay.select_boxes(workspace.overlay.scene.boxes.ids[:1].tolist())
    return measure_update_ms(panel, partial(QTest.keyClick, window.canvas, Qt.Key.Key_Delete))


def measure_pages(window: MainWindow, panel: EvaluatePanel) -> None:
    """Print the latency of a label edit and of a threshold change on each page but the COCO summary."""
    slider = window.model_bar.confidence.slider
    step_slider = partial(slider.triggerAction, slider.SliderAction.SliderSingleStepSub)
    rows = []
    for page_index in range(panel.tabs.count() - 1):
        panel.tabs.setCurrentIndex(page_index)
        window.workspace.detection.set_score_threshold(0.25)
        edits_ms = [measure_label_deletion_ms(window, panel) for _ in range(_REPEAT_COUNT)]
        slider_steps_ms = [measure_update_ms(panel, step_slider) for _ in range(_REPEAT_COUNT)]
        values = (statistics.median(edits_ms), max(edits_ms), statistics.median(slider_steps_ms))
        rows.append([panel.tabs.tabText(page_index), *(f"{value:.0f}" for value in values)])
    print_table(("Page, ms", "Label edit", "Slowest", "Slider step"), rows)


def measure_background_stall() -> float:
    """Return the longest stall, in seconds, during the next `_STALL_OBSERVATION_SECONDS`."""
    deadline = time.perf_counter() + _STALL_OBSERVATION_SECONDS
    return measure_longest_stall(lambda: time.perf_counter() > deadline)


def measure_panel(root: Path, predictions: Predictions, config: DetectorConfig | None) -> None:
    window = open_window(str(root), DetectorConfig(), is_model_explicit=False)
    # Without a window manager, shortcuts work only after explicit activation.
    window.activateWindow()
    panel = window.show_panel("evaluate")
    assert isinstance(panel, EvaluatePanel)
    controller = panel.controller
    assert wait_until(lambda: window.workspace.session.is_indexed, 300)

    controller.start_evaluation([predictions], None)
    stall_seconds = {
        "computing metrics": measure_longest_stall(lambda: controller.result),
        "bootstrapping intervals": measure_longest_stall(lambda: controller.extended_metrics),
    }
    measure_pages(window, panel)
    panel.tabs.setCurrentIndex(panel.tabs.count() - 1)
    stall_seconds["computing the COCO summary"] = measure_background_stall()
    if config:
        controller.start_evaluation([config], None)
        stall_seconds["detecting"] = measure_background_stall()
    rows = [(activity, f"{1000 * seconds:.0f}") for activity, seconds in stall_seconds.items()]
    print_table(("While", "Longest stall, ms"), rows)
    window.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--images", type=int, default=5000, help="at least 100")
    add_model_options(parser)
    arguments = parser.parse_args()
    with create_application() as temporary_directory:
        root = temporary_directory / "dataset"
        predictions = write_synthetic_dataset(root, arguments.images)
        measure_panel(root, predictions, build_detector_config(arguments) if arguments.model else None)


if __name__ == "__main__":
    main()
