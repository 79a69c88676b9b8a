"""Decodes each output layout, for one image, to unclipped boxes in pixels of the network input."""

from collections.abc import Callable, Sequence

import numpy as np

from model.boxes import Boxes, FloatArray, Size
from model.inference.decoding import compute_sigmoid, select_top_scores

type Decoder = Callable[[Sequence[FloatArray], Size, float], Boxes]
"""Takes the outputs without their batch dimension, the input size, and the score threshold."""


def decode_ultralytics(
    outputs: Sequence[FloatArray], _: Size, score_threshold: float, *, multi_label: bool
) -> Boxes:
    """Decode (4 + classes, predictors). Without `multi_label`, a predictor reports only its best class."""
    (indices,) = (outputs[0][4:].max(axis=0) >= score_threshold).nonzero()
    rows = outputs[0][:, indices].T
    return _select_boxes(rows[:, :4], rows[:, 4:], score_threshold, multi_label=multi_label)


def decode_yolov5(
    outputs: Sequence[FloatArray], _: Size, score_threshold: float, *, multi_label: bool
) -> Boxes:
    """Decode (predictors, 5 + classes), in which a score is objectness × class probability."""
    rows = outputs[0][outputs[0][:, 4] >= score_threshold]
    return _select_boxes(rows[:, :4], rows[:, 5:] * rows[:, 4:5], score_threshold, multi_label=multi_label)


def decode_end_to_end(outputs: Sequence[FloatArray], _: Size, score_threshold: float) -> Boxes:
    """Decode (detections, 6) rows of xyxy, score and class id. Rows that score 0 are padding."""
    scores = outputs[0][:, 4]
    rows = outputs[0][(scores >= score_threshold) & (scores > 0)]
    return Boxes.from_arrays(rows[:, :4], rows[:, 5], rows[:, 4])


def decode_normalized_end_to_end(outputs: Sequence[FloatArray], size: Size, score_threshold: float) -> Boxes:
    """Decode (detections, 6) rows of normalized cxcywh, score and class id."""
    boxes = decode_end_to_end(outputs, size, score_threshold)
    return boxes.replace(xyxy=_convert_to_xyxy(boxes.xyxy) * (size * 2))


def decode_normalized_scores(outputs: Sequence[FloatArray], size: Size, score_threshold: float) -> Boxes:
    """Decode (queries, 4 + classes) rows of normalized cxcywh and class probabilities."""
    rows = outputs[0]
    return _select_boxes(rows[:, :4] * (size * 2), rows[:, 4:], score_threshold, multi_label=False)


def decode_labels_boxes_scores(outputs: Sequence[FloatArray], size: Size, score_threshold: float) -> Boxes:
    """Decode separate class ids (detections,), xyxy (detections, 4) and scores (detections,)."""
    class_ids, xyxy, scores = outputs
    return decode_end_to_end([np.column_stack([xyxy, scores, class_ids])], size, score_threshold)


def decode_softmax_queries(outputs: Sequence[FloatArray], size: Size, score_threshold: float) -> Boxes:
    """Decode logits (queries, classes + 1), whose last column is "no object", and normalized cxcywh."""
    logits, cxcywh = outputs
    exponentials = np.exp(logits - logits.max(axis=1, keepdims=True))
    scores = exponentials[:, :-1] / exponentials.sum(axis=1, keepdims=True)
    return _select_boxes(cxcywh * (size * 2), scores, score_threshold, multi_label=False)


def decode_sigmoid_queries(outputs: Sequence[FloatArray], size: Size, score_threshold: float) -> Boxes:
    """Decode logits (queries, classes) and normalized cxcywh to at most as many boxes as queries."""
    logits, cxcywh = outputs
    boxes = _select_boxes(cxcywh * (size * 2), compute_sigmoid(logits), score_threshold, multi_label=True)
    return boxes[: len(logits)]


def _select_boxes(
    cxcywh: FloatArray, scores: FloatArray, score_threshold: float, *, multi_label: bool
) -> Boxes:
    """Return the best boxes for `cxcywh` (N, 4) and `scores` (N, classes), by descending score."""
    if multi_label:
        rows, class_ids = select_top_scores(scores, score_threshold)
    else:
        rows, _ = select_top_scores(scores.max(axis=1, keepdims=True), score_threshold)
        class_ids = scores[rows].argmax(axis=1)
    return Boxes.from_arrays(_convert_to_xyxy(cxcywh[rows]), class_ids, scores[rows, class_ids])


def _convert_to_xyxy(cxcywh: FloatArray) -> FloatArray:
    centers = cxcywh[:, :2]
    half_sizes = cxcywh[:, 2:] / 2
    return np.concatenate([centers - half_sizes, centers + half_sizes], axis=1)
