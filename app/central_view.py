"""The center of the window, which shows either the canvas or the image grid."""

from collections.abc import Callable

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QStackedWidget, QWidget

from app.state.workspace import Workspace
lazy from app.panels.images.grid_page import ImageGridPage


class CentralView(QStackedWidget):
    """Starts with `canvas_page`, and creates the grid when it is first shown."""

    mode_changed = Signal()

    def __init__(
        self,
        workspace: Workspace,
        canvas_page: QWidget,
        canvas: QWidget,
        create_grid_page: Callable[[], ImageGridPage],
    ) -> None:
        super().__init__()
        self.grid_page: ImageGridPage | None = None
        self._workspace = workspace
        self._canvas = canvas
        self.focus_widget = canvas
        """The canvas or the grid. Not a focus proxy, which would reorder the Tab chain."""
        self._create_grid_page = create_grid_page
        self._video_source = workspace.playback.source
        self.addWidget(canvas_page)
        workspace.session.opened.connect(self.show_canvas)
        workspace.box_revealed.connect(self._on_box_revealed)
        workspace.playback.changed.connect(self._on_playback_changed)

    @property
    def is_grid_visible(self) -> bool:
        return self.currentIndex() > 0

    def take_focus(self) -> None:
        self.focus_widget.setFocus()

    def toggle_grid(self) -> None:
        if self.is_grid_visible:
            self.show_canvas()
        else:
            self.show_grid()

    def show_canvas(self) -> None:
        self._show_page(0, self._canvas)

    def show_grid(self) -> None:
        if self.grid_page is None:
            self.grid_page = self._create_grid_page()
            self.addWidget(self.grid_page)
        # Class keys would otherwise change boxes that are no longer shown as selected.
        self._workspace.overlay.select_boxes(())
        self._workspace.playback.set_playing(False)
        self._show_page(1, self.grid_page.grid)

    def _show_page(self, index: int, focus_widget: QWidget) -> None:
        self.setCurrentIndex(index)
        self.focus_widget = focus_widget
        self.take_focus()
        self.mode_changed.emit()

    def _on_box_revealed(self) -> None:
        if self.is_grid_visible:
            self.show_canvas()

    def _on_playback_changed(self) -> None:
        """Give the canvas the focus when a video opens, so that Space plays it."""
        source = self._workspace.playback.source
        is_new_source = source is not None and source is not self._video_source
        self._video_source = source
        if is_new_source:
            self.show_canvas()
