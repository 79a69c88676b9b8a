"""Mutations of the values, dtypes, shapes and metadata in Darknet, safetensors and PyTorch weight files."""

import io
import json
import math
import struct
import zipfile
from collections.abc import Callable
from random import Random
from typing import Any

import safetensors.torch
import torch

from tests.stress.fuzz.text_mutations import EDGE_CASE_STRINGS, mutate_bytes, mutate_json

type _TensorTransform = Callable[[torch.Tensor], object]

_EDGE_CASE_VALUES = (math.nan, math.inf, -1, 0, -1e-5, 1e-45, 1e20, 3e38, -3e38)
_DTYPES = (
    torch.float64,
    torch.float16,
    torch.bfloat16,
    torch.int8,
    torch.bool,
    torch.complex64,
    torch.float8_e5m2,
)
_SHAPE_TRANSFORMS: tuple[_TensorTransform, ...] = (
    torch.flatten,
    lambda tensor: tensor[None],
    lambda tensor: tensor.flatten()[:0],
    lambda tensor: tensor.new_zeros(()),
    lambda tensor: tensor.new_zeros((2**40, 0)),
)
_PICKLE_ONLY_TRANSFORMS: tuple[_TensorTransform, ...] = (
    lambda tensor: None,
    lambda tensor: {"model": tensor},
    lambda tensor: tensor.to_sparse(),
    lambda tensor: tensor.to("meta"),
    lambda tensor: torch.nn.Parameter(tensor.float()),
    lambda tensor: tensor.new_zeros(()).expand(10**6, 10**6),
    lambda tensor: torch.nested.nested_tensor([tensor]),
    lambda tensor: torch.quantize_per_tensor(tensor.float(), 0.1, 0, torch.qint8),
)
_SAFETENSORS_HEADER_LENGTH = struct.Struct("<Q")
_DARKNET_PREFIX_BYTES = 24
"""The header and the first weight."""
_ZIP_TRAILER_BYTES = 1000
"""Covers the central directory of a small archive."""


def mutate_darknet_weights(content: bytes, rng: Random) -> bytes:
    """Mutate the header or arbitrary bytes, or overwrite a run of float32 values."""
    if rng.random() < 0.3:
        return mutate_bytes(content[:_DARKNET_PREFIX_BYTES], rng) + content[_DARKNET_PREFIX_BYTES:]
    if rng.random() < 0.3:
        return mutate_bytes(content, rng)
    start = 4 * rng.randrange(len(content) // 4 + 1)
    replacement = struct.pack("<f", rng.choice(_EDGE_CASE_VALUES)) * rng.choice((1, 1, 40))
    return (content[:start] + replacement + content[start + len(replacement) :])[: len(content)]


def mutate_safetensors(content: bytes, rng: Random) -> bytes:
    """Mutate arbitrary bytes, the JSON header, Boxwright's metadata, or one tensor."""
    try:
        header_start = _SAFETENSORS_HEADER_LENGTH.size
        header_end = header_start + _SAFETENSORS_HEADER_LENGTH.unpack_from(content)[0]
        header = content[header_start:header_end]
        ((metadata_key, metadata),) = json.loads(header)["__metadata__"].items()
        tensors = safetensors.torch.load(content)
    except Exception:  # An earlier mutation has made the file unparseable.
        return mutate_bytes(content, rng)
    match rng.choices(("bytes", "header", "metadata", "tensor"), (1, 1, 6, 4))[0]:
        case "bytes":
            return mutate_bytes(content, rng)
        case "header":
            header = mutate_json(header, rng)
            return _SAFETENSORS_HEADER_LENGTH.pack(len(header)) + header + content[header_end:]
        case "metadata":
            metadata = mutate_json(metadata.encode(), rng).decode(errors="replace")
        case _:
            _mutate_one_tensor(tensors, rng, _SHAPE_TRANSFORMS)
    return safetensors.torch.save(tensors, {metadata_key: metadata})


def mutate_pth(content: bytes, rng: Random) -> bytes:
    """Mutate the pickle inside the ZIP archive, one tensor, or the archive's central directory."""
    output = io.BytesIO()
    try:
        if rng.random() < 0.3:
            with zipfile.ZipFile(io.BytesIO(content)) as source, zipfile.ZipFile(output, "w") as target:
                for name in source.namelist():
                    member = source.read(name)
                    target.writestr(name, mutate_bytes(member, rng) if name.endswith(".pkl") else member)
        elif rng.random() < 0.6:
            state_dict = torch.load(io.BytesIO(content), weights_only=True)
            _mutate_one_tensor(state_dict, rng, _SHAPE_TRANSFORMS + _PICKLE_ONLY_TRANSFORMS)
            torch.save(state_dict, output, _use_new_zipfile_serialization=rng.random() < 0.8)
        else:
            return content[:-_ZIP_TRAILER_BYTES] + mutate_bytes(content[-_ZIP_TRAILER_BYTES:], rng)
    except Exception:  # An earlier mutation has made the file unparseable.
        return mutate_bytes(content, rng)
    return output.getvalue()


def _mutate_one_tensor(
    tensors: dict[str, Any], rng: Random, transforms: tuple[_TensorTransform, ...]
) -> None:
    key = rng.choice(sorted(tensors))
    tensor = tensors.pop(key)
    match rng.choices(("fill", "cast", "transform", "duplicate", "delete"), (4, 2, 3, 1, 1))[0]:
        case "fill":
            tensors[key] = torch.full(tensor.shape, rng.choice(_EDGE_CASE_VALUES)).to(tensor.dtype)
        case "cast":
            tensors[key] = tensor.to(rng.choice(_DTYPES))
        case "transform":
            tensors[key] = rng.choice(transforms)(tensor)
        case "duplicate":
            tensors |= {key: tensor, key + rng.choice(EDGE_CASE_STRINGS): tensor.clone()}
