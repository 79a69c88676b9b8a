"""The tables of an evaluation, shared by the command line, the window, the HTML report and CSV export."""

import csv
import io
from collections.abc import Sequence
from dataclasses import astuple, dataclass

import numpy as np

from model.class_names import is_placeholder_class
from model.evaluation.bootstrap import ConfidenceInterval, MapIntervals
from model.evaluation.coco.summary import COCO_METRIC_TITLES, CocoSummary
from model.evaluation.comparison import find_disagreements, get_unique_names
from model.evaluation.error_analysis import ERROR_TYPES, ErrorAnalysis
from model.evaluation.evaluation import Evaluation
from model.evaluation.extended_metrics import ExtendedMetrics
from model.evaluation.matching import VOC_RULE_INDEX, MatchType

type Cell = str | int | float | None
"""A float is a fraction, and `None` is an undefined value."""


@dataclass(frozen=True)
class Table:
    """Rows of unformatted cells."""

    title: str
    """Also determines the CSV file name in a report directory."""
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]

    def to_csv(self) -> bytes:
        """Encode the table, without the rows of deleted classes."""
        rows = [row for row in self.rows if not is_placeholder_class(str(row[0]))]
        buffer = io.StringIO()
        csv.writer(buffer).writerows(map(_format_csv_cell, row) for row in (self.header, *rows))
        # Excel needs the byte order mark to detect UTF-8.
        return buffer.getvalue().encode("utf-8-sig", "replace")


def format_cell(cell: Cell) -> str:
    """Format a cell for display. Fractions become percentages, without the percent sign."""
    match cell:
        case None:
            return "–"
        case str():
            return cell
        case float():
            return f"{100 * cell:.1f}"
        case _:
            return f"{cell:,}"


def format_interval(interval: ConfidenceInterval) -> str:
    return " to ".join(map(format_cell, interval))


def build_score_table(evaluations: Sequence[Evaluation], extended_metrics: ExtendedMetrics) -> Table:
    """Tabulate the scores of one detector, or of two detectors and their difference.

    Precision and recall are at each detector's own best threshold.
    """
    header = ["Model", "mAP50", "mAP50:95", "VOC mAP", "VOC mAP 11-point"]
    header += ["Precision", "Recall", "Best threshold"]
    rows: list[list[Cell]] = []
    scores_per_model = []
    for name, evaluation in zip(get_unique_names(evaluations), evaluations, strict=True):
        metrics = evaluation.metrics
        maps = [metrics.map50, metrics.map50_95, metrics.voc_map, metrics.voc_map_11pt]
        scores_per_model.append([*maps, *metrics.best_precision_and_recall])
        rows.append([name, *scores_per_model[-1], f"{metrics.best_threshold:.2f}"])
    rows.insert(1, _build_interval_row(extended_metrics.interval))
    if len(evaluations) > 1:
        rows.append(["Difference", *np.subtract(scores_per_model[0], scores_per_model[1]).tolist(), ""])
        rows.append(_build_interval_row(extended_metrics.difference_interval))
    return Table("Scores", header, rows)


def build_comparison_table(evaluations: Sequence[Evaluation]) -> Table:
    """Tabulate each detector's mAPs, and its precision and recall at its own best threshold."""
    rows: list[list[Cell]] = []
    for name, evaluation in zip(get_unique_names(evaluations), evaluations, strict=True):
        metrics = evaluation.metrics
        rows.append([name, metrics.map50, metrics.map50_95, *metrics.best_precision_and_recall])
    return Table("Comparison", ["Model", "mAP50", "50:95", "Prec.", "Recall"], rows)


def build_class_table(evaluation: Evaluation, analysis: ErrorAnalysis) -> Table:
    """Tabulate each class's metrics and error counts, in the dataset's class order."""
    metrics = evaluation.metrics
    header = ["Class", "Labels", "AP50", "AP50:95", "Precision", "Recall", "VOC AP", "VOC AP 11-point"]
    header += [error_type.title for error_type in ERROR_TYPES]
    true_positive_counts = analysis.counts[:, MatchType.TRUE_POSITIVE]
    with np.errstate(invalid="ignore"):
        fractions = np.column_stack(
            [
                metrics.aps[:, 0],
                metrics.aps[:, :VOC_RULE_INDEX].mean(axis=1),
                true_positive_counts / analysis.prediction_counts,
                true_positive_counts / metrics.label_counts,
                metrics.aps[:, VOC_RULE_INDEX:],
            ]
        )
    fraction_cells = np.where(np.isnan(fractions), np.array(None), fractions)
    cells = np.column_stack([metrics.label_counts, fraction_cells, analysis.counts[:, ERROR_TYPES]]).tolist()
    rows = [[name, *row] for name, row in zip(evaluation.classes, cells, strict=True)]
    return Table("Classes", header, rows)


def build_confusion_table(evaluation: Evaluation, analysis: ErrorAnalysis) -> Table:
    """Tabulate the nonzero cells of the confusion matrix."""
    # BACKGROUND_CLASS is -1, which indexes the last name.
    names = [*evaluation.classes, "(background)"]
    cells = sorted(analysis.confusion_cells.tolist())
    rows = [
        [names[label_class], names[predicted_class], count] for label_class, predicted_class, count in cells
    ]
    return Table("Confusions", ["Labelled as", "Predicted as", "Count"], rows)


def build_coco_summary_table(summary: CocoSummary) -> Table:
    rows: list[list[Cell]] = [[title, summary[key]] for key, title in COCO_METRIC_TITLES.items()]
    return Table("COCO summary", ["Figure", "Value"], rows)


def build_difference_table(first: Evaluation, second: Evaluation, rule_index: int = 0) -> Table:
    """Tabulate both detectors' AP for each class, in the dataset's class order."""
    columns = (
        first.classes,
        first.metrics.label_counts.tolist(),
        first.metrics.aps[:, rule_index].tolist(),
        second.metrics.aps[:, rule_index].tolist(),
    )
    rows = []
    for name, label_count, first_ap, second_ap in zip(*columns, strict=True):
        ap_cells = [first_ap, second_ap, first_ap - second_ap] if label_count else [None] * 3
        rows.append([name, label_count, *ap_cells])
    return Table("Differences", ["Class", "Labels", *get_unique_names([first, second]), "Difference"], rows)


def build_disagreement_table(first: Evaluation, second: Evaluation) -> Table:
    """Tabulate the images on which two detectors disagree, each at its own best threshold."""
    disagreements = find_disagreements(
        ErrorAnalysis(first.metrics, first.metrics.best_threshold),
        ErrorAnalysis(second.metrics, second.metrics.best_threshold),
    )
    columns = [
        disagreements.image_indices,
        disagreements.first_error_counts,
        disagreements.second_error_counts,
    ]
    rows = [
        [first.subset.image_ids[image_index], *error_counts]
        for image_index, *error_counts in np.column_stack(columns).tolist()
    ]
    header = ["Image", *(f"Errors of {name}" for name in get_unique_names([first, second]))]
    return Table("Disagreements", header, rows)


def _build_interval_row(intervals: MapIntervals | None) -> list[Cell]:
    cells = list(map(format_interval, astuple(intervals))) if intervals else ["too few images"] * 2
    return ["95 % interval", *cells, *[""] * 5]


def _format_csv_cell(cell: Cell) -> Cell:
    if isinstance(cell, str) and (cell[:1] in "\t\r\n" or cell.lstrip()[:1] in "=+-@"):
        # Prevent CSV injection: a spreadsheet would evaluate this text as a formula.
        return f"'{cell}"
    return round(cell, 6) if isinstance(cell, float) else cell
