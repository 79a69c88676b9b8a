"""Estimate what the vision transformer costs, and fit its resolution to a run's time budget."""

from collections.abc import Sequence
from statistics import fmean

from msgspec.structs import replace

from model.network.layers import TRANSFORMER_STRIDE, TRANSFORMER_WIDTH, Layers, VisionTransformer
from model.training.data.sample import TrainingSample

EXTRACTION_TIME_FRACTION = 0.45
"""The most of a time budget that encoding whole training images may take."""
_PLANNED_TIME_FRACTION = 0.2
"""Against 0.45, this doubled the steps of a slow 30 s run, and gained 8 to 15 mAP50 on two datasets."""
_GRID_SIZES = (28, 24, 20, 16)
"""Few, so that a later run on a similar number of images finds their features in the cache."""
_THROUGHPUT_RATIO = 0.75
"""The transformer's rate of multiply-accumulate operations (MACs), divided by the device's peak rate."""


def count_transformer_macs(layers: Layers, input_size: int) -> int:
    """Return the MACs of the vision transformer on a square input, or 0 if `layers` has none."""
    return sum(_count_macs(layer, input_size) for layer in layers if isinstance(layer, VisionTransformer))


def select_grid_size(
    layers: Layers, samples: Sequence[TrainingSample], *, input_size: int, mac_budget: float
) -> Layers:
    """Return `layers` with the finest patch grid at which all `samples` can be encoded in time.

    `mac_budget` is the device's peak rate times the run's duration.
    """
    aspect_ratio = fmean(min(sample.size) / max(sample.size) for sample in samples)
    max_macs = _PLANNED_TIME_FRACTION * _THROUGHPUT_RATIO * mac_budget / (len(samples) * aspect_ratio)

    def select_layer(layer: VisionTransformer) -> VisionTransformer:
        candidates = [replace(layer, max_grid_size=size) for size in _GRID_SIZES]
        affordable = (candidate for candidate in candidates if _count_macs(candidate, input_size) <= max_macs)
        return next(affordable, candidates[-1])

    return tuple(select_layer(layer) if isinstance(layer, VisionTransformer) else layer for layer in layers)


def _count_macs(layer: VisionTransformer, input_size: int) -> int:
    token_count = min(input_size // TRANSFORMER_STRIDE, layer.max_grid_size) ** 2
    macs_per_token = 12 * TRANSFORMER_WIDTH**2 + 2 * token_count * TRANSFORMER_WIDTH
    return (max(layer.output_blocks) + 1) * token_count * macs_per_token
