"""What the readers of prediction files share: their result, limits and errors."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from model.boxes import Boxes
from model.errors import FileError
from model.evaluation.coco.ids import CocoId
from model.files import read_bytes

MAX_FILE_BYTES = 500_000_000
MAX_BOXES_PER_IMAGE = 20_000


@dataclass(frozen=True, eq=False, kw_only=True)
class PredictionRecords:
    """A file's boxes, assigned to the dataset's images but not yet to class names."""

    boxes: Mapping[str, Boxes]
    """By image id, in pixels, with class ids that index `categories`."""
    categories: Sequence[CocoId]
    """The distinct category ids or class names in the file."""
    unmatched_names: Sequence[str] = ()
    """The file's images that are not in the dataset."""
    class_names: Sequence[str] | None = None
    """The detector's classes, if they are stored with the predictions."""
    dataset_categories: Mapping[CocoId, str] | None = None
    """The categories of the COCO annotation file that the results refer to."""
    default_numbering: str | None = None
    """The numbering that the format prescribes, if any."""


class AmbiguousSplitError(FileError):
    """Predictions that fit several splits of the dataset."""

    def __init__(self, path: Path, cause: str) -> None:
        super().__init__(path, cause, cli_hint="select one with --split")


class CategoryIdError(FileError):
    """Category ids that need one of `numberings`, or the detector's class names, to be interpreted."""

    def __init__(self, path: Path, cause: str, numberings: Sequence[str] = ()) -> None:
        options = [f"--category-ids {numbering}" for numbering in numberings]
        options.append("a file of the detector's class names, one per line, with --names")
        super().__init__(path, cause, cli_hint=f"pass {' or '.join(options)}")
        self.numberings = numberings


def read_text(path: Path, max_bytes: int) -> str:
    """Read a file in the Unicode encoding that its first bytes indicate."""
    content = read_bytes(path, max_bytes)
    try:
        return content.decode(json.detect_encoding(content))
    except UnicodeDecodeError:
        raise FileError(path, "this is not UTF-8 or UTF-16 text") from None


def check_box_count(path: Path, image_name: str, box_count: int) -> None:
    """Raise `FileError` if one image has more than `MAX_BOXES_PER_IMAGE` boxes."""
    if box_count > MAX_BOXES_PER_IMAGE:
        cause = f"{image_name} has {box_count:,} boxes, over the limit of {MAX_BOXES_PER_IMAGE:,}"
        raise FileError(path, cause)
