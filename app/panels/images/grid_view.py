"""A grid of whole images with their labels. Only the visible tiles are read and painted."""

from pathlib import PurePosixPath
from typing import NamedTuple

import numpy as np
from PySide6.QtCore import QRect, QRectF, Qt, Signal
from PySide6.QtGui import (
    QColor,
    QContextMenuEvent,
    QKeyEvent,
    QMouseEvent,
    QPainter,
    QPaintEvent,
    QPen,
    QShowEvent,
)

from app.panels.images.thumbnails import ThumbnailProvider
from app.state.workspace import Workspace
from app.theme import get_theme_colors, load_icon
from app.widgets.controls import set_accessible_text
from app.widgets.painting import (
    HALO_COLOR,
    draw_elided_text,
    draw_placeholder_text,
    fill_rounded_rect,
    fit_rect,
)
from app.widgets.tile_grid import TileGrid
from app.workers.background_cache import BackgroundCache
from model.data.dataset import Dataset
from model.data.editing.editor import ChangeEvent
from model.evaluation.reporting.plots import get_class_colors

MIN_TILE_WIDTH = 120
DEFAULT_TILE_WIDTH = 170
MAX_TILE_WIDTH = 340
_TILE_PADDING = 5
_THUMBNAIL_SIDES = (160, 256, 512)
_MIN_CACHED_TILES = 100
_CACHED_PAGE_COUNT = 3
_MAX_BOXES_PER_TILE = 500
"""A tile with more boxes would show nothing but lines."""


class _TileBoxes(NamedTuple):
    rects_by_class: dict[int, list[QRectF]]
    """In image pixels, by class id."""
    image_size: tuple[int, int]


