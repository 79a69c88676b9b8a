"""The training curves: loss and validation mAP against the run's progress."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter

from PySide6.QtCore import QPointF, QRect, QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPaintEvent, QPen, QPolygonF
from PySide6.QtWidgets import QWidget

from app.state.training.run_state import TrainingRunState
from app.theme import get_theme_colors
from app.widgets.controls import create_hbox, create_label, create_vbox, set_accessible_text
from app.widgets.painting import ALIGN_LEFT, ALIGN_RIGHT, draw_elided_text, fill_rounded_rect
from model.evaluation.reporting.plots import SERIES_COLORS
from model.evaluation.reporting.tables import format_cell

_PADDING = 6
_METRICS = (
    ("mAP50", attrgetter("map50"), SERIES_COLORS[0]),
    ("mAP50:95", attrgetter("map50_95"), SERIES_COLORS[2]),
)
_AWAITING_VALIDATION_TEXT = (
    "No new mAP yet. Validation takes time from training, so a short run is validated only at its end."
)


@dataclass(frozen=True)
class Series:
    """One curve of a `Sparklines` chart."""

    caption: str
    color: str | None
    """None for the theme's muted color."""
    points: Sequence[tuple[float, float]]
    """(progress from 0 to 1, value) pairs."""
    has_markers: bool = False


class Sparklines(QWidget):
    """One or two series below their captions, on a y axis from 0 to a round limit."""

    def __init__(self, name: str, tooltip: str) -> None:
        super().__init__()
        self.series: list[Series] = []
        self.y_max = 1.0
        set_accessible_text(self, name, tooltip)
        self.setFixedHeight(round(6 * self.fontMetrics().height()))

    def set_series(self, min_y_max: float, *all_series: Series) -> None:
        values = [value for series in all_series for _, value in series.points if math.isfinite(value)]
        self.series = list(all_series)
        self.y_max = _round_up_axis_limit(max([min_y_max, *values]))
        self.setAccessibleDescription(", ".join(series.caption for series in all_series))
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        caption_rect = QRect(0, 0, self.width(), self.fontMetrics().height())
        frame = self.rect().adjusted(0, caption_rect.height() + 3, 0, 0)
        ticks = {fraction: f"{fraction * self.y_max:,g}" for fraction in (0, 0.5, 1)}
        gutter = max(map(self.fontMetrics().horizontalAdvance, ticks.values())) + _PADDING
        margin = caption_rect.height() // 2 + 2
        area = QRectF(frame).adjusted(gutter + _PADDING, margin, -_PADDING, -margin)
        theme = get_theme_colors()
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            fill_rounded_rect(painter, frame, theme.field)
            for fraction, tick in ticks.items():
                y = round(area.bottom() - fraction * area.height())
                painter.setPen(theme.border)
                painter.drawLine(QPointF(area.left(), y + 0.5), QPointF(area.right(), y + 0.5))
                draw_elided_text(
                    painter,
                    QRect(0, y - margin, gutter, 2 * margin),
                    tick,
                    theme.muted,
                    ALIGN_RIGHT,
                )
            for series, alignment in zip(self.series, (ALIGN_LEFT, ALIGN_RIGHT), strict=False):
                color = series.color or theme.muted
                draw_elided_text(painter, caption_rect, series.caption, color, alignment)
                points = [
                    QPointF(area.left() + x * area.width(), area.bottom() - y / self.y_max * area.height())
                    for x, y in series.points
                ]
                style = Qt.PenStyle.SolidLine if alignment == ALIGN_LEFT else Qt.PenStyle.DashLine
                painter.setPen(QPen(QColor(color), 1.6, style))
                painter.drawPolyline(QPolygonF(points))
                painter.setPen(Qt.PenStyle.NoPen)
                painter.setBrush(QColor(color))
                for point in points if series.has_markers else ():
                    painter.drawEllipse(point, 2.5, 2.5)


class TrainingCurves(QWidget):
    """The loss chart and the validation mAP chart, side by side."""

    def __init__(self) -> None:
        super().__init__()
        self.loss = Sparklines(
            "Training loss", "The loss on the training images, from the start of the run to its end"
        )
        self.scores = Sparklines("Validation mAP", "mAP50 (solid) and mAP50:95 (dashed), out of 100")
        layout = create_hbox(self.loss, self.scores, spacing=8)
        layout.setStretch(0, 2)
        layout.setStretch(1, 3)
        self.note_label = create_label(_AWAITING_VALIDATION_TEXT, "muted", wrap=True)
        self.setLayout(create_vbox(layout, self.note_label))

    def show_run(self, run_state: TrainingRunState) -> None:
        losses = run_state.loss_curve
        caption = f"Loss {losses[-1][1]:,.1f}" if losses else "Loss"
        self.loss.set_series(1, Series(caption, None, losses))
        all_series = []
        for name, get_metric, color in _METRICS:
            points = [
                (validation.progress, 100 * get_metric(validation.scores))
                for validation in run_state.validations
            ]
            value = (
                float(get_metric(run_state.displayed_validation.scores))
                if run_state.displayed_validation
                else None
            )
            all_series.append(Series(f"{name} {format_cell(value)}", color, points, has_markers=True))
        self.scores.set_series(10, *all_series)
        self.note_label.setVisible(run_state.is_awaiting_validation)


def _round_up_axis_limit(value: float) -> float:
    """Round `value` up to a number whose half is also a round tick label."""
    unit = 10.0 ** math.floor(math.log10(value))
    return next(unit * multiplier for multiplier in (1, 2, 3, 4, 6, 8, 10) if unit * multiplier >= value)
