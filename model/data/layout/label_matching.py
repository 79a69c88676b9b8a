"""Match images to label files in formats that have one file per image."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property

from model.data.layout.naming import (
    casefold_name,
    get_directory,
    get_file_name,
    get_matching_key,
    get_stem,
    is_image_directory_name,
    is_label_directory_name,
)
from model.data.types import Problem

ORPHAN_LABEL_MESSAGE = "no image matches this label file"
_MAX_UNFILTERED_FILES = 20
_EXCLUDED_DIRECTORY = re.compile(r"(?i)(?<![a-z])(runs|pred|detect|result|backup|bak|old|copy|imagesets)")


class LabelFileMatcher:
    """Matches by path alone, and lazily, because a dataset can have a million files."""

    def __init__(
        self,
        image_ids: Sequence[str],
        files: Sequence[str],
        *,
        suffix: str,
        default_label_directory: str,
        select_image: Callable[[str, list[str]], str | None],
        is_explicit: bool = False,
    ) -> None:
        """Index the candidate label `files`, which all end with `suffix`.

        `default_label_directory` names the sibling of `images` to use in a dataset with no labels yet.
        `select_image` returns the image that a label file describes, among several with its stem, or None.
        With `is_explicit`, the user chose `files`, so they match even in a directory named like `old`.
        """
        self.has_files = bool(files)
        self.unmatched_files: set[str] = set()
        """Files that match no image and may not be labels at all. `iter_problems` fills it."""
        self._image_ids = image_ids
        self._suffix = suffix
        self._select_image = select_image
        self._is_explicit = is_explicit
        self._owners: dict[str, str | None] = {}
        self._default_label_directory = default_label_directory
        self._files = set(files)
        self._file_counts = Counter(map(get_directory, files))
        self._directories_by_key: defaultdict[tuple[str, ...], list[str]] = defaultdict(list)
        for directory in sorted(self._file_counts, key=lambda path: (-self._file_counts[path], path)):
            self._directories_by_key[get_matching_key(directory)].append(directory)
        self._label_directory_cache: dict[str, list[str]] = {}
        self._output_directory_cache: dict[str, str] = {}

    def find_label_files(self, image_id: str) -> list[str]:
        """Return the existing label files of an image, best match first."""
        matches = self._find_candidate_files(image_id)
        if not matches or casefold_name(get_stem(image_id)) not in self._images_by_duplicate_stem:
            return matches
        return [file for file in matches if self._get_owner(file, image_id) in (image_id, None)]

    def is_in_use(self, file: str) -> bool:
        """Return whether `file` is the best match of any image."""
        prefix = _get_name_prefix(file)
        image_ids = (image_id for image_id in self._image_ids if _get_name_prefix(image_id) == prefix)
        return any(self.find_label_files(image_id)[:1] == [file] for image_id in image_ids)

    def _get_owner(self, file: str, image_id: str) -> str | None:
        """Return the image that `file` describes, None if several share it, or "" if none may use it."""
        if file not in self._owners:
            stem = casefold_name(get_stem(image_id))
            images_by_file = defaultdict(list)
            for other in self._images_by_duplicate_stem[stem]:
                for candidate in self._find_candidate_files(other):
                    images_by_file[candidate].append(other)
            for candidate, group in images_by_file.items():
                owner = group[0] if len(group) == 1 else self._select_image(candidate, group)
                is_fallback = candidate in self._fallback_files_by_stem.get(stem, ())
                self._owners[candidate] = owner or ("" if is_fallback else None)
        return self._owners.get(file)

    def _find_candidate_files(self, image_id: str) -> list[str]:
        directories = self._get_label_directories(get_directory(image_id))
        names = (get_file_name(image_id) + self._suffix, get_stem(image_id) + self._suffix)
        candidates = [directory + name for directory in directories for name in names]
        if matches := [file for file in candidates if file in self._files]:
            return matches
        if matches := [
            file for path in candidates if (file := self._files_by_folded_path.get(casefold_name(path)))
        ]:
            return matches
        if not self._fallback_files_by_stem or any(map(_has_label_component, directories)):
            return []
        stem = casefold_name(get_stem(image_id))
        local_file_count = sum(self._file_counts[directory] for directory in directories)
        return [
            file
            for file in self._fallback_files_by_stem.get(stem, [])
            if self._file_counts[get_directory(file)] > local_file_count
        ]

    def get_label_file(self, image_id: str) -> str:
        """Return the image's label file, or the path at which to create one."""
        if matches := self.find_label_files(image_id):
            return matches[0]
        directory = get_directory(image_id)
        if directory not in self._output_directory_cache:
            self._output_directory_cache[directory] = self._choose_output_directory(directory)
        output_directory = self._output_directory_cache[directory]
        file = output_directory + get_stem(image_id) + self._suffix
        # If the file with this stem exists, it describes another image.
        return output_directory + get_file_name(image_id) + self._suffix if self._owners.get(file) else file

    def iter_label_files(self) -> Iterator[str]:
        """Yield the label file of each image that has one."""
        matches_per_image = map(self.find_label_files, self._iter_candidate_images())
        return (matches[0] for matches in matches_per_image if matches)

    @cached_property
    def collisions(self) -> dict[str, list[str]]:
        """For each image whose label file is shared, all the images that map to that file."""
        images_by_file = defaultdict(list)
        for same_stem_images in self._images_by_duplicate_stem.values():
            for image_id in same_stem_images:
                file = self.get_label_file(image_id)
                images_by_file[file if file in self._files else casefold_name(file)].append(image_id)
        return {image_id: group for group in images_by_file.values() if len(group) > 1 for image_id in group}

    def iter_problems(self) -> Iterator[Problem]:
        """Yield a problem for each duplicate, shared or orphaned label file."""
        unused_files = set(self._files)
        used_directories: set[str] = set()
        for image_id in self._image_ids:
            matches = self.find_label_files(image_id)
            unused_files.difference_update(matches)
            used_directories.update(map(get_directory, matches))
            if len(matches) > 1:
                yield Problem(
                    matches[1], f"{image_id} has a second label file; {matches[0]} is used", image_id
                )
        for image_id, group in self.collisions.items():
            if image_id == group[0]:
                message = f"{' and '.join(group[:5])} share this label file; rename all but one"
                yield Problem(self.get_label_file(image_id), message, image_id)
        for file in sorted(unused_files):
            directory = get_directory(file)
            if directory in used_directories or _has_label_component(directory):
                yield Problem(file, ORPHAN_LABEL_MESSAGE)
            else:
                self.unmatched_files.add(file)

    def _iter_candidate_images(self) -> Iterable[str]:
        """Return a superset of the labeled images, prefiltered by name if most images are unlabeled."""
        if len(self._files) > len(self._image_ids) // 2:
            return self._image_ids
        prefixes = {_get_name_prefix(file) for file in self._files}
        if not prefixes:
            return ()
        return (image_id for image_id in self._image_ids if _get_name_prefix(image_id) in prefixes)

    def _get_label_directories(self, image_directory: str) -> list[str]:
        """Return the directories that may contain the labels of `image_directory`, best match first."""
        if image_directory not in self._label_directory_cache:
            # Label files inside a different image directory belong to that directory's images.
            directories = (
                directory
                for directory in self._directories_by_key.get(get_matching_key(image_directory), [])
                if directory == image_directory or not is_image_directory_name(get_file_name(directory[:-1]))
            )
            self._label_directory_cache[image_directory] = sorted(
                directories, key=lambda path: path != image_directory and not _has_label_component(path)
            )
        return self._label_directory_cache[image_directory]

    def _choose_output_directory(self, image_directory: str) -> str:
        """Return the directory for new label files, following the convention of the existing ones."""
        if image_directory in self._known_label_directories:
            return self._known_label_directories[image_directory]
        label_name = self._label_directory_name
        if self._known_label_directories and label_name is None:
            return image_directory
        names = image_directory.split("/")
        for index in reversed(range(len(names))):
            if names[index] in ("images", "JPEGImages") or (
                label_name and is_image_directory_name(names[index])
            ):
                names[index] = label_name or self._default_label_directory
                return "/".join(names)
        return image_directory

    @cached_property
    def _label_directory_name(self) -> str | None:
        """The name that this dataset gives its label directories, if it has any."""
        names = (
            name for directory in self._known_label_directories.values() for name in directory.split("/")
        )
        return next(filter(is_label_directory_name, names), None)

    @cached_property
    def _known_label_directories(self) -> dict[str, str]:
        """For each image directory, the directory of the label file of its first labeled image."""
        label_directories: dict[str, str] = {}
        for image_id in self._iter_candidate_images():
            directory = get_directory(image_id)
            if directory not in label_directories and (matches := self.find_label_files(image_id)):
                label_directories[directory] = get_directory(matches[0])
        return label_directories

    @cached_property
    def _files_by_folded_path(self) -> dict[str, str]:
        # Reusing `file` as its own key avoids a second copy of each string.
        return {file if (key := casefold_name(file)) == file else key: file for file in self._files}

    @cached_property
    def _fallback_files_by_stem(self) -> dict[str, list[str]]:
        """The files in directories whose names match no image directory, by folded stem."""
        image_keys = set(map(get_matching_key, set(map(get_directory, self._image_ids))))
        directories = {
            directory
            for directory in self._file_counts
            if get_matching_key(directory) not in image_keys
            and (self._is_explicit or not _EXCLUDED_DIRECTORY.search(directory))
        }
        files_by_stem = defaultdict(list)
        if directories:
            for file in sorted(file for file in self._files if get_directory(file) in directories):
                files_by_stem[casefold_name(get_stem(file))].append(file)
        return files_by_stem

    @cached_property
    def _images_by_duplicate_stem(self) -> dict[str, list[str]]:
        stems = [casefold_name(get_stem(image_id)) for image_id in self._image_ids]
        groups: dict[str, list[str]] = {stem: [] for stem, count in Counter(stems).items() if count > 1}
        for stem, image_id in zip(stems, self._image_ids, strict=True):
            if stem in groups:
                groups[stem].append(image_id)
        return groups


def exclude_per_image_files(image_ids: Sequence[str], files: list[str]) -> list[str]:
    """Return the `files` that may label many images. In a long list, those named after an image cannot."""
    if len(files) <= _MAX_UNFILTERED_FILES:
        return files
    image_stems = {casefold_name(get_stem(image_id)) for image_id in image_ids}
    return [file for file in files if casefold_name(get_stem(file)) not in image_stems]


def _has_label_component(directory: str) -> bool:
    return any(map(is_label_directory_name, directory.split("/")))


def _get_name_prefix(path: str) -> str:
    """Return the folded file name up to its first dot."""
    return casefold_name(path[path.rfind("/") + 1 :].partition(".")[0])
