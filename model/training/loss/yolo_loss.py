"""The five terms of the YOLOv3 loss, vectorized over all heads and images."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits
from torchvision.ops import box_area, distance_box_iou_loss

from model.boxes import FloatArray
from model.evaluation.matching import BatchedBoxes, IndexArray
from model.network.layers import BOX_FIELD_COUNT
from model.training.device import to_device
from model.training.loss.assignment import AnchorGrid, Targets
from model.training.loss.config import LossConfig

_OBJECTNESS_INDEX = BOX_FIELD_COUNT - 1
_MAX_LOG_SCALE = 8
_CROWD_IOA_THRESHOLD = 0.5
"""A prediction with more than this fraction of its area in a crowd region is ignored, as in evaluation."""
_MIN_RELATIVE_CLASS_FREQUENCY = 0.01
"""Class balancing clamps each class's box count to at least this fraction of the largest count."""
_EPSILON = 1e-7


class LossTerms(NamedTuple):
    """Scalar loss terms, weighted and averaged over the images of a batch."""

    box: Tensor
    prior: Tensor
    """Pulls unassigned predictions toward their anchors."""
    objectness: Tensor
    no_object: Tensor
    classification: Tensor


class YoloLoss:
    """The YOLO detection loss for one `LossConfig` and one class distribution."""

    def __init__(self, config: LossConfig, box_counts: IndexArray) -> None:
        """Compute class weights from `box_counts`, the (classes,) numbers of training boxes."""
        self._config = config
        counts = np.maximum(box_counts, _MIN_RELATIVE_CLASS_FREQUENCY * box_counts.max(initial=1))
        weights = counts**-config.class_balance_exponent
        self._class_weights = weights / np.average(weights, weights=counts)

    def compute_terms(
        self,
        outputs: Sequence[Tensor],
        targets: Targets,
        grid: AnchorGrid,
        prior_weight: float = 0,
    ) -> LossTerms:
        """Compute the loss of each head's (N, channels, rows, columns) output."""
        config = self._config
        logits = flatten_heads(outputs, BOX_FIELD_COUNT + len(self._class_weights)).float()
        image_count = len(logits)
        priors = _to_float_tensor(logits, grid.priors)

        target_boxes = targets.ground_truth.boxes[targets.box_indices]
        target_xyxy = _to_float_tensor(logits, target_boxes.xyxy)
        class_targets = _to_float_tensor(logits, targets.class_targets)
        # Normalize, so that a box's total weight does not depend on how many priors it is assigned to.
        priors_per_box = np.bincount(targets.box_indices)[targets.box_indices]
        weights = _to_float_tensor(logits, self._class_weights[target_boxes.class_ids] / priors_per_box)
        image_indices, prior_indices, box_indices = (
            to_device(indices, logits.device)
            for indices in (targets.image_indices, targets.prior_indices, targets.box_indices)
        )

        positive_logits = logits[image_indices, prior_indices]
        positive_priors = priors[prior_indices]
        predicted_xyxy = _decode_boxes(positive_logits, positive_priors)
        if config.use_diou:
            box_loss = distance_box_iou_loss(predicted_xyxy, target_xyxy)
        else:
            offset_errors = _compute_offset_errors(positive_logits, target_xyxy, positive_priors)
            size_weights = 2 - box_area(target_xyxy) / math.prod(grid.input_size)
            box_loss = size_weights * offset_errors.square().sum(dim=1)
        iou = _compute_iou(predicted_xyxy.detach(), target_xyxy)
        objectness_targets = _compute_objectness_targets(
            iou, box_indices, len(targets.ground_truth), config.quality_exponent
        )
        objectness_loss = _compute_quality_focal_loss(
            positive_logits[:, _OBJECTNESS_INDEX], objectness_targets, config.focal_gamma
        )
        classification_loss = binary_cross_entropy_with_logits(
            positive_logits[:, BOX_FIELD_COUNT:], class_targets, reduction="none"
        ).sum(dim=1)

        unassigned_mask = torch.ones(logits.shape[:2], dtype=torch.bool, device=logits.device)
        unassigned_mask[image_indices, prior_indices] = False
        ignore_mask = _compute_ignore_mask(logits.detach(), priors, targets, config.ignore_iou)
        objectness = logits[..., _OBJECTNESS_INDEX].contiguous()
        no_object_loss = _compute_quality_focal_loss(
            objectness, torch.zeros_like(objectness), config.focal_gamma
        )
        prior_loss = logits[unassigned_mask][:, :4].square().sum() if prior_weight else logits.new_zeros(())
        return LossTerms(
            box=config.box_weight * weights @ box_loss / image_count,
            prior=prior_weight * prior_loss / image_count,
            objectness=config.object_weight * weights @ objectness_loss / image_count,
            no_object=(no_object_loss * (unassigned_mask & ~ignore_mask)).sum() / image_count,
            classification=config.class_weight * weights @ classification_loss / image_count,
        )


