"""A likely label error, and the operations that fix or dismiss it."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from model.boxes import NO_ID, Boxes, elementwise_iou
from model.data.dataset import Dataset
from model.data.editing.editor import DatasetEditor
from model.data.types import Corners
from model.errors import BoxwrightError
from model.iou_thresholds import SAME_BOX_IOU

LIKELY_ISSUE_PROBABILITY = 0.5
"""By default, only issues that are more likely real than not are listed."""


class LabelIssueType(StrEnum):
    """The values are stored in dismissals and printed by `audit --json`, so they must not change."""

    MISSING_LABEL = "missing"
    WRONG_CLASS = "wrong-class"
    LOCALIZATION_ERROR = "loose"
    EXTRA_LABEL = "spurious"
    DUPLICATE = "duplicate"


class NamedBox(NamedTuple):
    """A class name and a box in image pixels."""

    name: str
    xyxy: Corners


class StaleLabelsError(BoxwrightError):
    """An image's labels have changed since a result was computed from them."""

    def __init__(self, image_id: str) -> None:
        super().__init__(f"The labels of {image_id} have changed in the meantime; check them again.")


@dataclass(frozen=True, slots=True)
class LabelIssue:
    """A likely label error. Two issues are equal if they suggest the same change to the same label."""

    image: str
    issue_type: LabelIssueType
    probability: float = field(compare=False)
    """The estimated probability that the issue is a real error."""
    label: NamedBox | None
    """The label when it was audited; None for a missing label."""
    label_id: int
    suggestion: NamedBox | None
    """The corrected label; None if the label should be deleted."""
    duplicate_of: NamedBox | None = None

    @property
    def is_likely(self) -> bool:
        return self.probability >= LIKELY_ISSUE_PROBABILITY

    @property
    def box(self) -> NamedBox:
        """The label or, for a missing label, the suggestion."""
        box = self.label or self.suggestion
        assert box is not None
        return box

    @property
    def fix_description(self) -> str:
        if self.suggestion is None:
            return f"Delete {'duplicate' if self.duplicate_of else 'this'} {self.box.name}"
        if self.label is None:
            return f"Add {self.suggestion.name}"
        if self.issue_type is LabelIssueType.LOCALIZATION_ERROR:
            return f"Refit {self.label.name}"
        return f"Change {self.label.name} to {self.suggestion.name}"


def fix_issue(dataset: Dataset, editor: DatasetEditor, issue: LabelIssue) -> None:
    """Apply the issue's suggestion. Raises `StaleLabelsError` if the labels involved have changed."""
    boxes = dataset.get_labels(issue.image).boxes
    classes = dataset.classes
    is_target = boxes.ids == issue.label_id
    targets = [get_named_box(boxes, index, classes) for index in np.flatnonzero(is_target).tolist()]
    others = [get_named_box(boxes, index, classes) for index in np.flatnonzero(~is_target).tolist()]
    if (
        targets != ([issue.label] if issue.label else [])
        or (issue.duplicate_of and issue.duplicate_of not in others)
        or (issue.suggestion and (issue.suggestion.name not in classes or issue.suggestion in others))
    ):
        raise StaleLabelsError(issue.image)
    target_index = int(is_target.argmax()) if issue.label else len(boxes)
    parts = [boxes[:target_index], boxes[target_index + 1 :]]
    if issue.suggestion:
        class_id = classes.index(issue.suggestion.name)
        box_id = issue.label_id if issue.label else NO_ID
        parts.insert(1, Boxes.from_arrays(issue.suggestion.xyxy, class_id, ids=box_id))
    editor.set_boxes(issue.image, Boxes.concatenate(parts), issue.fix_description)


def dismiss_issue(editor: DatasetEditor, issue: LabelIssue) -> None:
    """Record that the issue is not an error, so that later audits omit it."""
    editor.dismiss_prediction(issue.image, _get_dismissal_name(issue), issue.box.xyxy)


def is_issue_dismissed(dataset: Dataset, issue: LabelIssue) -> bool:
    """Return whether the issue was dismissed, allowing for the shifted box of a retrained model."""
    dismissal_name = _get_dismissal_name(issue)
    dismissals = dataset.get_dismissed_predictions(issue.image)
    dismissed_xyxy = [xyxy for name, xyxy in dismissals if name == dismissal_name]
    if not dismissed_xyxy:
        return False
    return bool(elementwise_iou(np.array(dismissed_xyxy), np.array(issue.box.xyxy)).max() >= SAME_BOX_IOU)


def format_probability(probability: float) -> str:
    """Return a percentage of at most 99, because an estimate is never certain."""
    return f"{min(probability, 0.99):.0%}"


def get_named_box(boxes: Boxes, index: int, classes: tuple[str, ...]) -> NamedBox:
    return NamedBox(classes[boxes.class_ids[index]], tuple(boxes.xyxy[index].tolist()))


def _get_dismissal_name(issue: LabelIssue) -> str:
    """Return the class name under which the dismissal is stored.

    Dismissing a missing label dismisses its prediction. Other types use a name that matches no class.
    """
    return issue.box.name if issue.label is None else f"{issue.issue_type}?\n{issue.box.name}"
