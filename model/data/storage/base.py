"""The interface between a label format's files and the rest of the data layer."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from model.data.codec import LabelCodec
from model.data.types import ClassReference, CocoIds, DocumentKey, Documents, Problem
from model.errors import FileError, wrap_os_errors
from model.files import create_directories, share_with_directory_group

SIDECAR_DIRECTORY = ".boxwright"


class LabelStorage(ABC):
    """Maps images to documents, and reads and writes those documents.

    A document is one image's labels or one class list. File paths are relative to `root`.
    """

    root: Path
    format: str
    class_list_keys: list[DocumentKey]
    class_reference: ClassReference
    is_multi_image = False
    """Whether one label file holds the labels of many images."""
    hides_unlisted_images = False
    """Whether only images with a document are shown, as when one of several COCO files is opened."""
    has_labels = True
    """Whether any label file existed when the dataset was opened."""

    @property
    def uses_class_indices(self) -> bool:
        """Whether rows refer to their class by its index in the class list."""
        return self.class_reference is ClassReference.INDEX

    @abstractmethod
    def get_document_key(self, image_id: str, /) -> DocumentKey:
        """Return the key of an image's document, whether or not the document exists."""

    @abstractmethod
    def get_codec(self, key: DocumentKey, /) -> LabelCodec:
        """Return the codec that parses and serializes the rows of a document."""

    @abstractmethod
    def read_document(self, key: DocumentKey, /) -> bytes | None:
        """Return a document's content, or None if it does not exist. Raises `FileError` if unreadable."""

    @abstractmethod
    def write_documents(self, documents: Documents, /) -> None:
        """Atomically write `documents`, which all belong to one file. None deletes a document."""

    @abstractmethod
    def read_backup(self, key: DocumentKey, backup_path: Path, /) -> bytes | None:
        """Read a document from `backup_path`, a copy of its file."""

    @abstractmethod
    def parse_class_lists(self, documents: Documents, /) -> list[str]:
        """Return the class names in the class list `documents`, without changing any state."""

    def set_class_documents(self, documents: Documents, /) -> None:  # noqa: B027
        """Make `documents` the class lists that rows are parsed and written against."""

    @abstractmethod
    def update_class_lists(
        self, documents: Documents, classes: Sequence[str], new_names: Sequence[str | None], /
    ) -> Documents:
        """Return the class list `documents` with `classes[i]` renamed to `new_names[i]`.

        None removes a class. Entries of `new_names` past `len(classes)` are appended.
        """

    @abstractmethod
    def find_problems(self) -> list[Problem]:
        """Return the problems of the layout as a whole. May iterate over every file name."""

    def get_coco_ids(
        self, read_document: Callable[[DocumentKey], bytes | None], image_ids: Sequence[str], /
    ) -> dict[str, CocoIds]:
        """Return the image and category ids of each COCO file. Other formats have none."""
        return {}

    def get_split_assignments(self) -> dict[str, str]:
        """Return the split of each image whose label file determines one."""
        return {}

    def get_class_list_keys(self, key: DocumentKey, /) -> list[DocumentKey]:
        """Return the class lists that the rows of the document `key` refer to."""
        return [class_list_key for class_list_key in self.class_list_keys if class_list_key.file == key.file]

    def has_class(self, key: DocumentKey, class_name: str, /) -> bool:
        """Return whether rows of the document can use `class_name` without a change to the class list."""
        return True

    def is_stale(self, file: str, /) -> bool:
        """Return whether `reload_if_stale` would reload a multi-image file."""
        return False

    def reload_if_stale(self, file: str, /) -> bool:
        """Reload a multi-image file that changed externally. True invalidates every earlier read."""
        return False

    def get_edit_error(self, image_id: str, /) -> str | None:
        """Return an error message if the image's labels must not be edited."""
        return None

    def iter_indexed_class_ids(self, classes: Sequence[str], /) -> Iterator[tuple[str, tuple[int, ...]]]:
        """Yield (image id, class id of each box) for documents known to be valid without parsing them."""
        return iter(())


def require_dataset_root(root: Path) -> None:
    """Raise `FileError` if `root` is gone, because a write would recreate it as an empty dataset."""
    if not root.is_dir():
        raise FileError(root, "the dataset has been moved, renamed or deleted; open it at its new location")


def create_sidecar_directory(directory: Path) -> None:
    """Create the sidecar `directory`, with the dataset's group rights and hidden from git."""
    require_dataset_root(directory.parent)
    create_directories(directory)
    if not directory.is_symlink() and not os.path.lexists(directory / ".gitignore"):
        share_with_directory_group(directory)
        # Not atomic: no journal exists yet, so a kill would leave a temporary file that no recovery removes.
        path = directory / ".gitignore"
        with wrap_os_errors(path), suppress(FileExistsError), path.open("xb", buffering=0) as file:
            file.write(b"*\n")
            share_with_directory_group(path)


def resolve_write_path(root: Path, file: str) -> Path:
    """Return `root / file`. Raises `FileError` if it is a symbolic link or resolves outside `root`."""
    require_dataset_root(root)
    path = root / file
    with wrap_os_errors(path):
        is_inside_root = not path.is_symlink() and path.resolve().is_relative_to(root)
    if not is_inside_root and not path.is_relative_to(root):
        raise FileError(path, f"it is outside the dataset in {root}, so it is read-only")
    if not is_inside_root:
        raise FileError(path, "the path contains a symbolic link, and nothing is written outside the dataset")
    return path
