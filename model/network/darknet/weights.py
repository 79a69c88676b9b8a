"""Reads Darknet's .weights files. They store no shapes, so only the file size can validate them."""

import math
import struct
from pathlib import Path

import numpy as np

from model.errors import FileError, wrap_os_errors
from model.network.layers import Layers
from model.network.weights import Weights, compute_weight_shapes

_VERSION_STRUCT = struct.Struct("<3i")
_SHORT_HEADER_SIZE = 16
_LONG_HEADER_SIZE = 20
_FIRST_FORK_VERSION = (0, 2, 5)


def _read_version(path: Path) -> tuple[int, int, int]:
    with wrap_os_errors(path), path.open("rb") as file:
        header = file.read(_LONG_HEADER_SIZE)
    if len(header) < _LONG_HEADER_SIZE:
        raise FileError(path, "the file is truncated")
    major, minor, revision = _VERSION_STRUCT.unpack_from(header)
    if not (0 <= major < 1000 and 0 <= minor < 1000):
        raise FileError(path, "this is not a Darknet .weights file")
    return major, minor, revision


def is_written_by_fork(path: Path) -> bool:
    """Return whether AlexeyAB's Darknet or a descendant wrote the file. The original writes version 0.2.0."""
    return _read_version(path) >= _FIRST_FORK_VERSION


def read_header_sizes(path: Path) -> tuple[int, ...]:
    """Return the possible header sizes in bytes. Raise `FileError` if the file is not Darknet weights."""
    major, minor, _ = _read_version(path)
    # pytorchyolo can write version 0.0.0 with the long header.
    return (_LONG_HEADER_SIZE,) if major * 10 + minor >= 2 else (_SHORT_HEADER_SIZE, _LONG_HEADER_SIZE)


def compute_payload_size(layers: Layers) -> int:
    """Return the number of bytes that follow the header in a file for `layers`."""
    return 4 * sum(map(math.prod, compute_weight_shapes(layers).values()))


def read_weights(path: Path, layers: Layers, architecture_name: str) -> Weights:
    """Read the weights of `layers`. `architecture_name` appears in error messages."""
    header_sizes = read_header_sizes(path)
    payload_size = compute_payload_size(layers)
    with wrap_os_errors(path):
        file_size = path.stat().st_size
        if file_size - payload_size not in header_sizes:
            expected_size = payload_size + header_sizes[-1]
            cause = "it is truncated, or belongs" if file_size < expected_size else "it belongs"
            sizes = f"the file has {file_size:,} bytes where {architecture_name} needs {expected_size:,}"
            raise FileError(path, f"{sizes}: {cause} to another cfg")
        remaining = np.fromfile(path, "<f4", offset=file_size - payload_size)
    weights = {}
    for key, shape in compute_weight_shapes(layers).items():
        values, remaining = np.split(remaining, [math.prod(shape)])
        weights[key] = values.reshape(shape)
    return weights
