"""Pretraining images: mosaics of labeled photographs, and scenes of procedural objects."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator
from PIL import Image, ImageDraw

from model.boxes import DIFFICULT, Boxes, Size, box_area, box_iou
from model.images import Pixels
from model.training.data.augmentation import AffineTransform, apply_color_jitter
from scripts.light_base.synthetic import create_texture, draw_text, paste_sprite

SCENE_SIDE = 224
_SYNTHETIC_PROBABILITY = 0.3
_MOSAIC_PROBABILITY = 0.3
_PASTE_PROBABILITY = 0.25
_TEXT_PROBABILITY = 0.1
_GRAYSCALE_PROBABILITY = 0.1
_BLUR_PROBABILITY = 0.15
_MAX_OCCLUSION = 0.6


@dataclass(frozen=True)
class SceneGenerator:
    """Samples (SCENE_SIDE, SCENE_SIDE, 3) images with their boxes."""

    photographs: Sequence[Pixels]
    labels: Sequence[Boxes]
    sprites: Sequence[Pixels]
    sprite_class_id: int

    def sample_scene(self, rng: Generator) -> tuple[Pixels, Boxes]:
        """Sample one augmented scene."""
        if rng.random() < _SYNTHETIC_PROBABILITY:
            pixels = create_texture(self.photographs, SCENE_SIDE, rng)
            if rng.random() < _TEXT_PROBABILITY:
                image = Image.fromarray(pixels)
                draw_text(ImageDraw.Draw(image), SCENE_SIDE, rng)
                pixels = np.array(image)
            boxes = self._paste_sprites(pixels, Boxes.from_arrays(), int(rng.integers(1, 16)), rng)
        else:
            if rng.random() < _MOSAIC_PROBABILITY:
                pixels, boxes = self._sample_mosaic(rng)
            else:
                pixels, boxes = self._sample_view((SCENE_SIDE, SCENE_SIDE), 1.15, rng)
            if rng.random() < _PASTE_PROBABILITY:
                boxes = self._paste_sprites(pixels, boxes, int(rng.integers(1, 5)), rng)
        if rng.random() < _GRAYSCALE_PROBABILITY:
            pixels = np.asarray(cv2.transform(pixels, np.full((3, 3), 1 / 3)), np.uint8)
        if rng.random() < _BLUR_PROBABILITY:
            pixels = np.asarray(cv2.GaussianBlur(pixels, (5, 5), rng.uniform(0.5, 1.5)), np.uint8)
        return apply_color_jitter(pixels, 1, rng), boxes

    def _sample_view(self, output_size: Size, zoom: float, rng: Generator) -> tuple[Pixels, Boxes]:
        index = int(rng.integers(len(self.photographs)))
        photograph = self.photographs[index]
        size = (photograph.shape[1], photograph.shape[0])
        scale = zoom * max(output_size) / max(size)
        scaled_size = (round(size[0] * scale), round(size[1] * scale))
        transform = AffineTransform.sample_random(
            size, scaled_size, output_size, horizontal_flip=True, strength=1.1, rng=rng
        )
        pixels = transform.apply_to_image(photograph, size, output_size)
        return pixels, transform.apply_to_boxes(self.labels[index], output_size)

    def _sample_mosaic(self, rng: Generator) -> tuple[Pixels, Boxes]:
        pixels = np.empty((SCENE_SIDE, SCENE_SIDE, 3), np.uint8)
        x, y = (SCENE_SIDE * rng.uniform(0.3, 0.7, 2)).astype(int).tolist()
        parts = []
        for left, right in ((0, x), (x, SCENE_SIDE)):
            for top, bottom in ((0, y), (y, SCENE_SIDE)):
                pixels[top:bottom, left:right], boxes = self._sample_view(
                    (right - left, bottom - top), 1.3, rng
                )
                parts.append(boxes.replace(xyxy=boxes.xyxy + np.array([left, top, left, top])))
        return pixels, Boxes.concatenate(parts)

    def _paste_sprites(self, pixels: Pixels, boxes: Boxes, count: int, rng: Generator) -> Boxes:
        """Paste `count` sprites in place. Boxes that they occlude become difficult objects."""
        max_side = SCENE_SIDE * 0.9 / count**0.5 * (0.4 if len(boxes) else 1)
        typical_side = max_side * rng.uniform(0.2, 1)
        for _ in range(count):
            sprite = self.sprites[int(rng.integers(len(self.sprites)))]
            xyxy = paste_sprite(pixels, sprite, max(typical_side * rng.uniform(0.5, 1.1), 7), rng)
            if xyxy is None:
                continue
            pasted = Boxes.from_arrays(xyxy, self.sprite_class_id)
            iou = box_iou(boxes.xyxy, pasted.xyxy)[:, 0]
            intersections = iou * (box_area(boxes.xyxy) + box_area(pasted.xyxy)) / (1 + iou)
            flags = np.where(intersections > _MAX_OCCLUSION * box_area(boxes.xyxy), DIFFICULT, boxes.flags)
            boxes = Boxes.concatenate([boxes.replace(flags=flags), pasted])
        return boxes
