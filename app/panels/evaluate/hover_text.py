"""The line of text above a chart that reads out its values."""

from PySide6.QtCore import QRect
from PySide6.QtGui import QPainter
from PySide6.QtWidgets import QWidget

from app.widgets.painting import draw_elided_text

_CHART_FONT_SCALE = 0.88


def paint_hover_text(painter: QPainter, chart: QWidget, text: str, color: str) -> QRect:
    """Paint `text` along the top of `chart` and return its rectangle. Leaves `painter` in the chart font."""
    rect = QRect(0, 0, chart.width(), chart.fontMetrics().height())
    draw_elided_text(painter, rect, text, color)
    font = chart.font()
    font.setPointSizeF(font.pointSizeF() * _CHART_FONT_SCALE)
    painter.setFont(font)
    return rect
