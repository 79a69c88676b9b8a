"""Decodes a gallery's crops in the background."""

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

import numpy as np
from PySide6.QtGui import QImage

from app.workers.image_loader import to_qimage
from app.workers.latest_request import LatestRequestWorker
from model.boxes import FloatArray
from model.evaluation.reporting.crops import crop_around_boxes
from model.files import FileSignature, try_get_file_signature
from model.images import PREVIEW_LONG_SIDE, DecodedImage, read_image

_CROP_SIZE = 240

type CropRequest = tuple[Path, tuple[float, ...]]
"""An image's path, and the flattened xyxy of the boxes to include. No boxes selects the whole image."""
type Crop = tuple[QImage, FloatArray]
"""The cropped image, and the boxes' positions in it."""


def create_crop_loader(
    on_result: Callable[[CropRequest, Crop | Exception], None],
) -> LatestRequestWorker[CropRequest, Crop]:
    """Start a worker that passes each requested crop to `on_result` on the GUI thread."""

    # Adjacent crops often come from the same image. `signature` is only part of the cache key.
    @lru_cache(maxsize=1)
    def read_cached_image(path: Path, long_side: int, signature: FileSignature | None) -> DecodedImage:
        return read_image(path, long_side)

    def load_crop(request: CropRequest) -> Crop:
        path, xyxy = request
        image = read_cached_image(
            path, PREVIEW_LONG_SIDE if xyxy else _CROP_SIZE, try_get_file_signature(path)
        )
        pixels, crop_xyxy = crop_around_boxes(image, np.array(xyxy or (0, 0, *image.size)), _CROP_SIZE)
        return to_qimage(pixels), crop_xyxy

    return LatestRequestWorker("crops", load_crop, on_result)
