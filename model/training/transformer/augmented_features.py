"""The transformer's features for augmented crops, made by warping the features of the whole image.

They are nearly equivariant to translation, scale and flip, and nearly invariant to color. So the transformer
runs once for each image, while the convolutional layers still see a new crop at every step.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from time import monotonic

import torch
from torch import Tensor
from torch.nn import functional

from model.boxes import Size
from model.network.layers import TRANSFORMER_STRIDE
from model.network.model import Preprocessing
from model.training.data.augmentation import AffineTransform
from model.training.data.loader import Batch, BatchLoader
from model.training.data.sample import TrainingSample
from model.training.transformer.encoder import TransformerEncoder

_MAX_MEMORY_BYTES = 800_000_000


@dataclass(frozen=True, eq=False)
class FeatureView:
    """The (1, channels, rows, columns) features of an image that `transform` placed in `size` pixels."""

    features: Tensor
    transform: AffineTransform
    size: Size

    def warp(self, transform: AffineTransform, size: Size) -> Tensor:
        """Resample the features for the crop of `size` that `transform` makes from the same image."""
        coordinates = []
        for axis, side in enumerate(size):
            centers = (torch.arange(side // TRANSFORMER_STRIDE) + 0.5) * TRANSFORMER_STRIDE
            in_image = (centers - transform.offset[axis]) / transform.scale[axis]
            in_view = in_image * self.transform.scale[axis] + self.transform.offset[axis]
            coordinates.append(2 * in_view / self.size[axis] - 1)
        grid = torch.stack(torch.meshgrid(*coordinates, indexing="xy"), dim=-1)[None]
        return functional.grid_sample(self.features.float(), grid, padding_mode="border", align_corners=False)


class AugmentedFeatures:
    """Supplies the transformer's output for training batches, encoding each image when it is first needed.

    With tiling, or once `max_seconds` or the memory limit is used up, the crop itself is encoded instead.
    """

    def __init__(
        self,
        encoder: TransformerEncoder,
        loader: BatchLoader,
        samples: Sequence[TrainingSample],
        *,
        preprocessing: Preprocessing,
        max_seconds: float,
    ) -> None:
        self._encoder = encoder
        self._loader = loader
        self._samples = {sample.image_id: sample for sample in samples}
        self._preprocessing = preprocessing
        self._remaining_seconds = max_seconds
        self._free_bytes = _MAX_MEMORY_BYTES
        self._views: dict[str, FeatureView] = {}

    def get_view(self, image_id: str) -> FeatureView | None:
        """Return the features of the whole image, or None if it is unreadable or cannot be afforded."""
        is_affordable = self._remaining_seconds > 0 and self._free_bytes > 0
        if image_id not in self._views and is_affordable and self._preprocessing.tile_count == 1:
            start_time = monotonic()
            sample = self._samples[image_id]
            transform, size = self._loader.get_fixed_view(sample, flip=False)
            if (pixels := self._loader.load_view(sample, transform, size)) is not None:
                features = self._encoder.encode_image(pixels).contiguous(memory_format=torch.channels_last)
                self._views[image_id] = FeatureView(features, transform, size)
                self._free_bytes -= features.nbytes
            self._remaining_seconds -= monotonic() - start_time
        return self._views.get(image_id)

    def get_batch_features(self, batch: Batch) -> Tensor:
        """Return the (N, channels, rows, columns) output of the transformer layer for `batch`."""
        outputs = []
        for pixels, (image_id, transform) in zip(batch.pixels, batch.sources, strict=True):
            if view := self.get_view(image_id):
                features = view.warp(transform, (pixels.shape[1], pixels.shape[0]))
            else:
                features = self._encoder.encode_crop(pixels, self._preprocessing.input_size)
            outputs.append(self._encoder.to_layer_output(features, pixels))
        return torch.cat(outputs)
