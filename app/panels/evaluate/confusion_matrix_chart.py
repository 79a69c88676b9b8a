"""An interactive confusion matrix."""

from collections.abc import Sequence

from PySide6.QtCore import QEvent, QRect, Qt, Signal
from PySide6.QtGui import QColor, QKeyEvent, QMouseEvent, QPainter, QPaintEvent, QPen
from PySide6.QtWidgets import QSizePolicy, QWidget

from app.panels.evaluate.hover_text import paint_hover_text
from app.theme import get_theme_colors
from app.widgets.controls import TAB_FOCUS_ONLY, set_accessible_text
from app.widgets.painting import ALIGN_RIGHT, draw_elided_text
from model.evaluation.reporting.plots import SERIES_COLORS, ConfusionMatrixPlot

_MAX_CELL_SIDE = 76
_COLOR_BAR_WIDTH = 3
_ALIGN_CENTER = Qt.AlignmentFlag.AlignCenter
_CELL_STEP_BY_KEY = {
    Qt.Key.Key_Up.value: (-1, 0),
    Qt.Key.Key_Down.value: (1, 0),
    Qt.Key.Key_Left.value: (0, -1),
    Qt.Key.Key_Right.value: (0, 1),
}


class ConfusionMatrixChart(QWidget):
    """Displays a `ConfusionMatrixPlot`, whose cells are activated by mouse or keyboard."""

    cell_activated = Signal(int, int)
    """The ground-truth class id and the predicted class id."""

    def __init__(self) -> None:
        super().__init__()
        self.plot: ConfusionMatrixPlot | None = None
        self._current_cell: tuple[int, int] | None = None
        self._max_name_width = 0
        self._class_colors: Sequence[str] = ()
        set_accessible_text(self, "Confusion matrix", "Click a cell to see its boxes")
        self.setMouseTracking(True)
        self.setFocusPolicy(TAB_FOCUS_ONLY)
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)

    def show_plot(self, plot: ConfusionMatrixPlot, class_colors: Sequence[str]) -> None:
        """Display `plot`. `class_colors` marks its leading rows and columns, which are classes."""
        self.plot = plot
        self._class_colors = class_colors
        self._max_name_width = max(map(self.fontMetrics().horizontalAdvance, plot.names))
        self._set_current_cell(None)

    @property
    def hover_text(self) -> str:
        if self.plot is None or self._current_cell is None:
            return "Click a cell to see its boxes."
        row, column = self._current_cell
        names = self.plot.names
        return f"{names[row]} predicted as {names[column]}: {self.plot.counts[row, column]:,}"

    def get_cell_rect(self, row: int, column: int) -> QRect:
        count = len(self.plot.names) if self.plot else 1
        line_height = self.fontMetrics().height()
        margin = min(self._max_name_width, 5 * line_height) + line_height + 8
        top = line_height + 6
        width = max(min((self.width() - margin) // count, _MAX_CELL_SIDE), 1)
        height = max(min((self.height() - margin - top) // count, width), 1)
        return QRect(margin + column * width, top + row * height, width, height)

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        first_rect = self.get_cell_rect(0, 0)
        offset = event.position().toPoint() - first_rect.topLeft()
        cell = (offset.y() // first_rect.height(), offset.x() // first_rect.width())
        self._set_current_cell(
            cell if self.plot and 0 <= min(cell) <= max(cell) < len(self.plot.names) else None
        )

    def mousePressEvent(self, event: QMouseEvent) -> None:
        self.mouseMoveEvent(event)
        self._activate_current_cell()

    def leaveEvent(self, event: QEvent) -> None:
        self._set_current_cell(None)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if self.plot and event.key() in _CELL_STEP_BY_KEY:
            (row, column) = self._current_cell or (0, 0)
            (row_step, column_step) = _CELL_STEP_BY_KEY[event.key()]
            self._set_current_cell(
                ((row + row_step) % len(self.plot.names), (column + column_step) % len(self.plot.names))
            )
        elif event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Space):
            self._activate_current_cell()
        else:
            super().keyPressEvent(event)

    def paintEvent(self, event: QPaintEvent) -> None:
        if (plot := self.plot) is None:
            return
        theme = get_theme_colors()
        with QPainter(self) as painter:
            paint_hover_text(
                painter,
                self,
                self.hover_text,
                theme.text if self._current_cell else theme.muted,
            )
            self._paint_cells(painter, plot)
            self._paint_axis_labels(painter, plot)

    def _paint_cells(self, painter: QPainter, plot: ConfusionMatrixPlot) -> None:
        theme = get_theme_colors()
        for row, (counts, opacities) in enumerate(
            zip(plot.counts.tolist(), plot.cell_opacities, strict=True)
        ):
            for column, count in enumerate(counts):
                rect = self.get_cell_rect(row, column).adjusted(0, 0, -1, -1)
                painter.fillRect(rect, theme.hover)
                if count:
                    tint = QColor(SERIES_COLORS[row != column])
                    tint.setAlphaF(opacities[column])
                    painter.fillRect(rect, tint)
                    fits = painter.fontMetrics().horizontalAdvance(str(count)) < rect.width() or count < 1000
                    painter.setPen(theme.text)
                    painter.drawText(rect, _ALIGN_CENTER, str(count) if fits else f"{count / 1000:.0f}k")
        if self._current_cell:
            painter.setPen(QPen(QColor(theme.text), 1))
            painter.drawRect(self.get_cell_rect(*self._current_cell).adjusted(0, 0, -2, -2))

    def _paint_axis_labels(self, painter: QPainter, plot: ConfusionMatrixPlot) -> None:
        line_height = self.fontMetrics().height()
        last_index = len(plot.names) - 1
        grid = self.get_cell_rect(0, 0).united(self.get_cell_rect(last_index, last_index))
        cell = self.get_cell_rect(0, 0)
        name_width = grid.left() - line_height - 7
        is_rotated = self._max_name_width >= cell.width()
        names_top = grid.bottom() + 6
        for index, color in enumerate(self._class_colors):
            rect = self.get_cell_rect(index, index).adjusted(0, 0, -1, -1)
            painter.fillRect(
                grid.left() - _COLOR_BAR_WIDTH, rect.top(), _COLOR_BAR_WIDTH, rect.height(), color
            )
            painter.fillRect(rect.left(), grid.bottom(), rect.width(), _COLOR_BAR_WIDTH, color)
        theme = get_theme_colors()
        for index, name in enumerate(plot.names):
            row_color, column_color = (
                theme.text if current_index == index else theme.muted
                for current_index in self._current_cell or (-1, -1)
            )
            diagonal_rect = self.get_cell_rect(index, index)
            draw_elided_text(
                painter,
                QRect(line_height + 2, diagonal_rect.top(), name_width, cell.height()),
                name,
                row_color,
                ALIGN_RIGHT,
            )
            if is_rotated:
                painter.rotate(-90)
                draw_elided_text(
                    painter,
                    QRect(-names_top - name_width, diagonal_rect.left(), name_width, cell.width()),
                    name,
                    column_color,
                    ALIGN_RIGHT,
                )
                painter.resetTransform()
            else:
                draw_elided_text(
                    painter,
                    QRect(diagonal_rect.left(), names_top, cell.width(), line_height),
                    name,
                    column_color,
                    _ALIGN_CENTER,
                )
        painter.setPen(theme.muted)
        names_top += name_width if is_rotated else line_height + 4
        painter.drawText(
            QRect(grid.left(), names_top, grid.width(), line_height), _ALIGN_CENTER, plot.x_label
        )
        painter.rotate(-90)
        painter.drawText(QRect(-grid.bottom(), 0, grid.height(), line_height), _ALIGN_CENTER, plot.y_label)

    def _set_current_cell(self, cell: tuple[int, int] | None) -> None:
        self._current_cell = cell
        is_activatable = cell and self.plot and max(cell) < len(self.plot.class_ids)
        self.setCursor(Qt.CursorShape.PointingHandCursor if is_activatable else Qt.CursorShape.ArrowCursor)
        self.setAccessibleDescription(self.hover_text)
        self.update()

    def _activate_current_cell(self) -> None:
        if self.plot and self._current_cell and max(self._current_cell) < len(self.plot.class_ids):
            self.cell_activated.emit(*(self.plot.class_ids[index] for index in self._current_cell))
