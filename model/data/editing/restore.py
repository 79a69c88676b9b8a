"""Restoring an image's labels from the backup made before their first edit."""

from contextlib import suppress

from model.class_names import is_placeholder_class
from model.data.codec import ParseError
from model.data.dataset import Dataset
from model.data.editing.class_list_edits import declare_class
from model.data.editing.image_edits import build_document_edit, load_editable_labels
from model.data.editing.provenance import build_restored_marks, get_original_class_names, was_unlabeled
from model.data.editing.row_edits import RowClassNames, set_row_classes
from model.data.editing.undo_stack import ChangeEvent, UndoStack
from model.data.storage.backups import read_original
from model.data.types import ClassReference
from model.errors import BoxwrightError


def restore_original(dataset: Dataset, undo_stack: UndoStack, image_id: str) -> ChangeEvent:
    """Restore an image's original labels as one undo step, following later class renames and merges."""
    with undo_stack.record_step("Restore the original labels") as step:
        labels = load_editable_labels(dataset, image_id)
        original = read_original(dataset.storage, labels.key)
        if original is None and labels.content is not None and not was_unlabeled(dataset, image_id):
            raise BoxwrightError(f"{labels.key.file} has no earlier version of the labels of {image_id}")
        content = original
        if original and original != labels.content:
            with suppress(ParseError):
                names = _get_restorable_class_names(dataset, image_id, original)
                for name in filter(None, dict.fromkeys(names)):
                    declare_class(dataset, undo_stack, labels.key, name)
                content = set_row_classes(dataset.storage, labels.key, original, names, dataset.classes)
        marks = build_restored_marks(dataset, image_id, original, changes_labels=content != labels.content)
        undo_stack.apply_edit(build_document_edit(dataset, image_id, labels, content=content, marks=marks))
    return step.to_event()


def _get_restorable_class_names(dataset: Dataset, image_id: str, original: bytes) -> RowClassNames:
    """Return the class name of each original row. Raise if a row needs the id of a removed class."""
    names = get_original_class_names(dataset, image_id, original)
    if dataset.storage.class_reference is ClassReference.NAME:
        return names
    if dataset.storage.uses_class_indices and dataset.label_cache.index.is_open_ended:
        # Without a class list, a numeric name is just the class id, which needs no translation.
        names = [None if name and name.isdecimal() else name for name in names]
    for name in filter(None, dict.fromkeys(names)):
        message = f"The original labels use the class {name}, which no longer exists"
        if is_placeholder_class(name):
            raise BoxwrightError(message)
        if name not in dataset.classes:
            raise BoxwrightError(f"{message}; add a class of that name to restore them")
    return names
