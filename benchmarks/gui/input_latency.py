"""Measures the time from real X input to changed pixels, against other labeling programs. Linux only.

python -m benchmarks.gui.input_latency --baselines LABELME/bin/labelme XANY/bin/xanylabeling
"""

import argparse
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

from app.cli.console import print_message, print_table
from benchmarks.common.paths import COCO128_IMAGE_DIRECTORY
from benchmarks.gui.marked_images import BAND_COLORS, DRAG_BOX, write_coco_dataset, write_datasets
from benchmarks.gui.program_driver import BOXWRIGHT_EXECUTABLE, ProgramDriver, compute_color_mask
from benchmarks.gui.virtual_screen import (
    SCREEN_HEIGHT,
    SCREEN_WIDTH,
    WHEEL_UP_BUTTON,
    VirtualScreen,
    start_virtual_screen,
)

_CENTER_Y = SCREEN_HEIGHT // 2
_SLIDER_COLOR = (0x2F, 0x6F, 0xED)
_FIRST_PAINT_DELAY_MS = 50
_MAX_IDLE_CLOCK_TICKS = 5
"""CPU time per half second, in hundredths of a second."""


def measure_launch(program: ProgramDriver) -> None:
    first_image_ms = []
    first_boxes_ms = []
    shutil.rmtree(program.home_directory / "cache", ignore_errors=True)
    for _ in range(4):
        with program.launch_program("small") as (_, launch_ms):
            first_image_ms.append(launch_ms)
            if program.is_boxwright:
                # Let the image finish painting, so that the next change is the boxes.
                time.sleep(_FIRST_PAINT_DELAY_MS / 1000)
                first_boxes_ms.append(
                    launch_ms + _FIRST_PAINT_DELAY_MS + program.measure_repaint_ms(_CENTER_Y)
                )
                time.sleep(1)
    program.record_median("launch to first image, ms", first_image_ms)
    if first_boxes_ms:
        program.record_median("launch to first boxes, cold cache, ms", first_boxes_ms[:1])
        program.record_median("launch to first boxes, ms", first_boxes_ms[1:])


def measure_small_images(program: ProgramDriver) -> None:
    with program.launch_program("small"):
        time.sleep(2)
        if program.is_boxwright:
            _measure_threshold_slider(program)
        program.record_median("next image, 640 px, ms", program.measure_next_image_ms(range(1, 21), 0.2))


def measure_many_images(program: ProgramDriver) -> None:
    launches_ms = []
    for _ in range(2):
        with program.launch_program("many", load_model=False) as (_, launch_ms):
            launches_ms.append(launch_ms)
    with program.launch_program("many", load_model=False) as (process, launch_ms):
        _wait_until_idle(process)
        program.record_median("launch, 100,000 images, ms", [*launches_ms, launch_ms])
        program.record_median("memory, 100,000 images, MB", [_read_resident_megabytes(process)])
    with program.launch_program("many") as (process, _):
        time.sleep(1.5)
        latencies = program.measure_next_image_ms(range(1, 21), 0.2)
        program.record_median("next image, 100,000 images, ms", latencies)
        if program.is_boxwright:
            _wait_until_idle(process)
            program.record_median("memory with YOLOv3-tiny running, MB", [_read_resident_megabytes(process)])


def measure_large_images(program: ProgramDriver) -> None:
    with program.launch_program("large"):
        time.sleep(2)
        latencies = program.measure_next_image_ms(range(1, 6), 1)
        program.record_median("next 24 MP image after a pause, ms", latencies)
        time.sleep(1)
        # The first four are prefetched and the others arrive in pairs, so a median would mislead.
        latencies = program.measure_next_image_ms(range(6, 24), 0)[4:]
        program.record_median("next 24 MP image back to back, ms", [statistics.mean(latencies)])


def measure_crowded_image(program: ProgramDriver) -> None:
    screen = program.screen
    with program.launch_program("crowded-yolo" if program.is_boxwright else "crowded-labelme"):
        time.sleep(2)
        # The images with odd indices are the crowded ones.
        latencies = program.measure_next_image_ms(range(1, 6), 0.7)[::2]
        program.record_median("open an image with 2,000 boxes, ms", latencies)
        time.sleep(1)

        x, y = _find_drag_box_center(screen)
        screen.move_pointer(x, y)
        time.sleep(0.5)
        latencies = []
        with screen.hold_button():
            for step in range(2, 13):
                time.sleep(0.3)
                latencies.append(
                    program.measure_repaint_ms(y + 10, partial(screen.move_pointer, x + 3 * step, y))
                )
            screen.move_pointer(x, y)
        program.record_median("drag step among 2,000 boxes, ms", latencies[1:])

        latencies = []
        with screen.hold_key("Control_L"):
            for _ in range(5):
                time.sleep(0.6)
                latencies.append(
                    program.measure_repaint_ms(y + 150, partial(screen.click_button, WHEEL_UP_BUTTON))
                )
        program.record_median("zoom step among 2,000 boxes, ms", latencies)


