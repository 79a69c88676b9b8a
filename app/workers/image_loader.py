"""Decodes images into paintable `QImage` mipmaps. Every function is thread-safe."""

import math
import mmap
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import IO
lazy from tempfile import TemporaryFile

import numpy as np
from PIL import Image
from PySide6.QtCore import Qt
from PySide6.QtGui import QImage

from model.errors import ProgressCallback, check_cancelled, wrap_os_errors
from model.files import FileSignature, get_cache_directory, try_get_file_signature
from model.images import PREVIEW_LONG_SIDE, DecodedImage, Pixels, open_raster, read_image
from model.images.raster import Raster

_MIN_MAPPED_PIXELS = 30_000_000
"""Loading into memory peaks at about 13 bytes per pixel."""
_full_resolution_lock = threading.Lock()


@dataclass(frozen=True, eq=False)
class DisplayImage:
    """One decoding of an image or frame. It hashes by identity, so results keyed by it are never stale."""

    decoded: DecodedImage
    mipmaps: tuple[QImage, ...]
    """Largest first, each half the size of the previous: Qt's bilinear scaling aliases below 50%."""
    file_signature: FileSignature | None = None


def to_qimage(pixels: Pixels) -> QImage:
    """Copy (H, W, 3) uint8 RGB `pixels` into RGB32, the format that Qt paints fastest."""
    contiguous = np.ascontiguousarray(pixels)
    height, width = contiguous.shape[:2]
    view = QImage(contiguous.data, width, height, width * 3, QImage.Format.Format_RGB888)
    return view.convertToFormat(QImage.Format.Format_RGB32)


def create_mipmaps(pixels: Pixels) -> tuple[QImage, ...]:
    """Halve (H, W, 3) `pixels` repeatedly, until the longer side is at most `PREVIEW_LONG_SIDE`."""
    mipmaps = [to_qimage(pixels)]
    while (long_side := max(mipmaps[-1].width(), mipmaps[-1].height())) > PREVIEW_LONG_SIDE:
        mipmaps.append(scale_to_fit(mipmaps[-1], long_side // 2))
    return tuple(mipmaps)


def load_display_image(path: Path) -> DisplayImage:
    """Decode `path` at preview resolution."""
    # Taken first, so that a write during decoding is detected later.
    signature = try_get_file_signature(path)
    decoded = read_image(path, PREVIEW_LONG_SIDE)
    return DisplayImage(decoded, create_mipmaps(decoded.pixels), signature)


def load_full_resolution_image(preview: DisplayImage, path: Path, progress: ProgressCallback) -> DisplayImage:
    """Return `preview` with mipmaps from `path` at full resolution. Its pixel array stays downscaled."""
    # Stepping quickly leaves cancelled calls behind, which must not all decode.
    with _full_resolution_lock:
        check_cancelled(progress)
        with open_raster(path) as (_, raster):
            if raster.size[0] * raster.size[1] < _MIN_MAPPED_PIXELS:
                return DisplayImage(preview.decoded, create_mipmaps(raster.read_pixels()))
            mipmaps = _create_mapped_mipmaps(raster, progress)
        return DisplayImage(preview.decoded, mipmaps)


def _create_mapped_mipmaps(raster: Raster, progress: ProgressCallback) -> tuple[QImage, ...]:
    """Write the two largest levels to temporary files, of which painting maps in only the visible rows."""
    width, height = raster.size
    directory = get_cache_directory("zoom")
    with wrap_os_errors(directory):
        directory.mkdir(parents=True, exist_ok=True)
        with TemporaryFile(dir=directory) as full_file, TemporaryFile(dir=directory) as half_file:
            quarter = Image.new("RGB", (math.ceil(width / 4), math.ceil(height / 4)))
            for top, strip in raster.iter_strips():
                progress(top, height)
                half_strip = strip.reduce(2)
                full_file.write(strip.convert("RGBA").tobytes("raw", "BGRA"))
                half_file.write(half_strip.convert("RGBA").tobytes("raw", "BGRA"))
                quarter.paste(half_strip.reduce(2), (0, top // 4))
            mapped_levels = (_map_image(full_file, width), _map_image(half_file, math.ceil(width / 2)))
    return (*mapped_levels, *create_mipmaps(np.asarray(quarter)))


def _map_image(file: IO[bytes], width: int) -> QImage:
    """Return an image backed by the RGB32 rows in `file`. The mapping lasts as long as the image."""
    file.flush()
    buffer = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY))
    return QImage(buffer, width, len(buffer) // (4 * width), QImage.Format.Format_RGB32)


def load_thumbnail(path: Path, long_side: int) -> QImage:
    return scale_to_fit(to_qimage(read_image(path, long_side).pixels), long_side)


def scale_to_fit(image: QImage, long_side: int) -> QImage:
    """Scale `image` smoothly, keeping its aspect ratio, so that its longer side is `long_side` pixels."""
    return image.scaled(
        long_side, long_side, Qt.AspectRatioMode.KeepAspectRatio, Qt.TransformationMode.SmoothTransformation
    )
