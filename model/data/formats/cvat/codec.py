"""Parsing and editing the shapes of one CVAT <image> element."""

import math
from collections.abc import Sequence
from itertools import batched
lazy from xml.etree.ElementTree import Element

from model.boxes import DIFFICULT, Size
from model.data.codec import (
    ClassKey,
    LabelCodec,
    ParsedDocument,
    ParsedRow,
    create_box_row,
    create_invalid_row,
    create_keypoint_row,
    create_polygon_row,
    is_coordinate_changed,
    rescale_points,
)
from model.data.formats.rotated_boxes import enclose_rotated_box, fit_rotated_box, parse_degrees
from model.data.text import xml_edit
from model.data.text.encoding import check_name_encoding, decode_text
from model.data.text.splice import get_leading_whitespace
from model.data.text.values import format_coordinate, is_true, parse_size
from model.data.text.xml_edit import parse_xml, quote_attribute, set_attribute
from model.data.types import Corners
from model.errors import BoxwrightError

_BOX_ATTRIBUTES = ("xtl", "ytl", "xbr", "ybr")
_MASK_ATTRIBUTES = ("left", "top", "width", "height")
_ELLIPSE_ATTRIBUTES = ("cx", "cy", "rx", "ry")
INDENT = "  "


class CvatCodec(LabelCodec):
    """Each child of an <image> is a row."""

    row_noun = "shape"

    def __init__(self) -> None:
        self.next_id = 0
        self.image_directory = ""
        """The prefix of relative image paths that `name` omits."""
        self.newline = "\n"

    def parse_document(self, content: bytes) -> ParsedDocument:
        text = decode_text(content)
        image = parse_xml(text)
        prefix, rows, element_mask, suffix = xml_edit.split_children(text, self.newline + INDENT)
        parsed_shapes = map(_parse_shape, image)
        parsed_rows = [next(parsed_shapes) if is_element else None for is_element in element_mask]
        size = parse_size(image.get("width"), image.get("height"))
        return ParsedDocument(prefix, rows, parsed_rows, suffix, declared_size=size)

    def parse_row(self, row: str) -> ParsedRow | None:
        return _parse_shape(_parse_row_element(row))

    def create_document(self, file: str, image_id: str, size: Size) -> bytes:
        name = quote_attribute(image_id.removeprefix(self.image_directory))
        start_tag = f'<image id="{self.next_id}" name={name} width="{size[0]}" height="{size[1]}">'
        self.next_id += 1
        return f"{self.newline}{INDENT}{start_tag}{self.newline}{INDENT}</image>".encode()

    def create_row(self, document: ParsedDocument, class_key: ClassKey, xyxy: Corners, flags: int) -> str:
        indent = get_leading_whitespace(document.rows[0]) if document.rows else self.newline + INDENT * 2
        corners = " ".join(
            f'{name}="{format_coordinate(value)}"' for name, value in zip(_BOX_ATTRIBUTES, xyxy, strict=True)
        )
        label = quote_attribute(str(class_key))
        return f'{indent}<box label={label} source="manual" occluded="0" {corners} z_order="0">{indent}</box>'

    def update_row_class(self, row: str, class_key: ClassKey) -> str:
        return set_attribute(row, "label", str(class_key))

    def update_row_box(self, row: str, old_xyxy: Corners, new_xyxy: Corners) -> str:
        shape = _parse_row_element(row)
        if shape.tag == "polygon":
            points = batched(rescale_points(_parse_points(shape), old_xyxy, new_xyxy), 2, strict=True)
            return set_attribute(
                row, "points", ";".join(",".join(map(format_coordinate, xy)) for xy in points)
            )
        for name, value in _fit_shape(shape, old_xyxy, new_xyxy).items():
            if is_coordinate_changed(float(shape.get(name, 0)), value):
                row = set_attribute(row, name, format_coordinate(value))
        return row

    def get_extra_fields(self, row: str) -> list[str]:
        shape = _parse_row_element(row)
        nouns = [] if shape.tag == "box" and not parse_degrees(shape.get("rotation")) else ["polygons"]
        return nouns + (["sets of attributes"] if len(shape) else [])


def _parse_row_element(row: str) -> Element:
    """Return the shape in `row`, which also holds any text that precedes it."""
    return parse_xml(f"<row>{row}</row>")[0]


def _parse_shape(shape: Element) -> ParsedRow:
    name = shape.get("label", "").strip()
    if not name:
        return create_invalid_row(f'<{shape.tag}> has no "label"')
    check_name_encoding(name)
    if shape.tag in ("points", "skeleton", "tag"):
        return create_keypoint_row(name)
    if shape.tag not in ("box", "polygon", "ellipse", "mask"):
        return ParsedRow(name, None, 0, f"a {shape.tag} is not a 2D area, so it is not shown")
    flags = DIFFICULT if is_true(shape.findtext("attribute[@name='difficult']")) else 0
    radians = parse_degrees(shape.get("rotation", 0))
    try:
        if shape.tag == "polygon":
            return create_polygon_row(name, _parse_points(shape), flags)
        if shape.tag == "box":
            xyxy = enclose_rotated_box(_parse_numbers(shape, _BOX_ATTRIBUTES), radians)
            return create_box_row(name, *xyxy, flags)
        if shape.tag == "mask":
            x, y, width, height = _parse_numbers(shape, _MASK_ATTRIBUTES)
            return create_box_row(name, x, y, x + width, y + height, flags)
        x, y, radius_x, radius_y = _parse_numbers(shape, _ELLIPSE_ATTRIBUTES)
    except ValueError:
        return create_invalid_row(f"<{shape.tag}> requires a number in each coordinate", name)
    half_width = math.hypot(radius_x * math.cos(radians), radius_y * math.sin(radians))
    half_height = math.hypot(radius_x * math.sin(radians), radius_y * math.cos(radians))
    return create_box_row(name, x - half_width, y - half_height, x + half_width, y + half_height, flags)


def _fit_shape(shape: Element, old_xyxy: Corners, new_xyxy: Corners) -> dict[str, float]:
    """Return the attributes that move a box, mask or ellipse from the enclosing `old_xyxy` to `new_xyxy`."""
    x1, y1, x2, y2 = new_xyxy
    if shape.tag == "box":
        radians = parse_degrees(shape.get("rotation", 0))
        xyxy, resets_rotation = fit_rotated_box(_parse_numbers(shape, _BOX_ATTRIBUTES), radians, new_xyxy)
        return dict(zip(_BOX_ATTRIBUTES, xyxy, strict=True)) | ({"rotation": 0} if resets_rotation else {})
    is_resized = math.dist((x2 - x1, y2 - y1), (old_xyxy[2] - old_xyxy[0], old_xyxy[3] - old_xyxy[1])) > 0.01
    if shape.tag == "mask":
        if is_resized:
            raise BoxwrightError("A CVAT mask can be moved but not resized; delete it and draw a box instead")
        return {"left": round(x1), "top": round(y1)}
    center = {"cx": (x1 + x2) / 2, "cy": (y1 + y2) / 2}
    return center | ({"rx": (x2 - x1) / 2, "ry": (y2 - y1) / 2, "rotation": 0} if is_resized else {})


def _parse_numbers(shape: Element, names: Sequence[str]) -> Corners:
    first, second, third, fourth = (float(shape.get(name, "")) for name in names)
    return first, second, third, fourth


def _parse_points(shape: Element) -> list[float]:
    pairs = (point.split(",") for point in shape.get("points", "").split(";"))
    return [float(value) for x, y in pairs for value in (x, y)]
