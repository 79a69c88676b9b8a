"""Parse and edit the geometry of one VOC <object>: a <bndbox>, a <robndbox> or a <polygon>.

`origin` is the coordinate of the first pixel: 1 with inclusive maximums, as in the devkit, or 0 with edges.
"""

import math
import re
lazy from xml.etree.ElementTree import Element

from model.boxes import DIFFICULT
from model.data.codec import (
    ParsedRow,
    create_box_row,
    create_invalid_row,
    create_polygon_row,
    is_coordinate_changed,
    rescale_points,
)
from model.data.formats.rotated_boxes import enclose_rotated_box, fit_rotated_box, parse_degrees
from model.data.text.encoding import check_name_encoding
from model.data.text.splice import Splice, apply_splices
from model.data.text.values import format_coordinate, is_true
from model.data.text.xml_edit import find_elements, find_text_span, parse_xml
from model.data.types import Corners

COORDINATE_TAGS = ("xmin", "ymin", "xmax", "ymax")
_ROTATED_BOX_TAGS = ("cx", "cy", "w", "h", "angle")
_ROTATION_PATH = "attributes/attribute[name='rotation']/value"
# <x1>, <x> inside <pt>, and <x_left_top> are all in use.
_VERTEX_TAG = re.compile(r"[xy](?:\d+|_\w+)?")


def parse_object(element: Element, origin: int) -> ParsedRow:
    """Return the box that encloses the object, in 0-based pixel edges."""
    name = element.findtext("name", "").strip()
    if not name:
        return create_invalid_row("<name> is missing")
    check_name_encoding(name)
    shape = _find_shape(element)
    if shape is None:
        return create_invalid_row("the object has no <bndbox>, <robndbox> or <polygon>", name)
    flags = DIFFICULT if is_true(element.findtext("difficult")) else 0
    try:
        if shape.tag == "bndbox":
            xyxy = _parse_bndbox(shape, _get_origin(element, origin))
            radians = _get_rotation(element)
        elif shape.find("cx") is not None:
            xyxy, radians = _parse_robndbox(shape)
        else:
            return create_polygon_row(name, _parse_vertices(shape), flags)
        return create_box_row(name, *enclose_rotated_box(xyxy, radians), flags)
    except ValueError:
        tags = "each of xmin, ymin, xmax and ymax" if shape.tag == "bndbox" else "each coordinate"
        return create_invalid_row(f"<{shape.tag}> requires a number in {tags}", name)


