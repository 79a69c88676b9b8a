"""Backend-independent plot data, which both the window and Matplotlib draw."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from model.boxes import FloatArray
from model.data.dataset import Dataset
from model.drawing import assign_distinct_colors
from model.evaluation.comparison import get_unique_names
from model.evaluation.error_analysis import BACKGROUND_CLASS, ErrorAnalysis
from model.evaluation.evaluation import Evaluation
from model.evaluation.matching import RULE_IOU_THRESHOLDS, VOC_RULE_INDEX, IndexArray
from model.evaluation.metrics import SCORE_THRESHOLDS, PrecisionRecallCurve
from model.evaluation.reporting.tables import format_cell

# Legible on white and near-black backgrounds, and distinguishable with common color vision deficiencies.
SERIES_COLORS = ("#3b7cf5", "#e08a00", "#12a37f", "#cc6fb0")
DASH_PATTERNS: tuple[tuple[float, ...], ...] = ((), (4, 2), (1, 1.5))
_ALL_CLASSES_COLOR = "#7d8694"
"""Gray, which no class has by default."""
_MAX_NAME_LENGTH = 28
_MAX_MINOR_LINES = 4


@dataclass(frozen=True, eq=False)
class PlotLine:
    """A series whose point `i` is at the score threshold `SCORE_THRESHOLDS[i]`. A NaN in `y` is undefined."""

    name: str
    x: FloatArray
    y: FloatArray
    color: str
    dashes: tuple[float, ...] = ()
    is_minor: bool = False
    """Whether to draw it thin, behind the other lines and without an operating point."""


@dataclass(frozen=True, eq=False)
class LinePlot:
    """A line plot whose axes both range from 0 to 1."""

    title: str
    x_label: str
    y_label: str
    lines: Sequence[PlotLine]
    operating_point_index: int | None = None
    """The index in `SCORE_THRESHOLDS` of the point to mark."""
    is_by_confidence: bool = False
    """Whether the x axis is the score threshold, rather than a metric."""

    def format_point(self, line: PlotLine, threshold_index: int) -> str:
        """Format the values at one threshold: of `line`, or of all lines if they share the x coordinate."""
        if self.is_by_confidence:
            values = {series.name: series.y[threshold_index] for series in self.lines}
        else:
            values = {self.y_label: line.y[threshold_index], self.x_label: line.x[threshold_index]}
        parts = [
            f"{name} {format_cell(None if np.isnan(value) else value)}" for name, value in values.items()
        ]
        return " · ".join([f"At {SCORE_THRESHOLDS[threshold_index]:.2f}", *parts])


@dataclass(frozen=True, eq=False)
class ConfusionMatrixPlot:
    """A confusion matrix, with labels in rows and predictions in columns."""

    title: str
    class_ids: Sequence[int]
    names: Sequence[str]
    """One longer than `class_ids` if a final row and column aggregate the remaining classes."""
    counts: IndexArray
    x_label: str = "Predicted as"
    y_label: str = "Labeled as"

    @property
    def cell_opacities(self) -> FloatArray:
        """The opacity of each cell's color. A square-root scale keeps rare confusions visible."""
        size = len(self.class_ids)
        max_count = max(int(self.counts[:size, :size].max()), 1)
        return 0.75 * np.sqrt(np.minimum(self.counts / max_count, 1))


def format_rule_title(rule_index: int) -> str:
    return f"IoU {RULE_IOU_THRESHOLDS[rule_index]:.2f}" + (", VOC" if rule_index == VOC_RULE_INDEX else "")


def format_caption(evaluations: Sequence[Evaluation]) -> str:
    return "\nCompared with: ".join(evaluation.description for evaluation in evaluations)


def get_class_colors(dataset: Dataset, classes: Sequence[str]) -> list[str]:
    """Return the `#rrggbb` color in which the canvas draws each of the dataset's `classes`."""
    default_colors = zip(classes, assign_distinct_colors(classes), strict=True)
    return [dataset.get_class_color(name) or color for name, color in default_colors]


