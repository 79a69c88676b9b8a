"""Build augmented training batches. A batch depends only on the seed and the step number."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from model.boxes import DIFFICULT, Boxes, Size
from model.errors import FileError
from model.files import compute_file_sha256
from model.images import Pixels, read_image
from model.inference.letterbox import PAD_VALUE
from model.inference.tiling import PyramidLevel, Tiling, compute_long_sides, compute_tiling
from model.network.model import Preprocessing
from model.training.data.augmentation import AffineTransform, apply_color_jitter
from model.training.data.image_cache import ImageCache
from model.training.data.sample import TrainingSample

_MAX_CACHE_BYTES = 700_000_000
_MAX_WORKER_CACHE_BYTES = 250_000_000
_WHOLE_BATCH = slice(None)
_CACHE_RESOLUTION_FACTOR = 1.3
"""Untiled images are cached at this multiple of the input size, so scale augmentation upsamples less."""
_BATCHES_PER_ASPECT_RATIO_GROUP = 3
_OBJECT_CROP_PROBABILITY = 0.8
_MIN_IMAGE_TO_CROP_RATIO = 1.2
"""A smaller image is placed at random in its crop, and a larger one is cropped around an object."""


@dataclass(frozen=True, eq=False)
class Batch:
    """The network's input for one training step, with its labels."""

    pixels: NDArray[np.uint8]
    """Shape (N, height, width, 3)."""
    boxes: Sequence[Boxes]
    """The boxes of each image, in input pixels."""
    sources: Sequence[tuple[str, AffineTransform]]
    """The id of each crop's image, and the transform that made the crop."""


