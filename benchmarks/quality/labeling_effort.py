"""Simulates labeling from nothing with online learning, and counts the annotator's actions.

python -m benchmarks.quality.labeling_effort DATASET... [--images N] [--baseline CHECKOUT]

Each dataset's splits are pooled and labeled in file name order. Training is counted in steps, not seconds.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import closing
from pathlib import Path

from benchmarks.baselines import released_labeling
from benchmarks.common.datasets import load_samples
from model.boxes import Boxes
from model.data.discovery.open import open_dataset
from model.evaluation.batch_prediction import predict_images
from model.files import sort_naturally
from model.inference.catalog import LIGHT_BASE_PATH
from model.inference.config import DetectorConfig
from model.inference.detector_factory import load_detector
from model.inference.loading import load_model
from model.online_learning.learner import OnlineLearner
from model.online_learning.proposals import BREAK_EVEN_SCORE
from model.review.labeling_cost import ACTION_COSTS, compute_total_cost, count_actions
from model.review.proposals import merge_class_lists
from model.training.data.sample import TrainingSample
from model.training.device import configure_malloc

_FIRST_IMAGE_COUNT = 50
_BASELINE_IMAGES_PER_SECOND = 9
"""The training speed of version 0.1.0 on two AVX2 cores."""


def predict_with_starter(samples: Sequence[TrainingSample], classes: Sequence[str]) -> list[Boxes]:
    """Return what the window shows without learning: the starter's predictions of the dataset's classes."""
    boxes_per_image = []
    with closing(load_detector(DetectorConfig(precision="fp32"))) as detector:
        class_id_map = merge_class_lists(classes, detector.info.classes)[1]
        if (class_id_map >= len(classes)).all():
            return [Boxes.from_arrays()] * len(samples)
        for predictions in predict_images(detector, (sample.path for sample in samples)):
            assert isinstance(predictions, Boxes), predictions
            boxes = predictions.replace(class_ids=class_id_map[predictions.class_ids])
            boxes_per_image.append(
                boxes[(boxes.scores >= BREAK_EVEN_SCORE) & (boxes.class_ids < len(classes))]
            )
    return boxes_per_image


def iter_image_costs(
    samples: Sequence[TrainingSample], classes: Sequence[str], learner: OnlineLearner, late_interval: int
) -> Iterator[int]:
    """Yield the actions that each image takes, before the learner receives its labels."""
    image_ids = [sample.image_id for sample in samples]
    baselines = dict(zip(image_ids, predict_with_starter(samples, classes), strict=True))
    for count, sample in enumerate(samples, start=1):
        proposals = baselines[sample.image_id]
        if learner.tracker.savings.is_beneficial:
            proposals = learner.propose_boxes(sample.path)
            proposals = proposals[proposals.scores >= BREAK_EVEN_SCORE]
        yield compute_total_cost(count_actions(proposals, sample.boxes))
        if count < len(samples) and (count < _FIRST_IMAGE_COUNT or count % late_interval == 0):
            learner.set_samples(classes, samples[:count], baselines)
            while learner.needs_update:
                list(learner.iter_update())


def run_baseline(checkout: Path, dataset_path: Path, images_per_second: float, image_count: int) -> list[int]:
    """Return each image's actions in version 0.1.0, whose user trains whenever it suggests that."""
    arguments = [dataset_path.absolute(), images_per_second, image_count]
    output = subprocess.check_output(
        [sys.executable, "-P", released_labeling.__file__, *map(str, arguments)],
        cwd=checkout,
        env=os.environ | {"PYTHONPATH": str(checkout.absolute())},
    )
    costs: list[int] = json.loads(output)
    return costs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("datasets", type=Path, nargs="+", help="fully labeled datasets")
    parser.add_argument("--images", type=int, help="stop after this many images")
    parser.add_argument("--base", default=str(LIGHT_BASE_PATH), help="the light base, or dinov2-small")
    parser.add_argument("--baseline", type=Path, help="a checkout of version 0.1.0 to compare with")
    parser.add_argument(
        "--baseline-rate",
        type=float,
        default=_BASELINE_IMAGES_PER_SECOND,
        help="the baseline's training images per second, which is lower where it tiles",
    )
    parser.add_argument(
        "--late-interval", type=int, default=1, help="after 50 images, update once in this many, to save time"
    )
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    configure_malloc()
    base_model = load_model(DetectorConfig(arguments.base), for_training=True)
    for path in arguments.datasets:
        dataset = open_dataset(path)
        samples_by_name = {sample.path.name: sample for sample in load_samples(dataset)}
        samples = [
            samples_by_name[name] for name in sort_naturally(list(samples_by_name))[: arguments.images]
        ]
        baseline_costs = []
        if arguments.baseline:
            baseline_costs = run_baseline(arguments.baseline, path, arguments.baseline_rate, len(samples))
        learner = OnlineLearner(base_model, arguments.seed)
        start_time = time.process_time()
        total_cost = 0
        costs = iter_image_costs(samples, dataset.classes, learner, arguments.late_interval)
        for count, cost in enumerate(costs, start=1):
            total_cost += cost
            if count % 10 == 0 or count == len(samples):
                drawing_cost = ACTION_COSTS["draw"] * sum(len(sample.boxes) for sample in samples[:count])
                text = f"{path.name}, {count} images: {total_cost} actions, {drawing_cost} by drawing"
                if baseline_costs:
                    text += f", {sum(baseline_costs[:count])} in version 0.1.0"
                print(f"{text} ({time.process_time() - start_time:.0f} CPU seconds)", flush=True)


if __name__ == "__main__":
    main()
