"""`boxwright frames`: extract a video's frames as images."""

import argparse
from pathlib import Path

from app.cli.argument_types import parse_positive_fraction, parse_seconds
from app.cli.console import create_progress_reporter, print_json
from app.text_format import format_count
from model.errors import FileError, wrap_os_errors
from model.images import find_images
from model.video.frames import (
    DEFAULT_CHANGE_THRESHOLD,
    DEFAULT_INTERVAL_SECONDS,
    FrameSampling,
    extract_frames,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("video", type=Path, metavar="VIDEO")
    parser.add_argument(
        "--out",
        type=Path,
        required=True,
        metavar="DIR",
        help="the output directory; existing frames are kept",
    )
    sampling_group = parser.add_mutually_exclusive_group()
    sampling_group.add_argument(
        "--every",
        type=parse_seconds,
        default=DEFAULT_INTERVAL_SECONDS,
        metavar="SECONDS",
        help="the interval between frames (default: %(default)g)",
    )
    sampling_group.add_argument(
        "--changes",
        type=parse_positive_fraction,
        nargs="?",
        const=DEFAULT_CHANGE_THRESHOLD,
        metavar="FRACTION",
        help="extract a frame whenever this fraction of the image has changed (default: %(const)g)",
    )
    parser.add_argument("--json", action="store_true", help="print the added and existing frames as JSON")


def run_command(arguments: argparse.Namespace) -> None:
    output_directory: Path = arguments.out
    with wrap_os_errors(output_directory):
        if output_directory.exists() and not output_directory.is_dir():
            raise FileError(output_directory, "this is not a directory")
        image_ids = find_images(output_directory) if output_directory.exists() else []
    result = extract_frames(
        arguments.video,
        FrameSampling(arguments.every, arguments.changes),
        image_ids,
        directory="",
        resolve_path=output_directory.joinpath,
        progress=create_progress_reporter("Reading"),
    )
    if arguments.json:
        print_json({"added": result.added, "present": result.existing})
    else:
        added_count = format_count(len(result.added), "frame")
        print(f"Added {added_count} to {output_directory}; {len(result.existing):,} already there")
    if result.error:
        raise result.error
