"""Resizes an image for an ONNX model in the way that its maker does."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from PIL import Image

from model.boxes import Size
from model.errors import BoxwrightError
from model.images import DecodedImage, IntensityScaling, Pixels
from model.inference.letterbox import PAD_VALUE, Letterbox
from model.inference.onnx.graph import OnnxGraph
from model.inference.onnx.metadata import OnnxMetadata
from model.network.model import MAX_INPUT_SIZE, Preprocessing

_ULTRALYTICS_PAD_VALUE = 114
_DEFAULT_SIZE = (640, 640)
_DETR_MAX_SHORT_SIDE = 800
_DETR_MAX_LONG_SIDE = 1333
_MIN_INPUT_SIZE = 32


@dataclass(frozen=True, kw_only=True)
class InputTransform:
    """Maps an image to the network input. The default letterboxes to the next multiple of `stride`."""

    size: Size
    stride: int
    is_fixed: bool
    stretch: bool
    max_short_side: int | None
    """If set, the image keeps its aspect ratio without padding, and `size` limits only its long side."""
    antialias: bool
    resize_in_graph: bool
    """The graph stretches the image itself, which avoids rounding the result to 8 bits."""
    pad_value: int
    intensity_scaling: IntensityScaling
    needs_full_resolution: bool
    """Resampling a downscaled decode would give other pixels than the maker's own pipeline."""

    @classmethod
    def from_metadata(cls, graph: OnnxGraph, metadata: OnnxMetadata, layout: str | None) -> Self:
        """Combine the recorded values with the conventions of `layout`, where None stands for any YOLO."""
        size = metadata.size or _DEFAULT_SIZE
        max_short_side = metadata.max_short_side
        if layout == "detr" and metadata.size is None:
            size = (_DETR_MAX_LONG_SIDE, _DETR_MAX_LONG_SIDE)
            max_short_side = max_short_side or _DETR_MAX_SHORT_SIDE
        export = metadata.export
        is_detr = layout in ("detr", "rt-detr", "rf-detr")
        # Ultralytics, whose RT-DETR has one output, resizes with OpenCV. The other makers use Pillow.
        uses_pillow = is_detr and len(graph.output_names) > 1
        antialias = uses_pillow if metadata.antialias is None else metadata.antialias
        return cls(
            size=graph.fixed_size or size,
            stride=metadata.stride,
            is_fixed=graph.fixed_size is not None,
            stretch=not export.letterbox if export else is_detr,
            max_short_side=None if graph.fixed_size else max_short_side,
            antialias=antialias,
            resize_in_graph=layout == "rf-detr" and not antialias and graph.fixed_size is not None,
            pad_value=PAD_VALUE if export else _ULTRALYTICS_PAD_VALUE,
            intensity_scaling=export.intensity_scaling if export else "robust",
            needs_full_resolution=export is None,
        )

    @property
    def tile_size(self) -> Size:
        """The size of an image that is passed to the network without resizing."""
        return (self.max_short_side, self.max_short_side) if self.max_short_side else self.size

    def with_input_size(self, input_size: int | None, model_name: str) -> Self:
        """Return a copy whose long side is `input_size` pixels. Raise if the model cannot run at it."""
        current_size = max(self.size)
        if input_size is None or input_size == current_size:
            return self
        if self.is_fixed:
            raise BoxwrightError(
                f"{model_name} was exported with a fixed image size of {self.size[0]} × {self.size[1]}",
                cli_hint="omit --size",
            )
        if input_size % self.stride or not _MIN_INPUT_SIZE <= input_size <= MAX_INPUT_SIZE:
            raise BoxwrightError(
                f"{model_name} cannot run at image size {input_size}: "
                f"choose a multiple of {self.stride} from {_MIN_INPUT_SIZE} to {MAX_INPUT_SIZE}"
            )
        scale = input_size / current_size
        width, height = (max(round(side * scale / self.stride), 1) * self.stride for side in self.size)
        max_short_side = self.max_short_side and max(round(self.max_short_side * scale), 1)
        return replace(self, size=(width, height), max_short_side=max_short_side)

    def apply(self, image: DecodedImage) -> tuple[Pixels, Letterbox]:
        """Return the network input, and the geometry that maps its boxes back to `image`."""
        letterbox = self._compute_letterbox(image.size)
        min_long_side = max(image.size if self.needs_full_resolution else letterbox.scaled_size)
        pixels = image.ensure_scaling(self.intensity_scaling).ensure_resolution(min_long_side).pixels
        if self.resize_in_graph:
            return pixels, letterbox
        if self.antialias:
            pixels = np.asarray(
                Image.fromarray(pixels).resize(letterbox.scaled_size, Image.Resampling.BILINEAR)
            )
        return letterbox.apply(pixels, self.pad_value), letterbox

    def _compute_letterbox(self, image_size: Size) -> Letterbox:
        if self.max_short_side:
            size = self._compute_unpadded_size(image_size, self.max_short_side)
            return Letterbox(image_size, size, size)
        if self.stretch:
            return Letterbox(image_size, self.size, self.size)
        letterbox = Letterbox.from_image_size(image_size, Preprocessing(*self.size), self.stride)
        return replace(letterbox, input_size=self.size) if self.is_fixed else letterbox

    def _compute_unpadded_size(self, image_size: Size, max_short_side: int) -> Size:
        """Round the short side and truncate the long side, as transformers does."""
        short_side, long_side = sorted(image_size)
        scaled_short_side = min(max_short_side, max(self.size) * short_side / long_side)
        sides = (max(round(scaled_short_side), 1), int(scaled_short_side * long_side / short_side))
        return sides if image_size[0] < image_size[1] else sides[::-1]
