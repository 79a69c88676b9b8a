"""Scoring issue candidates and calibrating their probabilities."""

from functools import cache

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from model.boxes import CROWD, Boxes
from model.evaluation.matching import NO_MATCH
from model.review.issue_scoring import IssueCalibration
from model.review.label_comparison import LabelComparison
from tests.support.noisy_dataset import CAT_XYXY, DOG_XYXY

box_rows = st.lists(
    st.tuples(*[st.integers(0, 5)] * 2, *[st.integers(3, 9)] * 2, st.integers(0, 1), st.floats(0.01, 1)),
    max_size=8,
).map(lambda rows: np.reshape(rows, (-1, 6)))


def score_image(labels, predictions):
    """Return the issue candidates of a single image, calibrated on other images."""
    comparison = LabelComparison.from_images(
        [labels], [predictions], np.array([[200, 200]]), np.ones(2, bool)
    )
    return fit_calibration().find_candidates(comparison)


@cache
def fit_calibration():
    return IssueCalibration.fit(compare_synthetic_images(0, np.random.default_rng(0)))


def compare_synthetic_images(miss_rate, rng):
    """Return 300 images of two objects, of which the first 30 have lost the label of the dog.

    The model misses `miss_rate` of the objects, and adds as many false positives with equal scores.
    Each image also has one false positive that scores under 0.3.
    """
    labels = [
        Boxes.from_arrays([CAT_XYXY, DOG_XYXY], [0, 1])[: 1 if index < 30 else 2] for index in range(300)
    ]
    predictions = []
    for _ in labels:
        xyxy = np.array([CAT_XYXY, DOG_XYXY, [120, 130, 180, 170]]) + rng.normal(0, 1, (3, 4))
        boxes = Boxes.from_arrays(xyxy, [0, 1, 1], rng.uniform(0.5, 1, 3))
        boxes = boxes[rng.random(3) < (1 - miss_rate, 1 - miss_rate, miss_rate)]
        weak_box = Boxes.from_arrays([20, 120, 80, 180], 0, 0.005 * 60 ** rng.random())
        predictions.append(Boxes.concatenate([boxes, weak_box]))
    return LabelComparison.from_images(labels, predictions, np.full((300, 2), 200), np.ones(2, bool))


def test_accurate_model_makes_most_real_errors_likely_and_nothing_else():
    comparison = compare_synthetic_images(0, np.random.default_rng(0))
    candidates = fit_calibration().find_candidates(comparison)
    likely = [candidate for candidate in candidates if candidate.probability >= 0.5]
    assert {candidate.issue_type for candidate in likely} == {"missing"}
    image_indices = comparison.predictions.image_indices[[issue.related_index for issue in likely]]
    assert image_indices.max() < 30
    assert len(image_indices) >= 24


def test_misses_of_a_weak_model_are_not_likely_errors():
    comparison = compare_synthetic_images(0.3, np.random.default_rng(0))
    candidates = IssueCalibration.fit(comparison).find_candidates(comparison)
    extra_labels = [candidate for candidate in candidates if candidate.issue_type == "spurious"]
    assert max(candidate.probability for candidate in extra_labels) < 0.5


def test_false_positives_of_a_weak_model_are_not_likely_missing_labels():
    comparison = compare_synthetic_images(0.9, np.random.default_rng(0))
    candidates = IssueCalibration.fit(comparison).find_candidates(comparison)
    assert not [candidate for candidate in candidates if candidate.probability >= 0.5]


def test_crowd_regions_and_predictions_inside_them_are_not_flagged():
    labels = Boxes.from_arrays(
        [[100, 0, 200, 100], [100, 0, 200, 100], CAT_XYXY], [1, 1, 0], flags=[CROWD, CROWD, 0]
    )
    assert score_image(labels, Boxes.from_arrays([CAT_XYXY, DOG_XYXY], [0, 1], 0.9)) == []


def test_object_predicted_in_two_classes_is_one_missing_label():
    (candidate,) = score_image(
        Boxes.from_arrays(CAT_XYXY, 0),
        Boxes.from_arrays([CAT_XYXY, DOG_XYXY, DOG_XYXY], [0, 0, 1], [0.9, 0.5, 0.9]),
    )
    assert candidate.issue_type == "missing"
    assert candidate.related_index == 2


@given(box_rows, box_rows)
def test_each_label_has_at_most_one_candidate_and_duplicates_are_not_mutual(labels, predictions):
    def to_boxes(rows):
        return Boxes.from_arrays(
            10 * np.hstack([rows[:, :2], rows[:, :2] + rows[:, 2:4]]), rows[:, 4], rows[:, 5]
        )

    issues = score_image(to_boxes(labels), to_boxes(predictions))
    label_indices = [issue.label_index for issue in issues if issue.label_index != NO_MATCH]
    duplicate_pairs = {
        (issue.label_index, issue.related_index) for issue in issues if issue.issue_type == "duplicate"
    }
    assert len(label_indices) == len(set(label_indices))
    assert not any((original, duplicate) in duplicate_pairs for duplicate, original in duplicate_pairs)
    assert all(0 < issue.probability <= 1 for issue in issues)
