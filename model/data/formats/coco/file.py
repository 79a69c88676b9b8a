"""One COCO file: its original bytes, an index of each image's items, and the edits saved since."""

import os
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from model.data.codec import ParseError
from model.data.formats.coco.codec import CocoCodec, normalize_id
from model.data.limits import MAX_COCO_BYTES
from model.data.text.encoding import (
    decode_text,
    get_encoding,
)
from model.data.text.json_edit import parse_json, set_member
from model.data.text.json_index import JsonArrayIndex, index_top_level_arrays
from model.data.types import CATEGORIES_KEY, Problem
from model.errors import FileError, ProgressCallback
from model.files import atomic_write, get_file_signature, read_bytes

_ARRAY_NAMES = ("images", "annotations", "categories")


class _ImageEntry(msgspec.Struct, gc=False):
    id: Any = None
    file_name: Any = None
    coco_url: Any = None


class _Annotation(msgspec.Struct, gc=False):
    id: Any = None
    image_id: Any = None
    category_id: Any = None
    bbox: Any = None


class NotCocoError(FileError):
    """A valid JSON file that is not usable as COCO detection labels."""


@dataclass
class _ArrayEdits:
    """The differences between an array and its original bytes."""

    replaced: dict[int, bytes | None] = field(default_factory=dict)
    """New content by item index; None deletes the item."""
    added: dict[str, list[bytes]] = field(default_factory=dict)
    """Appended items by image."""

    def copy(self) -> _ArrayEdits:
        return _ArrayEdits(dict(self.replaced), dict(self.added))

    def iter_chunks(self, array: JsonArrayIndex) -> Iterator[bytes | memoryview]:
        return array.iter_edited_chunks(
            self.replaced, [item for items in self.added.values() for item in items]
        )


