import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from model.inference.decoding import MAX_CANDIDATES, decode_predictions
from model.inference.letterbox import Letterbox
from model.network.layers import Head


@given(st.integers(0, 2**32 - 1), st.sampled_from([0, 0.005, 0.3, 1]))
def test_decode_predictions_matches_yolov3_formulas(seed, score_threshold):
    output = np.random.default_rng(seed).normal(0, 2, (2, 3, 14)).astype(np.float32)
    head = Head(((10, 20), (30, 15)), 2, scale_xy=1.1)
    expected = []
    for row, column, anchor, class_id in itertools.product(range(2), range(3), range(2), range(2)):
        logits = output[row, column, 7 * anchor : 7 * anchor + 7].tolist()
        probabilities = [1 / (1 + math.exp(-logit)) for logit in logits]
        center = (np.array([column, row]) + 1.1 * np.array(probabilities[:2]) - 0.05) * 32
        half_size = np.exp(logits[2:4]) * head.anchors[anchor] / 2
        xyxy = np.clip([*(center - half_size), *(center + half_size)], 0, (96, 64, 96, 64))
        score = probabilities[4] * probabilities[5 + class_id]
        if score >= score_threshold and (xyxy[2:] > xyxy[:2]).all():
            expected.append([score, class_id, *xyxy])
    boxes = decode_predictions([output], [head], Letterbox((96, 64), (96, 64), (96, 64)), score_threshold)
    actual = np.column_stack([boxes.scores, boxes.class_ids, boxes.xyxy])
    np.testing.assert_allclose(actual, np.reshape(sorted(expected, reverse=True), (-1, 6)), atol=1e-3)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("logit", "expected_count"), [(1e4, MAX_CANDIDATES), (-1e4, 0), (np.nan, 0)])
def test_extreme_logits_give_bounded_number_of_finite_boxes(logit, expected_count):
    output = np.full((20, 20, 25), logit, np.float32)
    boxes = decode_predictions([output], [Head(((9, 9),), 20)], Letterbox(*[(640, 640)] * 3), 0.005)
    assert len(boxes) == expected_count
    assert np.isfinite(boxes.xyxy).all()
