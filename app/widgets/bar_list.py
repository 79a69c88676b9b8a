"""A horizontal bar chart with one list row per bar."""

from collections.abc import Sequence
from typing import NamedTuple

from PySide6.QtCore import QRect
from PySide6.QtGui import QPainter

from app.theme import get_theme_colors
from app.widgets.painting import ALIGN_RIGHT, draw_elided_text, fill_rounded_rect
from app.widgets.virtual_list import VirtualList


class Bar(NamedTuple):
    name: str
    value: int
    note: str = ""
    is_warning: bool = False
    color: str = ""
    """Empty for the theme's accent color."""


class BarList(VirtualList):
    """Shows each bar's name, length and value and, with `has_notes`, its note on a second line."""

    def __init__(self, name: str, has_notes: bool) -> None:
        super().__init__(name, text_lines=1.9 if has_notes else 0.6)
        self.bars: Sequence[Bar] = ()
        self._has_notes = has_notes
        self._max_value = 1

    def set_bars(self, bars: Sequence[Bar]) -> None:
        self.bars = bars
        self._max_value = max([1, *(bar.value for bar in bars)])
        self.set_row_count(len(bars))

    def describe_row(self, row: int) -> str:
        bar = self.bars[row]
        return f"{bar.name}: {bar.value:,}. {bar.note}".strip()

    def paint_row(self, painter: QPainter, rect: QRect, row: int) -> None:
        bar = self.bars[row]
        colors = get_theme_colors()
        metrics = painter.fontMetrics()
        line_rect = QRect(rect.x(), rect.y() - 2, rect.width(), metrics.height())
        name_width = rect.width() * 3 // 10
        value_width = metrics.horizontalAdvance(f"{self._max_value:,}") + 10
        name_rect = line_rect.adjusted(0, 0, name_width - rect.width() - 6, 0)
        draw_elided_text(painter, name_rect, bar.name, colors.text)
        draw_elided_text(painter, line_rect, f"{bar.value:,}", colors.text, ALIGN_RIGHT)
        if bar.value:
            bar_width = max((rect.width() - name_width - value_width) * bar.value // self._max_value, 2)
            bar_rect = QRect(line_rect.x() + name_width, line_rect.center().y() - 4, bar_width, 10)
            fill_rounded_rect(painter, bar_rect, bar.color or colors.accent, radius=2)
        if self._has_notes:
            note_color = colors.warning if bar.is_warning else colors.muted
            draw_elided_text(painter, line_rect.translated(0, metrics.height()), bar.note, note_color)
