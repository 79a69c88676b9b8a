"""Tiny ONNX models that have each maker's inputs, outputs and metadata, and return constants."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

CELL_COUNT = 84
"""The grid cells of a 64 × 64 input at strides 8, 16 and 32."""


def write_onnx_model(
    path, outputs, *, metadata=None, input_shape=(1, 3, 64, 64), inputs=(), is_deformable=False
):
    """Write a model whose `outputs`, by name, are the given arrays with a batch dimension added.

    `inputs` holds the name and shape of further int64 inputs. `is_deformable` adds RT-DETR's sampling node.
    """
    nodes = [
        helper.make_node("ReduceMin", ["images"], ["minimum"], keepdims=0),
        helper.make_node("Sub", ["minimum", "minimum"], ["zero"]),
    ]
    initializers = []
    if is_deformable:
        nodes.append(helper.make_node("GridSample", ["images", "query_pos_head.bias"], ["samples"]))
        initializers.append(
            numpy_helper.from_array(np.zeros((1, 1, 1, 2), np.float32), "query_pos_head.bias")
        )
    output_infos = []
    for name, values in outputs.items():
        array = np.asarray(values, np.float32)[None]
        initializers.append(numpy_helper.from_array(array, f"{name}_values"))
        nodes.append(helper.make_node("Add", [f"{name}_values", "zero"], [name]))
        output_infos.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, array.shape))
    input_infos = [
        helper.make_tensor_value_info("images", TensorProto.FLOAT, input_shape),
        *(helper.make_tensor_value_info(name, TensorProto.INT64, shape) for name, shape in inputs),
    ]
    graph = helper.make_graph(nodes, "test", input_infos, output_infos, initializers)
    proto = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    helper.set_model_props(proto, metadata or {})
    onnx.save(proto, path)
    return path


def create_dense_rows(row_count, *rows):
    """Return `rows`, followed by boxes that score 0, up to `row_count`."""
    array = np.zeros((row_count, len(rows[0])))
    array[:, :4] = (60, 60, 4, 4)
    array[: len(rows)] = rows
    return array
