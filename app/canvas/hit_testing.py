"""Hit testing of points and rectangles against boxes."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from app.canvas.viewport import Point
from model.boxes import FloatArray, box_area

_EDGE_TOLERANCE = 6.0
"""In canvas pixels."""
# Limits the tolerance inside a small box to this fraction of its size, so that its center can be dragged.
_MAX_INNER_TOLERANCE_FRACTION = 0.25


@dataclass(frozen=True)
class Hit:
    """The box under the pointer."""

    row: int
    edges: tuple[int, ...]
    """The xyxy columns of the edge or corner under the pointer; empty for the interior."""


def hit_test(xyxy: FloatArray, selected_mask: NDArray[np.bool_], point: Point) -> Hit | None:
    """Return the box at `point`, given boxes of shape (N, 4) in canvas coordinates.

    An edge of a selected box has priority, and then the smallest box, so that nested boxes are reachable.
    """
    top_left = xyxy[:, :2]
    bottom_right = xyxy[:, 2:]
    # The signed distance from each edge, positive inside the box.
    distances = np.hstack([np.subtract(point, top_left), np.subtract(bottom_right, point)])
    rows = np.flatnonzero((distances >= -_EDGE_TOLERANCE).all(axis=1))
    if not len(rows):
        return None
    sizes = (bottom_right - top_left)[rows]
    inner_tolerances = np.minimum(sizes * _MAX_INNER_TOLERANCE_FRACTION, _EDGE_TOLERANCE)
    edge_mask = distances[rows] <= np.tile(inner_tolerances, 2)
    is_selected = selected_mask[rows]
    is_on_selected_edge = is_selected & edge_mask.any(axis=1)
    best_index = np.lexsort((~is_selected, box_area(xyxy[rows]), ~is_on_selected_edge))[0]
    edges = np.flatnonzero(edge_mask[best_index]).tolist()
    # A box of zero width or height matches two opposite edges; keep the right or bottom one.
    return Hit(int(rows[best_index]), tuple(edge for edge in edges if edge + 2 not in edges))


def find_rows_in_rectangle(xyxy: FloatArray, rectangle: FloatArray) -> NDArray[np.intp]:
    """Return the rows of the boxes, shape (N, 4), whose centers lie in the xyxy `rectangle`, shape (4,)."""
    centers = (xyxy[:, :2] + xyxy[:, 2:]) / 2
    return np.flatnonzero(((centers >= rectangle[:2]) & (centers <= rectangle[2:])).all(axis=1))
