"""Assign images to the train, val and test splits."""

from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path

from model.data.codec import ParseError
from model.data.layout.naming import (
    SPLITS,
    casefold_name,
    get_directory,
    get_file_name,
    get_stem,
    infer_directory_split,
    is_trainval_file,
)
from model.data.layout.path_resolver import PathResolver
from model.data.limits import MAX_IMAGE_LIST_BYTES
from model.data.text.encoding import (
    decode_text,
)
from model.data.types import Problem
from model.errors import FileError
from model.files import read_bytes
from model.images import is_image_file

_MAX_PATH_COMPONENTS = 16


class SplitResolver:
    """Finds an image's split from its label file, else image lists, config files or directory names."""

    def __init__(
        self,
        root: Path,
        image_ids: Sequence[str],
        list_files: dict[str, str],
        stored_directories: Sequence[tuple[str, str]] = (),
    ) -> None:
        """`list_files` maps image lists to splits; `stored_directories` holds (split, stored path) pairs."""
        self.image_ids = image_ids
        self.list_files = list_files
        self.problems: list[Problem] = []
        self.label_file_splits: dict[str, str] = {}
        """The split that each image has through the file that labels it, as in COCO."""
        self._root = root
        self._stored_directories = stored_directories
        self._resolvers: dict[Callable[[str], str], PathResolver] = {}
        self._directory_split_cache: dict[str, str | None] = {}

    def get_split(self, image_id: str) -> str | None:
        if split := self.label_file_splits.get(image_id) or self._listed_splits.get(image_id):
            return split
        return self._get_directory_split(get_directory(image_id))

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The splits that the dataset has, in the order of `SPLITS`."""
        used_splits = {
            *self.list_files.values(),
            *self.label_file_splits.values(),
            *map(self._get_directory_split, self.image_directories),
        }
        return tuple(split for split in SPLITS if split in used_splits)

    def is_configured_directory(self, directory: str) -> bool:
        """Return whether a config file's splits include `directory`, even if they give it no one split."""
        return casefold_name(directory).startswith(tuple(self._configured_splits))

    def find_unassigned_directories(self) -> list[Problem]:
        """Report directories that are named like a val or test split but contain images in no split."""
        holdout_directories = {
            path for path in self.image_directories if infer_directory_split(path) in ("val", "test")
        }
        unassigned = {
            get_directory(image_id)
            for image_id in self.image_ids
            if get_directory(image_id) in holdout_directories and not self.get_split(image_id)
        }
        message = (
            "images in this directory are in none of the dataset's splits and are excluded from training"
        )
        return [Problem(directory, message) for directory in sorted(unassigned)]

    @cached_property
    def image_directories(self) -> set[str]:
        return set(map(get_directory, self.image_ids))

    def _get_directory_split(self, directory: str) -> str | None:
        if directory not in self._directory_split_cache:
            self._directory_split_cache[directory] = self._compute_directory_split(directory)
        return self._directory_split_cache[directory]

    def _compute_directory_split(self, directory: str) -> str | None:
        inferred_split = infer_directory_split(directory)
        ancestors = [path for path in self._configured_splits if casefold_name(directory).startswith(path)]
        if not ancestors:
            return inferred_split if inferred_split in self._inferable_splits else None
        splits = self._configured_splits[max(ancestors, key=len)]
        # A directory configured for both training and validation has a split only if its name gives one.
        return inferred_split if "train" in splits and set(splits) != {"train"} else splits[0]

    @cached_property
    def _inferable_splits(self) -> set[str]:
        """The splits that a directory name may imply: if any is declared, only those with a missing path."""
        if not self.list_files and not self._configured_splits:
            return set(SPLITS)
        return {split for split, _ in self._stored_directories}.difference(*self._configured_splits.values())

    @cached_property
    def _configured_splits(self) -> dict[str, list[str]]:
        """Splits by folded directory. Each stored path resolves to its longest suffix that exists."""
        splits_by_directory: dict[str, list[str]] = {}
        if not self._stored_directories:
            return splits_by_directory
        directories = [f"/{casefold_name(directory)}" for directory in self.image_directories]
        for split, stored_path in self._stored_directories:
            names = [
                name for name in casefold_name(stored_path).replace("\\", "/").split("/") if name.strip(".")
            ]
            names = names[-_MAX_PATH_COMPONENTS:]
            for start in range(len(names)):
                suffix = "/" + "/".join(names[start:]) + "/"
                matches = {
                    path[1 : path.index(suffix) + len(suffix)] for path in directories if suffix in path
                }
                if start == 0 and suffix[1:] in matches:
                    matches = {suffix[1:]}
                # A missing `test/images` must not resolve to `train/images`.
                keeps_split = infer_directory_split(suffix) == infer_directory_split("/".join(names))
                if matches and (start == 0 or keeps_split):
                    for directory in matches:
                        splits_by_directory.setdefault(directory, []).append(split)
                    break
        return splits_by_directory

    @cached_property
    def _listed_splits(self) -> dict[str, str]:
        """The split of each image in an image list. The first access also records the lists' problems."""
        splits: dict[str, str] = {}
        # The first list wins, so a training image is never evaluated and `trainval` gets only the rest.
        files = sorted(
            self.list_files, key=lambda file: (is_trainval_file(file), SPLITS.index(self.list_files[file]))
        )
        for file in files:
            split = self.list_files[file]
            messages = []
            duplicate_count = 0
            for line_number, line in enumerate(self._read_lines(file), 1):
                if not line or (line.startswith("#") and "imagesets" not in file.lower()):
                    continue
                try:
                    duplicate_count += splits.setdefault(self.resolve_entry(line, file), split) != split
                except ParseError as error:
                    messages.append(f"line {line_number}: {error}")
            if duplicate_count and not is_trainval_file(file):
                messages.append(
                    f"{duplicate_count:,} of its images are also in an earlier split, which is used"
                )
            self.problems += [Problem(file, message) for message in messages]
        self._resolvers.clear()
        return splits

    def resolve_entry(self, entry: str, file: str) -> str:
        """Return the image that a list entry refers to. Darknet lists paths, and VOC lists stems."""
        if is_image_file(entry):
            try:
                return self._get_resolver(get_file_name).resolve_path(entry, file)
            except ParseError:
                if "/" in entry or "\\" in entry:
                    raise
        return self._get_resolver(get_stem).resolve_path(f"{entry}.*", file)

    def _get_resolver(self, key: Callable[[str], str]) -> PathResolver:
        if key not in self._resolvers:
            self._resolvers[key] = PathResolver(self.image_ids, key)
        return self._resolvers[key]

    def _read_lines(self, file: str) -> list[str]:
        try:
            text = decode_text(read_bytes(self._root / file, MAX_IMAGE_LIST_BYTES))
        except (FileError, ParseError) as error:
            self.problems.append(Problem(file, error.cause if isinstance(error, FileError) else str(error)))
            return []
        return [line.strip('\ufeff \t"') for line in text.splitlines()]
