"""Starts a labeling program on the virtual screen and measures its response to input."""

import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from app.cli.console import print_message
from benchmarks.common.paths import TINY_WEIGHTS
from benchmarks.gui.marked_images import BAND_COLORS
from benchmarks.gui.virtual_screen import SCREEN_HEIGHT, VirtualScreen, measure_latency_ms, start_process

BOXWRIGHT_EXECUTABLE = "boxwright"

# A screen column, and the span of a screen row, that cross the image in every program.
_PROBE_X = 750
_PROBE_ROW_X = 300
_PROBE_ROW_WIDTH = 850
_MIN_BAND_PIXEL_COUNT = 8
_OPTIONS_BEFORE_PATH = {"xanylabeling": ("--no-auto-update-check", "--filename")}


@dataclass
class ProgramDriver:
    """Boxwright or a baseline program, with the medians measured for it so far."""

    screen: VirtualScreen
    datasets_directory: Path
    home_directory: Path
    executable: Path
    results: dict[str, float] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.executable.name

    @property
    def is_boxwright(self) -> bool:
        return self.name == BOXWRIGHT_EXECUTABLE

    @contextmanager
    def launch_program(
        self, dataset_name: str, *, load_model: bool = True
    ) -> Iterator[tuple[subprocess.Popen[bytes], float]]:
        """Open a dataset, and yield the process and the milliseconds until its first image was on screen.

        With `load_model`, Boxwright detects with YOLOv3-tiny. The baselines never load a model.
        """
        command = [
            str(self.executable),
            *_OPTIONS_BEFORE_PATH.get(self.name, ()),
            str(self.datasets_directory / dataset_name),
        ]
        if load_model and self.is_boxwright:
            command += ["--model", str(TINY_WEIGHTS)]
        environment = {
            "DISPLAY": self.screen.display_name,
            "HOME": str(self.home_directory),
            "BOXWRIGHT_SETTINGS": str(self.home_directory / "settings.json"),
            "BOXWRIGHT_CACHE": str(self.home_directory / "cache"),
            "ORT_DISABLE_TELEMETRY": "1",
            # pip has compiled the baselines to bytecode, so a checkout must be allowed to cache its own.
            "PYTHONDONTWRITEBYTECODE": "",
        }
        self._wait_for_blank_screen()
        start_time = time.perf_counter()
        with start_process(command, environment) as process:
            measure_latency_ms(partial(self._is_image_visible, 0))
            yield process, (time.perf_counter() - start_time) * 1000

    def measure_next_image_ms(self, image_indices: range, pause_seconds: float) -> list[float]:
        """Press the next-image key once per index, and return the time until each image is on screen."""
        latencies = []
        for index in image_indices:
            time.sleep(pause_seconds)
            is_visible = partial(self._is_image_visible, index)
            latencies.append(measure_latency_ms(is_visible, partial(self.screen.click_key, "d")))
        return latencies

    def measure_repaint_ms(self, y: int, action: Callable[[], object] = lambda: None) -> float:
        """Call `action` and return the time until a pixel changes in screen row `y`."""
        read_row = partial(self.screen.read_pixels, _PROBE_ROW_X, y, _PROBE_ROW_WIDTH, 1)
        initial_pixels = read_row()
        return measure_latency_ms(lambda: (read_row() != initial_pixels).any(), action)

    def record_median(self, metric: str, values: list[float]) -> None:
        self.results[metric] = statistics.median(values)
        print_message(f"{self.name}: {metric}: {self.results[metric]:.1f}")

    def _wait_for_blank_screen(self) -> None:
        self.screen.move_pointer(_PROBE_X, SCREEN_HEIGHT - 2)
        measure_latency_ms(lambda: not self.screen.read_pixels(_PROBE_X, 0, 1, SCREEN_HEIGHT).any())

    def _is_image_visible(self, index: int) -> bool:
        column = self.screen.read_pixels(_PROBE_X, 0, 1, SCREEN_HEIGHT // 2)
        band_mask = compute_color_mask(column, BAND_COLORS[index % len(BAND_COLORS)])
        return bool(band_mask.sum() >= _MIN_BAND_PIXEL_COUNT)


def compute_color_mask(pixels: np.ndarray, color: tuple[int, int, int], tolerance: int = 12) -> np.ndarray:
    """Return the (...) mask of the (..., 3) `pixels` whose channels are all within `tolerance` of `color`."""
    return np.asarray((np.abs(pixels - color) <= tolerance).all(axis=-1))
