"""Open a zipped dataset, by extracting it beside itself once the user agrees."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import QLocale

from app.commands import Command
from app.dataset_export import find_unused_path
from app.features import FeatureContext
from app.state.notifications import NotificationAction
from app.state.workspace import Workspace
from app.text_format import format_count
lazy from model.data.archive import ArchiveSummary, extract_archive, inspect_archive

_TOPIC = "archive"


def install_feature(context: FeatureContext) -> dict[str, Command]:
    context.workspace.archive_requested.connect(partial(_start_inspection, context.workspace))
    return {}


def _start_inspection(workspace: Workspace, path: Path) -> None:
    workspace.jobs.start_job(
        f"Reading {path.name}",
        lambda _: inspect_archive(path),
        partial(_prompt_for_extraction, workspace, path),
    )


def _prompt_for_extraction(workspace: Workspace, path: Path, summary: ArchiveSummary) -> None:
    default_directory = path.parent / (path.stem.strip(". ") or "dataset")
    output_directory = find_unused_path(default_directory)

    def start_extraction() -> None:
        workspace.jobs.start_job(
            f"Extracting {path.name}",
            lambda progress: extract_archive(path, output_directory, progress),
            lambda _: workspace.open_dataset(output_directory),
        )

    images = format_count(summary.image_count, "image")
    size = QLocale().formattedDataSize(summary.total_bytes, 1, QLocale.DataSizeFormat.DataSizeSIFormat)
    message = (
        f"{path.name} has {images} ({size}). "
        f"Extract it into the new folder “{output_directory.name}” beside it?"
    )
    actions: list[NotificationAction] = [("Extract and open", start_extraction)]
    if default_directory.is_dir():
        message += f" “{default_directory.name}” already exists, and may hold your earlier work."
        actions.append(("Open the existing folder", partial(workspace.open_dataset, default_directory)))
    workspace.notifications.show_prompt(message, *actions, topic=_TOPIC)
