"""Loads documents into the index and an LRU cache, and keeps both consistent with the working copy."""

import time
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress

from model.boxes import Boxes
from model.data.codec import ParsedDocument, ParseError
from model.data.index.class_order import ClassOrderScanner
from model.data.index.coordinate_transform import CoordinateTransform
from model.data.index.dataset_index import DatasetIndex
from model.data.index.edit_state import EditState
from model.data.index.loaded_labels import LoadedLabels, extract_boxes
from model.data.index.row_ids import RowIdRegistry
from model.data.storage.base import LabelStorage
from model.data.storage.working_copy import WorkingCopy
from model.data.types import DocumentKey, Documents, ImageSummary, LabelState, Problem
from model.errors import FileError, ProgressCallback, ignore_progress
from model.images import ImageHeader, read_image_header
from model.lru_cache import LruCache

_MAX_CACHED_IMAGES = 16
# Long loops release the GIL at these intervals, so that the GUI thread stays responsive.
_READS_PER_YIELD = 32
_SEEDED_IMAGES_PER_YIELD = 256
_OUT_OF_BOUNDS_MESSAGE = "the box reaches far past the image's edge, and is shown clipped"
_OUTSIDE_IMAGE_MESSAGE = "the box lies outside the image, or has no area"


class LabelCache:
    """The only writer of the `DatasetIndex`. Thread-safe.

    Files are read outside the lock, with optimistic concurrency: a read that overlaps an edit is retried.
    """

    def __init__(self, working_copy: WorkingCopy, all_image_ids: Sequence[str]) -> None:
        """`all_image_ids` includes images outside the opened subdirectory. Call `reset` before use."""
        self.index = DatasetIndex()
        self.row_ids = RowIdRegistry(working_copy.lock)
        self.class_documents: Documents = {}
        """The class lists that `index.classes` was built from."""
        self.revision = 0
        """Incremented when an external change to a class list or a multi-image file is loaded."""
        self.class_version = 0
        """Incremented whenever the class list is replaced, which can change class ids."""
        self._working_copy = working_copy
        self._storage = working_copy.storage
        self._lock = working_copy.lock
        self._class_order = ClassOrderScanner(working_copy, all_image_ids)
        self._loaded: LruCache[str, LoadedLabels] = LruCache(_MAX_CACHED_IMAGES)
        self._edit_version = 0

    def load_labels(self, image_id: str) -> tuple[LoadedLabels, ImageSummary]:
        """Return an image's labels and their summary. Raises `FileError` if its header is unreadable."""
        while True:
            with self._lock:
                if labels := self._loaded.get(image_id):
                    return labels, self.index.summaries[image_id]
            self._read_image(image_id, header=read_image_header(self._storage.root / image_id))

    def index_images(self, image_ids: Sequence[str], progress: ProgressCallback = ignore_progress) -> None:
        """Read the documents of the images that are not in the index yet."""
        for position, image_id in enumerate(image_ids):
            progress(position, len(image_ids))
            if position % _READS_PER_YIELD == 0:
                time.sleep(0)
            while image_id not in self.index.summaries:
                self._read_image(image_id)

    def apply_state(
        self, state: EditState, keys: dict[str, DocumentKey], document: ParsedDocument | None
    ) -> None:
        """Apply one side of an edit. `keys` maps each affected image id to its document key.

        `document` is the already parsed content, if the edit changes the boxes of a single image.
        """
        documents = state.documents
        image_ids: Collection[str] = keys
        with self._lock:
            self._edit_version += 1
            self._working_copy.unsaved_documents.update(documents)
            self._working_copy.set_marks(state.marks)
            for image_id, ids in state.row_ids.items():
                self.row_ids.set_ids(image_id, documents[keys[image_id]], ids)
            if state.classes is not None:
                class_documents = {
                    key: documents.get(key, content) for key, content in self.class_documents.items()
                }
                image_ids = self._set_classes(class_documents, state.classes, image_ids)
            for image_id in image_ids:
                if (old := self._loaded.pop(image_id, None)) and old.key in documents:
                    self._store_image(image_id, old.key, documents[old.key], old.header, document)
                elif old and old.document:
                    self._store_image(image_id, old.key, old.content, old.header, old.document)
            stale_image_ids = [image_id for image_id in image_ids if image_id not in self._loaded]
        self._reindex_images(stale_image_ids)

    def reset(self, visible_image_ids: Collection[str] | None) -> None:
        """Discard the index and the cache, and reload the class lists.

        If `visible_image_ids` is not None, other images are left out of the new index.
        """
        with self._lock:
            self._edit_version += 1
            self.class_version += 1
            class_documents = self._read_class_documents()
            names = self._storage.parse_class_lists(class_documents)
            self._storage.set_class_documents(class_documents)
            index = DatasetIndex()
            index.set_classes(self._merge_with_current_classes(names), keep_class_ids=True)
            index.is_open_ended = not names
            self._seed_index(index, self._storage.iter_indexed_class_ids(index.classes), visible_image_ids)
            self.class_documents = class_documents
            self.index = index
            self._loaded.clear()

    def replace_storage(
        self, storage: LabelStorage, all_image_ids: Sequence[str], changed_ids: Iterable[str]
    ) -> bool:
        """Switch to a newer listing of the same dataset, and drop `changed_ids` from the index.

        Returns False if the rest of the index may be invalid too, so that `reset` must follow.
        """
        with self._lock:
            old_storage = self._storage
            self._edit_version += 1
            self._storage = self._working_copy.storage = storage
            self._class_order = ClassOrderScanner(self._working_copy, all_image_ids)
            self._loaded.clear()
            for image_id in changed_ids:
                self.index.remove_image(image_id)
            has_same_classes = self._read_class_documents() == self.class_documents
            if storage.is_multi_image or storage.format != old_storage.format or not has_same_classes:
                return False
            storage.set_class_documents(self.class_documents)
            return True

    def reload_classes(self) -> None:
        """Reload the class lists if they have changed externally."""
        with self._lock:
            class_documents = self._read_class_documents()
            if class_documents == self.class_documents:
                return
            names = self._merge_with_current_classes(self._storage.parse_class_lists(class_documents))
            stale_image_ids = self._set_classes(class_documents, names, ())
            self.revision += 1
        self._reindex_images(stale_image_ids)

    def reload_image(self, image_id: str) -> bool:
        """Reload an image's document, and return whether a previously read version had changed."""
        read_document = self._working_copy.read_document
        with self._lock:
            before = self.index.summaries.get(image_id), self.row_ids.get_ids(image_id)
            cached = self._loaded.get(image_id)
            with suppress(FileError):
                if cached and cached.document and read_document(cached.key) == cached.content:
                    return False
            self._loaded.pop(image_id, None)
            with suppress(FileError):
                self.load_labels(image_id)
            after = self.index.summaries.get(image_id), self.row_ids.get_ids(image_id)
            return any(old not in (None, new) for old, new in zip(before, after, strict=True))

    def _read_class_documents(self) -> Documents:
        return {key: self._working_copy.read_document(key) for key in self._storage.class_list_keys}

    def _merge_with_current_classes(self, names: list[str]) -> list[str]:
        """Keep the class ids stable while the dataset is open, unless the class list defines them."""
        if self._storage.uses_class_indices:
            return names
        return list(dict.fromkeys([*self.index.classes, *names]))

    def _set_classes(
        self, class_documents: Documents, names: Sequence[str], image_ids: Collection[str]
    ) -> list[str]:
        """Replace the class list. Return the images to reindex: `image_ids`, and those with problems."""
        self.class_version += 1
        index = self.index
        stale_image_ids = list({*image_ids, *index.problems})
        for image_id in stale_image_ids:
            index.remove_image(image_id)
        self._loaded.clear()
        self.class_documents = class_documents
        self._storage.set_class_documents(class_documents)
        index.is_open_ended = not self._storage.parse_class_lists(class_documents)
        keep_class_ids = self._storage.uses_class_indices or len(names) == len(index.classes)
        index.set_classes(names, keep_class_ids=keep_class_ids)
        return stale_image_ids

    def _seed_index(
        self,
        index: DatasetIndex,
        class_ids_by_image: Iterable[tuple[str, tuple[int, ...]]],
        visible_image_ids: Collection[str] | None,
    ) -> None:
        """Add the images that the storage has already parsed, except those with unsaved edits."""
        edited_image_ids = {key.part for key in self._working_copy.unsaved_documents}
        for position, (image_id, class_ids) in enumerate(class_ids_by_image):
            is_visible = visible_image_ids is None or image_id in visible_image_ids
            if is_visible and image_id not in edited_image_ids:
                summary = self._working_copy.create_summary(
                    image_id, class_ids, LabelState.EMPTY, has_document=True
                )
                index.set_image(image_id, summary, [])
            if position % _SEEDED_IMAGES_PER_YIELD == 0:
                time.sleep(0)

    def _reindex_images(self, image_ids: Sequence[str]) -> None:
        for read_count, image_id in enumerate(image_ids, 1):
            self._read_image(image_id, force=True)
            if read_count % _READS_PER_YIELD == 0:
                time.sleep(0)

    def _read_image(self, image_id: str, *, header: ImageHeader | None = None, force: bool = False) -> None:
        """Read and store an image's document. An indexed image is skipped without `header` or `force`."""
        key = self._storage.get_document_key(image_id)
        while True:
            edit_version = self._edit_version
            content = None
            error_message = ""
            try:
                content = self._working_copy.read_document(key)
            except FileError as error:
                error_message = error.cause
            document = self._class_order.register_classes(key, content, self.index)
            with self._lock:
                if edit_version == self._edit_version:
                    is_needed = header or force or image_id not in self.index.summaries
                    if is_needed and image_id not in self._loaded:
                        self._store_image(image_id, key, content, header, document, error_message)
                    return

    def _store_image(
        self,
        image_id: str,
        key: DocumentKey,
        content: bytes | None,
        header: ImageHeader | None,
        document: ParsedDocument | None,
        error_message: str = "",
    ) -> None:
        """Index `content`, parsing it if `document` is None. With a `header`, also cache its boxes."""
        codec = self._storage.get_codec(key)
        if document is None and content is not None:
            try:
                document = codec.parse_document(content)
            except ParseError as error:
                error_message = str(error)
        messages = [error_message] if error_message else []
        if document:
            class_id_by_row, error_by_row, state_without_boxes = self.index.register_rows(document)
        else:
            class_id_by_row = {}
            error_by_row = {}
            state_without_boxes = LabelState.UNREADABLE if error_message else LabelState.UNLABELED

        if header:
            declared_size = document.declared_size if document else None
            transform = CoordinateTransform.from_header(header, declared_size, codec.is_normalized)
            if transform.warning:
                messages.append(transform.warning)
            row_count = len(document.rows) if document else 0
            row_ids = self.row_ids.get_or_allocate_ids(image_id, content, row_count)
            if document:
                boxes, row_indices, clipped = extract_boxes(document, class_id_by_row, row_ids, transform)
                error_by_row |= dict.fromkeys(clipped, _OUT_OF_BOUNDS_MESSAGE)
            else:
                boxes = Boxes.from_arrays()
                row_indices = []
            if len(row_indices) < len(class_id_by_row):
                error_by_row |= dict.fromkeys(class_id_by_row.keys() - row_indices, _OUTSIDE_IMAGE_MESSAGE)
                class_id_by_row = {row_index: class_id_by_row[row_index] for row_index in row_indices}
                state_without_boxes = LabelState.UNREADABLE
            labels = LoadedLabels(key, content, document, row_ids, header, transform, boxes, row_indices)
            self._loaded[image_id] = labels

        if document:
            messages += codec.format_row_errors(document, error_by_row)
        summary = self._working_copy.create_summary(
            image_id, tuple(class_id_by_row.values()), state_without_boxes, has_document=document is not None
        )
        prefix = f"{image_id}: " if key.part else ""
        problems = [Problem(key.file, prefix + message, image_id) for message in messages]
        self.index.set_image(image_id, summary, problems)
