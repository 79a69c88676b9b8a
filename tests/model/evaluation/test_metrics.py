import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from model.boxes import Boxes, box_iou
from model.evaluation.matching import VOC_RULE_INDEX
from model.evaluation.metrics import compute_metrics
from tests.support.metrics_factories import (
    CLASS_COUNT,
    LABELS_STRATEGY,
    SAMPLES_STRATEGY,
    compute_sample_metrics,
    create_boxes,
    create_noisy_samples,
    run_pycocotools,
)


def assert_metrics_equal_pycocotools(samples):
    evaluator = run_pycocotools(samples)
    metrics = compute_sample_metrics(samples)
    expected_aps = evaluator.eval["precision"][:, :, :, 0, 2].mean(axis=1).T
    assert np.nan_to_num(metrics.aps[:, :VOC_RULE_INDEX], nan=-1) == pytest.approx(expected_aps, abs=1e-12)
    assert [metrics.map50_95, metrics.map50] == pytest.approx(evaluator.stats[:2].clip(0), abs=1e-12)


def compute_reference_voc_aps(samples, class_id):
    """Compute one class's VOC all-point and 11-point AP, one prediction at a time."""
    class_labels = [labels[labels.class_ids == class_id] for labels, _ in samples]
    label_count = sum(int((labels.flags == 0).sum()) for labels in class_labels)
    if not label_count:
        return np.nan, np.nan
    ranked_predictions = sorted(
        (-predictions.scores[index], image_index, index)
        for image_index, (_, predictions) in enumerate(samples)
        for index in np.flatnonzero(predictions.class_ids == class_id)
    )
    matched_labels = set()
    curve = []
    for _, image_index, index in ranked_predictions:
        labels = class_labels[image_index]
        iou = box_iou(samples[image_index][1].xyxy[[index]], labels.xyxy)[0]
        if iou.max(initial=0) >= 0.5:
            if labels.flags[iou.argmax()]:
                continue
            matched_labels.add((image_index, iou.argmax()))
        curve.append((len(matched_labels) / label_count, len(matched_labels) / (len(curve) + 1)))

    def interpolate_precision(min_recall):
        return max((precision for recall, precision in curve if recall >= min_recall), default=0)

    all_point_ap = np.mean(
        [interpolate_precision(count / label_count) for count in range(1, label_count + 1)]
    )
    return all_point_ap, np.mean([interpolate_precision(step / 10) for step in range(11)])


@settings(max_examples=60)
@given(SAMPLES_STRATEGY)
def test_coco_ap_equals_pycocotools(samples):
    assert_metrics_equal_pycocotools(samples)


def test_coco_ap_equals_pycocotools_on_many_images():
    assert_metrics_equal_pycocotools(create_noisy_samples(60))


def test_coco_ap_equals_pycocotools_above_100_predictions_of_sparse_labels():
    samples = create_noisy_samples(2, label_count=400)
    assert_metrics_equal_pycocotools([(labels[:100], predictions) for labels, predictions in samples])


def create_grid_boxes(box_count):
    top_left = 10 * np.column_stack(np.divmod(np.arange(box_count), 20))
    return Boxes.from_arrays(np.hstack([top_left, top_left + 8]))


@pytest.mark.parametrize(("label_count", "expected_limit"), [(50, 100), (51, 200), (300, 600)])
def test_exact_predictions_score_100_at_any_label_density(label_count, expected_limit):
    boxes = create_grid_boxes(label_count)
    metrics = compute_metrics([boxes] * 2, [boxes] * 2, 1)
    assert (metrics.map50_95, metrics.max_detections) == (1, expected_limit)


def test_replace_labels_updates_max_detections():
    boxes = create_grid_boxes(300)
    sparse = compute_metrics([boxes[:5]] * 2, [boxes] * 2, 1).replace_labels(1, None)
    dense = sparse.replace_labels(0, boxes)
    assert (dense.map50, dense.max_detections, dense.compute_curve().precision[0]) == (1, 600, 1)
    np.testing.assert_equal(vars(dense.replace_labels(0, boxes[:5]).matches), vars(sparse.matches))


@given(SAMPLES_STRATEGY)
def test_voc_ap_equals_the_reference_implementation(samples):
    expected = np.array([compute_reference_voc_aps(samples, class_id) for class_id in range(CLASS_COUNT)])
    assert compute_sample_metrics(samples).aps[:, VOC_RULE_INDEX:] == pytest.approx(expected, nan_ok=True)


@given(SAMPLES_STRATEGY, LABELS_STRATEGY, st.data())
def test_replace_labels_equals_full_recomputation(samples, new_labels, data):
    index = data.draw(st.integers(0, len(samples) - 1))
    metrics = compute_sample_metrics(samples)

    def recompute_with(labels, predictions):
        return compute_sample_metrics([*samples[:index], (labels, predictions), *samples[index + 1 :]])

    excluded = metrics.replace_labels(index, None)
    expected = recompute_with(Boxes.from_arrays(), Boxes.from_arrays())
    np.testing.assert_array_equal(excluded.aps, expected.aps)
    expected_counts = expected.compute_curve().prediction_counts
    np.testing.assert_array_equal(excluded.compute_curve().prediction_counts, expected_counts)

    expected = recompute_with(new_labels, samples[index][1])
    for updated in (metrics.replace_labels(index, new_labels), excluded.replace_labels(index, new_labels)):
        np.testing.assert_array_equal(updated.aps, expected.aps)
        np.testing.assert_equal(vars(updated.matches), vars(expected.matches))


def test_replace_labels_includes_a_new_class_in_map():
    box = Boxes.from_arrays([0, 0, 5, 5])
    new_labels = Boxes.concatenate([box, box.replace(class_ids=4)])
    assert compute_metrics([box], [box], 1).replace_labels(0, new_labels).map50 == 0.5


def test_best_threshold_is_midway_between_true_and_false_positive_scores():
    predictions = create_boxes([(0, 0, 10, 10, 0, 0.805), (50, 0, 10, 10, 0, 0.395)])
    assert compute_sample_metrics([(predictions[:1], predictions)]).best_threshold == 0.6
