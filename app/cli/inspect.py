"""`boxwright inspect`: report a dataset's format, classes, splits and problems."""

import argparse
from collections import Counter
from typing import Any

from app.cli.console import create_progress_reporter, print_json, print_table
from app.cli.dataset_options import EMPTY_LABELS_HINT, add_dataset_argument, load_dataset, print_problems
from model.boxes import CROWD, DIFFICULT, Boxes
from model.data.dataset import Dataset
from model.data.empty_labels import describe_ambiguous_images, find_ambiguous_images
from model.data.types import MODEL_LABELED, LabelState, Problem
from model.errors import FileError, escape_control_characters
from model.images import verify_image
from model.thread_map import map_in_threads

_FLAG_KEYS = {"ignore": CROWD, "difficult": DIFFICULT}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_dataset_argument(parser)
    parser.add_argument("--json", action="store_true", help="print every image and box as JSON")


def run_command(arguments: argparse.Namespace) -> None:
    dataset = load_dataset(arguments.dataset, arguments.empty_labels)
    corrupt_images = _find_corrupt_images(dataset)
    records = {
        image_id: _serialize_image(dataset, image_id, with_boxes=arguments.json)
        for image_id in dataset.images
        if image_id not in corrupt_images
    }
    problems = [*dataset.get_problems(), *corrupt_images.values()]
    if image_ids := find_ambiguous_images(dataset):
        message = f"{describe_ambiguous_images(dataset, image_ids)}; {EMPTY_LABELS_HINT}"
        problems.append(Problem(dataset.storage.get_document_key(image_ids[0]).file, message))
    if arguments.json:
        problem_records = [
            {"file": problem.file, "message": problem.message, "image": problem.image_id}
            for problem in problems
        ]
        print_json(
            {
                "root": str(dataset.root),
                "format": dataset.format,
                "classes": dataset.classes,
                "problems": problem_records,
                "images": records,
            }
        )
    else:
        if dataset.root != arguments.dataset.resolve():
            print(f"Root: {escape_control_characters(str(dataset.root))}")
        _print_tables(dataset, list(records.values()), len(problems))
        print_problems(problems)


def _find_corrupt_images(dataset: Dataset) -> dict[str, Problem]:
    """Decode every image and return a problem for each one that fails, by image id."""

    def find_problem(image_id: str) -> Problem | None:
        try:
            verify_image(dataset.get_image_path(image_id))
        except FileError as error:
            return Problem(image_id, error.cause, image_id)
        return None

    problems = map_in_threads(find_problem, dataset.images, create_progress_reporter("Decoding images"))
    return {problem.file: problem for problem in problems if problem}


def _serialize_boxes(dataset: Dataset, boxes: Boxes) -> list[dict[str, Any]]:
    columns = (boxes.class_ids, boxes.xyxy.round(3), boxes.flags)
    rows = zip(*(column.tolist() for column in columns), strict=True)
    return [
        {"class": dataset.classes[class_id], "xyxy": xyxy}
        | {key: True for key, flag in _FLAG_KEYS.items() if flags & flag}
        for class_id, xyxy, flags in rows
    ]


def _serialize_image(dataset: Dataset, image_id: str, *, with_boxes: bool) -> dict[str, Any]:
    """Without `with_boxes`, "boxes" holds only class ids, which take a fraction of the memory."""
    labels = dataset.get_labels(image_id)
    record = {
        "size": labels.size,
        "split": dataset.get_split(image_id),
        "state": labels.state,
        "boxes": _serialize_boxes(dataset, labels.boxes) if with_boxes else labels.boxes.class_ids.tolist(),
    }
    return record | ({"model_labelled": True} if labels.is_model_labeled else {})


def _print_tables(dataset: Dataset, records: list[dict[str, Any]], problem_count: int) -> None:
    """Print the image count of each label state and the box count of each class, by split."""
    image_counts = Counter(
        (record["split"], MODEL_LABELED if "model_labelled" in record else record["state"])
        for record in records
    )
    box_counts = Counter(
        (record["split"], dataset.classes[class_id]) for record in records for class_id in record["boxes"]
    )
    states: list[str] = list(LabelState)
    if any("model_labelled" in record for record in records):
        states.append(MODEL_LABELED)
    splits = [
        split for split in (*dataset.splits, None) if any(image_counts[split, state] for state in states)
    ]
    split_titles = [split or "no split" for split in splits]
    totals = f"Images: {len(records):,}. Boxes: {box_counts.total():,}. Problems: {problem_count:,}."
    print(f"Format: {dataset.format}. {totals}")
    for title, names, counts in (("Images", states, image_counts), ("Boxes", dataset.classes, box_counts)):
        print()
        print_table(
            [title, *split_titles], ([name, *(counts[split, name] for split in splits)] for name in names)
        )
