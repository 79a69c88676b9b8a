"""Non-maximum suppression (NMS) in NumPy, fast enough to rerun while a threshold slider is dragged."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from model.boxes import Boxes, FloatArray, elementwise_iou

type _Indices = NDArray[np.intp]


@dataclass(frozen=True, eq=False)
class Candidates(Boxes):
    """A detector's boxes before NMS, with their coordinates before clipping to the image.

    Darknet applies NMS before clipping; the reverse order gives different results at the image's edges.
    """

    unclipped: FloatArray

    def __getitem__(self, rows: slice | list[int] | NDArray[Any]) -> Self:
        return type(self)(*(column[rows] for column in vars(self).values()))

    def replace(self, **columns: ArrayLike) -> Self:
        boxes = _drop_unclipped(self).replace(**columns)
        return type(self)(**vars(boxes), unclipped=boxes.xyxy if "xyxy" in columns else self.unclipped)


def non_max_suppression(
    candidates: Boxes, score_threshold: float, iou_threshold: float, class_agnostic: bool = False
) -> Boxes:
    """Apply greedy NMS and return the kept boxes, sorted by descending score.

    Boxes below `score_threshold` are dropped first. A box suppresses only boxes of its own class, unless
    `class_agnostic` is set. IoU uses unclipped coordinates, as Darknet does.
    """
    (indices,) = (candidates.scores >= score_threshold).nonzero()
    indices = indices[(-candidates.scores[indices]).argsort(kind="stable")]
    if len(indices) > 1:
        xyxy = candidates.unclipped if isinstance(candidates, Candidates) else candidates.xyxy
        class_ids = np.zeros(len(indices), np.int64) if class_agnostic else candidates.class_ids[indices]
        higher, lower = find_overlapping_pairs(xyxy.take(indices, axis=0), class_ids, iou_threshold)
        indices = indices[compute_keep_mask(len(indices), higher, lower)]
    return _drop_unclipped(candidates)[indices]


def compute_keep_mask(box_count: int, higher: _Indices, lower: _Indices) -> NDArray[np.bool_]:
    """Resolve greedy suppression, given the higher- and lower-scoring index of each overlapping pair."""
    keep_mask = np.ones(box_count, bool)
    while len(higher):
        # A box that is the lower one of no remaining pair is certainly kept, so it suppresses its own pairs.
        is_outscored = np.zeros(box_count, bool)
        is_outscored[lower] = True
        keep_mask[lower[~is_outscored[higher]]] = False
        is_undecided = keep_mask[higher] & keep_mask[lower]
        higher = higher[is_undecided]
        lower = lower[is_undecided]
    return keep_mask


def _drop_unclipped(boxes: Boxes) -> Boxes:
    return Boxes(boxes.xyxy, boxes.class_ids, boxes.scores, boxes.flags, boxes.ids)


def find_overlapping_pairs(
    xyxy: FloatArray, class_ids: NDArray[np.int64], iou_threshold: float
) -> tuple[_Indices, _Indices]:
    """Return the smaller and the larger index of every same-class pair whose IoU exceeds `iou_threshold`."""
    left, top, right, bottom = xyxy.T
    # Sweep and prune along x, with each class offset to its own interval. To exceed the threshold, the
    # second box must start before the last `iou_threshold` fraction of the first box's width.
    starts = left + class_ids * (right.max() - left.min() + 1)
    order = starts.argsort()
    max_starts = starts + (right - left) * (1 - iou_threshold) + 1e-6
    next_positions = np.arange(1, len(order) + 1)
    pair_counts = np.maximum(starts[order].searchsorted(max_starts[order]) - next_positions, 0)
    first = order.repeat(pair_counts)
    offsets = (next_positions + pair_counts - pair_counts.cumsum()).repeat(pair_counts)
    second = order[np.arange(len(first)) + offsets]
    # The same test along y costs much less than the IoUs that it avoids.
    max_tops = bottom - (bottom - top) * iou_threshold + 1e-6
    is_near = (top[second] < max_tops[first]) & (top[first] < max_tops[second])
    first, second = first[is_near], second[is_near]
    is_overlapping = elementwise_iou(xyxy.take(first, axis=0), xyxy.take(second, axis=0)) > iou_threshold
    first, second = first[is_overlapping], second[is_overlapping]
    return np.minimum(first, second), np.maximum(first, second)
