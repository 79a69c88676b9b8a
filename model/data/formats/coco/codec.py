"""The codec for one image of a COCO file.

A document is the image's entry followed by its annotations, each preceded by a NUL character. In this
package `image_id` is an image's relative path, as elsewhere, and `coco_id` is an "id" in the JSON.
"""

import json
import threading
from typing import Any

from model.boxes import CROWD, Size
from model.data.codec import (
    ClassKey,
    LabelCodec,
    ParsedDocument,
    ParsedRow,
    ParseError,
    create_box_row,
    create_invalid_row,
    create_keypoint_row,
    create_polygon_row,
)
from model.data.formats.coco.geometry import get_rotation, get_segmentation_points, parse_bbox
from model.data.formats.rotated_boxes import enclose_rotated_box, fit_rotated_box
from model.data.text.encoding import (
    decode_text,
)
from model.data.text.json_edit import (
    compute_number_splices,
    format_array_item,
    get_member_spans,
    parse_json,
    set_member,
)
from model.data.text.splice import apply_splices
from model.data.text.values import parse_size, round_coordinate
from model.data.types import Corners

_EXTRA_FIELD_NOUNS = {"segmentation": "polygons", "keypoints": "keypoint sets", "score": "scores"}


def normalize_id(value: object) -> int | str:
    """Return a key that is equal for the different JSON representations of one id: 12, 12.0 and "12"."""
    if isinstance(value, int):
        return value
    text = str(value).removesuffix(".0") if isinstance(value, float) else str(value)
    return int(text) if text.isdecimal() and len(text) < 30 and text == str(int(text)) else text


class IdAllocator:
    """Allocates ids above every id reserved so far, by the file or by unsaved edits. Thread-safe."""

    def __init__(self) -> None:
        self._max_id = 0
        self._lock = threading.Lock()

    def reserve_id(self, coco_id: object) -> None:
        if isinstance(coco_id, int) and coco_id > self._max_id:
            with self._lock:
                self._max_id = max(self._max_id, coco_id)

    def allocate_id(self) -> int:
        with self._lock:
            self._max_id += 1
            return self._max_id


