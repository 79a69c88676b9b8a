"""Open the dataset at a path in place, with no import step."""

import os
from contextlib import suppress
from pathlib import Path

from model.class_names import format_name_list
from model.data.config.config_file import has_config_suffix, is_class_list
from model.data.dataset import Dataset
from model.data.discovery.format_detection import open_labels
from model.data.discovery.location import (
    DatasetLocation,
    find_external_configs,
    find_location,
    iter_outer_locations,
)
from model.data.discovery.metadata import read_metadata
from model.data.discovery.scanning import scan_directory
from model.data.discovery.unsupported import describe_unsupported_format, find_unused_label_files
from model.data.formats.base import DatasetListing
from model.data.layout.naming import casefold_name
from model.data.layout.splits import SplitResolver
from model.data.storage.file_plan import finish_interrupted_plan
from model.data.types import Problem
from model.errors import FileError, ProgressCallback, check_cancelled, ignore_progress, wrap_os_errors
from model.files import sort_naturally
from model.images import describe_skipped_images, find_skipped_images, is_image_file


class _NoImagesError(FileError):
    """The images of the opened label or config file are not in the searched location."""


def open_dataset(path: Path, progress: ProgressCallback = ignore_progress) -> Dataset:
    """Open a directory, a config or label file, or an image as a dataset, without writing anything.

    A subdirectory of a dataset opens with the dataset's root and only its own images.
    """
    with wrap_os_errors(path):
        path.stat()
    # Only symlinks above the root are resolved, because one inside the dataset must not move the root.
    path = Path(os.path.abspath(path))  # noqa: PTH100
    if path.is_dir() or is_image_file(path.name):
        dataset = _open_location(path, find_location(path), progress)
        if not dataset.images and (config_paths := find_external_configs(path)):
            if len(config_paths) > 1:
                names = format_name_list([config_path.name for config_path in config_paths])
                raise FileError(path, f"this directory has no images; open one of its dataset files: {names}")
            return open_dataset(config_paths[0], progress)
    elif cause := describe_unsupported_format(path):
        raise FileError(path, cause)
    else:
        dataset = _open_label_file(path, progress)
    dataset.opened_path = path
    dataset.open_path = open_dataset
    if dataset.storage.is_multi_image:
        # The labels are already in memory, so indexing reads no more files.
        dataset.build_index(progress)
    return dataset


def _open_label_file(path: Path, progress: ProgressCallback) -> Dataset:
    """Open the innermost location that has images which the file `path` applies to."""
    location = find_location(path)
    result: Dataset | FileError
    try:
        result = _open_location(path, location, progress)
        file = location.get_relative_path(path)
        if _is_metadata_file(result, file) or _is_file_used(result, file):
            return result
    except _NoImagesError as error:
        result = error
    for outer_location in iter_outer_locations(location.root):
        with suppress(FileError):
            dataset = _open_location(path, outer_location, progress)
            if _is_file_used(dataset, outer_location.get_relative_path(path)):
                return dataset
    if isinstance(result, FileError):
        raise result
    return result


def _is_metadata_file(dataset: Dataset, file: str) -> bool:
    return (
        has_config_suffix(file) or is_class_list(Path(file).name) or file in dataset.split_resolver.list_files
    )


def _is_file_used(dataset: Dataset, file: str) -> bool:
    """Return whether any image has labels that are in `file`, or that `file` configures."""
    storage = dataset.storage
    is_metadata = _is_metadata_file(dataset, file)
    for key in map(storage.get_document_key, dataset.images):
        if is_metadata or casefold_name(key.file) == casefold_name(file):
            try:
                if storage.read_document(key) is not None:
                    return True
            except FileError:
                return True
    return False


