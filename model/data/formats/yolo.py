"""YOLO text: one line per box, with a class id and the normalized center, width and height."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from model.boxes import Size
from model.data.codec import (
    ClassKey,
    LabelCodec,
    ParsedDocument,
    ParsedRow,
    ParseError,
    create_box_row,
    create_invalid_row,
    create_polygon_row,
    is_coordinate_changed,
    rescale_points,
)
from model.data.config.config_file import has_config_suffix, is_class_list
from model.data.formats.base import DatasetListing, FormatMatch, LabelFormat
from model.data.formats.merged_storage import MergedStorage
from model.data.formats.per_image_storage import PerImageStorage, detect_per_image_labels
from model.data.formats.writer import OutputImage, PerImageWriter, StemsBySplit
from model.data.layout.naming import SPLITS
from model.data.limits import MAX_CLASSES, MAX_LABEL_BYTES, MAX_YOLO_LINE_LENGTH, MAX_YOLO_LINES
from model.data.text.encoding import (
    decode_text,
    get_encoding,
)
from model.data.text.sniffing import read_file_prefix
from model.data.text.splice import apply_splices, detect_newline
from model.data.types import ClassReference, Corners

# PyYAML is slow to import.
lazy from model.data.config.data_yaml import format_yaml_string

_ROW_SIGNATURE = re.compile(rb"\s*\d[\d.]*([ \t,;]+-?[\d.][\d.e-]*){4}")
_FIELD = re.compile(r'[^\s,;"]+')
_DECIMAL_COMMA_FIELD = re.compile(r'[^\s;"]+')
_NON_COMMA_DELIMITER = re.compile(r'\d"?[\s;]+"?-?\d')
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)")
# A box may extend past the image edge, but a larger value is in pixels.
_MAX_NORMALIZED_VALUE = 1.5
_EDGE_TOLERANCE = 0.01
_SAMPLED_ROWS_PER_FILE = 20


@dataclass(frozen=True)
class YoloCodec(LabelCodec):
    """Also reads polygon rows, and rows that end in keypoints, a score or a track id."""

    row_noun = "line"
    is_normalized = True

    keypoint_value_count: int = 0
    """The product of `kpt_shape`, if the dataset declares it."""
    template_row: str = ""
    """A row in the dataset's most common form, which the first row of a file copies."""
    has_polygons: bool = False
    has_track_ids: bool = False

    def adapt_to_dataset(self, samples: Sequence[bytes]) -> YoloCodec:
        rows_by_form: dict[str, list[str]] = {}
        has_track_ids = False
        for sample in samples:
            lines = sample.decode(errors="replace").split("\n")
            for row in lines[:_SAMPLED_ROWS_PER_FILE]:
                if (parsed_row := self.parse_row(row)) and parsed_row.xyxy:
                    values = _parse_numbers(row)[1:]
                    has_track_ids |= values[-1] > _MAX_NORMALIZED_VALUE and not _has_keypoints(values)
                    rows_by_form.setdefault("".join(self.get_extra_fields(row)), []).append(row)
        return replace(
            self,
            template_row=max(rows_by_form.values(), key=len, default=[""])[0],
            has_polygons="polygons" in rows_by_form,
            has_track_ids=has_track_ids,
        )

    def parse_document(self, content: bytes) -> ParsedDocument:
        text = decode_text(content)
        if max(text.count("\n"), text.count("\r")) > MAX_YOLO_LINES:
            raise ParseError(f"the file exceeds the limit of {MAX_YOLO_LINES:,} lines")
        prefix = "\ufeff" if text.startswith("\ufeff") else ""
        body = text[len(prefix) :]
        synthetic_newline = detect_newline(body) if body and body[-1] not in "\r\n" else ""
        rows = _LINE.findall(body + synthetic_newline)
        return ParsedDocument(
            prefix,
            rows,
            list(map(self.parse_row, rows)),
            encoding=get_encoding(content),
            synthetic_newline=synthetic_newline,
        )

    def parse_row(self, row: str) -> ParsedRow | None:
        if len(row) > MAX_YOLO_LINE_LENGTH:
            return create_invalid_row(f"the line exceeds the limit of {MAX_YOLO_LINE_LENGTH:,} characters")
        try:
            numbers = _parse_numbers(row)
        except ValueError:
            return create_invalid_row(f"expected a class id and numbers, got {row.strip()[:40]!r}")
        if not numbers:
            return None
        class_value, *values = numbers
        if len(values) < 4:
            return create_invalid_row(f"expected a class id and four numbers, got {len(numbers)} values")
        if not (class_value.is_integer() and 0 <= class_value < MAX_CLASSES):
            return create_invalid_row(f"{class_value:g} is not a class id from 0 to {MAX_CLASSES - 1:,}")
        class_id = int(class_value)
        if len(values) > 7 and not self.keypoint_value_count and _has_concatenated_rows(row, numbers):
            return create_invalid_row(
                "there appear to be several boxes on one line; put each on its own line"
            )
        polygon = self._get_polygon(row, values)
        coordinates = polygon or values[:4]
        if max(coordinates) > _MAX_NORMALIZED_VALUE:
            message = "the coordinates appear to be pixels; YOLO requires normalized values from 0 to 1"
            return create_invalid_row(message, class_id)
        if polygon:
            return create_polygon_row(class_id, polygon)
        x, y, width, height = coordinates
        if width < 0 or height < 0:
            return create_invalid_row("the box has a negative width or height", class_id)
        return create_box_row(class_id, x - width / 2, y - height / 2, x + width / 2, y + height / 2)

    def create_document(self, file: str, image_id: str, size: Size) -> bytes:
        return b""

    def create_row(self, document: ParsedDocument, class_key: ClassKey, xyxy: Corners, flags: int) -> str:
        rows = zip(document.rows, document.parsed_rows, strict=True)
        template_row = next((row for row, parsed in rows if parsed and parsed.xyxy), self.template_row)
        template_values = _parse_numbers(template_row)[1:]
        # Trainers reject a box row in a segmentation or OBB dataset.
        if self._get_polygon(template_row, template_values):
            x1, y1, x2, y2 = xyxy
            values = [x1, y1, x2, y1, x2, y2, x1, y2]
        else:
            values = _xyxy_to_cxcywh(xyxy)
        use_decimal_comma = _has_decimal_commas(template_row)
        fields = [str(class_key), *(_format_number(value, use_decimal_comma) for value in values)]
        if self.keypoint_value_count or _has_keypoints(template_values):
            fields += ["0"] * (self.keypoint_value_count or len(template_values) - 4)
        return " ".join(fields) + detect_newline(document.rows[0] if document.rows else "")

    def update_row_class(self, row: str, class_key: ClassKey) -> str:
        return apply_splices(row, [(*_find_fields(row)[0].span(), str(class_key))])

    def update_row_box(self, row: str, old_xyxy: Corners, new_xyxy: Corners) -> str:
        old_values = _parse_numbers(row)[1:]
        polygon = self._get_polygon(row, old_values)
        new_values = rescale_points(polygon, old_xyxy, new_xyxy) if polygon else _xyxy_to_cxcywh(new_xyxy)
        use_decimal_comma = _has_decimal_commas(row)
        splices = [
            (*field.span(), _format_number(new, use_decimal_comma))
            for field, old, new in zip(_find_fields(row)[1:], old_values, new_values, strict=False)
            if is_coordinate_changed(old, new)
        ]
        return apply_splices(row, splices)

    def get_extra_fields(self, row: str) -> list[str]:
        values = _parse_numbers(row)[1:]
        if len(values) == 4:
            return []
        if self._get_polygon(row, values):
            return ["polygons"]
        return ["keypoint sets" if len(values) > 6 or self.keypoint_value_count else "scores"]

    def _get_polygon(self, row: str, values: list[float]) -> list[float]:
        """Return the vertices as [x, y, x, y, ...], or [] for a box. `values` follow the class in `row`."""
        if len(values) < 6 or self.keypoint_value_count or _has_keypoints(values):
            return []
        if self._ends_in_track_id(row, values):
            values = values[:-1]
        elif len(values) == 6 and values[4].is_integer() and values[4] > _MAX_NORMALIZED_VALUE:
            # Some trackers write the id before the score.
            return []
        return values[: len(values) // 2 * 2] if len(values) >= 6 else []

    def _ends_in_track_id(self, row: str, values: list[float]) -> bool:
        if not values[-1].is_integer():
            return False
        if self.has_track_ids or not 0 <= values[-1] <= 1:
            return True
        # An id of 0 or 1 could also be the last coordinate of a triangle that touches the image's edge.
        is_integer_literal = _find_fields(row)[-1][0].isdecimal()
        return len(values) == 6 and is_integer_literal and not self.has_polygons and _is_inside_image(values)


class YoloWriter(PerImageWriter):
    """Writes the Ultralytics layout: `images/`, `labels/` and `data.yaml`."""

    codec = YoloCodec()
    requires_validation_split = True

    def get_label_file(self, image: OutputImage) -> str:
        return f"labels/{image.split_directory}{image.stem}.txt"

    def get_class_key(self, class_id: int, classes: Sequence[str]) -> ClassKey:
        return class_id

    def write_metadata(self, classes: Sequence[str], stems_by_split: StemsBySplit) -> None:
        lines = []
        if any(stems_by_split.keys() & SPLITS):
            # Ultralytics requires `train` and `val` to exist. An empty split never borrows another's images.
            for split in SPLITS:
                if split != "test" or split in stems_by_split:
                    self.prepare_path(f"images/{split}").mkdir(exist_ok=True)
                    lines.append(f"{split}: images/{split}")
        lines.append("names:" if classes else "names: []")
        lines += (f"  {class_id}: {format_yaml_string(name)}" for class_id, name in enumerate(classes))
        self.write_lines("data.yaml", lines)


def has_yolo_rows(path: Path) -> bool:
    """Return whether a file starts with a YOLO row, regardless of its name."""
    return bool(_ROW_SIGNATURE.match(read_file_prefix(path)))


def _accepts_file(path: Path) -> bool:
    is_text = path.name.lower().endswith((".txt", ".list")) or is_class_list(path.name)
    return has_config_suffix(path.name) or (is_text and has_yolo_rows(path))


def _detect_labels(label_format: LabelFormat, listing: DatasetListing, files: list[str]) -> FormatMatch:
    return detect_per_image_labels(
        label_format,
        listing,
        files,
        codec=YoloCodec(listing.keypoint_value_count),
        default_label_directory="labels",
        max_file_bytes=MAX_LABEL_BYTES,
        storage_type=MergedStorage if listing.class_files_by_scope else PerImageStorage,
    )


def _has_concatenated_rows(row: str, numbers: list[float]) -> bool:
    """Return whether `row` is several box rows whose newlines were replaced by spaces or deleted."""
    if len(numbers) % 5 == 0 and all(number.is_integer() for number in numbers[::5]):
        stride = 5
    elif len(numbers) % 4 == 1:
        # A deleted newline appends the next class id to the previous height.
        stride = 4
        fields = row.split()[1:]
        merged_fields = fields[3:-1:4]
        lengths = {
            len(field) for index, field in enumerate(fields) if index % 4 < 3 or index == len(fields) - 1
        }
        if len(lengths) > 1 or not merged_fields:
            return False
        # With six significant digits, a value below 0.1 is also longer than the others.
        if any(len(field) <= min(lengths) or field.startswith("0.0") for field in merged_fields):
            return False
    else:
        return False
    return all(_is_inside_image(numbers[start : start + 4]) for start in range(1, len(numbers), stride))


def _is_inside_image(values: list[float]) -> bool:
    """Return whether the first four `values`, as [cx, cy, w, h], are a box inside the image."""
    x, y, width, height = values[:4]
    return all(
        0 < size <= 2 * min(center, 1 - center) + _EDGE_TOLERANCE
        for center, size in ((x, width), (y, height))
    )


def _has_keypoints(values: list[float]) -> bool:
    """Return whether `values` are a box followed by (x, y, visibility) triples."""
    visibilities = values[6::3]
    if len(values) < 7 or len(values) % 3 != 1 or not set(visibilities) <= {0, 1, 2}:
        return False
    return 2 in visibilities or len(visibilities) > 3 or not any(values[4:])


def _has_decimal_commas(row: str) -> bool:
    """Return whether commas are decimal separators, which is so if another delimiter separates fields."""
    text = row.partition("#")[0]
    return "," in text and bool(_NON_COMMA_DELIMITER.search(text))


def _find_fields(row: str) -> list[re.Match[str]]:
    pattern = _DECIMAL_COMMA_FIELD if _has_decimal_commas(row) else _FIELD
    return list(pattern.finditer(row.partition("#")[0]))


def _parse_numbers(row: str) -> list[float]:
    try:
        return list(map(float, row.split()))
    except ValueError:
        return [float(field[0].replace(",", ".")) for field in _find_fields(row)]


def _xyxy_to_cxcywh(xyxy: Corners) -> list[float]:
    x1, y1, x2, y2 = xyxy
    return [(x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1]


def _format_number(value: float, use_decimal_comma: bool) -> str:
    text = f"{value:.6f}"
    return text.replace(".", ",") if use_decimal_comma else text


FORMAT = LabelFormat(
    name="yolo",
    title="YOLO",
    suffix=".txt",
    class_reference=ClassReference.INDEX,
    # YOLO files beside another per-image format were usually generated from it.
    priority=20,
    accepts_file=_accepts_file,
    has_signature=has_yolo_rows,
    detect=_detect_labels,
    create_writer=YoloWriter,
)
