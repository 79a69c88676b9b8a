"""Value types shared by every layer of `model.data`."""

from dataclasses import dataclass
from enum import Enum, StrEnum, auto
from typing import NamedTuple

from model.boxes import Boxes, Size

type Corners = tuple[float, float, float, float]
"""One box as (x1, y1, x2, y2)."""


class ClassReference(Enum):
    """How the rows of a label format refer to their class."""

    INDEX = auto()
    """By index in the class list, as in YOLO."""
    NAME = auto()
    """By name, as in VOC and LabelMe. Renaming a class rewrites its rows."""
    CATEGORY_ID = auto()
    """By an id that the label file itself maps to a name, as in COCO."""


class LabelState(StrEnum):
    """The state of an image's labels. The values are stored in the sidecar and printed by `--json`."""

    LABELED = "labelled"
    UNLABELED = "unlabelled"
    EMPTY = "empty"
    """A background image: it is known to contain no objects."""
    UNREADABLE = "unreadable"


MODEL_LABELED = "model-labelled"
"""The state of an auto-labeled image that has not been reviewed since."""


def _get_exclusion_reason(state: LabelState, is_model_labeled: bool) -> str | None:
    if is_model_labeled:
        return MODEL_LABELED
    return None if state in (LabelState.LABELED, LabelState.EMPTY) else state.value


@dataclass(frozen=True)
class ImageLabels:
    """The boxes and label state of one image."""

    size: Size
    boxes: Boxes
    """In pixels, clipped to the image, with positive area. Ids are unique and survive edits and undo."""
    state: LabelState
    is_reviewed: bool
    is_model_labeled: bool = False

    @property
    def exclusion_reason(self) -> str | None:
        """Why the labels are not ground truth for training and evaluation, or None if they are."""
        return _get_exclusion_reason(self.state, self.is_model_labeled)


@dataclass(frozen=True, slots=True)
class ImageSummary:
    """`ImageLabels` without coordinates, small enough to keep in memory for every image."""

    state: LabelState
    class_ids: tuple[int, ...]
    """One entry per box."""
    is_reviewed: bool
    is_model_labeled: bool = False

    @property
    def exclusion_reason(self) -> str | None:
        """Why the labels are not ground truth for training and evaluation, or None if they are."""
        return _get_exclusion_reason(self.state, self.is_model_labeled)


@dataclass(frozen=True)
class Problem:
    """A non-fatal error in one of a dataset's files. `file` is relative to the dataset root."""

    file: str
    message: str
    image_id: str | None = None


class CocoIds(NamedTuple):
    """The ids in one COCO file, with their original JSON types."""

    images: dict[str, int | str]
    """COCO id by relative image path."""
    categories: dict[int | str, str]
    """Class name by category id."""


class DocumentKey(NamedTuple):
    """The location of a document: one image's labels or one class list, which is the unit of saving."""

    file: str
    """Relative to the dataset root."""
    part: str = ""
    """The document within a multi-image file: an image's relative path, or `CATEGORIES_KEY`."""


CATEGORIES_KEY = "/categories"

type Documents = dict[DocumentKey, bytes | None]
"""Content by key. None means that the document does not exist."""

type MarkKey = tuple[str, str]
"""(kind, image id or class name). A mark is metadata that no label format can store."""
type Marks = dict[MarkKey, str | None]

# The kinds of mark. These strings are stored in the sidecar database.
REVIEWED_MARK = "reviewed"
"""`MODEL_LABELED` if the review turned auto-labels into ground truth, otherwise "1"."""
STATE_MARK = "state"
"""The `LabelState` that the user gave to a document with no boxes, or `MODEL_LABELED`."""
DISMISSED_MARK = "dismissed"
"""The predictions that the user rejected in an image."""
COLOR_MARK = "colour"
ORIGIN_MARK = "origin"
"""The current class name of each row that an image had before its first edit."""
MODEL_ORIGIN_MARK = "model-origin"
"""The image was auto-labeled before its first edit, which can happen in a converted dataset."""
JOURNAL_CLASS_NAMES_KEY = ("meaning", "")
"""The mark that stores the class list which the journal's YOLO rows index."""


def to_ui_spelling(text: str) -> str:
    """Respell the label states in `text`, whose stored values are fixed by released formats."""
    return text.replace("labelled", "labeled")
