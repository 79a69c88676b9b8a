"""Find and reconcile a dataset's class lists, config files and image lists."""

import posixpath
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from model.data.codec import ParseError
from model.data.config.config_file import (
    has_config_suffix,
    is_class_list,
    is_dataset_config,
    is_label_map,
    read_config,
)
from model.data.config.dataset_config import DatasetConfig
from model.data.discovery.class_scopes import group_by_scope
from model.data.discovery.config_paths import ConfigPaths
from model.data.discovery.location import DatasetLocation
from model.data.formats.yolo import has_yolo_rows
from model.data.layout.naming import (
    casefold_name,
    get_directory,
    get_file_name,
    get_stem,
    infer_file_split,
    is_image_list_name,
)
from model.data.layout.path_resolver import PathResolver
from model.data.text.sniffing import read_file_prefix
from model.data.types import Problem
from model.errors import FileError
from model.images import is_image_file

_IMAGE_LIST_STEMS = ("train", "val", "valid", "validation", "test", "trainval")
_DOCUMENTATION_STEMS = ("readme", "readme.dataset", "readme.roboflow", "license", "requirements")
# A fast prefilter: every file that this module considers ends with one of these.
_METADATA_ENDINGS = (
    *(".yaml", ".yml", ".data", ".names", ".labels", "classes.txt", "labels.txt", "names.txt", "readme.txt"),
    *("labelmap.txt", "license.txt", "requirements.txt", "dataset.txt", "roboflow.txt"),
    *(f"{stem}.txt" for stem in _IMAGE_LIST_STEMS),
)


@dataclass
class DatasetMetadata:
    """What the files other than images and labels declare. Paths are relative to the dataset root."""

    class_files: list[str] = field(default_factory=list)
    """Every file that a class edit must update."""
    class_files_by_scope: dict[str, list[str]] = field(default_factory=dict)
    """Empty unless subdirectories have class lists that differ. Each key is a directory."""
    list_files: dict[str, str] = field(default_factory=dict)
    """The split of each image list."""
    split_directories: list[tuple[str, str]] = field(default_factory=list)
    """(split, stored path) from config files."""
    missing_paths: list[str] = field(default_factory=list)
    """The stored paths of the splits in the selected config file, if none of them exists."""
    keypoint_value_count: int = 0
    reserved_files: list[str] = field(default_factory=list)
    """Text files that are not the labels of any image."""
    problems: list[Problem] = field(default_factory=list)
    class_list_error: FileError | None = None
    """Why the class ids are unknown or ambiguous. It is fatal only for formats that use class indices."""


def read_metadata(
    location: DatasetLocation, image_ids: list[str], files: list[str], selected_file: str | None
) -> DatasetMetadata:
    """Read the metadata among `files`. A config file or class list given as `selected_file` has priority."""
    root = location.root
    candidates = sorted(file for file in files if file.lower().endswith(_METADATA_ENDINGS))
    class_lists = [file for file in candidates if _is_class_list_file(root, file)]
    documentation = [file for file in candidates if get_stem(file).lower() in _DOCUMENTATION_STEMS]
    metadata = DatasetMetadata(reserved_files=documentation + class_lists)
    for file in candidates:
        if _is_image_list(root, file):
            metadata.reserved_files.append(file)
            # VOC's other image sets, such as `Segmentation/`, are for other tasks.
            if "imagesets" not in file.lower() or get_directory(file).lower().endswith(
                ("main/", "imagesets/")
            ):
                metadata.list_files[file] = infer_file_split(file) or "train"

    config_files = [
        file for file in candidates if "runs" not in file.split("/") and is_dataset_config(root / file)
    ]
    if "data.yaml" in candidates and "data.yaml" not in (*config_files, selected_file):
        metadata.problems.append(Problem("data.yaml", "it has no class names, so it is not used"))
    if selected_file and has_config_suffix(selected_file):
        config_files = list(dict.fromkeys([selected_file, *config_files]))
    elif selected_file and is_class_list(get_file_name(selected_file)):
        class_lists = list(dict.fromkeys([selected_file, *class_lists]))
    else:
        selected_file = None
    reader = _ConfigReader(location, metadata, files, selected_file)
    try:
        groups = group_by_scope(root, image_ids, [*config_files, *class_lists])
        class_files_by_scope = {scope: reader.reconcile_files(group) for scope, group in groups.items()}
    except FileError as error:
        metadata.class_list_error = error
        return metadata
    longest_names: list[str] = max((names for names, _ in class_files_by_scope.values()), key=len)
    if all(names == longest_names[: len(names)] for names, _ in class_files_by_scope.values()):
        metadata.class_files = [file for _, group in class_files_by_scope.values() for file in group]
    else:
        metadata.class_files_by_scope = {
            scope: group for scope, (_, group) in class_files_by_scope.items() if group
        }
        metadata.class_files = metadata.class_files_by_scope.get("", [])
    return metadata


