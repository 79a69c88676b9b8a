"""Measures the image grid and the commands for many images, in a real window on 100,000 images.

python -m benchmarks.gui.image_grid [--images N]

Paint and selection times are the GUI thread's CPU time, which other load on the machine does not affect.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from functools import partial

from PySide6.QtCore import Qt

from app.cli.console import print_table
from app.launch import open_window
from app.main_window import MainWindow
from benchmarks.common.stalls import measure_longest_stall
from benchmarks.gui.application import create_application, run_event_loop
from benchmarks.gui.step_timing import StepRecorder
from model.inference.config import DetectorConfig
from tests.support.large_datasets import write_yolo_dataset

_BOXES_PER_IMAGE = 10
_REPEAT_COUNT = 20
_LOAD_MILLISECONDS = 300
_MOVED_IMAGE_COUNT = 100


def measure_cpu_milliseconds(action: Callable[[], object]) -> float:
    start_time = time.thread_time()
    action()
    return 1000 * (time.thread_time() - start_time)


def measure_grid(window: MainWindow) -> None:
    """Print the time to paint pages throughout the grid, and to select images."""
    window.central_view.show_grid()
    assert window.central_view.grid_page
    grid = window.central_view.grid_page.grid
    selection = window.workspace.image_selection
    timings: dict[str, list[float]] = {}
    for repeat_index in range(_REPEAT_COUNT):
        index = (grid.tile_count - 1) * repeat_index // (_REPEAT_COUNT - 1)
        grid.scroll_to_tile(index)
        run_event_loop(_LOAD_MILLISECONDS)
        actions: dict[str, Callable[[], object]] = {
            "Paint a page": grid.viewport().repaint,
            "Select a range": partial(selection.select_index, index, Qt.KeyboardModifier.ShiftModifier),
            "Select all": selection.select_all,
        }
        for title, action in actions.items():
            timings.setdefault(title, []).append(measure_cpu_milliseconds(action))
    rows = [
        (title, f"{statistics.median(times):.1f}", f"{max(times):.1f}") for title, times in timings.items()
    ]
    print_table((f"Grid of {grid.tile_count:,} images", "Median CPU ms", "Max CPU ms"), rows)


def measure_commands(window: MainWindow) -> None:
    """Print the duration and the longest stall of each command."""
    workspace = window.workspace
    recorder = StepRecorder()

    def measure_command(title: str, name: str) -> None:
        recorder.measure_step(
            title, action=window.commands[name].trigger, until=lambda: not workspace.jobs.running_jobs
        )

    for title, name in (("Move to val", "move_images_to_val"), ("Remove", "remove_images")):
        workspace.image_selection.select_index(0)
        workspace.image_selection.select_index(_MOVED_IMAGE_COUNT - 1, Qt.KeyboardModifier.ShiftModifier)
        measure_command(f"{title}: {_MOVED_IMAGE_COUNT} images", name)
    workspace.image_selection.select_all()
    measure_command("Mark all as reviewed", "mark_images_reviewed")
    measure_command("Undo", "undo")
    measure_command("Move all to test", "move_images_to_test")
    measure_command("Undo", "undo")
    for name in ("train", "review", "evaluate"):
        recorder.measure_step(
            f"Open the {name} panel",
            action=partial(window.show_panel, name),
            until=lambda: not workspace.jobs.running_jobs,
        )
    recorder.print_results("Command")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=100_000)
    arguments = parser.parse_args()
    with create_application() as directory:
        write_yolo_dataset(directory / "dataset", arguments.images, _BOXES_PER_IMAGE)
        window = open_window(str(directory / "dataset"), DetectorConfig(), is_model_explicit=False)
        window.showNormal()
        window.resize(1366, 740)
        measure_longest_stall(
            lambda: window.workspace.session.is_indexed and not window.workspace.jobs.running_jobs
        )
        measure_grid(window)
        measure_commands(window)
        window.close()


if __name__ == "__main__":
    main()