def _open_location(path: Path, location: DatasetLocation, progress: ProgressCallback) -> Dataset:
    root = location.root.resolve()
    is_directory = path.is_dir()
    is_image = not is_directory and is_image_file(path.name)
    relative_path = location.get_relative_path(path)
    finish_interrupted_plan(root)
    image_ids, files = location.list_files()
    if not is_directory:
        relative_path = _find_listed_spelling(relative_path, image_ids if is_image else files)
    if is_image and relative_path not in image_ids:
        image_ids = sort_naturally([*image_ids, relative_path])
    selected_file = None if is_directory or is_image else relative_path
    check_cancelled(progress)

    metadata = read_metadata(location, image_ids, files, selected_file)
    if selected_file and not image_ids:
        raise _create_no_images_error(path, root, files, metadata.missing_paths)
    listing = DatasetListing(
        root=root,
        image_ids=image_ids,
        class_files=metadata.class_files,
        class_files_by_scope=metadata.class_files_by_scope,
        reserved_files=metadata.reserved_files,
        keypoint_value_count=metadata.keypoint_value_count,
        selected_file=selected_file,
    )
    labels, format_problems = open_labels(listing, files, progress)
    storage = labels.storage
    if metadata.class_list_error and labels.reads_class_lists:
        raise metadata.class_list_error
    splits = SplitResolver(root, image_ids, metadata.list_files, metadata.split_directories)
    splits.label_file_splits = storage.get_split_assignments()
    if metadata.missing_paths and not storage.has_labels and not splits.names:
        raise _create_no_images_error(path, root, files, metadata.missing_paths)
    visible_ids = labels.image_ids
    if is_directory and path != location.root:
        prefix = relative_path + "/"
        visible_ids = [image_id for image_id in visible_ids if image_id.startswith(prefix)] or visible_ids

    def find_problems() -> list[Problem]:
        problems = storage.find_problems()
        used_files = {*metadata.reserved_files, *labels.get_label_files()}
        unused_files = [file for file in files if file not in used_files]
        has_labels = len(used_files) > len(set(metadata.reserved_files))
        problems += find_unused_label_files(root, unused_files, has_labels)
        if skipped_files := find_skipped_images(root, unused_files):
            problems.append(Problem(skipped_files[0], describe_skipped_images(skipped_files)))
        return problems + splits.find_unassigned_directories()

    problems = metadata.problems + format_problems
    if path == location.root:
        problems += _find_excluded_directories(location)
    is_complete = len(visible_ids) == len(image_ids) or selected_file is not None
    dataset = Dataset(storage, visible_ids, splits, problems, is_complete, find_problems)
    dataset.initial_image = relative_path if is_image else None
    return dataset


def _create_no_images_error(path: Path, root: Path, files: list[str], missing_paths: list[str]) -> FileError:
    if missing_paths:
        return FileError(
            path, f"the dataset that it points to was not found; correct the path {missing_paths[0]}"
        )
    if skipped_files := find_skipped_images(root, files):
        return FileError(path, f"there are no readable images: {describe_skipped_images(skipped_files)}")
    return _NoImagesError(path, "the images of this file were not found; move it into their directory")


def _find_excluded_directories(location: DatasetLocation) -> list[Problem]:
    """Report the subdirectories of the root that a config file's `path:` leaves out of the dataset."""
    included = location.included_directories
    if not included:
        return []
    message = (
        f'it is not loaded, because "path" in the YAML file is {location.get_relative_path(included[0])}'
    )
    return [
        Problem(f"{entry.name}/", message)
        for entry in sorted(scan_directory(location.root), key=lambda entry: entry.name)
        if entry.is_dir()
        and entry.name != "runs"
        and not any(path.is_relative_to(entry.path) for path in included)
    ]


def _find_listed_spelling(file: str, listed_files: list[str]) -> str:
    """Return `file` as the directory lists it. Windows and macOS ignore case, and macOS the Unicode form."""
    if file in listed_files:
        return file
    folded_file = casefold_name(file)
    return next((other for other in listed_files if casefold_name(other) == folded_file), file)
