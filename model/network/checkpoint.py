"""Boxwright's checkpoint format: one .safetensors file with weights and metadata. Does not import torch."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import msgspec
import numpy as np
from msgspec import Meta, Struct, field
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from model.errors import FileError, wrap_os_errors
from model.files import atomic_write
from model.network.int8_calibration import (
    METHOD_VERSION,
    Int8Calibration,
    Int8Check,
    pack_statistics,
    unpack_statistics,
)
from model.network.layers import LayerError, Layers, get_heads, validate_detector_layers
from model.network.model import Model, Preprocessing
from model.network.weights import Weights, compute_weight_shapes, find_weight_error

CHECKPOINT_SUFFIX = ".safetensors"
FORMAT_VERSION = 1

Fraction = Annotated[float, Meta(ge=0, le=1)]
NamedArrays = Mapping[str, NDArray[Any]]
SafetensorsFile = Any

_METADATA_KEY = "boxwright"
_DIGESTS_KEY = "trained_on"
_DIGEST_BYTES = 32
_SCALE_KEY_SUFFIX = ".scale"
_MIN_FILTER_MAGNITUDE = 1e-20


class ValidationScores(Struct, frozen=True):
    """COCO metrics on the validation images."""

    map50: Fraction
    map50_95: Fraction
    best_threshold: Fraction
    ap50: dict[str, Fraction]
    """By class name, for the classes that have validation boxes."""
    class_thresholds: dict[str, Fraction] = {}
    """By class name, the score threshold with the best F1, for classes with enough validation boxes."""


class TrainingSettings(Struct, frozen=True):
    """The hyperparameters of a run that users see. The field names are JSON keys."""

    initial_weights: str
    learning_rate: float
    batch_size: int
    frozen_layers: int
    crop_size: int
    horizontal_flip: bool

    @property
    def description(self) -> str:
        parts = [
            f"from {self.initial_weights or 'stored weights'}",
            f"learning rate {self.learning_rate:.2g}",
            f"batch size {self.batch_size}",
            f"{self.crop_size} px crops",
            f"{self.frozen_layers} frozen layers",
            f"horizontal flip {'on' if self.horizontal_flip else 'off'}",
        ]
        return ", ".join(parts)


class TrainingRecord(Struct, frozen=True):
    """The state of the training run when these weights were saved."""

    base_model: str = field(name="base")
    saved_at: str
    """ISO 8601, in UTC."""
    loss_name: str = field(name="recipe")
    seed: int
    elapsed_seconds: float = field(name="seconds")
    epochs: float
    training_image_count: int = field(name="training_images")
    validation_image_count: int = field(name="validation_images")
    baseline_scores: ValidationScores = field(name="before")
    """The base model's scores on the same validation images."""
    scores: ValidationScores = field(name="after")
    settings: TrainingSettings | None = field(name="hyperparameters", default=None)
    """None in models of version 0.1."""


class CheckpointMetadata(Struct, frozen=True):
    """The JSON header of a checkpoint."""

    layers: Layers
    classes: tuple[str, ...]
    preprocessing: Preprocessing
    training: TrainingRecord


class _VersionHeader(Struct):
    format_version: int


class _Int8Header(Struct):
    """The keys that a calibration adds. Not in `CheckpointMetadata`, which other weights may reuse."""

    int8_version: int = 0
    int8_check: Int8Check | None = None


def write_checkpoint(
    path: Path,
    metadata: CheckpointMetadata,
    weights: Weights,
    training_image_digests: frozenset[str],
    quantize: bool = False,
) -> None:
    """Write a checkpoint atomically.

    `training_image_digests` holds the SHA-256 of each image that the weights were trained on.
    `quantize` stores the kernels as INT8, with one scale per filter.
    """
    arrays = {**weights, **pack_digests(training_image_digests)}
    for key, values in weights.items():
        if quantize and values.ndim == 4:
            scale = np.abs(values).max(axis=(1, 2, 3), keepdims=True).clip(_MIN_FILTER_MAGNITUDE) / 127
            arrays[key] = np.rint(values / scale).astype(np.int8)
            arrays[key + _SCALE_KEY_SUFFIX] = scale
    write_safetensors(path, _METADATA_KEY, metadata, arrays)


