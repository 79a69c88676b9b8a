"""A deterministic class order for formats whose rows store class names (VOC and LabelMe)."""

from collections.abc import Sequence
from contextlib import suppress

from model.data.codec import ClassKey, ParsedDocument, ParseError
from model.data.index.dataset_index import DatasetIndex
from model.data.storage.working_copy import WorkingCopy
from model.data.types import ClassReference, DocumentKey
from model.errors import FileError


class ClassOrderScanner:
    """Registers classes in order of first occurrence in `image_ids`, whichever image is loaded first."""

    def __init__(self, working_copy: WorkingCopy, image_ids: Sequence[str]) -> None:
        self._working_copy = working_copy
        self._storage = working_copy.storage
        self._image_ids = image_ids if self._storage.class_reference is ClassReference.NAME else ()
        self._scanned_count = 0

    def register_classes(
        self, key: DocumentKey, content: bytes | None, index: DatasetIndex
    ) -> ParsedDocument | None:
        """Scan images in order until `index` has every class in `content`.

        Returns the parsed `content` for reuse, or None if it was not parsed.
        """
        if self._scanned_count >= len(self._image_ids):
            return None
        document = self._try_parse(key, content)
        class_keys = _get_box_class_keys(document)
        while (position := self._scanned_count) < len(self._image_ids) and not index.has_classes(class_keys):
            if self._image_ids[position] not in index.summaries:
                scanned_key = self._storage.get_document_key(self._image_ids[position])
                with suppress(FileError):
                    scanned = document
                    if scanned_key != key:
                        scanned = self._try_parse(scanned_key, self._working_copy.read_document(scanned_key))
                    with self._working_copy.lock:
                        for class_key in _get_box_class_keys(scanned):
                            index.register_class(class_key)
            # Another thread may have scanned further meanwhile.
            self._scanned_count = max(self._scanned_count, position + 1)
        return document

    def _try_parse(self, key: DocumentKey, content: bytes | None) -> ParsedDocument | None:
        try:
            return None if content is None else self._storage.get_codec(key).parse_document(content)
        except ParseError:
            return None


def _get_box_class_keys(document: ParsedDocument | None) -> list[ClassKey]:
    if document is None:
        return []
    return [row.class_key for row in document.parsed_rows if row and row.xyxy and row.class_key]