def update_object_box(row: str, old_xyxy: Corners, new_xyxy: Corners, origin: int) -> str:
    """Return the valid <object> in `row`, moved so that `new_xyxy` encloses it."""
    element = parse_xml(row)
    shape = _find_shape(element)
    if shape is None:
        return row
    if shape.tag == "bndbox":
        splices = _compute_bndbox_splices(row, element, shape, new_xyxy, _get_origin(element, origin))
    elif shape.find("cx") is not None:
        (x1, y1, x2, y2), resets_rotation = fit_rotated_box(*_parse_robndbox(shape), new_xyxy)
        values = [(x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1, *([0] if resets_rotation else [])]
        splices = _compute_value_splices(row, shape, dict(zip(_ROTATED_BOX_TAGS, values, strict=False)))
    else:
        coordinates = rescale_points(_parse_vertices(shape), old_xyxy, new_xyxy)
        spans = find_elements(row, _VERTEX_TAG.pattern, *find_text_span(row, "object", shape.tag))
        values_by_axis = {"x": iter(coordinates[::2]), "y": iter(coordinates[1::2])}
        splices = [
            (span.content_start, span.content_end, format_coordinate(next(values_by_axis[span.tag[0]])))
            for span in spans
        ]
    return apply_splices(row, splices)


def to_voc_coordinates(xyxy: Corners, origin: int, as_integers: bool) -> list[float]:
    """Convert 0-based pixel edges to [xmin, ymin, xmax, ymax]."""
    # Rounding to two decimals first stops another format's rounding error from deciding a tie at 0.5.
    x1, y1, x2, y2 = (math.floor(round(value, 2) + 0.5) if as_integers else value for value in xyxy)
    if origin or as_integers:
        # Equal minimum and maximum would be parsed as a box with no area.
        min_side = 1 + origin
        x1 = min(x1, max(x2 - min_side, 0))
        y1 = min(y1, max(y2 - min_side, 0))
        x2 = max(x2, x1 + min_side)
        y2 = max(y2, y1 + min_side)
    return [x1 + origin, y1 + origin, x2, y2]


def _find_shape(element: Element) -> Element | None:
    shapes = map(element.find, ("bndbox", "robndbox", "polygon"))
    return next((shape for shape in shapes if shape is not None), None)


def _get_origin(element: Element, document_origin: int) -> int:
    """Return 0 for an object with <attributes>, which CVAT writes, and otherwise `document_origin`."""
    return document_origin if element.find("attributes") is None else 0


def _get_rotation(element: Element) -> float:
    return 0 if element.find("attributes") is None else parse_degrees(element.findtext(_ROTATION_PATH))


def _parse_bndbox(shape: Element, origin: int) -> Corners:
    x1, y1, x2, y2 = [_parse_number(shape.findtext(tag, "")) for tag in COORDINATE_TAGS]
    if x1 == x2 or y1 == y2 or math.isnan(x1 + y1 + x2 + y2):
        return x1, y1, x2, y2
    return min(x1, x2) - origin, min(y1, y2) - origin, max(x1, x2), max(y1, y2)


def _parse_robndbox(shape: Element) -> tuple[Corners, float]:
    """Return the unrotated box and the angle in radians, as roLabelImg stores it."""
    x, y, width, height, radians = [_parse_number(shape.findtext(tag, "")) for tag in _ROTATED_BOX_TAGS]
    return (x - width / 2, y - height / 2, x + width / 2, y + height / 2), radians


def _parse_vertices(shape: Element) -> list[float]:
    """Return [x, y, x, y, ...]. Raise `ValueError` unless there are equally many of each."""
    values_by_axis: dict[str, list[float]] = {"x": [], "y": []}
    for child in shape.iter():
        if _VERTEX_TAG.fullmatch(child.tag):
            values_by_axis[child.tag[0]].append(_parse_number(child.text or ""))
    return [value for vertex in zip(*values_by_axis.values(), strict=True) for value in vertex]


def _compute_bndbox_splices(
    row: str, element: Element, shape: Element, new_xyxy: Corners, origin: int
) -> list[Splice]:
    radians = _get_rotation(element)
    xyxy, resets_rotation = fit_rotated_box(_parse_bndbox(shape, origin), radians, new_xyxy)
    old_values = [_parse_number(shape.findtext(tag, "")) for tag in COORDINATE_TAGS]
    # Many readers call int() on these values, so a box with integer coordinates keeps them.
    as_integers = not radians and all(value.is_integer() for value in old_values)
    new_values = to_voc_coordinates(xyxy, origin, as_integers)
    for axis in (0, 1):
        if old_values[axis] > old_values[axis + 2]:
            new_values[axis], new_values[axis + 2] = new_values[axis + 2], new_values[axis]
    splices = _compute_value_splices(row, shape, dict(zip(COORDINATE_TAGS, new_values, strict=True)))
    if resets_rotation:
        for span in find_elements(row, "attribute", *find_text_span(row, "object", "attributes")):
            attribute_text = row[span.start : span.end]
            if parse_xml(attribute_text).findtext("name") == "rotation":
                start, end = find_text_span(attribute_text, "attribute", "value")
                splices.append((span.start + start, span.start + end, "0.0"))
    return splices


def _compute_value_splices(row: str, shape: Element, values_by_tag: dict[str, float]) -> list[Splice]:
    return [
        (*find_text_span(row, "object", shape.tag, tag), format_coordinate(value))
        for tag, value in values_by_tag.items()
        if is_coordinate_changed(_parse_number(shape.findtext(tag, "")), value)
    ]


def _parse_number(text: str) -> float:
    """Parse a float, accepting a decimal comma unless it could be a thousands separator."""
    try:
        return float(text)
    except ValueError:
        if len(text.strip().rpartition(",")[2]) == 3:
            raise ValueError(f"the comma in {text!r} may be a decimal or a thousands separator") from None
        return float(text.replace(",", "."))