def flatten_heads(outputs: Sequence[Tensor], field_count: int) -> Tensor:
    """Concatenate each head's (N, anchors × field_count, rows, columns) into (N, priors, field_count)."""
    return torch.cat(
        [output.permute(0, 2, 3, 1).reshape(len(output), -1, field_count) for output in outputs], dim=1
    )


def _to_float_tensor(logits: Tensor, array: FloatArray) -> Tensor:
    """Return `array` as float32 on the device of `logits`."""
    return to_device(array.astype(np.float32, copy=False), logits.device)


def _compute_quality_focal_loss(logits: Tensor, targets: Tensor, gamma: float) -> Tensor:
    """Return the elementwise binary cross-entropy, weighted down where the prediction is already close."""
    loss = binary_cross_entropy_with_logits(logits, targets, reduction="none")
    return loss * (logits.sigmoid() - targets).abs() ** gamma if gamma else loss


def _compute_objectness_targets(iou: Tensor, box_indices: Tensor, box_count: int, exponent: float) -> Tensor:
    """Return IoU-aware targets: the IoU for each box's best prediction, and less for its others.

    NMS keeps the highest-scoring prediction, so the best-localized one should score highest.
    """
    best_iou = iou.new_zeros(box_count).scatter_reduce(0, box_indices, iou, "amax")[box_indices]
    return best_iou * (iou / (best_iou + _EPSILON)) ** exponent


def _decode_boxes(logits: Tensor, priors: Tensor) -> Tensor:
    """Decode (..., 4+) logits and their (..., 6) priors to (..., 4) xyxy boxes in input pixels."""
    cells, anchors, strides, scale_xy = priors.split([2, 2, 1, 1], dim=-1)
    centers = (cells + (logits[..., :2].sigmoid() - 0.5) * scale_xy + 0.5) * strides
    half_sizes = anchors * logits[..., 2:4].clamp(max=_MAX_LOG_SCALE).exp() / 2
    return torch.cat([centers - half_sizes, centers + half_sizes], dim=-1)


def _compute_offset_errors(logits: Tensor, target_xyxy: Tensor, priors: Tensor) -> Tensor:
    """Return (N, 4) regression errors: of the center, in cells, and of the log width and height."""
    cells, anchors, strides, scale_xy = priors.split([2, 2, 1, 1], dim=1)
    target_offsets = (target_xyxy[:, :2] + target_xyxy[:, 2:]) / 2 / strides - cells
    target_log_scales = torch.log((target_xyxy[:, 2:] - target_xyxy[:, :2]) / anchors)
    predicted_offsets = (logits[:, :2].sigmoid() - 0.5) * scale_xy + 0.5
    return torch.cat([predicted_offsets - target_offsets, logits[:, 2:4] - target_log_scales], dim=1)


def _compute_ignore_mask(
    logits: Tensor, priors: Tensor, targets: Targets, ignore_iou: float | None
) -> Tensor:
    """Return the (images, priors) mask of predictions that the no-object loss ignores.

    They lie mostly inside a crowd region or difficult object, or exceed `ignore_iou` with a ground-truth box.
    """
    match_counts = logits.new_zeros(logits.shape[:2])

    def count_matches(
        batch: BatchedBoxes, compute_overlap: Callable[[Tensor, Tensor], Tensor], threshold: float
    ) -> None:
        image_indices = to_device(batch.image_indices, logits.device)
        predicted_xyxy = _decode_boxes(logits, priors)[image_indices]
        overlaps = compute_overlap(predicted_xyxy, _to_float_tensor(logits, batch.boxes.xyxy)[:, None])
        match_counts.index_add_(0, image_indices, (overlaps > threshold).float())

    if len(targets.ignore_regions):
        count_matches(targets.ignore_regions, _compute_ioa, _CROWD_IOA_THRESHOLD)
    if ignore_iou:
        count_matches(targets.ground_truth, _compute_iou, ignore_iou)
    return match_counts > 0


def _compute_intersection(boxes1: Tensor, boxes2: Tensor) -> Tensor:
    """Return the intersection areas of broadcast (..., 4) xyxy boxes. torchvision computes all pairs."""
    top_left = torch.maximum(boxes1[..., :2], boxes2[..., :2])
    bottom_right = torch.minimum(boxes1[..., 2:], boxes2[..., 2:])
    width, height = (bottom_right - top_left).clamp(min=0).unbind(-1)
    return width * height


def _compute_iou(boxes1: Tensor, boxes2: Tensor) -> Tensor:
    intersection = _compute_intersection(boxes1, boxes2)
    union: Tensor = box_area(boxes1) + box_area(boxes2) - intersection
    return intersection / (union + _EPSILON)


def _compute_ioa(boxes: Tensor, regions: Tensor) -> Tensor:
    areas: Tensor = box_area(boxes)
    return _compute_intersection(boxes, regions) / (areas + _EPSILON)
