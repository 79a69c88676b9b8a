"""Pascal VOC XML. Coordinates are 1-based and inclusive, except in files from labelImg and CVAT."""

import posixpath
import re
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from model.boxes import CROWD, DIFFICULT, Boxes, Size
from model.data.codec import (
    ClassKey,
    LabelCodec,
    ParsedDocument,
    ParsedRow,
    ParseError,
    create_invalid_row,
)
from model.data.formats.base import LabelFormat
from model.data.formats.per_image_storage import detect_per_image_labels
from model.data.formats.voc_objects import (
    COORDINATE_TAGS,
    parse_object,
    to_voc_coordinates,
    update_object_box,
)
from model.data.formats.writer import DEFAULT_SUBSET, OutputImage, PerImageWriter, StemsBySplit
from model.data.layout.naming import SPLITS
from model.data.text.sniffing import read_file_prefix
from model.data.text.splice import apply_splices, detect_newline, get_leading_whitespace
from model.data.text.values import format_coordinate, parse_size
from model.data.text.xml_edit import (
    decode_xml,
    escape_text,
    find_elements,
    find_text_span,
    parse_xml,
    split_elements,
)
from model.data.types import ClassReference, Corners

_BOX_TAGS = ("object", "bndbox", "box", "xmin")
_SIGNATURE = re.compile(rb"(?i)<annotation\b")
_DATABASE = re.compile(r"<database>\s*([^<\s]*)")
_LABELIMG_MARKUP = re.compile(r"<path>|<annotation\s+verified=")
_ZERO_BASED_SOURCE = "\t<source>\n\t\t<database>Unknown</database>\n\t</source>\n"


class VocCodec(LabelCodec):
    """Each <object> is a row. Any other markup between two objects is a row with no parsed value."""

    row_noun = "object"

    def __init__(self, origin: int = 1) -> None:
        """`origin`, the coordinate of the first pixel, applies to single rows and to new documents."""
        self._origin = origin

    def adapt_to_dataset(self, samples: Sequence[bytes]) -> VocCodec:
        origins = [_detect_origin(sample.decode(errors="replace")) for sample in samples]
        return VocCodec(0 if origins.count(0) > origins.count(1) else 1)

    def adapt_to_document(self, document: ParsedDocument) -> VocCodec:
        return VocCodec(_detect_origin(document.prefix + document.suffix))

    def parse_document(self, content: bytes) -> ParsedDocument:
        text, encoding = decode_xml(content)
        root = parse_xml(text)
        objects = root.findall("object")
        spans = find_elements(text, "object")
        root_end = text.rfind(f"</{root.tag}")
        if root.tag.lower() != "annotation" or len(objects) != len(spans):
            raise ParseError(
                "this is not Pascal VOC: expected <object> elements directly inside <annotation>"
            )
        if root_end < 0 or (not objects and any(element.tag.lower() in _BOX_TAGS for element in root.iter())):
            raise ParseError("this is not Pascal VOC: the <annotation> element has a different structure")

        prefix = text[: spans[0].start if spans else root_end].rstrip()
        suffix = text[spans[-1].end if spans else len(prefix) :]
        rows, object_mask = split_elements(text, spans, len(prefix))
        origin = _detect_origin(prefix + suffix)
        parsed_objects = (parse_object(element, origin) for element in objects)
        return ParsedDocument(
            prefix=prefix,
            rows=rows,
            parsed_rows=[next(parsed_objects) if is_object else None for is_object in object_mask],
            suffix=suffix,
            declared_size=parse_size(root.findtext("size/width"), root.findtext("size/height")),
            declared_name=root.findtext("path") or root.findtext("filename", ""),
            encoding=encoding,
        )

    def parse_row(self, row: str) -> ParsedRow:
        try:
            return parse_object(parse_xml(row), self._origin)
        except ParseError as error:
            return create_invalid_row(f"the <object> cannot be parsed outside its document: {error}")

    def create_document(self, file: str, image_id: str, size: Size) -> bytes:
        directory, name = posixpath.split(image_id)
        return (
            f"<annotation>\n\t<folder>{escape_text(posixpath.basename(directory))}</folder>\n"
            f"\t<filename>{escape_text(name)}</filename>\n"
            f"{'' if self._origin else _ZERO_BASED_SOURCE}"
            f"\t<size>\n\t\t<width>{size[0]}</width>\n\t\t<height>{size[1]}</height>\n"
            "\t\t<depth>3</depth>\n\t</size>\n\t<segmented>0</segmented>\n</annotation>\n"
        ).encode()

    def create_row(self, document: ParsedDocument, class_key: ClassKey, xyxy: Corners, flags: int) -> str:
        if document.rows:
            indent = get_leading_whitespace(document.rows[0]).lstrip("\r\n")
        else:
            indent = get_leading_whitespace(document.prefix.splitlines()[-1])
        origin = _detect_origin(document.prefix + document.suffix)
        coordinates = zip(COORDINATE_TAGS, to_voc_coordinates(xyxy, origin, as_integers=True), strict=True)
        lines = [
            "<object>",
            f"{indent}<name>{escape_text(str(class_key))}</name>",
            f"{indent}<pose>Unspecified</pose>",
            f"{indent}<truncated>0</truncated>",
            f"{indent}<difficult>{int(bool(flags & DIFFICULT))}</difficult>",
            f"{indent}<bndbox>",
            *(f"{indent * 2}<{tag}>{format_coordinate(value)}</{tag}>" for tag, value in coordinates),
            f"{indent}</bndbox>",
            "</object>",
        ]
        newline = detect_newline(document.prefix)
        return "".join(newline + indent + line for line in lines)

    def update_row_class(self, row: str, class_key: ClassKey) -> str:
        return apply_splices(row, [(*find_text_span(row, "object", "name"), escape_text(str(class_key)))])

    def update_row_box(self, row: str, old_xyxy: Corners, new_xyxy: Corners) -> str:
        return update_object_box(row, old_xyxy, new_xyxy, self._origin)

    def get_extra_fields(self, row: str) -> list[str]:
        nouns = {
            "<polygon>": "polygons",
            "<robndbox>": "rotations",
            "<part>": "sets of parts",
            "<truncated>1": "truncated marks",
        }
        return [noun for markup, noun in nouns.items() if markup in row]

    def get_row_number(self, document: ParsedDocument, row_index: int) -> int:
        return row_index + 1 - document.parsed_rows[:row_index].count(None)


