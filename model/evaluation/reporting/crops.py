"""Square image crops of boxes, with some context around them."""

import numpy as np
from PIL import Image

from model.boxes import FloatArray
from model.images import DecodedImage, Pixels

_CONTEXT_FACTOR = 1.5
_MIN_CROP_SIDE = 32
_PAD_COLOR = (128, 128, 128)


def crop_around_boxes(image: DecodedImage, xyxy: FloatArray, output_side: int) -> tuple[Pixels, FloatArray]:
    """Crop a square around the (N, 4) boxes `xyxy`, and resize it to `output_side` pixels.

    Return the crop, and the boxes in its normalized coordinates.
    """
    height, width = image.pixels.shape[:2]
    decoded_size = np.array([width, height])
    corners = np.clip(xyxy.reshape(-1, 2) / image.size, 0, 1) * decoded_size
    bounds = np.array([corners.min(axis=0), corners.max(axis=0)])
    side = round(min(max(np.ptp(bounds, axis=0).max() * _CONTEXT_FACTOR, _MIN_CROP_SIDE), decoded_size.max()))
    # On each axis, keep the crop inside the image if it fits, and otherwise center it on the image.
    clamped_origin = np.clip(bounds.mean(axis=0) - side / 2, 0, decoded_size - side)
    origin = np.where(side > decoded_size, (decoded_size - side) / 2, clamped_origin)
    left, top = np.rint(origin).astype(int).tolist()
    crop = Image.new("RGB", (side, side), _PAD_COLOR)
    visible_pixels = image.pixels[max(top, 0) : top + side, max(left, 0) : left + side]
    crop.paste(Image.fromarray(visible_pixels), (max(-left, 0), max(-top, 0)))
    pixels = np.asarray(crop.resize((output_side, output_side), Image.Resampling.BILINEAR))
    return pixels, ((corners - (left, top)) / side).reshape(-1, 4)
