"""Storage for a dataset whose subdirectories each index a class list of their own."""

from collections.abc import Sequence
from dataclasses import replace

from model.boxes import Size
from model.class_names import is_placeholder_class
from model.data.codec import ClassKey, LabelCodec, ParsedDocument, ParsedRow, create_invalid_row
from model.data.formats.base import DatasetListing
from model.data.formats.per_image_storage import PerImageStorage
from model.data.layout.naming import get_directory
from model.data.types import ClassReference, Corners, DocumentKey, Documents


class _NamedClassCodec(LabelCodec):
    """Wraps a codec whose rows index one class list, so that its class keys are names."""

    def __init__(self, codec: LabelCodec) -> None:
        self.row_noun = codec.row_noun
        self.is_normalized = codec.is_normalized
        self.names: list[str] = []
        self._codec = codec

    def parse_document(self, content: bytes) -> ParsedDocument:
        document = self._codec.parse_document(content)
        return replace(document, parsed_rows=list(map(self._resolve_class, document.parsed_rows)))

    def parse_row(self, row: str) -> ParsedRow | None:
        return self._resolve_class(self._codec.parse_row(row))

    def create_document(self, file: str, image_id: str, size: Size) -> bytes:
        return self._codec.create_document(file, image_id, size)

    def create_row(self, document: ParsedDocument, class_key: ClassKey, xyxy: Corners, flags: int) -> str:
        return self._codec.create_row(document, self.names.index(str(class_key)), xyxy, flags)

    def update_row_class(self, row: str, class_key: ClassKey) -> str:
        return self._codec.update_row_class(row, self.names.index(str(class_key)))

    def update_row_box(self, row: str, old_xyxy: Corners, new_xyxy: Corners) -> str:
        return self._codec.update_row_box(row, old_xyxy, new_xyxy)

    def get_extra_fields(self, row: str) -> list[str]:
        return self._codec.get_extra_fields(row)

    def _resolve_class(self, row: ParsedRow | None) -> ParsedRow | None:
        if row is None or not isinstance(row.class_key, int):
            return row
        if row.class_key >= len(self.names):
            return create_invalid_row(
                f"class {row.class_key} is not among the {len(self.names)} in this directory's class list"
            )
        return row._replace(class_key=self.names[row.class_key])


class MergedStorage(PerImageStorage):
    """Merges the class lists by name. Each label file keeps the ids of the nearest list above it."""

    def _assign_class_lists(self, listing: DatasetListing, has_indexed_labels: bool) -> None:
        self.class_reference = ClassReference.CATEGORY_ID
        self._keys_by_scope = {
            scope: list(map(DocumentKey, files))
            for scope, files in sorted(listing.class_files_by_scope.items())
        }
        label_files = self._matcher.iter_label_files()
        # A new list at the root would give a meaning to the ids of label files that have no list.
        if "" not in self._keys_by_scope and all(self._find_scope(DocumentKey(file)) for file in label_files):
            self._keys_by_scope = {"": [DocumentKey("classes.txt")]} | self._keys_by_scope
        self.class_list_keys = [key for keys in self._keys_by_scope.values() for key in keys]
        self._scope_by_class_list = {
            key: scope for scope, keys in self._keys_by_scope.items() for key in keys
        }
        self._codecs = {scope: _NamedClassCodec(self._codec) for scope in ("", *self._keys_by_scope)}

    def get_codec(self, key: DocumentKey) -> _NamedClassCodec:
        return self._codecs[self._get_scope(key)]

    def get_class_list_keys(self, key: DocumentKey) -> list[DocumentKey]:
        return self._keys_by_scope.get(self._get_scope(key), [])

    def has_class(self, key: DocumentKey, class_name: str) -> bool:
        return class_name in self.get_codec(key).names

    def parse_class_lists(self, documents: Documents) -> list[str]:
        groups = self._group_by_scope(documents).values()
        names = dict.fromkeys(name for group in groups for name in self._parse_names(group))
        return [name for name in names if not is_placeholder_class(name)]

    def set_class_documents(self, documents: Documents) -> None:
        for scope, group in self._group_by_scope(documents).items():
            self._codecs[scope].names = self._parse_names(group)

    def update_class_lists(
        self, documents: Documents, classes: Sequence[str], new_names: Sequence[str | None]
    ) -> Documents:
        renames = dict(zip(classes, new_names, strict=False))
        added_names = [name for name in new_names[len(classes) :] if name is not None]
        updated = dict(documents)
        for group in self._group_by_scope(documents).values():
            old_names = self._parse_names(group)
            names = [renames.get(name, name) or f"unused-{index}" for index, name in enumerate(old_names)]
            names += [name for name in added_names if name not in names]
            # The other lists gain a class only when one of their own rows uses it.
            added_names = []
            if names != old_names:
                updated |= {key: self._replace_names(key, content, names) for key, content in group.items()}
        return updated

    def get_edit_error(self, image_id: str) -> str | None:
        if not self.get_class_list_keys(self.get_document_key(image_id)):
            return f"{image_id} has no class list; add classes.txt to its directory and reopen the dataset"
        return super().get_edit_error(image_id)

    def _get_scope(self, key: DocumentKey) -> str:
        return self._scope_by_class_list[key] if key in self._scope_by_class_list else self._find_scope(key)

    def _find_scope(self, key: DocumentKey) -> str:
        directory = get_directory(key.file)
        while directory and directory not in self._keys_by_scope:
            directory = get_directory(directory[:-1])
        return directory

    def _group_by_scope(self, documents: Documents) -> dict[str, Documents]:
        groups: dict[str, Documents] = {}
        for key, content in documents.items():
            groups.setdefault(self._get_scope(key), {})[key] = content
        return groups
