"""The argument and the output that all commands that read a dataset share."""

import argparse
from collections.abc import Iterable
from pathlib import Path

from app.cli.console import create_progress_reporter, print_message
from model.data.dataset import Dataset
from model.data.discovery.open import open_dataset
from model.data.empty_labels import (
    assume_label_state,
    describe_ambiguous_images,
    find_ambiguous_images,
    find_unconfirmed_images,
)
from model.data.types import LabelState, Problem
from model.errors import FileError

_MAX_PRINTED_PROBLEMS = 10
_EMPTY_LABEL_STATES = {"background": LabelState.EMPTY, "unlabelled": LabelState.UNLABELED}
EMPTY_LABELS_HINT = "pass --empty-labels background to use them, or --empty-labels unlabelled to skip them"


def add_dataset_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "dataset",
        type=Path,
        metavar="DATASET",
        help="a directory, or a dataset's YAML, .data, JSON or XML file",
    )
    parser.add_argument(
        "--empty-labels",
        choices=_EMPTY_LABEL_STATES,
        help="the meaning of an empty label file that nobody confirmed; required if most images have one",
    )


def load_dataset(path: Path, empty_labels: str | None = None) -> Dataset:
    """Open the dataset at `path` and read all its labels, reporting progress."""
    dataset = open_dataset(path, create_progress_reporter("Opening"))
    dataset.build_index(create_progress_reporter("Reading labels"))
    if empty_labels:
        assume_label_state(dataset, find_unconfirmed_images(dataset), _EMPTY_LABEL_STATES[empty_labels])
    return dataset


def load_ground_truth(arguments: argparse.Namespace) -> Dataset:
    """Load the dataset in `arguments`. Raise `FileError` if its empty label files are ambiguous."""
    dataset = load_dataset(arguments.dataset, arguments.empty_labels)
    if image_ids := find_ambiguous_images(dataset):
        raise FileError(
            dataset.root, describe_ambiguous_images(dataset, image_ids), cli_hint=EMPTY_LABELS_HINT
        )
    return dataset


def print_problems(problems: Iterable[Problem]) -> None:
    for problem in problems:
        print_message(f"{problem.file}: {problem.message}")


def print_first_problems(dataset: Dataset) -> None:
    """Print the first few problems, for a command that continues with the labels that did load."""
    problems = dataset.get_problems()
    print_problems(problems[:_MAX_PRINTED_PROBLEMS])
    if len(problems) > _MAX_PRINTED_PROBLEMS:
        print_message(f"`boxwright inspect` lists all {len(problems):,} problems.")
