"""The geometry, scrolling and key navigation of a virtualized grid of equally sized tiles."""

import math

from PySide6.QtCore import QPoint, QRect, Qt
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QAbstractScrollArea


class TileGrid(QAbstractScrollArea):
    """Lays out `tile_count` tiles, each an image above two lines of text. Subclasses paint the visible ones.

    This is not a `QListView`, whose layout is O(n): with 100,000 items a model reset takes 19 ms (180 ms
    with a Python model) against under 2 ms here, and every edit resets the tiles.
    """

    def __init__(self, *, min_tile_width: int, image_aspect_ratio: float = 1.0) -> None:
        super().__init__()
        self.tile_count = 0
        self._min_tile_width = min_tile_width
        self._image_aspect_ratio = image_aspect_ratio
        self.setFrameShape(QAbstractScrollArea.Shape.NoFrame)
        self.verticalScrollBar().setSingleStep(30)
        self.viewport().setAutoFillBackground(False)

    def set_tile_count(self, count: int) -> None:
        self.tile_count = count
        self._update_scroll_bar()
        self.viewport().update()

    def set_min_tile_width(self, width: int) -> None:
        """Change the tile size, keeping the first visible tile in the top row."""
        first_index = self.get_visible_range().start
        self._min_tile_width = width
        self.set_tile_count(self.tile_count)
        self.scroll_to_tile(first_index)

    def scroll_to_tile(self, index: int) -> None:
        """Scroll so that the tile is in the top row."""
        scroll_bar = self.verticalScrollBar()
        scroll_bar.setValue(scroll_bar.value() + self.get_tile_rect(index).top())

    def ensure_tile_visible(self, index: int) -> None:
        """Scroll the minimum distance that shows the whole tile."""
        rect = self.get_tile_rect(index)
        scroll_delta = min(rect.top(), max(rect.bottom() - self.viewport().height(), 0))
        self.verticalScrollBar().setValue(self.verticalScrollBar().value() + scroll_delta)
        self.viewport().update()

    def get_tile_rect(self, index: int) -> QRect:
        """Return a tile's rectangle in viewport coordinates."""
        width = self._content_width // self._column_count
        height = round(width / self._image_aspect_ratio) + 2 * self.fontMetrics().height() + 4
        row, column = divmod(index, self._column_count)
        return QRect(column * width, row * height - self.verticalScrollBar().value(), width, height)

    def get_visible_range(self) -> range:
        """Return the indices of the tiles that intersect the viewport."""
        scroll_offset = self.verticalScrollBar().value()
        row_height = self.get_tile_rect(0).height()
        first_row = scroll_offset // row_height
        last_row = (scroll_offset + self.viewport().height()) // row_height
        column_count = self._column_count
        return range(first_row * column_count, min((last_row + 1) * column_count, self.tile_count))

    def find_tile_at(self, position: QPoint) -> int | None:
        """Return the index of the tile at a viewport `position`."""
        indices = self.get_visible_range()
        return next((index for index in indices if self.get_tile_rect(index).contains(position)), None)

    def get_key_target(self, key: int, current_index: int) -> int | None:
        """Return the index to which a navigation `key` moves from `current_index`, or None for other keys."""
        page_size = max(self.viewport().height() // self.get_tile_rect(0).height(), 1) * self._column_count
        offsets: dict[int, int] = {
            Qt.Key.Key_Left: -1,
            Qt.Key.Key_Right: 1,
            Qt.Key.Key_Up: -self._column_count,
            Qt.Key.Key_Down: self._column_count,
            Qt.Key.Key_PageUp: -page_size,
            Qt.Key.Key_PageDown: page_size,
            Qt.Key.Key_Home: -self.tile_count,
            Qt.Key.Key_End: self.tile_count,
        }
        if not self.tile_count or key not in offsets:
            return None
        return min(max(current_index + offsets[key], 0), self.tile_count - 1)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._update_scroll_bar()

    @property
    def _content_width(self) -> int:
        """Excludes the scroll bar even when it is hidden; otherwise its visibility could oscillate."""
        return self.width() - self.verticalScrollBar().sizeHint().width()

    @property
    def _column_count(self) -> int:
        return max(self._content_width // self._min_tile_width, 1)

    def _update_scroll_bar(self) -> None:
        content_height = math.ceil(self.tile_count / self._column_count) * self.get_tile_rect(0).height()
        viewport_height = self.viewport().height()
        self.verticalScrollBar().setRange(0, max(content_height - viewport_height, 0))
        self.verticalScrollBar().setPageStep(viewport_height)
