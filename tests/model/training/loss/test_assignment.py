import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from model.boxes import Boxes
from model.network.layers import Conv, Head
from model.training.loss.assignment import assign_targets, build_anchor_grid
from model.training.loss.config import LOSS_CONFIGS
from tests.support.loss_factories import CLASS_COUNT, INPUT_SIZE, create_grid, create_random_boxes

CLASSIC = LOSS_CONFIGS["classic"]
DEFAULT = LOSS_CONFIGS["default"]


def test_two_boxes_on_one_prior_give_a_multi_label_target():
    boxes = Boxes.from_arrays([[10, 10, 40, 32], [11, 10, 41, 33]], [0, 2])
    assert assign_targets([boxes], create_grid(), CLASSIC).class_targets.tolist() == [[1, 0, 1]]


def test_center_sampling_assigns_the_cells_inside_the_box_for_each_matching_anchor():
    grid = create_grid(scale_xy=4)
    # Centered on cell (3, 2) at stride 8, and 3.5 × 1 cells in size.
    boxes_per_image = [Boxes.from_arrays(), Boxes.from_arrays([[14, 16, 42, 24]], 1)]
    targets = assign_targets(boxes_per_image, grid, DEFAULT)
    priors = {tuple(prior) for prior in grid.priors[targets.prior_indices, :5].tolist()}
    assert {prior[:2] for prior in priors if prior[2:] == (12, 10, 8)} == {(2, 2), (3, 2), (4, 2)}
    assert (50, 44) not in {prior[2:4] for prior in priors}
    assert set(targets.image_indices) == {1}


@given(st.integers(0, 10**6))
def test_every_positive_prior_can_predict_its_box_center(seed):
    grid = create_grid(scale_xy=2)
    targets = assign_targets([create_random_boxes(np.random.default_rng(seed), 6)], grid, DEFAULT)
    priors = grid.priors[targets.prior_indices]
    xyxy = targets.ground_truth.boxes.xyxy[targets.box_indices]
    offsets = (xyxy[:, :2] + xyxy[:, 2:]) / 2 / priors[:, 4:5] - priors[:, :2]
    assert ((offsets > -0.5) & (offsets < 1.5)).all()
    assert len(set(targets.prior_indices)) == len(targets.prior_indices)


@pytest.mark.filterwarnings("error")
def test_an_anchor_of_subnormal_width_is_never_assigned():
    head = Head(((1e-320, 8), (12, 10)), CLASS_COUNT, 1.0)
    layers = (Conv(4, 9, 8), Conv(2 * (5 + CLASS_COUNT), 1, batch_norm=False), head)
    grid = build_anchor_grid(layers, INPUT_SIZE)
    targets = assign_targets([Boxes.from_arrays([10, 10, 22, 20])], grid, DEFAULT)
    assert set(grid.priors[targets.prior_indices, 2]) == {12}
