"""Measures uncertainty ranking and auto-labeling in a real window, on a large unlabeled directory.

python -m benchmarks.gui.auto_label MODEL PHOTO_DIRECTORY [--images N]

The images are hard links to a few small files, so nearly every prediction is a cache hit. The times therefore
cover everything except inference.
"""

import argparse
import gc
from pathlib import Path

from PIL import Image

from app.launch import open_window
from app.panels.auto_label_dialog import AutoLabelDialog
from app.state.dataset.image_filter import UNCERTAINTY_ORDER, ImageFilter
from benchmarks.gui.application import create_application
from benchmarks.gui.step_timing import StepRecorder
from model.inference.config import DetectorConfig

_DISTINCT_IMAGE_COUNT = 40
_IMAGE_SIZE = (128, 128)
_POLL_SECONDS = 0.004


def write_images(photo_directory: Path, root: Path, image_count: int) -> None:
    root.mkdir()
    for index, photo in enumerate(sorted(photo_directory.glob("*.jpg"))[:_DISTINCT_IMAGE_COUNT]):
        Image.open(photo).convert("RGB").resize(_IMAGE_SIZE).save(root / f"{index:06}.jpg")
    for index in range(_DISTINCT_IMAGE_COUNT, image_count):
        (root / f"{index:06}.jpg").hardlink_to(root / f"{index % _DISTINCT_IMAGE_COUNT:06}.jpg")


def measure_auto_labeling(root: Path, model: str, recorder: StepRecorder) -> None:
    window = open_window(str(root), DetectorConfig(model), is_model_explicit=True)
    workspace = window.workspace
    navigator = workspace.navigator
    gc.freeze()

    def is_idle() -> bool:
        return not workspace.jobs.running_jobs

    recorder.measure_step(
        "Open", until=lambda: workspace.session.is_indexed and workspace.detection.latency_milliseconds
    )
    recorder.measure_step(
        "Most uncertain first",
        action=lambda: navigator.set_filter(ImageFilter(order=UNCERTAINTY_ORDER)),
        until=is_idle,
    )
    # Matches a tenth of the file names.
    recorder.measure_step(
        "Filter", action=lambda: navigator.set_filter(ImageFilter(text="0.jpg")), until=is_idle
    )
    recorder.measure_step(
        f"Preview {len(navigator.image_ids):,} images",
        action=window.commands["auto_label"].trigger,
        until=is_idle,
    )
    dialog = window.findChild(AutoLabelDialog)
    assert dialog is not None
    recorder.measure_step(
        f"Accept {dialog.total_label.text()}", action=dialog.accept_button.click, until=is_idle
    )
    recorder.measure_step("Undo", action=workspace.session.undo, until=is_idle)
    workspace.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument(
        "photo_directory", type=Path, help=f"a directory of at least {_DISTINCT_IMAGE_COUNT} JPEGs"
    )
    parser.add_argument("--images", type=int, default=100_000)
    arguments = parser.parse_args()
    with create_application("-platform", "offscreen") as temporary_directory:
        root = temporary_directory / "images"
        write_images(arguments.photo_directory, root, arguments.images)
        recorder = StepRecorder(_POLL_SECONDS)
        measure_auto_labeling(root, arguments.model, recorder)
        recorder.print_results(f"{arguments.images:,} images")


if __name__ == "__main__":
    main()
