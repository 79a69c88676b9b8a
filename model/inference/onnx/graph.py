"""Converts an ONNX file to an OpenVINO graph whose only input is uint8 RGB of shape (1, H, W, 3)."""

from collections.abc import Iterable, Sequence
from threading import Lock
from typing import Any

import numpy as np

from model.boxes import Size
from model.errors import FileError
from model.inference.backends.openvino_graph import (
    NHWC_TO_NCHW,
    OPENVINO_VERSION,
    Node,
    compile_graph,
    create_constant,
    format_openvino_error,
    get_core,
)
from model.inference.backends.openvino_import import openvino, opset
from model.inference.onnx.file import OnnxFile
from model.inference.onnx.metadata import Rgb
from model.network.model import MAX_INPUT_SIZE

type Shape = tuple[int, ...]
"""-1 marks a dynamic dimension."""

_MASK_INPUT = "pixel_mask"
_SIZE_INPUT = "orig_target_sizes"
_MAX_BATCH_SIZE = 64


class OnnxGraph:
    """A `CompilableGraph`. It always computes in fp32, so that the results equal the maker's."""

    precision = "fp32"
    version = f"{OPENVINO_VERSION} fp32"
    has_data_dependent_shapes = True

    def __init__(self, file: OnnxFile) -> None:
        self._path = file.path
        try:
            self._graph = get_core().read_model(file.content)
        except UnicodeDecodeError as error:
            # OpenVINO's message quotes a damaged name, so its binding fails to decode that message.
            raise FileError(file.path, "OpenVINO cannot read this model: it is damaged") from error
        except RuntimeError as error:
            cause = "OpenVINO cannot read this model"
            raise FileError(file.path, cause, detail=format_openvino_error(error)) from error
        self._lock = Lock()
        self._input_shapes = [_get_shape(port) for port in self._graph.inputs]
        self._input_names = [_get_name(port) for port in self._graph.inputs]
        self.output_shapes = [_get_shape(port) for port in self._graph.outputs]
        self.output_names = [_get_name(port) for port in self._graph.outputs]
        self.normalization: tuple[Rgb, Rgb] | None = None
        """The mean and standard deviation of RGB / 255. Set it before `compile`."""
        self.resizes_input = False
        """Accept any size and stretch it to `fixed_size` in floating point. Set it before `compile`."""
        self._image_index = self._find_image_input()
        batch_size, _, height, width = self._input_shapes[self._image_index]
        self._batch_size = max(batch_size, 1)
        self.fixed_size: Size | None = (width, height) if min(width, height) > 0 else None
        self.byte_count = len(file.content)
        self.has_dynamic_input = self.fixed_size is None

    def describe_shapes(self, output_shapes: Iterable[Shape] | None = None) -> str:
        """Return the inputs and the outputs as text. The default is the outputs' declared shapes."""
        inputs = _format_ports(self._input_names, self._input_shapes)
        return (
            f"input {inputs}; output {_format_ports(self.output_names, output_shapes or self.output_shapes)}"
        )

    def estimate_class_count(self, size: Size) -> int:
        """Return the most scores per predictor that the graph computes: at least the number of classes."""
        with self._lock:
            graph = self._build_graph((size[1], size[0], 3))
        shapes = [_get_shape(node.output(0)) for node in graph.get_ops() if node.get_type_name() == "Sigmoid"]
        return max((min(shape[1:]) for shape in shapes if len(shape) == 3), default=0)

    def compile(self, shape: Shape, stream_count: int = 1) -> Any:
        try:
            with self._lock:
                graph = self._build_graph(shape)
            return compile_graph(graph, openvino.Type.f32, stream_count)
        except RuntimeError as error:
            cause = "OpenVINO cannot compile this model"
            raise FileError(self._path, cause, detail=format_openvino_error(error)) from error

    def _find_image_input(self) -> int:
        indices = [
            index for index, name in enumerate(self._input_names) if name not in (_MASK_INPUT, _SIZE_INPUT)
        ]
        if len(indices) == 1:
            shape = self._input_shapes[indices[0]]
            is_float = self._graph.input(indices[0]).get_element_type().is_real()
            if is_float and len(shape) == 4 and shape[1] in (3, -1):
                if shape[0] <= _MAX_BATCH_SIZE and max(shape[2:]) <= MAX_INPUT_SIZE:
                    return indices[0]
                limits = f"{_MAX_BATCH_SIZE} images of {MAX_INPUT_SIZE} px"
                raise FileError(
                    self._path, f"its input is over the limit of {limits} ({self.describe_shapes()})"
                )
        cause = "the input must be one floating-point RGB image of shape N × 3 × height × width"
        raise FileError(self._path, f"{cause} ({self.describe_shapes()})")

    def _build_graph(self, shape: Shape) -> Any:
        """Return a copy of the graph in which every input is computed from the pixels."""
        if self.fixed_size and not self.resizes_input:
            shape = (self.fixed_size[1], self.fixed_size[0], 3)
        graph = self._graph.clone()
        pixels = opset.parameter([1, *shape], np.uint8)
        images = self._build_images(pixels)
        for index, parameter in enumerate(graph.get_parameters()):
            value = images if index == self._image_index else self._build_auxiliary_input(index, images)
            parameter.output(0).replace(opset.convert(value, parameter.get_element_type()).output(0))
        outputs = [opset.convert(result.input_value(0), np.float32) for result in graph.get_results()]
        graph = openvino.Model(outputs, [pixels])
        graph.validate_nodes_and_infer_types()
        return graph

    def _build_images(self, pixels: Node) -> Node:
        images = opset.transpose(opset.convert(pixels, np.float32), NHWC_TO_NCHW)
        if self.fixed_size and self.resizes_input:
            sides = np.array(self.fixed_size[::-1])
            images = opset.interpolate(images, sides, "linear_onnx", "sizes", axes=np.array([2, 3]))
        mean, std = np.reshape(self.normalization or ((0, 0, 0), (1, 1, 1)), (2, 1, 3, 1, 1))
        images = opset.multiply(images, create_constant(1 / (255 * std)))
        if mean.any():
            images = opset.subtract(images, create_constant(mean / std))
        # A fixed batch size is often built into the graph's constants, so the image is repeated to fill it.
        return opset.concat([images] * self._batch_size, 0) if self._batch_size > 1 else images

    def _build_auxiliary_input(self, index: int, images: Node) -> Node:
        """Return an all-ones `pixel_mask`, or the input's (width, height) for `orig_target_sizes`."""
        image_shape = opset.shape_of(images)
        if self._input_names[index] == _SIZE_INPUT:
            return opset.gather(image_shape, np.array([[3, 2]] * self._batch_size), 0)
        declared_sides = self._input_shapes[index][1:]
        if min(declared_sides, default=-1) > 0:
            return opset.broadcast(create_constant(1), np.array([self._batch_size, *declared_sides]))
        return opset.broadcast(create_constant(1), opset.gather(image_shape, np.array([0, 2, 3]), 0))


def _get_shape(port: Any) -> Shape:
    shape = port.get_partial_shape()
    if shape.rank.is_dynamic:
        return ()
    return tuple(dimension.get_length() if dimension.is_static else -1 for dimension in shape)


def _get_name(port: Any) -> str:
    return str(port.get_any_name()) if port.get_names() else ""


def _format_ports(names: Sequence[str], shapes: Iterable[Shape]) -> str:
    return ", ".join(
        f"{name} {' × '.join('?' if length < 0 else str(length) for length in shape)}"
        for name, shape in zip(names, shapes, strict=True)
    )