class CocoCodec(LabelCodec):
    """The codec of one file, since each file has its own ids and formatting."""

    row_noun = "annotation"

    def __init__(self) -> None:
        self.image_id_allocator = IdAllocator()
        self.annotation_id_allocator = IdAllocator()
        self.template_row = ""
        """An existing item whose formatting new items copy."""
        self.image_directory = ""
        """The prefix of relative image paths that "file_name" omits."""
        self.category_names: dict[int | str, str] = {}
        """By normalized category id."""
        self.category_ids: dict[str, Any] = {}
        """By class name, with their original JSON types."""

    def set_categories(self, categories: list[tuple[Any, str]]) -> None:
        """Set the (id, name) pairs that rows are parsed and written against."""
        self.category_names = {normalize_id(coco_id): name for coco_id, name in categories}
        # The last id wins, because an unused supercategory with the same name may come first.
        self.category_ids = {name: coco_id for coco_id, name in categories}

    def parse_document(self, content: bytes) -> ParsedDocument:
        entry_text, *annotations = decode_text(content).split("\0")
        entry = parse_json(entry_text)
        if not isinstance(entry, dict) or "id" not in entry:
            raise ParseError('the image entry has no "id"')
        self.image_id_allocator.reserve_id(entry["id"])
        rows = ["\0" + annotation for annotation in annotations]
        size = parse_size(entry.get("width"), entry.get("height"))
        return ParsedDocument(entry_text, rows, list(map(self.parse_row, rows)), declared_size=size)

    def parse_row(self, row: str) -> ParsedRow:
        annotation = parse_json(row[1:])
        if not isinstance(annotation, dict):
            return create_invalid_row("expected a JSON object")
        self.annotation_id_allocator.reserve_id(annotation.get("id"))
        category_id = annotation.get("category_id")
        name = self.category_names.get(normalize_id(category_id))
        if name is None:
            return create_invalid_row(f'category id {category_id} is not in "categories"')
        flags = CROWD if annotation.get("iscrowd") in (1, "1") else 0
        has_bbox = annotation.get("bbox") not in (None, [], [0, 0, 0, 0])
        if not has_bbox and annotation.get("segmentation"):
            try:
                return create_polygon_row(name, get_segmentation_points(annotation["segmentation"]), flags)
            except KeyError, TypeError, ValueError, OverflowError:
                return create_invalid_row('it has no "bbox", and its "segmentation" is invalid', name)
        if not has_bbox and annotation.get("keypoints"):
            return create_keypoint_row(name)
        try:
            x1, y1, x2, y2 = xyxy = parse_bbox(annotation)
        except KeyError, TypeError, ValueError, OverflowError:
            return create_invalid_row('"bbox" must be four numbers', name)
        if max(x1, y1) <= 1 and 0 < x2 - x1 < 1 and 0 < y2 - y1 < 1:
            return create_invalid_row('"bbox" appears to be normalized; COCO requires pixels', name)
        return create_box_row(name, *enclose_rotated_box(xyxy, get_rotation(annotation)), flags)

    def create_document(self, file: str, image_id: str, size: Size) -> bytes:
        file_name = image_id.removeprefix(self.image_directory)
        entry = create_image_entry(self.image_id_allocator.allocate_id(), file_name, size)
        return format_array_item(entry, self.template_row).encode(errors="backslashreplace")

    def create_row(self, document: ParsedDocument, class_key: ClassKey, xyxy: Corners, flags: int) -> str:
        annotation = create_annotation(
            annotation_id=self.annotation_id_allocator.allocate_id(),
            coco_image_id=parse_json(document.prefix)["id"],
            category_id=self.category_ids[str(class_key)],
            xyxy=xyxy,
            flags=flags,
        )
        if '"segmentation"' in self.template_row:
            annotation["segmentation"] = []
        return "\0" + format_array_item(annotation, self.template_row)

    def update_row_class(self, row: str, class_key: ClassKey) -> str:
        return set_member(row, "category_id", self.category_ids[str(class_key)])

    def update_row_box(self, row: str, old_xyxy: Corners, new_xyxy: Corners) -> str:
        annotation = parse_json(row[1:])
        if radians := get_rotation(annotation):
            old_xyxy = parse_bbox(annotation)
            new_xyxy, resets_rotation = fit_rotated_box(old_xyxy, radians, new_xyxy)
            if resets_rotation:
                _, start, end = get_member_spans(row)["attributes"]
                row = apply_splices(row, [(start, end, set_member(row[start:end], "rotation", 0.0))])
        spans = get_member_spans(row)
        x1, y1, x2, y2 = new_xyxy
        bbox = [x1, y1, x2 - x1, y2 - y1]
        if "bbox" not in spans or not spans["bbox"].value:
            return set_member(row, "bbox", [round_coordinate(value) for value in bbox])
        splices = compute_number_splices(row, spans["bbox"], bbox)
        area = (x2 - x1) * (y2 - y1)
        old_area = (old_xyxy[2] - old_xyxy[0]) * (old_xyxy[3] - old_xyxy[1])
        # With a segmentation, "area" is that of the mask, which does not change.
        has_segmentation = "segmentation" in spans and spans["segmentation"].value
        if "area" in spans and abs(area - old_area) > 1e-6 and not has_segmentation:
            splices.append((spans["area"].start, spans["area"].end, json.dumps(round_coordinate(area))))
        return apply_splices(row, splices)

    def get_extra_fields(self, row: str) -> list[str]:
        annotation = parse_json(row[1:])
        return [noun for key, noun in _EXTRA_FIELD_NOUNS.items() if annotation.get(key)]


def create_image_entry(coco_id: int, file_name: str, size: Size) -> dict[str, object]:
    """Return an item of "images"."""
    return {"id": coco_id, "file_name": file_name, "width": size[0], "height": size[1]}


def create_annotation(
    annotation_id: int, coco_image_id: object, category_id: object, xyxy: Corners, flags: int
) -> dict[str, object]:
    """Return an item of "annotations" for a box in pixels."""
    x1, y1, x2, y2 = (round(value, 3) for value in xyxy)
    return {
        "id": annotation_id,
        "image_id": coco_image_id,
        "category_id": category_id,
        "bbox": [round_coordinate(value) for value in (x1, y1, x2 - x1, y2 - y1)],
        "area": round_coordinate((x2 - x1) * (y2 - y1)),
        "iscrowd": int(bool(flags & CROWD)),
    }
