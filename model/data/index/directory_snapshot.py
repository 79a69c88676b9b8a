"""Detects added and deleted image files by polling, which also works on network shares."""

import os
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from model.data.layout.naming import get_directory
from model.images import is_image_file

# FAT stores modification times in steps of two seconds, so a change this recent may not be the last.
_TIMESTAMP_RESOLUTION_NS = 2 * 10**9


class _Listing(NamedTuple):
    mtime_ns: int | None
    """None if the directory may change again without a change to its modification time."""
    image_ids: frozenset[str]
    subdirectories: list[str]


class DirectorySnapshot:
    """The image files under a root. A poll costs one `stat` per directory, and lists only changed ones."""

    def __init__(self, root: Path, image_ids: Collection[str], *, is_recursive: bool) -> None:
        """The first poll compares the files with `image_ids`."""
        self._root = root
        self._is_recursive = is_recursive
        self._initial_ids = frozenset(image_ids)
        self._known_directories = set(map(get_directory, image_ids))
        self._listings: dict[str, _Listing] = {}

    def poll_changes(self) -> dict[str, bool]:
        """Return whether each image that has appeared or disappeared since the last poll exists."""
        old_listings = self._listings
        listings = self._listings = {}
        stack = [""]
        while stack:
            directory = stack.pop()
            with suppress(OSError):
                listings[directory] = self._list_directory(directory, old_listings.get(directory))
                stack += listings[directory].subdirectories
        old_ids = self._initial_ids.union(
            *(
                item.image_ids
                for directory, item in old_listings.items()
                if listings.get(directory) is not item
            )
        )
        new_ids = frozenset[str]().union(
            *(
                item.image_ids
                for directory, item in listings.items()
                if old_listings.get(directory) is not item
            )
        )
        self._initial_ids = frozenset()
        return {image_id: image_id in new_ids for image_id in old_ids ^ new_ids}

    def _list_directory(self, directory: str, previous: _Listing | None) -> _Listing:
        path = self._root / directory
        mtime_ns = path.stat().st_mtime_ns
        if previous and previous.mtime_ns == mtime_ns:
            return previous
        is_settled = abs(time.time_ns() - mtime_ns) > _TIMESTAMP_RESOLUTION_NS
        image_ids = []
        subdirectories = []
        with os.scandir(path) as entries:
            for entry in entries:
                name = directory + entry.name
                if entry.name.startswith("."):
                    continue
                if entry.is_dir():
                    if self._is_recursive and (not entry.is_symlink() or self._contains_images(f"{name}/")):
                        subdirectories.append(f"{name}/")
                elif is_image_file(name):
                    image_ids.append(name)
        return _Listing(mtime_ns if is_settled else None, frozenset(image_ids), subdirectories)

    def _contains_images(self, directory: str) -> bool:
        """Return whether opening the dataset followed this link, which rules out a cycle."""
        return any(known.startswith(directory) for known in self._known_directories)