class ImageGrid(TileGrid):
    """The navigator's images, with the same selection as the image list."""

    image_activated = Signal()
    """The current image was double-clicked, or Enter was pressed."""
    menu_requested = Signal(object)
    """The global `QPoint` at which to show the menu for the selected images."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(min_tile_width=DEFAULT_TILE_WIDTH, image_aspect_ratio=4 / 3)
        self._navigator = navigator = workspace.navigator
        self._session = workspace.session
        self._selection = workspace.image_selection
        self._colored_classes: tuple[str, ...] | None = None
        self._class_colors: list[str] = []
        self._thumbnails = ThumbnailProvider(
            workspace, self, long_side=_THUMBNAIL_SIDES[0], max_count=_MIN_CACHED_TILES
        )
        self._boxes = BackgroundCache(
            "tile boxes", _load_boxes, self._thumbnails.schedule_change, _MIN_CACHED_TILES
        )
        set_accessible_text(self, "Image grid", "Double-click an image to edit it; right-click for the menu")
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        navigator.list_changed.connect(self._on_list_changed)
        navigator.current_image_changed.connect(self._scroll_to_current_image)
        self._session.opened.connect(self._boxes.clear)
        self._session.edited.connect(self._on_edited)
        self._selection.changed.connect(self.viewport().update)
        self._thumbnails.changed.connect(self.viewport().update)
        workspace.closing.connect(self._boxes.close)
        self._on_list_changed()

    def showEvent(self, event: QShowEvent) -> None:
        self._scroll_to_current_image()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        index = self.find_tile_at(event.position().toPoint())
        if index is not None and event.button() == Qt.MouseButton.LeftButton:
            self._selection.select_index(index, event.modifiers())

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        if event.modifiers() or event.button() != Qt.MouseButton.LeftButton:
            self.mousePressEvent(event)
        elif self.find_tile_at(event.position().toPoint()) is not None:
            self.image_activated.emit()

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        index = self.find_tile_at(event.pos()) if event.reason() == QContextMenuEvent.Reason.Mouse else None
        if index is not None and self._navigator.image_ids[index] not in self._selection:
            self._selection.select_index(index)
        self.menu_requested.emit(event.globalPos())

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if (index := self.get_key_target(event.key(), self._navigator.current_index)) is not None:
            self._selection.select_index(index, event.modifiers() & Qt.KeyboardModifier.ShiftModifier)
        elif event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter):
            self.image_activated.emit()
        else:
            super().keyPressEvent(event)

    def paintEvent(self, event: QPaintEvent) -> None:
        indices = self.get_visible_range()
        self._request_tiles(indices)
        with QPainter(self.viewport()) as painter:
            painter.fillRect(self.viewport().rect(), get_theme_colors().panel)
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
            if not self.tile_count:
                draw_placeholder_text(painter, self.viewport().rect(), self._thumbnails.get_empty_list_text())
            for index in indices:
                self._paint_tile(painter, index)

    def _request_tiles(self, indices: range) -> None:
        """Load the tiles at `indices`, with the smallest thumbnail size that is sharp at the tile size."""
        dataset = self._session.dataset
        if dataset is None or self._session.is_busy:
            return
        device_width = self.get_tile_rect(0).width() * self.devicePixelRatioF() - 2 * _TILE_PADDING
        side = next((side for side in _THUMBNAIL_SIDES if side >= device_width), _THUMBNAIL_SIDES[-1])
        cache_size = max(_CACHED_PAGE_COUNT * len(indices), _MIN_CACHED_TILES)
        self._thumbnails.set_size(long_side=side, max_count=cache_size)
        self._boxes.set_max_size(cache_size)
        image_ids = self._navigator.image_ids[indices.start : indices.stop]
        self._thumbnails.request_thumbnails(image_ids)
        self._boxes.request_keys((dataset, image_id) for image_id in image_ids)

    def _paint_tile(self, painter: QPainter, index: int) -> None:
        colors = get_theme_colors()
        image_id = self._navigator.image_ids[index]
        tile_rect = self.get_tile_rect(index).adjusted(1, 1, -1, -1)
        if image_id in self._selection:
            fill_rounded_rect(painter, tile_rect, colors.selected)
            painter.setPen(QPen(QColor(colors.accent), 2))
            painter.drawRoundedRect(tile_rect, 5, 5)
        line_height = self.fontMetrics().height()
        content_rect = tile_rect.adjusted(_TILE_PADDING, _TILE_PADDING, -_TILE_PADDING, -_TILE_PADDING)
        frame_rect = content_rect.adjusted(0, 0, 0, -2 * line_height - 1)
        painter.fillRect(frame_rect, colors.canvas)
        if (thumbnail := self._thumbnails.get_thumbnail(image_id)) is not None:
            image_rect = fit_rect(thumbnail.size(), frame_rect)
            painter.drawImage(image_rect, thumbnail)
            self._paint_boxes(painter, image_rect, image_id)
        status = self._thumbnails.get_status(image_id)
        title_rect = QRect(frame_rect.left(), frame_rect.bottom() + 4, frame_rect.width(), line_height)
        status_rect = title_rect.translated(0, line_height)
        draw_elided_text(painter, title_rect, PurePosixPath(image_id).name, colors.text)
        draw_elided_text(
            painter, status_rect.adjusted(0, 0, -16 * status.is_reviewed, 0), status.text, status.color
        )
        if status.is_reviewed:
            load_icon("check").paint(painter, status_rect, Qt.AlignmentFlag.AlignRight)

    def _paint_boxes(self, painter: QPainter, image_rect: QRect, image_id: str) -> None:
        dataset = self._session.dataset
        boxes = self._boxes.get_value((dataset, image_id)) if dataset else None
        if dataset is None or boxes is None:
            return
        class_colors = self._get_class_colors(dataset)
        painter.save()
        painter.translate(image_rect.topLeft())
        painter.scale(image_rect.width() / boxes.image_size[0], image_rect.height() / boxes.image_size[1])
        painter.setBrush(Qt.BrushStyle.NoBrush)
        for class_id, rects in boxes.rects_by_class.items():
            color = QColor(class_colors[class_id] if class_id < len(class_colors) else "white")
            # The halo is a second one-pixel line, because wider pens are an order of magnitude slower.
            for pen_color, offset in ((HALO_COLOR, boxes.image_size[0] / image_rect.width()), (color, 0)):
                painter.translate(offset, offset)
                painter.setPen(QPen(pen_color, 0))
                painter.drawRects(rects)
                painter.translate(-offset, -offset)
        painter.restore()

    def _get_class_colors(self, dataset: Dataset) -> list[str]:
        if dataset.classes is not self._colored_classes:
            self._colored_classes = dataset.classes
            self._class_colors = get_class_colors(dataset, dataset.classes)
        return self._class_colors

    def _on_list_changed(self) -> None:
        self.set_tile_count(len(self._navigator.image_ids))

    def _on_edited(self, _: ChangeEvent) -> None:
        self._boxes.invalidate()
        self._colored_classes = None

    def _scroll_to_current_image(self) -> None:
        if self._navigator.current_index >= 0 and self.isVisible():
            self.ensure_tile_visible(self._navigator.current_index)
            self.setAccessibleDescription(self._navigator.current_image_id or "")


def _load_boxes(request: tuple[Dataset, str]) -> _TileBoxes:
    dataset, image_id = request
    labels = dataset.get_labels(image_id)
    boxes = labels.boxes[np.arange(min(len(labels.boxes), _MAX_BOXES_PER_TILE))]
    rects_by_class: dict[int, list[QRectF]] = {}
    for class_id, (x1, y1, x2, y2) in zip(boxes.class_ids.tolist(), boxes.xyxy.tolist(), strict=True):
        rects_by_class.setdefault(class_id, []).append(QRectF(x1, y1, x2 - x1, y2 - y1))
    return _TileBoxes(rects_by_class, labels.size)
