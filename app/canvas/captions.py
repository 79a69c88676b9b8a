"""Places and paints the boxes' captions, in canvas coordinates."""

from collections.abc import Mapping
from functools import lru_cache

import numpy as np
from PySide6.QtCore import QRect, Qt
from PySide6.QtGui import QColor, QPainter

from app.state.display.scene import Scene
from model.boxes import FloatArray, Size, box_area, elementwise_intersection_area

type CaptionRects = dict[int, QRect]
"""The rectangle of each painted caption, by scene row."""

MIN_CONTRAST_RATIO = 7.0
"""WCAG 2's enhanced contrast for small text."""
_MAX_CAPTION_COUNT = 120
_MAX_CAPTION_WIDTH = 260
_MIN_CAPTIONED_BOX_WIDTH = 18
_MAX_COVERED_FRACTION = 0.2
"""A caption may cover at most this fraction of any box."""
_BLACK = np.zeros(3)
_WHITE = np.ones(3)
_BLEND_STEP_COUNT = 21


def paint_captions(
    painter: QPainter, scene: Scene, rect_by_row: Mapping[int, QRect], canvas_size: Size
) -> CaptionRects:
    """Place captions greedily in row order, omitting any that would hide a box or an earlier caption."""
    rows = [row for row, rect in rect_by_row.items() if rect.width() >= _MIN_CAPTIONED_BOX_WIDTH]
    if not 0 < len(rows) <= _MAX_CAPTION_COUNT:
        return {}
    candidates = [
        _get_candidate_rects(painter, scene.get_caption(row), rect_by_row[row], canvas_size) for row in rows
    ]
    box_xyxy = _to_xyxy(list(rect_by_row.values()))
    candidate_xyxy = np.array([_to_xyxy(rects) for rects in candidates])
    covered_areas = elementwise_intersection_area(candidate_xyxy[:, :, None], box_xyxy)
    hides_box = (covered_areas > _MAX_COVERED_FRACTION * box_area(box_xyxy)).any(axis=2).tolist()
    caption_rects: CaptionRects = {}
    for row, rects, hides_mask in zip(rows, candidates, hides_box, strict=True):
        clear_rects = [rect for rect, hides in zip(rects, hides_mask, strict=True) if not hides]
        if caption_rect := _find_free_rect(clear_rects, caption_rects):
            caption_rects[row] = caption_rect
            _paint_caption(painter, scene, row, caption_rect)
    return caption_rects


def paint_single_caption(
    painter: QPainter, scene: Scene, row: int, box_rect: QRect, caption_rects: CaptionRects, canvas_size: Size
) -> None:
    """Paint the caption of a hovered or selected box, even if `paint_captions` omitted it."""
    outside_rects = _get_candidate_rects(painter, scene.get_caption(row), box_rect, canvas_size)[:2]
    caption_rect = caption_rects.get(row) or _find_free_rect(outside_rects, caption_rects) or outside_rects[0]
    _paint_caption(painter, scene, row, caption_rect)


@lru_cache(maxsize=1024)
def get_caption_colors(box_color: str, is_prediction: bool) -> tuple[QColor, QColor]:
    """Return the text and background colors, whose contrast ratio is at least `MIN_CONTRAST_RATIO`.

    A label has black or white text on its color, and a prediction has text in its color on black. The color
    is blended with white or black only as far as the contrast requires.
    """
    color = QColor(box_color)
    rgb = np.array([color.redF(), color.greenF(), color.blueF()])
    is_paired_with_black = is_prediction or _compute_contrast(rgb, _BLACK) >= _compute_contrast(rgb, _WHITE)
    paired_rgb = _BLACK if is_paired_with_black else _WHITE
    blends = np.round(np.linspace(rgb, 1 - paired_rgb, _BLEND_STEP_COUNT) * 255) / 255
    rgb = next(blend for blend in blends if _compute_contrast(blend, paired_rgb) >= MIN_CONTRAST_RATIO)
    color = QColor.fromRgbF(*rgb)
    paired_color = QColor.fromRgbF(*paired_rgb)
    return (color, paired_color) if is_prediction else (paired_color, color)


def _compute_contrast(first_rgb: FloatArray, second_rgb: FloatArray) -> float:
    """Return the WCAG 2 contrast ratio of two sRGB colors with channels from 0 to 1."""
    rgb = np.array([first_rgb, second_rgb])
    linear = np.where(rgb <= 0.04045, rgb / 12.92, ((rgb + 0.055) / 1.055) ** 2.4)
    luminances = linear @ (0.2126, 0.7152, 0.0722) + 0.05
    return float(luminances.max() / luminances.min())


def _get_candidate_rects(painter: QPainter, text: str, box_rect: QRect, canvas_size: Size) -> list[QRect]:
    """Return caption positions in order of preference: above the box, below it, and inside its top edge."""
    metrics = painter.fontMetrics()
    width = min(metrics.horizontalAdvance(text), _MAX_CAPTION_WIDTH) + 8
    height = metrics.height() + 1
    left = max(min(box_rect.x() - 1, canvas_size[0] - width), 0)
    tops = (box_rect.y() - height, box_rect.bottom() + 1, box_rect.y())
    return [QRect(left, max(min(top, canvas_size[1] - height), 0), width, height) for top in tops]


def _find_free_rect(candidates: list[QRect], caption_rects: CaptionRects) -> QRect | None:
    """Return the first candidate that overlaps no existing caption."""
    return next((rect for rect in candidates if not any(map(rect.intersects, caption_rects.values()))), None)


def _paint_caption(painter: QPainter, scene: Scene, row: int, rect: QRect) -> None:
    text_color, background_color = get_caption_colors(scene.get_color(row), bool(scene.is_prediction[row]))
    painter.fillRect(rect, background_color)
    painter.setPen(text_color)
    metrics = painter.fontMetrics()
    text = metrics.elidedText(scene.get_caption(row), Qt.TextElideMode.ElideMiddle, _MAX_CAPTION_WIDTH)
    painter.drawText(rect, Qt.AlignmentFlag.AlignCenter, text)


def _to_xyxy(rects: list[QRect]) -> FloatArray:
    return np.array([rect.adjusted(0, 0, 1, 1).getCoords() for rect in rects], np.float32)
