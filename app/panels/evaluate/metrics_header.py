"""The header of the Evaluate panel: both mAPs, their confidence intervals, and what was evaluated."""

from collections.abc import Callable

from PySide6.QtWidgets import QWidget

from app.panels.evaluate.table_view import TableView
from app.state.evaluation import EvaluationController, EvaluationResult
from app.state.workspace import Workspace
from app.text_format import format_count
from app.widgets.controls import (
    ElidedLabel,
    create_hbox,
    create_label,
    create_push_button,
    create_vbox,
    escape_tooltip,
)
from model.evaluation.bootstrap import ConfidenceInterval
from model.evaluation.comparison import get_unique_names
from model.evaluation.reporting.tables import build_comparison_table, format_cell, format_interval


class MetricDisplay(QWidget):
    """One metric with its name and bootstrap confidence interval."""

    def __init__(self, name: str, tooltip: str) -> None:
        super().__init__()
        self.value_label = create_label(role="title")
        self.interval_label = ElidedLabel(muted=True)
        self.setToolTip(escape_tooltip(tooltip))
        self.setLayout(
            create_hbox(
                self.value_label,
                create_vbox(create_label(name, "heading"), self.interval_label, spacing=0),
                spacing=8,
            )
        )

    def set_value(self, value: float, interval: ConfidenceInterval | None, is_pending: bool) -> None:
        self.value_label.setText(format_cell(value))
        self.interval_label.setText(
            "…" if is_pending else format_interval(interval) if interval else "few images"
        )
        self.interval_label.setToolTip("95 % confidence interval, from a bootstrap over the images")


class MetricsHeader(QWidget):
    """The primary model's mAPs, its difference from a second model, and the most important warning."""

    def __init__(
        self, workspace: Workspace, controller: EvaluationController, open_class_mapping: Callable[[], None]
    ) -> None:
        super().__init__()
        self._workspace = workspace
        self._controller = controller
        self.map50 = MetricDisplay("mAP50", "Mean average precision by COCO's rules, at IoU 0.5, out of 100")
        self.map50_95 = MetricDisplay(
            "mAP50:95", "The same, averaged over IoU 0.5 to 0.95, so tight boxes matter"
        )
        self.comparison_table = TableView(
            "Comparison", "Precision and recall are at each model's best threshold", sortable=False
        )
        self.comparison_table.setSelectionMode(TableView.SelectionMode.NoSelection)
        self.description_label = create_label(role="muted", wrap=True)
        self.comparison_label = create_label(wrap=True)
        self.swap_button = create_push_button(
            "Swap", controller.swap_models, "Inspect the other model", "link"
        )
        self.warning_label = create_label(role="warning", wrap=True)
        self.match_button = create_push_button(
            "Match classes…", open_class_mapping, "Pair the model's classes with yours", "link"
        )
        note_rows = (
            create_hbox(self.comparison_label, self.swap_button),
            create_hbox(self.warning_label, self.match_button),
        )
        for note_row in note_rows:
            note_row.setStretch(0, 1)
        self.setLayout(
            create_vbox(
                create_hbox(self.map50, self.map50_95),
                self.comparison_table,
                self.description_label,
                *note_rows,
                spacing=3,
            )
        )

    def show_result(self, result: EvaluationResult) -> None:
        primary = result.primary_evaluation
        extended = self._controller.extended_metrics
        interval = extended.interval if extended else None
        self.map50.set_value(primary.metrics.map50, interval.map50 if interval else None, extended is None)
        self.map50_95.set_value(
            primary.metrics.map50_95, interval.map50_95 if interval else None, extended is None
        )
        excluded_count = primary.subset.excluded_counts.total()
        self.description_label.setText(
            primary.description + (f" · {excluded_count:,} left out" if excluded_count else "")
        )
        self.description_label.setToolTip(escape_tooltip("\n".join([primary.description, *primary.warnings])))
        comparison = self._format_comparison(result)
        warning = self._get_warning(result)
        for label, text in ((self.comparison_label, comparison), (self.warning_label, warning)):
            label.setText(text)
            label.setVisible(bool(text))
        self.comparison_table.setVisible(bool(comparison))
        for display in (self.map50, self.map50_95):
            display.setVisible(not comparison)
        if comparison:
            self.comparison_table.show_table(build_comparison_table(result.evaluations))
            self.comparison_table.fit_height_to_rows()
        self.swap_button.setVisible(bool(comparison))
        self.swap_button.setEnabled(self._controller.job is None)
        self.match_button.setVisible(any(evaluation.unpredicted_classes for evaluation in result.evaluations))

    def _format_comparison(self, result: EvaluationResult) -> str:
        if len(result.evaluations) < 2:
            return ""
        extended = self._controller.extended_metrics
        name = get_unique_names(result.evaluations)[1]
        difference = result.primary_evaluation.metrics.map50_95 - result.evaluations[1].metrics.map50_95
        text = f"{format_cell(abs(difference))} mAP50:95 {'behind' if difference < 0 else 'ahead of'} {name}"
        if info := result.evaluations[1].predictions.info:
            text += f" at {info.input_size} px"
        if extended is None:
            return f"{text}.\n…"
        interval = extended.difference_interval
        is_significant = interval and not interval.map50_95[0] <= 0 <= interval.map50_95[1]
        return f"{text}.\n" + ("Significant at 95 %." if is_significant else "Not significant at 95 %.")

    def _get_warning(self, result: EvaluationResult) -> str:
        """Return the warning of highest priority. The Summary page lists the result's other warnings."""
        info = self._workspace.detection.info
        if replaced_count := len(self._controller.file_monitor.replaced_images):
            return f"{format_count(replaced_count, 'image')} changed on disk. Evaluate again."
        if self._controller.is_split_outdated:
            return "Another split is selected. Evaluate again to score it."
        config = self._workspace.detection.config
        if config and config.stored_detector:
            is_model_outdated = config not in self._controller.models
        else:
            is_model_outdated = all(evaluation.predictions.info != info for evaluation in result.evaluations)
        if info and is_model_outdated:
            return "The model has changed. Evaluate again to score it."
        if self._controller.has_new_labels:
            return "More images have labels now. Evaluate again to add them."
        if result.primary_evaluation.validity_warning:
            return result.primary_evaluation.validity_warning
        for evaluation in result.evaluations:
            if names := evaluation.unpredicted_classes:
                subject = "The model" if evaluation is result.primary_evaluation else "The other model"
                return (
                    f"{subject} does not know {names[0] if len(names) == 1 else f'{len(names):,} classes'}."
                )
        return ""
