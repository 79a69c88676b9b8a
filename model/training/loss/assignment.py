"""Target assignment: match ground-truth boxes to priors. A prior is one anchor in one grid cell."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from model.boxes import Boxes, FloatArray, Size, elementwise_iou
from model.evaluation.matching import BatchedBoxes, IndexArray
from model.iou_thresholds import SAME_OBJECT_IOU
from model.network.layers import Head, Layers, compute_feature_maps
from model.training.loss.config import LossConfig

_NEIGHBOR_OFFSETS = np.array([(column, row) for row in (-1, 0, 1) for column in (-1, 0, 1)])
_MIN_CENTER_RADIUS = 0.75
"""In cells. Gives a box that is smaller than a cell two positives on average."""
_MAX_RELATIVE_CENTER_RADIUS = 0.375
"""As a fraction of `scale_xy`. A cell reaches 0.5, but only with a saturated sigmoid."""


class AnchorGrid(NamedTuple):
    """Every prior for one input size, in the order of the network's outputs: head, row, column, anchor."""

    input_size: Size
    heads: tuple[tuple[Head, int], ...]
    """Each head with its stride."""
    priors: NDArray[np.float32]
    """Shape (priors, 6): column, row, anchor width, anchor height, stride, `scale_xy`."""


@dataclass(frozen=True, eq=False)
class Targets:
    """The positive priors of a batch, one per row."""

    image_indices: IndexArray
    prior_indices: IndexArray
    box_indices: IndexArray
    """Indices into `ground_truth`."""
    class_targets: NDArray[np.float32]
    """Multi-hot, with shape (positives, classes)."""
    ground_truth: BatchedBoxes
    ignore_regions: BatchedBoxes
    """Crowd regions and difficult objects, which are neither positives nor background."""


def wh_iou(box_sizes: FloatArray, anchors: FloatArray) -> FloatArray:
    """Return the (N, M) IoU of concentric boxes with the given (N, 2) and (M, 2) widths and heights."""
    intersection = np.minimum(box_sizes[:, None], anchors).prod(axis=2)
    iou: FloatArray = intersection / (box_sizes.prod(axis=1)[:, None] + anchors.prod(axis=1) - intersection)
    return iou


