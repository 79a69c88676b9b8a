"""Image decoding and encoding, shared by the canvas, thumbnails, detection, training and evaluation."""

from model.images.decoding import FORMAT_NAMES, open_raster, read_image_header, verify_image
from model.images.listing import (
    IMAGE_SUFFIXES,
    describe_skipped_images,
    find_images,
    find_skipped_images,
    is_image_file,
)
from model.images.raster import ImageHeader, Pixels
from model.images.reading import PREVIEW_LONG_SIDE, DecodedImage, read_image
from model.images.scaling import IntensityScaling
from model.images.writing import ensure_writable_suffix, write_image

__all__ = [
    "FORMAT_NAMES",
    "IMAGE_SUFFIXES",
    "PREVIEW_LONG_SIDE",
    "DecodedImage",
    "ImageHeader",
    "IntensityScaling",
    "Pixels",
    "describe_skipped_images",
    "ensure_writable_suffix",
    "find_images",
    "find_skipped_images",
    "is_image_file",
    "open_raster",
    "read_image",
    "read_image_header",
    "verify_image",
    "write_image",
]
