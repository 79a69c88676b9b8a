"""Selects a decoder by a file's content, enforces the size limits, and translates decoder errors."""

import io
import logging
import math
import struct
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import BinaryIO

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError
lazy import imagecodecs
lazy import pillow_heif

from model.errors import FileError, ImageDecodeError, wrap_os_errors
from model.files import require_regular_file
from model.images.plain_header import PREFIX_BYTES, parse_plain_header
from model.images.raster import ImageHeader, Raster, SampleArray, orient_size
from model.images.scaling import IntensityScaling
from model.images.tiff import TIFF_SIGNATURES, TiffSampleReader, has_plain_samples

FORMAT_NAMES = "JPEG, PNG, HEIC, AVIF, WebP, GIF, BMP, TIFF, JPEG 2000 or PNM"
MAX_PIXELS = 250_000_000
MAX_SAMPLE_BYTES = 2_000_000_000

# Pillow would otherwise try all its decoders on a misnamed file, and some of them run external programs.
_PILLOW_FORMATS = ("JPEG", "PNG", "BMP", "GIF", "PPM", "WEBP", "TIFF", "JPEG2000")
_ISO_MEDIA_FORMATS = ("AVIF", "HEIF")
_DECODER_ERRORS = (
    *(OSError, SyntaxError, ValueError, EOFError, struct.error, RuntimeError),
    # tifffile raises these for inconsistent tags.
    *(LookupError, TypeError, ArithmeticError),
)
_PNG_BIT_DEPTH_OFFSET = 24
_VERIFICATION_LONG_SIDE = 8
"""A JPEG is decoded at an eighth of its size, which still reads all of its data."""
_JPEG_END_MARKER = b"\xff\xd9"
_LARGE_IMAGE_PIXELS = 50_000_000
"""From 200 MB in Pillow, images are decoded one at a time."""
_large_image_lock = threading.RLock()

# `_ImageFile` enforces `MAX_PIXELS` instead, with a clearer message.
Image.MAX_IMAGE_PIXELS = None
# glibc returns a freed block of over 32 MB to the system, but keeps smaller ones in each thread's arena.
Image.core.set_block_size(64 << 20)  # type: ignore[attr-defined]
# The decoders warn about corrupt metadata in images that they decode correctly.
warnings.filterwarnings("ignore", module=r"PIL\.")
for _logger_name in ("PIL", "imagecodecs"):
    logging.getLogger(_logger_name).addHandler(logging.NullHandler())


def read_image_header(path: Path) -> ImageHeader:
    """Read an image's size, orientation and format without decoding its pixels."""
    with _open_file(path) as file, _translate_errors(path):
        header = parse_plain_header(file.read(PREFIX_BYTES))
        if header and math.prod(header.size) <= MAX_PIXELS:
            return header
        file.seek(0)
        return _ImageFile(path, file).header


def verify_image(path: Path) -> None:
    """Raise `FileError` unless the image decodes."""
    with open_raster(path, _VERIFICATION_LONG_SIDE):
        pass


@contextmanager
def open_raster(
    path: Path, min_long_side: int | None = None, scaling: IntensityScaling = "robust"
) -> Iterator[tuple[ImageHeader, Raster]]:
    """Decode an image's first frame. A JPEG may be downscaled, to no less than `min_long_side` pixels.

    The raster is valid inside the `with` block, during which no other large image is decoded.
    """
    with _open_file(path) as file, ExitStack() as stack:
        with _translate_errors(path):
            image_file = stack.enter_context(_ImageFile(path, file))
            image_file.request_downscaling(min_long_side)
            if image_file.buffer_pixel_count >= _LARGE_IMAGE_PIXELS:
                stack.enter_context(_large_image_lock)
                # Free the pixels before the next decode starts.
                stack.callback(image_file.close)
            try:
                raster = image_file.decode_raster(scaling)
            except OSError:
                if image_file.header.format != "JPEG":
                    raise
                image_file.close()
                raster = _decode_unterminated_jpeg(path, min_long_side)
        yield image_file.header, raster


