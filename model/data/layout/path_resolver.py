"""Resolve paths stored in label and config files, which may come from another machine."""

import posixpath
from collections.abc import Callable, Iterable, Sequence
from itertools import takewhile
from urllib.parse import unquote

from model.data.codec import ParseError
from model.data.layout.naming import (
    casefold_name,
    get_directory,
    get_file_name,
    infer_directory_split,
    infer_file_split,
)

# Above this many files with one name, candidates are looked up by directory suffix instead of all scored.
_MAX_SCANNED_CANDIDATES = 3
_MAX_SUFFIX_COMPONENTS = 4


class PathResolver:
    """Matches stored paths against a fixed set of relative paths, so that none can escape the dataset."""

    def __init__(self, paths: Iterable[str], key: Callable[[str], str] = get_file_name) -> None:
        """Index `paths` by `key`, the part of a path that must match: its file name or its stem."""
        self._key = key
        self._paths_by_name: dict[str, tuple[str, ...]] = {}
        duplicates: dict[str, list[str]] = {}
        directories = set()
        for path in paths:
            name = casefold_name(key(path))
            if name in self._paths_by_name:
                duplicates.setdefault(name, list(self._paths_by_name[name])).append(path)
            else:
                self._paths_by_name[name] = (path,)
            directories.add(get_directory(path))
        # Frames of different videos often share names, and only their directories distinguish them.
        self._paths_by_suffix: dict[str, list[str]] = {}
        for name, same_name_paths in duplicates.items():
            self._paths_by_name[name] = tuple(same_name_paths)
            if len(same_name_paths) > _MAX_SCANNED_CANDIDATES:
                for path in same_name_paths:
                    for suffix in _list_directory_suffixes(get_directory(path)):
                        self._paths_by_suffix.setdefault(suffix + name, []).append(path)
        self._leaf_directory_names = {get_file_name(casefold_name(path)[:-1]) for path in directories if path}
        self._splits = set(map(infer_directory_split, directories))
        self._score_cache: dict[tuple[str, str, str], tuple[int, ...] | None] = {}

    def resolve_path(self, stored_path: str, referrer: str) -> str:
        """Return the indexed path that best matches `stored_path`, which appears in the file `referrer`.

        Raise `ParseError` if no path matches or several match equally well.
        """
        path = stored_path.strip().replace("\\", "/")
        directory = get_directory(path)
        best_paths: list[str] = []
        best_score: tuple[int, ...] = ()
        for candidate in self._get_candidates(
            casefold_name(self._key(path)), directory or get_directory(referrer)
        ):
            cache_key = directory, referrer, get_directory(candidate)
            if cache_key not in self._score_cache:
                self._score_cache[cache_key] = self._score_directory(*cache_key)
            if score := self._score_cache[cache_key]:
                score = (*score, get_file_name(candidate) == get_file_name(path))
                if score > best_score:
                    best_paths = []
                    best_score = score
                if score == best_score:
                    best_paths.append(candidate)
        if not best_paths:
            # Label Studio stores percent-encoded URLs.
            if (decoded := unquote(stored_path)) != stored_path and unquote(decoded) == decoded:
                return self.resolve_path(decoded, referrer)
            raise ParseError(f"{stored_path} is listed but is not in the dataset")
        if len(best_paths) > 1:
            raise ParseError(f"{stored_path} is ambiguous: it matches {best_paths[0]} and {best_paths[1]}")
        return best_paths[0]

    def _get_candidates(self, name: str, directory: str) -> Sequence[str]:
        paths = self._paths_by_name.get(name, ())
        if len(paths) <= _MAX_SCANNED_CANDIDATES:
            return paths
        lookups = (self._paths_by_suffix.get(suffix + name) for suffix in _list_directory_suffixes(directory))
        return next(filter(None, lookups), paths)

    def _score_directory(
        self, stored_directory: str, referrer: str, directory: str
    ) -> tuple[int, ...] | None:
        """Score how well `directory` matches, as a tuple compared in order. None rules it out."""
        # Components are listed from the innermost directory outward.
        stored_names = casefold_name(stored_directory).split("/")[-2::-1]
        actual_names = casefold_name(directory).split("/")[-2::-1]
        suffix_length = _count_common_prefix(stored_names, actual_names)
        if stored_names and not suffix_length and stored_names[0] in self._leaf_directory_names:
            return None
        expected_split = infer_directory_split(stored_directory) or infer_file_split(referrer)
        actual_split = infer_directory_split(directory)
        # A validation set may be held out from `train/`, but not from `train2017/`, and `val/` never trains.
        may_be_holdout = expected_split not in (*self._splits, "train") and not directory[-2:-1].isdecimal()
        if expected_split and actual_split and expected_split != actual_split and not may_be_holdout:
            return None
        is_exact = posixpath.normpath(get_directory(referrer) + stored_directory) == posixpath.normpath(
            directory
        )
        proximity = _count_common_prefix(referrer.split("/"), directory.split("/"))
        is_in_referrer_name = bool(actual_names) and actual_names[0] in casefold_name(get_file_name(referrer))
        is_same_split = expected_split == actual_split
        is_full_suffix = suffix_length == len(actual_names) > 0
        return is_exact, suffix_length, proximity, is_in_referrer_name, is_same_split, is_full_suffix


def _count_common_prefix(first: list[str], second: list[str]) -> int:
    return sum(takewhile(bool, map(str.__eq__, first, second, strict=False)))


def _list_directory_suffixes(directory: str) -> list[str]:
    """Return the folded trailing parts of `directory`, longest first: `a/b/` gives [`a/b/`, `b/`]."""
    names = casefold_name(directory).split("/")[-_MAX_SUFFIX_COMPONENTS - 1 :]
    return ["/".join(names[start:]) for start in range(len(names) - 1)]