def measure_coco_file(program: ProgramDriver) -> None:
    """Measure Boxwright only, since the baselines do not open COCO files."""
    if not program.is_boxwright:
        return
    for image_count in (40, 100_000):
        dataset_name = f"coco-{image_count}"
        description = f"COCO file of {8 * image_count:,} boxes"
        if not (program.datasets_directory / dataset_name).exists():
            write_coco_dataset(program.datasets_directory, dataset_name, image_count)
        with program.launch_program(dataset_name) as (_, launch_ms):
            program.record_median(f"launch, {description}, ms", [launch_ms])
            time.sleep(2)
            program.screen.click_key("Tab")
            latencies = []
            for key_name in ("Left", "Right") * 10:
                time.sleep(0.15)
                nudge_box = partial(program.screen.click_key, key_name)
                latencies.append(program.measure_repaint_ms(_CENTER_Y + 15, nudge_box))
            program.record_median(f"nudge a box, {description}, ms", latencies)
            time.sleep(2)


def _measure_threshold_slider(program: ProgramDriver) -> None:
    screen = program.screen
    toolbar_x, toolbar_y = 500, 25
    slider_mask = compute_color_mask(screen.read_pixels(toolbar_x, toolbar_y, 700, 50), _SLIDER_COLOR, 3)
    row, column = np.argwhere(slider_mask).min(axis=0)
    slider_x = toolbar_x + column
    slider_y = toolbar_y + row + 7
    latencies = []
    for offset in (4, 90) * 8:
        screen.move_pointer(slider_x + offset, slider_y)
        time.sleep(0.1)
        latencies.append(program.measure_repaint_ms(_CENTER_Y, screen.click_button))
    program.record_median("move a threshold, ms", latencies)
    screen.move_pointer(slider_x + 40, slider_y)
    screen.click_button()


def _find_drag_box_center(screen: VirtualScreen) -> tuple[int, int]:
    """Return the screen position of `DRAG_BOX`, from the extent of the 4:3 image's band."""
    band_color = BAND_COLORS[1]
    upper_half = screen.read_pixels(300, 0, SCREEN_WIDTH - 300, _CENTER_Y)
    image_top = np.flatnonzero(compute_color_mask(upper_half, band_color).sum(axis=1) > 400)[0]
    band_row = screen.read_pixels(0, image_top + 4, SCREEN_WIDTH, 1)[0]
    band_columns = np.flatnonzero(compute_color_mask(band_row, band_color))
    image_width = band_columns[-1] - band_columns[0]
    center_y = image_top + image_width * 0.75 * (DRAG_BOX[1] + DRAG_BOX[3]) / 2
    return band_columns[0] + image_width // 2, round(center_y)


def _read_resident_megabytes(process: subprocess.Popen[bytes]) -> float:
    return int(Path(f"/proc/{process.pid}/statm").read_text().split()[1]) * 4096 / 1e6


def _wait_until_idle(process: subprocess.Popen[bytes]) -> None:
    def read_clock_ticks() -> int:
        user_ticks, system_ticks = Path(f"/proc/{process.pid}/stat").read_text().split()[13:15]
        return int(user_ticks) + int(system_ticks)

    while True:
        initial_ticks = read_clock_ticks()
        time.sleep(0.5)
        if read_clock_ticks() - initial_ticks <= _MAX_IDLE_CLOCK_TICKS:
            return


SCENARIOS = {
    "launch": measure_launch,
    "small": measure_small_images,
    "many": measure_many_images,
    "large": measure_large_images,
    "crowded": measure_crowded_image,
    "coco": measure_coco_file,
}


def print_results(boxwright: ProgramDriver, *baselines: ProgramDriver) -> None:
    rows = []
    for metric, boxwright_value in boxwright.results.items():
        baseline_values = [baseline.results.get(metric) for baseline in baselines]
        cells = [f"{value:.1f}" if value else "" for value in (boxwright_value, *baseline_values)]
        best_value = min(filter(None, baseline_values), default=None)
        rows.append([metric, *cells, f"{best_value / boxwright_value:.1f}×" if best_value else ""])
    print_table(
        ["", boxwright.name, *(baseline.name for baseline in baselines), "best baseline / boxwright"], rows
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--baselines", type=Path, nargs="*", default=[], help="other programs' executables")
    parser.add_argument(
        "--datasets", type=Path, help="a directory that keeps the generated datasets for reuse"
    )
    parser.add_argument("--only", nargs="+", choices=SCENARIOS, default=list(SCENARIOS))
    arguments = parser.parse_args()
    executables = [Path(sys.executable).with_name(BOXWRIGHT_EXECUTABLE), *arguments.baselines]
    with (
        tempfile.TemporaryDirectory() as temporary_name,
        start_virtual_screen(Path(temporary_name)) as screen,
    ):
        home_directory = Path(temporary_name)
        datasets_directory = arguments.datasets or home_directory / "datasets"
        if not datasets_directory.exists():
            write_datasets(COCO128_IMAGE_DIRECTORY, datasets_directory)
        # A launch without --model then loads no model, like the baselines.
        (home_directory / "settings.json").write_text('{"detecting": false}')
        programs = [ProgramDriver(screen, datasets_directory, home_directory, path) for path in executables]
        for scenario in arguments.only:
            for program in programs:
                try:
                    SCENARIOS[scenario](program)
                except TimeoutError:
                    if program.is_boxwright:
                        raise
                    print_message(f"{program.name} timed out in scenario {scenario}")
    print_results(*programs)


if __name__ == "__main__":
    main()
