"""Adds and deletes the items of COCO files, leaving every other byte unchanged."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from model.data.codec import ParseError
from model.data.formats.coco.categories import parse_categories
from model.data.formats.coco.codec import normalize_id
from model.data.storage.base import resolve_write_path
from model.data.storage.file_plan import Rewrite, read_optional_file
from model.data.storage.journal import compute_fingerprint
from model.data.text.encoding import decode_text, encode_text
from model.data.text.json_edit import format_array_item, parse_json, set_member
from model.data.text.json_index import index_top_level_arrays
from model.errors import FileError, ignore_progress

_ARRAY_NAMES = ("images", "annotations", "categories")

type ItemsByArray = Mapping[str, Sequence[bytes]]


class CocoImage(NamedTuple):
    """The JSON text of one image's entry and annotations, and the class name of each annotation."""

    entry: str
    annotations: list[str]
    class_names: list[str | None]


class CocoChanges(NamedTuple):
    """The items that an edit deletes from and adds to one file."""

    deleted: ItemsByArray
    added: ItemsByArray

    def invert(self) -> CocoChanges:
        return CocoChanges(self.added, self.deleted)

    def rebase(self, root: Path, rewrite: Rewrite) -> Rewrite:
        """Return `rewrite`, or the same changes applied to its file's current content if that differs."""
        content = read_optional_file(resolve_write_path(root, rewrite.file))
        if content is None or compute_fingerprint(content) == rewrite.before_fingerprint:
            return rewrite
        try:
            editor = CocoItemEditor(content)
            editor.replay_changes(self)
        except ParseError as error:
            raise FileError(root / rewrite.file, f"another program has changed the file: {error}") from None
        return Rewrite.from_contents(rewrite.file, content, editor.to_bytes())


