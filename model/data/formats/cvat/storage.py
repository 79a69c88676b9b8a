"""Reading and rewriting CVAT files, one <image> element at a time."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
lazy from xml.etree.ElementTree import Element

from model.data.codec import (
    ParsedDocument,
    ParseError,
)
from model.data.formats.base import DatasetListing
from model.data.formats.cvat.class_list import edit_labels, get_class_name
from model.data.formats.cvat.codec import CvatCodec
from model.data.layout.naming import get_directory, get_stem, infer_directory_split, infer_file_split
from model.data.layout.path_resolver import PathResolver
from model.data.limits import MAX_MARKUP_BYTES
from model.data.storage.base import LabelStorage
from model.data.text import xml_edit
from model.data.text.encoding import decode_text, encode_text
from model.data.text.splice import detect_newline
from model.data.text.xml_edit import find_elements, parse_xml
from model.data.types import CATEGORIES_KEY, ClassReference, DocumentKey, Documents, Problem
from model.errors import FileError, ProgressCallback, ignore_progress
from model.files import atomic_write_bytes, get_file_signature, read_bytes
from model.images import find_images, is_image_file


class _CvatFile:
    """The text of one file, cut into the documents and the markup between them."""

    def __init__(self, path: Path, file: str, image_ids: Sequence[str], progress: ProgressCallback) -> None:
        """Read the current or backup version of `file` from `path`."""
        self.signature = get_file_signature(path)
        self.codec = CvatCodec()
        self.problems: list[Problem] = []
        self.splits: dict[str, str] = {}
        self.segments: dict[str | int, str] = {}
        """In file order: documents by `DocumentKey.part`, and other markup by its offset."""
        self._file = file
        self._resolvers = PathResolver(image_ids), PathResolver(image_ids, get_stem)
        try:
            text, self._encoding = xml_edit.decode_xml(read_bytes(path, MAX_MARKUP_BYTES))
            xml_edit.check_well_formed(text)
            self._split_text(text, progress)
        except ParseError as error:
            raise FileError(path, str(error)) from None

    def read_document(self, part: str) -> bytes | None:
        return encode_text(text, b"") if (text := self.segments.get(part)) else None

    def write_documents(self, path: Path, documents: Documents) -> None:
        """Atomically rewrite the file with `documents` replaced. On failure, no state changes."""
        segments = self.segments | {
            key.part: decode_text(content or b"") for key, content in documents.items()
        }
        rows = [
            f"<meta><task>{text}</task></meta>"
            if text and part == CATEGORIES_KEY and not self._has_labels
            else text
            for part, text in segments.items()
        ]
        if get_file_signature(path) != self.signature:
            raise FileError(path, "another program changed the file while it was being saved")
        atomic_write_bytes(
            path, ParsedDocument("", rows, [], self._suffix, encoding=self._encoding).to_bytes()
        )
        self.signature = get_file_signature(path)
        self.segments = segments

    def _split_text(self, text: str, progress: ProgressCallback) -> None:
        spans = find_elements(text, "image|labels|track")
        if any(span.tag == "track" for span in spans):
            raise ParseError('tracks cannot be read; export the task as "CVAT for images"')
        if (root_end := text.rfind("</annotations")) < 0:
            raise ParseError("this is not CVAT XML: the root element is not <annotations>")
        self.codec.newline = detect_newline(text)
        self._has_labels = any(span.tag == "labels" for span in spans)
        offset = 0
        if not self._has_labels:
            offset = len(text[: spans[0].start if spans else root_end].rstrip())
            self.segments = {-1: text[:offset], CATEGORIES_KEY: ""}
        for index, span in enumerate(spans):
            progress(index, len(spans))
            start = offset + len(text[offset : span.start].rstrip())
            element_text = text[start : span.end]
            part = CATEGORIES_KEY
            if span.tag == "image":
                part = self._resolve_image(parse_xml(element_text))
            if part in self.segments and span.tag == "image":
                raise ParseError(f"two <image> elements match {part}; remove one of them")
            if part and part not in self.segments:
                self.segments |= {offset: text[offset:start], part: element_text}
                offset = span.end
        end = max(offset, len(text[:root_end].rstrip()))
        self.segments[offset] = text[offset:end]
        self._suffix = text[end:]

    def _resolve_image(self, image: Element) -> str:
        """Return the id of the image that the element describes, or "" after recording a problem."""
        if (number := image.get("id", "")).isdecimal() and len(number) < 10:
            self.codec.next_id = max(self.codec.next_id, int(number) + 1)
        name = image.get("name", "")
        subset = image.get("subset", "")
        # The frames of a video task are named without a suffix.
        resolver = self._resolvers[not is_image_file(name)]
        path = name if is_image_file(name) else f"{name}.*"
        image_id = ""
        with suppress(ParseError):
            image_id = resolver.resolve_path(f"{subset}/{path}", self._file) if subset else ""
        try:
            image_id = image_id or resolver.resolve_path(path, self._file)
        except ParseError as error:
            self.problems.append(Problem(self._file, str(error)))
            return ""
        if image_id.endswith(name) and not subset:
            self.codec.image_directory = image_id.removesuffix(name)
        split = infer_directory_split(subset) or infer_file_split(self._file)
        if split and not infer_directory_split(get_directory(image_id)):
            self.splits[image_id] = split
        return image_id


class CvatStorage(LabelStorage):
    """Stores each document as a part of the file that lists its image."""

    is_multi_image = True
    format = "cvat"
    class_reference = ClassReference.NAME

    def __init__(self, listing: DatasetListing, files: list[str], progress: ProgressCallback) -> None:
        self.root = listing.root
        self.class_list_keys = [DocumentKey(file, CATEGORIES_KEY) for file in files]
        self._files: dict[str, _CvatFile] = {}
        self._file_by_image: dict[str, str] = {}
        self._names_by_file: dict[str, list[str]] = {}
        self._write_lock = threading.Lock()
        for file in files:
            self._register_file(file, _CvatFile(self.root / file, file, listing.image_ids, progress))

    def is_listed(self, image_id: str) -> bool:
        return image_id in self._file_by_image

    def get_split_assignments(self) -> dict[str, str]:
        return {image_id: split for file in self._files.values() for image_id, split in file.splits.items()}

    def get_document_key(self, image_id: str) -> DocumentKey:
        file = self._file_by_image.get(image_id) or max(
            self._files,
            key=lambda file: (image_id.startswith(get_directory(file)), infer_file_split(file) == "train"),
        )
        return DocumentKey(file, image_id)

    def get_codec(self, key: DocumentKey) -> CvatCodec:
        return self._files[key.file].codec

    def read_document(self, key: DocumentKey) -> bytes | None:
        return self._files[key.file].read_document(key.part)

    def read_backup(self, key: DocumentKey, backup_path: Path) -> bytes | None:
        return self._load_file(key.file, backup_path).read_document(key.part)

    def write_documents(self, documents: Documents) -> None:
        file = next(iter(documents)).file
        with self._write_lock:
            self._files[file].write_documents(self.root / file, documents)

    def is_stale(self, file: str) -> bool:
        return (
            not self._write_lock.locked()
            and get_file_signature(self.root / file) != self._files[file].signature
        )

    def reload_if_stale(self, file: str) -> bool:
        if not self.is_stale(file):
            return False
        with self._write_lock:
            self._register_file(file, self._load_file(file, self.root / file))
        return True

    def parse_class_lists(self, documents: Documents) -> list[str]:
        names: list[str] = []
        for key, content in documents.items():
            try:
                names += filter(None, map(get_class_name, parse_xml(decode_text(content or b"<labels/>"))))
            except ParseError as error:
                raise FileError(self.root / key.file, str(error)) from None
        return list(dict.fromkeys(names))

    def set_class_documents(self, documents: Documents) -> None:
        self._names_by_file = {key.file: self.parse_class_lists({key: documents[key]}) for key in documents}

    def has_class(self, key: DocumentKey, class_name: str) -> bool:
        return class_name in self._names_by_file[key.file]

    def update_class_lists(
        self, documents: Documents, classes: Sequence[str], new_names: Sequence[str | None]
    ) -> Documents:
        renames = dict(zip(classes, new_names, strict=False))
        added_names = list(filter(None, new_names[len(classes) :]))
        return {
            key: encode_text(edit_labels(decode_text(content or b"<labels/>"), renames, added_names), b"")
            for key, content in documents.items()
        }

    def find_problems(self) -> list[Problem]:
        return [problem for file in self._files.values() for problem in file.problems]

    def _load_file(self, file: str, path: Path) -> _CvatFile:
        return _CvatFile(path, file, find_images(self.root), ignore_progress)

    def _register_file(self, file: str, cvat_file: _CvatFile) -> None:
        for part in cvat_file.segments:
            if isinstance(part, str) and part != CATEGORIES_KEY:
                other_file = self._file_by_image.setdefault(part, file)
                if other_file != file:
                    cause = f"both this file and {other_file} label {part}; open one of the two files"
                    raise FileError(self.root / file, cause)
        self._files[file] = cvat_file
