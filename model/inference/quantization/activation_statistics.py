"""Collects the activation statistics for INT8: ranges, cross-layer equalization scales and input means."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from model.boxes import FloatArray
from model.images import Pixels
from model.inference.backends.openvino_graph import DYNAMIC_SHAPE, Node
from model.inference.backends.openvino_import import opset
from model.inference.quantization.equalization import MAX_LOW_LEVEL_CHANNELS, compute_equalization_scales
from model.inference.quantization.observed_graph import ObservedGraph
from model.network.int8_calibration import ActivationStatistics
from model.network.layers import Conv, compute_kernel_shapes
from model.network.model import Model

_HIGH_LEVEL_RANGE_MARGIN = 2
"""Multiplies the mean per-image range. Low-level layers get no margin, as rounding error costs them more."""
_SPATIAL_AXES = np.array([2, 3])


def collect_activation_statistics(model: Model, inputs: Iterable[Pixels]) -> ActivationStatistics:
    """Run the FP32 network on letterboxed `inputs` of shape (H, W, 3), and summarize its activations."""
    return _StatisticsGraph(model).collect_statistics(inputs)


class _StatisticsGraph(ObservedGraph):
    """A graph whose outputs are per-channel minimums, maximums and means instead of the heads."""

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self._probes: dict[tuple[str, int], Node] = {}

    def collect_statistics(self, inputs: Iterable[Pixels]) -> ActivationStatistics:
        request = self.compile(DYNAMIC_SHAPE).create_infer_request()
        outputs_per_input = [request.infer(pixels[None]).to_tuple() for pixels in inputs]
        # By statistic and layer index, with shape (inputs, channels).
        observations: defaultdict[str, dict[int, FloatArray]] = defaultdict(dict)
        for (statistic, index), values in zip(
            self._probes, zip(*outputs_per_input, strict=True), strict=True
        ):
            observations[statistic][index] = np.nan_to_num(np.concatenate(values))
        magnitudes = {
            index: np.maximum(maximums, -observations["min"][index]).max(axis=0)
            for index, maximums in observations["max"].items()
        }
        scales = compute_equalization_scales(self._layers, self._weights, magnitudes)
        ranges = {}
        for index in magnitudes:
            minimum = float((observations["min"][index] * scales[index]).min(axis=1).mean())
            maximum = float((observations["max"][index] * scales[index]).max(axis=1).mean())
            margin = 1 if len(scales[index]) <= MAX_LOW_LEVEL_CHANNELS else _HIGH_LEVEL_RANGE_MARGIN
            ranges[index] = (margin * minimum, margin * maximum)
        # A convolution that no head depends on has no observations.
        convolutions = compute_kernel_shapes(self._layers)
        means = {index: np.zeros((1, len(scales[index - 1]))) for index in convolutions} | observations[
            "mean"
        ]
        return ActivationStatistics(
            equalization_scales={index: scales[index].tolist() for index in convolutions},
            ranges=ranges,
            input_means={index: values.mean(axis=0).tolist() for index, values in means.items()},
        )

    def convolve(self, features: Node, layer: Conv, index: int) -> Node:
        self._probes["mean", index] = opset.reduce_mean(features, _SPATIAL_AXES)
        return super().convolve(features, layer, index)

    def _build_outputs(self, pixels: Node) -> list[Node]:
        super()._build_outputs(pixels)
        return list(self._probes.values())

    def _observe(self, features: Node, index: int) -> Node:
        self._probes["min", index] = opset.reduce_min(features, _SPATIAL_AXES)
        self._probes["max", index] = opset.reduce_max(features, _SPATIAL_AXES)
        return features