class CocoItemEditor:
    """Edits the content of one COCO file in memory. Invalid content raises `ParseError`."""

    def __init__(self, content: bytes) -> None:
        self._content = content
        self._arrays = index_top_level_arrays(content, _ARRAY_NAMES, ignore_progress)
        if len(self._arrays) < len(_ARRAY_NAMES):
            raise ParseError(f"a COCO file requires the lists {', '.join(_ARRAY_NAMES)}")
        self._deleted_indices: dict[str, set[int]] = {name: set() for name in _ARRAY_NAMES}
        self._added_items: dict[str, list[bytes]] = {name: [] for name in _ARRAY_NAMES}
        self._entry_indices: defaultdict[int | str, list[int]] = defaultdict(list)
        self._annotation_indices: defaultdict[int | str, list[int]] = defaultdict(list)
        self._used_ids: dict[str, set[int | str]] = {name: set() for name in _ARRAY_NAMES}
        self._next_ids = dict.fromkeys(_ARRAY_NAMES, 0)
        for name in _ARRAY_NAMES:
            for index, item in self._iter_items(name):
                self._used_ids[name].add(normalize_id(item.get("id")))
                if name == "images":
                    self._entry_indices[normalize_id(item.get("id"))].append(index)
                elif name == "annotations":
                    self._annotation_indices[normalize_id(item.get("image_id"))].append(index)

    @property
    def has_images(self) -> bool:
        return bool(len(self._arrays["images"]))

    def get_changes(self) -> CocoChanges:
        deleted = {
            name: [self._arrays[name][index] for index in sorted(indices)]
            for name, indices in self._deleted_indices.items()
        }
        return CocoChanges(deleted, self._added_items)

    def delete_image(self, coco_id: object) -> CocoImage:
        """Delete the entry with the id `coco_id` and its annotations, and return them."""
        if not isinstance(coco_id, int | float | str):
            raise ParseError('the "id" of an image is missing, or is neither a number nor a string')
        key = normalize_id(coco_id)
        if not (entry_indices := self._entry_indices.get(key)):
            raise ParseError(f"no image has the id {coco_id}")
        self._deleted_indices["images"].update(entry_indices)
        self._deleted_indices["annotations"].update(self._annotation_indices[key])
        rows = [decode_text(self._arrays["annotations"][index]) for index in self._annotation_indices[key]]
        names_by_id = {normalize_id(category_id): name for category_id, name in self._categories}
        names = [names_by_id.get(normalize_id(parse_json(row).get("category_id"))) for row in rows]
        return CocoImage(decode_text(self._arrays["images"][entry_indices[0]]), rows, names)

    def add_image(self, image: CocoImage) -> None:
        """Append an image. Ids that the file already uses are replaced, and missing classes are declared."""
        entry = self._add_item("images", image.entry)
        coco_id = parse_json(entry)["id"]
        for row, class_name in zip(image.annotations, image.class_names, strict=True):
            annotation = _update_id(row, "image_id", coco_id)
            if class_name is not None:
                category_id = self._get_category_id(class_name, parse_json(row).get("category_id"))
                annotation = _update_id(annotation, "category_id", category_id)
            self._add_item("annotations", annotation)

    def replay_changes(self, changes: CocoChanges) -> None:
        """Apply `changes` literally. Raise `ParseError` if an item has changed or its id is taken."""
        for name, array in self._arrays.items():
            # Other images may have come to use a category, so none is deleted.
            missing_counts = Counter(() if name == "categories" else changes.deleted[name])
            for index in range(len(array) if missing_counts else 0):
                if missing_counts.get(array[index]):
                    missing_counts[array[index]] -= 1
                    self._deleted_indices[name].add(index)
            if missing_counts.total():
                raise ParseError(f'an item of "{name}" is different')
            for item in changes.added[name]:
                coco_id = _parse_id(item)
                if coco_id is None or normalize_id(coco_id) not in self._used_ids[name]:
                    self._added_items[name].append(item)
                elif name != "categories" or item not in array.to_bytes():
                    raise ParseError(f'the id {coco_id} in "{name}" is in use')

    def to_bytes(self, *, keep_images: bool = True) -> bytes:
        """Return the edited content. Without `keep_images`, it has no images and no annotations."""
        chunks: list[bytes | memoryview] = []
        offset = 0
        for name, array in sorted(self._arrays.items(), key=lambda item: item[1].start):
            chunks.append(self._content[offset : array.start])
            if keep_images or name == "categories":
                deleted = dict.fromkeys(self._deleted_indices[name])
                chunks += array.iter_edited_chunks(deleted, self._added_items[name])
            else:
                chunks.append(b"[]")
            offset = array.end
        return b"".join([*chunks, self._content[offset:]])

    @cached_property
    def _categories(self) -> list[tuple[Any, str]]:
        return parse_categories(self._arrays["categories"].to_bytes())

    def _get_category_id(self, class_name: str, preferred_id: object) -> object:
        matching_ids = [category_id for category_id, name in self._categories if name == class_name]
        if matching_ids:
            return preferred_id if preferred_id in matching_ids else matching_ids[-1]
        item = self._add_item("categories", format_array_item({"id": preferred_id, "name": class_name}, ""))
        self._categories.append((parse_json(item)["id"], class_name))
        return self._categories[-1][0]

    def _add_item(self, name: str, item: str) -> str:
        """Append `item` to the array `name`, with another id if its own is taken, and return it."""
        used_ids = self._used_ids[name]
        coco_id = parse_json(item).get("id")
        if coco_id is not None and normalize_id(coco_id) in used_ids:
            if not self._next_ids[name]:
                self._next_ids[name] = max((value for value in used_ids if isinstance(value, int)), default=0)
            while self._next_ids[name] in used_ids:
                self._next_ids[name] += 1
            coco_id = str(self._next_ids[name]) if isinstance(coco_id, str) else self._next_ids[name]
            item = set_member(item, "id", coco_id)
        used_ids.add(normalize_id(coco_id))
        self._added_items[name].append(encode_text(item, b""))
        return item

    def _iter_items(self, name: str) -> Iterator[tuple[int, dict[str, Any]]]:
        for indices, batch in self._arrays[name].iter_batches():
            yield from zip(indices, parse_json(decode_text(batch)), strict=False)


def _parse_id(item: bytes) -> object:
    return parse_json(decode_text(item)).get("id")


def _update_id(item: str, key: str, value: object) -> str:
    return item if parse_json(item).get(key) == value else set_member(item, key, value)
