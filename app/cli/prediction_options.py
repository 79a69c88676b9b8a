"""The options that let a predictions file stand in for a model."""

import argparse
from pathlib import Path

from app.cli.console import create_progress_reporter
from model.data.dataset import Dataset
from model.errors import BoxwrightError
from model.evaluation.prediction_files.categories import CATEGORY_NUMBERINGS
from model.evaluation.prediction_files.reading import PredictionFile
from model.evaluation.prediction_files.yolo import load_class_names
from model.evaluation.predictions import Predictions


def add_prediction_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--predictions",
        type=Path,
        metavar="FILE|DIR",
        help="use COCO results, YOLO text files with scores, or `detect --json` lines instead of a model",
    )
    parser.add_argument(
        "--category-ids", choices=CATEGORY_NUMBERINGS, help="how the predictions number their classes"
    )


def check_prediction_options(arguments: argparse.Namespace) -> None:
    if arguments.predictions and arguments.model:
        raise BoxwrightError("pass --predictions or --model, not both")


def load_predictions(
    path: Path, arguments: argparse.Namespace, dataset: Dataset, split: str | None = None
) -> Predictions:
    """Read the predictions at `path`. `--names` applies unless it belongs to a model."""
    class_names = load_class_names(arguments.names) if arguments.names and arguments.predictions else None
    prediction_file = PredictionFile(path, class_names, arguments.category_ids)
    return prediction_file.load_predictions(dataset, split, create_progress_reporter("Reading predictions"))
