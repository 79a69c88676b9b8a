"""Convert between a rectangle that is rotated about its center and the axis-aligned box that encloses it."""

import math

from model.data.types import Corners

# |cos 2θ|. Within 6° of a diagonal, a 1 px change of the enclosing box changes a side by over 3 px.
_MIN_DETERMINANT = 0.2
_SIZE_TOLERANCE_PIXELS = 0.01


def parse_degrees(value: object) -> float:
    """Return a `rotation` attribute in radians, or 0 for a user's own attribute that is not a number."""
    try:
        degrees = float(str(value))
    except ValueError:
        return 0.0
    return math.radians(degrees % 360) if math.isfinite(degrees) else 0.0


def enclose_rotated_box(xyxy: Corners, radians: float) -> Corners:
    """Return the box that encloses `xyxy` after a rotation by `radians` about its center."""
    if not radians:
        return xyxy
    width, height = _get_size(xyxy)
    cosine = abs(math.cos(radians))
    sine = abs(math.sin(radians))
    return _resize_about_center(xyxy, width * cosine + height * sine, width * sine + height * cosine)


def fit_rotated_box(xyxy: Corners, radians: float, enclosing_xyxy: Corners) -> tuple[Corners, bool]:
    """Return the new value of the unrotated `xyxy` whose enclosing box is `enclosing_xyxy`.

    Also return whether the rotation must be reset to 0, because no rectangle at `radians` fits.
    """
    if not radians:
        return enclosing_xyxy, False
    new_width, new_height = _get_size(enclosing_xyxy)
    old_size = _get_size(enclose_rotated_box(xyxy, radians))
    if math.dist(old_size, (new_width, new_height)) < _SIZE_TOLERANCE_PIXELS:
        return _resize_about_center(enclosing_xyxy, *_get_size(xyxy)), False
    cosine = abs(math.cos(radians))
    sine = abs(math.sin(radians))
    determinant = cosine**2 - sine**2
    if abs(determinant) >= _MIN_DETERMINANT:
        width = (new_width * cosine - new_height * sine) / determinant
        height = (new_height * cosine - new_width * sine) / determinant
        if min(width, height) >= 1:
            return _resize_about_center(enclosing_xyxy, width, height), False
    return enclosing_xyxy, True


def _get_size(xyxy: Corners) -> tuple[float, float]:
    return abs(xyxy[2] - xyxy[0]), abs(xyxy[3] - xyxy[1])


def _resize_about_center(xyxy: Corners, width: float, height: float) -> Corners:
    center_x = (xyxy[0] + xyxy[2]) / 2
    center_y = (xyxy[1] + xyxy[3]) / 2
    return center_x - width / 2, center_y - height / 2, center_x + width / 2, center_y + height / 2
