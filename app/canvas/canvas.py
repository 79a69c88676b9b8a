"""The canvas widget: owns the viewport, and forwards Qt events to the pointer controller and renderer."""

from dataclasses import replace
from functools import partial

import numpy as np
from PySide6.QtCore import QEvent, QPoint, Qt, Signal
from PySide6.QtGui import (
    QMouseEvent,
    QNativeGestureEvent,
    QPainter,
    QPaintEvent,
    QResizeEvent,
    QWheelEvent,
)
from PySide6.QtWidgets import QApplication, QWidget

from app.canvas.painting import ToneAdjustment, paint_draft_box
from app.canvas.pointer import SELECTION_MODIFIERS, PointerController
from app.canvas.renderer import CanvasRenderer
from app.canvas.viewport import Point, Viewport
from app.state.display.class_selection import get_class_ids_by_title
from app.state.display.click_to_box import ClickToBoxController
from app.state.display.segmentation import SegmentationController
from app.state.workspace import Workspace
from app.widgets.name_picker import PICKER_WIDTH, NamePicker
from model.boxes import FloatArray, Size

ZOOM_STEP = 1.25
_ANGLE_DELTA_PER_WHEEL_STEP = 120
_BOXES_HIDDEN_TOPIC = "hidden"


class Canvas(QWidget):
    """Displays the current image or video frame with its boxes, with zoom, pan and box editing."""

    changed = Signal()
    """Emitted when the viewport, the pointer hint or a mode changes."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.viewport = Viewport.create_fitted((1, 1), (1, 1))
        self.click_to_box = _create_click_to_box(workspace)
        self.pointer = PointerController(workspace, self.click_to_box)
        self.tone = ToneAdjustment()
        self._workspace = workspace
        self._display = workspace.display
        self._overlay = workspace.overlay
        self._renderer = CanvasRenderer(workspace, self.pointer)
        self._is_fitted = True
        self._last_pan_position: Point | None = None
        self._pending_xyxy: FloatArray | None = None
        """A drawn box that is waiting for its class to be picked."""
        self.setAccessibleName("Canvas")
        # A description instead of a tooltip, which would cover the image.
        self.setAccessibleDescription(
            "The image and its boxes. F6 moves to the panels; F1 lists the shortcuts"
        )
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        self.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.setMouseTracking(True)
        self.setMinimumSize(320, 240)
        self._overlay.changed.connect(self._on_scene_changed)
        self._overlay.selection_changed.connect(self.update)
        self._display.full_resolution_loaded.connect(self.update)
        workspace.box_revealed.connect(self.scroll_to_selection)
        self.pointer.changed.connect(self._on_pointer_changed)
        self.pointer.box_drawn.connect(self._on_box_drawn)
        self.click_to_box.changed.connect(self._on_pointer_changed)
        self.click_to_box.box_found.connect(self._on_box_drawn)

    def fit_to_window(self) -> None:
        self._set_viewport(Viewport.create_fitted(self.viewport.image_size, (self.width(), self.height())))

    def zoom_by(self, factor: float, anchor: Point | None = None) -> None:
        """Zoom about the canvas point `anchor`, which defaults to the center."""
        self._set_viewport(self.viewport.zoom_by(factor, anchor or (self.width() / 2, self.height() / 2)))

    def scroll_to_selection(self) -> None:
        """Take the keyboard focus and pan to the first selected box if it is out of view."""
        self.setFocus()
        if len(boxes := self._overlay.selected_boxes):
            self._set_viewport(self.viewport.scroll_to_box(boxes.xyxy[0]))

    def set_tone(self, tone: ToneAdjustment) -> None:
        self.tone = tone
        self.update()

    def set_boxes_hidden(self, is_hidden: bool) -> None:
        """Hide or show all boxes and clear the selection. A notification is shown while they are hidden."""
        notifications = self._workspace.notifications
        self.pointer.are_boxes_visible = not is_hidden
        notifications.clear_topic(_BOXES_HIDDEN_TOPIC)
        if is_hidden:
            show_action = ("Show them (H)", lambda: self.set_boxes_hidden(False))
            notifications.show_prompt("Boxes are hidden.", show_action, topic=_BOXES_HIDDEN_TOPIC)
        self._overlay.select_boxes(())
        self.pointer.handle_move(self.pointer.position, self.viewport)

    def set_captions_visible(self, is_visible: bool) -> None:
        self._workspace.settings.are_captions_visible = is_visible
        self.update()

    def open_class_picker(self) -> None:
        """Open a class picker for the box that was just drawn, or else for the selection."""
        pending_xyxy = self._pending_xyxy
        xyxy = self._overlay.selected_boxes.xyxy if pending_xyxy is None else pending_xyxy
        if len(xyxy):
            x, _, _, y = self.viewport.to_canvas(xyxy[0])
        else:
            x, y = (self.width() - PICKER_WIDTH) / 2, 40
        position = QPoint(int(np.clip(x, 0, self.width())), int(np.clip(y + 6, 0, self.height())))
        editing = self._workspace.editing
        class_ids_by_title = get_class_ids_by_title(self._workspace.session)
        create_classes = partial(editing.create_classes, new_xyxy=pending_xyxy)

        def on_picked(title: str) -> None:
            if title in class_ids_by_title:
                editing.assign_class(class_ids_by_title[title])
            else:
                create_classes([title])

        picker = NamePicker(
            self,
            prompt="Find or create a class" if class_ids_by_title else "Name the first class",
            names=list(class_ids_by_title),
            on_picked=on_picked,
            create_verb="Create",
            on_list_picked=create_classes,
        )
        picker.destroyed.connect(self._discard_pending_box)
        picker.show_at(self.mapToGlobal(position))

    def paintEvent(self, event: QPaintEvent) -> None:
        viewport = self.viewport
        with QPainter(self) as painter:
            self._renderer.paint(painter, viewport, self.tone, self.devicePixelRatioF())
            if self._display.display_image:
                for xyxy, is_dashed in ((self._pending_xyxy, False), (self.click_to_box.preview_xyxy, True)):
                    if xyxy is not None:
                        paint_draft_box(
                            painter, viewport.to_canvas(xyxy), "white", viewport.canvas_size, is_dashed
                        )
        if self._display.frame:
            self._workspace.playback.record_frame_painted(self._display.frame)

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._update_viewport(self.viewport.image_size)

    def mousePressEvent(self, event: QMouseEvent) -> None:
        point = _get_position(event)
        is_left_button = event.button() == Qt.MouseButton.LeftButton
        if is_left_button:
            self.pointer.handle_press(point, self.viewport, event.modifiers())
        if not (is_left_button and self._workspace.editing.can_edit):
            self._last_pan_position = point

    def mouseMoveEvent(self, event: QMouseEvent) -> None:
        point = _get_position(event)
        if self._last_pan_position:
            self._set_viewport(self.viewport.pan_by(*np.subtract(point, self._last_pan_position)))
            self._last_pan_position = point
        self.pointer.handle_move(point, self.viewport)

    def mouseReleaseEvent(self, event: QMouseEvent) -> None:
        self._last_pan_position = None
        if event.button() == Qt.MouseButton.LeftButton:
            self.pointer.handle_release(_get_position(event), self.viewport)

    def mouseDoubleClickEvent(self, event: QMouseEvent) -> None:
        if (
            event.button() == Qt.MouseButton.LeftButton
            and not event.modifiers() & SELECTION_MODIFIERS
            and self.pointer.hover
            and self._overlay.selected_ids
            and self._workspace.editing.can_edit
        ):
            self.open_class_picker()
        elif not (self.pointer.is_click_mode and event.button() == Qt.MouseButton.LeftButton):
            self.mousePressEvent(event)

    def wheelEvent(self, event: QWheelEvent) -> None:
        if steps := event.angleDelta().y() / _ANGLE_DELTA_PER_WHEEL_STEP:
            self.zoom_by(ZOOM_STEP**steps, _get_position(event))

    def leaveEvent(self, event: QEvent) -> None:
        self.pointer.handle_move(None, self.viewport)

    def event(self, event: QEvent) -> bool:
        if (
            isinstance(event, QNativeGestureEvent)
            and event.gestureType() == Qt.NativeGestureType.ZoomNativeGesture
        ):
            self.zoom_by(1 + event.value(), _get_position(event))
            return True
        return super().event(event)

    def _set_viewport(self, viewport: Viewport) -> None:
        """Apply `viewport`, and request the full-resolution image if the largest mipmap is too small."""
        self.viewport = viewport
        self._is_fitted = viewport == viewport.fitted
        image = self._display.display_image
        device_width = viewport.image_size[0] * viewport.scale * self.devicePixelRatioF()
        if image and device_width > image.mipmaps[0].width():
            self._display.load_full_resolution()
        self.click_to_box.segmentation.set_visible_region(viewport.visible_xyxy)
        self.pointer.handle_move(self.pointer.position, viewport)

    def _update_viewport(self, image_size: Size) -> None:
        """Adapt the viewport to the current sizes. Images of equal size keep the zoom and pan."""
        previous = self.viewport
        canvas_size = (self.width(), self.height())
        if self._is_fitted or image_size != previous.image_size:
            self._set_viewport(Viewport.create_fitted(image_size, canvas_size))
        else:
            resized = replace(previous, canvas_size=canvas_size)
            self._set_viewport(resized.pan_by(0, 0))  # Clamps the translation to the new size.

    def _on_scene_changed(self) -> None:
        image = self._display.display_image
        self._update_viewport(image.decoded.size if image else self.viewport.image_size)

    def _on_pointer_changed(self) -> None:
        cursor_shape = self.pointer.get_cursor_shape()
        if cursor_shape != self.cursor().shape():
            self.setCursor(cursor_shape)
        self.update()
        self.changed.emit()

    def _on_box_drawn(self, xyxy: FloatArray) -> None:
        """Add the box in the current class, or ask for a class if there is none yet."""
        if self._pending_xyxy is not None and QApplication.activePopupWidget():
            return
        editing = self._workspace.editing
        self.set_boxes_hidden(False)
        if (class_id := editing.class_selection.class_id) is None:
            self._pending_xyxy = xyxy
            self.open_class_picker()
        else:
            editing.add_box(xyxy, class_id)

    def _discard_pending_box(self) -> None:
        self._pending_xyxy = None
        self.update()


def _create_click_to_box(workspace: Workspace) -> ClickToBoxController:
    segmentation = SegmentationController(
        workspace.navigator, workspace.display, workspace.jobs, workspace.notifications
    )
    workspace.closing.connect(segmentation.close)
    return ClickToBoxController(
        segmentation=segmentation,
        display=workspace.display,
        overlay=workspace.overlay,
        editing=workspace.editing,
        label_priors=workspace.label_priors,
        notifications=workspace.notifications,
    )


def _get_position(event: QMouseEvent | QWheelEvent | QNativeGestureEvent) -> Point:
    return event.position().x(), event.position().y()
