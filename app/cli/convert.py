"""`boxwright convert`: copy a dataset into another label format."""

import argparse
from dataclasses import asdict
from pathlib import Path

from app.cli.console import create_progress_reporter, print_json, print_message, print_table
from app.cli.dataset_options import add_dataset_argument, load_ground_truth, print_problems
from app.cli.split_options import add_ratio_arguments, get_split_options
from model.data.convert import write_export
from model.data.exporting.output_directory import check_output_directory
from model.data.exporting.plan import ExportOptions, plan_export
from model.data.formats.registry import LABEL_FORMATS
from model.data.layout.naming import SPLITS, infer_directory_split


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_dataset_argument(parser)
    parser.add_argument("--to", required=True, choices=LABEL_FORMATS, help="the output format")
    parser.add_argument("--out", required=True, type=Path, metavar="DIR", help="a new or empty directory")
    parser.add_argument(
        "--split",
        type=lambda name: infer_directory_split(name) or name,
        choices=(*SPLITS, "all"),
        default="all",
        help="export only this split",
    )
    parser.add_argument(
        "--include-unlabelled",
        action="store_true",
        dest="include_unlabeled",
        help="also export unlabeled and model-labeled images, which other trainers take for ground truth",
    )
    add_ratio_arguments(parser)
    parser.add_argument("--force", action="store_true", help="replace an earlier, unmodified export in DIR")
    parser.add_argument("--json", action="store_true", help="print the counts as JSON")


def run_command(arguments: argparse.Namespace) -> None:
    dataset = load_ground_truth(arguments)
    check_output_directory(arguments.out, dataset.root, force=arguments.force)
    print_problems(dataset.get_problems())
    options = ExportOptions(
        format_name=arguments.to,
        split=None if arguments.split == "all" else arguments.split,
        split_options=get_split_options(arguments),
        include_unlabeled=arguments.include_unlabeled,
    )
    plan = plan_export(dataset, options, create_progress_reporter("Planning"))
    report = write_export(plan, arguments.out, create_progress_reporter("Copying"), force=arguments.force)
    for note in plan.notes:
        print_message(note)
    if arguments.json:
        print_json(asdict(report))
        return
    rows = [
        ("images written", report.images),
        *((f"  in {split}", image_count) for split, image_count in report.splits.items()),
        ("boxes written", report.boxes),
        *report.losses.items(),
    ]
    print_table([f"{dataset.format} to {arguments.to}", "Count"], rows)