def read_metadata(path: Path) -> CheckpointMetadata:
    """Read a checkpoint's metadata without loading its weights."""
    with open_safetensors(path) as file:
        return _read_validated_metadata(path, file)


def read_checkpoint(path: Path, checksum: str) -> Model:
    """Read and validate a checkpoint. `checksum` is the file's SHA-256."""
    with open_safetensors(path) as file:
        metadata = _read_validated_metadata(path, file)
        thresholds = metadata.training.scores.class_thresholds
        return Model(
            name=path.stem,
            layers=metadata.layers,
            weights=read_weight_arrays(path, file, metadata.layers),
            classes=metadata.classes,
            preprocessing=metadata.preprocessing,
            digest=checksum,
            best_threshold=metadata.training.scores.best_threshold,
            class_thresholds=tuple(map(thresholds.get, metadata.classes)) if thresholds else (),
            training_image_digests=read_digests(path, file),
            int8_calibration=_read_calibration(path, file, metadata.layers),
        )


def add_calibration(path: Path, calibration: Int8Calibration) -> None:
    """Atomically rewrite a checkpoint with `calibration`, leaving everything else as it is stored."""
    with open_safetensors(path) as file:
        layers = _read_validated_metadata(path, file).layers
        header = read_header(path, file, _METADATA_KEY, dict[str, Any]) | _create_int8_header(calibration)
        arrays = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
    arrays |= pack_statistics(calibration.statistics, layers)
    write_safetensors(path, _METADATA_KEY, header, arrays)


def write_calibration_file(path: Path, calibration: Int8Calibration, layers: Layers) -> None:
    """Write a calibration without the weights that it belongs to."""
    arrays = pack_statistics(calibration.statistics, layers)
    write_safetensors(path, _METADATA_KEY, _create_int8_header(calibration), arrays)


def read_calibration_file(path: Path, layers: Layers) -> Int8Calibration | None:
    """Read the calibration of `layers` in `path`. Return None unless it has one of `METHOD_VERSION`."""
    with open_safetensors(path) as file:
        return _read_calibration(path, file, layers)


def write_safetensors(
    path: Path, metadata_key: str, header: Struct | dict[str, Any], arrays: NamedArrays
) -> None:
    """Atomically write `arrays`, with `header` as versioned JSON under `metadata_key`."""
    text = msgspec.json.encode({"format_version": FORMAT_VERSION, **msgspec.to_builtins(header)}).decode()
    contiguous_arrays = {key: np.asarray(values, order="C") for key, values in arrays.items()}
    with atomic_write(path) as temporary_path:
        try:
            save_file(contiguous_arrays, temporary_path, {metadata_key: text})
        except SafetensorError as error:
            raise FileError(path, f"this could not be written: {error}") from error


@contextmanager
def open_safetensors(path: Path) -> Iterator[SafetensorsFile]:
    """Open a safetensors file, and re-raise the library's errors as `FileError`."""
    try:
        with wrap_os_errors(path), safe_open(path, "numpy") as file:
            yield file
    except SafetensorError as error:
        cause = "this is not a safetensors file, or is truncated or damaged"
        raise FileError(path, cause, detail=str(error)) from error


def read_header[T](path: Path, file: SafetensorsFile, metadata_key: str, header_type: type[T]) -> T:
    """Decode the JSON under `metadata_key`. Raise `FileError` if it is missing, invalid or too new."""
    text = (file.metadata() or {}).get(metadata_key)
    if text is None:
        raise FileError(path, "this safetensors file was not made by Boxwright for this purpose")
    try:
        if msgspec.json.decode(text, type=_VersionHeader).format_version > FORMAT_VERSION:
            raise FileError(path, "this was made by a newer Boxwright; upgrade to open it")
        return msgspec.json.decode(text, type=header_type)
    except (msgspec.DecodeError, RecursionError) as error:
        raise FileError(path, f"its metadata is damaged: {error}") from None


