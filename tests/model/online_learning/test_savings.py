import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from model.boxes import Boxes
from model.online_learning.proposals import BREAK_EVEN_SCORE, calibrate_scores, select_proposals
from model.online_learning.savings import SavingsTracker

LABELS = Boxes.from_arrays([(0, 0, 10, 10), (20, 0, 30, 10)])
FALSE_POSITIVES = Boxes.from_arrays(
    [(20 * index, 50, 20 * index + 10, 60) for index in range(9)], scores=0.28
)
NO_BOXES = Boxes.from_arrays()


def test_image_is_scored_at_the_threshold_that_was_selected_before_it():
    tracker = SavingsTracker()
    proposals = Boxes.concatenate([LABELS, FALSE_POSITIVES])
    tracker.record_image(proposals, LABELS, NO_BOXES)
    # Nine dismissals and one key press, against six actions of drawing.
    assert tracker.savings.saved_fraction == pytest.approx(-4 / 6)
    assert not tracker.savings.is_beneficial
    assert tracker.threshold > 0.28
    tracker.record_image(proposals, LABELS, NO_BOXES)
    assert tracker.savings.is_beneficial


def test_proposals_must_save_more_than_the_baseline():
    tracker = SavingsTracker()
    tracker.record_image(LABELS[:1], LABELS, baseline=LABELS)
    assert tracker.savings.saved_fraction > 0
    assert not tracker.savings.is_beneficial


def test_features_are_weak_only_after_enough_images():
    tracker = SavingsTracker()
    for _ in range(15):
        assert not tracker.savings.has_weak_features
        tracker.record_image(NO_BOXES, LABELS, NO_BOXES)
    assert tracker.savings.has_weak_features


def test_box_voting_averages_overlapping_candidates_of_any_class():
    candidates = Boxes.from_arrays([(0, 0, 10, 10), (1, 0, 11, 10)], class_ids=(0, 1), scores=(0.8, 0.4))
    np.testing.assert_allclose(select_proposals(candidates).xyxy, [(0.2, 0, 10.2, 10)])
    assert len(select_proposals(NO_BOXES)) == 0


@given(st.integers(1, 99), st.integers(0, 100))
def test_calibration_moves_the_threshold_to_the_default_confidence(threshold_percent, score_percent):
    boxes = LABELS[:1].replace(scores=score_percent / 100)
    (score,) = calibrate_scores(boxes, threshold_percent / 100).scores
    assert np.sign(round(score - BREAK_EVEN_SCORE, 9)) == np.sign(score_percent - threshold_percent)
