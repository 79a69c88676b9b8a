"""The online learner: scores each finished image with the current model, and then trains on it."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path

import msgspec
import numpy as np
from numpy.typing import NDArray

from model.boxes import Boxes
from model.errors import FileError
from model.files import try_get_file_signature
from model.images import PREVIEW_LONG_SIDE, read_image
from model.inference.decoding import decode_predictions
from model.inference.tiling import Tiling, compute_tiling
from model.lru_cache import LruCache
from model.network.layers import (
    TRANSFORMER_STRIDE,
    VisionTransformer,
    compute_max_stride,
    get_heads,
    has_transformer,
)
from model.network.model import Model, with_input_size
from model.online_learning.network import Features, SplitNetwork
from model.online_learning.proposals import MIN_SCORE, calibrate_scores, select_proposals
from model.online_learning.replay import Crop, ReplayBuffer, create_crops, stack_features
from model.online_learning.savings import SavingsTracker
from model.training.data.loader import BatchLoader
from model.training.data.sample import TrainingSample, count_boxes_per_class
from model.training.loss.config import LOSS_CONFIGS
from model.training.loss.yolo_loss import YoloLoss
from model.training.setup.chirality import find_chiral_classes
from model.training.setup.heads import adapt_heads
from model.training.setup.hyperparameters import Hyperparameters
from model.training.setup.input_size import select_preprocessing

STEPS_PER_UPDATE = 12
_BACKBONE_LAYER_COUNT = 55
"""Of the light base, with or without DINOv2."""
_BATCH_SIZE = 4
_NEW_CROPS_PER_BATCH = 1
_CROP_SIZE = 256
_LEARNING_RATE = 0.01
_AUGMENTATION_STRENGTH = 0.7
_LOSS_NAME = "default"
_NEW_CROP_COUNT = 12
"""Per update, shared by the new images."""
_REPLAYED_IMAGE_COUNT = 3
"""Earlier images that get fresh crops at each update."""
_CROPS_PER_REPLAYED_IMAGE = 2
_TRANSFORMER_CROP_DIVISOR = 3
"""A transformer's features cost more, so it gets this many times fewer fresh crops."""
_MAX_IMAGES_PER_UPDATE = 6
_MAX_TILE_COUNT = 3
_RESIZE_GROWTH_FACTOR = 1.5
"""The input size is selected again once the image count has grown by this factor."""
_CACHED_IMAGE_COUNT = 5


