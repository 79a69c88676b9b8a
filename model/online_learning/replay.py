"""Experience replay: the frozen features of augmented crops, from which training batches are drawn."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray

from model.boxes import Boxes
from model.inference.letterbox import PAD_VALUE
from model.online_learning.network import Features
from model.training.data.loader import Batch

_MAX_BYTES = 200_000_000


@dataclass(frozen=True, eq=False)
class Crop:
    image_id: str
    features: Features
    """In float16, with a batch size of 1."""
    boxes: Boxes
    """In crop pixels."""


def create_crops(
    image_id: str, batch: Batch, crop_size: int, extract_features: Callable[[NDArray[np.uint8]], Features]
) -> list[Crop]:
    """Pad each input of `batch` to a square of `crop_size`, so that any crops can share a batch."""
    crop_count, height, width, _ = batch.pixels.shape
    pixels = np.full((crop_count, crop_size, crop_size, 3), PAD_VALUE, np.uint8)
    pixels[:, :height, :width] = batch.pixels
    features = extract_features(pixels)
    return [
        Crop(image_id, [maps[index : index + 1].half() for maps in features], boxes)
        for index, boxes in enumerate(batch.boxes)
    ]


def stack_features(crops: Sequence[Crop]) -> Features:
    """Return the float32 features of `crops` as one batch."""
    return [
        torch.cat(maps).to(torch.float32, memory_format=torch.channels_last)
        for maps in zip(*(crop.features for crop in crops), strict=True)
    ]


class ReplayBuffer:
    """Holds crops up to `_MAX_BYTES`, and then evicts random ones."""

    def __init__(self, rng: Generator) -> None:
        self.crops: list[Crop] = []
        self._rng = rng

    def add_crops(self, crops: Sequence[Crop]) -> None:
        for crop in crops:
            byte_count = sum(maps.nbytes for maps in crop.features)
            while self.crops and len(self.crops) * byte_count > _MAX_BYTES:
                del self.crops[self._rng.integers(len(self.crops))]
            self.crops.append(crop)

    def remove_images(self, image_ids: Collection[str]) -> None:
        self.crops = [crop for crop in self.crops if crop.image_id not in image_ids]

    def sample_crops(self, count: int) -> list[Crop]:
        """Return `count` random crops, with replacement."""
        return [self.crops[index] for index in self._rng.integers(len(self.crops), size=count)]
