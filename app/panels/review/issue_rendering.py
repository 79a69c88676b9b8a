"""Rendering of a label issue, with the existing label solid and the suggested box dashed."""

from PySide6.QtCore import Qt

from app.state.display.scene import BoxHighlight, ReviewOverlay
from app.state.review.audit import PROPOSAL_ID
from app.widgets.gallery import GalleryTile
from model.boxes import Boxes
from model.data.dataset import Dataset
from model.review.label_issues import LabelIssue, LabelIssueType, NamedBox, format_probability

ISSUE_TITLES = {
    LabelIssueType.MISSING_LABEL: "Missing label",
    LabelIssueType.WRONG_CLASS: "Wrong class",
    LabelIssueType.LOCALIZATION_ERROR: "Localization error",
    LabelIssueType.EXTRA_LABEL: "Extra label",
    LabelIssueType.DUPLICATE: "Duplicate",
}
_LABEL_COLOR = "#ff8078"
_SUGGESTION_COLOR = "#5fe08c"


def create_issue_tile(issue: LabelIssue, dataset: Dataset) -> GalleryTile:
    """Return the gallery tile for `issue`."""
    solid = Qt.PenStyle.SolidLine
    dashed = Qt.PenStyle.DashLine
    outlines = [
        (issue.duplicate_of, "white", solid),
        (issue.label, _LABEL_COLOR, solid),
        (_get_suggested_box(issue), _SUGGESTION_COLOR, dashed),
    ]
    coordinates = tuple(coordinate for box, *_ in outlines if box for coordinate in box.xyxy)
    pens = tuple((color, style) for box, color, style in outlines if box)
    note = f"{format_probability(issue.probability)} · {issue.box.name}"
    if issue.suggestion and issue.issue_type is LabelIssueType.WRONG_CLASS:
        note += f" → {issue.suggestion.name}"
    return GalleryTile(
        (dataset.get_image_path(issue.image), coordinates), ISSUE_TITLES[issue.issue_type], note, pens
    )


def build_issue_overlay(issue: LabelIssue, dataset: Dataset) -> ReviewOverlay:
    """Return the canvas overlay for `issue`."""
    caption = f"{ISSUE_TITLES[issue.issue_type].lower()}?"
    if issue.suggestion and issue.issue_type is LabelIssueType.WRONG_CLASS:
        caption = f"should be {issue.suggestion.name}?"
    highlights = {issue.label_id: BoxHighlight(caption, _LABEL_COLOR)}
    suggested_boxes = Boxes.from_arrays()
    if (box := _get_suggested_box(issue)) and box.name in dataset.classes:
        suggested_boxes = Boxes.from_arrays(
            box.xyxy, dataset.classes.index(box.name), issue.probability, ids=PROPOSAL_ID
        )
        # The issue's probability would read as the model's confidence.
        highlights[PROPOSAL_ID] = BoxHighlight(
            "better fit" if issue.label else caption, _SUGGESTION_COLOR, shows_score=False
        )
    return ReviewOverlay(suggested_boxes, highlights)


def _get_suggested_box(issue: LabelIssue) -> NamedBox | None:
    """Return the suggestion, unless it changes only the class and so coincides with the label."""
    return None if issue.issue_type is LabelIssueType.WRONG_CLASS else issue.suggestion
