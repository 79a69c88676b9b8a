"""The Evaluate panel's pages of metrics: curves, per-class table, confusion matrix and summary."""

from collections.abc import Callable
from dataclasses import replace

from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QWidget

from app.panels.evaluate.confusion_matrix_chart import ConfusionMatrixChart
from app.panels.evaluate.line_chart import LineChart
from app.panels.evaluate.result_filter import ConfusionCell, GalleryMode, ResultFilter
from app.panels.evaluate.table_view import TableView
from app.state.detection.controller import DetectionController
from app.state.evaluation import EvaluationController, EvaluationResult
from app.widgets.controls import (
    ElidedLabel,
    create_hbox,
    create_label,
    create_push_button,
    create_segmented_control,
    create_vbox,
)
from model.evaluation.comparison import get_unique_names
from model.evaluation.matching import VOC_RULE_INDEX, MatchType
from model.evaluation.reporting import plots, tables

_MAX_MATRIX_CLASSES = 10
_MIN_TEXT_LINES_FOR_TWO_CHARTS = 32
_CHART_TOOLTIPS = {
    "Precision-recall": "Precision against recall, as the threshold falls",
    "F1-confidence": "F1, precision and recall at each threshold",
}
_CLASS_COLUMNS = ["Class", "Labels", "AP50", "AP50:95", "Prec.", "Recall"]


class ResultPage(QWidget):
    """A page that displays an evaluation result."""

    def show_result(self, result: EvaluationResult) -> None:
        """Display `result`. Called only while the page is visible."""
        raise NotImplementedError


class CurvesPage(ResultPage):
    """The precision-recall and F1-confidence charts, on which the confidence threshold can be dragged."""

    def __init__(self, result_filter: ResultFilter, detection: DetectionController) -> None:
        super().__init__()
        self._filter = result_filter
        self._best_threshold = 0.0
        self.precision_recall = LineChart("Precision against recall")
        self.by_confidence = LineChart("F1, precision and recall against confidence")
        for chart in (self.precision_recall, self.by_confidence):
            chart.confidence_selected.connect(detection.set_score_threshold)
        self._best_f1_label = ElidedLabel(muted=True)
        self.best_threshold_button = create_push_button(
            "Use best threshold",
            lambda: detection.set_score_threshold(self._best_threshold),
            "Move the confidence slider there",
        )
        self.chart_tabs = create_segmented_control("Curve", _CHART_TOOLTIPS)
        self.chart_tabs.currentChanged.connect(self._update_chart_visibility)
        charts = (self.precision_recall, self.by_confidence)
        self.setLayout(
            create_vbox(
                *charts, self.chart_tabs, create_hbox(self._best_f1_label, self.best_threshold_button)
            )
        )

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._update_chart_visibility()

    def _update_chart_visibility(self) -> None:
        """Show both charts if the height allows; otherwise show one, selected by tabs."""
        fits_both = self.height() > _MIN_TEXT_LINES_FOR_TWO_CHARTS * self.fontMetrics().height()
        self.chart_tabs.setVisible(not fits_both)
        for index, chart in enumerate((self.precision_recall, self.by_confidence)):
            chart.setVisible(fits_both or index == self.chart_tabs.currentIndex())

    def show_result(self, result: EvaluationResult) -> None:
        class_id = self._filter.class_id
        analysis = result.error_analysis
        self.precision_recall.show_plot(
            plots.build_precision_recall_plot(result.evaluations, analysis, result.class_colors, class_id)
        )
        self.by_confidence.show_plot(plots.build_confidence_plot(result.evaluations, analysis, class_id))
        curve = result.primary_evaluation.metrics.compute_curve(class_id, analysis.rule_index)
        self._best_threshold = curve.best_threshold
        f1 = curve.f1[plots.get_threshold_index(self._best_threshold)]
        self._best_f1_label.setText(
            f"Best F1 is {tables.format_cell(f1)}, at {self._best_threshold:.2f}"
            if f1
            else "Nothing is found"
        )
        self.best_threshold_button.setEnabled(bool(f1) and self._best_threshold != analysis.score_threshold)


