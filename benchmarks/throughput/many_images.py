"""Measures the CPU time of each dataset command on many small images, where decoding costs little.

python -m benchmarks.throughput.many_images [--images N...] [--commands NAME...]
"""

import argparse
import json
import os
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

from app.cli.console import print_table
from benchmarks.common.processes import run_boxwright

_IMAGE_SIZE = (96, 64)
_BOXES_PER_IMAGE = 8
_CLASS_NAMES = tuple(f"class {class_id}" for class_id in range(10))
_IMAGES_PER_VALIDATION_IMAGE = 5
_PREDICTION_NOISE_PIXELS = 2


def write_inputs(root: Path, results_path: Path, image_count: int) -> None:
    """Write a YOLO dataset of distinct JPEGs, and a COCO results file with one noisy box per label."""
    rng = np.random.default_rng(0)
    for directory in ("images/train", "images/val", "labels/train", "labels/val"):
        (root / directory).mkdir(parents=True)
    results = []
    for index in range(image_count):
        stem = f"{'train' if index % _IMAGES_PER_VALIDATION_IMAGE else 'val'}/image{index}"
        pixels = rng.integers(0, 256, (6, 8, 3), np.uint8)
        Image.fromarray(pixels).resize(_IMAGE_SIZE).save(root / f"images/{stem}.jpg")
        class_ids = rng.integers(len(_CLASS_NAMES), size=_BOXES_PER_IMAGE).tolist()
        centers = rng.uniform(0.2, 0.8, (_BOXES_PER_IMAGE, 2))
        sizes = rng.uniform(0.1, 0.35, (_BOXES_PER_IMAGE, 2))
        rows = np.column_stack([class_ids, centers, sizes]).tolist()
        label_text = "".join("{:.0f} {:.6f} {:.6f} {:.6f} {:.6f}\n".format(*row) for row in rows)
        (root / f"labels/{stem}.txt").write_text(label_text)
        xywh = np.hstack([centers - sizes / 2, sizes]) * (_IMAGE_SIZE * 2)
        xywh += rng.uniform(-_PREDICTION_NOISE_PIXELS, _PREDICTION_NOISE_PIXELS, xywh.shape)
        results += [
            {"image_id": stem, "category_id": _CLASS_NAMES[class_id], "bbox": bbox, "score": rng.random()}
            for class_id, bbox in zip(class_ids, xywh.round(2).tolist(), strict=True)
        ]
    config_text = f"train: images/train\nval: images/val\nnames: {json.dumps(_CLASS_NAMES)}\n"
    (root / "data.yaml").write_text(config_text)
    results_path.write_text(json.dumps(results))


def measure_cpu_seconds(*arguments: object) -> float:
    start = os.times()
    run_boxwright(*arguments)
    end = os.times()
    return end.children_user + end.children_system - start.children_user - start.children_system


def measure_commands(directory: Path, image_count: int, names: list[str] | None) -> dict[str, float]:
    """Return the CPU seconds of the commands with `names`, by default all."""
    os.environ["BOXWRIGHT_CACHE"] = str(directory / "cache")
    root = directory / "dataset"
    results_path = directory / "results.json"
    write_inputs(root, results_path, image_count)
    commands: dict[str, tuple[object, ...]] = {
        "inspect": ("inspect", root),
        "evaluate": ("evaluate", root, "--predictions", results_path),
        "audit": ("audit", root, "--predictions", results_path),
        "convert": ("convert", root, "--to", "coco", "--out", directory / "coco"),
        "train": ("train", root, "--minutes", 1 / 60, "--out", directory / "model.safetensors"),
        "fix-leaks": ("split", root, "--fix-leaks"),
        "split": ("split", root, "--val", 0.3, "--test", 0.1),
    }
    return {name: measure_cpu_seconds(*commands[name]) for name in names or commands}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--images", type=int, nargs="+", default=[1000, 10_000])
    parser.add_argument("--commands", nargs="+", help="default: all. train has a budget of one second")
    arguments = parser.parse_args()
    columns = []
    for image_count in arguments.images:
        with tempfile.TemporaryDirectory() as temporary_name:
            columns.append(measure_commands(Path(temporary_name), image_count, arguments.commands))
    rows = [(name, *(f"{column[name]:.1f}" for column in columns)) for name in columns[0]]
    print_table(("CPU seconds", *(f"{count:,} images" for count in arguments.images)), rows)


if __name__ == "__main__":
    main()
