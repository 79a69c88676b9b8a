"""Reads an ONNX file into memory, so that the runtime never follows a path stored in it."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from onnx import ModelProto, TensorProto

from model.errors import FileError, wrap_os_errors
from model.files import read_bytes, require_regular_file
from model.network.model import MAX_MODEL_BYTES

_MAX_OPSET_VERSION = 10_000


@dataclass(frozen=True, eq=False)
class OnnxFile:
    """A serialized model with its external weights inlined, and the evidence of who made it."""

    path: Path
    content: bytes
    checksum: str
    producer: str
    metadata: dict[str, str]
    operator_types: frozenset[str]
    weight_names: tuple[str, ...]


def read_onnx_file(path: Path) -> OnnxFile:
    """Read and parse `path`. Raise `FileError` if it is damaged or refers to a file outside its directory."""
    content = read_bytes(path, MAX_MODEL_BYTES)
    try:
        proto = ModelProto.FromString(content)
    except Exception as error:  # The exception types belong to protobuf, which is not a direct dependency.
        raise FileError(path, "this is not an ONNX file, or it is truncated or damaged") from error
    if not proto.graph.node:
        raise FileError(path, "this is not an ONNX model: it has no graph")
    # OpenVINO's reader takes time in proportion to the version number.
    if any(opset.version > _MAX_OPSET_VERSION for opset in proto.opset_import):
        raise FileError(path, f"the file is damaged: an opset version is over {_MAX_OPSET_VERSION:,}")
    remaining_bytes = MAX_MODEL_BYTES - len(content)
    external_tensors = [
        tensor
        for tensor in _iter_tensors(proto)
        if tensor.external_data or tensor.data_location == TensorProto.EXTERNAL
    ]
    for tensor in external_tensors:
        remaining_bytes -= _inline_external_data(tensor, path, remaining_bytes)
    if external_tensors:
        content = proto.SerializeToString()
    return OnnxFile(
        path=path,
        content=content,
        checksum=hashlib.sha256(content).hexdigest(),
        producer=proto.producer_name,
        metadata={entry.key: str(entry.value) for entry in proto.metadata_props},
        operator_types=frozenset(node.op_type for node in proto.graph.node),
        weight_names=tuple(str(tensor.name) for tensor in proto.graph.initializer),
    )


def is_in_model_directory(path: Path, model_path: Path) -> bool:
    """Return whether `path`, after resolving links, is in the model's directory or below it.

    A model that is itself a link, as in the Hugging Face cache, also owns the directory of its target.
    """
    directories = (model_path.parent.resolve(), model_path.resolve().parent)
    return any(path.resolve().is_relative_to(directory) for directory in directories)


def _iter_tensors(message: Any) -> Iterator[TensorProto]:
    """Yield every tensor in `message`, including those of attributes, subgraphs and functions."""
    for descriptor, value in message.ListFields():
        if descriptor.message_type:
            for child in value if descriptor.is_repeated else [value]:
                yield from [child] if isinstance(child, TensorProto) else _iter_tensors(child)


def _inline_external_data(tensor: TensorProto, model_path: Path, max_bytes: int) -> int:
    """Move the tensor's data from its file into the message, and return its size in bytes."""
    fields = {entry.key: str(entry.value) for entry in tensor.external_data}
    location = fields.get("location", "")
    try:
        data_path = model_path.parent / location
        # The first test needs no file access, so a network path is never contacted.
        if Path(location).anchor or not is_in_model_directory(data_path, model_path):
            raise FileError(model_path, f"its weights are in {location}, outside the model's directory")
        with wrap_os_errors(data_path):
            require_regular_file(data_path)
            file_size = data_path.stat().st_size
            offset = int(fields.get("offset", 0))
            length = int(fields.get("length", file_size - offset))
            if not 0 <= offset <= offset + length <= file_size:
                raise FileError(data_path, f"this is truncated, or does not belong to {model_path.name}")
            if length > max_bytes:
                raise FileError(
                    model_path, f"its weights are over the limit of {MAX_MODEL_BYTES / 1e9:.0f} GB"
                )
            with data_path.open("rb") as file:
                file.seek(offset)
                tensor.raw_data = file.read(length)
    except ValueError as error:
        raise FileError(model_path, f"its reference to the weights in {location} is damaged") from error
    tensor.ClearField("external_data")
    tensor.ClearField("data_location")
    return length
