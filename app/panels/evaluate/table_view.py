"""A sortable Qt view of an evaluation `Table`."""

from collections.abc import Sequence
from typing import Any

from PySide6.QtCore import QAbstractTableModel, QModelIndex, QSignalBlocker, QSize, Qt, Signal
from PySide6.QtGui import QColor, QKeyEvent
from PySide6.QtWidgets import QHeaderView, QTableView

from app.widgets.controls import TAB_FOCUS_ONLY, escape_tooltip, set_accessible_text
from app.widgets.painting import ALIGN_LEFT, ALIGN_RIGHT
from app.widgets.virtual_list import ModelIndex
from model.evaluation.reporting.tables import Table, format_cell

_Role = Qt.ItemDataRole
_WIDEST_METRIC_TEXT = "-100.0"


class TableView(QTableView):
    """A read-only table whose rows are activated by click, Enter or Space."""

    row_activated = Signal(int)
    """The row's index in the `Table`, regardless of sorting."""

    def __init__(self, name: str, tooltip: str, sortable: bool = True) -> None:
        super().__init__()
        self._model = _TableModel(self)
        self.setModel(self._model)
        set_accessible_text(self, name, tooltip)
        self.setFocusPolicy(TAB_FOCUS_ONLY)
        self.setTabKeyNavigation(False)
        self.setShowGrid(False)
        self.setWordWrap(False)
        self.setIconSize(QSize(10, 10))
        self.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        self.setSelectionMode(QTableView.SelectionMode.SingleSelection)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 9)
        self.horizontalHeader().setHighlightSections(False)
        self.horizontalHeader().setTextElideMode(Qt.TextElideMode.ElideMiddle)
        self.horizontalHeader().setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        self.setSortingEnabled(sortable)
        # The arrow is part of the header text, because the style's indicator is too wide for narrow columns.
        self.horizontalHeader().setSortIndicatorShown(False)
        self.clicked.connect(self._activate_row)

    def show_table(
        self, table: Table, rows: Sequence[int] | None = None, row_colors: Sequence[str] = ()
    ) -> None:
        """Display `table`, limited to `rows` if given. The sort order and scroll position are kept.

        `row_colors` holds a swatch color for each row of `table`.
        """
        self._model.row_colors = row_colors
        self._model.set_table(table, range(len(table.rows)) if rows is None else rows)
        header = self.horizontalHeader()
        metrics = self.fontMetrics()
        with QSignalBlocker(header):
            header.setSortIndicator(self._model.sort_column, header.sortIndicatorOrder())
        header.setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        # Cells and titles can hold users' names, which must leave room for the first column.
        max_width = (12 if len(table.header) <= 2 else 5) * metrics.height()
        for column, title in enumerate(table.header[1:], 1):
            texts = [f"↓{title}", _WIDEST_METRIC_TEXT, *(format_cell(row[column]) for row in table.rows[:20])]
            header.resizeSection(column, min(max(map(metrics.horizontalAdvance, texts)) + 10, max_width))

    def fit_height_to_rows(self) -> None:
        header_height = self.horizontalHeader().sizeHint().height()
        self.setFixedHeight(header_height + self.verticalHeader().length() + 2 * self.frameWidth())

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Space) and self.currentIndex().isValid():
            self._activate_row(self.currentIndex())
        else:
            super().keyPressEvent(event)

    def _activate_row(self, index: QModelIndex) -> None:
        self.row_activated.emit(self._model.row_indices[index.row()])


class _TableModel(QAbstractTableModel):
    """Adapts a `Table` to Qt. Undefined (None) cells sort last in both directions."""

    def __init__(self, view: TableView) -> None:
        super().__init__(view)
        self.row_indices: list[int] = []
        self.row_colors: Sequence[str] = ()
        self._table = Table("", [], [])
        self._sort_title: str | None = None
        """A header title rather than an index, because columns differ between tables."""
        self._is_descending = False

    @property
    def sort_column(self) -> int:
        header = self._table.header
        return header.index(self._sort_title) if self._sort_title in header else -1

    def set_table(self, table: Table, rows: Sequence[int]) -> None:
        needs_reset = table.header != self._table.header or len(rows) != len(self.row_indices)
        if needs_reset:
            self.beginResetModel()
        self._table = table
        self.row_indices = list(rows)
        if (column := self.sort_column) >= 0:
            cells = {row: table.rows[row][column] for row in rows}
            keys = {row: cell.casefold() if isinstance(cell, str) else cell for row, cell in cells.items()}
            sort_keys: dict[int, Any] = {row: key for row, key in keys.items() if key is not None}
            self.row_indices = sorted(sort_keys, key=sort_keys.__getitem__, reverse=self._is_descending)
            self.row_indices += [row for row in rows if row not in sort_keys]
        if needs_reset:
            self.endResetModel()
        elif rows:
            self.dataChanged.emit(self.index(0, 0), self.index(len(rows) - 1, len(table.header) - 1))

    def sort(self, column: int, order: Qt.SortOrder = Qt.SortOrder.AscendingOrder) -> None:
        self._sort_title = self._table.header[column] if 0 <= column < len(self._table.header) else None
        self._is_descending = order == Qt.SortOrder.DescendingOrder
        self.set_table(self._table, self.row_indices)

    def rowCount(self, parent: ModelIndex | None = None) -> int:
        return len(self.row_indices)

    def columnCount(self, parent: ModelIndex | None = None) -> int:
        return len(self._table.header)

    def data(self, index: ModelIndex, role: int = _Role.DisplayRole) -> Any:
        if role == _Role.DecorationRole and self.row_colors and index.column() == 0:
            return QColor(self.row_colors[self.row_indices[index.row()]])
        return _get_role_data(
            format_cell(self._table.rows[self.row_indices[index.row()]][index.column()]), index.column(), role
        )

    def headerData(self, section: int, orientation: Qt.Orientation, role: int = _Role.DisplayRole) -> Any:
        if orientation == Qt.Orientation.Vertical:
            return None
        arrow = "↑↓"[self._is_descending] if section == self.sort_column else ""
        return _get_role_data(arrow + self._table.header[section], section, role)


def _get_role_data(text: str, column: int, role: int) -> Any:
    if role == _Role.TextAlignmentRole:
        return ALIGN_RIGHT if column else ALIGN_LEFT
    if role == _Role.ToolTipRole:
        return escape_tooltip(text)
    return text if role == _Role.DisplayRole else None
