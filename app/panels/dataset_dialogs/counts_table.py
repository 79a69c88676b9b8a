"""A table of the images and boxes in each split."""

from collections import Counter
from collections.abc import Mapping

from PySide6.QtCore import Qt
from PySide6.QtGui import QFont
from PySide6.QtWidgets import QAbstractItemView, QHeaderView, QTableWidget, QTableWidgetItem

from app.widgets.controls import set_accessible_text
from app.widgets.painting import ALIGN_RIGHT
from model.data.formats.writer import UNSPLIT
from model.data.layout.naming import SPLITS
from model.data.splitting.plan import SplitCounts

_COLUMN_TITLES = {**{split: split.capitalize() for split in SPLITS}, UNSPLIT: "No split", "": "All"}
_COLUMN_WIDTH = 76
_MAX_CLASS_ROWS = 1000


class SplitCountsTable(QTableWidget):
    """One column per split: its images, its boxes, and then its boxes of each class."""

    def __init__(self) -> None:
        super().__init__()
        set_accessible_text(self, "Summary", "The images in each split, and the boxes of each class")
        self.setEditTriggers(QAbstractItemView.EditTrigger.NoEditTriggers)
        self.setSelectionMode(QAbstractItemView.SelectionMode.NoSelection)
        self.setTabKeyNavigation(False)
        self.setShowGrid(False)
        self.setWordWrap(False)
        self.verticalHeader().hide()
        self.verticalHeader().setDefaultSectionSize(self.fontMetrics().height() + 8)
        self.horizontalHeader().setDefaultAlignment(ALIGN_RIGHT)
        self.horizontalHeader().setDefaultSectionSize(_COLUMN_WIDTH)

    def set_counts(self, counts: Mapping[str, SplitCounts]) -> None:
        splits = [split for split in _COLUMN_TITLES if split in counts]
        columns = [counts[split] for split in splits]
        class_totals = sum((column.box_counts for column in columns), Counter[str]())
        total_rows = [
            ("Images", [column.image_count for column in columns]),
            ("Boxes", [column.box_counts.total() for column in columns]),
        ]
        class_rows = [
            (name, [column.box_counts[name] for column in columns])
            for name, _ in class_totals.most_common(_MAX_CLASS_ROWS)
        ]
        rows = total_rows + class_rows if splits else []
        self.setRowCount(len(rows))
        self.setColumnCount(len(splits) + 1)
        self.setHorizontalHeaderLabels(["", *(_COLUMN_TITLES[split] for split in splits)])
        self.horizontalHeader().setSectionResizeMode(0, QHeaderView.ResizeMode.Stretch)
        total_font = self.font()
        total_font.setWeight(QFont.Weight.DemiBold)
        for row, (title, values) in enumerate(rows):
            for column, text in enumerate([title, *(f"{value:,}" for value in values)]):
                item = QTableWidgetItem(text)
                item.setFlags(Qt.ItemFlag.ItemIsEnabled)
                if column:
                    item.setTextAlignment(ALIGN_RIGHT)
                if row < len(total_rows):
                    item.setFont(total_font)
                self.setItem(row, column, item)
