"""Edit operations on classes. None of them changes the stored id of another class."""

import time
from dataclasses import replace
from itertools import compress

from model.class_names import is_placeholder_class, match_class_ids
from model.data.codec import ClassKey, ParseError
from model.data.dataset import HEX_COLOR_PATTERN, Dataset
from model.data.editing.class_list_edits import (
    build_class_list_edit,
    declare_class,
    get_class_key,
    get_class_name,
)
from model.data.editing.edit import Edit
from model.data.editing.image_edits import build_marks_edit
from model.data.editing.provenance import build_origin_marks, build_origin_rename_edit
from model.data.editing.undo_stack import ChangeEvent, UndoStack
from model.data.index.edit_state import EditState
from model.data.limits import MAX_CLASSES
from model.data.storage.image_marks import DELETED_CLASS_MARK, RENAMED_CLASS_MARK
from model.data.types import COLOR_MARK, ClassReference, LabelState, Marks
from model.errors import BoxwrightError, FileError, ProgressCallback, ignore_progress

_MAX_NAME_LENGTH = 200
# About as many label files as can be read without a noticeable delay.
_MAX_IMAGES_TO_INDEX_SYNCHRONOUSLY = 2_000
_IMAGES_PER_YIELD = 16


class ClassEditor:
    """Each public method is at most one undo step."""

    def __init__(self, dataset: Dataset, undo_stack: UndoStack) -> None:
        self._dataset = dataset
        self._undo_stack = undo_stack

    def add_class(self, name: str) -> ChangeEvent:
        """Append a class to `Dataset.classes`, with an id that no row uses."""
        dataset = self._dataset
        with self._undo_stack.record_step(f"Add class {name}") as step:
            self._discover_used_class_ids()
            if len(dataset.classes) >= MAX_CLASSES:
                raise BoxwrightError(f"A dataset can have at most {MAX_CLASSES:,} classes")
            unnamed_ids = range(len(dataset.classes), dataset.label_cache.index.max_unnamed_class_id + 1)
            new_names = [*dataset.classes, *map(str, unnamed_ids), self._validate_name(name)]
            self._undo_stack.apply_edit(build_class_list_edit(dataset, new_names))
        return step.to_event()

    def get_or_create_class_id(self, name: str) -> int:
        """Return the id of the class that matches a model's class `name`, adding the class if necessary."""
        _reject_placeholder(name)
        name = self._dataset.translate_class_names([name])[0] or name
        if match_class_ids([name], self._dataset.classes)[0] < 0:
            self.add_class(name)
        return match_class_ids([name], self._dataset.classes)[0]

    def set_class_color(self, class_id: int, color: str) -> ChangeEvent:
        """Set the display color of a class to `color`, given as "#rrggbb"."""
        name = get_class_name(self._dataset, class_id)
        if not HEX_COLOR_PATTERN.fullmatch(color):
            raise BoxwrightError(f"{color} is not a color of the form #rrggbb")
        edit = build_marks_edit(self._dataset, {(COLOR_MARK, name): color})
        return self._undo_stack.apply_step(f"Recolor {name}", edit)

    def rename_class(
        self, class_id: int, name: str, progress: ProgressCallback = ignore_progress
    ) -> ChangeEvent:
        """Rename a class in the class lists and, where the format stores names, in every row."""
        dataset = self._dataset
        old_name = get_class_name(dataset, class_id)
        with self._undo_stack.record_step(f"Rename {old_name} to {name}") as step:
            rows_store_names = dataset.storage.class_reference is ClassReference.NAME
            if rows_store_names or dataset.label_cache.index.is_open_ended:
                self._index_whole_dataset(progress)
            name = self._validate_name(name, renamed_class_id=class_id)
            if name != old_name:
                new_names = list(dataset.classes)
                new_names[class_id] = name
                edit = build_class_list_edit(dataset, new_names)
                if rows_store_names:
                    # One edit, so that readers never see rows and class list disagree.
                    edit = edit.merge(_build_reassign_rows_edit(dataset, class_id, name, progress))
                self._undo_stack.apply_edit(edit)
                self._record_class_rename(old_name, name)
                color = dataset.get_class_color(old_name)
                marks: Marks = {(COLOR_MARK, old_name): None, (COLOR_MARK, name): color}
                self._undo_stack.apply_edit(build_marks_edit(dataset, marks))
        return step.to_event()

    def merge_classes(
        self, source_id: int, target_id: int, progress: ProgressCallback = ignore_progress
    ) -> ChangeEvent:
        """Move every row of the class `source_id` to `target_id`, and remove the source class."""
        if source_id == target_id:
            raise BoxwrightError("A class cannot be merged into itself")
        dataset = self._dataset
        source_name = get_class_name(dataset, source_id)
        target_name = get_class_name(dataset, target_id)
        with self._undo_stack.record_step(f"Merge {source_name} into {target_name}") as step:
            self._index_whole_dataset(progress)
            for key in dataset.storage.class_list_keys:
                if dataset.storage.has_class(key, source_name):
                    declare_class(dataset, self._undo_stack, key, target_name)
            self._remove_class(source_id, get_class_key(dataset, target_id), progress)
            self._record_class_rename(source_name, target_name)
        return step.to_event()

    def delete_class(self, class_id: int, progress: ProgressCallback = ignore_progress) -> ChangeEvent:
        """Remove a class and delete all its rows."""
        name = get_class_name(self._dataset, class_id)
        with self._undo_stack.record_step(f"Delete class {name}") as step:
            self._index_whole_dataset(progress)
            self._remove_class(class_id, None, progress)
            self._record_class_rename(name, None)
        return step.to_event()

    def _remove_class(self, class_id: int, target_key: ClassKey | None, progress: ProgressCallback) -> None:
        dataset = self._dataset
        self._undo_stack.apply_edit(_build_reassign_rows_edit(dataset, class_id, target_key, progress))
        new_names: list[str | None] = list(dataset.classes)
        # A YOLO id stays reserved, or it would mean another class to models that were trained with it.
        new_names[class_id] = f"unused-{class_id}" if dataset.storage.uses_class_indices else None
        self._undo_stack.apply_edit(build_class_list_edit(dataset, new_names))

    def _record_class_rename(self, old_name: str, new_name: str | None) -> None:
        """Point `old_name`, and the names that it replaced earlier, at `new_name`. None is a deletion."""
        dataset = self._dataset
        if old_name in dataset.classes:
            return
        earlier_names = [
            name
            for (kind, name), value in dataset.working_copy.marks.items()
            if kind == RENAMED_CLASS_MARK and value == old_name
        ]
        marks: Marks = {}
        for name in (old_name, *earlier_names):
            marks[RENAMED_CLASS_MARK, name] = None if name == new_name else new_name
            marks[DELETED_CLASS_MARK, name] = None if new_name else "1"
        self._undo_stack.apply_edit(build_marks_edit(dataset, marks))
        if new_name:
            self._undo_stack.apply_edit(build_origin_rename_edit(dataset, old_name, new_name))

    def _validate_name(self, name: str, renamed_class_id: int | None = None) -> str:
        """Return `name` with its whitespace normalized. Raise if it is invalid or already in use."""
        name = " ".join(name.split())
        if not name or len(name) > _MAX_NAME_LENGTH or not name.isprintable():
            raise BoxwrightError(f"A class name needs 1 to {_MAX_NAME_LENGTH} printable characters")
        _reject_placeholder(name)
        for class_id, existing_name in enumerate(self._dataset.classes):
            if existing_name == name and class_id != renamed_class_id:
                raise BoxwrightError(f"There is already a class called {name}")
        return name

    def _discover_used_class_ids(self) -> None:
        """Finish indexing a YOLO dataset without a class list, where only the rows show the ids in use."""
        dataset = self._dataset
        index = dataset.label_cache.index
        if dataset.storage.uses_class_indices and index.is_open_ended and dataset.storage.has_labels:
            if len(dataset.images) - len(index.summaries) > _MAX_IMAGES_TO_INDEX_SYNCHRONOUSLY:
                raise BoxwrightError(
                    "The labels are still being read to find a free class id; try again shortly"
                )
            dataset.build_index()

    def _index_whole_dataset(self, progress: ProgressCallback) -> None:
        if not self._dataset.is_complete:
            raise BoxwrightError(
                f"Only part of the dataset is open; open {self._dataset.root} to change its classes"
            )
        self._dataset.build_index(progress)


