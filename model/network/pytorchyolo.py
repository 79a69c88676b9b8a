"""Reads pytorchyolo's .pth files, which are bare state dicts, without executing pickled code."""

import pickle
import shlex
import warnings
import zipfile
from dataclasses import replace
from pathlib import Path

import msgspec
import torch

from model.errors import FileError, wrap_os_errors
from model.network.layers import Conv, Head, Layer, Layers, Shortcut
from model.network.model import MAX_MODEL_BYTES, Model
from model.network.weights import Weights, compute_weight_shapes

_PYTORCHYOLO_MODULE_NAMES = {"conv": "conv", "norm": "batch_norm"}
_ANCHOR_BUFFERS = (".anchors", ".anchor_grid")
_ZIP_DIRECTORY_ATTRIBUTE = 0x10
_NOT_A_STATE_DICT = "this is not a pytorchyolo state dict"


def convert_state_dict(
    state_dict: dict[str, torch.Tensor], path: Path, layers: Layers, architecture_name: str
) -> Weights:
    """Convert a pytorchyolo state dict to the weights of `layers`. The names appear in error messages."""
    unused_tensors = {key: tensor for key, tensor in state_dict.items() if not key.endswith(_ANCHOR_BUFFERS)}
    weights = {}
    for key, shape in compute_weight_shapes(layers).items():
        _, index, module_name, parameter_name = key.split(".")
        source_key = f"module_list.{index}.{_PYTORCHYOLO_MODULE_NAMES[module_name]}_{index}.{parameter_name}"
        tensor = unused_tensors.pop(source_key, None)
        if tensor is None or tensor.shape != shape:
            actual = "missing" if tensor is None else tuple(tensor.shape)
            raise FileError(path, f"{source_key} is {actual} where {architecture_name} needs {shape}")
        if not tensor.is_floating_point():
            raise FileError(path, f"{source_key} has dtype {tensor.dtype}, which is not floating-point")
        weights[key] = tensor.detach().float().contiguous().numpy(force=True)
    if unused_tensors:
        raise FileError(path, f"{architecture_name} has no parameter for {next(iter(unused_tensors))}")
    return weights


def apply_pytorchyolo_semantics(model: Model, state_dict: dict[str, torch.Tensor], path: Path) -> Model:
    """Return `model` as pytorchyolo trained it, which differs from Darknet's reading of the same cfg.

    It always letterboxes, ignores `scale_x_y`, ReLU and shortcut activations, and prefers stored anchors.
    """

    def convert_layer(index: int, layer: Layer) -> Layer:
        match layer:
            case Conv(activation="relu") | Shortcut():
                return msgspec.structs.replace(layer, activation="linear")
            case Head():
                key = f"module_list.{index}.yolo_{index}.anchors"
                anchors = state_dict[key].tolist() if key in state_dict else layer.anchors
                try:
                    head = msgspec.convert({"anchors": anchors, "classes": layer.class_count}, Head)
                except msgspec.ValidationError as error:
                    raise FileError(path, f"{key} is invalid: {error}") from None
                if len(head.anchors) != len(layer.anchors):
                    raise FileError(path, f"{key} has {len(head.anchors)} anchors, not {len(layer.anchors)}")
                return head
        return layer

    return replace(
        model,
        layers=tuple(convert_layer(index, layer) for index, layer in enumerate(model.layers)),
        preprocessing=msgspec.structs.replace(model.preprocessing, stretch=False),
    )


def read_state_dict(path: Path) -> dict[str, torch.Tensor]:
    """Read a dictionary of dense tensors with `weights_only=True`. Raise `FileError` for anything else."""
    if _read_uncompressed_size(path) > MAX_MODEL_BYTES:
        raise FileError(path, f"it unpacks to over the limit of {MAX_MODEL_BYTES / 1e9:.0f} GB for a model")
    try:
        with warnings.catch_warnings(action="ignore"):
            state_dict = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        _reject_ultralytics_checkpoint(path)
        # Depending on its version, PyTorch's allowlist also rejects tensor types such as nested tensors.
        cause = (
            f"{_NOT_A_STATE_DICT}: it has objects other than dense tensors, and loading them could run code"
        )
        raise FileError(path, cause) from error
    except Exception as error:  # A corrupt archive or pickle can raise almost any exception type.
        raise FileError(path, "this is not a PyTorch file, or it is truncated or damaged") from error
    if not isinstance(state_dict, dict) or not all(map(_is_dense_tensor, state_dict.values())):
        raise FileError(path, _NOT_A_STATE_DICT)
    return {
        str(key).removeprefix("module."): tensor
        for key, tensor in state_dict.items()
        if not str(key).endswith("num_batches_tracked")
    }


def _reject_ultralytics_checkpoint(path: Path) -> None:
    """Raise `FileError` with the export command if the pickle names classes of Ultralytics or YOLOv5."""
    try:
        class_paths = torch.serialization.get_unsafe_globals_in_checkpoint(path)
    except ValueError, RuntimeError, pickle.UnpicklingError:
        return
    quoted_path = shlex.quote(str(path))
    if any(name.startswith("ultralytics.") for name in class_paths):
        command = f"yolo export model={quoted_path} format=onnx"
    elif any("models.yolo." in name for name in class_paths):
        command = f"python export.py --weights {quoted_path} --include onnx"
    else:
        return
    raise FileError(path, f"this Ultralytics checkpoint contains code; export it to ONNX with: {command}")


def _read_uncompressed_size(path: Path) -> int:
    try:
        with wrap_os_errors(path), zipfile.ZipFile(path) as archive:
            members = archive.infolist()
    except zipfile.BadZipFile:
        # PyTorch's legacy format is not a zip archive.
        return 0
    except (ValueError, NotImplementedError) as error:
        raise FileError(path, "the archive is damaged") from error
    # PyTorch would skip such a member and leave its tensor's memory uninitialized.
    if any(member.file_size and member.external_attr & _ZIP_DIRECTORY_ATTRIBUTE for member in members):
        raise FileError(path, "the archive is damaged: a file in it is marked as a directory")
    return sum(member.file_size for member in members)


def _is_dense_tensor(value: object) -> bool:
    if not isinstance(value, torch.Tensor):
        return False
    return value.layout == torch.strided and not (value.is_meta or value.is_nested)
