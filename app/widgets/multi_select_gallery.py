"""A gallery with extended selection: Ctrl toggles a tile and Shift selects a range."""

from collections.abc import Callable, Mapping

import numpy as np
from numpy.typing import NDArray
from PySide6.QtCore import QEvent, Qt, Signal
from PySide6.QtGui import QColor, QKeyEvent, QPainter, QPen

from app.theme import get_theme_colors
from app.widgets.gallery import CropLoaderFactory, Gallery, GalleryTile
from app.widgets.keyboard import format_key_event


class MultiSelectGallery(Gallery):
    """While it has focus, its `shortcuts` (portable key text to handler) override the window's."""

    selection_changed = Signal()

    def __init__(
        self, create_loader: CropLoaderFactory, name: str, shortcuts: Mapping[str, Callable[[], object]]
    ) -> None:
        super().__init__(create_loader, name)
        self.selection_mask: NDArray[np.bool_] = np.zeros(0, bool)
        """Shape (tile_count,)."""
        self._anchor_index = 0
        self._shortcuts = {
            "Ctrl+A": self.select_all,
            "Esc": lambda: self._set_all_selected(False),
            **shortcuts,
        }
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)

    def set_selectable_tiles(
        self, selection_mask: NDArray[np.bool_], get_tile: Callable[[int], GalleryTile]
    ) -> None:
        """Show one tile per element of `selection_mask`, which the gallery then modifies in place."""
        self.selection_mask = selection_mask
        self.set_tiles(len(selection_mask), get_tile)

    def select_all(self) -> None:
        self._set_all_selected(True)

    def reset_position(self) -> None:
        super().reset_position()
        self._anchor_index = 0

    def event(self, event: QEvent) -> bool:
        if (
            event.type() == QEvent.Type.ShortcutOverride
            and isinstance(event, QKeyEvent)
            and format_key_event(event) in self._shortcuts
        ):
            event.accept()
            return True
        return super().event(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        handler = self._shortcuts.get(format_key_event(event))
        if handler is None:
            super().keyPressEvent(event)
        elif not event.isAutoRepeat():
            handler()

    def _is_tile_selected(self, index: int, tile: GalleryTile) -> bool:
        return bool(self.selection_mask[index])

    def _paint_tile(self, painter: QPainter, index: int, tile: GalleryTile) -> None:
        super()._paint_tile(painter, index, tile)
        if self.selection_mask[index]:
            painter.setPen(QPen(QColor(get_theme_colors().accent), 2))
            painter.setBrush(Qt.BrushStyle.NoBrush)
            painter.drawRoundedRect(self.get_tile_rect(index).adjusted(1, 1, -1, -1), 5, 5)

    def _navigate_to_tile(self, index: int, modifiers: Qt.KeyboardModifier) -> None:
        self._select_tile(index, modifiers)
        self.tile_activated.emit(index)

    def _select_tile(self, index: int, modifiers: Qt.KeyboardModifier) -> None:
        super()._select_tile(index, modifiers)
        if not modifiers & Qt.KeyboardModifier.ControlModifier:
            self.selection_mask[:] = False
        if modifiers & Qt.KeyboardModifier.ShiftModifier:
            first, last = sorted((self._anchor_index, index))
            self.selection_mask[first : last + 1] = True
        else:
            self.selection_mask[index] ^= True
            self._anchor_index = index
        self.selection_changed.emit()

    def _set_all_selected(self, is_selected: bool) -> None:
        self.selection_mask[:] = is_selected
        self.viewport().update()
        self.selection_changed.emit()
