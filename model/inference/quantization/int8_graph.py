"""The INT8 OpenVINO graph: per-filter symmetric weights and per-tensor asymmetric activations."""

from collections.abc import Iterator
from functools import reduce
from itertools import product
from typing import NamedTuple, Self

import msgspec
import numpy as np
from numpy.typing import NDArray

from model.boxes import FloatArray
from model.inference.backends.openvino_graph import NHWC_TO_NCHW, Node, OpenVinoGraph, create_constant
from model.inference.backends.openvino_import import opset
from model.inference.detector import compute_fingerprint
from model.inference.quantization.equalization import propagate_scales
from model.inference.quantization.observed_graph import ObservedGraph
from model.inference.quantization.weight_quantization import quantize_kernel, split_groups
from model.network.int8_calibration import ActivationStatistics
from model.network.layers import Activation, Conv, MaxPool, Shortcut
from model.network.model import Model
from model.network.weights import get_weight_key

_MAX_FUSED_POOL_CHANNELS = 32


class QuantizationParams(NamedTuple):
    """Affine uint8 quantization: value = (level - zero_point) × scale. Zero, as in padding, is exact."""

    scale: float
    zero_point: int

    @classmethod
    def from_range(cls, minimum: float, maximum: float) -> Self:
        scale = max(max(maximum, 0) - min(minimum, 0), 1e-6) / 255
        return cls(scale, round(-min(minimum, 0) / scale))

    @property
    def value_range(self) -> tuple[float, float]:
        return -self.zero_point * self.scale, (255 - self.zero_point) * self.scale

    def fake_quantize(self, features: Node) -> Node:
        """Round `features` to the nearest representable values, keeping them as floats."""
        return self._build_fake_quantize(features, *self.value_range)

    def quantize(self, features: Node) -> Node:
        return opset.convert(self._build_fake_quantize(features, 0, 255), np.uint8)

    def dequantize(self, levels: Node) -> Node:
        values = opset.convert(levels, np.float32)
        zero_point = opset.convert(opset.constant(np.uint8(self.zero_point)), np.float32)
        return opset.multiply(opset.subtract(values, zero_point), create_constant(self.scale))

    def _build_fake_quantize(self, features: Node, output_low: float, output_high: float) -> Node:
        limits = (*self.value_range, output_low, output_high)
        return opset.fake_quantize(
            features, *(create_constant(np.full((1, 1, 1, 1), limit)) for limit in limits), 256
        )


class _PoolWindowOutputs(NamedTuple):
    """A convolution's outputs at each of the four positions of the 2 × 2 pooling window that follows it."""

    nodes: list[Node]
    params: QuantizationParams


