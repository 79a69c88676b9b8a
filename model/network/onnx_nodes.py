"""Collects the nodes and constants of an ONNX graph, and names their values."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from onnx import TensorProto, helper, numpy_helper


class OnnxNodeBuilder:
    """Each method appends to the graph and returns the name of the new value."""

    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.initializers: list[TensorProto] = []

    def add_multi_output_node(
        self, op_type: str, output_count: int, *inputs: str, **attributes: Any
    ) -> list[str]:
        names = [f"{op_type.lower()}_{len(self.nodes)}_{index}" for index in range(output_count)]
        self.nodes.append(helper.make_node(op_type, inputs, names, **attributes))
        return names

    def add_node(self, op_type: str, *inputs: str, **attributes: Any) -> str:
        return self.add_multi_output_node(op_type, 1, *inputs, **attributes)[0]

    def add_floats(self, values: ArrayLike) -> str:
        return self._add_initializer(np.asarray(values, np.float32))

    def add_integers(self, values: ArrayLike) -> str:
        return self._add_initializer(np.asarray(values, np.int64))

    def _add_initializer(self, values: np.ndarray) -> str:
        self.initializers.append(numpy_helper.from_array(values, f"constant_{len(self.initializers)}"))
        return self.initializers[-1].name
