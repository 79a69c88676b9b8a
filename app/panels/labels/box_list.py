"""The list of the boxes on the canvas."""

from PySide6.QtCore import QRect, Qt
from PySide6.QtGui import QGuiApplication, QPainter

from app.state.display.scene import Scene
from app.state.workspace import Workspace
from app.theme import get_theme_colors
from app.widgets.painting import ALIGN_RIGHT, draw_elided_text, draw_thumbnail_card, fill_rounded_rect
from app.widgets.virtual_list import VirtualList
from app.workers.image_loader import DisplayImage


class BoxList(VirtualList):
    """One row for each box of the scene, with its crop. The selection is shared with the canvas."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__("Boxes in this image", 2.3)
        self._workspace = workspace
        self._overlay = workspace.overlay
        # A snapshot, because the list refreshes later than the canvas.
        self.scene = Scene()
        self._image: DisplayImage | None = None
        self.row_selected.connect(self._on_row_selected)

    def update_rows(self) -> None:
        self.scene = self._overlay.scene
        self._image = self._workspace.display.display_image
        self.set_row_count(len(self.scene.boxes))
        if len(rows := self.scene.get_rows(self._overlay.selected_ids)) == 1:
            self.set_current_row(int(rows[0]))

    def is_row_selected(self, row: int) -> bool:
        return self.scene.boxes.ids[row] in self._overlay.selected_ids

    def describe_row(self, row: int) -> str:
        return f"{self.scene.get_caption(row)}\n{self._format_detail(row)}"

    def paint_row(self, painter: QPainter, rect: QRect, row: int) -> None:
        scene = self.scene
        if self._image is None:
            return
        image = self._image.mipmaps[0]
        left, top, right, bottom = (
            scene.boxes.xyxy[row] * image.width() / self._image.decoded.size[0]
        ).tolist()
        crop_rect = (
            QRect(int(left), int(top), max(int(right - left), 1), max(int(bottom - top), 1)) & image.rect()
        )
        fill_rounded_rect(painter, QRect(rect.x(), rect.y(), 3, rect.height()), scene.get_color(row), 1)
        theme = get_theme_colors()
        detail_color = theme.warning if scene.boxes.ids[row] in scene.class_conflicts else theme.muted
        lines = (scene.get_class_name(row), self._format_detail(row))
        draw_thumbnail_card(
            painter,
            rect.adjusted(8, 0, -44, 0),
            None if crop_rect.isEmpty() else image,
            crop_rect,
            lines,
            detail_color,
        )
        if scene.is_prediction[row]:
            draw_elided_text(painter, rect, f"{scene.boxes.scores[row]:.2f}", theme.text, ALIGN_RIGHT)

    def _format_detail(self, row: int) -> str:
        scene = self.scene
        box_id = int(self.scene.boxes.ids[row])
        if box_id in scene.class_conflicts:
            return "Prediction · disagrees with a label"
        agreement = (
            f"model agrees, {scene.matched_scores[box_id]:.2f}" if box_id in scene.matched_scores else ""
        )
        parts = ["Prediction" if scene.is_prediction[row] else "Label", scene.get_status_text(row), agreement]
        if scene.is_prediction[row] and len(runner_up := scene.get_runner_up(row)):
            parts.append(f"X for {scene.class_names[runner_up.class_ids[0]]} {runner_up.scores[0]:.2f}")
        return " · ".join(filter(None, parts))

    def _on_row_selected(self, row: int) -> None:
        clicked_ids = {int(self.scene.boxes.ids[row])}
        is_toggling = QGuiApplication.keyboardModifiers() & (
            Qt.KeyboardModifier.ControlModifier | Qt.KeyboardModifier.ShiftModifier
        )
        self._overlay.select_boxes(self._overlay.selected_ids ^ clicked_ids if is_toggling else clicked_ids)
        if not self.hasFocus():
            self._workspace.reveal_selection()
