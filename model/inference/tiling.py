"""The geometry of tiled inference: covers an image with network inputs, and merges their detections.

A tile count of 1 gives a single input. Otherwise that many overlapping tiles span the image's long side, so
an object smaller than the overlap is entirely inside some tile. Larger objects are detected at the coarser
levels of an image pyramid, whose last level is the whole image.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from statistics import median
from typing import cast

import numpy as np
lazy import cv2

from model.boxes import Boxes, FloatArray, Size, box_area
from model.images import DecodedImage, Pixels
from model.inference.decoding import MAX_CANDIDATES
from model.inference.letterbox import Letterbox
from model.inference.nms import Candidates
from model.network.model import MAX_TILE_COUNT, Preprocessing

DEFAULT_INPUT_SIZE = 416
"""A model with a smaller input should be enlarged to this size before it is tiled."""
_MIN_OVERLAP = 0.25
"""As a fraction of a tile's side."""
_LEVEL_TILE_RATIO = 4
"""Each pyramid level has this many times fewer tiles along a side than the previous one."""
_COARSER_LEVEL_MIN_SIDE = 0.75
"""The box side, as a fraction of the overlap, from which the next coarser level also reports an object."""
_BORDER_MARGIN = 0.01
"""As a fraction of a tile's side. A box that ends this close to an interior edge counts as truncated."""
# Object sides in input pixels: tiling is suggested below the first, and aims for the second.
_MIN_DETECTABLE_SIDE = 16
_TARGET_OBJECT_SIDE = 32


@dataclass(frozen=True)
class PyramidLevel:
    """The tiles of an image at one scale."""

    scaled_size: Size
    """The size of the whole image at this level."""
    tile: Letterbox
    tile_origins: tuple[tuple[int, int], ...]
    """The (left, top) of each tile in the scaled image."""
    min_box_side: float
    """In full-resolution pixels. Boxes with a shorter long side belong to a finer level."""


@dataclass(frozen=True)
class Tiling:
    """The network inputs for one image size."""

    image_size: Size
    full_image: Letterbox
    levels: tuple[PyramidLevel, ...]
    """Finest first; empty if the image is not tiled."""

    @property
    def letterboxes(self) -> list[Letterbox]:
        """One letterbox per network input."""
        return [level.tile for level in self.levels for _ in level.tile_origins] or [self.full_image]

    @property
    def scaled_size(self) -> Size:
        """The size of the image at the finest level."""
        return (self.levels[0] if self.levels else self.full_image).scaled_size

    def get_levels_for_box_side(self, side: float) -> list[PyramidLevel]:
        """Return the levels that can report a box whose long side is `side` full-resolution pixels."""
        return [
            level
            for level in self.levels
            if level.min_box_side
            <= side
            <= max(level.tile.image_size) * max(self.image_size) / max(level.scaled_size)
        ] or [self.levels[-1]]

    def iter_tiles(self, image: DecodedImage) -> Iterator[DecodedImage]:
        """Yield each tile before letterboxing, or the whole image if it is not tiled."""
        image = image.ensure_resolution(max(self.scaled_size))
        if not self.levels:
            yield image
        pixels = image.pixels
        for level in self.levels:
            pixels = _resize_antialiased(pixels, level.scaled_size)
            width, height = level.tile.image_size
            for left, top in level.tile_origins:
                yield DecodedImage.from_array(pixels[top : top + height, left : left + width])

    def iter_inputs(self, image: DecodedImage) -> Iterator[Pixels]:
        """Yield each letterboxed network input."""
        for tile, letterbox in zip(self.iter_tiles(image), self.letterboxes, strict=True):
            yield letterbox.apply(tile.pixels)

    def merge_candidates(self, boxes_per_tile: Sequence[Boxes]) -> Boxes:
        """Merge the tiles' candidates into image coordinates, sorted by descending score."""
        if not self.levels:
            return boxes_per_tile[0]
        tiles = ((level, origin) for level in self.levels for origin in level.tile_origins)
        boxes = Boxes.concatenate(
            self._map_to_image(tile_boxes, level, origin)
            for tile_boxes, (level, origin) in zip(boxes_per_tile, tiles, strict=True)
        )
        # A larger image has more objects, but the cost of NMS is superlinear in their number.
        max_count = round(MAX_CANDIDATES * math.sqrt(len(boxes_per_tile)))
        boxes = boxes[np.argsort(-boxes.scores, kind="stable")[:max_count]]
        return Candidates(boxes.xyxy, boxes.class_ids, boxes.scores, boxes.flags, boxes.ids, boxes.xyxy)

    def _map_to_image(self, boxes: Boxes, level: PyramidLevel, origin: tuple[int, int]) -> Boxes:
        """Convert a tile's boxes to image coordinates, dropping truncated ones and those of a finer level."""
        start = np.array(origin)
        extent = np.array(level.tile.image_size)
        touches_start = (boxes.xyxy[:, :2] < _BORDER_MARGIN * extent) & (start > 0)
        touches_end = (boxes.xyxy[:, 2:] > (1 - _BORDER_MARGIN) * extent) & (
            start + extent < level.scaled_size
        )
        xyxy = (boxes.xyxy + origin * 2) * np.divide(self.image_size * 2, level.scaled_size * 2)
        keep_mask = ~(touches_start | touches_end).any(axis=1) & (
            compute_long_sides(xyxy) >= level.min_box_side
        )
        return Boxes.from_arrays(xyxy[keep_mask], boxes.class_ids[keep_mask], boxes.scores[keep_mask])


