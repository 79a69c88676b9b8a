"""Decide which root and which files make up the dataset that the user opened, and list them."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from model.data.config.config_file import has_config_suffix
from model.data.discovery.config_paths import ConfigPaths
from model.data.discovery.root import find_dataset_root
from model.data.discovery.scanning import (
    declares_classes,
    find_dataset_configs,
    has_label_directory,
    has_sidecar,
    is_user_directory,
    scan_directory,
)
from model.data.layout.naming import is_trainer_output
from model.errors import FileError
from model.files import sort_naturally, walk_files
from model.images import IMAGE_SUFFIXES, is_image_file

_MAX_LABEL_FILE_DEPTH = 3


@dataclass(frozen=True)
class DatasetLocation:
    """A candidate root. Its symbolic links are unresolved, like those of the opened path."""

    root: Path
    included_directories: tuple[Path, ...] = ()
    """If not empty, a config file restricts the images to these descendants of `root`."""
    is_recursive: bool = True

    def get_relative_path(self, path: Path) -> str:
        """Return `path` relative to the root, or in absolute form if it is outside the root."""
        return (path.relative_to(self.root) if path.is_relative_to(self.root) else path).as_posix()

    def list_files(self) -> tuple[list[str], list[str]]:
        """Return (images in natural order, other files), without trainer output and VOC masks."""
        if self.included_directories:
            files = [file for file in walk_files(self.root, recursive=False) if not is_image_file(file)]
            for directory in self.included_directories:
                prefix = self.get_relative_path(directory)
                files += (f"{prefix}/{file}" for file in walk_files(directory))
        else:
            files = walk_files(self.root, self.is_recursive)
        image_ids: list[str] = []
        other_files: list[str] = []
        for file in files:
            if "runs/" in file and is_trainer_output(file):
                continue
            if not file.lower().endswith(IMAGE_SUFFIXES):
                other_files.append(file)
            elif "SegmentationClass/" not in file and "SegmentationObject/" not in file:
                image_ids.append(file)
        return sort_naturally(image_ids), other_files


def find_location(path: Path) -> DatasetLocation:
    """Return the location of the dataset that the absolute `path` is in or points to."""
    is_directory = path.is_dir()
    directory = path if is_directory else path.parent
    enclosing_root = find_dataset_root(directory)
    root = enclosing_root or directory
    if not is_directory and has_config_suffix(path.name):
        return _find_configured_location(root, ConfigPaths(path))
    if not is_directory and is_image_file(path.name) and enclosing_root is None:
        is_dataset = has_label_directory(root) or has_sidecar(root) or declares_classes(root)
        if not is_dataset or is_user_directory(root):
            return DatasetLocation(root, is_recursive=False)
    base_directories = _find_base_directories(root)
    if path == root or any(map(path.is_relative_to, base_directories)):
        return DatasetLocation(root, base_directories)
    return DatasetLocation(root)


def find_external_configs(directory: Path) -> list[Path]:
    """Return the config files in `directory` whose splits are in another directory tree."""
    config_paths = []
    for config_path in find_dataset_configs(scan_directory(directory)):
        with suppress(FileError):
            dataset_directories = ConfigPaths(config_path).find_dataset_directories()
            if any(not path.is_relative_to(directory) for path in dataset_directories):
                config_paths.append(config_path)
    return sorted(config_paths)


def iter_outer_locations(root: Path) -> Iterator[DatasetLocation]:
    """Yield the ancestors of `root` in which to look for the images of a label file."""
    for ancestor in root.parents[:_MAX_LABEL_FILE_DEPTH]:
        if is_user_directory(ancestor):
            return
        yield DatasetLocation(ancestor)


def _find_configured_location(root: Path, paths: ConfigPaths) -> DatasetLocation:
    """Return the location of the images of a config file that is in the dataset or directory `root`."""
    directories = paths.find_dataset_directories()
    if not all(directory.is_relative_to(root) for directory in directories):
        try:
            root = Path(os.path.commonpath(list(directories)))
        except ValueError:
            raise FileError(min(directories), "the splits of a dataset must be on one drive") from None
    elif not all(other == paths.base_directory or has_label_directory(other) for other in directories):
        return DatasetLocation(root)
    return DatasetLocation(root, () if root in directories else _remove_descendants(directories))


def _find_base_directories(root: Path) -> tuple[Path, ...]:
    """Return the directories to which `path:` restricts the config files in `root`, if it does in all."""
    directories = set()
    for config_path in find_dataset_configs(scan_directory(root)):
        with suppress(FileError):
            paths = ConfigPaths(config_path)
            if paths.base_directory is None or root not in paths.base_directory.parents:
                return ()
            directories |= paths.find_dataset_directories()
    return _remove_descendants(directories) if all(root in path.parents for path in directories) else ()


def _remove_descendants(directories: set[Path]) -> tuple[Path, ...]:
    return tuple(sorted(path for path in directories if directories.isdisjoint(path.parents)))
