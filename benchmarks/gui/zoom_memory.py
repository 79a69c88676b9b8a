"""Measures the window's peak resident memory while stepping through zoomed 100-megapixel images. Linux only.

python -m benchmarks.gui.zoom_memory --suffix .jpg
"""

import argparse
import re
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from PIL import Image
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from app.cli.console import print_table
from app.launch import open_window
from app.main_window import MainWindow
from benchmarks.common.paths import COCO128_IMAGE_DIRECTORY, TINY_WEIGHTS
from benchmarks.gui.application import create_application, run_event_loop
from model.inference.config import DetectorConfig
from tests.support.waiting import wait_until

_IMAGE_SIZE = (12_240, 8_160)
_IMAGE_COUNT = 8
_ZOOM_FACTOR = 12
_SLOW_STEP_COUNT = 3
_FAST_STEP_MILLISECONDS = 150
_TIMEOUT_SECONDS = 600


def write_images(directory: Path, suffix: str) -> None:
    """Write one enlarged photograph under `_IMAGE_COUNT` names."""
    first_path = directory / f"0{suffix}"
    with Image.open(min(COCO128_IMAGE_DIRECTORY.glob("*.jpg"))) as photo:
        photo.convert("RGB").resize(_IMAGE_SIZE, Image.Resampling.NEAREST).save(first_path, compress_level=1)
    for index in range(1, _IMAGE_COUNT):
        (directory / f"{index}{suffix}").hardlink_to(first_path)


def wait_for_full_resolution(window: MainWindow) -> None:
    """Zoom in on the current image, and wait until it is painted at full resolution."""
    display = window.workspace.display
    assert wait_until(lambda: display.shows_current_image, _TIMEOUT_SECONDS)
    if window.canvas.viewport == window.canvas.viewport.fitted:
        window.canvas.zoom_by(_ZOOM_FACTOR)
    assert wait_until(lambda: display.full_resolution_image, _TIMEOUT_SECONDS)
    window.canvas.repaint()


def read_peak_megabytes() -> int:
    """Return the peak resident set size, which includes the pages of mapped files."""
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 // 10**6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suffix", default=".jpg")
    arguments = parser.parse_args()
    with create_application() as temporary_directory:
        directory = temporary_directory / "images"
        directory.mkdir()
        # In another process, so that encoding does not count toward the peak.
        with ProcessPoolExecutor(1) as executor:
            executor.submit(write_images, directory, arguments.suffix).result()
        window = open_window(str(directory), DetectorConfig(str(TINY_WEIGHTS)), is_model_explicit=True)
        window.activateWindow()
        assert wait_until(
            lambda: window.workspace.detection.info and window.isActiveWindow(), _TIMEOUT_SECONDS
        )
        rows = [("model loaded", read_peak_megabytes())]
        for _ in range(_SLOW_STEP_COUNT):
            wait_for_full_resolution(window)
            QTest.keyClick(window.canvas, Qt.Key.Key_D)
        rows.append(("waiting for each image", read_peak_megabytes()))
        for _ in range(_IMAGE_COUNT - _SLOW_STEP_COUNT - 1):
            run_event_loop(_FAST_STEP_MILLISECONDS)
            QTest.keyClick(window.canvas, Qt.Key.Key_D)
        wait_for_full_resolution(window)
        rows.append(("stepping quickly", read_peak_megabytes()))
        window.close()
    print_table(["stage", "peak so far, MB"], rows)


if __name__ == "__main__":
    main()
