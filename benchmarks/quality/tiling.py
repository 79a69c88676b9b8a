"""Measures tiled inference on mosaics of photos, which simulate large images with small objects.

python -m benchmarks.quality.tiling WEIGHTS DATASET [--train SECONDS]
"""

import argparse
import random
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import cv2
import numpy as np

from benchmarks.common.datasets import load_samples, write_yolo_splits
from benchmarks.common.measurement import time_call
from benchmarks.common.processes import run_boxwright
from model.boxes import Boxes
from model.data.discovery.open import open_dataset
from model.images import read_image, write_image
from model.training.data.sample import TrainingSample

CELL_SIZE = np.array([480, 360])


def write_mosaic(samples: Sequence[TrainingSample], grid_size: int, path: Path) -> TrainingSample:
    """Write an image of `grid_size`² cells, with one sample fitted in each, and return it with labels."""
    mosaic_width, mosaic_height = (grid_size * CELL_SIZE).tolist()
    pixels = np.zeros((mosaic_height, mosaic_width, 3), np.uint8)
    boxes_per_cell = []
    for index, sample in enumerate(samples):
        left, top = CELL_SIZE * divmod(index, grid_size)
        width, height = (min(CELL_SIZE / sample.size) * np.array(sample.size)).astype(int).tolist()
        pixels[top : top + height, left : left + width] = cv2.resize(
            read_image(sample.path).pixels, (width, height)
        )
        xyxy = sample.ground_truth.xyxy * np.tile(np.divide((width, height), sample.size), 2)
        boxes_per_cell.append(sample.ground_truth.replace(xyxy=xyxy + np.tile((left, top), 2)))
    write_image(path, pixels)
    return TrainingSample(path.name, path, (mosaic_width, mosaic_height), Boxes.concatenate(boxes_per_cell))


def write_mosaic_dataset(source: Path, grid_size: int, mosaic_counts: dict[str, int], root: Path) -> None:
    """Build each split's mosaics from the same split of `source`, or from all images if there is none."""
    dataset = open_dataset(source)
    mosaics_by_split = {}
    for split, mosaic_count in mosaic_counts.items():
        samples = load_samples(dataset, split) or load_samples(dataset)
        rng = random.Random(0)
        mosaics_by_split[split] = [
            write_mosaic(rng.sample(samples, grid_size**2), grid_size, root.parent / f"{split}{index}.jpg")
            for index in range(mosaic_count)
        ]
    write_yolo_splits(root, dataset.classes, mosaics_by_split)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weights", type=Path)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("--grid-size", type=int, default=5, help="photos along each side of a mosaic")
    parser.add_argument("--train", type=float, metavar="SECONDS", help="fine-tune first; needs three splits")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_name:
        root = Path(temporary_name, "mosaics")
        mosaic_counts = {"train": 12, "val": 3, "test": 8} if arguments.train else {"test": 16}
        write_mosaic_dataset(arguments.dataset, arguments.grid_size, mosaic_counts, root)
        for tile_count in (1, None) if arguments.train else (1, 3, 6):
            model_options = ["--model", arguments.weights, *(["--tiles", tile_count] if tile_count else [])]
            if arguments.train:
                checkpoint = Path(temporary_name, f"{tile_count}.safetensors")
                run_boxwright(
                    "train", root, "--out", checkpoint, "--minutes", arguments.train / 60, *model_options
                )
                model_options = ["--model", checkpoint]
            seconds, scores = time_call(
                partial(run_boxwright, "evaluate", root, "--split", "test", *model_options)
            )
            print(
                f"tiles {tile_count or 'automatic'}: mAP50 {scores['map50']:.1%}, "
                f"mAP50:95 {scores['map50_95']:.1%}, evaluated in {seconds:.1f} s"
            )


if __name__ == "__main__":
    main()
