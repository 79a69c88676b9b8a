import itertools
import math
from collections import defaultdict

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torchvision.ops import distance_box_iou, sigmoid_focal_loss

from model.boxes import CROWD, Boxes
from model.inference.decoding import decode_predictions
from model.inference.letterbox import Letterbox
from model.inference.nms import non_max_suppression
from model.training.loss.assignment import assign_targets
from model.training.loss.config import LOSS_CONFIGS
from model.training.loss.yolo_loss import YoloLoss
from tests.support.loss_factories import (
    ANCHORS_BY_STRIDE,
    CLASS_COUNT,
    HEIGHT,
    INPUT_SIZE,
    WIDTH,
    create_grid,
    create_outputs,
    create_random_boxes,
)

seeds = st.integers(0, 10**6)
box_counts_per_image = st.lists(st.integers(0, 14), min_size=1, max_size=3)


def sigmoid(logit):
    return 1 / (1 + math.exp(-logit))


def binary_cross_entropy(logit, target):
    return -target * math.log(sigmoid(logit)) - (1 - target) * math.log(sigmoid(-logit))


def box_area(box):
    return (box[2] - box[0]) * (box[3] - box[1])


def box_intersection(box1, box2):
    width = min(box1[2], box2[2]) - max(box1[0], box2[0])
    height = min(box1[3], box2[3]) - max(box1[1], box2[1])
    return max(width, 0) * max(height, 0)


def box_iou(box1, box2):
    return box_intersection(box1, box2) / (box_area(box1) + box_area(box2) - box_intersection(box1, box2))


