"""Spells a path as the dataset's lists and config files spell their existing ones."""

from collections.abc import Iterable
from itertools import takewhile
from typing import NamedTuple, Self


class PathSpelling(NamedTuple):
    """A stored path is `stored_prefix` followed by the part of the relative path after `actual_prefix`."""

    stored_prefix: str
    actual_prefix: str
    separator: str = "/"

    @classmethod
    def from_example(cls, stored_path: str, actual_path: str) -> Self:
        """Infer the spelling from one path as it is stored, and as it is relative to the dataset root."""
        stored_names = stored_path.replace("\\", "/").rstrip("/").split("/")
        actual_names = actual_path.split("/")
        common_count = max(count_common_suffix(stored_names, actual_names), 1)
        return cls(
            "".join(f"{name}/" for name in stored_names[:-common_count]),
            "".join(f"{name}/" for name in actual_names[:-common_count]),
            "\\" if "\\" in stored_path else "/",
        )

    def format_path(self, actual_path: str) -> str | None:
        """Return `actual_path` as it should be stored, or None if it lies outside `actual_prefix`."""
        if not actual_path.startswith(self.actual_prefix):
            return None
        return (self.stored_prefix + actual_path.removeprefix(self.actual_prefix)).replace(
            "/", self.separator
        )


def count_common_suffix(first_names: list[str], second_names: list[str]) -> int:
    return sum(takewhile(bool, map(str.__eq__, reversed(first_names), reversed(second_names), strict=False)))


def format_stored_path(actual_path: str, spellings: Iterable[PathSpelling]) -> str:
    """Return `actual_path` in the first of `spellings` that can express it, or else unchanged."""
    return next(filter(None, (spelling.format_path(actual_path) for spelling in spellings)), actual_path)