def get_threshold_index(score_threshold: float) -> int:
    """Return the index of the nearest of `SCORE_THRESHOLDS`."""
    return round(score_threshold * (len(SCORE_THRESHOLDS) - 1))


def build_precision_recall_plot(
    evaluations: Sequence[Evaluation],
    analysis: ErrorAnalysis,
    class_colors: Sequence[str],
    class_id: int | None = None,
) -> LinePlot:
    """Plot each detector's precision-recall curve, for one class or for all classes pooled.

    The pooled plot of a single detector also has minor lines for its most frequent classes.
    """
    primary = evaluations[0]
    rule_index = analysis.rule_index
    class_title = _format_class_title(primary, class_id)
    names = get_unique_names(evaluations) if len(evaluations) > 1 else [class_title]
    colors: Sequence[str] = SERIES_COLORS
    if len(evaluations) == 1:
        colors = [_ALL_CLASSES_COLOR if class_id is None else class_colors[class_id]]
    lines = []
    for index, (name, evaluation) in enumerate(zip(names, evaluations, strict=True)):
        curve = evaluation.metrics.compute_curve(class_id, rule_index)
        lines.append(_build_curve_line(name, curve, colors[index], dashes=DASH_PATTERNS[index]))
    if len(evaluations) == 1 and class_id is None:
        class_ids = get_classes_by_frequency(primary)
        if len(class_ids) > 1:
            lines += _build_class_lines(
                primary, class_ids[:_MAX_MINOR_LINES], class_colors, rule_index, is_minor=True
            )
    return LinePlot(
        title=f"Precision-recall curve: {class_title}, {format_rule_title(rule_index)}",
        x_label="Recall",
        y_label="Precision",
        lines=lines,
        operating_point_index=get_threshold_index(analysis.score_threshold),
    )


def build_class_curves_plot(
    evaluation: Evaluation, class_ids: Sequence[int], class_colors: Sequence[str], rule_index: int
) -> LinePlot:
    """Plot per-class precision-recall curves, in `class_colors`, which is indexed by class id."""
    return LinePlot(
        title=f"Precision-recall curves by class, {format_rule_title(rule_index)}",
        x_label="Recall",
        y_label="Precision",
        lines=_build_class_lines(evaluation, class_ids, class_colors, rule_index, is_minor=False),
    )


def build_confidence_plot(
    evaluations: Sequence[Evaluation], analysis: ErrorAnalysis, class_id: int | None = None
) -> LinePlot:
    """Plot the first detector's F1, precision and recall, and the second's F1, against the threshold."""
    primary = evaluations[0]
    rule_index = analysis.rule_index
    curve = primary.metrics.compute_curve(class_id, rule_index)
    series = {"F1": curve.f1, "Precision": curve.precision, "Recall": curve.recall}
    lines = [
        PlotLine(name, SCORE_THRESHOLDS, values, SERIES_COLORS[index], DASH_PATTERNS[index])
        for index, (name, values) in enumerate(series.items())
    ]
    for name, evaluation in zip(get_unique_names(evaluations)[1:], evaluations[1:], strict=True):
        f1 = evaluation.metrics.compute_curve(class_id, rule_index).f1
        lines.insert(1, PlotLine(f"F1 of {_truncate_name(name)}", SCORE_THRESHOLDS, f1, SERIES_COLORS[3]))
    class_title = _format_class_title(primary, class_id)
    return LinePlot(
        title=f"Metrics by confidence: {class_title}, {format_rule_title(rule_index)}",
        x_label="Confidence",
        y_label="",
        lines=lines,
        operating_point_index=get_threshold_index(analysis.score_threshold),
        is_by_confidence=True,
    )