@lru_cache(maxsize=32)
def build_anchor_grid(layers: Layers, input_size: Size) -> AnchorGrid:
    """Return the priors of the network's heads for an input of (width, height) `input_size`."""
    heads = tuple(
        (layer, feature_map.stride)
        for layer, feature_map in zip(layers, compute_feature_maps(layers), strict=True)
        if isinstance(layer, Head)
    )
    priors_per_head = []
    for head, stride in heads:
        shape = (input_size[1] // stride, input_size[0] // stride, len(head.anchors))
        rows, columns, anchor_indices = np.indices(shape).reshape(3, -1)
        anchors = np.array(head.anchors)[anchor_indices]
        constants = np.tile((stride, head.scale_xy), (len(rows), 1))
        priors_per_head.append(np.column_stack([columns, rows, anchors, constants]))
    return AnchorGrid(input_size, heads, np.concatenate(priors_per_head, dtype=np.float32))


def assign_targets(boxes_per_image: Sequence[Boxes], grid: AnchorGrid, config: LossConfig) -> Targets:
    """Assign each ground-truth box, in input pixels, to the best anchor of all heads in its center's cell.

    `config` can add the other anchors that fit its shape and, by center sampling, the adjacent cells inside
    it. A prior that matches several boxes regresses the one with the lowest cost.
    """
    batch = BatchedBoxes.from_images(boxes_per_image)
    ignore_regions = batch[batch.boxes.flags != 0]
    batch = batch[batch.boxes.flags == 0]
    xyxy = batch.boxes.xyxy
    box_indices, prior_indices = _find_candidates(xyxy, grid, config)
    batch_prior_indices = batch.image_indices[box_indices] * len(grid.priors) + prior_indices
    positives, best_candidates, target_rows = np.unique(
        batch_prior_indices, return_index=True, return_inverse=True
    )
    assigned_box_indices = box_indices[best_candidates]

    # Coincident boxes on one prior make a multi-label target. The class of a box that is merely nearby
    # would be a wrong label for the regressed box.
    iou_with_assigned = elementwise_iou(xyxy[box_indices], xyxy[assigned_box_indices][target_rows])
    keep_mask = iou_with_assigned >= (SAME_OBJECT_IOU if config.use_center_sampling else 0)
    class_targets = np.zeros((len(positives), grid.heads[0][0].class_count), np.float32)
    class_targets[target_rows[keep_mask], batch.boxes.class_ids[box_indices[keep_mask]]] = 1
    image_indices, prior_indices = np.divmod(positives, len(grid.priors))
    return Targets(image_indices, prior_indices, assigned_box_indices, class_targets, batch, ignore_regions)


def _find_candidates(xyxy: FloatArray, grid: AnchorGrid, config: LossConfig) -> tuple[IndexArray, IndexArray]:
    """Return the box and prior indices of all candidate pairs, by ascending cost.

    The cost is the distance between the centers of the box and the cell, minus the anchor's IoU.
    """
    centers = (xyxy[:, :2] + xyxy[:, 2:]) / 2
    box_sizes = xyxy[:, 2:] - xyxy[:, :2]
    anchors = np.concatenate([head.anchors for head, _ in grid.heads])
    anchor_iou = wh_iou(box_sizes, anchors)
    anchor_mask = anchor_iou > config.min_relative_anchor_iou * anchor_iou.max(axis=1, keepdims=True)
    anchor_mask[np.arange(len(xyxy)), anchor_iou.argmax(axis=1)] = True

    candidates = []
    anchor_offset = 0
    prior_offset = 0
    for head, stride in grid.heads:
        grid_size = np.floor_divide(grid.input_size, stride)
        head_anchors = slice(anchor_offset, anchor_offset + len(head.anchors))
        max_radius = _MAX_RELATIVE_CENTER_RADIUS * head.scale_xy if config.use_center_sampling else 0
        radii = np.minimum(np.maximum(box_sizes / stride / 2, _MIN_CENTER_RADIUS), max_radius)
        cells, distances = _find_nearby_cells(centers / stride, grid_size, radii)
        is_candidate = np.isfinite(distances)[:, :, None] & anchor_mask[:, None, head_anchors]
        box_indices, cell_indices, anchor_indices = np.nonzero(is_candidate)
        columns, rows = cells[box_indices, cell_indices].T
        prior_indices = prior_offset + (rows * grid_size[0] + columns) * len(head.anchors) + anchor_indices
        costs = distances[box_indices, cell_indices] - anchor_iou[box_indices, anchor_offset + anchor_indices]
        candidates.append((box_indices, prior_indices, costs))
        anchor_offset += len(head.anchors)
        prior_offset += grid_size.prod() * len(head.anchors)

    box_indices, prior_indices, costs = map(np.concatenate, zip(*candidates, strict=True))
    order = np.argsort(costs, kind="stable")
    return box_indices[order], prior_indices[order]


def _find_nearby_cells(
    centers: FloatArray, grid_size: IndexArray, radii: FloatArray
) -> tuple[IndexArray, FloatArray]:
    """Return the (N, 9, 2) cells around (N, 2) `centers`, and the (N, 9) Chebyshev distances, in cells.

    The distance to an adjacent cell is infinite if that cell is outside the grid or the (N, 2) `radii`.
    """
    cells = np.minimum(centers.astype(np.int64), grid_size - 1)[:, None] + _NEIGHBOR_OFFSETS
    offsets = np.abs(centers[:, None] - cells - 0.5)
    is_in_grid = ((cells >= 0) & (cells < grid_size)).all(axis=2)
    is_center_cell = ~_NEIGHBOR_OFFSETS.any(axis=1)
    is_valid = ((offsets < radii[:, None]).all(axis=2) & is_in_grid) | is_center_cell
    return cells, np.where(is_valid, offsets.max(axis=2), np.inf)
