"""Save and load the state of an unfinished run, in a .resume file next to its checkpoint."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct, field
from msgspec.structs import replace

from model.errors import FileError
from model.network import checkpoint
from model.network.checkpoint import NamedArrays, SafetensorsFile, ValidationScores
from model.network.layers import Conv, compute_max_stride
from model.network.weights import Weights
from model.training.loss.config import LOSS_CONFIGS
from model.training.options import MAX_SECONDS
from model.training.setup.hyperparameters import MAX_AUTOMATIC_LEARNING_RATE, Hyperparameters

ZERO_SCORES = ValidationScores(0, 0, 0.25, {})
"""The scores of a model that detects none of the dataset's classes."""

_METADATA_KEY = "boxwright-run"
_OPTIMIZER_KEY_PREFIX = "moment."
_MAX_STEPS = 2**53


class TrainerState(Struct):
    """The JSON header of a .resume file. Each `field(name=...)` is the stored key."""

    hyperparameters: Hyperparameters = field(name="plan")
    base_model_name: str = field(name="base")
    classes: tuple[str, ...]
    validation_image_ids: tuple[str, ...] = field(name="validation_images")
    validation_digest: str
    """A hash of the validation labels. Scores are comparable only while it is unchanged."""
    baseline_scores: ValidationScores = field(name="before")
    elapsed_seconds: Annotated[float, Meta(ge=0, le=100 * MAX_SECONDS)] = field(name="spent")
    step: Annotated[int, Meta(ge=0, le=_MAX_STEPS)] = 0
    best_scores: ValidationScores | None = field(name="best", default=None)


@dataclass(frozen=True, eq=False)
class ResumeState:
    """Everything that `Trainer` needs to start or continue a run."""

    trainer_state: TrainerState
    weights: Weights
    """The EMA weights or, for a new run, the initial weights."""
    optimizer_state: NamedArrays
    """From `TrainStep.get_optimizer_state`. Empty for a new run."""
    training_image_digests: frozenset[str]


def save_resume_state(path: Path, state: ResumeState) -> None:
    """Write `state` to `path` atomically, as a safetensors file."""
    optimizer_arrays = {_OPTIMIZER_KEY_PREFIX + key: array for key, array in state.optimizer_state.items()}
    arrays = {**state.weights, **optimizer_arrays, **checkpoint.pack_digests(state.training_image_digests)}
    checkpoint.write_safetensors(path, _METADATA_KEY, state.trainer_state, arrays)


def load_resume_state(path: Path) -> ResumeState:
    """Read and validate a .resume file. Raise `FileError` if it is corrupt."""
    with checkpoint.open_safetensors(path) as file:
        trainer_state = checkpoint.read_header(path, file, _METADATA_KEY, TrainerState)
        hyperparameters = trainer_state.hyperparameters
        checkpoint.validate_network(path, hyperparameters.layers, trainer_state.classes)
        if hyperparameters.loss_name not in LOSS_CONFIGS:
            raise FileError(path, f"this version of Boxwright has no loss named {hyperparameters.loss_name}")
        if not _are_hyperparameters_valid(hyperparameters):
            raise FileError(path, "the stored hyperparameters are invalid")
        weights = checkpoint.read_weight_arrays(path, file, hyperparameters.layers)
        optimizer_state: NamedArrays = {}
        if hyperparameters.crop_size:
            optimizer_state = _read_optimizer_state(path, file, weights)
        else:
            trainer_state.hyperparameters = _migrate_adam_run(hyperparameters)
        return ResumeState(trainer_state, weights, optimizer_state, checkpoint.read_digests(path, file))


def _migrate_adam_run(hyperparameters: Hyperparameters) -> Hyperparameters:
    """Continue a run of version 0.1 from its weights and budget. Its Adam state and rate do not suit Muon."""
    return replace(
        hyperparameters,
        crop_size=hyperparameters.preprocessing.input_size,
        learning_rate=min(hyperparameters.learning_rate, MAX_AUTOMATIC_LEARNING_RATE),
    )


def _are_hyperparameters_valid(hyperparameters: Hyperparameters) -> bool:
    """Check the constraints that the field annotations do not express."""
    last_conv_index = max(
        index for index, layer in enumerate(hyperparameters.layers) if isinstance(layer, Conv)
    )
    stride = compute_max_stride(hyperparameters.layers)
    return (
        hyperparameters.frozen_layer_count <= last_conv_index
        and (hyperparameters.crop_size or stride) % stride == 0
        and hyperparameters.preprocessing.width % stride == 0
        and hyperparameters.preprocessing.height % stride == 0
        and (hyperparameters.steps or 0) <= _MAX_STEPS
    )


def _read_optimizer_state(path: Path, file: SafetensorsFile, weights: Weights) -> NamedArrays:
    """Read the optimizer's arrays, validating each dtype and shape first.

    An array named `<weight key>.<field>` is float32 with that weight's shape, or a scalar if the field is
    `step`. The peak learning rates are a float64 vector.
    """
    optimizer_state = {}
    for key in file.keys():  # noqa: SIM118
        if not key.startswith(_OPTIMIZER_KEY_PREFIX):
            continue
        name = key.removeprefix(_OPTIMIZER_KEY_PREFIX)
        weight_key, _, field_name = name.rpartition(".")
        tensor_slice = file.get_slice(key)
        shape = tuple(tensor_slice.get_shape())
        if weight_key in weights:
            expected_shape = () if field_name == "step" else weights[weight_key].shape
            is_valid = tensor_slice.get_dtype() == "F32" and shape == expected_shape
        else:
            is_valid = tensor_slice.get_dtype() == "F64" and len(shape) == 1
        if not is_valid or not np.isfinite(array := file.get_tensor(key)).all():
            raise FileError(path, "the optimizer state is corrupt")
        optimizer_state[name] = array
    return optimizer_state
