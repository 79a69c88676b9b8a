import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from model.boxes import CROWD
from model.evaluation.error_analysis import BACKGROUND_CLASS, ErrorAnalysis
from model.evaluation.matching import VOC_RULE_INDEX, MatchType
from tests.support.metrics_factories import (
    CLASS_COUNT,
    SAMPLES_STRATEGY,
    compute_sample_metrics,
    create_boxes,
)

MATRIX_CLASS_IDS = [*range(CLASS_COUNT), BACKGROUND_CLASS]


@given(SAMPLES_STRATEGY, st.sampled_from([0.1, 0.3, 0.31, 0.95]), st.sampled_from([0, 5, VOC_RULE_INDEX]))
def test_curves_counts_confusion_matrix_and_examples_are_consistent(samples, score_threshold, rule_index):
    metrics = compute_sample_metrics(samples)
    analysis = ErrorAnalysis(metrics, score_threshold, rule_index)
    filtered_samples = [(labels, boxes[boxes.scores >= score_threshold]) for labels, boxes in samples]
    filtered_analysis = ErrorAnalysis(compute_sample_metrics(filtered_samples), 0, rule_index)
    np.testing.assert_array_equal(analysis.confusion_cells, filtered_analysis.confusion_cells)

    matrix = analysis.compute_confusion_matrix(MATRIX_CLASS_IDS)[:-1, :-1]
    threshold_index = round(score_threshold * 1000)
    for class_id in range(CLASS_COUNT):
        curve = metrics.compute_curve(class_id, rule_index)
        assert matrix[class_id].sum() == curve.label_count
        assert matrix[:, class_id].sum() == curve.prediction_counts[threshold_index]
        assert matrix[class_id, class_id] == curve.true_positive_counts[threshold_index]
        example_counts = [
            len(analysis.get_examples_by_type(match_type, class_id)) for match_type in MatchType
        ]
        assert example_counts == list(analysis.counts[class_id])
    class_matrix = matrix[:-1, :-1]
    assert class_matrix.sum() - class_matrix.trace() == analysis.counts[:, MatchType.WRONG_CLASS].sum()
    for cell in itertools.product(MATRIX_CLASS_IDS, repeat=2):
        assert len(analysis.get_examples_in_cell(*cell)) == matrix[cell]
    assert len(analysis.get_examples_by_type(None)) == analysis.errors_per_image.sum()


@pytest.mark.parametrize(
    ("score_threshold", "expected_titles"),
    [
        (0.2, ["Duplicate", "Duplicate", "True positive"]),
        (0.5, ["Wrong class", "Duplicate", "False negative"]),
    ],
)
def test_only_the_best_prediction_of_a_missed_label_is_a_wrong_class(score_threshold, expected_titles):
    predictions = create_boxes([(0, 0, 10, 10, 1, 0.9), (0, 0, 10, 10, 2, 0.8), (0, 0, 10, 10, 0, 0.3)])
    metrics = compute_sample_metrics([(create_boxes([(0, 0, 10, 10, 0)]), predictions)])
    analysis = ErrorAnalysis(metrics, score_threshold)
    examples = analysis.get_examples_in_image(0)
    assert [MatchType(value).title for value in examples.match_types] == expected_titles
    assert analysis.find_related_label(examples, 1).class_ids.tolist() == [0]


def test_each_box_gets_the_expected_match_type():
    labels = create_boxes([(x, 0, 10, 10, 0) for x in (0, 100, 200, 300)] + [(400, 0, 90, 90, 0, 1, CROWD)])
    predictions = {
        "True positive": (0, 0, 10, 10, 0, 0.9),
        "Duplicate": (1, 0, 10, 10, 0, 0.8),
        "Wrong class": (100, 0, 10, 10, 1, 0.7),
        "Localization error": (206, 0, 10, 10, 0, 0.6),
        "False positive": (600, 0, 10, 10, 0, 0.5),
        "Ignored": (410, 10, 5, 5, 0, 0.4),
    }
    analysis = ErrorAnalysis(compute_sample_metrics([(labels, create_boxes(predictions.values()))]), 0.25)
    titles = [MatchType(value).title for value in analysis.get_examples_in_image(0).match_types]
    assert titles == [*predictions, *["False negative"] * 3]
    matrix = analysis.compute_confusion_matrix(MATRIX_CLASS_IDS)[:-1, :-1]
    assert matrix.tolist() == [[1, 1, 0, 2], [0, 0, 0, 0], [0, 0, 0, 0], [3, 0, 0, 0]]
