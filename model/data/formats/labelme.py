"""LabelMe JSON. Each shape loads as its bounding box."""

import json
import math
import posixpath
import re
from functools import partial
from pathlib import Path
from typing import Any

from model.boxes import DIFFICULT, Size
from model.data.codec import (
    ClassKey,
    LabelCodec,
    ParsedDocument,
    ParsedRow,
    ParseError,
    create_invalid_row,
    create_keypoint_row,
    create_polygon_row,
    rescale_points,
)
from model.data.formats.base import LabelFormat
from model.data.formats.per_image_storage import detect_per_image_labels
from model.data.formats.writer import OutputImage, PerImageWriter
from model.data.text.encoding import (
    decode_text,
    get_encoding,
)
from model.data.text.json_edit import (
    compute_number_splices,
    format_array_item,
    get_member_spans,
    parse_json,
    set_member,
    split_array,
)
from model.data.text.sniffing import read_file_prefix
from model.data.text.splice import apply_splices, detect_newline
from model.data.text.values import is_true, parse_size, sanitize_class_name
from model.data.types import ClassReference, Corners

_SIGNATURE = re.compile(b'"(shapes|imageData)"')
_DEFAULT_TEMPLATE_ROW = '\n    {\n      "label": ""\n    }'


class LabelMeCodec(LabelCodec):
    """Each item of "shapes" is a row."""

    row_noun = "shape"

    def parse_document(self, content: bytes) -> ParsedDocument:
        text = decode_text(content)
        root = parse_json(text)
        if not isinstance(root, dict) or not isinstance(root.get("shapes"), list):
            raise ParseError('this is not a LabelMe file: it has no "shapes" list')
        prefix, rows, suffix = split_array(text, get_member_spans(text)["shapes"].start)
        return ParsedDocument(
            prefix=prefix,
            rows=rows,
            parsed_rows=list(map(_parse_shape, root["shapes"])),
            suffix=suffix,
            separator=",",
            declared_size=parse_size(root.get("imageWidth"), root.get("imageHeight")),
            declared_name=str(root.get("imagePath") or ""),
            encoding=get_encoding(content),
        )

    def parse_row(self, row: str) -> ParsedRow:
        return _parse_shape(parse_json(row))

    def create_document(self, file: str, image_id: str, size: Size) -> bytes:
        root: dict[str, object] = {
            "version": "5.2.1",
            "flags": {},
            "shapes": [],
            "imagePath": posixpath.relpath(f"/{image_id}", posixpath.dirname(f"/{file}")),
            "imageData": None,
            "imageHeight": size[1],
            "imageWidth": size[0],
        }
        return json.dumps(root, indent=2).replace("[]", "[\n  ]", 1).encode() + b"\n"

    def create_row(self, document: ParsedDocument, class_key: ClassKey, xyxy: Corners, flags: int) -> str:
        coordinates = [round(value, 3) for value in xyxy]
        shape: dict[str, object] = {
            "label": class_key,
            "points": [coordinates[:2], coordinates[2:]],
            "group_id": None,
            "shape_type": "rectangle",
            "flags": {},
        }
        if document.rows:
            return format_array_item(shape, document.rows[-1])
        return format_array_item(shape, _DEFAULT_TEMPLATE_ROW.replace("\n", detect_newline(document.prefix)))

    def update_row_class(self, row: str, class_key: ClassKey) -> str:
        return set_member(row, "label", class_key)

    def update_row_box(self, row: str, old_xyxy: Corners, new_xyxy: Corners) -> str:
        shape = parse_json(row)
        coordinates = rescale_points(_get_coordinates(shape), old_xyxy, new_xyxy)
        x1, y1, x2, y2 = new_xyxy
        # A circle cannot represent a box that is no longer square.
        if shape.get("shape_type") == "circle" and abs(x2 - x1 - y2 + y1) > 0.01:
            row = set_member(row, "shape_type", "rectangle")
            coordinates = list(new_xyxy)
        return apply_splices(row, compute_number_splices(row, get_member_spans(row)["points"], coordinates))

    def get_extra_fields(self, row: str) -> list[str]:
        return [] if parse_json(row).get("shape_type") == "rectangle" else ["polygons"]


class LabelMeWriter(PerImageWriter):
    """Writes each label file beside its image."""

    codec = LabelMeCodec()

    def get_image_file(self, image: OutputImage) -> str:
        return image.split_directory + image.name

    def get_label_file(self, image: OutputImage) -> str:
        return f"{image.split_directory}{image.stem}.json"


def _get_coordinates(shape: dict[str, Any]) -> list[float]:
    return [float(value) for x, y in shape["points"] for value in (x, y)]


def _parse_shape(shape: Any) -> ParsedRow:
    label = shape.get("label") if isinstance(shape, dict) else None
    if type(label) not in (str, int) or not (name := sanitize_class_name(label)):
        return create_invalid_row('"label" is missing')
    shape_type = shape.get("shape_type")
    if shape_type in ("point", "points"):
        return create_keypoint_row(name)
    if shape_type in ("line", "linestrip"):
        return ParsedRow(name, None, 0, f"a {shape_type} has no area, so it is not shown")
    try:
        coordinates = _get_coordinates(shape)
        if shape_type == "circle":
            x, y, edge_x, edge_y = coordinates
            radius = math.hypot(edge_x - x, edge_y - y)
            coordinates = [x - radius, y - radius, x + radius, y + radius]
        return create_polygon_row(name, coordinates, DIFFICULT if _is_difficult(shape) else 0)
    except KeyError, TypeError, ValueError, OverflowError:
        return create_invalid_row('"points" must be a list of [x, y] pairs', name)


def _is_difficult(shape: dict[str, Any]) -> bool:
    """Return X-AnyLabeling's "difficult" member, or LabelMe's flag of that name."""
    flags = shape.get("flags")
    return is_true(shape.get("difficult")) or (isinstance(flags, dict) and is_true(flags.get("difficult")))


def _accepts_file(path: Path) -> bool:
    return path.name.lower().endswith(".json") and bool(_SIGNATURE.search(read_file_prefix(path)))


FORMAT = LabelFormat(
    name="labelme",
    title="LabelMe",
    suffix=".json",
    class_reference=ClassReference.NAME,
    priority=30,
    accepts_file=_accepts_file,
    has_signature=_accepts_file,
    detect=partial(detect_per_image_labels, codec=LabelMeCodec(), signature=_SIGNATURE),
    create_writer=LabelMeWriter,
)
