"""Property tests of the viewport, drag gestures and hit testing."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from app.canvas.gestures import TransformGesture
from app.canvas.hit_testing import Hit, hit_test
from app.canvas.viewport import Viewport
from model.boxes import Boxes

image_sizes = st.tuples(st.integers(50, 9000), st.integers(50, 9000))
canvas_sizes = st.tuples(st.integers(320, 2000), st.integers(240, 2000))
points = st.tuples(st.floats(-500, 500), st.floats(-500, 500))
spans = st.lists(st.integers(0, 100), min_size=2, max_size=2, unique=True).map(sorted)
boxes = st.tuples(spans, spans).map(lambda xy: [xy[0][0], xy[1][0], xy[0][1], xy[1][1]])
edges = st.sampled_from([(0,), (1,), (2,), (3,), (0, 1), (2, 3), (0, 3), (1, 2)])


@given(image_sizes, canvas_sizes, st.floats(1, 5))
def test_fitted_viewport_contains_image_and_zoom_keeps_anchor(image_size, canvas_size, factor):
    viewport = Viewport.create_fitted(image_size, canvas_size)
    left, top, right, bottom = viewport.to_canvas(np.array([0, 0, *image_size]))
    assert 0 <= left < right <= canvas_size[0]
    assert 0 <= top < bottom <= canvas_size[1]
    center = (canvas_size[0] / 2, canvas_size[1] / 2)
    assert viewport.zoom_by(factor, center).to_image(center) == pytest.approx(viewport.to_image(center))


@given(st.lists(boxes, min_size=1, max_size=4), points)
def test_translated_boxes_keep_size_and_stay_in_image(xyxy, point):
    moved = TransformGesture((0, 0), (100, 100), Boxes.from_arrays(xyxy), ()).compute_xyxy(point)
    shifts = (moved - xyxy).reshape(-1, 2)
    assert np.allclose(shifts, shifts[0])
    assert moved.min() >= 0
    assert moved.max() <= 100


@given(boxes, edges, points)
def test_resize_leaves_other_edges_unchanged(box, dragged_edges, point):
    resized = TransformGesture((0, 0), (100, 100), Boxes.from_arrays(box), dragged_edges).compute_xyxy(point)[
        0
    ]
    assert 0 <= resized[0] <= resized[2] <= 100
    assert 0 <= resized[1] <= resized[3] <= 100
    assert all(box[edge] in resized[edge % 2 :: 2] for edge in range(4) if edge not in dragged_edges)


@given(boxes)
def test_box_center_hits_interior_even_inside_larger_box(box):
    xyxy = np.array([[-50, -50, 150, 150], box], float)
    center = ((box[0] + box[2]) / 2, (box[1] + box[3]) / 2)
    assert hit_test(xyxy, np.array([True, False]), center) == Hit(1, ())


def test_selected_edge_has_priority_over_smaller_box():
    xyxy = np.array([[0, 0, 100, 100], [80, 30, 120, 70]], float)
    assert hit_test(xyxy, np.array([True, False]), (100, 50)) == Hit(0, (2,))
    assert hit_test(xyxy, np.array([False, False]), (100, 50)) == Hit(1, ())
    assert hit_test(xyxy, np.array([False, False]), (200, 50)) is None