class OnlineLearner:
    """Adapts the pyramid and heads of `base_model` to the samples, in updates of a fixed number of steps."""

    def __init__(self, base_model: Model, seed: int = 0) -> None:
        self.base_name = base_model.name
        self.samples: dict[str, TrainingSample] = {}
        self.tracker = SavingsTracker()
        self.update_count = 0
        self.training_seconds = 0.0
        preprocessing = msgspec.structs.replace(base_model.preprocessing, intensity_scaling="robust")
        self._model = replace(base_model, preprocessing=preprocessing)
        """Its weights are those with which `_network` was created."""
        self._network: SplitNetwork | None = None
        self._seed = seed
        self._rng = np.random.default_rng(seed)
        self._buffer = ReplayBuffer(self._rng)
        self._pending_ids: list[str] = []
        self._seen_ids: set[str] = set()
        self._baselines: Mapping[str, Boxes] = {}
        self._digests = set(base_model.training_image_digests)
        self._resize_image_count = 0.0
        self._feature_cache: LruCache[object, tuple[Tiling, list[Features]]] = LruCache(_CACHED_IMAGE_COUNT)

    @property
    def classes(self) -> tuple[str, ...]:
        return self._model.classes

    @property
    def hyperparameters(self) -> Hyperparameters:
        assert self._network is not None
        return self._network.hyperparameters

    @property
    def needs_update(self) -> bool:
        return bool(self._pending_ids) and any(sample.has_ground_truth for sample in self.samples.values())

    def set_samples(
        self, classes: Sequence[str], samples: Sequence[TrainingSample], baselines: Mapping[str, Boxes]
    ) -> None:
        """Replace the training set, whose last samples are learned first. Call it only between updates.

        `baselines` holds, by image id, the displayed predictions that the proposals would replace.
        """
        if classes and (self._network is None or tuple(classes) != self.classes):
            self._set_classes(tuple(classes))
        previous_samples = self.samples
        self.samples = {sample.image_id: sample for sample in samples}
        self._baselines = baselines
        changed_ids = {
            image_id
            for image_id in previous_samples.keys() | self.samples.keys()
            if not _has_same_labels(previous_samples.get(image_id), self.samples.get(image_id))
        }
        self._buffer.remove_images(changed_ids)
        pending_ids = changed_ids.union(self._pending_ids)
        self._pending_ids = [image_id for image_id in self.samples if image_id in pending_ids]

    def iter_update(self, step_count: int = STEPS_PER_UPDATE) -> Iterator[None]:
        """Score the newest pending images and train on them, yielding between short units of work."""
        assert self._network is not None
        start_time = time.monotonic()
        new_samples = [self.samples[image_id] for image_id in self._pending_ids[-_MAX_IMAGES_PER_UPDATE:]]
        del self._pending_ids[-_MAX_IMAGES_PER_UPDATE:]
        for sample in new_samples:
            self._score_sample(sample)
            yield
        self._update_preprocessing()
        box_counts = count_boxes_per_class(self.samples.values(), len(self.classes))
        new_crops = []
        for sample in new_samples:
            new_crops += self._add_crops(sample, _NEW_CROP_COUNT // len(new_samples), box_counts)
            yield
        # An image that is still pending must be scored before it is trained on.
        learned_samples = [sample for sample in self.samples.values() if sample.image_id in self._seen_ids]
        for index in self._rng.integers(len(learned_samples), size=_REPLAYED_IMAGE_COUNT):
            self._add_crops(learned_samples[index], _CROPS_PER_REPLAYED_IMAGE, box_counts)
            yield
        if not new_crops:
            return

        loss = YoloLoss(LOSS_CONFIGS[_LOSS_NAME], box_counts)
        shuffled_crops = cycle(new_crops[index] for index in self._rng.permutation(len(new_crops)))
        for _ in range(step_count):
            crops = list(islice(shuffled_crops, _NEW_CROPS_PER_BATCH))
            crops += self._buffer.sample_crops(_BATCH_SIZE - _NEW_CROPS_PER_BATCH)
            boxes = [crop.boxes for crop in crops]
            self._network.run_step(stack_features(crops), boxes, (_CROP_SIZE, _CROP_SIZE), loss)
            yield
        self.update_count += 1
        self.training_seconds += time.monotonic() - start_time

    def propose_boxes(self, path: Path) -> Boxes:
        """Return an image's proposals with calibrated scores. Raise `FileError` if it is unreadable."""
        return calibrate_scores(self._predict_boxes(path), self.tracker.threshold)

    def get_model(self) -> Model:
        """Return the model with its current weights."""
        weights = self._network.get_weights() if self._network else self._model.weights
        return replace(self._model, weights=weights, training_image_digests=frozenset(self._digests))

    def _set_classes(self, classes: tuple[str, ...]) -> None:
        """Rebuild the network for `classes`, keeping the weights of each class that it already has."""
        model = self.get_model()
        if self._network and len(classes) == len(model.classes):
            # A class whose name has been replaced by a new one was renamed.
            name_pairs = zip(model.classes, classes, strict=True)
            names = (old if old in classes or new in model.classes else new for old, new in name_pairs)
            model = replace(model, classes=tuple(names))
        layers, weights = adapt_heads(model, classes, LOSS_CONFIGS[_LOSS_NAME].min_scale_xy)
        self._model = replace(model, layers=layers, weights=weights, classes=classes)
        hyperparameters = Hyperparameters(
            layers=layers,
            preprocessing=model.preprocessing,
            initial_model_name=self.base_name,
            crop_size=_CROP_SIZE,
            frozen_layer_count=_BACKBONE_LAYER_COUNT,
            learning_rate=_LEARNING_RATE,
            augmentation_strength=_AUGMENTATION_STRENGTH,
            batch_size=_BATCH_SIZE,
            backbone_layer_count=_BACKBONE_LAYER_COUNT,
            crops_per_image=_NEW_CROP_COUNT,
            seconds=1,
            steps=STEPS_PER_UPDATE,
            seed=self._seed,
            loss_name=_LOSS_NAME,
            horizontal_flip=not find_chiral_classes(classes),
        )
        self._network = SplitNetwork(hyperparameters, weights)

    def _update_preprocessing(self) -> None:
        """Fit the input size to the boxes. It seldom changes, because that invalidates cached features."""
        if len(self.samples) < self._resize_image_count:
            return
        self._resize_image_count = _RESIZE_GROWTH_FACTOR * len(self.samples)
        samples = list(self.samples.values())
        preprocessing = select_preprocessing(self._model, samples, input_size=None, tile_count=None)
        for layer in self._model.layers:
            # The transformer would downscale a larger input, but not the crops that the heads are trained on.
            if isinstance(layer, VisionTransformer):
                size = min(preprocessing.input_size, layer.max_grid_size * TRANSFORMER_STRIDE)
                model = with_input_size(self._model, size)
                preprocessing = select_preprocessing(model, samples, input_size=size, tile_count=None)
        tile_count = min(preprocessing.tile_count, _MAX_TILE_COUNT)
        preprocessing = msgspec.structs.replace(preprocessing, tile_count=tile_count)
        self._model = replace(self._model, preprocessing=preprocessing)

    def _score_sample(self, sample: TrainingSample) -> None:
        if self.update_count and sample.image_id not in self._seen_ids:
            # The window reports unreadable images.
            with suppress(FileError):
                proposals = self._predict_boxes(sample.path)
                baseline = self._baselines.get(sample.image_id, Boxes.from_arrays())
                self.tracker.record_image(proposals, sample.boxes, baseline)
        self._seen_ids.add(sample.image_id)

    def _add_crops(self, sample: TrainingSample, count: int, box_counts: NDArray[np.int64]) -> list[Crop]:
        """Add augmented crops of `sample` to the replay buffer, and return them, unless it is unreadable."""
        assert self._network is not None
        layers = self._model.layers
        loader = BatchLoader(
            [sample],
            preprocessing=self._model.preprocessing,
            max_stride=compute_max_stride(layers),
            crop_size=_CROP_SIZE,
            box_counts=box_counts,
            batch_size=max(count // _TRANSFORMER_CROP_DIVISOR, 1) if has_transformer(layers) else count,
            augmentation_strength=_AUGMENTATION_STRENGTH,
            horizontal_flip=self.hyperparameters.horizontal_flip,
            seed=int(self._rng.integers(2**32)),
        )
        batch = loader.load_batch(0)
        if loader.image_cache.pop_errors():
            return []
        self._digests |= loader.loaded_digests
        crops = create_crops(sample.image_id, batch, _CROP_SIZE, self._network.extract_features)
        self._buffer.add_crops(crops)
        return crops

    def _predict_boxes(self, path: Path) -> Boxes:
        assert self._network is not None
        tiling, features_per_tile = self._get_features(path)
        heads = get_heads(self._model.layers)
        candidates = [
            decode_predictions(self._network.predict(features), heads, letterbox, MIN_SCORE)
            for features, letterbox in zip(features_per_tile, tiling.letterboxes, strict=True)
        ]
        return select_proposals(tiling.merge_candidates(candidates))

    def _get_features(self, path: Path) -> tuple[Tiling, list[Features]]:
        """Return an image's tiling and each tile's frozen features, through an LRU cache."""
        assert self._network is not None
        preprocessing = self._model.preprocessing
        key = (path, try_get_file_signature(path), preprocessing)
        entry = self._feature_cache.get(key)
        if entry is None:
            image = read_image(path, PREVIEW_LONG_SIDE)
            tiling = compute_tiling(image.size, preprocessing, compute_max_stride(self._model.layers))
            entry = (
                tiling,
                [self._network.extract_features(pixels[None]) for pixels in tiling.iter_inputs(image)],
            )
            self._feature_cache[key] = entry
        return entry


def _has_same_labels(first: TrainingSample | None, second: TrainingSample | None) -> bool:
    if first is None or second is None:
        return False
    return all(
        np.array_equal(getattr(first.boxes, column), getattr(second.boxes, column))
        for column in ("xyxy", "class_ids", "flags")
    )
