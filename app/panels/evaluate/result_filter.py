"""The class filter and gallery query that the Evaluate panel's pages share."""

from dataclasses import dataclass
from enum import Enum, auto

from PySide6.QtCore import QObject, Signal

from model.evaluation.matching import MatchType


@dataclass(frozen=True)
class ConfusionCell:
    """A cell of the confusion matrix, as class ids."""

    actual: int
    predicted: int


class GalleryMode(Enum):
    """Gallery contents that no single match type or matrix cell selects."""

    ALL_ERRORS = auto()
    DISAGREEMENTS = auto()


type GalleryQuery = MatchType | ConfusionCell | GalleryMode
"""Selects the tiles of the error gallery."""


class ResultFilter(QObject):
    """The selected class (None for all) and gallery query."""

    changed = Signal()
    gallery_requested = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.class_id: int | None = None
        self.query: GalleryQuery = GalleryMode.ALL_ERRORS

    def reset(self) -> None:
        self.class_id = None
        self.query = GalleryMode.ALL_ERRORS
        self.changed.emit()

    def set_class(self, class_id: int | None) -> None:
        self.class_id = class_id
        if not isinstance(self.query, MatchType):
            self.query = GalleryMode.ALL_ERRORS
        self.changed.emit()

    def open_gallery(self, query: GalleryQuery, class_id: int | None) -> None:
        """Set the filter, and ask the panel to switch to the error gallery."""
        self.query = query
        self.class_id = class_id
        self.gallery_requested.emit()
        self.changed.emit()
