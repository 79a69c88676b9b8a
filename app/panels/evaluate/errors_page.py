"""The Errors page: counts by match type, and a gallery of examples."""

from collections.abc import Callable
from functools import partial
from pathlib import PurePosixPath

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QGridLayout

from app.panels.evaluate.match_overlay import get_match_color
from app.panels.evaluate.pages import ResultPage
from app.panels.evaluate.result_filter import ConfusionCell, GalleryMode, GalleryQuery, ResultFilter
from app.state.evaluation import EvaluationResult
from app.state.workspace import Workspace
from app.text_format import format_count
from app.widgets.controls import ElidedLabel, create_push_button, create_vbox
from app.widgets.gallery import Gallery, GalleryTile
from app.workers.crop_loader import create_crop_loader
from model.data.dataset import Dataset
from model.evaluation.comparison import find_disagreements
from model.evaluation.error_analysis import BACKGROUND_CLASS, MAX_EXAMPLES, ErrorAnalysis
from model.evaluation.matching import MatchType

_MATCH_TYPE_TOOLTIPS = {
    MatchType.WRONG_CLASS: "Labels predicted only as another class, as in the confusion matrix",
    MatchType.LOCALIZATION_ERROR: "Predictions that overlap a label of their class, below the IoU threshold",
    MatchType.DUPLICATE: "Further predictions of an already predicted label, in any class",
    MatchType.FALSE_POSITIVE: "Predictions with no label. Confident ones often show a missing label",
    MatchType.FALSE_NEGATIVE: "Labels that no prediction matches",
    MatchType.TRUE_POSITIVE: "Predictions that match a label",
}
_COLUMN_COUNT = 2


