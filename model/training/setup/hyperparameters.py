"""Select hyperparameters from the base model, the labels, the training budget and the device.

docs/benchmarks.md has the ablation of each rule.
"""

import math
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct, field
from msgspec.structs import replace

from model.errors import BoxwrightError
from model.network.checkpoint import TrainingSettings
from model.network.layers import Conv, Layers, compute_feature_maps
from model.network.model import Model, Preprocessing, count_forward_macs
from model.network.weights import Weights, get_layer_index
from model.training.data.snapshot import DatasetSnapshot
from model.training.device import TrainingDevice
from model.training.loss.config import LOSS_CONFIGS
from model.training.options import MAX_BATCH_SIZE, MAX_LEARNING_RATE, TrainingOptions
from model.training.setup.chirality import find_chiral_classes
from model.training.setup.heads import adapt_heads, find_output_conv_indices
from model.training.setup.input_size import compute_crops_per_image, select_crop_size, select_preprocessing
from model.training.transformer.cost import select_grid_size

MAX_AUTOMATIC_LEARNING_RATE = 0.016
_LEARNING_RATE_FOR_ONE_IMAGE = 0.002
"""The rate grows with the square root of the image count, since a few images are quickly overfitted."""
_COMPETENT_LEARNING_RATE_SCALE = 0.15
"""Limits catastrophic forgetting where the base model already finds the objects."""
_AUGMENTATION_STRENGTH = 0.7
_TRAINING_THROUGHPUT_RATIO = 0.2
"""Training throughput divided by the inference throughput at the device's peak convolution speed."""
_MIN_SCALE = 0.625
_CROP_COUNT_AT_FULL_SCALE = 5000
"""Of 256 × 256 pixels."""
_MIN_BATCH_SIZE = 4
_MAX_CPU_BATCH_SIZE = 32
_MAX_GPU_BATCH_SIZE = 64
_TARGET_STEP_COUNT = 1000
_MAX_CPU_ACTIVATIONS = 150_000_000
_MAX_GPU_ACTIVATIONS = 400_000_000
"""For one process. With gradients, that is about 3 GB in mixed precision."""
_FIRST_TRAINED_STRIDE = 16
_CROP_COUNT_TO_TRAIN_ALL_LAYERS = 20_000


class Hyperparameters(Struct, frozen=True, kw_only=True):
    """The fixed settings of a run. Each `field(name=...)` is the key in .resume files."""

    layers: Layers
    preprocessing: Preprocessing
    initial_model_name: str = ""
    """The base model's name, or that of the light base where it replaces the starter."""
    crop_size: Annotated[int, Meta(ge=1)] | None = None
    """The longest side of a training crop, in input pixels. None in .resume files of version 0.1."""
    frozen_layer_count: Annotated[int, Meta(ge=0)] = field(name="frozen")
    """The number of leading layers that are not trained."""
    learning_rate: Annotated[float, Meta(gt=0, le=MAX_LEARNING_RATE)] = field(name="rate")
    """The norm of a kernel's largest update, as a fraction of the kernel's norm."""
    augmentation_strength: Annotated[float, Meta(ge=0, le=2)] = field(name="variety")
    batch_size: Annotated[int, Meta(ge=1, le=MAX_BATCH_SIZE)]
    backbone_layer_count: Annotated[int, Meta(ge=0)] = field(name="backbone")
    """The number of pretrained layers if the remaining ones are randomly initialized, and otherwise 0."""
    crops_per_image: Annotated[float, Meta(ge=1)] = field(name="inputs_an_image")
    """An epoch has this many crops for each training image."""
    seconds: Annotated[float, Meta(gt=0)]
    """The time budget."""
    steps: Annotated[int, Meta(ge=1)] | None
    """The step budget, which overrides `seconds`."""
    seed: Annotated[int, Meta(ge=0, le=2**63 - 1)]
    loss_name: str = field(name="recipe")
    horizontal_flip: bool = field(name="mirror")

    @property
    def settings(self) -> TrainingSettings:
        """The values that are shown to the user and stored in the model."""
        return TrainingSettings(
            initial_weights=self.initial_model_name,
            learning_rate=self.learning_rate,
            batch_size=self.batch_size,
            frozen_layers=self.frozen_layer_count,
            crop_size=self.crop_size or self.preprocessing.input_size,
            horizontal_flip=self.horizontal_flip,
        )


