"""Dataset exports from the window, as background jobs."""

import itertools
import os
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path

from app.file_dialogs import FileDialogs
from app.state.workspace import Workspace
from app.text_format import format_count
from model.data.types import to_ui_spelling
from model.errors import ProgressCallback
lazy from model.data.convert import ConversionReport, convert_dataset

_TOPIC = "export"


def save_dataset_copy(workspace: Workspace, dialogs: FileDialogs) -> None:
    """Ask for a directory, and back up every image and label there, unsaved edits included."""
    dataset = workspace.session.dataset
    if dataset and (parent_directory := dialogs.ask_directory("Choose where to put the copy")):
        directory = find_export_directory(parent_directory, dataset.root, dataset.format)
        start_export_job(workspace, partial(convert_dataset, dataset, dataset.format, directory), directory)


def start_export_job(
    workspace: Workspace, write_copy: Callable[[ProgressCallback], ConversionReport], output_directory: Path
) -> None:
    """Run `write_copy`, then report its result and offer to open `output_directory`."""

    def open_copy() -> None:
        workspace.session.open_dataset(output_directory, ignore_unsaved=True)

    def on_success(report: ConversionReport) -> None:
        totals = f"{format_count(report.images, 'image')} and {format_count(report.boxes, 'box', 'boxes')}"
        message = "\n".join([f"Wrote {totals} to {output_directory}.", *format_losses(report.losses)])
        workspace.notifications.show_prompt(message, ("Open the copy", open_copy), topic=_TOPIC)

    workspace.jobs.start_job("Exporting", write_copy, on_success)


def format_losses(losses: Mapping[str, int]) -> list[str]:
    """Format the keys of `convert --json` in the window's spelling."""
    lines = (f"{text[0].upper()}{text[1:]}: {count:,}" for text, count in losses.items())
    return list(map(to_ui_spelling, lines))


def find_export_directory(parent_directory: Path, dataset_root: Path, format_name: str) -> Path:
    return find_unused_path(parent_directory / f"{dataset_root.name}-{format_name}")


def find_unused_path(path: Path) -> Path:
    """Return `path`, or the first of `path`-2, `path`-3 and so on that does not exist."""
    numbered_paths = (Path(f"{path}-{number}") for number in itertools.count(2))
    candidates = itertools.chain([path], numbered_paths)
    return next(candidate for candidate in candidates if not os.path.lexists(candidate))
