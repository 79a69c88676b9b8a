"""The state machine that turns pointer presses, moves and releases into selections and edits."""

import math

from PySide6.QtCore import QObject, Qt, Signal

from app.canvas.gestures import DrawGesture, TransformGesture, has_area
from app.canvas.hit_testing import Hit, find_rows_in_rectangle, hit_test
from app.canvas.viewport import Point, Viewport
from app.state.display.click_to_box import ClickToBoxController
from app.state.workspace import Workspace
from model.boxes import FloatArray

# In canvas pixels. The pointer often moves slightly during a click, which must not edit a box.
_DRAG_THRESHOLD = 4
SELECTION_MODIFIERS = Qt.KeyboardModifier.ShiftModifier | Qt.KeyboardModifier.ControlModifier
_CURSOR_BY_EDGES = {
    (): Qt.CursorShape.SizeAllCursor,
    (0,): Qt.CursorShape.SizeHorCursor,
    (2,): Qt.CursorShape.SizeHorCursor,
    (1,): Qt.CursorShape.SizeVerCursor,
    (3,): Qt.CursorShape.SizeVerCursor,
    (0, 1): Qt.CursorShape.SizeFDiagCursor,
    (2, 3): Qt.CursorShape.SizeFDiagCursor,
    (0, 3): Qt.CursorShape.SizeBDiagCursor,
    (1, 2): Qt.CursorShape.SizeBDiagCursor,
}


