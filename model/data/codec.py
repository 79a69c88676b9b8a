"""The interface that parses one image's labels into rows, so that an edit rewrites only its own row."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from model.boxes import Size
from model.data.types import Corners

type ClassKey = int | str
"""A row's class: an index into the class list, or a name."""

_MAX_COORDINATE_SUM = 1e9
_MAX_REPORTED_ROWS = 20
_INVALID_COORDINATE_MESSAGE = "a coordinate is NaN, infinite or out of range"


class ParseError(ValueError):
    """Invalid file content. The caller, which knows the path, turns it into a `FileError` or a `Problem`."""


class ParsedRow(NamedTuple):
    """A box in the file's own coordinates, or `xyxy=None` and an error message."""

    class_key: ClassKey | None
    xyxy: Corners | None
    flags: int = 0
    error_message: str = ""
    is_parsed: bool = True
    """False if the row may describe an object that could not be loaded."""


@dataclass(frozen=True)
class ParsedDocument:
    """One image's labels, split losslessly: the text is `prefix + separator.join(rows) + suffix`."""

    prefix: str
    rows: list[str]
    parsed_rows: list[ParsedRow | None]
    """One entry per row; None for blank lines, comments and other text that is not an object."""
    suffix: str = ""
    separator: str = ""
    declared_size: Size | None = None
    """The image size that the file states, if any."""
    declared_name: str = ""
    """The name or path of the image that the file states, if any."""
    encoding: str = "utf-8"
    synthetic_newline: str = ""
    """A newline that was appended to the last row and is not in the file."""

    def to_bytes(self) -> bytes:
        """Serialize the document in its original encoding."""
        body = self.separator.join(self.rows).removesuffix(self.synthetic_newline)
        # Only XML declares an encoding that lacks characters.
        errors = "surrogateescape" if self.encoding == "utf-8" else "xmlcharrefreplace"
        return (self.prefix + body + self.suffix).encode(self.encoding, errors)


class LabelCodec(ABC):
    """Parses and edits the documents of one label format. Boxes are in the file's own coordinates."""

    row_noun: str
    """The word for a row in messages, such as "line"."""
    is_normalized = False
    """Whether coordinates are fractions of the image size instead of pixels."""

    @abstractmethod
    def parse_document(self, content: bytes) -> ParsedDocument:
        """Split `content` into parsed rows. Raise `ParseError` if the document as a whole is invalid."""

    @abstractmethod
    def parse_row(self, row: str) -> ParsedRow | None:
        """Parse one row. Return None if it describes no object."""

    @abstractmethod
    def create_document(self, file: str, image_id: str, size: Size) -> bytes:
        """Return the content of label file `file` for an image with no objects."""

    @abstractmethod
    def create_row(self, document: ParsedDocument, class_key: ClassKey, xyxy: Corners, flags: int) -> str:
        """Return a row for a new box, formatted like the existing rows of `document`."""

    @abstractmethod
    def update_row_class(self, row: str, class_key: ClassKey) -> str:
        """Return `row` with its class replaced and all other text unchanged."""

    @abstractmethod
    def update_row_box(self, row: str, old_xyxy: Corners, new_xyxy: Corners) -> str:
        """Return `row` with its box moved to `new_xyxy` and all other text unchanged."""

    def adapt_to_dataset(self, samples: Sequence[bytes]) -> LabelCodec:
        """Return the codec for a dataset in which `samples` are the starts of some non-empty label files."""
        return self

    def adapt_to_document(self, document: ParsedDocument) -> LabelCodec:
        """Return the codec that parses and edits single rows by the conventions of `document`."""
        return self

    def get_extra_fields(self, row: str) -> list[str]:
        """Return plural nouns for the data in `row` other than a box and a class, such as "polygons"."""
        return []

    def get_row_number(self, document: ParsedDocument, row_index: int) -> int:
        """Return the 1-based number that identifies a row in messages."""
        return row_index + 1

    def format_row_errors(self, document: ParsedDocument, errors: dict[int, str]) -> list[str]:
        """Format `errors`, keyed by row index, as messages. Errors after the first few are only counted."""
        if not errors:
            return []
        errors = {index: message for index, message in errors.items() if message}
        messages = [
            f"{self.row_noun} {self.get_row_number(document, index)}: {errors[index]}"
            for index in sorted(errors)[:_MAX_REPORTED_ROWS]
        ]
        if omitted_count := len(errors) - len(messages):
            messages.append(f"{omitted_count:,} more {self.row_noun}s have problems")
        return messages


def create_invalid_row(error_message: str, class_key: ClassKey | None = None) -> ParsedRow:
    """Return the result for a row that could not be parsed."""
    return ParsedRow(class_key, None, 0, error_message, is_parsed=False)


def create_keypoint_row(class_key: ClassKey) -> ParsedRow:
    """Return the result for keypoints with no box, which are kept in the file and are not a problem."""
    return ParsedRow(class_key, None)


def create_box_row(
    class_key: ClassKey, x1: float, y1: float, x2: float, y2: float, flags: int = 0
) -> ParsedRow:
    """Return the result for a box with two opposite corners, given in either order."""
    # The negated comparison also rejects NaN.
    if not abs(x1) + abs(y1) + abs(x2) + abs(y2) < _MAX_COORDINATE_SUM:
        return create_invalid_row(_INVALID_COORDINATE_MESSAGE, class_key)
    if x1 == x2 or y1 == y2:
        return ParsedRow(class_key, None, 0, "the box has no area")
    if x1 > x2:
        x1, x2 = x2, x1
    if y1 > y2:
        y1, y2 = y2, y1
    return ParsedRow(class_key, (x1, y1, x2, y2), flags)


def create_polygon_row(class_key: ClassKey, coordinates: list[float], flags: int = 0) -> ParsedRow:
    """Return the result for the bounding box of a polygon given as [x, y, x, y, ...]."""
    if not math.isfinite(sum(coordinates)):
        return create_invalid_row(_INVALID_COORDINATE_MESSAGE, class_key)
    xs, ys = coordinates[::2], coordinates[1::2]
    return create_box_row(class_key, min(xs), min(ys), max(xs), max(ys), flags)


def rescale_points(coordinates: list[float], old_xyxy: Corners, new_xyxy: Corners) -> list[float]:
    """Apply the scale and translation that map `old_xyxy` to `new_xyxy` to points [x, y, x, y, ...]."""
    scales = [
        (new_xyxy[axis + 2] - new_xyxy[axis]) / (old_xyxy[axis + 2] - old_xyxy[axis]) for axis in (0, 1)
    ]
    return [
        new_xyxy[index % 2] + (value - old_xyxy[index % 2]) * scales[index % 2]
        for index, value in enumerate(coordinates)
    ]


def is_coordinate_changed(old: float, new: float) -> bool:
    """Return whether two coordinates differ by more than floating-point error."""
    return abs(old - new) > 1e-9