class _ImageFile:
    """An opened image whose header has been parsed and checked against the limits."""

    def __init__(self, path: Path, file: BinaryIO) -> None:
        self._file = file
        self._tiff_reader: TiffSampleReader | None = None
        signature = file.read(_PNG_BIT_DEPTH_OFFSET + 1)
        self._image = image = _open_with_pillow(file, signature)
        if signature.startswith(TIFF_SIGNATURES) and not (image and has_plain_samples(image)):
            self._tiff_reader = reader = TiffSampleReader(file)
            orientation = _validate_orientation(reader.orientation)
            self.header = ImageHeader(orient_size(reader.stored_size, orientation), orientation, "TIFF", True)
        elif image:
            self.header = _parse_header(image, signature)
        else:
            raise FileError(path, f"this is not a {FORMAT_NAMES} image" if signature else "the file is empty")
        width, height = self.header.size
        self.buffer_pixel_count = width * height
        if width * height > MAX_PIXELS:
            limit = f"over the limit of {MAX_PIXELS // 10**6} megapixels"
            raise FileError(path, f"the image is {width} × {height}, {limit}")
        if self._tiff_reader and (byte_count := self._tiff_reader.byte_count) > MAX_SAMPLE_BYTES:
            limit = f"over the limit of {MAX_SAMPLE_BYTES / 1e9:.0f} GB"
            raise FileError(path, f"the image's bands take {byte_count / 1e9:,.1f} GB, {limit}")

    def __enter__(self) -> _ImageFile:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._image:
            self._image.close()

    def request_downscaling(self, min_long_side: int | None) -> None:
        """Let the JPEG decoder skip the detail beyond `min_long_side` pixels."""
        image = self._image
        if image and min_long_side is not None and self.header.format == "JPEG":
            scale = min(min_long_side / max(image.size), 1)
            image.draft(None, (math.ceil(image.width * scale), math.ceil(image.height * scale)))
            # A progressive JPEG's coefficients are all buffered at any scale.
            if not image.info.get("progressive"):
                self.buffer_pixel_count = image.width * image.height

    def decode_raster(self, scaling: IntensityScaling) -> Raster:
        image = self._image
        header = self.header
        if not header.needs_scaling and header.format != "JPEG2000":
            return self._decode_with_pillow(None)
        # `bit_depth` is defined by Pillow's output, where there is one.
        if image and (header.format == "PPM" or (scaling == "bit_depth" and header.format != "JPEG2000")):
            return self._decode_with_pillow(scaling)
        return Raster.from_samples(self._read_samples(), header.orientation, scaling)

    def _decode_with_pillow(self, scaling: IntensityScaling | None) -> Raster:
        assert self._image is not None
        self._image.load()
        # Pillow orients a TIFF as it loads.
        orientation = 1 if self.header.format == "TIFF" else self.header.orientation
        return Raster.from_pillow(self._image, orientation, scaling)

    def _read_samples(self) -> SampleArray:
        if self._tiff_reader:
            return self._tiff_reader.read_samples()
        self._file.seek(0)
        decode = imagecodecs.png_decode if self.header.format == "PNG" else imagecodecs.jpeg2k_decode
        values = np.atleast_3d(decode(self._file.read()))
        return SampleArray(values, has_alpha=values.shape[2] in (2, 4))


@contextmanager
def _open_file(path: Path) -> Iterator[BinaryIO]:
    require_regular_file(path)
    with wrap_os_errors(path):
        file = path.open("rb")
    with file:
        yield file


@contextmanager
def _translate_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except _DECODER_ERRORS as error:
        raise ImageDecodeError(path, f"the image is damaged: {str(error).strip()}") from error


def _open_with_pillow(file: BinaryIO, signature: bytes) -> Image.Image | None:
    is_iso_media = signature[4:8] == b"ftyp"
    if is_iso_media:
        _register_heif_decoder()
    with suppress(UnidentifiedImageError):
        return Image.open(file, formats=_ISO_MEDIA_FORMATS if is_iso_media else _PILLOW_FORMATS)
    return None


@cache
def _register_heif_decoder() -> None:
    pillow_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False)


def _parse_header(image: Image.Image, signature: bytes) -> ImageHeader:
    # Call the base class's method: the PNG override decodes the whole image to find trailing metadata.
    orientation = _validate_orientation(Image.Image.getexif(image).get(ExifTags.Base.Orientation))
    image_format = "JPEG" if image.format == "MPO" else str(image.format)
    is_16_bit_png = image_format == "PNG" and signature[_PNG_BIT_DEPTH_OFFSET] == 16
    return ImageHeader(
        # Pillow has already applied the orientation to a TIFF's size.
        size=image.size if image_format == "TIFF" else orient_size(image.size, orientation),
        orientation=orientation,
        format=image_format,
        needs_scaling=is_16_bit_png or (image_format in ("PPM", "JPEG2000") and image.mode[0] in "IF"),
    )


def _validate_orientation(value: object) -> int:
    return next((orientation for orientation in range(1, 9) if orientation == value), 1)


def _decode_unterminated_jpeg(path: Path, min_long_side: int | None) -> Raster:
    """Decode a JPEG whose camera omitted the end marker. Raise `OSError` if image data is missing too."""
    content = path.read_bytes()

    def decode_with_padding(padding: bytes) -> Raster:
        image_file = _ImageFile(path, io.BytesIO(content + padding * 64 + _JPEG_END_MARKER))
        image_file.request_downscaling(min_long_side)
        return image_file.decode_raster("robust")

    # If the padding before the marker has no effect, no data is lost.
    raster = decode_with_padding(b"\x00")
    strip_pairs = zip(raster.iter_strips(), decode_with_padding(b"\xaa").iter_strips(), strict=True)
    if any(first.tobytes() != second.tobytes() for (_, first), (_, second) in strip_pairs):
        raise OSError("image file is truncated")
    return raster
