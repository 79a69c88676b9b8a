"""Inspect a directory at a bounded cost, before the dataset's root is known."""

import os
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from model.data.config.config_file import has_config_suffix, is_class_list, is_dataset_config
from model.data.formats.base import LabelFormat
from model.data.formats.registry import LABEL_FORMATS
from model.data.layout.naming import is_label_directory_name
from model.data.storage.base import SIDECAR_DIRECTORY
from model.data.text.sniffing import read_file_prefix

# A directory with more entries is full of images, and the full listing finds its labels later.
_MAX_SCANNED_ENTRIES = 300
_MAX_SNIFFED_FILES = 10
_MAX_SCANNED_DIRECTORIES = 40
_MODEL_SUFFIXES = (".weights", ".onnx")


def scan_directory(directory: Path) -> list[os.DirEntry[str]]:
    """Return the first entries of `directory` that are not hidden, or [] if it cannot be read."""
    with suppress(OSError), os.scandir(directory) as entries:
        return [entry for entry in islice(entries, _MAX_SCANNED_ENTRIES) if not entry.name.startswith(".")]
    return []


def iter_subtree(directory: Path, is_excluded: Callable[[Path], bool] = lambda _: False) -> Iterator[Path]:
    """Yield `directory` and its first descendants, breadth first, without the subtrees that `is_excluded`."""
    queue = deque([directory])
    for _ in range(_MAX_SCANNED_DIRECTORIES):
        if not queue:
            return
        current = queue.popleft()
        if current == directory or not is_excluded(current):
            yield current
            queue += sorted(Path(entry) for entry in scan_directory(current) if entry.is_dir())


def iter_label_files(entries: list[os.DirEntry[str]]) -> Iterator[tuple[LabelFormat, Path]]:
    """Yield the format and path of the first few label files among `entries`."""
    for label_format in LABEL_FORMATS.values():
        paths = (Path(entry) for entry in entries if entry.name.lower().endswith(label_format.suffix))
        for path in filter(label_format.has_signature, islice(paths, _MAX_SNIFFED_FILES)):
            yield label_format, path


def find_label_formats(directory: Path) -> set[LabelFormat]:
    """Return the formats of the label files directly in `directory`."""
    return {label_format for label_format, _ in iter_label_files(scan_directory(directory))}


def has_sidecar(directory: Path) -> bool:
    return os.path.isdir(directory / SIDECAR_DIRECTORY)  # noqa: PTH112 (must not raise)


def has_label_directory(directory: Path) -> bool:
    return any(is_label_directory_name(entry.name) and entry.is_dir() for entry in scan_directory(directory))


def find_dataset_configs(entries: list[os.DirEntry[str]]) -> list[Path]:
    """Return the YAML and `.data` files among `entries` that describe a dataset."""
    paths = (Path(entry) for entry in entries if has_config_suffix(entry.name))
    return sorted(filter(is_dataset_config, paths))


def declares_classes(
    directory: Path, *, include_model_names: bool = True, include_names_files: bool = True
) -> bool:
    """Return whether a class list or a dataset config file is directly in `directory`.

    Without `include_model_names`, a class list that has the stem of a model file does not count.
    Without `include_names_files`, no `.names` file does.
    """
    entries = scan_directory(directory)
    class_list_stems = {
        Path(entry).stem
        for entry in entries
        if is_class_list(entry.name) and (include_names_files or not entry.name.lower().endswith(".names"))
    }
    if not include_model_names:
        class_list_stems -= {Path(entry).stem for entry in entries if entry.name.endswith(_MODEL_SUFFIXES)}
    return (
        bool(class_list_stems)
        or bool(read_file_prefix(directory / "classes.txt"))
        or bool(find_dataset_configs(entries))
    )


def is_user_directory(directory: Path) -> bool:
    """Return whether `directory` is the home directory or contains it, so that it holds unrelated data."""
    return directory.parent == directory or Path.home().is_relative_to(directory)
