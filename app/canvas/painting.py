"""Paints the image, boxes, handles and crosshair. Boxes are xyxy in canvas coordinates."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray
from PySide6.QtCore import QLineF, QRect, QRectF, Qt
from PySide6.QtGui import QColor, QImage, QPainter, QPen

from app.canvas.viewport import Point, Viewport
from app.state.display.scene import Scene
from model.boxes import FloatArray, Size

_HALO_COLOR = QColor(0, 0, 0, 150)
_DARK_COLOR = QColor("#101418")
_WHITE = QColor("white")
_HALO_WIDTH = 4
_OUTLINE_WIDTH = 2
_DASH_PATTERN = (3.0, 2.0)
_HIGHLIGHT_FILL_ALPHA = 28
_HANDLE_SIZE = 7
# Nearest-neighbor sampling shows pixel boundaries, so that a box edge can be aligned with one.
_MIN_NEAREST_NEIGHBOR_SCALE = 4.0


@dataclass(frozen=True)
class ToneAdjustment:
    """Display-only brightness and contrast, each from -1 to 1."""

    brightness: float = 0.0
    contrast: float = 0.0


def paint_image(layer: QImage, mipmaps: Sequence[QImage], viewport: Viewport, tone: ToneAdjustment) -> None:
    """Paint the visible part of the image on the RGB32 `layer`. `mipmaps` are ordered largest first."""
    image_rect = QRectF(*viewport.image_rect)
    device_width = image_rect.width() * layer.devicePixelRatio()
    mipmap = next((level for level in reversed(mipmaps) if level.width() >= device_width), mipmaps[0])
    target_rect = image_rect & QRectF(0, 0, *viewport.canvas_size)
    scale_x = mipmap.width() / image_rect.width()
    scale_y = mipmap.height() / image_rect.height()
    visible_rect = target_rect.translated(-image_rect.topLeft())
    source_rect = QRectF(
        visible_rect.x() * scale_x,
        visible_rect.y() * scale_y,
        visible_rect.width() * scale_x,
        visible_rect.height() * scale_y,
    )
    with QPainter(layer) as painter:
        is_smooth = viewport.scale < _MIN_NEAREST_NEIGHBOR_SCALE
        painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform, is_smooth)
        painter.drawImage(target_rect, mipmap, source_rect)
    if tone != ToneAdjustment():
        _apply_tone(layer, target_rect, tone)


def paint_boxes(
    painter: QPainter, scene: Scene, rows: NDArray[np.intp], xyxy: FloatArray, canvas_size: Size
) -> dict[int, QRect]:
    """Paint the scene's `rows` at `xyxy`, shape (len(rows), 4): labels solid and predictions dashed.

    Returns the rectangle of each visible box, by row.
    """
    visible_mask = ((xyxy[:, 2:] > 0) & (xyxy[:, :2] < canvas_size)).all(axis=1)
    rects = _to_rects(xyxy[visible_mask], canvas_size)
    rect_by_row = dict(zip(rows[visible_mask].tolist(), rects, strict=True))
    is_prediction = scene.is_prediction.tolist()
    rects_by_style: dict[tuple[str, bool], list[QRect]] = defaultdict(list)
    for row, rect in rect_by_row.items():
        rects_by_style[scene.get_color(row), is_prediction[row]].append(rect)
    _stroke_rects(painter, rects, _HALO_COLOR, _HALO_WIDTH)
    for (color, is_dashed), style_rects in rects_by_style.items():
        _stroke_rects(painter, style_rects, QColor(color), _OUTLINE_WIDTH, is_dashed)
    return rect_by_row


def paint_highlights(
    painter: QPainter,
    scene: Scene,
    rows: Sequence[int],
    xyxy: FloatArray,
    *,
    canvas_size: Size,
    is_selected: bool,
) -> list[QRect]:
    """Paint hovered or selected boxes with a translucent fill, and return their rectangles."""
    rects = _to_rects(xyxy, canvas_size)
    is_prediction = scene.is_prediction
    _stroke_rects(painter, rects, _HALO_COLOR, _HALO_WIDTH)
    for row, rect in zip(rows, rects, strict=True):
        color = QColor(scene.get_color(row))
        outline_color = _WHITE if is_selected else color
        _stroke_rects(painter, [rect], outline_color, _OUTLINE_WIDTH, is_dashed=bool(is_prediction[row]))
        color.setAlpha(_HIGHLIGHT_FILL_ALPHA)
        painter.fillRect(rect, color)
    return rects


def paint_draft_box(
    painter: QPainter, xyxy: FloatArray, color: str, canvas_size: Size, is_dashed: bool = False
) -> None:
    """Paint a rectangle, shape (1, 4), that is not in the scene: a box being drawn, or a rubber band."""
    rects = _to_rects(xyxy, canvas_size)
    _stroke_rects(painter, rects, _HALO_COLOR, _HALO_WIDTH)
    _stroke_rects(painter, rects, QColor(color), _OUTLINE_WIDTH, is_dashed)


def paint_crosshair(painter: QPainter, point: Point, bounds: QRectF) -> None:
    """Paint a crosshair across `bounds` as adjacent light and dark lines, which show on any image."""
    for offset, color in ((1, QColor(0, 0, 0, 110)), (0, QColor(255, 255, 255, 170))):
        x = point[0] + offset
        y = point[1] + offset
        painter.setPen(QPen(color, 1))
        painter.drawLines(
            [QLineF(x, bounds.top(), x, bounds.bottom()), QLineF(bounds.left(), y, bounds.right(), y)]
        )


def _apply_tone(layer: QImage, rect: QRectF, tone: ToneAdjustment) -> None:
    """Apply `tone` in place to `rect` of `layer` through a lookup table."""
    # Brightness is a gamma curve, which lifts shadows without clipping highlights.
    curve = (np.linspace(0, 1, 256) ** 4**-tone.brightness - 0.5) * 4**tone.contrast + 0.5
    lookup_table = (curve.clip(0, 1) * 255).round().astype(np.uint8)
    edges = (rect.left(), rect.top(), rect.right(), rect.bottom())
    left, top, right, bottom = (round(edge * layer.devicePixelRatio()) for edge in edges)
    pixels = np.frombuffer(layer.bits(), np.uint8).reshape(layer.height(), layer.width(), 4)
    region = pixels[top:bottom, left:right, :3]
    region[...] = lookup_table[region]


def paint_handles(painter: QPainter, rect: QRect) -> None:
    # On a small box, handles at the edge midpoints would cover the object.
    fractions = (0, 0.5, 1) if min(rect.width(), rect.height()) >= 6 * _HANDLE_SIZE else (0, 1)
    offset = _HANDLE_SIZE // 2 + 1
    painter.setPen(QPen(_DARK_COLOR, 1))
    painter.setBrush(_WHITE)
    for fraction_x, fraction_y in product(fractions, repeat=2):
        if (fraction_x, fraction_y) != (0.5, 0.5):
            x = rect.x() + round(rect.width() * fraction_x)
            y = rect.y() + round(rect.height() * fraction_y)
            painter.drawRect(x - offset, y - offset, _HANDLE_SIZE, _HANDLE_SIZE)


def _stroke_rects(
    painter: QPainter, rects: list[QRect], color: QColor, width: int, is_dashed: bool = False
) -> None:
    pen = QPen(color, width, Qt.PenStyle.SolidLine, Qt.PenCapStyle.FlatCap, Qt.PenJoinStyle.MiterJoin)
    if is_dashed:
        pen.setDashPattern(_DASH_PATTERN)
    painter.setPen(pen)
    painter.setBrush(Qt.BrushStyle.NoBrush)
    if rects:
        painter.drawRects(rects)


def _to_rects(xyxy: FloatArray, canvas_size: Size) -> list[QRect]:
    # Clip just outside the canvas: at high zoom, dashing a box's whole outline is slow.
    margin = 2 * _HANDLE_SIZE
    clipped = np.clip(xyxy, -margin, np.add(canvas_size * 2, margin)).round().astype(int)
    xywh = np.hstack([clipped[:, :2], np.maximum(clipped[:, 2:] - clipped[:, :2], 1)])
    return [QRect(*values) for values in xywh.tolist()]