def _reject_placeholder(name: str) -> None:
    if is_placeholder_class(name):
        raise BoxwrightError(f"The name {name} is reserved for the id of a deleted class")


def _build_reassign_rows_edit(
    dataset: Dataset, class_id: int, target_key: ClassKey | None, progress: ProgressCallback
) -> Edit:
    """Build an edit that moves every row of a class to `target_key`, or deletes it if that is None.

    Rows that do not load as boxes are included. The dataset must be fully indexed.
    """
    source_key = get_class_key(dataset, class_id)
    index = dataset.label_cache.index
    # CVAT's points and tags are neither boxes nor problems, yet they must name a declared class.
    is_file_with_names = (
        dataset.storage.is_multi_image and dataset.storage.class_reference is ClassReference.NAME
    )
    candidate_image_ids = [
        image_id
        for image_id in dataset.images
        if (image_id in index.problems and index.summaries[image_id].state != LabelState.UNREADABLE)
        or class_id in index.summaries[image_id].class_ids
        or is_file_with_names
    ]
    before = EditState()
    after = EditState()
    changed_image_ids = []
    for position, image_id in enumerate(candidate_image_ids):
        progress(position, len(candidate_image_ids))
        if position % _IMAGES_PER_YIELD == 0:
            time.sleep(0)
        key = dataset.storage.get_document_key(image_id)
        codec = dataset.storage.get_codec(key)
        try:
            content = dataset.working_copy.read_document(key)
            if content is None:
                continue
            document = codec.parse_document(content)
        except FileError, ParseError:
            # The file was corrupted externally after it was indexed, so it is left unchanged.
            continue
        match_mask = [bool(row and row.class_key == source_key) for row in document.parsed_rows]
        if not any(match_mask):
            continue
        row_ids = dataset.label_cache.row_ids.get_or_allocate_ids(image_id, content, len(match_mask))
        before.row_ids[image_id] = row_ids
        if target_key is None:
            keep_mask = [not is_match for is_match in match_mask]
            rows = list(compress(document.rows, keep_mask))
            after.row_ids[image_id] = list(compress(row_ids, keep_mask))
        else:
            rows = [
                codec.update_row_class(row, target_key) if is_match else row
                for row, is_match in zip(document.rows, match_mask, strict=True)
            ]
            after.row_ids[image_id] = row_ids
        before.documents[key] = content
        after.documents[key] = replace(document, rows=rows).to_bytes()
        origin_marks = build_origin_marks(dataset, image_id, content, document)
        before.marks.update(dict.fromkeys(origin_marks))
        after.marks.update(origin_marks)
        changed_image_ids.append(image_id)
    return Edit(tuple(changed_image_ids), before, after)
