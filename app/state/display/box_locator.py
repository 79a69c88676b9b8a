"""Navigates to a box that was picked outside the canvas."""

from PySide6.QtCore import QObject, Signal

from app.state.dataset.navigator import ImageNavigator
from app.state.display.overlay import OverlayController
from app.state.display.source import DisplaySource


class BoxLocator(QObject):
    """Goes to an image, and selects one of its boxes once the image has loaded."""

    box_revealed = Signal()

    def __init__(self, navigator: ImageNavigator, display: DisplaySource, overlay: OverlayController) -> None:
        super().__init__()
        self._navigator = navigator
        self._display = display
        self._overlay = overlay
        self._target: tuple[str, int | None] | None = None
        overlay.changed.connect(self._on_overlay_changed)

    def reveal_box(self, image_id: str, box_id: int | None = None) -> None:
        """Show `image_id` and select `box_id`, unhiding classes if needed. None clears the selection."""
        self._target = (image_id, box_id)
        self._navigator.go_to_image(image_id)

    def _on_overlay_changed(self) -> None:
        if self._target is None or not self._display.shows_current_image:
            return
        image_id, box_id = self._target
        self._target = None
        if image_id != self._display.image_id:
            return
        scene = self._overlay.scene
        if box_id is not None and not scene.get_id_mask([box_id]).any():
            self._overlay.set_classes_hidden(scene.class_names, hidden=False)
        self._overlay.select_boxes([] if box_id is None else [box_id])
        self.box_revealed.emit()
