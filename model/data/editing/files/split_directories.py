"""Chooses the directories of a split, following the names that the dataset already uses."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable

from model.data.dataset import Dataset
from model.data.layout.naming import get_directory, infer_directory_split, is_image_directory_name

UNSPLIT = "unsplit"
"""Takes the place of a split's name for images that no trainer should read."""
PROBE_NAME = "boxwright-probe.jpg"
"""An image that does not exist, for asking where a new image's split and labels would be."""

_SPLIT_WORD = re.compile(
    rf"(?i)(?<![a-z])(trainval|train(ing)?|val(id(ation)?)?|test(ing)?|{UNSPLIT})(?![a-z])|^(train|val|test)"
)


def find_split_component(directory: str) -> int | None:
    """Return the index of the first component of `directory` that names a split or `UNSPLIT`."""
    names = directory.split("/")[:-1]
    indices = (i for i, name in enumerate(names) if name == UNSPLIT or infer_directory_split(f"{name}/"))
    return next(indices, None)


def replace_split_word(name: str, split: str | None) -> str:
    """Return a file or directory `name` with its split replaced: `train2017` becomes `val2017`."""
    return _SPLIT_WORD.sub(split or UNSPLIT, name, count=1)


def replace_component(directory: str, index: int, name: str) -> str:
    names = directory.split("/")
    names[index] = name
    return "/".join(names)


def get_split_root(directory: str) -> str:
    """Return the part of `directory` that a config file names for its split, with no trailing slash."""
    names = directory.split("/")[:-1]
    if (index := find_split_component(directory)) is None:
        return "/".join(names)
    has_image_directory = index + 1 < len(names) and is_image_directory_name(names[index + 1])
    return "/".join(names[: index + 1 + has_image_directory])


class SplitDirectories:
    """Maps an image directory to its counterpart in another split. Directories end with a slash."""

    def __init__(self, dataset: Dataset, configured_paths: Iterable[tuple[str, str]] = ()) -> None:
        """`configured_paths` holds the (split, stored path) pairs of the dataset's config files."""
        self._dataset = dataset
        self._configured_paths = list(configured_paths)
        self._directories_by_split: defaultdict[str | None, list[str]] = defaultdict(list)
        """Largest first."""
        for directory, _ in Counter(map(get_directory, dataset.split_resolver.image_ids)).most_common():
            self._directories_by_split[self.get_split(directory)].append(directory)

    def get_split(self, directory: str) -> str | None:
        """Return the split that a config file or its name gives to `directory`."""
        return self._dataset.infer_split(directory + PROBE_NAME)

    def has_directory(self, split: str) -> bool:
        return bool(self._directories_by_split[split])

    def find_directory(self, directory: str, split: str | None) -> str:
        """Return the directory in `split` for the images of `directory`."""
        if self.get_split(directory) == split:
            return directory
        index = find_split_component(directory)
        if split is None:
            return f"{UNSPLIT}/" if index is None else replace_component(directory, index, UNSPLIT)
        existing_directories = self._directories_by_split[split]
        if index is None:
            # A subdirectory of `directory` would still be read as a part of it.
            return existing_directories[0] if existing_directories else f"{split}/{directory}"
        names = directory.split("/")
        for other in existing_directories:
            if find_split_component(other) == index and other.split("/")[:index] == names[:index]:
                candidate = replace_component(directory, index, other.split("/")[index])
                if get_split_root(candidate) == get_split_root(other):
                    return candidate
        if existing_directories:
            return existing_directories[0]
        return replace_component(directory, index, self._choose_name(names[index], split))

    def _choose_name(self, old_name: str, split: str) -> str:
        """Return the name of a new directory: the one that a config file expects, if there is one."""
        configured_names = (
            name
            for configured_split, path in self._configured_paths
            for name in reversed(re.split(r"[/\\]", path))
            if configured_split == split == infer_directory_split(f"{name}/")
        )
        return next(configured_names, replace_split_word(old_name, split))