def build_confusion_matrix_plot(
    evaluation: Evaluation, analysis: ErrorAnalysis, class_id: int | None = None, max_classes: int = 24
) -> ConfusionMatrixPlot:
    """Plot the background and up to `max_classes` classes: the most confused, and `class_id` if given."""
    box_counts = evaluation.metrics.label_counts + analysis.prediction_counts
    class_pairs = analysis.confusion_cells[:, :2]
    cell_counts = analysis.confusion_cells[:, 2]
    is_confusion = (class_pairs[:, 0] != class_pairs[:, 1]) & (class_pairs != BACKGROUND_CLASS).all(axis=1)
    if class_id is not None:
        is_confusion &= (class_pairs == class_id).any(axis=1)
    confusion_counts = np.bincount(
        class_pairs[is_confusion].ravel(), np.repeat(cell_counts[is_confusion], 2), len(box_counts)
    )
    is_requested = np.arange(len(box_counts)) == class_id
    ranked_ids = np.lexsort((-box_counts, -confusion_counts, ~is_requested))
    ranked_ids = ranked_ids[(box_counts[ranked_ids] > 0) | is_requested[ranked_ids]]
    class_count = len(ranked_ids)
    is_truncated = class_count > max_classes
    if is_truncated and is_confusion.any():
        ranked_ids = ranked_ids[(confusion_counts[ranked_ids] > 0) | is_requested[ranked_ids]]
    visible_ids = sorted(ranked_ids[:max_classes].tolist())

    rule_title = format_rule_title(analysis.rule_index)
    title = f"Confusion matrix at confidence {analysis.score_threshold:.2f}, {rule_title}"
    names = [*(_truncate_name(evaluation.classes[index]) for index in visible_ids), "background"]
    if is_truncated:
        criterion = "most confused" if is_confusion.any() else "most frequent"
        title += f": the {len(visible_ids)} {criterion} of {class_count:,} classes"
        names.append("other classes")
    class_ids = [*visible_ids, BACKGROUND_CLASS]
    counts = analysis.compute_confusion_matrix(class_ids)[: len(names), : len(names)]
    return ConfusionMatrixPlot(title, class_ids, names, counts)


def get_classes_by_frequency(evaluation: Evaluation) -> list[int]:
    """Return the ids of the classes that have labels, by descending label count."""
    label_counts = evaluation.metrics.label_counts
    class_ids: list[int] = np.argsort(-label_counts, kind="stable").tolist()
    return class_ids[: np.count_nonzero(label_counts)]


def _build_class_lines(
    evaluation: Evaluation,
    class_ids: Sequence[int],
    class_colors: Sequence[str],
    rule_index: int,
    *,
    is_minor: bool,
) -> list[PlotLine]:
    lines = []
    for line_index, class_id in enumerate(class_ids):
        name = evaluation.classes[class_id]
        curve = evaluation.metrics.compute_curve(class_id, rule_index)
        # Two classes can have similar colors.
        dashes = DASH_PATTERNS[line_index % len(DASH_PATTERNS)]
        lines.append(_build_curve_line(name, curve, class_colors[class_id], dashes=dashes, is_minor=is_minor))
    return lines


def _build_curve_line(
    name: str,
    curve: PrecisionRecallCurve,
    color: str,
    *,
    dashes: tuple[float, ...] = (),
    is_minor: bool = False,
) -> PlotLine:
    # Precision is undefined above the highest score, so extend its last value horizontally to recall 0.
    defined_precision = curve.precision[curve.prediction_counts > 0]
    precision = np.nan_to_num(curve.precision, nan=defined_precision[-1] if len(defined_precision) else 0)
    return PlotLine(_truncate_name(name), curve.recall, precision, color, dashes, is_minor)


def _format_class_title(evaluation: Evaluation, class_id: int | None) -> str:
    return "all classes" if class_id is None else _truncate_name(evaluation.classes[class_id])


def _truncate_name(name: str) -> str:
    """Shorten `name` for a legend, and replace control characters, which SVG cannot contain."""
    name = "".join(character if character.isprintable() else " " for character in name)
    return name if len(name) <= _MAX_NAME_LENGTH else f"{name[: _MAX_NAME_LENGTH - 9]}…{name[-8:]}"
