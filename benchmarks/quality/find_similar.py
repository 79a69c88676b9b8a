"""Measures Find similar: the actions to label one crowded class of an image from its first few boxes.

python -m benchmarks.quality.find_similar DATASET... [--split val] [--images N]
"""

import argparse
import time
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from benchmarks.common.datasets import load_samples
from model.boxes import Boxes, box_iou
from model.data.discovery.open import open_dataset
from model.images import DecodedImage, read_image
from model.inference.config import DetectorConfig
from model.iou_thresholds import SAME_OBJECT_IOU
from model.online_learning.proposals import BREAK_EVEN_SCORE
from model.online_learning.similar import SimilarObjectFinder
from model.review.labeling_cost import ACTION_COSTS, compute_total_cost, count_actions
from model.training.base_model import load_light_base

_MIN_OBJECT_COUNT = 6


def iter_crowded_images(path: Path, split: str) -> Iterator[tuple[DecodedImage, Boxes]]:
    """Yield each image whose most frequent class is crowded, with that class's boxes in random order."""
    dataset = open_dataset(path)
    rng = np.random.default_rng(0)
    for sample in load_samples(dataset, split):
        class_counts = np.bincount(sample.boxes.class_ids, minlength=1)
        if class_counts.max() >= _MIN_OBJECT_COUNT:
            rows = np.flatnonzero(sample.boxes.class_ids == class_counts.argmax())
            yield read_image(sample.path), sample.boxes[rng.permutation(rows)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", type=Path, nargs="+")
    parser.add_argument("--split", default="test")
    parser.add_argument("--images", type=int, default=15, help="the most images of each dataset")
    arguments = parser.parse_args()
    finder = SimilarObjectFinder(load_light_base(DetectorConfig()))
    for path in arguments.datasets:
        cases = list(islice(iter_crowded_images(path, arguments.split), arguments.images))
        for example_count in (1, 3) if cases else ():
            cost = object_count = found_count = proposal_count = 0
            start_time = time.process_time()
            for image, boxes in cases:
                proposals = finder.find_similar(image, boxes[:example_count])
                proposals = proposals[proposals.scores >= BREAK_EVEN_SCORE]
                remaining = boxes[example_count:]
                # The key press is an action too.
                cost += 1 + compute_total_cost(count_actions(proposals, remaining))
                object_count += len(remaining)
                proposal_count += len(proposals)
                is_found = (box_iou(proposals.xyxy, remaining.xyxy) >= SAME_OBJECT_IOU).any(axis=0)
                found_count += int(is_found.sum())
            print(
                f"{path.name}, {len(cases)} images, {example_count} examples: "
                f"recall {found_count / object_count:.0%}, "
                f"precision {found_count / max(proposal_count, 1):.0%}, "
                f"{cost / (ACTION_COSTS['draw'] * object_count):.0%} of the actions of drawing, "
                f"{(time.process_time() - start_time) / len(cases):.2f} CPU seconds per image",
                flush=True,
            )


if __name__ == "__main__":
    main()
