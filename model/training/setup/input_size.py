"""Select the input size, the tile count and the training crop from the sizes of the training boxes."""

import math
from collections.abc import Sequence
from statistics import fmean, median

import numpy as np

from model.boxes import FloatArray, box_area
from model.inference.tiling import compute_tiling, suggest_tile_count
from model.network.layers import Layers, compute_max_stride, get_heads
from model.network.model import Model, Preprocessing, with_input_size, with_tile_count
from model.sequences import sample_evenly
from model.training.data.sample import TrainingSample

# In input pixels. docs/benchmarks.md has the ablations.
_MIN_INPUT_SIZE = 256
_MAX_INPUT_SIZE = 640
_MIN_CROP_SIZE = 256
_MIN_INPUT_SCALE = 0.75
_MAX_UPSCALING = 1.6
_CROP_TO_LARGE_BOX_RATIO = 1.2
_LARGE_BOX_PERCENTILE = 90
_MAX_SAMPLES_FOR_ESTIMATE = 20


def select_preprocessing(
    model: Model,
    samples: Sequence[TrainingSample],
    *,
    input_size: int | None,
    tile_count: int | None,
    scale: float = 1,
) -> Preprocessing:
    """Return `model`'s preprocessing with a size and tile count that suit the boxes, unless given.

    A `scale` below 1 trades resolution for speed.
    """
    labeled_images = [(sample.size, sample.ground_truth) for sample in samples]
    if input_size is None:
        relative_sides = [np.sqrt(box_area(boxes.xyxy)) / max(size) for size, boxes in labeled_images]
        anchors = np.concatenate([head.anchors for head in get_heads(model.layers)])
        # Scale the median box to the median anchor, which is 64 px in the light base.
        scale = max(scale, _MIN_INPUT_SCALE)
        size = (
            scale
            * float(np.median(np.sqrt(anchors.prod(axis=1))))
            / float(np.median(np.concatenate(relative_sides)))
        )
        max_size = min(_MAX_INPUT_SIZE, _MAX_UPSCALING * median(max(sample.size) for sample in samples))
        min_size = min(scale * _MIN_INPUT_SIZE, model.preprocessing.input_size)
        stride = compute_max_stride(model.layers)
        model = with_input_size(model, max(round(max(min(size, max_size), min_size) / stride), 1) * stride)
    if tile_count is None:
        model = with_tile_count(model, suggest_tile_count(labeled_images, model.preprocessing.input_size))
    return model.preprocessing


def select_crop_size(
    samples: Sequence[TrainingSample], layers: Layers, preprocessing: Preprocessing, *, scale: float = 1
) -> int:
    """Return the side of the training crops: small, for speed, but large enough for most objects."""
    large_side = np.percentile(_compute_box_sizes(samples, preprocessing).max(axis=1), _LARGE_BOX_PERCENTILE)
    stride = compute_max_stride(layers)
    crop_size = (
        math.ceil(max(_CROP_TO_LARGE_BOX_RATIO * float(large_side), scale * _MIN_CROP_SIZE) / stride) * stride
    )
    return min(crop_size, preprocessing.input_size)


def compute_inputs_per_image(
    samples: Sequence[TrainingSample], layers: Layers, preprocessing: Preprocessing
) -> float:
    """Estimate the mean number of network inputs for detection in one image, which is 1 without tiling."""
    stride = compute_max_stride(layers)
    subset = sample_evenly(samples, _MAX_SAMPLES_FOR_ESTIMATE)
    return fmean(len(compute_tiling(sample.size, preprocessing, stride).letterboxes) for sample in subset)


def compute_crops_per_image(
    samples: Sequence[TrainingSample], preprocessing: Preprocessing, crop_size: int
) -> float:
    """Estimate how many training crops have the area of one image."""
    subset = sample_evenly(samples, _MAX_SAMPLES_FOR_ESTIMATE)
    scaled_sizes = [compute_tiling(sample.size, preprocessing, 1).scaled_size for sample in subset]
    return float(np.maximum(np.divide(scaled_sizes, crop_size), 1).prod(axis=1).mean())


def _compute_box_sizes(samples: Sequence[TrainingSample], preprocessing: Preprocessing) -> FloatArray:
    """Return the (N, 2) widths and heights of all ground-truth boxes, in input pixels."""
    sizes_per_image = []
    for sample in samples:
        xyxy = sample.ground_truth.xyxy
        scaled_size = compute_tiling(sample.size, preprocessing, 1).scaled_size
        sizes_per_image.append((xyxy[:, 2:] - xyxy[:, :2]) * scaled_size / sample.size)
    return np.concatenate(sizes_per_image)