@lru_cache(maxsize=256)
def compute_tiling(image_size: Size, preprocessing: Preprocessing, stride: int) -> Tiling:
    """Lay out the inputs for an image. Their sides are padded to multiples of `stride`."""
    levels: list[PyramidLevel] = []
    input_size = np.array([preprocessing.width, preprocessing.height])
    tile_count = preprocessing.tile_count
    min_box_side = 0.0
    while preprocessing.tile_count > 1:
        scale = _compute_scale_factor(tile_count) * (input_size / image_size).min()
        scaled_size = np.maximum(np.floor(scale * np.array(image_size) + 1e-6), 1).astype(int)
        tile_size = np.minimum(scaled_size, input_size)
        lefts, tops = map(_compute_tile_offsets, scaled_size.tolist(), tile_size.tolist(), strict=True)
        levels.append(
            PyramidLevel(
                scaled_size=_to_size(scaled_size),
                tile=Letterbox.from_image_size(_to_size(tile_size), preprocessing, stride),
                tile_origins=tuple((left, top) for top in tops for left in lefts),
                min_box_side=min_box_side,
            )
        )
        if tile_count == 1:
            break
        tile_count = math.ceil(tile_count / _LEVEL_TILE_RATIO)
        min_box_side = _COARSER_LEVEL_MIN_SIDE * _MIN_OVERLAP * input_size.min() / scale
    return Tiling(image_size, Letterbox.from_image_size(image_size, preprocessing, stride), tuple(levels))


def suggest_tile_count(labeled_images: Sequence[tuple[Size, Boxes]], input_size: int) -> int:
    """Return a tile count for (image size, labels) pairs: 1, unless the median object is too small."""
    input_size = max(input_size, DEFAULT_INPUT_SIZE)
    relative_sides = np.concatenate(
        [[], *(np.sqrt(box_area(boxes.xyxy)) / max(size) for size, boxes in labeled_images)]
    )
    median_side = float(np.median(relative_sides)) * input_size if len(relative_sides) else math.inf
    if median_side >= _MIN_DETECTABLE_SIDE:
        return 1
    # Upscaling beyond the native resolution adds no detail.
    native_zoom = median(max(size) for size, _ in labeled_images) / input_size
    zoom = min(_TARGET_OBJECT_SIDE / max(median_side, 1), native_zoom)
    return min(
        range(1, MAX_TILE_COUNT + 1), key=lambda tile_count: abs(_compute_scale_factor(tile_count) - zoom)
    )


def compute_long_sides(xyxy: FloatArray) -> FloatArray:
    """Return max(width, height), shape (N,), for boxes of shape (N, 4)."""
    sides: FloatArray = (xyxy[:, 2:] - xyxy[:, :2]).max(axis=1)
    return sides


def _resize_antialiased(pixels: Pixels, size: Size) -> Pixels:
    """Resize, using area averaging where bilinear sampling would skip pixels and so small objects."""
    interpolation = cv2.INTER_AREA if pixels.shape[1] > 2 * size[0] else cv2.INTER_LINEAR
    return cast(Pixels, cv2.resize(pixels, size, interpolation=interpolation))


def _compute_scale_factor(tile_count: int) -> float:
    """Return the length that `tile_count` overlapping tiles span, in tile sides."""
    return tile_count - (tile_count - 1) * _MIN_OVERLAP


def _compute_tile_offsets(length: int, tile_length: int) -> list[int]:
    step_count = math.ceil((length - tile_length) / (tile_length * (1 - _MIN_OVERLAP)) - 1e-6)
    return [round(step * (length - tile_length) / max(step_count, 1)) for step in range(step_count + 1)]


def _to_size(pair: FloatArray) -> Size:
    return int(pair[0]), int(pair[1])
