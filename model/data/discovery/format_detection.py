"""Choose the label format of a dataset and open its storage."""

from dataclasses import replace
from itertools import chain
from pathlib import Path

from model.data.config.config_file import is_class_list
from model.data.formats.base import DatasetListing, LabelFormat, OpenedLabels
from model.data.formats.registry import DEFAULT_FORMAT, LABEL_FORMATS, format_supported_titles
from model.data.layout.naming import get_suffix
from model.data.types import ClassReference, Problem
from model.errors import FileError, ProgressCallback


def open_labels(
    listing: DatasetListing, files: list[str], progress: ProgressCallback
) -> tuple[OpenedLabels, list[Problem]]:
    """Open the format that the selected file implies, or else the one that labels the most images.

    `files` are all the files that are not images. The problems report other formats that are also present.
    """
    formats = sorted(LABEL_FORMATS.values(), key=lambda label_format: -label_format.priority)
    files_by_suffix: dict[str, list[str]] = {label_format.suffix: [] for label_format in formats}
    reserved_files = set(listing.reserved_files)
    for file in files:
        if (
            group := files_by_suffix.get(get_suffix(file).lower())
        ) is not None and file not in reserved_files:
            group.append(file)
    matches = {
        label_format: label_format.detect(label_format, listing, files_by_suffix[label_format.suffix])
        for label_format in formats
    }
    detected = [label_format for label_format in formats if matches[label_format].files]

    selected = (
        _identify_file(listing.root / listing.selected_file, formats) if listing.selected_file else None
    )
    selected = selected or max(detected, key=lambda other: matches[other].score, default=DEFAULT_FORMAT)
    others = [other for other in detected if other is not selected]
    problems = [
        Problem(
            min(matches[other].files),
            f"the {selected.title} labels are in use; open this file to use the {other.title} labels instead",
        )
        for other in others
        if not listing.selected_file
    ]
    has_indexed_labels = any(other.class_reference is ClassReference.INDEX for other in detected)
    labels = matches[selected].open_labels(has_indexed_labels, progress)
    other_files = [matches[other].files for other in others]
    return replace(labels, get_label_files=lambda: chain(labels.get_label_files(), *other_files)), problems


def _identify_file(path: Path, formats: list[LabelFormat]) -> LabelFormat | None:
    """Return the first format that accepts `path`, or None for a class or image list, which implies none."""
    for label_format in formats:
        if label_format.accepts_file(path):
            return label_format
    if path.name.lower().endswith((".txt", ".list")) or is_class_list(path.name):
        return None
    raise FileError(path, f"this is not an image or a file of a {format_supported_titles()} dataset")