class PointerController(QObject):
    """Holds the hover and gesture state. The `handle_*` methods take points in canvas coordinates."""

    changed = Signal()
    box_drawn = Signal(object)
    """Emitted with a new box's xyxy, shape (1, 4), in image coordinates."""

    def __init__(self, workspace: Workspace, click_to_box: ClickToBoxController) -> None:
        super().__init__()
        self.position: Point | None = None
        """None while the pointer is outside the canvas."""
        self.hover: Hit | None = None
        self.gesture: DrawGesture | TransformGesture | None = None
        self.gesture_xyxy: FloatArray | None = None
        """The gesture's current result in image coordinates; None until the drag threshold is passed."""
        self.is_draw_mode = False
        """The next press starts a new box, even inside an existing one."""
        self.are_boxes_visible = True
        self._press_position: Point = (0, 0)
        self._modifiers = Qt.KeyboardModifier.NoModifier
        self._click_to_box = click_to_box
        self._overlay = workspace.overlay
        self._editing = workspace.editing
        workspace.display.changed.connect(self.cancel_gesture)
        workspace.session.edited.connect(self.cancel_gesture)

    @property
    def is_click_mode(self) -> bool:
        """Whether a click adds the box of the object under it."""
        return self._click_to_box.is_enabled and self._editing.can_edit and not self.is_draw_mode

    @property
    def is_hover_draggable(self) -> bool:
        """Whether a drag would move or resize the hovered box. In an unselected prediction, it draws."""
        if self.hover is None:
            return False
        scene = self._overlay.scene
        row = self.hover.row
        return not scene.is_prediction[row] or scene.boxes.ids[row] in self._overlay.selected_ids

    @property
    def is_crosshair_visible(self) -> bool:
        if isinstance(self.gesture, TransformGesture) or not self._editing.can_edit:
            return False
        if self.is_click_mode and self.gesture_xyxy is None:
            return False
        return self.is_draw_mode or self.gesture is not None or not self.is_hover_draggable

    def get_cursor_shape(self) -> Qt.CursorShape:
        if self.is_crosshair_visible:
            return Qt.CursorShape.CrossCursor
        target = self.gesture if isinstance(self.gesture, TransformGesture) else self.hover
        if target and self._editing.can_edit:
            return _CURSOR_BY_EDGES[target.edges]
        return Qt.CursorShape.PointingHandCursor if self.is_click_mode else Qt.CursorShape.ArrowCursor

    def get_hint(self) -> str:
        """Return the status bar text that lists the actions available at the pointer's position."""
        if not self._editing.can_edit:
            return "Scroll to zoom · drag to pan"
        if isinstance(self.gesture, DrawGesture) and self.gesture_xyxy is not None:
            width, height = self.gesture_xyxy[0, 2:] - self.gesture_xyxy[0, :2]
            return f"{width:.0f} × {height:.0f} px · Esc cancels"
        if self.is_draw_mode:
            return "Drag, or click two corners · Esc cancels"
        if self.is_click_mode and self._click_to_box.segmentation.is_loading:
            return "Loading click to box…"
        if self.is_click_mode:
            return (
                "Click an object · Shift+click includes, Ctrl+click excludes · M tries another mask · B ends"
            )
        if self.hover:
            return self._get_hover_hint(self.hover.row)
        class_name = self._editing.current_class
        subject = f"“{class_name}”" if class_name else "a box"
        return f"Drag to draw {subject} · Shift+drag selects · scroll zooms · ? lists the shortcuts"

    def _get_hover_hint(self, row: int) -> str:
        scene = self._overlay.scene
        if not self.is_hover_draggable:
            return "Click to select this prediction · drag to draw a box"
        if not scene.is_prediction[row]:
            return "Drag to move or resize · double-click to change the class · W draws inside it"
        hint = "Enter accepts · Del dismisses · drag to accept it corrected"
        if len(runner_up := scene.get_runner_up(row)):
            hint += f" · X switches to “{scene.class_names[runner_up.class_ids[0]]}”"
        return hint

    def set_draw_mode(self, is_enabled: bool) -> None:
        """Enter or leave draw mode, discarding any gesture in progress."""
        self.gesture = None
        self.gesture_xyxy = None
        self.is_draw_mode = is_enabled
        self.changed.emit()

    def cancel_gesture(self) -> None:
        if self.gesture or self.is_draw_mode:
            self.set_draw_mode(False)

    def handle_press(self, point: Point, viewport: Viewport, modifiers: Qt.KeyboardModifier) -> None:
        """Update the selection and start the gesture that applies at `point`."""
        if self.is_draw_mode and self.gesture:
            return  # The second click of a two-click box, which its release completes.
        self.handle_move(point, viewport)
        self._press_position = point
        self._modifiers = modifiers
        extend_selection = bool(modifiers & SELECTION_MODIFIERS)
        start = viewport.to_image(point)
        hit = None if self.is_click_mode and extend_selection else self.hover
        if hit is None or (self._editing.can_edit and not self.is_hover_draggable):
            if not (extend_selection or self.is_click_mode):
                self._overlay.select_boxes(())
            if self._editing.can_edit:
                is_rubber_band = extend_selection and not self.is_draw_mode
                self.gesture = DrawGesture(start, viewport.image_size, is_rubber_band)
            return
        selected_ids = self._overlay.selected_ids
        box_id = int(self._overlay.scene.boxes.ids[hit.row])
        if extend_selection:
            self._overlay.select_boxes(selected_ids ^ {box_id})
            return
        if hit.edges or box_id not in selected_ids:
            self._overlay.select_boxes([box_id])
        if self._editing.can_edit:
            boxes = self._overlay.selected_boxes
            self.gesture = TransformGesture(start, viewport.image_size, boxes, hit.edges)

    def handle_move(self, point: Point | None, viewport: Viewport) -> None:
        """Update the gesture in progress, or else the hover state."""
        self.position = point
        self.hover = None
        if point and self.gesture:
            if self.gesture_xyxy is not None or math.dist(point, self._press_position) >= _DRAG_THRESHOLD:
                self.gesture_xyxy = self.gesture.compute_xyxy(viewport.to_image(point))
        elif point and self.are_boxes_visible and not self.is_draw_mode:
            scene = self._overlay.scene
            selected_mask = scene.get_id_mask(self._overlay.selected_ids)
            self.hover = hit_test(viewport.to_canvas(scene.boxes.xyxy), selected_mask, point)
            # Only a selected box's edges can be dragged, so that objects inside other boxes can be clicked.
            if self.is_click_mode and self.hover and not (self.hover.edges and selected_mask[self.hover.row]):
                self.hover = None
        is_previewing = self.is_click_mode and self.gesture_xyxy is None and self.hover is None
        self._click_to_box.set_hover_point(viewport.to_image(point) if point and is_previewing else None)
        self.changed.emit()

    def handle_release(self, point: Point, viewport: Viewport) -> None:
        """Commit the gesture. A click on a box without a drag selects it."""
        self.handle_move(point, viewport)
        gesture = self.gesture
        xyxy = self.gesture_xyxy
        if self.is_draw_mode and xyxy is None:
            return  # The first click of a two-click box.
        self.set_draw_mode(False)
        if gesture and xyxy is not None:
            self._commit_gesture(gesture, xyxy)
        elif isinstance(gesture, DrawGesture) and self.is_click_mode:
            self._segment_at(point, viewport)
            gesture = None
        self.handle_move(point, viewport)
        if gesture and xyxy is None and self.hover:
            kept_ids = self._overlay.selected_ids if self._modifiers & SELECTION_MODIFIERS else ()
            self._overlay.select_boxes([*kept_ids, self._overlay.scene.boxes.ids[self.hover.row]])
            self.changed.emit()

    def _segment_at(self, point: Point, viewport: Viewport) -> None:
        image_point = viewport.to_image(point)
        if self._modifiers & SELECTION_MODIFIERS:
            is_object = not self._modifiers & Qt.KeyboardModifier.ControlModifier
            self._click_to_box.refine_selected(image_point, is_object=is_object)
        else:
            self._click_to_box.add_box_at(image_point, tolerance=_DRAG_THRESHOLD / viewport.scale)

    def _commit_gesture(self, gesture: DrawGesture | TransformGesture, xyxy: FloatArray) -> None:
        if isinstance(gesture, TransformGesture):
            if has_area(xyxy) or not gesture.edges:
                description = "Resize box" if gesture.edges else "Move box"
                self._editing.set_coordinates(gesture.boxes.ids.tolist(), xyxy, description)
        elif gesture.is_rubber_band:
            boxes = self._overlay.scene.boxes
            enclosed_ids = boxes.ids[find_rows_in_rectangle(boxes.xyxy, xyxy[0])]
            self._overlay.select_boxes([*self._overlay.selected_ids, *enclosed_ids])
        elif has_area(xyxy):
            self.box_drawn.emit(xyxy)
