import numpy as np
import pytest

from model.boxes import Boxes
from model.inference.quantization.agreement import measure_agreement
from tests.support.coco_reference import create_coco_evaluator


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        (([0, 0, 10, 9], 1, 0.85), (2, 2)),
        (([0, 0, 10, 7], 1, 0.9), (0, 2)),
        (([0, 0, 10, 10], 2, 0.9), (0, 2)),
        (([0, 0, 10, 10], 1, 0.7), (0, 2)),
        ((), (0, 1)),
    ],
)
def test_boxes_agree_only_with_similar_position_class_and_score(other, expected):
    box = Boxes.from_arrays([0, 0, 10, 10], 1, 0.9)
    agreement = measure_agreement([box], [Boxes.from_arrays(*other)])
    assert (agreement.agreeing_box_count, agreement.box_count) == expected


@pytest.mark.parametrize(("quantization_pixels", "is_rejected"), [(0, False), (0.3, False), (2.5, True)])
def test_estimated_loss_matches_pycocotools_although_all_boxes_agree(quantization_pixels, is_rejected):
    rng = np.random.default_rng(0)
    xyxy = np.tile([0.0, 0, 100, 100], (40, 10, 1)) + np.arange(10)[:, None] * 200
    fp32_xyxy = xyxy + rng.normal(0, 4, xyxy.shape)
    int8_xyxy = fp32_xyxy + rng.normal(0, quantization_pixels, xyxy.shape)
    labels, fp32, int8 = (
        [Boxes.from_arrays(rows, 0, 0.95) for rows in images] for images in (xyxy, fp32_xyxy, int8_xyxy)
    )

    def compute_map(predictions):
        evaluator = create_coco_evaluator(labels, predictions, 1)
        evaluator.evaluate()
        evaluator.accumulate()
        return evaluator.eval["precision"][..., 0, -1].mean()

    agreement = measure_agreement(fp32, int8)
    assert agreement.agreeing_box_count == agreement.box_count
    assert agreement.estimated_map_loss == pytest.approx(compute_map(fp32) - compute_map(int8), abs=0.02)
    assert ("would lose an estimated" in agreement.rejection_reason) == is_rejected
