"""`boxwright split`: assign train, val and test in place, or fix leaks and duplicates."""

import argparse
from collections.abc import Callable

from app.cli.console import create_progress_reporter, print_json, print_message, print_table
from app.cli.dataset_options import add_dataset_argument, load_ground_truth, print_first_problems
from app.cli.split_options import add_ratio_arguments, get_split_options
from model.data.dataset import Dataset
from model.data.editing.editor import DatasetEditor
from model.data.splitting.assignment import SplitOptions
from model.data.splitting.plan import plan_splits
from model.errors import BoxwrightError, FileError
from model.review.duplicates import find_duplicates
from model.review.split_leakage import find_split_leaks, plan_leak_fix

_SAVE_TIMEOUT_SECONDS = 60.0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_dataset_argument(parser)
    add_ratio_arguments(parser)
    fixes = parser.add_mutually_exclusive_group()
    fixes.add_argument(
        "--fix-leaks", action="store_true", help="only move copies of one image into the same split"
    )
    fixes.add_argument(
        "--remove-duplicates", action="store_true", help="only move redundant copies to _removed/"
    )
    parser.add_argument("--dry-run", action="store_true", help="print the result, but change nothing")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    parser.epilog = (
        f"The default is --val {SplitOptions.val_fraction} --test {SplitOptions.test_fraction}; "
        "--val alone means no test split."
    )


def run_command(arguments: argparse.Namespace) -> None:
    options = get_split_options(arguments)
    if options and (arguments.fix_leaks or arguments.remove_duplicates):
        raise BoxwrightError(
            "--fix-leaks and --remove-duplicates cannot be combined with --val, --test or --seed"
        )
    dataset = load_ground_truth(arguments)
    print_first_problems(dataset)
    if arguments.fix_leaks:
        _fix_leaks(dataset, arguments)
    elif arguments.remove_duplicates:
        _remove_duplicates(dataset, arguments)
    else:
        _split_by_ratio(dataset, options or SplitOptions(), arguments)
    if arguments.dry_run:
        print_message("This was a dry run, so nothing was changed.")


def _split_by_ratio(dataset: Dataset, options: SplitOptions, arguments: argparse.Namespace) -> None:
    plan = plan_splits(dataset, options, create_progress_reporter("Comparing images"))
    _set_splits(dataset, plan.changes, arguments)
    for note in plan.notes:
        print_message(note)
    if arguments.json:
        splits = {
            split: {"images": counts.image_count, "boxes": counts.box_counts}
            for split, counts in plan.counts.items()
        }
        print_json({"splits": splits, "changed": plan.changes, "left_out": plan.excluded_count})
        return
    counts = plan.counts.values()
    class_names = sorted({name for count in counts for name in count.box_counts}, key=dataset.classes.index)
    rows = [(f"{name} boxes", *(count.box_counts[name] for count in counts)) for name in class_names]
    print_table(["", *plan.counts], [("images", *(count.image_count for count in counts)), *rows])
    print_message(f"Images that change split: {len(plan.changes):,}.")
    if plan.excluded_count:
        print_message(f"Images not assigned, since they have no confirmed labels: {plan.excluded_count:,}.")


def _fix_leaks(dataset: Dataset, arguments: argparse.Namespace) -> None:
    changes = plan_leak_fix(dataset, find_split_leaks(dataset, create_progress_reporter("Comparing images")))
    _set_splits(dataset, changes, arguments)
    if arguments.json:
        print_json({"changed": changes})
    else:
        print_table(["Leaked image", "New split"], changes.items())


def _remove_duplicates(dataset: Dataset, arguments: argparse.Namespace) -> None:
    groups = find_duplicates(dataset, create_progress_reporter("Comparing images"))
    kept_ids = {image_id: group.kept_id for group in groups for image_id in group.redundant_ids}
    if kept_ids and not arguments.dry_run:
        progress = create_progress_reporter("Removing")
        _apply_edit(dataset, lambda editor: editor.remove_images(list(kept_ids), progress))
    if arguments.json:
        print_json({"removed": kept_ids})
    else:
        print_table(["Removed image", "Copy of"], kept_ids.items())


def _set_splits(dataset: Dataset, changes: dict[str, str | None], arguments: argparse.Namespace) -> None:
    if changes and not arguments.dry_run:
        _apply_edit(dataset, lambda editor: editor.set_splits(changes, create_progress_reporter("Moving")))


def _apply_edit(dataset: Dataset, edit: Callable[[DatasetEditor], object]) -> None:
    editor = DatasetEditor(dataset, lambda _: None)
    try:
        edit(editor)
    finally:
        status = editor.close(_SAVE_TIMEOUT_SECONDS)
    if status.error_message:
        raise FileError(dataset.root, status.error_message)