class ClassesPage(ResultPage):
    """Per-class metrics, or per-class AP differences when two models are compared."""

    def __init__(self, result_filter: ResultFilter, open_class_mapping: Callable[[], None]) -> None:
        super().__init__()
        self.table = TableView("Classes", "Click a class to see its errors, or a heading to sort")
        self.table.row_activated.connect(
            lambda class_id: result_filter.open_gallery(GalleryMode.ALL_ERRORS, class_id)
        )
        self._note_label = create_label(role="muted")
        match_button = create_push_button(
            "Match classes…", open_class_mapping, "Pair the model's classes with yours", "link"
        )
        self.setLayout(create_vbox(self.table, create_hbox(self._note_label, None, match_button)))

    def show_result(self, result: EvaluationResult) -> None:
        analysis = result.error_analysis
        if len(result.evaluations) > 1:
            table = tables.build_difference_table(
                result.primary_evaluation, result.evaluations[1], analysis.rule_index
            )
            header = ["Class", "Labels", *get_unique_names(result.evaluations), "Δ"]
            note = f"AP at {plots.format_rule_title(analysis.rule_index)}."
        else:
            table = tables.build_class_table(result.primary_evaluation, analysis)
            header = _CLASS_COLUMNS
            note = f"Precision and recall at {analysis.score_threshold:.2f}."
            if analysis.rule_index == VOC_RULE_INDEX:
                table = replace(table, rows=[[*row[:2], *row[6:8], *row[4:6]] for row in table.rows])
                header = [*header[:2], "VOC AP", "11-point", *header[4:]]
        present_class_ids = (
            result.primary_evaluation.metrics.label_counts + analysis.prediction_counts
        ).nonzero()[0]
        self.table.show_table(replace(table, header=header), present_class_ids.tolist(), result.class_colors)
        self._note_label.setText(f"{note}\nClick a class to see its errors.")


class ConfusionMatrixPage(ResultPage):
    """The confusion matrix of the most confused classes."""

    def __init__(self, result_filter: ResultFilter) -> None:
        super().__init__()
        self._filter = result_filter
        self.chart = ConfusionMatrixChart()
        self.chart.cell_activated.connect(
            lambda *cell: result_filter.open_gallery(ConfusionCell(*cell), result_filter.class_id)
        )
        self._note_label = create_label(role="muted", wrap=True)
        self.setLayout(create_vbox(self.chart, self._note_label))

    def show_result(self, result: EvaluationResult) -> None:
        plot = plots.build_confusion_matrix_plot(
            result.primary_evaluation, result.error_analysis, self._filter.class_id, _MAX_MATRIX_CLASSES
        )
        self.chart.show_plot(plot, [result.class_colors[class_id] for class_id in plot.class_ids[:-1]])
        wrong_class_count = result.error_analysis.counts[:, MatchType.WRONG_CLASS].sum()
        self._note_label.setText(
            f"{plot.title}. Wrong class: {wrong_class_count:,}. "
            "The background row includes duplicates and localization errors."
        )


class SummaryPage(ResultPage):
    """The VOC and COCO metrics, and all of the result's warnings."""

    def __init__(self, controller: EvaluationController) -> None:
        super().__init__()
        self._controller = controller
        self.table = TableView("Summary", "The standard metrics, out of 100", sortable=False)
        self.table.setSelectionMode(TableView.SelectionMode.NoSelection)
        self._note_label = create_label(role="muted", wrap=True)
        self.setLayout(create_vbox(self.table, self._note_label))

    def show_result(self, result: EvaluationResult) -> None:
        metrics = result.primary_evaluation.metrics
        extended_metrics = self._controller.extended_metrics
        summary = extended_metrics and extended_metrics.coco_summary
        rows: list[list[tables.Cell]] = [
            ["VOC mAP, all points", metrics.voc_map],
            ["VOC mAP, 11 points", metrics.voc_map_11pt],
        ]
        if summary:
            rows += [[f"COCO {name}", value] for name, value in tables.build_coco_summary_table(summary).rows]
        self.table.show_table(tables.Table("Summary", ["Metric", "Out of 100"], rows))
        pending_notes = [] if summary else ["The twelve COCO metrics follow once pycocotools has finished."]
        self._note_label.setText("\n".join([*pending_notes, *result.primary_evaluation.warnings]))
        self._note_label.setVisible(bool(self._note_label.text()))
