import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision import ops

from model.boxes import Boxes, elementwise_iou
from model.inference.nms import Candidates, non_max_suppression

seeds = st.integers(0, 2**32 - 1)


@given(seeds, st.integers(1, 300), st.sampled_from([0.1, 0.45, 0.7]))
def test_nms_matches_torchvision(seed, count, iou_threshold):
    rng = np.random.default_rng(seed)
    top_left = rng.uniform(0, 100, (count, 2))
    xyxy = np.hstack([top_left, top_left + rng.uniform(1, 80, (count, 2))])
    boxes = Boxes.from_arrays(xyxy, rng.integers(0, 3, count), rng.random(count), ids=range(count))
    expected = ops.batched_nms(
        *map(torch.from_numpy, (boxes.xyxy, boxes.scores, boxes.class_ids)), iou_threshold
    )
    kept = non_max_suppression(boxes, score_threshold=0, iou_threshold=iou_threshold)
    assert kept.ids.tolist() == expected.tolist()


@given(seeds, st.integers(0, 60), st.sampled_from([0, 0.25, 0.5, 0.7, 1]), st.floats(0, 1))
def test_nms_matches_greedy_loop_with_ties_and_empty_boxes(seed, count, iou_threshold, score_threshold):
    rng = np.random.default_rng(seed)
    top_left = rng.integers(-5, 12, (count, 2))
    xyxy = np.hstack([top_left, top_left + rng.integers(0, 12, (count, 2))])
    boxes = Boxes.from_arrays(
        xyxy, rng.integers(0, 3, count), rng.integers(0, 20, count) / 19, ids=range(count)
    )
    expected = []
    for row in sorted(range(count), key=lambda row: -boxes.scores[row]):
        same_class = [other for other in expected if boxes.class_ids[other] == boxes.class_ids[row]]
        ious = elementwise_iou(boxes.xyxy[row], boxes.xyxy[same_class])
        if boxes.scores[row] >= score_threshold and (ious <= iou_threshold).all():
            expected.append(row)
    kept = non_max_suppression(boxes, score_threshold=score_threshold, iou_threshold=iou_threshold)
    assert kept.ids.tolist() == expected


def test_nms_uses_unclipped_coordinates_of_candidates():
    boxes = Boxes.from_arrays([[0, 0, 10, 10]] * 2, 0, [0.9, 0.8])
    candidates = Candidates(**vars(boxes), unclipped=np.array([[0, 0, 10, 10], [-90, 0, 10, 10.0]]))
    candidates = candidates[[0, 1]].replace(class_ids=3)
    assert len(non_max_suppression(boxes, score_threshold=0, iou_threshold=0.45)) == 1
    assert len(non_max_suppression(candidates, score_threshold=0, iou_threshold=0.45)) == 2


@given(seeds, st.integers(1, 100))
def test_class_agnostic_nms_matches_torchvision(seed, count):
    rng = np.random.default_rng(seed)
    top_left = rng.uniform(0, 100, (count, 2))
    xyxy = np.hstack([top_left, top_left + rng.uniform(1, 80, (count, 2))])
    boxes = Boxes.from_arrays(xyxy, rng.integers(0, 3, count), rng.random(count), ids=range(count))
    expected = ops.nms(torch.from_numpy(boxes.xyxy), torch.from_numpy(boxes.scores), 0.45).tolist()
    kept = non_max_suppression(boxes, score_threshold=0, iou_threshold=0.45, class_agnostic=True)
    assert kept.ids.tolist() == expected
    assert kept.class_ids.tolist() == boxes.class_ids[expected].tolist()