class BatchLoader:
    """Loads the batch for any step, from any thread."""

    def __init__(
        self,
        samples: Sequence[TrainingSample],
        *,
        preprocessing: Preprocessing,
        max_stride: int,
        crop_size: int,
        box_counts: NDArray[np.int64],
        batch_size: int,
        augmentation_strength: float,
        horizontal_flip: bool,
        seed: int,
    ) -> None:
        self._samples = samples
        self._preprocessing = preprocessing
        self._max_stride = max_stride
        self._crop_size = crop_size
        self._class_weights = np.maximum(box_counts, 1) ** -0.5
        self._batch_size = batch_size
        self._augmentation_strength = augmentation_strength
        self._horizontal_flip = horizontal_flip
        self._seed = seed
        self.image_cache = self._create_cache(_MAX_CACHE_BYTES)
        self._hashed_image_ids: set[str] = set()
        self.loaded_digests: set[str] = set()
        """The SHA-256 digests of the image files read so far."""

    def __getstate__(self) -> dict[str, object]:
        """Leave out the cache when a worker process receives the loader."""
        return {name: value for name, value in vars(self).items() if name != "image_cache"}

    def __setstate__(self, state: dict[str, object]) -> None:
        vars(self).update(state)
        self.image_cache = self._create_cache(_MAX_WORKER_CACHE_BYTES)

    def load_batch(self, step: int, *, min_size: int = 1, shard: slice = _WHOLE_BATCH) -> Batch:
        """Return `shard` of the batch for `step`, extended to `min_size` crops.

        An unreadable image becomes padding.
        """
        batch_count = math.ceil(min_size / self._batch_size)
        samples = [sample for offset in range(batch_count) for sample in self._select_samples(step + offset)]
        width, height = self._compute_tiling(samples[len(samples) // 2]).letterboxes[0].input_size
        input_size = (min(width, self._crop_size), min(height, self._crop_size))
        positions = range(len(samples))[shard]
        batch_pixels = np.full((len(positions), input_size[1], input_size[0], 3), PAD_VALUE, np.uint8)
        boxes_per_image = []
        sources = []
        for index, position in enumerate(positions):
            rng = np.random.default_rng([self._seed, step, 1, position])
            transform, boxes = self._sample_transform(samples[position], input_size, rng)
            sources.append((samples[position].image_id, transform))
            pixels = self.load_view(samples[position], transform, input_size)
            if pixels is None:
                boxes_per_image.append(Boxes.from_arrays())
                continue
            batch_pixels[index] = apply_color_jitter(pixels, self._augmentation_strength, rng)
            boxes_per_image.append(transform.apply_to_boxes(boxes, input_size))
        return Batch(batch_pixels, boxes_per_image, sources)

    def record_digests(self, step: int) -> None:
        """Add the step's images to `loaded_digests`, for batches that other processes load."""
        for sample in self._select_samples(step):
            if sample.image_id not in self._hashed_image_ids:
                self._hashed_image_ids.add(sample.image_id)
                with suppress(FileError):
                    self.loaded_digests.add(compute_file_sha256(sample.path))

    def get_fixed_view(self, sample: TrainingSample, *, flip: bool) -> tuple[AffineTransform, Size]:
        """Return the transform and size of an unaugmented input: the image, or a tile around an object."""
        tiling = self._compute_tiling(sample)
        size = tiling.letterboxes[0].input_size
        scale = np.divide(tiling.scaled_size, sample.size)
        offset = np.subtract(size, tiling.scaled_size) // 2
        if tiling.levels and sample.has_ground_truth:
            center = sample.ground_truth.xyxy[0].reshape(2, 2).mean(axis=0) * scale
            offset = np.clip(np.divide(size, 2) - center, np.minimum(2 * offset, 0), 0)
        if flip:
            scale[0] *= -1
            offset[0] = size[0] - offset[0]
        return AffineTransform(tuple(scale.tolist()), tuple(offset.tolist())), size

    def load_view(self, sample: TrainingSample, transform: AffineTransform, size: Size) -> Pixels | None:
        """Return the transformed image, or None if it is unreadable."""
        pixels = self.image_cache.get(sample)
        return None if pixels is None else transform.apply_to_image(pixels, sample.size, size)

    def _create_cache(self, max_bytes: int) -> ImageCache[Pixels]:
        return ImageCache(self._decode_image, lambda pixels: pixels.nbytes, max_bytes)

    def _select_samples(self, step: int) -> list[TrainingSample]:
        """Return the step's samples. Aspect ratio grouping minimizes padding and cropping within a batch."""
        group_index, batch_index = divmod(step, _BATCHES_PER_ASPECT_RATIO_GROUP)
        group_size = _BATCHES_PER_ASPECT_RATIO_GROUP * self._batch_size
        sample_count = len(self._samples)
        group = []
        for position in range(group_index * group_size, (group_index + 1) * group_size):
            epoch, index = divmod(position, sample_count)
            group.append(self._samples[_compute_permutation(sample_count, self._seed, epoch)[index]])
        group.sort(key=lambda sample: sample.size[0] / sample.size[1])
        return group[batch_index * self._batch_size :][: self._batch_size]

    def _sample_transform(
        self, sample: TrainingSample, input_size: Size, rng: Generator
    ) -> tuple[AffineTransform, Boxes]:
        """Return a random transform and the sample's boxes, in image coordinates.

        A crop is usually around an object, which is more often one of a rare class. With tiling, it is at a
        pyramid level that detects that object, and boxes too small for the level are flagged `DIFFICULT`.
        """
        tiling = self._compute_tiling(sample)
        ground_truth = sample.ground_truth
        levels: Sequence[PyramidLevel] = ()
        point = rng.random(2) * sample.size
        if len(ground_truth) and rng.random() < _OBJECT_CROP_PROBABILITY:
            weights = self._class_weights[ground_truth.class_ids]
            xyxy = ground_truth.xyxy[[rng.choice(len(weights), p=weights / weights.sum())]]
            point = xyxy.reshape(2, 2).mean(axis=0)
            if tiling.levels:
                levels = tiling.get_levels_for_box_side(compute_long_sides(xyxy)[0])
        elif tiling.levels:
            levels = [level for level in tiling.levels for _ in level.tile_origins]

        scaled_size = tiling.scaled_size
        boxes = sample.boxes
        if levels:
            level = levels[int(rng.integers(len(levels)))]
            scaled_size = level.scaled_size
            is_too_small = compute_long_sides(boxes.xyxy) < level.min_box_side / 2
            boxes = boxes.replace(flags=np.where(is_too_small, DIFFICULT, boxes.flags))
        transform = AffineTransform.sample_random(
            sample.size,
            scaled_size,
            input_size,
            horizontal_flip=self._horizontal_flip,
            strength=self._augmentation_strength,
            rng=rng,
        )
        if np.divide(scaled_size, input_size).max() > _MIN_IMAGE_TO_CROP_RATIO:
            transform = transform.translate_to_include(point, sample.size, input_size, rng)
        return transform, boxes

    def _compute_tiling(self, sample: TrainingSample) -> Tiling:
        return compute_tiling(sample.size, self._preprocessing, self._max_stride)

    def _decode_image(self, sample: TrainingSample) -> Pixels:
        """Read an image, downscaled to the highest resolution that training uses."""
        tiling = self._compute_tiling(sample)
        factor = 1 if tiling.levels else _CACHE_RESOLUTION_FACTOR
        width, height = (round(side * factor) for side in tiling.scaled_size)
        pixels = read_image(
            sample.path, max(width, height), scaling=self._preprocessing.intensity_scaling
        ).pixels
        self.loaded_digests.add(compute_file_sha256(sample.path))
        if pixels.shape[1] <= width:
            return pixels
        return np.asarray(cv2.resize(pixels, (width, height)), np.uint8)


@lru_cache(maxsize=4)
def _compute_permutation(sample_count: int, seed: int, epoch: int) -> NDArray[np.int64]:
    return np.random.default_rng([seed, epoch]).permutation(sample_count)
