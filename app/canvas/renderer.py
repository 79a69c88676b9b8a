"""Composes the canvas from a cached static layer and the items that change with the pointer."""

import numpy as np
from PySide6.QtCore import QRectF, QSize
from PySide6.QtGui import QFont, QImage, QPainter

from app.canvas.captions import CaptionRects, paint_captions, paint_single_caption
from app.canvas.gestures import DrawGesture, TransformGesture
from app.canvas.painting import (
    ToneAdjustment,
    paint_boxes,
    paint_crosshair,
    paint_draft_box,
    paint_handles,
    paint_highlights,
    paint_image,
)
from app.canvas.pointer import PointerController
from app.canvas.viewport import Viewport
from app.state.workspace import Workspace
from app.theme import get_theme_colors
from model.boxes import FloatArray


class CanvasRenderer:
    """Caches the image and the stationary boxes, so that a drag costs the same with 2 boxes or 2,000."""

    def __init__(self, workspace: Workspace, pointer: PointerController) -> None:
        self._display = workspace.display
        self._overlay = workspace.overlay
        self._editing = workspace.editing
        self._settings = workspace.settings
        self._pointer = pointer
        self._static_layer = QImage()
        self._static_layer_key: tuple[object, ...] = ()
        self._caption_rects: CaptionRects = {}

    def paint(self, painter: QPainter, viewport: Viewport, tone: ToneAdjustment, pixel_ratio: float) -> None:
        """Paint the whole canvas. `pixel_ratio` is device pixels per logical pixel."""
        self._update_static_layer(viewport, tone, pixel_ratio, painter.font())
        painter.drawImage(0, 0, self._static_layer)
        if self._display.display_image:
            self._paint_hover_and_selection(painter, viewport)
            self._paint_crosshair(painter, viewport)
            self._paint_draw_gesture(painter, viewport)

    def _update_static_layer(
        self, viewport: Viewport, tone: ToneAdjustment, pixel_ratio: float, font: QFont
    ) -> None:
        """Repaint the static layer if any of its inputs has changed."""
        image = self._display.full_resolution_image or self._display.display_image
        scene = self._overlay.scene
        pointer = self._pointer
        colors = get_theme_colors()
        gesture = pointer.gesture if pointer.gesture_xyxy is not None else None
        dragged_ids = gesture.boxes.ids.tolist() if isinstance(gesture, TransformGesture) else []
        visibility = (pointer.are_boxes_visible, self._settings.are_captions_visible)
        key = (image, scene, viewport, pixel_ratio, dragged_ids, tone, visibility, colors)
        if key == self._static_layer_key:
            return
        self._static_layer_key = key
        self._caption_rects = {}
        device_size = QSize(*viewport.canvas_size) * pixel_ratio
        if self._static_layer.size() != device_size:
            self._static_layer = QImage(device_size, QImage.Format.Format_RGB32)
        self._static_layer.setDevicePixelRatio(pixel_ratio)
        self._static_layer.fill(colors.canvas)
        if image is None:
            return
        paint_image(self._static_layer, image.mipmaps, viewport, tone)
        if pointer.are_boxes_visible:
            rows = np.flatnonzero(~scene.get_id_mask(dragged_ids))
            xyxy = viewport.to_canvas(scene.boxes.xyxy[rows])
            with QPainter(self._static_layer) as painter:
                painter.setFont(font)
                rect_by_row = paint_boxes(painter, scene, rows, xyxy, viewport.canvas_size)
                if self._settings.are_captions_visible:
                    self._caption_rects = paint_captions(painter, scene, rect_by_row, viewport.canvas_size)

    def _paint_hover_and_selection(self, painter: QPainter, viewport: Viewport) -> None:
        pointer = self._pointer
        scene = self._overlay.scene

        def paint_rows(rows: list[int], xyxy: FloatArray, is_selected: bool) -> None:
            rects = paint_highlights(
                painter,
                scene,
                rows,
                viewport.to_canvas(xyxy),
                canvas_size=viewport.canvas_size,
                is_selected=is_selected,
            )
            if len(rows) == 1:
                is_hovered = pointer.hover is not None and pointer.hover.row == rows[0]
                if self._settings.are_captions_visible or is_hovered:
                    paint_single_caption(
                        painter, scene, rows[0], rects[0], self._caption_rects, viewport.canvas_size
                    )
                paint_handles(painter, rects[0])

        selected_rows = scene.get_rows(self._overlay.selected_ids).tolist()
        if pointer.hover and pointer.hover.row not in selected_rows:
            hovered_rows = [pointer.hover.row]
            paint_rows(hovered_rows, scene.boxes.xyxy[hovered_rows], is_selected=False)
        dragged_xyxy = pointer.gesture_xyxy if isinstance(pointer.gesture, TransformGesture) else None
        if dragged_xyxy is not None and len(dragged_xyxy) == len(selected_rows):
            paint_rows(selected_rows, dragged_xyxy, is_selected=True)
        else:
            paint_rows(selected_rows, scene.boxes.xyxy[selected_rows], is_selected=True)

    def _paint_crosshair(self, painter: QPainter, viewport: Viewport) -> None:
        position = self._pointer.position
        image_rect = QRectF(*viewport.image_rect)
        if position and self._pointer.is_crosshair_visible and image_rect.contains(*position):
            paint_crosshair(painter, position, image_rect & QRectF(0, 0, *viewport.canvas_size))

    def _paint_draw_gesture(self, painter: QPainter, viewport: Viewport) -> None:
        gesture = self._pointer.gesture
        xyxy = self._pointer.gesture_xyxy
        if not isinstance(gesture, DrawGesture) or xyxy is None:
            return
        class_id = self._editing.class_selection.class_id
        color = (
            "white"
            if class_id is None or gesture.is_rubber_band
            else self._overlay.scene.class_colors[class_id]
        )
        paint_draft_box(
            painter, viewport.to_canvas(xyxy), color, viewport.canvas_size, is_dashed=gesture.is_rubber_band
        )