class ErrorsPage(ResultPage):
    """Shows the examples that the `ResultFilter` selects. Activating a tile reveals it on the canvas."""

    def __init__(self, workspace: Workspace, result_filter: ResultFilter) -> None:
        super().__init__()
        self._workspace = workspace
        self._filter = result_filter
        self._reveal_tile: Callable[[int], None] | None = None
        self.buttons = {
            match_type: create_push_button("", partial(self._toggle_query, match_type), tooltip, "chip")
            for match_type, tooltip in _MATCH_TYPE_TOOLTIPS.items()
        }
        self.disagreements_button = create_push_button(
            "Images where the two models disagree",
            partial(self._toggle_query, GalleryMode.DISAGREEMENTS),
            "Compare their counts of errors, image by image",
            "chip",
        )
        grid = QGridLayout()
        grid.setSpacing(4)
        for index, button in enumerate([*self.buttons.values(), self.disagreements_button]):
            button.setCheckable(True)
            button.setMinimumWidth(1)
            span = _COLUMN_COUNT if button is self.disagreements_button else 1
            grid.addWidget(button, *divmod(index, _COLUMN_COUNT), 1, span)
            grid.setColumnStretch(index % _COLUMN_COUNT, 1)
        self.heading = ElidedLabel(muted=True)
        self.gallery = Gallery(create_crop_loader, "Errors")
        self.gallery.tile_activated.connect(lambda index: self._reveal_tile and self._reveal_tile(index))
        result_filter.changed.connect(self.gallery.reset_position)
        workspace.closing.connect(self.gallery.close_loader)
        self.setLayout(create_vbox(grid, self.heading, self.gallery))

    def show_result(self, result: EvaluationResult) -> None:
        dataset = self._workspace.session.dataset
        result_filter = self._filter
        analysis = result.error_analysis
        assert dataset is not None
        counts = (
            analysis.counts.sum(axis=0)
            if result_filter.class_id is None
            else analysis.counts[result_filter.class_id]
        )
        for match_type, button in self.buttons.items():
            button.setText(f"{match_type.title}  {_abbreviate_count(counts[match_type])}")
            button.setChecked(result_filter.query is match_type)
        is_comparing = len(result.evaluations) > 1
        self.disagreements_button.setVisible(is_comparing)
        self.disagreements_button.setChecked(result_filter.query is GalleryMode.DISAGREEMENTS)
        if is_comparing and result_filter.query is GalleryMode.DISAGREEMENTS:
            self._show_disagreements(dataset, result)
        else:
            self._show_examples(dataset, result)

    def _toggle_query(self, query: GalleryQuery) -> None:
        class_id = None if query is GalleryMode.DISAGREEMENTS else self._filter.class_id
        self._filter.open_gallery(GalleryMode.ALL_ERRORS if self._filter.query is query else query, class_id)

    def _show_examples(self, dataset: Dataset, result: EvaluationResult) -> None:
        query = self._filter.query
        classes = result.primary_evaluation.classes
        image_ids = result.primary_evaluation.subset.image_ids
        if isinstance(query, ConfusionCell):
            examples = result.error_analysis.get_examples_in_cell(query.actual, query.predicted)
            names = (
                "background" if class_id == BACKGROUND_CLASS else classes[class_id]
                for class_id in (query.actual, query.predicted)
            )
            title = " predicted as ".join(names)
        else:
            match_type = query if isinstance(query, MatchType) else None
            examples = result.error_analysis.get_examples_by_type(match_type, self._filter.class_id)
            title = "All errors" if match_type is None else match_type.title
        count_text = (
            format_count(len(examples), "box", "boxes")
            if len(examples) < MAX_EXAMPLES
            else "the most confident"
        )
        self.heading.setText(
            f"{title}: {count_text} at confidence {result.error_analysis.score_threshold:.2f}"
        )

        def create_tile(index: int) -> GalleryTile:
            image_id = image_ids[examples.batch.image_indices[index]]
            match_type = MatchType(examples.match_types[index])
            label = result.error_analysis.find_related_label(examples, index)
            coordinates = np.append(label.xyxy, examples.batch.boxes.xyxy[index]).tolist()
            # As on the canvas, labels are solid and predictions dashed.
            example_pen = (
                get_match_color(match_type),
                Qt.PenStyle.SolidLine if match_type is MatchType.FALSE_NEGATIVE else Qt.PenStyle.DashLine,
            )
            pens = (*[("white", Qt.PenStyle.SolidLine)] * len(label), example_pen)
            note = PurePosixPath(image_id).name if isinstance(query, MatchType) else match_type.title
            if len(label) and label.class_ids[0] != examples.batch.boxes.class_ids[index]:
                note = f"label: {classes[label.class_ids[0]]}"
            return GalleryTile(
                (dataset.get_image_path(image_id), tuple(coordinates)),
                examples.format_caption(index, classes),
                note,
                pens,
            )

        self._reveal_tile = lambda index: self._workspace.reveal_box(
            image_ids[examples.batch.image_indices[index]], int(examples.batch.boxes.ids[index])
        )
        self.gallery.set_tiles(len(examples), create_tile)

    def _show_disagreements(self, dataset: Dataset, result: EvaluationResult) -> None:
        analysis = result.error_analysis
        image_ids = result.primary_evaluation.subset.image_ids
        other_analysis = ErrorAnalysis(
            result.evaluations[1].metrics, analysis.score_threshold, analysis.rule_index
        )
        disagreements = find_disagreements(analysis, other_analysis)
        count_text = format_count(len(disagreements.image_indices), "image")
        self.heading.setText(f"{count_text} at confidence {analysis.score_threshold:.2f}")

        def create_tile(index: int) -> GalleryTile:
            crop_request = (dataset.get_image_path(image_ids[disagreements.image_indices[index]]), ())
            title = format_count(disagreements.first_error_counts[index], "error")
            return GalleryTile(
                crop_request, title, f"other model: {disagreements.second_error_counts[index]:,}"
            )

        self._reveal_tile = lambda index: self._workspace.reveal_box(
            image_ids[disagreements.image_indices[index]]
        )
        self.gallery.set_tiles(len(disagreements.image_indices), create_tile)


def _abbreviate_count(count: int) -> str:
    if count < 1000:
        return str(count)
    return f"{count / 1000:.1f}k" if count < 10_000 else f"{count / 1000:.0f}k"
