"""Previews of the predictions on a few validation images."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PySide6.QtCore import QRect, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QImage, QKeyEvent, QMouseEvent, QPainter, QPaintEvent, QPen, QResizeEvent
from PySide6.QtWidgets import QWidget

from app.state.training.run_state import TrainingRunState
from app.theme import get_theme_colors
from app.widgets.controls import TAB_FOCUS_ONLY, set_accessible_text
from app.widgets.painting import draw_elided_text, fill_rounded_rect
from app.workers.image_loader import scale_to_fit, to_qimage
from app.workers.latest_request import LatestRequestWorker
from model.boxes import Boxes, Size
from model.drawing import assign_distinct_colors
from model.images import read_image

_THUMBNAIL_SIDE = 400
_GAP = 8
_MAX_DRAWN_BOXES = 100


@dataclass(frozen=True)
class PreviewTile:
    """One image with the boxes predicted for it."""

    image_id: str
    boxes: Boxes
    caption_prefix: str = ""


class PreviewGrid(QWidget):
    """A two-column grid of preview tiles, activated by mouse or keyboard."""

    image_activated = Signal(str)

    def __init__(self) -> None:
        super().__init__()
        self.tiles: Sequence[PreviewTile] = ()
        self.thumbnails: dict[Path, tuple[QImage, Size] | None] = {}
        """The thumbnail and the full image size, or None if decoding failed."""
        self._run_state: TrainingRunState | None = None
        self._focus_index = 0

        self._loader = LatestRequestWorker("previews", _load_thumbnail, self._on_thumbnail_loaded)
        set_accessible_text(self, "Predictions on validation images", "Click an image to go to it")
        self.setFocusPolicy(TAB_FOCUS_ONLY)
        self.setCursor(Qt.CursorShape.PointingHandCursor)

    def show_run(self, run_state: TrainingRunState) -> None:
        if run_state is not self._run_state:
            self._run_state = run_state
            self.thumbnails = {}
        self.tiles = _create_tiles(run_state)
        paths = (run_state.dataset.get_image_path(tile.image_id) for tile in self.tiles)
        self._loader.replace_requests(path for path in paths if path not in self.thumbnails)
        self.setAccessibleDescription("; ".join(_format_caption(tile, run_state) for tile in self.tiles))
        self._update_height()
        self.update()

    def close_loader(self) -> None:
        self._loader.close()

    def get_tile_rect(self, index: int) -> QRect:
        width = (self.width() - _GAP) // 2
        height = width * 3 // 4 + self.fontMetrics().height() + 2
        return QRect(index % 2 * (width + _GAP), index // 2 * (height + _GAP // 2), width, height)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._update_height()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        for index, tile in enumerate(self.tiles):
            if self.get_tile_rect(index).contains(event.position().toPoint()):
                self.image_activated.emit(tile.image_id)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        """Handle Left, Right, Enter and Space. Up and Down propagate, to scroll the page."""
        steps: dict[int, int] = {
            Qt.Key.Key_Left: -1,
            Qt.Key.Key_Right: 1,
            Qt.Key.Key_Return: 0,
            Qt.Key.Key_Space: 0,
        }
        if not self.tiles or (step := steps.get(event.key())) is None:
            super().keyPressEvent(event)
            return
        self._focus_index = (self._focus_index + step) % len(self.tiles)
        self.update()
        if not step:
            self.image_activated.emit(self.tiles[self._focus_index].image_id)

    def paintEvent(self, event: QPaintEvent) -> None:
        if (run_state := self._run_state) is None:
            return
        with QPainter(self) as painter:
            painter.setRenderHints(
                QPainter.RenderHint.Antialiasing | QPainter.RenderHint.SmoothPixmapTransform
            )
            for index, tile in enumerate(self.tiles):
                if (rect := self.get_tile_rect(index)).intersects(event.rect()):
                    self._paint_tile(painter, rect, tile, run_state)
                if self.hasFocus() and index == self._focus_index % len(self.tiles):
                    painter.setPen(QPen(QColor(get_theme_colors().accent), 2))
                    painter.setBrush(Qt.BrushStyle.NoBrush)
                    painter.drawRoundedRect(rect.adjusted(1, 1, -1, -1), 3, 3)

    def _paint_tile(
        self, painter: QPainter, rect: QRect, tile: PreviewTile, run_state: TrainingRunState
    ) -> None:
        caption_height = self.fontMetrics().height() + 2
        frame = rect.adjusted(0, caption_height, 0, 0)
        theme = get_theme_colors()
        fill_rounded_rect(painter, frame, theme.canvas, 3)
        caption_rect = QRect(rect.x(), rect.y(), rect.width(), caption_height)
        draw_elided_text(painter, caption_rect, _format_caption(tile, run_state), theme.muted)
        if thumbnail := self.thumbnails.get(run_state.dataset.get_image_path(tile.image_id)):
            image, size = thumbnail
            target = QRect(
                frame.topLeft(), image.size().scaled(frame.size(), Qt.AspectRatioMode.KeepAspectRatio)
            )
            target.moveCenter(frame.center())
            painter.drawImage(target, image)
            painter.setBrush(Qt.BrushStyle.NoBrush)
            scale = np.tile(np.divide((target.width(), target.height()), size), 2)
            xyxy = tile.boxes.xyxy[:_MAX_DRAWN_BOXES] * scale + (target.x(), target.y()) * 2
            default_colors = assign_distinct_colors(run_state.class_names)
            for box, class_id in zip(xyxy, tile.boxes.class_ids, strict=False):
                color = (
                    run_state.dataset.get_class_color(run_state.class_names[class_id])
                    or default_colors[class_id]
                )
                for pen in (QPen(QColor(0, 0, 0, 110), 2.8), QPen(QColor(color), 1.6)):
                    painter.setPen(pen)
                    painter.drawRect(QRectF(*box[:2], *(box[2:] - box[:2])))

    def _update_height(self) -> None:
        self.setFixedHeight(self.get_tile_rect(len(self.tiles) - 1).bottom() + 1 if self.tiles else 0)

    def _on_thumbnail_loaded(self, path: Path, result: tuple[QImage, Size] | Exception) -> None:
        self.thumbnails[path] = None if isinstance(result, Exception) else result
        self.update()


def _create_tiles(run_state: TrainingRunState) -> list[PreviewTile]:
    """Return the latest predictions during a run; afterwards, the base model's beside the best model's."""
    previews = run_state.displayed_validation.previews if run_state.displayed_validation else ()
    if not (run_state.is_finished and run_state.baseline_validation):
        return [PreviewTile(preview.image_id, preview.boxes) for preview in previews]
    baseline_boxes = {preview.image_id: preview.boxes for preview in run_state.baseline_validation.previews}
    return [
        PreviewTile(preview.image_id, boxes, prefix)
        for preview in previews
        for prefix, boxes in (
            ("Before: ", baseline_boxes.get(preview.image_id, Boxes.from_arrays())),
            ("After: ", preview.boxes),
        )
    ]


def _format_caption(tile: PreviewTile, run_state: TrainingRunState) -> str:
    counts = Counter(tile.boxes.class_ids.tolist()).most_common()
    text = ", ".join(f"{count} {run_state.class_names[class_id]}" for class_id, count in counts)
    return tile.caption_prefix + (text or "nothing found")


def _load_thumbnail(path: Path) -> tuple[QImage, Size]:
    image = read_image(path, _THUMBNAIL_SIDE)
    return scale_to_fit(to_qimage(image.pixels), _THUMBNAIL_SIDE), image.size
