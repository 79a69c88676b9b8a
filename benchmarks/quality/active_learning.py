"""Compares uncertainty sampling with random sampling, on a class-imbalanced subset of PASCAL VOC.

python -m benchmarks.quality.active_learning MODEL VOC

Only VOC's train split is used. The classes are renamed, so that the base model's heads cannot be reused.
"""

import argparse
import random
import statistics
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks.common.datasets import load_sample
from benchmarks.quality.labeling_simulation import LabelingSimulation
from model.boxes import Boxes
from model.class_names import match_class_ids
from model.data.dataset import Dataset
from model.data.discovery.open import open_dataset
from model.evaluation.batch_prediction import predict_images
from model.evaluation.metrics import compute_metrics
from model.inference.config import DetectorConfig
from model.inference.detector_factory import load_detector
from model.review.active_learning import rank_images
from model.training.data.sample import TrainingSample

POOL_IMAGE_COUNTS = {"car": 270, "dog": 250, "aeroplane": 20, "train": 20, "bird": 20, "cow": 20}
RARE_CLASS_IDS = [
    class_id
    for class_id, count in enumerate(POOL_IMAGE_COUNTS.values())
    if count == min(POOL_IMAGE_COUNTS.values())
]
CLASS_NAMES = [f"class {class_id}" for class_id in range(len(POOL_IMAGE_COUNTS))]
TEST_IMAGES_PER_CLASS = 40
LABELED_IMAGE_COUNTS = (40, 80, 120)
"""At each training. The first round's images are random, and the same for both strategies."""
TRAINING_SECONDS = 15

type Scores = dict[str, float]


def group_samples_by_class(dataset: Dataset) -> list[list[TrainingSample]]:
    """Return, per class, the training images that contain no other pool class and no flagged box of it."""
    class_id_map = np.array(match_class_ids(dataset.classes, list(POOL_IMAGE_COUNTS)))
    samples_by_class: list[list[TrainingSample]] = [[] for _ in POOL_IMAGE_COUNTS]
    for image_id in dataset.images:
        summary = dataset.get_summary(image_id)
        class_ids = {class_id_map[class_id] for class_id in summary.class_ids} - {-1} if summary else set()
        if len(class_ids) == 1 and dataset.get_split(image_id) == "train":
            sample = load_sample(dataset, image_id)
            boxes = sample.boxes.replace(class_ids=class_id_map[sample.boxes.class_ids])
            boxes = boxes[boxes.class_ids >= 0]
            if not boxes.flags.any():
                samples_by_class[class_ids.pop()].append(replace(sample, boxes=boxes))
    return samples_by_class


def evaluate_model(simulation: LabelingSimulation, test_samples: Sequence[TrainingSample]) -> Scores:
    """Return the current model's test scores, with counts of what has been labeled so far."""
    with closing(load_detector(simulation.detector_config)) as detector:
        results = predict_images(detector, [sample.path for sample in test_samples])
        predictions = [result for result in results if isinstance(result, Boxes)]
    metrics = compute_metrics([sample.boxes for sample in test_samples], predictions, len(CLASS_NAMES))
    labels = [simulation.ground_truth[image_id] for image_id in simulation.labeled_image_ids]
    return {
        "mAP50": 100 * metrics.map50,
        "rare AP50": 100 * float(metrics.aps[RARE_CLASS_IDS, 0].mean()),
        "rare images": sum(boxes.class_ids[0] in RARE_CLASS_IDS for boxes in labels),
        "boxes": sum(map(len, labels)),
    }


def label_next_images(simulation: LabelingSimulation, strategy: str, total_count: int, seed: int) -> None:
    """Label images in the order of `strategy` until `total_count` are labeled."""
    dataset = simulation.dataset
    if strategy == "uncertainty" and simulation.labeled_image_ids:
        with closing(load_detector(simulation.detector_config)) as detector:
            image_ids = rank_images(dataset, detector).pending
    else:
        shuffled_ids = random.Random(seed).sample(list(dataset.images), len(dataset.images))
        image_ids = [image_id for image_id in shuffled_ids if image_id not in simulation.labeled_image_ids]
    for image_id in image_ids[: total_count - len(simulation.labeled_image_ids)]:
        simulation.label_image(image_id)


def compare_strategies(
    samples_by_class: list[list[TrainingSample]], seed: int, directory: Path, arguments: argparse.Namespace
) -> dict[tuple[int, str], Scores]:
    """Return the scores after each training, keyed by labeled image count and strategy."""
    rng = random.Random(seed)
    pool_samples = []
    test_samples = []
    for samples, pool_count in zip(samples_by_class, POOL_IMAGE_COUNTS.values(), strict=True):
        selected = rng.sample(samples, TEST_IMAGES_PER_CLASS + pool_count)
        test_samples += selected[:TEST_IMAGES_PER_CLASS]
        pool_samples += selected[TEST_IMAGES_PER_CLASS:]
    results = {}
    first_round_config = None
    for strategy in ("random", "uncertainty"):
        with closing(
            LabelingSimulation(directory / strategy, pool_samples, CLASS_NAMES, arguments.model)
        ) as simulation:
            for image_count in LABELED_IMAGE_COUNTS:
                label_next_images(simulation, strategy, image_count, seed)
                if image_count == LABELED_IMAGE_COUNTS[0] and first_round_config:
                    simulation.detector_config = first_round_config
                    continue
                result = simulation.train_model(TRAINING_SECONDS, arguments.images_per_second, seed)
                # Always the newest model: a dozen validation images with few rare objects cannot rank models.
                simulation.detector_config = DetectorConfig(str(result.path))
                first_round_config = first_round_config or simulation.detector_config
                scores = results[image_count, strategy] = evaluate_model(simulation, test_samples)
                print(f"seed {seed}, {image_count} images, {strategy}: {format_scores(scores)}", flush=True)
    return results


def format_scores(scores: Scores) -> str:
    return ", ".join(f"{name} {value:.1f}" for name, value in scores.items())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="the base model")
    parser.add_argument("voc", type=Path)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2, 3, 4])
    parser.add_argument("--images-per-second", type=float, help="train by epochs, as if at this speed")
    arguments = parser.parse_args()
    dataset = open_dataset(arguments.voc)
    dataset.build_index()
    samples_by_class = group_samples_by_class(dataset)
    scores_by_key = defaultdict(list)
    for seed in arguments.seeds:
        with tempfile.TemporaryDirectory() as temporary_name:
            for key, scores in compare_strategies(
                samples_by_class, seed, Path(temporary_name), arguments
            ).items():
                scores_by_key[key].append(scores)
    for (image_count, strategy), runs in sorted(scores_by_key.items()):
        means = {name: statistics.fmean(scores[name] for scores in runs) for name in runs[0]}
        print(f"mean of {len(runs)}, {image_count} images, {strategy}: {format_scores(means)}")


if __name__ == "__main__":
    main()
