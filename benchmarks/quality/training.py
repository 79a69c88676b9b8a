"""Fine-tunes with `boxwright train`, an earlier checkout and baseline trainers, and scores each on `test`.

python -m benchmarks.quality.training [DATASET...] [--previous CHECKOUT] [--baseline-python ENV/bin/python]
python -m benchmarks.quality.training --model dinov2-small --budgets 5-shot few-shot-30s

The default datasets are the seven of the headline figures. Every run is limited to AVX2 and FP32, and starts
with an empty cache. The three budgets take about 7 minutes for each dataset, checkout and seed.
"""

import argparse
import json
import os
import random
import shutil
import statistics
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.common.datasets import load_samples, write_yolo_splits
from benchmarks.common.measurement import measure_seconds
from benchmarks.common.paths import BASELINES_DIRECTORY, REPOSITORY_ROOT, SHARED_DIRECTORY, TINY_WEIGHTS
from benchmarks.common.processes import run_command
from model.boxes import Boxes
from model.data.dataset import Dataset
from model.data.discovery.open import open_dataset
from model.errors import ignore_progress
from model.evaluation.metrics import compute_metrics
from model.inference.catalog import CATALOG
from model.inference.config import DetectorConfig
from model.inference.download import download_model
from model.inference.loading import load_model
from model.network.architectures import build_yolov3_tiny
from model.network.darknet.export import serialize_cfg
from model.training.data.snapshot import create_snapshot

BUDGET_SECONDS = {"5-shot": 10, "few-shot": 15, "few-shot-30s": 30, "15s": 15, "60s": 60, "5min": 300}
FEW_SHOT_IMAGE_COUNTS = {"5-shot": 5, "few-shot": 20, "few-shot-30s": 20}
"""Labeled images by budget, including those held out for validation."""
HEADLINE_DATASETS = ("aquarium", "cards", "chess", "dental-xray", "road-signs", "tables", "thermal-uav")
BASELINE_DATASETS = ("cards", "dental-xray", "thermal-uav")
BASELINE_TRAINERS = ("pytorchyolo", "ultralytics")
# pytorchyolo's cfg parser requires these keys, but the baseline's training loop does not read them.
_REQUIRED_NET_KEYS = (
    "momentum",
    "decay",
    "learning_rate",
    "burn_in",
    "max_batches",
    "policy",
    "steps",
    "scales",
)
_NET_SECTION_HEADER = "[net]\n" + "".join(f"{key}=1\n" for key in _REQUIRED_NET_KEYS)


class RunResult(NamedTuple):
    map50: float
    map50_95: float
    seconds: float
    """Wall-clock time of the training process, including start-up and saving."""

    def __str__(self) -> str:
        return f"{100 * self.map50:.1f} / {100 * self.map50_95:.1f} in {self.seconds:.1f} s"


def train_with_boxwright(
    checkout: Path, base_model: str, dataset: Dataset, budget: str, seed: int, directory: Path
) -> RunResult:
    """Train and evaluate with the command line of `checkout`."""
    training_root = dataset.root
    if budget in FEW_SHOT_IMAGE_COUNTS:
        training_root = directory / "few-shot"
        samples = sorted(load_samples(dataset, "train"), key=lambda sample: sample.path)
        random.Random(seed).shuffle(samples)
        write_yolo_splits(training_root, dataset.classes, {"train": samples[: FEW_SHOT_IMAGE_COUNTS[budget]]})
    os.environ["BOXWRIGHT_CACHE"] = str(directory / "cache")
    checkpoint = directory / "model.safetensors"
    run_subcommand = partial(run_command, sys.executable, checkout / "main.py")
    options = (
        "--model",
        base_model,
        "--minutes",
        BUDGET_SECONDS[budget] / 60,
        "--seed",
        seed,
        "--precision",
        "fp32",
    )
    seconds = measure_seconds(partial(run_subcommand, "train", training_root, "--out", checkpoint, *options))
    evaluation_options = ("--model", checkpoint, "--split", "test", "--precision", "fp32", "--json")
    scores = json.loads(run_subcommand("evaluate", dataset.root, *evaluation_options))
    return RunResult(scores["map50"], scores["map50_95"], seconds)


def write_baseline_model(directory: Path, class_count: int) -> None:
    """Write YOLOv3-tiny's COCO weights, their cfg, and a cfg whose heads have `class_count` classes."""
    shutil.copyfile(TINY_WEIGHTS, directory / "coco.weights")
    coco_model = load_model(DetectorConfig(str(TINY_WEIGHTS)))
    adapted_model = replace(coco_model, layers=build_yolov3_tiny(class_count))
    for file_name, model in (("coco.cfg", coco_model), ("adapted.cfg", adapted_model)):
        (directory / file_name).write_text(serialize_cfg(model).replace("[net]\n", _NET_SECTION_HEADER))


