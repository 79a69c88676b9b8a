"""The list of classes, with each one's color, shortcut key, counts and visibility."""

from collections import Counter
from dataclasses import dataclass

from PySide6.QtCore import QPoint, QRect, Signal
from PySide6.QtGui import QContextMenuEvent, QMouseEvent, QPainter

from app.state.display.editing import CLASS_KEYS
from app.state.workspace import Workspace
from app.theme import get_theme_colors, load_icon
from app.widgets.painting import ALIGN_RIGHT, draw_elided_text, fill_rounded_rect
from app.widgets.virtual_list import VirtualList
from model.class_names import is_placeholder_class

_BUTTON_WIDTH = 26


@dataclass(frozen=True)
class ClassRow:
    """One class, with its box count in the scene and, once indexed, in the dataset."""

    name: str
    color: str
    class_id: int | None
    """None for a class that only the model has."""
    visible_count: int
    total_count: int | None


class ClassList(VirtualList):
    """The class rows, each with a visibility button and a menu button."""

    menu_requested = Signal(object, QPoint)

    def __init__(self, workspace: Workspace) -> None:
        super().__init__("Classes", 0.9)
        self.rows: list[ClassRow] = []
        self._session = workspace.session
        self._overlay = workspace.overlay
        self._editing = workspace.editing
        self.row_selected.connect(self._on_row_selected)

    def update_rows(self) -> None:
        """List the dataset's classes, then the model's classes that are in the scene or hidden."""
        scene = self._overlay.scene
        dataset = self._session.dataset
        if self._session.is_busy:
            return
        self.placeholder_text = (
            "No classes yet. Draw a box, accept a prediction, or add one." if dataset else ""
        )
        dataset_class_count = len(dataset.classes) if dataset else 0
        total_counts = (
            dict(enumerate(dataset.get_class_counts())) if dataset and self._session.is_indexed else {}
        )
        visible_counts = Counter(scene.boxes.class_ids.tolist())
        self.rows = [
            ClassRow(
                name,
                scene.class_colors[index],
                index if index < dataset_class_count else None,
                visible_counts[index],
                total_counts.get(index),
            )
            for index, name in enumerate(scene.class_names)
            if visible_counts[index]
            or (
                not is_placeholder_class(name)
                if index < dataset_class_count
                else self._overlay.is_class_hidden(name)
            )
        ]
        self.set_row_count(len(self.rows))

    def is_row_selected(self, row: int) -> bool:
        class_id = self.rows[row].class_id
        return class_id is not None and class_id == self._editing.class_selection.class_id

    def describe_row(self, row: int) -> str:
        class_row = self.rows[row]
        total = "" if class_row.total_count is None else f", {class_row.total_count:,} labeled in the dataset"
        return f"{class_row.name}: {class_row.visible_count:,} shown{total}"

    def paint_row(self, painter: QPainter, rect: QRect, row: int) -> None:
        class_row = self.rows[row]
        theme = get_theme_colors()
        is_hidden = self._overlay.is_class_hidden(class_row.name)
        rect = rect.adjusted(0, -3, 0, 3)
        if class_row.class_id is not None and class_row.class_id < len(CLASS_KEYS):
            draw_elided_text(painter, rect, CLASS_KEYS[class_row.class_id], theme.muted)
        fill_rounded_rect(painter, QRect(rect.x() + 16, rect.center().y() - 5, 12, 12), class_row.color, 3)
        counts = " / ".join(
            f"{count:,}" for count in (class_row.visible_count, class_row.total_count) if count is not None
        )
        counts = "hidden" if is_hidden else counts
        text_rect = rect.adjusted(36, 0, -2 * _BUTTON_WIDTH - 4, 0)
        draw_elided_text(
            painter, text_rect, counts, theme.text if class_row.visible_count else theme.muted, ALIGN_RIGHT
        )
        text_rect.setRight(text_rect.right() - self.fontMetrics().horizontalAdvance(counts) - 8)
        draw_elided_text(painter, text_rect, class_row.name, theme.faint if is_hidden else theme.text)
        load_icon("eye-off" if is_hidden else "eye").paint(
            painter, self.get_visibility_button_rect(row).adjusted(4, 0, -4, 0)
        )
        load_icon("more").paint(painter, self.get_menu_button_rect(row).adjusted(4, 0, -4, 0))

    def get_menu_button_rect(self, row: int) -> QRect:
        rect = self.get_row_rect(row)
        return QRect(rect.right() - _BUTTON_WIDTH - 6, rect.y(), _BUTTON_WIDTH, rect.height())

    def get_visibility_button_rect(self, row: int) -> QRect:
        return self.get_menu_button_rect(row).translated(-_BUTTON_WIDTH, 0)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        point = event.position().toPoint()
        row = self.rowAt(point.y())
        if row >= 0 and self.get_visibility_button_rect(row).contains(point):
            name = self.rows[row].name
            self._overlay.set_classes_hidden([name], not self._overlay.is_class_hidden(name))
        elif row >= 0 and self.get_menu_button_rect(row).contains(point):
            self.menu_requested.emit(self.rows[row], event.globalPosition().toPoint())
        else:
            super().mousePressEvent(event)

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        is_mouse_event = event.reason() == QContextMenuEvent.Reason.Mouse
        row = self.rowAt(event.y()) if is_mouse_event else self.currentIndex().row()
        if row >= 0:
            self.menu_requested.emit(self.rows[row], event.globalPos())

    def _on_row_selected(self, row: int) -> None:
        # Keyboard navigation must not relabel the selected boxes on every step.
        if (class_id := self.rows[row].class_id) is not None:
            editing = self._editing
            select_class = editing.class_selection.select_class if self.hasFocus() else editing.assign_class
            select_class(class_id)
