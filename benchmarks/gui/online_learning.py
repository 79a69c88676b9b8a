"""Measures the time from leaving a labeled image to the next image's updated proposals, in a real window.

python -m benchmarks.gui.online_learning DATASET... [--images N]

The dataset's training images are copied without labels, and each then receives its labels as one edit.
"""

import argparse
import shutil
import statistics
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from app.cli.console import print_table
from app.launch import open_window
from app.state.workspace import Workspace
from benchmarks.common.datasets import load_samples
from benchmarks.common.measurement import time_call
from benchmarks.common.stalls import measure_longest_stall
from benchmarks.gui.application import create_application
from model.boxes import NO_ID, Boxes
from model.data.discovery.open import open_dataset
from model.inference.config import DetectorConfig
from model.training.data.sample import TrainingSample
from tests.support.waiting import wait_until

_POLL_SECONDS = 0.004


def wait_for_updated_proposals(workspace: Workspace, update_count: int) -> float:
    """Wait until the displayed image has the proposals of that update, and return the longest stall."""
    rebuild_counts = []

    def record_rebuild() -> None:
        if status := workspace.learning.status:
            rebuild_counts.append(status.update_count)

    workspace.overlay.changed.connect(record_rebuild)
    stall_seconds = measure_longest_stall(lambda: update_count in rebuild_counts, poll_seconds=_POLL_SECONDS)
    workspace.overlay.changed.disconnect(record_rebuild)
    return stall_seconds


def label_current_image(workspace: Workspace, boxes: Boxes) -> None:
    image_id = workspace.navigator.current_image_id
    assert image_id is not None
    new_boxes = boxes.replace(ids=NO_ID)
    assert workspace.session.apply_edit("Draw", lambda editor: editor.set_boxes(image_id, new_boxes, "Draw"))


def measure_updates(root: Path, samples: Sequence[TrainingSample]) -> list[tuple[float, float]]:
    """Return the duration and the longest stall of the update after each image but the last, in seconds."""
    workspace = open_window(str(root), DetectorConfig(), is_model_explicit=True).workspace
    measurements = []
    for update_count, sample in enumerate(samples[:-1], start=1):
        assert wait_until(lambda: workspace.editing.can_edit and workspace.detection.latency_milliseconds)
        label_current_image(workspace, sample.boxes)
        assert wait_until(lambda: workspace.learning.is_learning)
        workspace.step_by(1)
        measurements.append(time_call(partial(wait_for_updated_proposals, workspace, update_count)))
    workspace.close()
    return measurements


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", type=Path, nargs="+")
    parser.add_argument("--images", type=int, default=10)
    arguments = parser.parse_args()
    rows = []
    with create_application("-platform", "offscreen") as temporary_directory:
        for path in arguments.datasets:
            dataset = open_dataset(path)
            samples = [sample for sample in load_samples(dataset, "train") if sample.has_ground_truth]
            del samples[arguments.images :]
            root = temporary_directory / path.name
            root.mkdir()
            (root / "classes.txt").write_text("\n".join(dataset.classes), encoding="utf-8")
            for index, sample in enumerate(samples):
                shutil.copyfile(sample.path, root / f"{index}{sample.path.suffix}")
            (first_seconds, *later_seconds), stalls = zip(*measure_updates(root, samples), strict=True)
            seconds = (first_seconds, statistics.median(later_seconds), max(later_seconds), max(stalls))
            rows.append([path.name, *(f"{value:.3f}" for value in seconds)])
    print_table(["seconds", "first update", "median", "maximum", "longest stall"], rows)


if __name__ == "__main__":
    main()
