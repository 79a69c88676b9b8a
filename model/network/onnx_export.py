"""Exports a model to ONNX, with the output layout and the metadata that other programs expect."""

import json
from dataclasses import dataclass

lazy from onnx import ModelProto, TensorProto, helper

from model.iou_thresholds import DEFAULT_NMS_IOU
from model.network.forward import run_forward_pass
from model.network.layers import BOX_FIELD_COUNT, Head, compute_feature_maps, compute_max_stride
from model.network.model import Model
from model.network.weights import fuse_conv_batch_norm
lazy from model.network.onnx_builder import OnnxGraphBuilder

EXPORT_LAYOUTS = ("ultralytics", "yolov5")
PRODUCER_NAME = "Boxwright"
FORMAT_VERSION = 2
"""Format 1 is the yolov5 layout, whose `names` is a JSON list. In format 2 it is a Python dict literal."""
MAX_NMS_DETECTIONS = 300
_INPUT_NAME = "images"
# Old enough for OpenCV 4 and for the runtimes of embedded boards.
_OPSET_VERSION = 13
_IR_VERSION = 7


@dataclass(frozen=True, kw_only=True)
class OnnxOptions:
    """The form of an exported graph."""

    layout: str = "ultralytics"
    """One of `EXPORT_LAYOUTS`. NMS replaces either with (N, `MAX_NMS_DETECTIONS`, 6)."""
    has_fixed_shape: bool = False
    """Accept only one image, of the model's input size."""
    has_nms: bool = False
    score_threshold: float = 0.25
    iou_threshold: float = DEFAULT_NMS_IOU

    @property
    def output_layout(self) -> str:
        return "end-to-end" if self.has_nms else self.layout


def build_onnx_model(model: Model, options: OnnxOptions) -> ModelProto:
    """Build a graph from (N, 3, H, W) RGB / 255 to boxes in input pixels.

    ultralytics: (N, 4 + classes, predictors) with center x, center y, width, height and class scores.
    yolov5: (N, predictors, 5 + classes) with the same box, objectness and class probabilities.
    With NMS: (N, `MAX_NMS_DETECTIONS`, 6) with xyxy, score and class id.
    """
    layers, weights = fuse_conv_batch_norm(model.layers, model.weights)
    builder = OnnxGraphBuilder(weights)
    class_count = len(model.classes)
    width = model.preprocessing.width
    height = model.preprocessing.height
    fixed_size = (width, height) if options.has_fixed_shape else None
    heads_and_strides = [
        (layer, feature_map.stride)
        for layer, feature_map in zip(layers, compute_feature_maps(layers), strict=True)
        if isinstance(layer, Head)
    ]
    head_outputs = run_forward_pass(layers, _INPUT_NAME, builder)
    output = builder.concatenate(
        [
            builder.decode_head(logits, head, stride, fixed_size)
            for logits, (head, stride) in zip(head_outputs, heads_and_strides, strict=True)
        ]
    )
    input_shape: list[str | int] = ["batch", 3, "height", "width"]
    predictor_count: str | int = "predictors"
    if fixed_size:
        input_shape = [1, 3, height, width]
        predictor_count = sum(
            len(head.anchors) * (width // stride) * (height // stride) for head, stride in heads_and_strides
        )
    output_name = "predictions"
    output_shape = [input_shape[0], predictor_count, BOX_FIELD_COUNT + class_count]
    if options.output_layout != "yolov5":
        output = builder.convert_to_ultralytics(output, class_count)
        output_name = "output0"
        output_shape[1:] = [4 + class_count, predictor_count]
    if options.has_nms:
        builder.apply_nms(
            output,
            class_count,
            score_threshold=options.score_threshold,
            iou_threshold=options.iou_threshold,
            max_count=MAX_NMS_DETECTIONS,
        )
        output_shape[1:] = [MAX_NMS_DETECTIONS, 6]
    builder.nodes[-1].output[0] = output_name
    graph = helper.make_graph(
        nodes=builder.nodes,
        name="boxwright",
        inputs=[helper.make_tensor_value_info(_INPUT_NAME, TensorProto.FLOAT, input_shape)],
        outputs=[helper.make_tensor_value_info(output_name, TensorProto.FLOAT, output_shape)],
        initializer=builder.initializers,
    )
    proto = helper.make_model(
        graph,
        producer_name=PRODUCER_NAME,
        opset_imports=[helper.make_opsetid("", _OPSET_VERSION)],
        ir_version=_IR_VERSION,
    )
    helper.set_model_props(proto, _build_metadata(model, options))
    return proto


def _build_metadata(model: Model, options: OnnxOptions) -> dict[str, str]:
    preprocessing = model.preprocessing
    json_values = {
        "format_version": 1 if options.output_layout == "yolov5" else FORMAT_VERSION,
        "layout": options.output_layout,
        "names": model.classes,
        "size": [preprocessing.width, preprocessing.height],
        "stride": compute_max_stride(model.layers),
        "letterbox": not preprocessing.stretch,
        "tiles": preprocessing.tile_count,
        "intensity_scaling": preprocessing.intensity_scaling,
        "best_threshold": model.best_threshold,
        "class_thresholds": model.class_thresholds,
    }
    metadata = {key: json.dumps(value) for key, value in json_values.items()}
    if options.output_layout == "yolov5":
        return metadata
    # Ultralytics parses these as Python literals.
    ultralytics_values = {
        "task": "detect",
        "names": dict(enumerate(model.classes)),
        "imgsz": [preprocessing.height, preprocessing.width],
        "batch": 1,
        "channels": 3,
        "args": {"nms": options.has_nms, "dynamic": not options.has_fixed_shape},
    }
    return metadata | {key: str(value) for key, value in ultralytics_values.items()}
