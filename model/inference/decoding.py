"""Decodes the raw outputs of YOLOv3 heads to scored boxes, computing only those above the score threshold."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from model.boxes import NO_ID, Boxes, FloatArray, box_area, clip_boxes_to_image
from model.inference.letterbox import Letterbox
from model.inference.nms import Candidates
from model.network.layers import BOX_FIELD_COUNT, Head

MAX_CANDIDATES = 5000
OBJECTNESS_INDEX = BOX_FIELD_COUNT - 1
_MAX_SIGMOID_EXPONENT = 30
_MAX_SIZE_EXPONENT = 8


class SelectedAnchors(NamedTuple):
    """The raw predictions for one input whose objectness passed a threshold."""

    indices: NDArray[np.int64]
    """(N,), ascending, into all heads' anchors in the order head, row, column, anchor."""
    logits: FloatArray
    """(N, 5 + classes), float32."""
    grid_shapes: tuple[tuple[int, ...], ...]
    """Each head's (rows, columns)."""


def decode_predictions(
    outputs: Sequence[FloatArray], heads: Sequence[Head], letterbox: Letterbox, score_threshold: float
) -> Boxes:
    """Decode each head's float32 (rows, columns, channels) output, as `decode_anchors` does."""
    anchors = select_anchors(outputs, heads[0].class_count, score_threshold)
    return decode_anchors(anchors, heads, letterbox, score_threshold)


def select_anchors(
    outputs: Sequence[FloatArray], class_count: int, score_threshold: float
) -> SelectedAnchors:
    """Copy the predictions that can reach `score_threshold` out of each head's (rows, columns, channels)."""
    # Objectness bounds every class score, so rows can be filtered by its logit before any sigmoid.
    min_logit = compute_logit(score_threshold)
    indices_per_head = []
    logits_per_head = []
    offset = 0
    for output in outputs:
        logits = output.reshape(-1, BOX_FIELD_COUNT + class_count)
        (indices,) = (logits[:, OBJECTNESS_INDEX] >= min_logit).nonzero()
        indices_per_head.append(indices + offset)
        logits_per_head.append(logits.take(indices, axis=0))
        offset += len(logits)
    grid_shapes = tuple(output.shape[:2] for output in outputs)
    return SelectedAnchors(np.concatenate(indices_per_head), np.concatenate(logits_per_head), grid_shapes)


def decode_anchors(
    anchors: SelectedAnchors, heads: Sequence[Head], letterbox: Letterbox, score_threshold: float
) -> Boxes:
    """Decode raw predictions to candidates in image pixels.

    A box appears once per class whose score, objectness × class probability, reaches `score_threshold`.
    The result is sorted by descending score and has at most `MAX_CANDIDATES` rows.
    """
    logits = anchors.logits
    if not len(logits):
        return Boxes.from_arrays()
    probabilities = compute_sigmoid(logits)
    scores = probabilities[:, BOX_FIELD_COUNT:] * probabilities[:, OBJECTNESS_INDEX, None]
    rows, class_ids = select_top_scores(scores, score_threshold)

    all_priors = _compute_priors(tuple(heads), anchors.grid_shapes, letterbox.input_size[0])
    priors = all_priors.take(anchors.indices[rows], axis=0)
    centers = priors[:, :2] + probabilities[rows, :2] * priors[:, 4:]
    half_sizes = priors[:, 2:4] * np.exp(np.minimum(logits[rows, 2:4], _MAX_SIZE_EXPONENT))
    xyxy = np.concatenate([centers - half_sizes, centers + half_sizes], axis=1)
    return create_candidates(xyxy, class_ids, scores[rows, class_ids], letterbox)


def compute_sigmoid(logits: FloatArray) -> FloatArray:
    probabilities: FloatArray = 1 / (1 + np.exp(np.minimum(-logits, _MAX_SIGMOID_EXPONENT)))
    return probabilities


def select_top_scores(
    scores: FloatArray, score_threshold: float
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return the rows and columns of up to `MAX_CANDIDATES` scores at the threshold or above, best first."""
    flat_scores = scores.ravel()
    (indices,) = (flat_scores >= score_threshold).nonzero()
    indices = indices[(-flat_scores[indices]).argsort(kind="stable")[:MAX_CANDIDATES]]
    return np.divmod(indices, scores.shape[1])


def create_candidates(
    xyxy: FloatArray, class_ids: NDArray[np.int64], scores: FloatArray, letterbox: Letterbox
) -> Boxes:
    """Map (N, 4) boxes from input pixels to the image and clip them, dropping any that are not in it."""
    unclipped = letterbox.to_image_coordinates(xyxy)
    candidates = Candidates(
        xyxy=np.asarray(clip_boxes_to_image(unclipped, letterbox.image_size), np.float64),
        class_ids=class_ids,
        scores=scores.astype(np.float64),
        flags=np.zeros(len(xyxy), np.uint8),
        ids=np.full(len(xyxy), NO_ID),
        unclipped=unclipped,
    )
    # A box that is entirely in the padding has zero area after clipping.
    is_visible = box_area(candidates.xyxy) > 0
    return candidates if is_visible.all() else candidates[is_visible]


def compute_logit(probability: float) -> float:
    if 0 < probability < 1:
        return math.log(probability / (1 - probability))
    return math.copysign(math.inf, probability - 0.5)


@lru_cache(maxsize=24)
def _compute_priors(
    heads: tuple[Head, ...], grid_shapes: tuple[tuple[int, ...], ...], input_width: int
) -> FloatArray:
    return np.concatenate(
        [
            _compute_head_priors(head, row_count, column_count, input_width // column_count)
            for head, (row_count, column_count) in zip(heads, grid_shapes, strict=True)
        ]
    )


def _compute_head_priors(head: Head, row_count: int, column_count: int, stride: int) -> FloatArray:
    """Return (rows × columns × anchors, 5) in pixels: minimum center xy, half anchor size, center range."""
    priors = np.empty((row_count, column_count, len(head.anchors), 5))
    overshoot = (head.scale_xy - 1) / 2
    priors[..., 0] = (np.arange(column_count)[:, None] - overshoot) * stride
    priors[..., 1] = (np.arange(row_count)[:, None, None] - overshoot) * stride
    priors[..., 2:4] = np.divide(head.anchors, 2)
    priors[..., 4] = head.scale_xy * stride
    return priors.reshape(-1, 5)
