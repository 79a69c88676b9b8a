"""The sidebar's list of thumbnails, with each image's label state."""

from pathlib import PurePosixPath

from PySide6.QtCore import QRect, Qt, Signal
from PySide6.QtGui import QContextMenuEvent, QPainter, QPaintEvent

from app.panels.images.thumbnails import ThumbnailProvider
from app.state.workspace import Workspace
from app.theme import load_icon
from app.widgets.painting import draw_thumbnail_card
from app.widgets.virtual_list import VirtualList
from app.workers.timers import CoalescingTimer

_THUMBNAIL_SIDE = 128
_MAX_CACHED_THUMBNAILS = 200


class ImageList(VirtualList):
    """The navigator's images. Thumbnails are loaded in the background, for the visible rows only."""

    menu_requested = Signal(object)
    """The global `QPoint` at which to show the menu for the selected images."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__("Images", 2.7)
        self._navigator = navigator = workspace.navigator
        self._selection = workspace.image_selection
        self._thumbnails = ThumbnailProvider(
            workspace, self, long_side=_THUMBNAIL_SIDE, max_count=_MAX_CACHED_THUMBNAILS
        )
        self._request_timer = CoalescingTimer(self, self._request_thumbnails, delay_ms=40)
        self._sync_timer = CoalescingTimer(self, self._sync_current_row)
        repaint_timer = CoalescingTimer(self, self.viewport().update)
        navigator.list_changed.connect(self._on_list_changed)
        navigator.current_image_changed.connect(self._sync_timer.schedule)
        self._selection.changed.connect(repaint_timer.schedule)
        self._thumbnails.changed.connect(self.viewport().update)
        self._on_list_changed()

    def select_row(self, row: int, modifiers: Qt.KeyboardModifier) -> None:
        self._selection.select_index(row, modifiers)
        if len(self._selection) > 1:
            # On the canvas, Del and Space would apply to the current image only.
            self.setFocus()

    def is_row_selected(self, row: int) -> bool:
        return self._navigator.image_ids[row] in self._selection

    def describe_row(self, row: int) -> str:
        image_id = self._navigator.image_ids[row]
        return f"{image_id}\n{self._thumbnails.get_status(image_id).text}"

    def paint_row(self, painter: QPainter, rect: QRect, row: int) -> None:
        image_id = self._navigator.image_ids[row]
        status = self._thumbnails.get_status(image_id)
        if status.is_reviewed:
            load_icon("check").paint(painter, QRect(rect.right() - 15, rect.center().y() + 2, 16, 16))
        lines = (PurePosixPath(image_id).name, status.text)
        draw_thumbnail_card(
            painter, rect, self._thumbnails.get_thumbnail(image_id), None, lines, status.color
        )

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        self._request_timer.schedule()

    def contextMenuEvent(self, event: QContextMenuEvent) -> None:
        row = self.rowAt(event.y()) if event.reason() == QContextMenuEvent.Reason.Mouse else -1
        if row >= 0 and not self.is_row_selected(row):
            self._selection.select_index(row)
        self.menu_requested.emit(event.globalPos())

    def _on_list_changed(self) -> None:
        self.placeholder_text = self._thumbnails.get_empty_list_text()
        self.set_row_count(len(self._navigator.image_ids))
        self._sync_timer.schedule()

    def _sync_current_row(self) -> None:
        if self._navigator.current_index >= 0:
            self.set_current_row(self._navigator.current_index)
        self.viewport().update()

    def _request_thumbnails(self) -> None:
        self._thumbnails.request_thumbnails(self._navigator.image_ids[row] for row in self.get_visible_rows())
