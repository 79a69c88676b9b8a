"""Atomic encoding of image files."""

from pathlib import Path

from PIL import Image

from model.errors import FileError
from model.files import atomic_write
from model.images.raster import Pixels

WRITABLE_SUFFIXES = (".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".webp", ".bmp", ".tif", ".tiff")


def ensure_writable_suffix(name: str) -> str:
    """Return `name`, with `.jpg` appended unless `write_image` supports its suffix."""
    return name if name.lower().endswith(WRITABLE_SUFFIXES) else f"{name}.jpg"


def write_image(path: Path, pixels: Pixels) -> None:
    """Encode `pixels` in the format of the path's suffix, and write the file atomically."""
    if not path.name.lower().endswith(WRITABLE_SUFFIXES):
        raise FileError(path, "the name must end in .jpg, .png, .webp, .bmp or .tif")
    image_format = Image.registered_extensions()[path.suffix.lower()]
    with atomic_write(path) as temporary_path:
        Image.fromarray(pixels).save(temporary_path, image_format, quality=95)
