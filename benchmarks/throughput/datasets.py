"""Measures opening, indexing and editing datasets of the largest supported sizes.

python -m benchmarks.throughput.datasets {yolo,coco,crowded} [--images N]
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
from pycocotools.coco import COCO

from benchmarks.common.measurement import get_peak_memory_megabytes, measure_seconds, time_call
from benchmarks.common.stalls import measure_longest_stall
from model.data.convert import convert_dataset
from model.data.dataset import Dataset
from model.data.discovery.open import open_dataset
from model.data.editing.editor import DatasetEditor
from model.data.formats.registry import LABEL_FORMATS
from tests.support.large_datasets import write_coco_dataset, write_yolo_dataset
from tests.support.waiting import wait_until

_SAVE_TIMEOUT_SECONDS = 60
_EDIT_COUNT = 200
_KEY_REPEAT_SECONDS = 0.01
_READ_REPEAT_COUNT = 9


def measure_in_background[Result](title: str, function: Callable[[], Result]) -> Result:
    """Call `function` on a worker thread, as the window does, and print its time and the longest stall."""
    with ThreadPoolExecutor(1) as executor:
        future = executor.submit(time_call, function)
        stall_seconds = measure_longest_stall(future.done)
    seconds, result = future.result()
    print(f"{title}: {seconds:.2f} s; longest stall of the main thread {stall_seconds * 1000:.0f} ms")
    return result


def wait_until_saved(editor: DatasetEditor) -> None:
    assert wait_until(lambda: not editor.status.pending_count, _SAVE_TIMEOUT_SECONDS, poll_seconds=0.01)


def measure_edits(title: str, dataset: Dataset) -> DatasetEditor:
    """Nudge one box at key-repeat rate, so that saving overlaps editing, and return the open editor."""
    editor = DatasetEditor(dataset, lambda status: None)
    image_id = dataset.images[0]
    latencies_ms = []
    for step in range(_EDIT_COUNT):
        boxes = dataset.get_labels(image_id).boxes
        offsets = (np.arange(len(boxes)) == 0)[:, None] * (-1) ** step
        moved_boxes = boxes.replace(xyxy=boxes.xyxy + offsets)
        latencies_ms.append(1000 * measure_seconds(partial(editor.set_boxes, image_id, moved_boxes, "Nudge")))
        time.sleep(_KEY_REPEAT_SECONDS)
    print(
        f"{title}: median {statistics.median(latencies_ms):.2f} ms, first {latencies_ms[0]:.1f} ms, "
        f"slowest other {max(latencies_ms[1:]):.1f} ms"
    )
    wait_until_saved(editor)
    return editor


def measure_yolo(root: Path) -> None:
    initial_megabytes = get_peak_memory_megabytes()
    start_time = time.perf_counter()
    dataset = open_dataset(root)
    dataset.get_labels(dataset.images[0])
    print(f"open {len(dataset.images):,} images and read the first: {time.perf_counter() - start_time:.2f} s")
    measure_in_background("index", dataset.build_index)
    print(f"peak memory added: {get_peak_memory_megabytes() - initial_megabytes:.0f} MB")
    measure_edits("edit", dataset).close(_SAVE_TIMEOUT_SECONDS)


def measure_coco(root: Path) -> None:
    initial_megabytes = get_peak_memory_megabytes()
    dataset = measure_in_background("open", lambda: open_dataset(root))
    added_megabytes = get_peak_memory_megabytes() - initial_megabytes
    print(f"{sum(dataset.get_class_counts()):,} boxes; peak memory added: {added_megabytes:.0f} MB")
    editor = measure_edits("edit", dataset)
    measure_in_background("merge two classes", lambda: editor.merge_classes(0, 1))
    measure_in_background("save the merge", lambda: wait_until_saved(editor))
    measure_in_background("undo the merge", editor.undo)
    editor.close(_SAVE_TIMEOUT_SECONDS)
    measure_in_background("pycocotools, open", lambda: COCO(str(root / "instances_train.json")))


def measure_crowded_image(root: Path) -> None:
    for format_name in LABEL_FORMATS:
        converted_root = root.with_name(f"{root.name}-{format_name}")
        convert_dataset(open_dataset(root), format_name, converted_root)
        latencies_ms = []
        for _ in range(_READ_REPEAT_COUNT):
            dataset = open_dataset(converted_root)
            seconds, labels = time_call(partial(dataset.get_labels, dataset.images[0]))
            latencies_ms.append(1000 * seconds)
        median_ms = statistics.median(latencies_ms)
        print(f"{format_name}: read {len(labels.boxes):,} boxes: median {median_ms:.1f} ms")
        measure_edits(f"{format_name}: edit", dataset).close(_SAVE_TIMEOUT_SECONDS)


SCENARIOS = {"yolo": measure_yolo, "coco": measure_coco, "crowded": measure_crowded_image}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenario", choices=SCENARIOS)
    parser.add_argument("--images", type=int, default=100_000)
    arguments = parser.parse_args()
    image_count, boxes_per_image = (1, 2_000) if arguments.scenario == "crowded" else (arguments.images, 8)
    write_dataset = write_coco_dataset if arguments.scenario == "coco" else write_yolo_dataset
    with tempfile.TemporaryDirectory() as temporary_name:
        root = Path(temporary_name, arguments.scenario)
        # A separate process keeps the generator's memory out of the measured peak.
        with ProcessPoolExecutor(1) as executor:
            executor.submit(write_dataset, root, image_count, boxes_per_image).result()
        SCENARIOS[arguments.scenario](root)


if __name__ == "__main__":
    main()
