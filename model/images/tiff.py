"""Reads the TIFF files that Pillow rejects or reduces: multi-band, signed, float and 16-bit color."""

import logging
import math
from contextlib import suppress
from typing import BinaryIO

import numpy as np
from PIL import ExifTags, Image
lazy import tifffile

from model.boxes import Size
from model.images.raster import SampleArray

TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")

_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB = range(3)
_ALPHA_SAMPLE_TYPES = ((1,), (2,))
_GDAL_NO_DATA_TAG = 42113
_MAX_PAGE_BAND_COUNT = 16

# Without a handler, warnings about unusual tags would be printed.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


def has_plain_samples(image: Image.Image) -> bool:
    """Return whether Pillow decodes the opened TIFF `image` without dropping bits or bands."""
    tags = image.tag_v2  # type: ignore[attr-defined]
    photometric = tags.get(ExifTags.Base.PhotometricInterpretation)
    if photometric not in (_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB):
        return True
    description = str(tags.get(ExifTags.Base.ImageDescription))
    return (
        max(tags.get(ExifTags.Base.BitsPerSample, (1,))) <= 8
        and max(tags.get(ExifTags.Base.SampleFormat, (1,))) == 1
        and (photometric == _RGB or tags.get(ExifTags.Base.SamplesPerPixel, 1) < 3)
        and not (image.width <= _MAX_PAGE_BAND_COUNT and description.startswith('{"shape"'))
    )


class TiffSampleReader:
    """The first image of a TIFF file. The constructor reads only metadata."""

    def __init__(self, file: BinaryIO) -> None:
        file.seek(0)
        self._tiff = tifffile.TiffFile(file)
        self._page = page = self._tiff.pages.first
        if page.dtype is None or 0 in page.shaped:
            raise ValueError("its sample format or size is invalid")
        self.stored_size: Size = (page.imagewidth, page.imagelength)
        self.byte_count: int = page.nbytes
        self.orientation = page.tags.valueof(ExifTags.Base.Orientation, 1)
        self._has_page_per_row = False
        # `tifffile.imwrite` stores an (H, W, C) array as H pages of W × C, unless C is 3 or 4.
        if page.is_shaped and page.ndim == 2 and page.imagewidth <= _MAX_PAGE_BAND_COUNT:
            shape = self._tiff.series[0].shape
            if len(shape) == 3 and shape[0] > _MAX_PAGE_BAND_COUNT:
                self._has_page_per_row = True
                self.stored_size = (shape[1], shape[0])
                self.byte_count = math.prod(shape) * page.dtype.itemsize

    def read_samples(self) -> SampleArray:
        page = self._page
        if self._has_page_per_row:
            values = self._tiff.asarray(maxworkers=1)
        else:
            # The axes are (separate bands, depth, height, width, interleaved bands).
            planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]
            values = planes[0] if len(planes) == 1 else np.moveaxis(planes[..., 0], 0, 2)
        no_data_value = None
        with suppress(TypeError, ValueError):
            no_data_value = float(page.tags.valueof(_GDAL_NO_DATA_TAG))
        return SampleArray(
            np.abs(values) if values.dtype.kind == "c" else values,
            has_alpha=values.shape[2] in (2, 4) and tuple(page.extrasamples) in _ALPHA_SAMPLE_TYPES,
            is_inverted=page.photometric == _WHITE_IS_ZERO and values.shape[2] == 1,
            no_data_value=no_data_value,
        )
