"""Collects the file operations and mark changes of one undo step."""

import os
from dataclasses import dataclass, field, replace
from itertools import count

from model.data.dataset import Dataset
from model.data.editing.files.coco_items import CocoChanges
from model.data.layout.naming import casefold_name, get_directory, get_stem
from model.data.storage.base import resolve_write_path
from model.data.storage.file_plan import FileOperation, Move, Rewrite, invert_operations, read_optional_file
from model.data.types import Marks
from model.errors import BoxwrightError

_LABEL_SUFFIXES = (".txt", ".xml", ".json")


@dataclass
class LayoutPlan:
    """A reversible change to the files and marks of a dataset."""

    operations: list[FileOperation] = field(default_factory=list)
    old_marks: Marks = field(default_factory=dict)
    new_marks: Marks = field(default_factory=dict)
    image_pairs: list[tuple[str | None, str | None]] = field(default_factory=list)
    """The (old id, new id) of each affected image. None means that it is not in the dataset."""
    coco_changes: dict[str, CocoChanges] = field(default_factory=dict)
    """By file: what its `Rewrite` does, for when other images have been edited in that file since."""

    def invert(self) -> LayoutPlan:
        return LayoutPlan(
            operations=invert_operations(self.operations),
            old_marks=self.new_marks,
            new_marks=self.old_marks,
            image_pairs=[(new_id, old_id) for old_id, new_id in self.image_pairs],
            coco_changes={file: changes.invert() for file, changes in self.coco_changes.items()},
        )

    def rebase(self, dataset: Dataset) -> LayoutPlan:
        """Return the plan with its COCO rewrites adapted to the current content of their files."""
        operations = [
            self.coco_changes[operation.file].rebase(dataset.root, operation)
            if isinstance(operation, Rewrite) and operation.file in self.coco_changes
            else operation
            for operation in self.operations
        ]
        return replace(self, operations=operations)


class PlanBuilder:
    """Builds a `LayoutPlan` without changing any file."""

    def __init__(self, dataset: Dataset) -> None:
        storage = dataset.storage
        if storage.is_multi_image and storage.format not in ("coco", "cvat"):
            raise BoxwrightError(
                f"Images cannot be moved in a dataset of format {storage.format}; export a copy first"
            )
        self.dataset = dataset
        self.plan = LayoutPlan()
        self._claimed_files: set[str] = set()
        self._metadata_files = {
            *dataset.split_resolver.list_files,
            *(key.file for key in storage.class_list_keys),
        }

    def read_file(self, file: str) -> bytes | None:
        return read_optional_file(resolve_write_path(self.dataset.root, file))

    def has_file(self, file: str) -> bool:
        """Return whether `file` exists, or is the destination of a planned move."""
        return casefold_name(file) in self._claimed_files or os.path.lexists(self.dataset.root / file)

    def find_unused_name(self, prefix: str, suffix: str) -> str:
        """Return `prefix + suffix`, with a number between the two if that file exists."""
        candidates = (f"{prefix}{f'-{number}' if number > 1 else ''}{suffix}" for number in count(1))
        return next(file for file in candidates if not self.has_file(file))

    def find_label_files(self, image_id: str) -> list[str]:
        """Return the files that label only this image, including those of other per-image formats."""
        storage = self.dataset.storage
        if storage.is_multi_image or storage.get_edit_error(image_id):
            return []
        label_file = storage.get_document_key(image_id).file
        stems = (get_directory(file) + get_stem(image_id) for file in (label_file, image_id))
        candidates = [label_file, *(stem + suffix for stem in stems for suffix in _LABEL_SUFFIXES)]
        # The first spelling wins, since a file system that ignores case has both.
        unique_files = {casefold_name(file): file for file in reversed(candidates)}
        return [
            file
            for file in dict.fromkeys(candidates)
            if unique_files[casefold_name(file)] == file
            and file not in self._metadata_files
            and os.path.lexists(self.dataset.root / file)
        ]

    def move_file(self, source: str, destination: str) -> None:
        self._claimed_files.add(casefold_name(destination))
        self.plan.operations.append(Move(source, destination))

    def rewrite_file(self, file: str, before: bytes | None, after: bytes | None) -> None:
        if before != after:
            self._claimed_files.add(casefold_name(file))
            self.plan.operations.append(Rewrite.from_contents(file, before, after))

    def set_marks(self, marks: Marks) -> None:
        current_marks = self.dataset.working_copy.marks
        self.plan.old_marks |= {key: current_marks.get(key) for key in marks}
        self.plan.new_marks |= marks
