"""An interactive line chart with a draggable operating point."""

import numpy as np
from PySide6.QtCore import QEvent, QPointF, QRect, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QKeyEvent, QMouseEvent, QPainter, QPaintEvent, QPen, QPolygonF
from PySide6.QtWidgets import QSizePolicy, QWidget

from app.panels.evaluate.hover_text import paint_hover_text
from app.theme import get_theme_colors
from app.widgets.controls import TAB_FOCUS_ONLY, set_accessible_text
from app.widgets.painting import ALIGN_LEFT, ALIGN_RIGHT, draw_elided_text
from model.boxes import FloatArray
from model.evaluation.metrics import SCORE_THRESHOLDS, SLIDER_THRESHOLD_INDICES
from model.evaluation.reporting.plots import LinePlot, PlotLine

_ALIGN_CENTER = Qt.AlignmentFlag.AlignCenter
_SWATCH_WIDTH = 14
_THRESHOLD_STEP_BY_KEY = {Qt.Key.Key_Left.value: -0.01, Qt.Key.Key_Right.value: 0.01}


class LineChart(QWidget):
    """Displays a `LinePlot`. Clicking, dragging or an arrow key selects a confidence threshold."""

    confidence_selected = Signal(float)

    def __init__(self, name: str) -> None:
        super().__init__()
        self.plot: LinePlot | None = None
        self._hovered: tuple[int, int] | None = None
        """The line index and point index under the pointer."""
        set_accessible_text(self, name, "Click or drag to set the confidence")
        self.setMouseTracking(True)
        self.setFocusPolicy(TAB_FOCUS_ONLY)
        self.setCursor(Qt.CursorShape.CrossCursor)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)
        self.setMinimumHeight(8 * self.fontMetrics().height())

    def show_plot(self, plot: LinePlot) -> None:
        self.plot = plot
        self._hovered = None
        self.setAccessibleDescription(self.hover_text)
        self.update()

    @property
    def hover_text(self) -> str:
        """The values under the pointer, or else at the operating point."""
        if self.plot is None:
            return ""
        line_index, point_index = self._hovered or (0, self.plot.operating_point_index or 0)
        line = self.plot.lines[line_index]
        shows_name = line_index and not self.plot.is_by_confidence
        return self.plot.format_point(line, point_index) + (f" · {line.name}" if shows_name else "")

    def map_to_widget(self, line: PlotLine) -> FloatArray:
        """Return the (N, 2) widget coordinates of the points of `line`."""
        area = self._plot_rect
        return np.column_stack([area.left() + line.x * area.width(), area.bottom() - line.y * area.height()])

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.mouseMoveEvent(event)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        if self.plot is None:
            return
        if event.buttons() & Qt.MouseButton.LeftButton:
            self._hovered = None
            self.confidence_selected.emit(
                SCORE_THRESHOLDS[self._find_nearest_point(self.plot, 1, event.position())[1]]
            )
        else:
            self._hovered = self._find_nearest_point(self.plot, len(self.plot.lines), event.position())
        self.update()

    def leaveEvent(self, event: QEvent) -> None:
        self._hovered = None
        self.update()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if self.plot and event.key() in _THRESHOLD_STEP_BY_KEY:
            self.confidence_selected.emit(
                round(
                    SCORE_THRESHOLDS[self.plot.operating_point_index or 0]
                    + _THRESHOLD_STEP_BY_KEY[event.key()],
                    2,
                )
            )
        else:
            super().keyPressEvent(event)

    def paintEvent(self, event: QPaintEvent) -> None:
        if (plot := self.plot) is None:
            return
        theme = get_theme_colors()
        with QPainter(self) as painter:
            hover_text_rect = paint_hover_text(
                painter,
                self,
                self.hover_text,
                theme.accent if self.hasFocus() else theme.text,
            )
            self._paint_axes(painter, plot)
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            self._paint_legend(painter, plot, hover_text_rect.translated(0, hover_text_rect.height() + 2))
            for line in reversed(plot.lines):
                painter.setPen(_create_pen(line))
                painter.drawPolyline(_create_polyline(self.map_to_widget(line)))
            self._paint_points(painter, plot)

    @property
    def _plot_rect(self) -> QRectF:
        line_height = self.fontMetrics().height()
        return QRectF(self.rect()).adjusted(
            2.6 * line_height, 2 * line_height + 12, -12, -2 * line_height - 2
        )

    def _find_nearest_point(self, plot: LinePlot, line_count: int, position: QPointF) -> tuple[int, int]:
        """Return the line index and point index nearest to `position`, among the first `line_count` lines."""
        points = np.array(
            [self.map_to_widget(line)[SLIDER_THRESHOLD_INDICES] for line in plot.lines[:line_count]]
        )
        offsets = (points - (position.x(), position.y()))[..., : 1 if plot.is_by_confidence else 2]
        line_index, point_index = np.unravel_index(np.nanargmin((offsets**2).sum(axis=2)), offsets.shape[:2])
        return int(line_index), int(SLIDER_THRESHOLD_INDICES[point_index])

    def _paint_axes(self, painter: QPainter, plot: LinePlot) -> None:
        area = self._plot_rect.toRect()
        line_height = self.fontMetrics().height()
        theme = get_theme_colors()
        painter.fillRect(area, theme.field)
        for fraction in np.linspace(0, 1, 5):
            x = area.left() + round(fraction * area.width())
            y = area.bottom() - round(fraction * area.height())
            painter.setPen(theme.hover if 0 < fraction < 1 else theme.border)
            painter.drawLine(x, area.top(), x, area.bottom())
            painter.drawLine(area.left(), y, area.right(), y)
            tick = f"{100 * fraction:.0f}"
            draw_elided_text(
                painter,
                QRect(0, y - line_height // 2, area.left() - 5, line_height),
                tick,
                theme.muted,
                ALIGN_RIGHT,
            )
            tick_rect = QRect(x - 20, area.bottom() + 3, 40, line_height)
            draw_elided_text(
                painter,
                tick_rect,
                f"{fraction:g}" if plot.is_by_confidence else tick,
                theme.muted,
                _ALIGN_CENTER,
            )
        painter.drawText(
            QRect(area.left(), self.height() - line_height, area.width(), line_height),
            _ALIGN_CENTER,
            plot.x_label,
        )
        painter.rotate(-90)
        painter.drawText(QRect(-area.bottom(), 0, area.height(), line_height), _ALIGN_CENTER, plot.y_label)
        painter.rotate(90)

    def _paint_legend(self, painter: QPainter, plot: LinePlot, rect: QRect) -> None:
        entry_padding = _SWATCH_WIDTH + 14
        widths = [painter.fontMetrics().horizontalAdvance(line.name) + 1 for line in plot.lines]
        while sum(widths) > max(rect.width() - entry_padding * len(widths), 0):
            widths[widths.index(max(widths))] -= 1
        left = 0
        center_y = rect.center().y() + 1
        for line, width in zip(plot.lines, widths, strict=True):
            painter.setPen(_create_pen(line))
            painter.drawLine(left + 1, center_y, left + _SWATCH_WIDTH, center_y)
            name_rect = QRect(left + _SWATCH_WIDTH + 5, rect.top(), width, rect.height())
            draw_elided_text(painter, name_rect, line.name, get_theme_colors().muted, ALIGN_LEFT)
            left += width + entry_padding

    def _paint_points(self, painter: QPainter, plot: LinePlot) -> None:
        major_lines = [line for line in reversed(plot.lines) if not line.is_minor]
        markers = [(line, plot.operating_point_index or 0, 5.0) for line in major_lines]
        theme = get_theme_colors()
        if plot.is_by_confidence:
            x = self.map_to_widget(plot.lines[0])[plot.operating_point_index or 0, 0]
            painter.setPen(theme.muted)
            painter.drawLine(QPointF(x, self._plot_rect.top()), QPointF(x, self._plot_rect.bottom()))
        if self._hovered:
            hovered_lines = major_lines if plot.is_by_confidence else [plot.lines[self._hovered[0]]]
            markers += [(line, self._hovered[1], 3.5) for line in hovered_lines]
        painter.setPen(QPen(QColor(theme.field), 1.5))
        for line, point_index, radius in markers:
            if not np.isnan(line.y[point_index]):
                painter.setBrush(QColor(line.color))
                painter.drawEllipse(QPointF(*self.map_to_widget(line)[point_index]), radius, radius)


def _create_pen(line: PlotLine) -> QPen:
    pen = QPen(QColor(line.color), 1.5 if line.is_minor else 2.5)
    pen.setCapStyle(Qt.PenCapStyle.FlatCap)
    if line.dashes:
        pen.setDashPattern(line.dashes)
    return pen


def _create_polyline(points: FloatArray) -> QPolygonF:
    """Decimate `points` to a 2-pixel grid, because wide antialiased lines are slow to draw."""
    points = points[~np.isnan(points[:, 1])]
    keep_mask = np.diff(points // 2, axis=0, prepend=np.inf).any(axis=1)
    return QPolygonF([QPointF(x, y) for x, y in points[keep_mask].tolist()])
