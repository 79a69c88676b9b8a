"""Recognizes a model's output layout from its metadata, its graph, and its outputs for a blank image."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from model.boxes import FloatArray, Size
from model.inference.onnx import decoders
from model.inference.onnx.file import OnnxFile
from model.inference.onnx.graph import OnnxGraph

_END_TO_END_COLUMN_COUNT = 6
_YOLOV5_ANCHOR_COUNT = 3
_STRIDES = (4, 8, 16, 32, 64, 128)
_MAX_NORMALIZED_COORDINATE = 2
_PROBABILITY_TOLERANCE = 0.01
"""Quantized models round slightly past 0 and 1."""


@dataclass(frozen=True)
class OutputLayout:
    """One interpretation of a model's outputs."""

    name: str
    """One of `ONNX_LAYOUTS`."""
    decode: decoders.Decoder
    output_indices: tuple[int, ...]
    """The outputs that `decode` takes, in its order."""
    class_count: int | None
    """None if the outputs hold class ids instead of one score per class."""
    is_likely: bool
    """The shapes and values are typical of this layout, and not only possible."""

    @property
    def needs_nms(self) -> bool:
        return self.name in ("ultralytics", "yolov5")


def has_logits_and_boxes(graph: OnnxGraph) -> bool:
    """Return whether the first two outputs are DETR-style. Later ones may be hidden states, but not masks."""
    shapes = graph.output_shapes
    has_masks = any("mask" in name or "keypoint" in name for name in graph.output_names)
    return len(shapes) >= 2 and len(shapes[0]) == len(shapes[1]) == 3 and not has_masks


def infer_detr_layout(file: OnnxFile, graph: OnnxGraph) -> str | None:
    """Return the family of a model with logits and boxes, or None. Its shapes alone cannot tell."""
    if set(graph.output_names[:2]) == {"dets", "labels"}:
        return "rf-detr"
    if not _has_deformable_attention(file):
        return "detr"
    # Of the models with deformable attention, RT-DETR and D-FINE have a module of this name.
    return "rt-detr" if any("query_pos_head" in name for name in file.weight_names) else None


def list_possible_layouts(
    file: OnnxFile, graph: OnnxGraph, outputs: Sequence[FloatArray], input_size: Size, *, multi_label: bool
) -> list[OutputLayout]:
    """Return the layouts that can decode `outputs`, which have no batch dimension."""
    if sorted(graph.output_names) == ["boxes", "labels", "scores"]:
        indices = tuple(map(graph.output_names.index, ("labels", "boxes", "scores")))
        labels, boxes, scores = (outputs[index] for index in indices)
        if labels.ndim == 1 and labels.shape == scores.shape and boxes.shape == (len(labels), 4):
            return [OutputLayout("rt-detr", decoders.decode_labels_boxes_scores, indices, None, True)]
        return []
    if has_logits_and_boxes(graph):
        return _list_query_layouts(graph, outputs)
    # Older YOLOv5 and YOLOv7 exports append each head's raw (anchors, rows, columns, channels) output.
    if not outputs or outputs[0].ndim != 2 or any(output.ndim != 4 for output in outputs[1:]):
        return []
    return [
        *_list_dense_layouts(outputs[0], input_size, multi_label=multi_label),
        *_list_sparse_layouts(outputs[0], input_size, is_transformer=_has_deformable_attention(file)),
    ]


def _list_query_layouts(graph: OnnxGraph, outputs: Sequence[FloatArray]) -> list[OutputLayout]:
    # With four logits per query, only the names tell the two outputs apart.
    is_named_boxes = any(word in graph.output_names[0] for word in ("box", "dets"))
    indices = (1, 0) if is_named_boxes or outputs[1].shape[1] != 4 else (0, 1)
    logits, boxes = (outputs[index] for index in indices)
    if boxes.shape != (len(logits), 4) or not logits.size or not _is_normalized(boxes):
        return []
    logit_count = logits.shape[1]
    layouts = [
        OutputLayout(name, decoders.decode_sigmoid_queries, indices, logit_count, True)
        for name in ("rt-detr", "rf-detr")
    ]
    if logit_count > 1:
        predicts_no_object = bool((logits.argmax(axis=1) == logit_count - 1).mean() > 0.5)
        decode = decoders.decode_softmax_queries
        layouts.insert(0, OutputLayout("detr", decode, indices, logit_count - 1, predicts_no_object))
    return layouts


def _list_dense_layouts(output: FloatArray, input_size: Size, *, multi_label: bool) -> list[OutputLayout]:
    """Return the layouts that have a prediction for every grid cell."""
    row_count, column_count = output.shape
    cell_counts = _list_cell_counts(input_size)
    layouts = []
    if row_count > 4 and _is_probability(output[4:]) and not _is_normalized(output[:4]):
        decode = partial(decoders.decode_ultralytics, multi_label=multi_label)
        layouts.append(OutputLayout("ultralytics", decode, (0,), row_count - 4, column_count in cell_counts))
    if column_count > 5 and _is_probability(output[:, 4:]) and _has_pixel_centers(output[:, :2], input_size):
        decode = partial(decoders.decode_yolov5, multi_label=multi_label)
        is_likely = row_count / _YOLOV5_ANCHOR_COUNT in cell_counts
        layouts.append(OutputLayout("yolov5", decode, (0,), column_count - 5, is_likely))
    return layouts


def _list_sparse_layouts(output: FloatArray, input_size: Size, *, is_transformer: bool) -> list[OutputLayout]:
    """Return the layouts that have one row per detection or query."""
    column_count = output.shape[1]
    is_normalized = is_transformer and _is_normalized(output[:, :4])
    if column_count == _END_TO_END_COLUMN_COUNT and _is_probability(output[:, 4]):
        class_ids = output[:, 5]
        if (class_ids == np.abs(class_ids).round()).all():
            if is_normalized:
                return [OutputLayout("rt-detr", decoders.decode_normalized_end_to_end, (0,), None, True)]
            # YOLOv5 with one class also has six columns, and its class probability can be exactly 1.
            is_likely = len(output) / _YOLOV5_ANCHOR_COUNT not in _list_cell_counts(input_size)
            return [OutputLayout("end-to-end", decoders.decode_end_to_end, (0,), None, is_likely)]
    if is_normalized and column_count > 4 and _is_probability(output[:, 4:]):
        return [OutputLayout("rt-detr", decoders.decode_normalized_scores, (0,), column_count - 4, True)]
    return []


def _list_cell_counts(input_size: Size) -> set[int]:
    """Return the total number of grid cells for each run of two or more consecutive strides."""
    counts = [math.prod(math.ceil(side / stride) for side in input_size) for stride in _STRIDES]
    return {
        sum(counts[start:end]) for start in range(len(counts)) for end in range(start + 2, len(counts) + 1)
    }


def _has_deformable_attention(file: OnnxFile) -> bool:
    return "GridSample" in file.operator_types


def _has_pixel_centers(centers: FloatArray, input_size: Size) -> bool:
    """Return whether a grid's centers span the input. YOLOX, for one, outputs undecoded offsets."""
    return bool(centers.max(initial=0) > min(input_size) / 2)


def _is_normalized(coordinates: FloatArray) -> bool:
    return bool(np.abs(coordinates).max(initial=0) <= _MAX_NORMALIZED_COORDINATE)


def _is_probability(values: FloatArray) -> bool:
    return bool(np.abs(values - 0.5).max(initial=0) <= 0.5 + _PROBABILITY_TOLERANCE)
