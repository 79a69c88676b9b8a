"""A virtualized list: only the visible rows are painted, so its cost is independent of its length."""

from typing import Any

from PySide6.QtCore import QAbstractListModel, QModelIndex, QPersistentModelIndex, QRect, Qt, Signal
from PySide6.QtGui import QKeyEvent, QMouseEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import QHeaderView, QTableView

from app.theme import get_theme_colors
from app.widgets.controls import TAB_FOCUS_ONLY, escape_tooltip, set_accessible_text
from app.widgets.painting import SMOOTH_RENDER_HINTS, draw_placeholder_text, fill_rounded_rect

type ModelIndex = QModelIndex | QPersistentModelIndex


class VirtualList(QTableView):
    """A list of rows `text_lines` high. Subclasses implement `paint_row` and `describe_row`.

    It is a one-column `QTableView` because `QListView` visits every row during layout.
    """

    row_selected = Signal(int)
    """Emitted when a row is clicked, reached with the keyboard, or activated."""
    row_activated = Signal(int)
    """Emitted when a row is clicked, or on Enter or Space."""

    def __init__(self, name: str, text_lines: float) -> None:
        super().__init__()
        self.placeholder_text = ""
        self._model = _RowModel(self)
        set_accessible_text(self, name)
        self.setFocusPolicy(TAB_FOCUS_ONLY)
        self.setTabKeyNavigation(False)
        self.setSelectionMode(QTableView.SelectionMode.NoSelection)
        self.setVerticalScrollMode(QTableView.ScrollMode.ScrollPerPixel)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.horizontalHeader().hide()
        self.horizontalHeader().setStretchLastSection(True)
        self.verticalHeader().hide()
        self.verticalHeader().setSectionResizeMode(QHeaderView.ResizeMode.Fixed)
        self.verticalHeader().setDefaultSectionSize(round(self.fontMetrics().height() * text_lines) + 12)
        self.setModel(self._model)

    def paint_row(self, painter: QPainter, rect: QRect, row: int) -> None:
        """Paint a row's content in `rect`. The selection background and focus frame are already painted."""
        raise NotImplementedError

    def describe_row(self, row: int) -> str:
        """Return a row's plain text, for its tooltip and for screen readers."""
        raise NotImplementedError

    def select_row(self, row: int, modifiers: Qt.KeyboardModifier) -> None:
        """Handle a click on `row`, or a key that reaches it. Lists with multiple selection override this."""
        self.row_selected.emit(row)

    def is_row_selected(self, row: int) -> bool:
        return row == self.currentIndex().row()

    @property
    def row_count(self) -> int:
        return self._model.row_count

    def set_row_count(self, count: int) -> None:
        """Repaint with `count` rows. The current row is kept unless the count changes."""
        if count != self._model.row_count:
            self._model.beginResetModel()
            self._model.row_count = count
            self._model.endResetModel()
        self.viewport().update()

    def set_current_row(self, row: int) -> None:
        """Make `row` current and scroll to it."""
        self.setCurrentIndex(self._model.index(row))

    def get_visible_rows(self) -> range:
        last_row = self.rowAt(self.viewport().height() - 1)
        return range(max(self.rowAt(0), 0), last_row + 1 if last_row >= 0 else self.row_count)

    def get_row_rect(self, row: int) -> QRect:
        """Return a row's rectangle in viewport coordinates."""
        return QRect(0, self.rowViewportPosition(row), self.viewport().width(), self.rowHeight(row))

    def paintEvent(self, event: QPaintEvent) -> None:
        colors = get_theme_colors()
        with QPainter(self.viewport()) as painter:
            painter.setRenderHints(SMOOTH_RENDER_HINTS)
            if not self.row_count:
                draw_placeholder_text(painter, self.viewport().rect(), self.placeholder_text)
            for row in self.get_visible_rows():
                rect = self.get_row_rect(row).adjusted(4, 1, -4, -1)
                if self.is_row_selected(row):
                    fill_rounded_rect(painter, rect, colors.selected)
                if self.hasFocus() and row == self.currentIndex().row():
                    painter.setPen(colors.accent)
                    painter.setBrush(Qt.BrushStyle.NoBrush)
                    painter.drawRoundedRect(rect, 5, 5)
                self.paint_row(painter, rect.adjusted(6, 4, -6, -4), row)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        super().mousePressEvent(event)
        row = self.rowAt(int(event.position().y()))
        if event.button() == Qt.MouseButton.LeftButton and row >= 0:
            self.select_row(row, event.modifiers())
            self.row_activated.emit(row)
        self.viewport().update()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.text().strip() and event.text().isprintable():
            # Type-ahead search would read every row, and the window may have a shortcut for this key.
            event.ignore()
            return
        previous_row = self.currentIndex().row()
        super().keyPressEvent(event)
        row = self.currentIndex().row()
        is_activation_key = event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Space)
        if row >= 0 and (row != previous_row or is_activation_key):
            self.select_row(row, event.modifiers() & Qt.KeyboardModifier.ShiftModifier)
        if row >= 0 and is_activation_key:
            self.row_activated.emit(row)
        self.viewport().update()

    def keyboardSearch(self, search: str) -> None:
        """Disable type-ahead search, which Space would start."""


class _RowModel(QAbstractListModel):
    """Supplies only the row count, tooltips and accessible text; the view paints the rows itself."""

    def __init__(self, view: VirtualList) -> None:
        super().__init__(view)
        self._view = view
        self.row_count = 0

    def rowCount(self, parent: ModelIndex | None = None) -> int:
        return self.row_count

    def data(self, index: ModelIndex, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        if role == Qt.ItemDataRole.AccessibleTextRole:
            return self._view.describe_row(index.row())
        if role == Qt.ItemDataRole.ToolTipRole:
            return escape_tooltip(self._view.describe_row(index.row()))
        return None
