"""The boxes on the canvas, as one table: labels first, then predictions."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from model.boxes import CROWD, DIFFICULT, Boxes
from model.review.object_predictions import ObjectPredictions


class BoxSource(IntEnum):
    """Where a box in the scene comes from."""

    LABEL = 0
    MODEL = 1
    PROPAGATION = 2


@dataclass(frozen=True)
class BoxHighlight:
    """A status shown in a box's caption, and a color that overrides its class color."""

    text: str
    color: str
    shows_score: bool = True


@dataclass(frozen=True)
class ReviewOverlay:
    """Predictions that replace the live ones, with highlights for them and for the labels."""

    predictions: Boxes
    """With the dataset's class ids. Box ids are below `NO_ID`, so that they never collide with label ids."""
    highlights: Mapping[int, BoxHighlight]
    """By box id."""


@dataclass(frozen=True, eq=False)
class Scene:
    """An immutable snapshot of the boxes to draw. Box ids are unique; `sources` gives their kinds."""

    boxes: Boxes = field(default_factory=Boxes.from_arrays)
    sources: NDArray[np.int8] = field(default_factory=lambda: np.zeros(0, np.int8))
    """One `BoxSource` per box."""
    class_names: Sequence[str] = ()
    """The dataset's classes, then those that only the model has."""
    class_colors: Sequence[str] = ()
    class_conflicts: Mapping[int, int] = field(default_factory=dict)
    """From a prediction's id to the id of the label that gives the same object another class."""
    matched_scores: Mapping[int, float] = field(default_factory=dict)
    """From a label's id to the score of the prediction that matches it."""
    highlights: Mapping[int, BoxHighlight] = field(default_factory=dict)
    object_predictions: ObjectPredictions = field(default_factory=ObjectPredictions)
    """Each object's predictions, of which `boxes` has at most one."""
    hidden_foreign_count: int = 0
    """The number of predictions that are hidden because the dataset does not have their class."""

    @property
    def is_prediction(self) -> NDArray[np.bool_]:
        """The mask of boxes that are not labels: model predictions and propagated boxes."""
        mask: NDArray[np.bool_] = self.sources != BoxSource.LABEL
        return mask

    def get_id_mask(self, ids: Iterable[int]) -> NDArray[np.bool_]:
        return np.isin(self.boxes.ids, np.fromiter(ids, np.int64))

    def get_rows(self, ids: Iterable[int]) -> NDArray[np.intp]:
        return np.flatnonzero(self.get_id_mask(ids))

    def get_labels(self, ids: Iterable[int]) -> Boxes:
        """Return the labels among `ids`, in scene order."""
        return self.boxes[self.get_id_mask(ids) & ~self.is_prediction]

    def get_predictions(self, ids: Iterable[int]) -> Boxes:
        """Return the predictions among `ids`, in scene order."""
        return self.boxes[self.get_id_mask(ids) & self.is_prediction]

    def get_runner_up(self, row: int) -> Boxes:
        """Return the next prediction, if any, that gives the object of a box another class."""
        return self.object_predictions.get_runner_up(self.boxes[[row]])

    def get_class_name(self, row: int) -> str:
        return self.class_names[int(self.boxes.class_ids[row])]

    def get_color(self, row: int) -> str:
        highlight = self.highlights.get(int(self.boxes.ids[row]))
        return highlight.color if highlight else self.class_colors[self.boxes.class_ids[row]]

    def get_status_text(self, row: int) -> str:
        """Return the box's special status as text, so that no information depends on color alone."""
        box_id = int(self.boxes.ids[row])
        if box_id in self.highlights:
            return self.highlights[box_id].text
        if box_id in self.class_conflicts:
            return "≠ label"
        if int(self.sources[row]) == BoxSource.PROPAGATION:
            return "propagated"
        flags = self.boxes.flags[row]
        if flags & CROWD:
            return "crowd"
        return "difficult" if flags & DIFFICULT else ""

    def get_caption(self, row: int) -> str:
        """Return the class name, followed by a prediction's score and the status text."""
        caption = self.get_class_name(row)
        highlight = self.highlights.get(int(self.boxes.ids[row]))
        if int(self.sources[row]) != BoxSource.LABEL and (highlight is None or highlight.shows_score):
            caption += f" {self.boxes.scores[row]:.2f}"
        if status := self.get_status_text(row):
            caption += f" · {status}"
        return caption
