"""Synthetic frames with textured objects at known coordinates."""

import numpy as np
from PIL import Image


def create_texture(seed, width, height):
    """Return (height, width, 3) smooth random noise."""
    coarse = np.random.default_rng(seed).integers(0, 256, (height // 8 + 1, width // 8 + 1, 3), np.uint8)
    return np.array(Image.fromarray(coarse).resize((width, height), Image.Resampling.BICUBIC))


def create_frame(*boxes, background_seed=0):
    """Return a 320 × 240 frame with a distinctly textured object in each xyxy box that is not None."""
    image = Image.fromarray(create_texture(background_seed, 320, 240) // 3)
    for index, box in enumerate(boxes):
        if box:
            patch = Image.fromarray(create_texture(100 + index, 48, 48))
            image.paste(patch.resize((box[2] - box[0], box[3] - box[1])), box[:2])
    return np.array(image)
