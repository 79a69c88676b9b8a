"""Resolve the paths in a YAML or `.data` file on disk, to find the dataset that the file points to."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from model.data.codec import ParseError
from model.data.config.config_file import read_config
from model.data.config.dataset_config import DatasetConfig
from model.data.discovery.root import find_layout_root
from model.data.layout.naming import get_directory, is_image_list_name
from model.data.limits import MAX_IMAGE_LIST_BYTES
from model.data.text.encoding import decode_text
from model.errors import FileError
from model.files import read_bytes

# Trainers resolve relative paths from their working directory, as in `darknet/cfg/coco.data`.
_MAX_WORKING_DIRECTORY_DEPTH = 3
_MAX_LISTED_DIRECTORIES = 200
_MAX_SUFFIX_COMPONENTS = 16


class ConfigPaths:
    """The files and directories that one config file refers to."""

    def __init__(self, path: Path) -> None:
        """Read the config file at `path`. Raise `FileError` if it is invalid."""
        self.config: DatasetConfig = read_config(path)
        self._search_directories = _list_working_directories(path)
        self.base_directory = self._find_base_directory() if self.config.base_path else None
        """The directory that `path:` names, if it holds any of the splits."""
        if self.base_directory:
            self._search_directories.insert(0, self.base_directory)

    def resolve_path(self, stored_path: str) -> Path | None:
        """Return the existing file or directory that `stored_path` names, if there is one."""
        return _find_existing_path(stored_path, self._search_directories)

    def find_dataset_directories(self) -> set[Path]:
        """Return the roots of the directories that hold the images of the splits."""
        base = self.base_directory
        return {
            base if base and directory.is_relative_to(base) else find_layout_root(directory) or directory
            for directory in self._iter_image_directories()
        }

    def _iter_image_directories(self) -> Iterator[Path]:
        for _, stored_path in self.config.splits:
            if (path := self.resolve_path(stored_path)) is None:
                continue
            if not is_image_list_name(stored_path):
                yield path
                continue
            with suppress(FileError, ParseError):
                lines = decode_text(read_bytes(path, MAX_IMAGE_LIST_BYTES)).replace("\\", "/").splitlines()
                entries = {
                    get_directory(entry): entry for line in lines if (entry := line.strip('\ufeff \t"'))
                }
                for entry in islice(entries.values(), _MAX_LISTED_DIRECTORIES):
                    if image_path := _find_existing_path(entry, _list_working_directories(path)):
                        yield image_path.parent

    def _find_base_directory(self) -> Path | None:
        directory = self._search_directories[0]
        stored_path = self.config.base_path
        # Ultralytics resolves a bare name in a `datasets` directory beside the project.
        search_directories = [
            *self._search_directories,
            *(path / "datasets" for path in self._search_directories),
        ]
        stored_candidates = _join_path(search_directories, stored_path)
        # The file of a copied dataset still names the original, which must not be edited in its place.
        local_candidates = [*_join_suffixes(directory, stored_path), directory]
        exact_candidates = [] if _is_absolute(stored_path) else stored_candidates[:1]
        split_paths = [path for _, path in self.config.splits if not _is_absolute(path)]
        for candidate in (*exact_candidates, *local_candidates, *stored_candidates):
            if any(os.path.exists(path) for split in split_paths for path in _join_path([candidate], split)):  # noqa: PTH110
                return candidate
        return None


def _list_working_directories(path: Path) -> list[Path]:
    return list(path.parents[:_MAX_WORKING_DIRECTORY_DEPTH])


def _find_existing_path(stored_path: str, directories: list[Path]) -> Path | None:
    suffixes = _join_suffixes(directories[0], stored_path)
    # A copy in the first directory has priority. Roboflow writes `../train/images` for `train/images`.
    local_candidates = suffixes[:-1] if _is_absolute(stored_path) else suffixes[:1]
    candidates = (*local_candidates, *_join_path(directories, stored_path))
    return next(filter(os.path.exists, candidates), None)


def _is_absolute(stored_path: str) -> bool:
    return stored_path.startswith(("/", "\\", "~")) or stored_path[1:2] == ":"


def _join_path(directories: Iterable[Path], stored_path: str) -> list[Path]:
    """Return `stored_path` relative to each of `directories`, or [] if it would contact another host."""
    path = stored_path.replace("\\", "/")
    if path.startswith("//") or "\0" in path:
        return []
    path = os.path.expanduser(path)  # noqa: PTH111 (must not raise)
    return [Path(os.path.normpath(directory / path)) for directory in directories]


def _join_suffixes(directory: Path, stored_path: str) -> list[Path]:
    """Return `directory` joined with each trailing part of `stored_path`, longest first."""
    names = [
        name for name in stored_path.replace("\\", "/").split("/") if name.strip(".") and ":" not in name
    ]
    names = names[-_MAX_SUFFIX_COMPONENTS:]
    return [directory.joinpath(*names[start:]) for start in range(len(names))]
