"""Builds and compiles OpenVINO graphs directly from the layer specs, without importing PyTorch."""

import os
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from model.boxes import FloatArray
from model.inference.backends.openvino_import import openvino, opset, opset1
from model.inference.backends.openvino_transformer import OpenVinoTransformerOps
from model.network.forward import run_forward_pass
from model.network.layers import LEAKY_SLOPE, Activation, Conv, MaxPool, VisionTransformer
from model.network.model import Model
from model.network.transformer.forward import run_transformer
from model.network.weights import fuse_conv_batch_norm, get_layer_weights, get_weight_key

Node = Any

DYNAMIC_SHAPE = (-1, -1, 3)
OPENVINO_VERSION = f"OpenVINO {openvino.__version__}"
NHWC_TO_NCHW = np.array([0, 3, 1, 2])
_NCHW_TO_NHWC = np.array([0, 2, 3, 1])


@cache
def get_core() -> Any:
    return openvino.Core()


@cache
def get_default_precision() -> str:
    """Return `bf16` if it is faster on this CPU, and otherwise `fp32`."""
    precision_hint = get_core().get_property("CPU", "INFERENCE_PRECISION_HINT")
    # OpenVINO's hint ignores a limit on the instruction set.
    if precision_hint != openvino.Type.bf16 or "ONEDNN_MAX_CPU_ISA" in os.environ:
        return "fp32"
    # Without AMX, which virtual machines may hide, Intel's bf16 takes up to 1.7 times as long as fp32.
    with suppress(OSError):
        cpu_info = Path("/proc/cpuinfo").read_bytes()
        if b"GenuineIntel" in cpu_info and b"amx_bf16" not in cpu_info:
            return "fp32"
    return "bf16"


def compile_graph(graph: Any, element_type: Any, stream_count: int) -> Any:
    """Compile `graph` to compute in `element_type`, using 1 / `stream_count` of the CPU's threads."""
    # Pinned threads could not yield a core to the GUI thread.
    properties = {"INFERENCE_PRECISION_HINT": element_type, "ENABLE_CPU_PINNING": False}
    if stream_count > 1:
        _, thread_count = get_core().get_property("CPU", "RANGE_FOR_STREAMS")
        properties["INFERENCE_NUM_THREADS"] = max(thread_count // stream_count, 1)
    return get_core().compile_model(graph, "CPU", properties)


def format_openvino_error(error: Exception) -> str:
    """Return the cause in OpenVINO's message, without the source locations and the advice around it."""
    lines = str(error).partition("To facilitate the conversion")[0].strip().splitlines()
    return lines[-1].removeprefix("-- ") if lines else ""


def create_constant(values: ArrayLike) -> Node:
    """Return a float32 constant node, which shares the array's memory where possible."""
    return opset.constant(np.ascontiguousarray(values, np.float32), shared_memory=True)


class OpenVinoGraph:
    """Implements `BackendOps` on OpenVINO nodes. The graph's input is uint8 RGB of shape (1, H, W, 3)."""

    has_dynamic_input = True
    has_data_dependent_shapes = False

    def __init__(self, model: Model, full_precision: bool) -> None:
        self.precision = "fp32" if full_precision else get_default_precision()
        self.version = f"{OPENVINO_VERSION} {self.precision}"
        """Identifies everything besides the model that affects the outputs."""
        self._element_type = openvino.Type.bf16 if self.precision == "bf16" else openvino.Type.f32
        self._layers, self._weights = fuse_conv_batch_norm(model.layers, model.weights)
        self._build_lock = Lock()
        # Fold the input normalization into the first convolution.
        first_kernel_key = get_weight_key(0, "conv.weight")
        self._weights[first_kernel_key] = self._weights[first_kernel_key] / np.float32(255)

    @property
    def byte_count(self) -> int:
        """The size of the weights."""
        return sum(values.nbytes for values in self._weights.values())

    def compile(self, shape: tuple[int, ...], stream_count: int = 1) -> Any:
        """Compile for inputs of `shape` (H, W, 3), using 1 / `stream_count` of the CPU's threads."""
        pixels = opset.parameter([1, *shape], np.uint8)
        with self._build_lock:
            graph = openvino.Model(self._build_outputs(pixels), [pixels])
        return compile_graph(graph, self._element_type, stream_count)

    def convolve(self, features: Node, layer: Conv, index: int) -> Node:
        return self._build_convolution(features, layer, index, [layer.padding] * 2, [layer.padding] * 2)

    def run_transformer(self, images: Node, layer: VisionTransformer, index: int) -> Node:
        return run_transformer(images, layer, OpenVinoTransformerOps(get_layer_weights(self._weights, index)))

    def activate(self, features: Node, activation: Activation) -> Node:
        if activation == "linear":
            return features
        if activation == "leaky":
            return opset.prelu(features, create_constant([LEAKY_SLOPE]))
        return getattr(opset, "sigmoid" if activation == "logistic" else activation)(features)

    def max_pool(self, features: Node, layer: MaxPool) -> Node:
        before, after = layer.padding
        return opset1.max_pool(
            features,
            strides=[layer.stride] * 2,
            pads_begin=[before] * 2,
            pads_end=[after] * 2,
            kernel_shape=[layer.kernel_size] * 2,
        )

    def upsample(self, features: Node, factor: int) -> Node:
        return opset.interpolate(
            features,
            create_constant([factor] * 2),
            "nearest",
            "scales",
            coordinate_transformation_mode="asymmetric",
            nearest_mode="floor",
            axes=np.array([2, 3]),
        )

    def split(self, features: Node, groups: int) -> Sequence[Node]:
        return list(opset.split(features, 1, groups).outputs())

    def concatenate(self, parts: list[Node]) -> Node:
        return opset.concat(parts, 1)

    def add(self, first: Node, second: Node) -> Node:
        return opset.add(first, second)

    def _build_convolution(
        self, features: Node, layer: Conv, index: int, pads_begin: list[int], pads_end: list[int]
    ) -> Node:
        geometry = ([layer.stride] * 2, pads_begin, pads_end, [1, 1])
        kernel = self._build_kernel(index)
        if layer.groups == 1:
            output = opset.convolution(features, kernel, *geometry)
        else:
            grouped_shape = np.array([layer.groups, -1, *list(kernel.shape)[1:]])
            output = opset.group_convolution(features, opset.reshape(kernel, grouped_shape, False), *geometry)
        bias: FloatArray = self._weights[get_weight_key(index, "conv.bias")]
        return opset.add(output, create_constant(bias.reshape(1, -1, 1, 1)))

    def _build_outputs(self, pixels: Node) -> list[Node]:
        head_outputs = run_forward_pass(self._layers, self._build_input(pixels), self)
        return [opset.transpose(output, _NCHW_TO_NHWC) for output in head_outputs]

    def _build_input(self, pixels: Node) -> Node:
        # Converting before transposing leaves the pixels in the memory layout that the convolutions use.
        return opset.convert(
            opset.transpose(opset.convert(pixels, self._element_type), NHWC_TO_NCHW), np.float32
        )

    def _build_kernel(self, index: int) -> Node:
        return create_constant(self._weights[get_weight_key(index, "conv.weight")])
