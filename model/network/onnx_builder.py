"""Builds the ONNX nodes of a network, including box decoding and NMS, directly from the layer specs."""

from collections.abc import Sequence
from functools import reduce

import numpy as np
from onnx import TensorProto

from model.boxes import Size
from model.network.layers import (
    BOX_FIELD_COUNT,
    LEAKY_SLOPE,
    Activation,
    Conv,
    Head,
    MaxPool,
    VisionTransformer,
)
from model.network.onnx_nodes import OnnxNodeBuilder
from model.network.transformer.forward import run_transformer
from model.network.transformer.onnx_ops import OnnxTransformerOps
from model.network.weights import Weights, get_layer_weights, get_weight_key


class OnnxGraphBuilder(OnnxNodeBuilder):
    """Implements `BackendOps` on the names of ONNX values."""

    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self._weights = weights

    def convolve(self, features: str, layer: Conv, index: int) -> str:
        return self.add_node(
            "Conv",
            features,
            self.add_floats(self._weights[get_weight_key(index, "conv.weight")]),
            self.add_floats(self._weights[get_weight_key(index, "conv.bias")]),
            group=layer.groups,
            kernel_shape=[layer.kernel_size] * 2,
            strides=[layer.stride] * 2,
            pads=[layer.padding] * 4,
        )

    def run_transformer(self, images: str, layer: VisionTransformer, index: int) -> str:
        return run_transformer(
            images, layer, OnnxTransformerOps(self, get_layer_weights(self._weights, index))
        )

    def activate(self, features: str, activation: Activation) -> str:
        match activation:
            case "linear":
                return features
            case "leaky":
                return self.add_node("LeakyRelu", features, alpha=LEAKY_SLOPE)
            case "relu":
                return self.add_node("Relu", features)
            case "logistic":
                return self.add_node("Sigmoid", features)
            case "mish":
                gate = self.add_node("Tanh", self.add_node("Softplus", features))
                return self.add_node("Mul", features, gate)
            case "swish":
                return self.add_node("Mul", features, self.add_node("Sigmoid", features))

    def max_pool(self, features: str, layer: MaxPool) -> str:
        before, after = layer.padding
        return self.add_node(
            "MaxPool",
            features,
            kernel_shape=[layer.kernel_size] * 2,
            strides=[layer.stride] * 2,
            pads=[before, before, after, after],
        )

    def upsample(self, features: str, factor: int) -> str:
        return self.add_node(
            "Resize",
            features,
            "",
            self.add_floats([1, 1, factor, factor]),
            mode="nearest",
            coordinate_transformation_mode="asymmetric",
            nearest_mode="floor",
        )

    def split(self, features: str, groups: int) -> Sequence[str]:
        return self.add_multi_output_node("Split", groups, features, axis=1)

    def concatenate(self, parts: list[str]) -> str:
        return self.add_node("Concat", *parts, axis=1)

    def add(self, first: str, second: str) -> str:
        return self.add_node("Add", first, second)

    def decode_head(self, logits: str, head: Head, stride: int, fixed_size: Size | None) -> str:
        """Add the nodes that decode a head's output to (N, rows × columns × anchors, 5 + classes)."""
        field_count = BOX_FIELD_COUNT + head.class_count
        # Channel masks select the fields.
        x_mask, y_mask, width_mask, height_mask = np.eye(field_count)[:4, None].repeat(
            len(head.anchors), axis=1
        )
        center_mask = x_mask + y_mask
        size_mask = width_mask + height_mask
        anchors = np.array(head.anchors)

        def apply_per_channel(op_type: str, features: str, values: np.ndarray) -> str:
            return self.add_node(op_type, features, self.add_floats(values.reshape(1, -1, 1, 1)))

        def build_grid(mask: np.ndarray, axis: int) -> str:
            """Return each cell's far edge in pixels along `axis`, in the channels of `mask`."""
            if fixed_size:
                # A constant, because many edge compilers lack CumSum.
                edges = np.arange(stride, fixed_size[3 - axis] + 1, stride)
                return self.add_floats(mask.reshape(1, -1, 1, 1) * (edges if axis == 3 else edges[:, None]))
            # A cumulative sum needs no node that reads the input size.
            steps = apply_per_channel("Add", apply_per_channel("Mul", logits, 0 * mask), mask * stride)
            return self.add_node("CumSum", steps, self.add_integers(axis))

        terms = [
            apply_per_channel(
                "Mul",
                self.add_node("Sigmoid", logits),
                1 - center_mask - size_mask + center_mask * head.scale_xy * stride,
            ),
            apply_per_channel(
                "Mul",
                self.add_node("Exp", apply_per_channel("Mul", logits, size_mask)),
                width_mask * anchors[:, :1] + height_mask * anchors[:, 1:],
            ),
            build_grid(x_mask, 3),
            build_grid(y_mask, 2),
        ]
        center_offset = -center_mask * (1 + head.scale_xy) / 2 * stride
        decoded = apply_per_channel("Add", reduce(self.add, terms), center_offset)
        channels_last = self.add_node("Transpose", decoded, perm=[0, 2, 3, 1])
        return self.add_node("Reshape", channels_last, self.add_integers([0, -1, field_count]))

    def convert_to_ultralytics(self, rows: str, class_count: int) -> str:
        """Convert (N, predictors, 5 + classes) to (N, 4 + classes, predictors)."""
        columns = self.add_node("Transpose", rows, perm=[0, 2, 1])
        boxes, objectness, probabilities = self._split_channels(columns, [4, 1, class_count])
        return self.concatenate([boxes, self.add_node("Mul", probabilities, objectness)])

    def apply_nms(
        self, columns: str, class_count: int, *, score_threshold: float, iou_threshold: float, max_count: int
    ) -> str:
        """Convert (N, 4 + classes, predictors) to (N, `max_count`, 6) rows of xyxy, score and class id.

        The rows are sorted by descending score, and padded with zeros.
        """
        add = self.add_node
        cxcywh, scores = self._split_channels(columns, [4, class_count])
        centers, sizes = self._split_channels(cxcywh, [2, 2])
        half_sizes = add("Mul", sizes, self.add_floats(0.5))
        xyxy = self.concatenate([add("Sub", centers, half_sizes), add("Add", centers, half_sizes)])
        xyxy = add("Transpose", xyxy, perm=[0, 2, 1])
        # Rows of (image, class, predictor), which index `scores`.
        kept_indices = add(
            "NonMaxSuppression",
            xyxy,
            scores,
            self.add_integers([max_count]),
            self.add_floats([iou_threshold]),
            self.add_floats([score_threshold]),
        )
        zeros = add("Mul", scores, self.add_floats(0))
        kept_scores = add("ScatterND", zeros, kept_indices, add("GatherND", scores, kept_indices))
        # A small input can have fewer scores than TopK needs.
        flat_scores = add("Pad", add("Flatten", kept_scores), self.add_integers([0, 0, 0, max_count]))
        top_scores, top_indices = self.add_multi_output_node(
            "TopK", 2, flat_scores, self.add_integers([max_count])
        )
        top_scores = add("Unsqueeze", top_scores, self.add_integers([2]))
        top_indices = add("Unsqueeze", top_indices, self.add_integers([2]))
        predictor_count = add("Gather", add("Shape", scores), self.add_integers(2))
        class_ids = add("Div", top_indices, predictor_count)
        predictors = add("Sub", top_indices, add("Mul", class_ids, predictor_count))
        top_boxes = add("GatherND", xyxy, predictors, batch_dims=1)
        rows = add("Concat", top_boxes, top_scores, add("Cast", class_ids, to=TensorProto.FLOAT), axis=2)
        return add("Where", add("Greater", top_scores, self.add_floats(0)), rows, self.add_floats(0))

    def _split_channels(self, features: str, channel_counts: list[int]) -> list[str]:
        sizes = self.add_integers(channel_counts)
        return self.add_multi_output_node("Split", len(channel_counts), features, sizes, axis=1)