class _ConfigReader:
    """Adds what class lists and config files declare to a `DatasetMetadata`."""

    def __init__(
        self,
        location: DatasetLocation,
        metadata: DatasetMetadata,
        files: list[str],
        selected_file: str | None,
    ) -> None:
        self._location = location
        self._metadata = metadata
        self._files = files
        self._selected_file = selected_file
        self._has_selected_splits = False

    def reconcile_files(self, files: list[str]) -> tuple[list[str], list[str]]:
        """Return the class names of one scope and those of its `files` that agree, and report the others.

        Raise `FileError` if a file is invalid or if two files of equal authority disagree.
        """
        root = self._location.root
        problems = self._metadata.problems
        config_files = list(filter(has_config_suffix, files))
        configs = {file: read_config(root / file) for file in files}
        referenced_lists: dict[str, str] = {}
        for file in config_files:
            if stored_path := configs[file].names_file:
                if class_list := self._resolve_file(stored_path, file):
                    referenced_lists[file] = class_list
                    configs.setdefault(class_list, read_config(root / class_list))
                    self._metadata.reserved_files.append(class_list)
                else:
                    problems.append(Problem(file, f"its class list, {stored_path}, is not in the dataset"))
        names_by_file = {file: configs[referenced_lists.get(file, file)].names for file in configs}

        # The selected file outranks config files, which outrank class lists that nothing references.
        if self._selected_file and names_by_file.get(self._selected_file):
            authoritative_files = [self._selected_file]
        else:
            authoritative_files = [file for file in config_files if names_by_file[file]]
        authoritative_files = authoritative_files or [file for file in files if names_by_file[file]]
        primary_file = max(authoritative_files, key=lambda file: len(names_by_file[file] or ()), default="")
        classes = names_by_file.get(primary_file) or []
        class_files = []
        for file, names in names_by_file.items():
            if not names or names == classes[: len(names)]:
                if names is not None or (configs[file].class_count and not classes):
                    class_files.append(file)
                self._apply_config(file, configs[file])
            elif file in authoritative_files:
                cause = f"its class names conflict with those in {primary_file}"
                raise FileError(root / file, f"{cause}; open the file that the labels use")
            else:
                problems.append(
                    Problem(file, f"its class names differ from those in {primary_file}, which are used")
                )
        return classes, class_files

    def _apply_config(self, file: str, config: DatasetConfig) -> None:
        """Add the keypoint shape and the splits of `config`, read from `file`."""
        metadata = self._metadata
        metadata.keypoint_value_count = metadata.keypoint_value_count or config.keypoint_value_count
        if not config.splits or self._has_selected_splits:
            return
        if file == self._selected_file:
            self._has_selected_splits = True
            metadata.list_files.clear()
            metadata.split_directories.clear()
        first_splits: dict[str, str] = {}
        is_any_found = False
        for split, stored_path in config.splits:
            if not is_image_list_name(stored_path):
                directory = self._find_on_disk(stored_path, file)
                is_any_found |= directory is not None
                metadata.split_directories.append((split, directory or stored_path))
            elif list_file := self._resolve_file(stored_path, file):
                is_any_found = True
                metadata.list_files[list_file] = first_splits.setdefault(list_file, split)
                metadata.reserved_files.append(list_file)
        if self._has_selected_splits and not is_any_found:
            metadata.missing_paths = [posixpath.join(config.base_path, path) for _, path in config.splits]

    def _find_on_disk(self, stored_path: str, referrer: str) -> str | None:
        """Return what `stored_path` names. Only the file that the user opened may point outside the root."""
        path = ConfigPaths(self._location.root / referrer).resolve_path(stored_path)
        if path and (referrer == self._selected_file or path.is_relative_to(self._location.root)):
            return self._location.get_relative_path(path)
        return None

    def _resolve_file(self, stored_path: str, referrer: str) -> str | None:
        """Return the file that `stored_path` in the file `referrer` refers to, if there is one."""
        if file := self._find_on_disk(stored_path, referrer):
            return file
        name = casefold_name(get_file_name(stored_path.replace("\\", "/")))
        resolver = PathResolver(file for file in self._files if casefold_name(file).endswith(name))
        with suppress(ParseError):
            return resolver.resolve_path(stored_path, get_directory(referrer))
        return None


def _is_image_list(root: Path, file: str) -> bool:
    """Return whether `file` lists a split's images, and is not the labels of an image named `train`."""
    if get_stem(file).lower() not in _IMAGE_LIST_STEMS or not file.lower().endswith(".txt"):
        return False
    if "imagesets" in file.lower():
        return True
    lines = read_file_prefix(root / file).decode(errors="replace").strip("\ufeff \t\r\n").splitlines()
    if not lines or has_yolo_rows(root / file):
        return False
    return is_image_file(lines[0].strip(' "')) or " " not in lines[0]


def _is_class_list_file(root: Path, file: str) -> bool:
    """Return whether `file` lists classes, and is not the labels of an image named `classes`."""
    if not is_class_list(get_file_name(file)) or has_yolo_rows(root / file):
        return False
    if is_label_map(file):
        return b"::" in read_file_prefix(root / file)
    return "/" not in file or bool(read_file_prefix(root / file).strip())
