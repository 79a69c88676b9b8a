"""Measures next-image latency, from key press to changed pixels: idle, learning and training. Linux only.

python -m benchmarks.gui.train_panel
"""

import shutil
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

from app.cli.console import print_table
from benchmarks.common.paths import BCCD_DIRECTORY, TINY_WEIGHTS
from benchmarks.gui.program_driver import BOXWRIGHT_EXECUTABLE
from benchmarks.gui.virtual_screen import (
    SCREEN_HEIGHT,
    SCREEN_WIDTH,
    VirtualScreen,
    measure_latency_ms,
    start_process,
    start_virtual_screen,
)
from model.training.run_history import list_runs
from tests.support.waiting import wait_until

# Screen positions in the maximized window.
_TRAIN_TAB = (SCREEN_WIDTH - 308, 90)
_FIFTEEN_SECONDS_BUTTON = (SCREEN_WIDTH - 354, 135)
_TRAIN_BUTTON = (SCREEN_WIDTH - 54, 135)
_STEP_COUNT = 40
_PAUSE_SECONDS = 0.2
_STARTUP_SECONDS = 10


def measure_next_image_ms(screen: VirtualScreen) -> list[float]:
    read_row = partial(screen.read_pixels, 400, SCREEN_HEIGHT // 2, 600, 1)

    def has_image_changed(initial_pixels: np.ndarray) -> bool:
        return bool((read_row() != initial_pixels).mean() > 0.5)

    latencies = []
    for _ in range(_STEP_COUNT):
        time.sleep(_PAUSE_SECONDS)
        latencies.append(
            measure_latency_ms(partial(has_image_changed, read_row()), partial(screen.click_key, "d"))
        )
    return latencies


def click_at(screen: VirtualScreen, position: tuple[int, int]) -> None:
    screen.move_pointer(*position)
    screen.click_button()


def start_learning(screen: VirtualScreen, process: subprocess.Popen[bytes]) -> None:
    """Nudge a box in each image until the learning process starts, which then learns 200 earlier images."""

    def has_child_process() -> bool:
        return subprocess.run(["pgrep", "--parent", str(process.pid)], capture_output=True).returncode == 0

    for _ in range(_STEP_COUNT):
        for key_name in ("Tab", "Left", "Escape", "d"):
            screen.click_key(key_name)
            time.sleep(_PAUSE_SECONDS)
        if has_child_process():
            return
    raise TimeoutError("the edits did not start the learning process")


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as temporary_name,
        start_virtual_screen(Path(temporary_name)) as screen,
    ):
        root = shutil.copytree(BCCD_DIRECTORY, Path(temporary_name, "bccd"), copy_function=shutil.copyfile)
        root.chmod(0o755)
        command = [
            str(Path(sys.executable).with_name(BOXWRIGHT_EXECUTABLE)),
            str(root),
            "--model",
            str(TINY_WEIGHTS),
        ]
        environment = {
            "DISPLAY": screen.display_name,
            "BOXWRIGHT_SETTINGS": f"{temporary_name}/settings.json",
            "BOXWRIGHT_CACHE": f"{temporary_name}/cache",
        }
        with start_process(command, environment) as process:
            time.sleep(_STARTUP_SECONDS)
            click_at(screen, _TRAIN_TAB)
            time.sleep(1)
            click_at(screen, _FIFTEEN_SECONDS_BUTTON)
            latencies_by_state = {"idle": measure_next_image_ms(screen)}
            start_learning(screen, process)
            time.sleep(_STARTUP_SECONDS)
            latencies_by_state["while learning"] = measure_next_image_ms(screen)
            click_at(screen, _TRAIN_BUTTON)
            time.sleep(_STARTUP_SECONDS)
            latencies_by_state["while training"] = measure_next_image_ms(screen)
            assert wait_until(lambda: list_runs(root), poll_seconds=0.1), (
                "the clicks did not start a training run"
            )
    rows = [
        [state, *(f"{value:.1f}" for value in np.percentile(latencies, (50, 95, 100)))]
        for state, latencies in latencies_by_state.items()
    ]
    print_table(["next image, ms", "median", "95th percentile", "maximum"], rows)


if __name__ == "__main__":
    main()
