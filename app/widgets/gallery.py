"""A virtualized grid of image crops: only the visible tiles are decoded and painted."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from numpy.typing import NDArray
from PySide6.QtCore import QRect, QRectF, Qt, Signal
from PySide6.QtGui import QColor, QImage, QKeyEvent, QMouseEvent, QPainter, QPaintEvent, QPen

from app.theme import get_theme_colors
from app.widgets.controls import TAB_FOCUS_ONLY, set_accessible_text
from app.widgets.painting import (
    HALO_COLOR,
    SMOOTH_RENDER_HINTS,
    draw_elided_text,
    draw_placeholder_text,
    fill_rounded_rect,
)
from app.widgets.tile_grid import TileGrid

_MIN_TILE_WIDTH = 110
_TILE_PADDING = 4
_MIN_CROP_CACHE_SIZE = 200

type CropRequest = tuple[Path, tuple[float, ...]]
"""An image path and the flattened xyxy pixel coordinates of the boxes to show; none for the whole image."""
type Crop = tuple[QImage, NDArray[Any]]
"""A square image and the boxes' xyxy coordinates, shape (N, 4), normalized to it."""


class CropLoader(Protocol):
    """Decodes crops in the background."""

    def replace_requests(self, requests: Iterable[CropRequest], /) -> None: ...

    def close(self) -> None: ...


type CropLoaderFactory = Callable[[Callable[[CropRequest, Crop | Exception], None]], CropLoader]
"""Creates a `CropLoader` that passes each result to the given callback, on the GUI thread."""


@dataclass(frozen=True)
class GalleryTile:
    crop_request: CropRequest
    title: str
    note: str
    pens: tuple[tuple[str, Qt.PenStyle], ...] = ()
    """The color and line style of each box."""


class Gallery(TileGrid):
    """A scrollable grid of crops with one current tile."""

    tile_activated = Signal(int)
    """Emitted with the index of a tile on a click, Enter or Space."""

    def __init__(self, create_loader: CropLoaderFactory, name: str) -> None:
        super().__init__(min_tile_width=_MIN_TILE_WIDTH)
        self.placeholder_text = ""
        self.get_tile: Callable[[int], GalleryTile] | None = None
        self.crop_cache: dict[CropRequest, Crop | None] = {}
        """None for an image that cannot be decoded."""
        self._current_request: CropRequest | None = None
        self._current_index = -1
        self._loader = create_loader(self._on_crop_loaded)
        set_accessible_text(self, name, "Click a crop to go to its image")
        self.setFocusPolicy(TAB_FOCUS_ONLY)
        self.viewport().setCursor(Qt.CursorShape.PointingHandCursor)

    def set_tiles(self, count: int, get_tile: Callable[[int], GalleryTile]) -> None:
        """Show `count` tiles. `get_tile` is called on demand with a tile's index."""
        self.get_tile = get_tile
        self.set_tile_count(count)

    def set_current_tile(self, index: int | None) -> None:
        """Make a tile current without emitting `tile_activated`, and scroll to it if it was not current."""
        if index is None or self.get_tile is None:
            self._current_request = None
        elif (index, self.get_tile(index).crop_request) != (self._current_index, self._current_request):
            self._select_tile(index, Qt.KeyboardModifier.NoModifier)

    def reset_position(self) -> None:
        """Scroll to the top and restart keyboard navigation at the first tile."""
        self._current_index = -1
        self.verticalScrollBar().setValue(0)

    def close_loader(self) -> None:
        self._loader.close()

    def mousePressEvent(self, event: QMouseEvent) -> None:
        if (index := self.find_tile_at(event.position().toPoint())) is not None:
            self._select_tile(index, event.modifiers())
            self.tile_activated.emit(index)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        is_activation_key = event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Space)
        if (index := self.get_key_target(event.key(), self._current_index)) is not None:
            self._navigate_to_tile(index, event.modifiers())
        elif is_activation_key and 0 <= self._current_index < self.tile_count:
            self.tile_activated.emit(self._current_index)
        else:
            super().keyPressEvent(event)

    def paintEvent(self, event: QPaintEvent) -> None:
        tiles = {index: self.get_tile(index) for index in self.get_visible_range() if self.get_tile}
        self._loader.replace_requests(
            tile.crop_request for tile in tiles.values() if tile.crop_request not in self.crop_cache
        )
        with QPainter(self.viewport()) as painter:
            painter.setRenderHints(SMOOTH_RENDER_HINTS)
            if not self.tile_count:
                draw_placeholder_text(painter, self.viewport().rect(), self.placeholder_text)
            for index, tile in tiles.items():
                self._paint_tile(painter, index, tile)

    def _is_tile_selected(self, index: int, tile: GalleryTile) -> bool:
        return tile.crop_request == self._current_request

    def _paint_tile(self, painter: QPainter, index: int, tile: GalleryTile) -> None:
        colors = get_theme_colors()
        rect = self.get_tile_rect(index)
        if self._is_tile_selected(index, tile):
            fill_rounded_rect(painter, rect, colors.selected)
        side = rect.width() - 2 * _TILE_PADDING
        crop_rect = QRect(rect.x() + _TILE_PADDING, rect.y() + _TILE_PADDING, side, side)
        painter.fillRect(crop_rect, colors.canvas)
        if crop := self.crop_cache.get(tile.crop_request):
            _paint_crop(painter, crop_rect, crop, tile.pens)
        elif tile.crop_request in self.crop_cache:
            draw_elided_text(painter, crop_rect, "Unreadable", colors.muted, Qt.AlignmentFlag.AlignCenter)
        line_height = self.fontMetrics().height()
        title_rect = QRect(crop_rect.left(), crop_rect.bottom() + 4, side, line_height)
        draw_elided_text(painter, title_rect, tile.title, colors.text)
        draw_elided_text(painter, title_rect.translated(0, line_height), tile.note, colors.muted)

    def _navigate_to_tile(self, index: int, modifiers: Qt.KeyboardModifier) -> None:
        """Handle an arrow key that moves to `index`."""
        self._select_tile(index, modifiers)

    def _select_tile(self, index: int, modifiers: Qt.KeyboardModifier) -> None:
        """Make a tile current and scroll the minimum distance that shows all of it."""
        assert self.get_tile
        tile = self.get_tile(index)
        self._current_index = index
        self._current_request = tile.crop_request
        self.setAccessibleDescription(f"{tile.title}, {tile.note}")
        self.ensure_tile_visible(index)

    def _on_crop_loaded(self, request: CropRequest, result: Crop | Exception) -> None:
        if len(self.crop_cache) > max(_MIN_CROP_CACHE_SIZE, 2 * len(self.get_visible_range())):
            oldest_request = next(iter(self.crop_cache))
            del self.crop_cache[oldest_request]
        self.crop_cache[request] = None if isinstance(result, Exception) else result
        self.viewport().update()


def _paint_crop(painter: QPainter, rect: QRect, crop: Crop, pens: Iterable[tuple[str, Qt.PenStyle]]) -> None:
    image, normalized_xyxy = crop
    painter.drawImage(rect, image)
    painter.setBrush(Qt.BrushStyle.NoBrush)
    xyxy = normalized_xyxy * rect.width() + (rect.x(), rect.y()) * 2
    for (x1, y1, x2, y2), (color, style) in zip(xyxy, pens, strict=False):
        for pen in (QPen(HALO_COLOR, 3.5), QPen(QColor(color), 2, style)):
            painter.setPen(pen)
            painter.drawRect(QRectF(x1, y1, x2 - x1, y2 - y1))
