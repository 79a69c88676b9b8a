"""Class lookups, and edits of the class list documents that leave every row unchanged."""

from collections.abc import Sequence

from model.data.codec import ClassKey
from model.data.dataset import Dataset
from model.data.editing.edit import Edit
from model.data.editing.undo_stack import UndoStack
from model.data.index.edit_state import EditState
from model.data.types import DocumentKey, Documents
from model.errors import BoxwrightError


def get_class_name(dataset: Dataset, class_id: int) -> str:
    """Return the name of a class. Raises `BoxwrightError` if `class_id` is out of range."""
    if not 0 <= class_id < len(dataset.classes):
        raise BoxwrightError(f"The dataset has no class {class_id}")
    return dataset.classes[class_id]


def get_class_key(dataset: Dataset, class_id: int) -> ClassKey:
    """Return the value by which the dataset's rows refer to a class."""
    name = get_class_name(dataset, class_id)
    return class_id if dataset.storage.uses_class_indices else name


def build_class_list_edit(dataset: Dataset, new_names: Sequence[str | None]) -> Edit:
    """Build an edit that renames class i to `new_names[i]`. None removes it; extra names are appended."""
    class_documents = dataset.label_cache.class_documents
    new_documents = dataset.storage.update_class_lists(class_documents, dataset.classes, new_names)
    return _build_edit(dataset, new_documents, tuple(name for name in new_names if name is not None))


def declare_class(dataset: Dataset, undo_stack: UndoStack, key: DocumentKey, class_name: str) -> None:
    """Add `class_name` to the categories of the COCO file of `key`, if they lack it, in the open step."""
    if dataset.storage.has_class(key, class_name):
        return
    class_documents = dataset.label_cache.class_documents
    file_documents = {item: class_documents[item] for item in dataset.storage.get_class_list_keys(key)}
    new_documents = dataset.storage.update_class_lists(file_documents, (), [class_name])
    undo_stack.apply_edit(_build_edit(dataset, new_documents, dataset.classes))


def _build_edit(dataset: Dataset, new_documents: Documents, new_classes: tuple[str, ...]) -> Edit:
    old_documents = dataset.label_cache.class_documents
    changed_keys = [key for key in new_documents if new_documents[key] != old_documents[key]]
    return Edit(
        (),
        EditState({key: old_documents[key] for key in changed_keys}, classes=dataset.classes),
        EditState({key: new_documents[key] for key in changed_keys}, classes=new_classes),
    )