def select_hyperparameters(
    base_model: Model,
    snapshot: DatasetSnapshot,
    options: TrainingOptions,
    device: TrainingDevice,
    *,
    is_base_competent: bool,
) -> tuple[Hyperparameters, Weights]:
    """Return the hyperparameters and initial weights of a new run.

    `is_base_competent` says that `base_model` finds the objects from what it learned elsewhere.
    If `options.epochs` is set, the result does not depend on the speed of `device`.
    """
    samples = snapshot.training
    config = options.base_model
    mac_budget = 0.0
    if not options.epochs:
        mac_budget = (
            _TRAINING_THROUGHPUT_RATIO * options.seconds * device.macs_per_second * device.process_count
        )
    # A competent base keeps its resolution, since it needs few steps.
    scale = (
        1.0
        if is_base_competent
        else _select_scale(base_model.layers, mac_budget, options.epochs, len(samples))
    )
    preprocessing = select_preprocessing(
        base_model, samples, input_size=config.input_size, tile_count=config.tile_count, scale=scale
    )
    preprocessing = replace(preprocessing, intensity_scaling="robust")
    layers, weights = adapt_heads(base_model, snapshot.classes, LOSS_CONFIGS[options.loss_name].min_scale_xy)
    layers = select_grid_size(
        layers,
        samples,
        input_size=preprocessing.input_size,
        mac_budget=mac_budget / _TRAINING_THROUGHPUT_RATIO or math.inf,
    )
    crop_size = select_crop_size(samples, layers, preprocessing, scale=scale)
    crops_per_image = compute_crops_per_image(samples, preprocessing, crop_size)
    if options.epochs:
        crop_count = options.epochs * len(samples) * crops_per_image
    else:
        crop_count = mac_budget / count_forward_macs(layers, crop_size**2)
    batch_size = options.batch_size or _select_batch_size(layers, crop_size, crop_count, device)
    learning_rate = min(_LEARNING_RATE_FOR_ONE_IMAGE * math.sqrt(len(samples)), MAX_AUTOMATIC_LEARNING_RATE)
    if is_base_competent:
        learning_rate *= _COMPETENT_LEARNING_RATE_SCALE
    backbone_layer_count = 0 if base_model.classes else 1 + max(map(get_layer_index, base_model.weights))
    hyperparameters = Hyperparameters(
        layers=layers,
        preprocessing=preprocessing,
        initial_model_name=base_model.name,
        crop_size=crop_size,
        frozen_layer_count=_select_frozen_layer_count(
            layers, backbone_layer_count, crop_count, options.frozen_layer_count
        ),
        learning_rate=options.learning_rate or learning_rate,
        augmentation_strength=_AUGMENTATION_STRENGTH,
        batch_size=batch_size,
        backbone_layer_count=backbone_layer_count,
        crops_per_image=crops_per_image,
        seconds=options.seconds,
        steps=math.ceil(crop_count / batch_size) if options.epochs else None,
        seed=options.seed,
        loss_name=options.loss_name,
        horizontal_flip=options.horizontal_flip and not find_chiral_classes(snapshot.classes),
    )
    return hyperparameters, weights


def _select_scale(layers: Layers, mac_budget: float, epochs: int | None, image_count: int) -> float:
    """Return the factor by which to shrink crops and inputs, so that a short run takes enough steps."""
    crop_count = epochs * image_count if epochs else mac_budget / count_forward_macs(layers, 256**2)
    return float(np.clip(math.sqrt(crop_count / _CROP_COUNT_AT_FULL_SCALE), _MIN_SCALE, 1))


def _select_frozen_layer_count(
    layers: Layers, backbone_layer_count: int, crop_count: float, requested_count: int | None
) -> int:
    """Return the index of the first trainable layer. Early layers cost the most and transfer best."""
    max_count = backbone_layer_count or find_output_conv_indices(layers)[-1]
    if requested_count is not None:
        if requested_count > max_count:
            raise BoxwrightError(
                f"at most {max_count} layers of this model can be frozen, got {requested_count}"
            )
        return requested_count
    if crop_count >= _CROP_COUNT_TO_TRAIN_ALL_LAYERS:
        return 0
    coarse_conv_indices = [
        index
        for index, feature_map in enumerate(compute_feature_maps(layers))
        if isinstance(layers[index], Conv) and feature_map.stride >= _FIRST_TRAINED_STRIDE
    ]
    return min(max_count, find_output_conv_indices(layers)[0], *coarse_conv_indices)


def _select_batch_size(layers: Layers, crop_size: int, crop_count: float, device: TrainingDevice) -> int:
    """Return a batch size within the activation memory limit. Short runs gain most from many small steps."""
    max_size = _MAX_CPU_BATCH_SIZE if device.is_cpu else _MAX_GPU_BATCH_SIZE
    max_activations = _MAX_CPU_ACTIVATIONS if device.is_cpu else _MAX_GPU_ACTIVATIONS
    shard_size = int(
        np.clip(crop_count / _TARGET_STEP_COUNT / device.process_count, _MIN_BATCH_SIZE, max_size)
    )
    activations_per_crop = sum(
        feature_map.channels * (crop_size / feature_map.stride) ** 2
        for feature_map in compute_feature_maps(layers)
    )
    shard_size = max(min(shard_size, int(max_activations / activations_per_crop)), 2)
    return min(shard_size * device.process_count, MAX_BATCH_SIZE)