class CocoFile:
    """Reads and writes the documents of one COCO file without reserializing unchanged items."""

    def __init__(
        self,
        root: Path,
        file: str,
        resolve_image: Callable[[str], str],
        codec: CocoCodec,
        progress: ProgressCallback,
    ) -> None:
        """Read and index `file`. `resolve_image` maps a "file_name" to an image or raises `ParseError`."""
        self.file = file
        self.path = root / file
        self.problems: list[Problem] = []
        self.entry_indices: dict[str, int] = {}
        """The index in "images" of each listed image."""
        self.ambiguous_images: dict[str, str] = {}
        """An error message for each image whose annotations cannot be distinguished from another's."""
        self.image_directory = ""
        self._codec = codec
        self._saved_parts: dict[str, bytes | None] = {}
        self._image_edits = _ArrayEdits()
        self._annotation_edits = _ArrayEdits()
        self._signature = get_file_signature(self.path)
        self._data = read_bytes(self.path, MAX_COCO_BYTES)
        self._encoding = get_encoding(self._data)
        try:
            if self._encoding != "utf-8":
                self._data = decode_text(self._data).encode()
            arrays = index_top_level_arrays(self._data, _ARRAY_NAMES, progress)
            if missing := [name for name in _ARRAY_NAMES if name not in arrays]:
                raise NotCocoError(self.path, f'this is not a COCO label file: it has no "{missing[0]}" list')
            self._images, self._annotations, self._categories = (arrays[name] for name in _ARRAY_NAMES)
            self._entry_indices_by_coco_id = self._index_images(resolve_image, progress)
            self._index_annotations(progress)
        except ParseError as error:
            raise FileError(self.path, str(error)) from None

    @property
    def template_row(self) -> str:
        """An existing item whose formatting new items copy."""
        array = self._annotations if len(self._annotations) else self._images
        return array[0].decode(errors="replace") if len(array) else ""

    def is_stale(self) -> bool:
        """Return whether another program has modified the file."""
        return get_file_signature(self.path) != self._signature

    def read_document(self, part: str) -> bytes | None:
        """Return the document of an image or of `CATEGORIES_KEY`, or None if the image is not listed."""
        if part in self._saved_parts:
            return self._saved_parts[part]
        if part == CATEGORIES_KEY:
            return self._categories.to_bytes()
        if part not in self.entry_indices:
            return None
        rows = (self._annotations[index] for index in self._get_annotation_indices(part))
        return b"\0".join([self._images[self.entry_indices[part]], *rows])

    def iter_class_ids(self, class_ids: Mapping[int | str, int]) -> Iterator[tuple[str, tuple[int, ...]]]:
        """Yield (image, class id per box) for each unedited image whose annotations are all valid boxes.

        `class_ids` maps normalized category ids to class ids.
        """
        # Category code -1, which marks a box that needs the full parser, selects the final -1.
        lookup = np.array([class_ids.get(category_id, -1) for category_id in self._category_ids] + [-1])
        sorted_class_ids = lookup[self._category_codes[self._annotation_order]]
        offsets = self._image_offsets.tolist()
        for image_id, index in self.entry_indices.items():
            box_classes = tuple(sorted_class_ids[offsets[index] : offsets[index + 1]].tolist())
            if (
                -1 not in box_classes
                and image_id not in self.ambiguous_images
                and image_id not in self._saved_parts
            ):
                yield image_id, box_classes

    def write_documents(self, parts: Mapping[str, bytes | None]) -> None:
        """Atomically rewrite the file with `parts` replaced. On failure, no state changes."""
        image_edits = self._image_edits.copy()
        annotation_edits = self._annotation_edits.copy()
        for part, content in parts.items():
            if part != CATEGORIES_KEY:
                self._record_edits(part, content, image_edits, annotation_edits)
        categories = parts.get(CATEGORIES_KEY) or self.read_document(CATEGORIES_KEY) or b"[]"
        sections = [
            (self._images, image_edits.iter_chunks(self._images)),
            (self._annotations, annotation_edits.iter_chunks(self._annotations)),
            (self._categories, iter([categories])),
        ]
        data = memoryview(self._data)
        offset = 0
        chunks: list[bytes | memoryview] = []
        for array, array_chunks in sorted(sections, key=lambda section: section[0].start):
            chunks += [data[offset : array.start], *array_chunks]
            offset = array.end
        chunks.append(data[offset:])
        if self._encoding != "utf-8":
            chunks = [b"".join(chunks).decode().encode(self._encoding)]
        with atomic_write(self.path) as temporary_path:
            with temporary_path.open("wb") as output:
                output.writelines(chunks)
                output.flush()
                os.fsync(output.fileno())
            if self.is_stale():
                raise FileError(self.path, "another program changed the file while it was being saved")
            signature = get_file_signature(temporary_path)
        self._saved_parts.update(parts)
        self._signature = signature
        self._image_edits = image_edits
        self._annotation_edits = annotation_edits

    def _get_annotation_indices(self, image_id: str) -> list[int]:
        index = self.entry_indices.get(image_id)
        if index is None:
            return []
        start, end = self._image_offsets[index : index + 2]
        indices: list[int] = self._annotation_order[start:end].tolist()
        return indices

    def _record_edits(
        self, image_id: str, content: bytes | None, image_edits: _ArrayEdits, annotation_edits: _ArrayEdits
    ) -> None:
        """Record one image's document as array edits. Rows keep their indices, so undo restores the order."""
        entry, *rows = content.split(b"\0") if content else [b""]
        if image_id in self.entry_indices:
            image_edits.replaced[self.entry_indices[image_id]] = entry or None
        else:
            # Another program may have used the same id since this one was allocated.
            if entry and _parse_item_id(entry) in self._entry_indices_by_coco_id:
                coco_id = self._codec.image_id_allocator.allocate_id()
                entry = set_member(entry.decode(), "id", coco_id).encode()
                rows = [set_member(row.decode(), "image_id", coco_id).encode() for row in rows]
            image_edits.added[image_id] = [entry] if entry else []
        annotation_indices = self._get_annotation_indices(image_id)
        matches = self._match_rows(rows, annotation_indices)
        matched_rows = set(matches.values())
        rows = [
            row if index in matched_rows else self._ensure_unique_id(row) for index, row in enumerate(rows)
        ]
        # Fill the slots in row order, so that the document reads back identically even if rows moved.
        remaining_rows = iter(rows)
        for index in annotation_indices:
            row = next(remaining_rows) if index in matches else None
            if row == self._annotations[index]:
                annotation_edits.replaced.pop(index, None)
            else:
                annotation_edits.replaced[index] = row
        annotation_edits.added[image_id] = list(remaining_rows)

    def _match_rows(self, rows: list[bytes], annotation_indices: list[int]) -> dict[int, int]:
        """Map the index of each surviving annotation to its row index, matching by content and then by id."""
        matches: dict[int, int] = {}
        for get_key in (bytes, _parse_item_id):
            rows_by_key: defaultdict[object, deque[int]] = defaultdict(deque)
            for row_index in sorted(set(range(len(rows))) - set(matches.values())):
                rows_by_key[get_key(rows[row_index])].append(row_index)
            for index in annotation_indices:
                if index not in matches and (
                    candidates := rows_by_key.get(get_key(self._annotations[index]))
                ):
                    matches[index] = candidates.popleft()
        return matches

    def _ensure_unique_id(self, row: bytes) -> bytes:
        """Return `row`, with a new id if the original file already uses its id."""
        coco_id = _parse_item_id(row)
        if (
            isinstance(coco_id, int)
            and coco_id <= self._max_annotation_id
            and coco_id in self._annotation_ids
        ):
            return set_member(row.decode(), "id", self._codec.annotation_id_allocator.allocate_id()).encode()
        return row

    def _index_images(
        self, resolve_image: Callable[[str], str], progress: ProgressCallback
    ) -> dict[int | str, int]:
        """Resolve each entry of "images" to an image, and return the entry index of each COCO id."""
        indices_by_coco_id: dict[int | str, int] = {}
        file_names: list[str] = []
        image_ids_by_index: dict[int, str] = {}
        for entries in _decode_batches(self._images, _ImageEntry):
            progress(len(file_names), len(self._images))
            for entry in entries:
                index = len(file_names)
                name = str(entry.file_name or entry.coco_url or "")
                file_names.append(name)
                try:
                    image_id = image_ids_by_index[index] = resolve_image(name)
                except ParseError as error:
                    self.problems.append(Problem(self.file, str(error)))
                else:
                    index = self.entry_indices.setdefault(image_id, index)
                    if file_names[index] != name:
                        self.ambiguous_images[image_id] = (
                            f"both {file_names[index]} and {name} match this image"
                        )
                    if len(self.entry_indices) == 1 and image_id.endswith(name):
                        self.image_directory = image_id.removesuffix(name)
                if (first_index := indices_by_coco_id.setdefault(normalize_id(entry.id), index)) != index:
                    message = f"{file_names[first_index]} and {name} have the same image id, {entry.id}"
                    for duplicate_index in {first_index, index} & image_ids_by_index.keys():
                        self.ambiguous_images[image_ids_by_index[duplicate_index]] = message
        integer_ids = (coco_id for coco_id in indices_by_coco_id if isinstance(coco_id, int))
        self._codec.image_id_allocator.reserve_id(max(integer_ids, default=0))
        return indices_by_coco_id

    def _index_annotations(self, progress: ProgressCallback) -> None:
        """Group the annotations by image: entry i has `_annotation_order[offsets[i] : offsets[i + 1]]`."""
        entry_indices = self._entry_indices_by_coco_id
        orphan_index = len(self._images)
        codes: defaultdict[int | str, int] = defaultdict(count().__next__)
        columns = np.zeros((3, len(self._annotations)), np.int64)
        start = 0
        for batch in _decode_batches(self._annotations, _Annotation):
            progress(start, len(self._annotations))
            coco_ids = [normalize_id(item.id) for item in batch]
            columns[:, start : start + len(batch)] = (
                [entry_indices.get(normalize_id(item.image_id), orphan_index) for item in batch],
                [
                    codes[normalize_id(item.category_id)] if _is_simple_bbox(item.bbox) else -1
                    for item in batch
                ],
                [value if isinstance(value, int) and abs(value) < 2**62 else 0 for value in coco_ids],
            )
            start += len(batch)
        image_indices, self._category_codes, self._annotation_ids = columns
        self._category_ids = list(codes)
        self._annotation_order = image_indices.argsort(kind="stable")
        self._image_offsets = image_indices[self._annotation_order].searchsorted(np.arange(orphan_index + 1))
        self._max_annotation_id = int(self._annotation_ids.max(initial=0))
        self._codec.annotation_id_allocator.reserve_id(self._max_annotation_id)
        if orphan_count := len(self._annotations) - int(self._image_offsets[-1]):
            first_number = int(self._annotation_order[-orphan_count]) + 1
            message = (
                f'annotations whose image id is not in "images": {orphan_count:,}; '
                f"the first is annotation {first_number:,}"
            )
            self.problems.append(Problem(self.file, message))


def _decode_batches[Item](array: JsonArrayIndex, item_type: type[Item]) -> Iterator[list[Item]]:
    decoder = msgspec.json.Decoder(list[item_type])  # type: ignore[valid-type]
    for indices, content in array.iter_batches():
        try:
            yield decoder.decode(content)
        except msgspec.DecodeError, UnicodeError:
            # Python's `json` module writes and accepts NaN, which msgspec rejects.
            try:
                yield msgspec.convert(parse_json(decode_text(content)), decoder.type)
            except (msgspec.ValidationError, ParseError, UnicodeError) as error:
                raise ParseError(f"in the list at byte {array.item_starts[indices[0]]:,}, {error}") from None


def _is_simple_bbox(bbox: Any) -> bool:
    """Return True only for a box that `CocoCodec.parse_row` would certainly load without an error."""
    try:
        x, y, width, height = bbox
        return bool(1 <= width < 1e6 and 1 <= height < 1e6 and -1 < x < 1e6 and -1 < y < 1e6)
    except TypeError, ValueError:
        return False


def _parse_item_id(item: bytes) -> int | str:
    return normalize_id(parse_json(decode_text(item)).get("id"))