def read_weight_arrays(path: Path, file: SafetensorsFile, layers: Layers) -> Weights:
    """Read and validate the weights of `layers`, dequantizing any INT8 kernels."""
    read_tensor = partial(_read_tensor, path, file)
    stored_keys = set(file.keys())
    weights = {}
    for key, shape in compute_weight_shapes(layers).items():
        scale_key = key + _SCALE_KEY_SUFFIX
        if len(shape) > 1 and scale_key in stored_keys:
            with np.errstate(all="ignore"):  # `find_weight_error` reports any overflow.
                weights[key] = read_tensor(key, "I8", shape) * read_tensor(
                    scale_key, "F32", (shape[0], 1, 1, 1)
                )
        else:
            weights[key] = read_tensor(key, "F32", shape)
    if error_message := find_weight_error(weights):
        raise FileError(path, error_message)
    return weights


def pack_digests(digests: frozenset[str]) -> NamedArrays:
    """Pack hexadecimal SHA-256 digests into an (N, 32) array, which keeps the JSON header small."""
    packed = bytes.fromhex("".join(sorted(digests)))
    return {_DIGESTS_KEY: np.frombuffer(packed, np.uint8).reshape(-1, _DIGEST_BYTES)}


def read_digests(path: Path, file: SafetensorsFile) -> frozenset[str]:
    """Read the array that `pack_digests` made."""
    stored = file.get_slice(_DIGESTS_KEY)
    if stored.get_dtype() != "U8" or stored.get_shape()[1:] != [_DIGEST_BYTES]:
        raise FileError(path, "its list of training images is damaged")
    return frozenset(row.tobytes().hex() for row in file.get_tensor(_DIGESTS_KEY))


def validate_network(path: Path, layers: Layers, classes: tuple[str, ...]) -> None:
    """Raise `FileError` for `path` unless `layers` is a detector with `len(classes)` classes."""
    try:
        validate_detector_layers(layers)
    except LayerError as error:
        raise FileError(path, str(error)) from None
    if (class_count := get_heads(layers)[0].class_count) != len(classes):
        raise FileError(path, f"this names {len(classes)} classes, but its heads have {class_count}")


def _read_tensor(path: Path, file: SafetensorsFile, key: str, dtype: str, shape: tuple[int, ...]) -> Any:
    stored = file.get_slice(key)
    if stored.get_dtype() != dtype or tuple(stored.get_shape()) != shape:
        raise FileError(path, f"{key} is not the {dtype} {shape} that its architecture needs")
    return file.get_tensor(key)


def _create_int8_header(calibration: Int8Calibration) -> dict[str, Any]:
    return msgspec.structs.asdict(_Int8Header(METHOD_VERSION, calibration.check))


def _read_calibration(path: Path, file: SafetensorsFile, layers: Layers) -> Int8Calibration | None:
    header = read_header(path, file, _METADATA_KEY, _Int8Header)
    if header.int8_version != METHOD_VERSION or header.int8_check is None:
        return None
    try:
        statistics = unpack_statistics(lambda key, shape: _read_tensor(path, file, key, "F32", shape), layers)
    except ValueError as error:
        raise FileError(path, f"its INT8 calibration is damaged: {error}") from None
    return Int8Calibration(statistics, header.int8_check)


def _read_validated_metadata(path: Path, file: SafetensorsFile) -> CheckpointMetadata:
    metadata = read_header(path, file, _METADATA_KEY, CheckpointMetadata)
    validate_network(path, metadata.layers, metadata.classes)
    return metadata