def iter_predictions(outputs, image_index, scale_xy=1):
    """Yield (stride, anchor, column, row), the logits and the decoded xyxy of every prior, in grid order."""
    for output, (stride, anchors) in zip(outputs, ANCHORS_BY_STRIDE.items(), strict=True):
        cells = itertools.product(range(HEIGHT // stride), range(WIDTH // stride))
        for (row, column), (anchor_index, anchor) in itertools.product(cells, enumerate(anchors)):
            logits = output[image_index, :, row, column].reshape(len(anchors), -1)[anchor_index].tolist()
            x = (column + sigmoid(logits[0]) * scale_xy - (scale_xy - 1) / 2) * stride
            y = (row + sigmoid(logits[1]) * scale_xy - (scale_xy - 1) / 2) * stride
            width = anchor[0] * math.exp(logits[2])
            height = anchor[1] * math.exp(logits[3])
            xyxy = (x - width / 2, y - height / 2, x + width / 2, y + height / 2)
            yield (stride, anchor, column, row), logits, xyxy


def assign_classic_targets(ground_truth):
    """Map each prior to the (cost, xyxy, class id) of the boxes assigned to it."""
    candidates = defaultdict(list)
    for xyxy, class_id in zip(ground_truth.xyxy, ground_truth.class_ids, strict=True):
        box_at_origin = (0, 0, *(xyxy[2:] - xyxy[:2]))
        anchor_iou, stride, anchor = max(
            (box_iou(box_at_origin, (0, 0, *anchor)), stride, anchor)
            for stride, anchors in ANCHORS_BY_STRIDE.items()
            for anchor in anchors
        )
        center = (xyxy[:2] + xyxy[2:]) / 2 / stride
        cost = max(abs(center % 1 - 0.5)) - anchor_iou
        candidates[stride, anchor, *center.astype(int)].append((cost, xyxy, class_id))
    return candidates


def compute_reference_classic_loss(outputs, boxes_per_image, prior_weight):
    """Compute the five terms of the YOLOv3 loss, one prior at a time."""
    terms = dict.fromkeys(("box", "prior", "objectness", "no_object", "classification"), 0)
    for image_index, boxes in enumerate(boxes_per_image):
        ignore_regions = boxes.xyxy[boxes.flags != 0]
        ground_truth = boxes[boxes.flags == 0]
        candidates = assign_classic_targets(ground_truth)
        for prior, logits, xyxy in iter_predictions(outputs, image_index):
            if prior not in candidates:
                terms["prior"] += prior_weight * sum(logit**2 for logit in logits[:4])
                is_ignored = any(box_intersection(xyxy, box) > box_area(xyxy) / 2 for box in ignore_regions)
                if not is_ignored and all(box_iou(xyxy, box) <= 0.5 for box in ground_truth.xyxy):
                    terms["no_object"] += binary_cross_entropy(logits[4], 0)
                continue
            stride, anchor, _, _ = prior
            _, target, _ = min(candidates[prior], key=lambda candidate: candidate[0])
            errors = (
                (xyxy[0] + xyxy[2] - target[0] - target[2]) / 2 / stride,
                (xyxy[1] + xyxy[3] - target[1] - target[3]) / 2 / stride,
                logits[2] - math.log((target[2] - target[0]) / anchor[0]),
                logits[3] - math.log((target[3] - target[1]) / anchor[1]),
            )
            terms["box"] += (2 - box_area(target) / (WIDTH * HEIGHT)) * sum(error**2 for error in errors)
            terms["objectness"] += 5 * binary_cross_entropy(logits[4], box_iou(xyxy, target))
            class_ids = {class_id for _, _, class_id in candidates[prior]}
            for class_id in range(CLASS_COUNT):
                terms["classification"] += binary_cross_entropy(logits[5 + class_id], class_id in class_ids)
    return {name: total / len(boxes_per_image) for name, total in terms.items()}


@given(seeds, box_counts_per_image)
def test_classic_loss_equals_the_reference_implementation(seed, box_counts):
    rng = np.random.default_rng(seed)
    outputs = create_outputs(len(box_counts), rng)
    boxes_per_image = [create_random_boxes(rng, box_count) for box_count in box_counts]
    loss = YoloLoss(LOSS_CONFIGS["classic"], np.array([90, 9, 1]))
    grid = create_grid()
    targets = assign_targets(boxes_per_image, grid, LOSS_CONFIGS["classic"])
    terms = loss.compute_terms(outputs, targets, grid, prior_weight=0.01)
    actual = {name: term.item() for name, term in terms._asdict().items()}
    expected = compute_reference_classic_loss(outputs, boxes_per_image, prior_weight=0.01)
    assert actual == pytest.approx(expected, rel=1e-4, abs=1e-5)


@given(seeds, box_counts_per_image)
def test_default_box_loss_equals_class_weighted_torchvision_diou(seed, box_counts):
    rng = np.random.default_rng(seed)
    outputs = create_outputs(len(box_counts), rng)
    boxes_per_image = [create_random_boxes(rng, box_count) for box_count in box_counts]
    grid = create_grid(scale_xy=2)
    class_box_counts = np.array([64, 16, 4])
    # Inverse square-root frequency, normalized so that the mean over all boxes is 1.
    class_weights = np.array([1 / 8, 1 / 4, 1 / 2]) * 84 / 14

    expected = 0
    for image_index, boxes in enumerate(boxes_per_image):
        predictions = torch.tensor(
            [xyxy for _, _, xyxy in iter_predictions(outputs, image_index, scale_xy=2)]
        )
        targets = assign_targets([boxes], grid, LOSS_CONFIGS["default"])
        diou = distance_box_iou(predictions.double(), torch.tensor(targets.ground_truth.boxes.xyxy)).numpy()
        for box_index in np.unique(targets.box_indices):
            prior_indices = targets.prior_indices[targets.box_indices == box_index]
            class_weight = class_weights[targets.ground_truth.boxes.class_ids[box_index]]
            expected += (
                LOSS_CONFIGS["default"].box_weight
                * class_weight
                * (1 - diou[prior_indices, box_index]).mean()
                / len(box_counts)
            )

    loss = YoloLoss(LOSS_CONFIGS["default"], class_box_counts)
    terms = loss.compute_terms(outputs, assign_targets(boxes_per_image, grid, LOSS_CONFIGS["default"]), grid)
    assert terms.box.item() == pytest.approx(expected, rel=1e-4, abs=1e-5)


@given(seeds)
def test_default_no_object_loss_equals_torchvision_focal_loss(seed):
    outputs = create_outputs(1, np.random.default_rng(seed))
    config = LOSS_CONFIGS["default"]
    grid = create_grid()
    targets = assign_targets([Boxes.from_arrays()], grid, config)
    terms = YoloLoss(config, np.ones(CLASS_COUNT, int)).compute_terms(outputs, targets, grid)
    logits = torch.cat([output[:, 4 :: 5 + CLASS_COUNT].flatten() for output in outputs])
    expected = sigmoid_focal_loss(logits, torch.zeros_like(logits), -1, config.focal_gamma, "sum")
    assert terms.no_object.item() == pytest.approx(expected.item(), rel=1e-4)


@pytest.mark.parametrize("loss_name", LOSS_CONFIGS)
def test_background_image_has_only_objectness_gradients_and_crowd_region_has_none(loss_name):
    outputs = create_outputs(2)
    boxes_per_image = [Boxes.from_arrays(), Boxes.from_arrays([[-99, -99, 199, 199]], flags=CROWD)]
    loss = YoloLoss(LOSS_CONFIGS[loss_name], np.ones(CLASS_COUNT, int))
    grid = create_grid()
    sum(
        loss.compute_terms(outputs, assign_targets(boxes_per_image, grid, LOSS_CONFIGS[loss_name]), grid)
    ).backward()
    for output in outputs:
        gradients = output.grad.unflatten(1, (-1, 5 + CLASS_COUNT))
        assert (gradients[0, :, 4] > 0).all()
        assert gradients.count_nonzero() == gradients[0, :, 4].numel()


@pytest.mark.parametrize("loss_name", LOSS_CONFIGS)
def test_minimizing_the_loss_makes_inference_decode_the_ground_truth(loss_name):
    ground_truth = Boxes.from_arrays([[4, 6, 17, 15], [24, 10, 60, 40]], [2, 0])
    grid = create_grid(LOSS_CONFIGS[loss_name].min_scale_xy or 1.0)
    outputs = create_outputs(1)
    loss = YoloLoss(LOSS_CONFIGS[loss_name], np.ones(CLASS_COUNT, int))
    optimizer = torch.optim.Adam(outputs, betas=(0.8, 0.9))
    for learning_rate in np.linspace(0.15, 0, 120):
        optimizer.param_groups[0]["lr"] = learning_rate
        optimizer.zero_grad()
        sum(
            loss.compute_terms(outputs, assign_targets([ground_truth], grid, LOSS_CONFIGS[loss_name]), grid)
        ).backward()
        optimizer.step()
    arrays = [output[0].detach().permute(1, 2, 0).contiguous().numpy() for output in outputs]
    letterbox = Letterbox(INPUT_SIZE, INPUT_SIZE, INPUT_SIZE)
    candidates = decode_predictions(arrays, [head for head, _ in grid.heads], letterbox, 0.8)
    detections = non_max_suppression(candidates, score_threshold=0.8, iou_threshold=0.45)
    detections = detections[np.argsort(detections.xyxy[:, 0])]
    assert detections.class_ids.tolist() == [2, 0]
    assert detections.xyxy == pytest.approx(ground_truth.xyxy, abs=0.3)
