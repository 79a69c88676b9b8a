"""Copy image files, and re-encode those that other trainers would reject or see differently."""

import os
import shutil
from pathlib import Path

from model.errors import FileError, wrap_os_errors
from model.images import ImageHeader, read_image, write_image

_SUFFIXES_BY_FORMAT = {"JPEG": (".jpg", ".jpeg"), "PNG": (".png",), "BMP": (".bmp",), "WEBP": (".webp",)}
"""What Ultralytics, Darknet, Pillow and OpenCV all read without a plugin."""
_PHOTO_FORMATS = ("JPEG", "HEIF", "AVIF")
_END_MARKERS = {"JPEG": b"\xff\xd9", "PNG": b"IEND"}
_TAIL_BYTES = 256


class DamagedImageError(FileError):
    """The source image cannot be read, as opposed to the copy not being writable."""


def choose_image_encoding(header: ImageHeader, suffix: str, *, requires_jpeg: bool) -> tuple[str, bool]:
    """Return the suffix of the exported image, and whether its pixels must be re-encoded.

    EXIF rotation is applied to the pixels, because loaders that use Pillow ignore the tag.
    """
    is_portable = (
        header.format in _SUFFIXES_BY_FORMAT and header.orientation == 1 and not header.needs_scaling
    )
    if requires_jpeg:
        return ".jpg", not (is_portable and header.format == "JPEG")
    if is_portable:
        suffixes = _SUFFIXES_BY_FORMAT[header.format]
        return suffix if suffix.lower() in suffixes else suffixes[0], False
    return ".jpg" if header.format in _PHOTO_FORMATS else ".png", True


def export_image(source: Path, destination: Path, header: ImageHeader, *, reencode: bool) -> None:
    """Write the image at `source` to `destination`. Raise `DamagedImageError` if it cannot be decoded."""
    try:
        if end_marker := _END_MARKERS.get(header.format):
            # Checking the end finds truncated files without the cost of decoding every image.
            reencode = reencode or end_marker not in _read_tail(source)
        elif header.format == "BMP" and not reencode:
            read_image(source)
        pixels = read_image(source).pixels if reencode else None
    except FileError as error:
        raise DamagedImageError(source, error.cause) from error
    if pixels is None:
        shutil.copyfile(source, destination)
    else:
        write_image(destination, pixels)


def _read_tail(path: Path) -> bytes:
    with wrap_os_errors(path), path.open("rb") as file:
        file.seek(max(file.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
        return file.read()