class VocWriter(PerImageWriter):
    """Writes the devkit layout: `JPEGImages/`, `Annotations/` and `ImageSets/Main/`."""

    codec = VocCodec()
    has_split_directories = False
    requires_jpeg = True

    def get_image_file(self, image: OutputImage) -> str:
        return f"JPEGImages/{image.name}"

    def get_label_file(self, image: OutputImage) -> str:
        return f"Annotations/{image.stem}.xml"

    def adapt_boxes(self, boxes: Boxes, losses: Counter[str]) -> Boxes:
        is_fractional = (abs(boxes.xyxy - boxes.xyxy.round()) > 0.01).any(axis=1)
        losses["crowd regions written as difficult objects"] += int((boxes.flags & CROWD > 0).sum())
        losses["boxes rounded to whole pixels"] += int(is_fractional.sum())
        return boxes.replace(flags=(boxes.flags > 0) * DIFFICULT)

    def write_metadata(self, classes: Sequence[str], stems_by_split: StemsBySplit) -> None:
        super().write_metadata(classes, stems_by_split)
        for split, stems in stems_by_split.items():
            if stems:
                self.write_lines(f"ImageSets/Main/{split if split in SPLITS else DEFAULT_SUBSET}.txt", stems)


def _detect_origin(header: str) -> int:
    """Return 0 if the markup outside the objects is that of labelImg or CVAT, and otherwise 1.

    Coordinates are no evidence, because editing one box would then shift the others.
    """
    if database := _DATABASE.search(header):
        return 0 if database[1] == "Unknown" else 1
    return 0 if _LABELIMG_MARKUP.search(header) else 1


def _has_signature(path: Path) -> bool:
    return bool(_SIGNATURE.search(read_file_prefix(path)))


FORMAT = LabelFormat(
    name="voc",
    title="Pascal VOC",
    suffix=".xml",
    class_reference=ClassReference.NAME,
    priority=40,
    accepts_file=lambda path: path.name.lower().endswith(".xml"),
    has_signature=_has_signature,
    detect=partial(detect_per_image_labels, codec=VocCodec(), signature=_SIGNATURE),
    create_writer=VocWriter,
)