class Int8Graph(ObservedGraph):
    """Quantizes a model with cross-layer equalization and bias correction."""

    def __init__(self, model: Model, statistics: ActivationStatistics) -> None:
        super().__init__(model)
        self._ranges = statistics.ranges
        self._kernel_scales: dict[int, FloatArray] = {}
        self._int8_kernels: dict[int, NDArray[np.int8]] = {}
        self._pending_shortcuts: Iterator[tuple[int, Shortcut]] = iter(())
        self.precision = "int8"
        self.version += f" int8 {compute_fingerprint(statistics)}"
        self._channel_scales = propagate_scales(self._layers, statistics.equalization_scales)
        for index, layer in self._live_layers:
            if isinstance(layer, Conv):
                self._quantize_convolution(
                    layer,
                    index,
                    input_means=np.array(statistics.input_means[index], np.float32),
                    input_scales=self._channel_scales[index - 1],
                    output_scales=self._channel_scales[index],
                )

    @property
    def byte_count(self) -> int:
        return sum(kernel.nbytes for kernel in self._int8_kernels.values())

    def convolve(self, features: Node, layer: Conv, index: int) -> Node:
        if not self._should_fuse_pooling(layer, index):
            return super().convolve(features, layer, index)
        strided_layer = msgspec.structs.replace(layer, stride=2)
        nodes = [
            self._build_convolution(features, strided_layer, index, [1 - row, 1 - column], [row, column])
            for row, column in product((0, 1), repeat=2)
        ]
        return _PoolWindowOutputs(nodes, QuantizationParams.from_range(*self._ranges[index]))

    def activate(self, features: Node, activation: Activation) -> Node:
        if not isinstance(features, _PoolWindowOutputs):
            return super().activate(features, activation)
        # `max_pool` quantizes these outputs, so this layer's observer is skipped.
        next(self._pending_indices)
        nodes = [OpenVinoGraph.activate(self, node, activation) for node in features.nodes]
        return features._replace(nodes=nodes)

    def max_pool(self, features: Node, layer: MaxPool) -> Node:
        if not isinstance(features, _PoolWindowOutputs):
            return super().max_pool(features, layer)
        nodes, params = features
        return params.dequantize(reduce(opset.maximum, map(params.quantize, nodes)))

    def add(self, first: Node, second: Node) -> Node:
        index, layer = next(self._pending_shortcuts)
        ratios = self._channel_scales[index] / self._channel_scales[layer.source]
        if (ratios != 1).any():
            second = opset.multiply(second, create_constant(ratios.reshape(1, -1, 1, 1)))
        return super().add(first, second)

    def _build_outputs(self, pixels: Node) -> list[Node]:
        self._pending_shortcuts = (
            (index, layer) for index, layer in self._live_layers if isinstance(layer, Shortcut)
        )
        return super()._build_outputs(pixels)

    def _should_fuse_pooling(self, layer: Conv, index: int) -> bool:
        """Return whether to replace a convolution and 2 × 2 pooling by the maximum of 4 strided convolutions.

        OpenVINO pools uint8 one pixel at a time, which with few channels is slower than the convolution.
        """
        if not self._is_consumed_only_by(index, MaxPool):
            return False
        return (
            self._layers[index + 1] in (MaxPool(2, 2, (0, 0)), MaxPool(2, 2, (0, 1)))
            and (layer.kernel_size, layer.stride) == (3, 1)
            and layer.filters <= _MAX_FUSED_POOL_CHANNELS
        )

    def _quantize_convolution(
        self,
        layer: Conv,
        index: int,
        *,
        input_means: FloatArray,
        input_scales: FloatArray,
        output_scales: FloatArray,
    ) -> None:
        kernel: FloatArray = self._weights.pop(get_weight_key(index, "conv.weight"))
        grouped_kernel = split_groups(kernel, layer.groups) / input_scales.reshape(layer.groups, 1, -1, 1, 1)
        kernel = grouped_kernel.reshape(kernel.shape)
        int8_kernel, kernel_scales = quantize_kernel(kernel)
        # Bias correction: cancel the shift that rounding causes in each filter's mean output.
        errors = split_groups(np.einsum("oiyx->oi", kernel - int8_kernel * kernel_scales), layer.groups)
        corrections = (errors * (input_means * input_scales).reshape(layer.groups, 1, -1)).sum(axis=2).ravel()
        bias_key = get_weight_key(index, "conv.bias")
        self._weights[bias_key] = np.asarray(
            (self._weights[bias_key] + corrections) * output_scales, np.float32
        )
        self._int8_kernels[index] = int8_kernel
        self._kernel_scales[index] = kernel_scales * output_scales.reshape(-1, 1, 1, 1)

    def _build_input(self, pixels: Node) -> Node:
        images = opset.convert(opset.transpose(pixels, NHWC_TO_NCHW), np.float32)
        return QuantizationParams(scale=1, zero_point=0).fake_quantize(images)

    def _build_kernel(self, index: int) -> Node:
        int8_kernel = opset.constant(self._int8_kernels[index], shared_memory=True)
        return opset.multiply(
            opset.convert(int8_kernel, np.float32), create_constant(self._kernel_scales[index])
        )

    def _observe(self, features: Node, index: int) -> Node:
        return QuantizationParams.from_range(*self._ranges[index]).fake_quantize(features)
