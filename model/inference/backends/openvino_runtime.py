"""Runs a network on the CPU with OpenVINO."""

from collections import Counter

import numpy as np

from model.boxes import FloatArray
from model.errors import BoxwrightError
from model.images import Pixels
from model.inference.backends.base import CompilableGraph, Shape
from model.inference.backends.openvino_graph import DYNAMIC_SHAPE, format_openvino_error
from model.inference.backends.openvino_import import openvino

# A small network runs about 1 ms, or 5 to 12 %, faster when compiled for a static shape. Compiling takes
# 0.3 s and another copy of the weights, so it is done only for a few shapes that are expected or frequent.
_MAX_STATIC_GRAPH_BYTES = 64_000_000
_RUNS_BEFORE_STATIC_COMPILE = 300
_MAX_STATIC_SHAPES = 4


class OpenVinoRuntime:
    """A `Runtime` that is one of `stream_count` sharing the CPU's cores.

    With `expected_shape`, (H, W, 3), it compiles for other shapes only when one occurs.
    """

    device = "CPU"

    def __init__(
        self, graph: CompilableGraph, stream_count: int = 1, expected_shape: Shape | None = None
    ) -> None:
        self.precision = graph.precision
        self.version = graph.version
        # Kept only if it may be compiled again.
        self._graph = (
            graph if graph.has_dynamic_input and graph.byte_count <= _MAX_STATIC_GRAPH_BYTES else None
        )
        self._stream_count = stream_count
        shape = expected_shape if expected_shape and self._graph else DYNAMIC_SHAPE
        self._requests: dict[Shape, _InferRequest] = {shape: _InferRequest(graph, shape, stream_count)}
        self._run_counts: Counter[Shape] = Counter()

    def run(self, pixels: Pixels) -> list[FloatArray]:
        try:
            return self._select_request(pixels.shape).run(pixels)
        except RuntimeError as error:
            raise BoxwrightError(f"the network failed to run: {format_openvino_error(error)}") from error

    def close(self) -> None:
        self._requests.clear()
        self._graph = None

    def _select_request(self, shape: Shape) -> _InferRequest:
        """Return the request for an input of `shape`, compiling one if that is due."""
        self._run_counts[shape] += 1
        is_frequent = self._run_counts[shape] >= _RUNS_BEFORE_STATIC_COMPILE
        can_add_static = self._graph and len(self._requests) <= _MAX_STATIC_SHAPES
        if shape not in self._requests and not (is_frequent and can_add_static):
            shape = DYNAMIC_SHAPE
        if self._graph and shape not in self._requests:
            self._requests[shape] = _InferRequest(self._graph, shape, self._stream_count)
        return self._requests[shape]


class _InferRequest:
    """An inference request. Binding buffers is slow, so it is done only when the input shape changes."""

    def __init__(self, graph: CompilableGraph, shape: Shape, stream_count: int) -> None:
        self._request = graph.compile(shape, stream_count).create_infer_request()
        self._has_data_dependent_shapes = graph.has_data_dependent_shapes
        self._input: Pixels = np.empty((0, 0, 3), np.uint8)
        self._outputs: list[FloatArray] = []

    def run(self, pixels: Pixels) -> list[FloatArray]:
        if pixels.shape != self._input.shape:
            self._input = np.empty(pixels.shape, np.uint8)
            self._outputs = []
            self._request.set_input_tensor(openvino.Tensor(self._input[None], shared_memory=True))
        self._input[...] = pixels
        self._request.infer(share_outputs=True)
        if self._has_data_dependent_shapes or not self._outputs:
            self._outputs = [tensor.data[0] for tensor in self._request.output_tensors]
        return self._outputs