def train_with_baseline(
    arguments: argparse.Namespace, dataset: Dataset, trainer_name: str, seed: int, directory: Path
) -> RunResult:
    """Train on the same training and validation images as Boxwright, and score with the same matcher."""
    snapshot = create_snapshot(dataset)
    test_samples = load_samples(dataset, "test")
    splits = {"train": snapshot.training, "val": snapshot.validation, "test": tuple(test_samples)}
    write_yolo_splits(directory, snapshot.classes, splits)
    write_baseline_model(directory, len(snapshot.classes))
    script = BASELINES_DIRECTORY / "yolo_trainers.py"
    command = (
        arguments.baseline_python,
        "-P",
        script,
        trainer_name,
        directory,
        arguments.baseline_seconds,
        seed,
    )
    seconds = measure_seconds(partial(run_command, *command))
    rows_by_file_name = json.loads((directory / "predictions.json").read_text())
    predictions = []
    for sample in test_samples:
        rows = np.reshape(rows_by_file_name[sample.path.name], (-1, 6))
        predictions.append(
            Boxes.from_arrays(rows[:, :4], class_ids=rows[:, 5].astype(int), scores=rows[:, 4])
        )
    metrics = compute_metrics([sample.boxes for sample in test_samples], predictions, len(snapshot.classes))
    return RunResult(metrics.map50, metrics.map50_95, seconds)


def measure_median(title: str, seeds: list[int], train: Callable[[int, Path], RunResult]) -> RunResult:
    """Call `train(seed, directory)` for each seed, and return the medians."""
    results = []
    for seed in seeds:
        with tempfile.TemporaryDirectory() as temporary_name:
            results.append(train(seed, Path(temporary_name)))
        print(f"{title}, seed {seed}: {results[-1]}", flush=True)
    return RunResult(*map(statistics.median, zip(*results, strict=True)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    default_datasets = [SHARED_DIRECTORY / "data" / name for name in HEADLINE_DATASETS]
    parser.add_argument("datasets", type=Path, nargs="*", default=default_datasets, help="with a test split")
    parser.add_argument("--model", default=DetectorConfig.source, help="Boxwright's base model")
    parser.add_argument("--budgets", nargs="*", choices=BUDGET_SECONDS, default=["few-shot", "60s", "5min"])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--previous", type=Path, help="a checkout of an earlier version to compare with")
    parser.add_argument(
        "--baseline-python", help="a Python with baselines/training-requirements.txt installed"
    )
    parser.add_argument("--baseline-seconds", type=float, default=300)
    parser.add_argument("--baseline-datasets", nargs="+", default=BASELINE_DATASETS, metavar="NAME")
    arguments = parser.parse_args()
    os.environ["ONEDNN_MAX_CPU_ISA"] = "AVX2"
    # Matrix products, which dominate the cost of DINOv2, run in MKL.
    os.environ["MKL_ENABLE_INSTRUCTIONS"] = "AVX2"
    if (entry := CATALOG.get(arguments.model)) and entry.urls:
        # A path, because each run's empty cache lacks the download.
        arguments.model = str(download_model(entry, ignore_progress))
    checkouts = {"current": REPOSITORY_ROOT} | (
        {"previous": arguments.previous} if arguments.previous else {}
    )
    results_by_row = defaultdict[str, list[RunResult]](list)
    for path in arguments.datasets:
        dataset = open_dataset(path)
        dataset.build_index()
        rows = {
            f"{budget}, {name}": partial(train_with_boxwright, checkout, arguments.model, dataset, budget)
            for budget in arguments.budgets
            for name, checkout in checkouts.items()
        }
        if arguments.baseline_python and path.name in arguments.baseline_datasets:
            rows["15s, current"] = partial(
                train_with_boxwright, REPOSITORY_ROOT, arguments.model, dataset, "15s"
            )
            rows |= {
                name: partial(train_with_baseline, arguments, dataset, name) for name in BASELINE_TRAINERS
            }
        for row, train in rows.items():
            results_by_row[row].append(measure_median(f"{path.name}, {row}", arguments.seeds, train))
    for row, results in results_by_row.items():
        means = RunResult(*map(statistics.fmean, zip(*results, strict=True)))
        print(f"Mean of {len(results)} datasets, {row}: {means}")


if __name__ == "__main__":
    main()
