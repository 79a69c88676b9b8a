"""Tracks the memory of the window and its child processes over a long video or many images. Linux only.

python -m benchmarks.gui.memory video --minutes 30
python -m benchmarks.gui.memory images --images 10000
"""

import argparse
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from time import monotonic

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from app.cli.console import print_message, print_table
from app.launch import open_window
from app.main_window import MainWindow
from benchmarks.common.paths import COCO128_DIRECTORY, SAMPLE_VIDEO, SHARED_DIRECTORY, TINY_WEIGHTS
from benchmarks.gui.application import create_application, run_event_loop
from model.inference.config import DetectorConfig
from tests.support.waiting import wait_until

_SAMPLE_COUNT = 100
_TABLE_ROW_COUNT = 10
_REPAINT_MILLISECONDS = 20


def play_video(window: MainWindow, minutes: float) -> Iterator[int]:
    """Loop the video, and yield the number of frames displayed so far at `_SAMPLE_COUNT` even intervals."""
    playback = window.workspace.playback
    display = window.workspace.display
    frame_count = 0

    def count_frame() -> None:
        nonlocal frame_count
        frame_count += display.frame is not None

    display.changed.connect(count_frame)
    start_time = monotonic()
    for sample_number in range(1, _SAMPLE_COUNT + 1):
        while monotonic() < start_time + minutes * 60 * sample_number / _SAMPLE_COUNT:
            run_event_loop(100)
            assert playback.error_message is None, playback.error_message
            if not playback.is_playing:
                QTest.keyClick(window.canvas, Qt.Key.Key_Space)
        yield frame_count


def browse_images(window: MainWindow, image_count: int) -> Iterator[int]:
    """Step through the images, and yield the number displayed so far at `_SAMPLE_COUNT` even intervals."""
    workspace = window.workspace

    def has_predictions() -> bool:
        image = workspace.display.display_image
        if image is None or not workspace.display.shows_current_image:
            return False
        return workspace.detection.get_predictions(image) is not None

    for index in range(1, image_count + 1):
        QTest.keyClick(window.canvas, Qt.Key.Key_D)
        assert wait_until(has_predictions)
        run_event_loop(_REPAINT_MILLISECONDS)
        assert workspace.navigator.current_index == index
        if index % max(image_count // _SAMPLE_COUNT, 1) == 0:
            yield index


def write_dataset(directory: Path, image_count: int) -> Path:
    """Write labeled photos, each under a new name so that no cache gets a hit, and return the root."""
    # Hard links need a source on the same file system.
    source = shutil.copytree(COCO128_DIRECTORY, directory / "source", copy_function=shutil.copyfile)
    photos = sorted(source.glob("images/val/*.jpg"))
    root = directory / "dataset"
    root.mkdir()
    shutil.copyfile(SHARED_DIRECTORY / "models/coco.names", root / "classes.txt")
    for index in range(image_count):
        photo = photos[index % len(photos)]
        (root / f"{index:06}.jpg").hardlink_to(photo)
        if (label_path := source / "labels/val" / f"{photo.stem}.txt").exists():
            (root / f"{index:06}.txt").hardlink_to(label_path)
    return root


def read_resource_usage() -> tuple[float, float, int, int]:
    """Return this process's megabytes, its children's megabytes, its thread count and its open file count.

    File-backed pages are excluded: the kernel may evict them at any time, which could mask a leak.
    """
    threads = list(Path("/proc/self/task").iterdir())
    child_pids = [pid for thread in threads for pid in (thread / "children").read_text().split()]
    statm_rows = np.array(
        [Path(f"/proc/{pid}/statm").read_text().split() for pid in ("self", *child_pids)], int
    )
    anonymous_pages = statm_rows[:, 1] - statm_rows[:, 2]
    megabytes = anonymous_pages * os.sysconf("SC_PAGE_SIZE") / 1e6
    return megabytes[0], megabytes[1:].sum(), len(threads), len(list(Path("/proc/self/fd").iterdir()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenario", choices=("video", "images"))
    parser.add_argument("--minutes", type=float, default=30)
    parser.add_argument("--images", type=int, default=10_000)
    parser.add_argument("--model", default=str(TINY_WEIGHTS))
    parser.add_argument("--size", type=int, help="the model's input size")
    arguments = parser.parse_args()
    is_video = arguments.scenario == "video"
    with create_application() as temporary_directory:
        path = SAMPLE_VIDEO if is_video else write_dataset(temporary_directory, arguments.images + 1)
        config = DetectorConfig(arguments.model, input_size=arguments.size)
        window = open_window(str(path), config, is_model_explicit=True)
        window.activateWindow()
        assert wait_until(lambda: window.workspace.detection.info and window.isActiveWindow())
        displayed_counts = (
            play_video(window, arguments.minutes) if is_video else browse_images(window, arguments.images)
        )
        samples = []
        for displayed_count in displayed_counts:
            samples.append((displayed_count, *read_resource_usage()))
            print_message(" ".join(f"{value:.0f}" for value in samples[-1]))
        window.close()
    rows = [
        [f"{value:,.0f}" for value in (group[-1, 0], *np.median(group[:, 1:], axis=0))]
        for group in np.array_split(np.array(samples), _TABLE_ROW_COUNT)
    ]
    print_table(["displayed", "window, MB", "children, MB", "threads", "open files"], rows)


if __name__ == "__main__":
    main()
