"""Run the first stage: collect cached features of unaugmented views, and fit the linear probe to them."""

import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import batched, chain

import numpy as np
import torch
from torch import Tensor

from model.boxes import Boxes, Size
from model.errors import OperationCancelledError
from model.network.layers import has_transformer
from model.network.weights import Weights
from model.training.data.loader import BatchLoader
from model.training.data.sample import TrainingSample
from model.training.device import TrainingDevice
from model.training.loss.assignment import assign_targets, build_anchor_grid
from model.training.loss.config import LOSS_CONFIGS
from model.training.loss.yolo_loss import YoloLoss
from model.training.probe.feature_cache import FeatureCache
from model.training.probe.linear_probe import FeatureBatch, fit_linear_probe
from model.training.setup.hyperparameters import Hyperparameters
from model.training.tensor_cache import evict_old_entries

_MAX_FEATURE_COUNT = 100_000_000
"""Limits the features in memory to 400 MB, whatever the size of the dataset."""
_MAX_IMAGES_TO_FLIP = 32
_PIXELS_PER_BATCH = 500_000
_EXTRACTION_TIME_FRACTION = 0.6


def run_probe_stage(
    hyperparameters: Hyperparameters,
    weights: Weights,
    samples: Sequence[TrainingSample],
    *,
    loader: BatchLoader,
    loss: YoloLoss,
    device: TrainingDevice,
    get_time_fraction: Callable[[], float],
    should_stop: Callable[[], bool],
) -> Weights:
    """Return `weights` with fitted output convolutions, before `get_time_fraction()` exceeds 1."""
    cache = FeatureCache(hyperparameters.layers, weights, device)
    views_by_size = defaultdict[Size, list[tuple[list[Tensor], Boxes]]](list)
    feature_count = 0
    for sample, flip in _iter_views(samples, hyperparameters):
        if should_stop():
            raise OperationCancelledError
        transform, size = loader.get_fixed_view(sample, flip=flip)
        digest = sample.compute_digest()
        view_key = repr((digest, transform, size, hyperparameters.preprocessing.intensity_scaling))
        features = cache.get_features(view_key, partial(loader.load_view, sample, transform, size))
        if features is None:
            continue
        loader.loaded_digests.add(digest)
        views_by_size[size].append((features, transform.apply_to_boxes(sample.boxes, size)))
        feature_count += sum(maps.numel() for maps in features)
        if feature_count >= _MAX_FEATURE_COUNT or get_time_fraction() >= _EXTRACTION_TIME_FRACTION:
            break
    evict_old_entries()
    if not views_by_size:
        return weights

    batches = []
    for size, views in views_by_size.items():
        grid = build_anchor_grid(hyperparameters.layers, size)
        for group in batched(views, max(round(_PIXELS_PER_BATCH / (size[0] * size[1])), 1), strict=False):
            features_per_image, boxes_per_image = zip(*group, strict=True)
            stacked = [
                torch.stack(maps).to(device.torch_device, torch.float32)
                for maps in zip(*features_per_image, strict=True)
            ]
            targets = assign_targets(boxes_per_image, grid, LOSS_CONFIGS[hyperparameters.loss_name])
            batches.append(FeatureBatch(stacked, targets, grid))
    start_fraction = min(get_time_fraction(), _EXTRACTION_TIME_FRACTION)
    return fit_linear_probe(
        hyperparameters.layers,
        weights,
        [batches[index] for index in np.random.default_rng(hyperparameters.seed).permutation(len(batches))],
        loss,
        get_time_fraction=lambda: (get_time_fraction() - start_fraction) / (1 - start_fraction),
    )


def order_for_probe(samples: Sequence[TrainingSample]) -> list[TrainingSample]:
    """Return `samples` in a pseudorandom order that is stable across runs, for cache hits."""
    return sorted(samples, key=lambda sample: zlib.crc32(sample.image_id.encode(errors="surrogatepass")))


def _iter_views(
    samples: Sequence[TrainingSample], hyperparameters: Hyperparameters
) -> Iterator[tuple[TrainingSample, bool]]:
    """Yield (sample, flip) pairs."""
    ordered = order_for_probe(samples)
    is_flip_cheap = len(ordered) <= _MAX_IMAGES_TO_FLIP and not has_transformer(hyperparameters.layers)
    flipped = ordered if hyperparameters.horizontal_flip and is_flip_cheap else []
    return chain(((sample, False) for sample in ordered), ((sample, True) for sample in flipped))
