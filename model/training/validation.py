"""Score a network on the validation images, with the same pipeline as `model.evaluation`."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import batched, groupby

import numpy as np
import torch
from numpy.typing import NDArray

from model.boxes import Boxes, FloatArray, Size
from model.errors import BoxwrightError
from model.evaluation.metrics import compute_metrics
from model.evaluation.predictions import EVALUATION_NMS_IOU, EVALUATION_SCORE_THRESHOLD, Predictions
from model.images import PREVIEW_LONG_SIDE, Pixels, read_image
from model.inference.decoding import decode_predictions
from model.inference.nms import non_max_suppression
from model.inference.tiling import Tiling, compute_tiling
from model.network.checkpoint import ValidationScores
from model.network.layers import Layers, compute_max_stride, get_heads
from model.network.model import Preprocessing
from model.network.torch_module import Network
from model.network.weights import Weights, fuse_conv_batch_norm
from model.training.data.image_cache import ImageCache
from model.training.data.sample import TrainingSample
from model.training.data.snapshot import MIN_RECOMMENDED_VALIDATION_IMAGES
from model.training.device import TrainingDevice
from model.training.events import ValidationPreview
from model.training.transformer.encoder import create_encoder

type ForwardFunction = Callable[[NDArray[np.uint8]], Sequence[FloatArray]]
"""Maps (N, height, width, 3) pixels to each head's (N, rows, columns, channels) output."""

PREVIEW_COUNT = 4
_MAX_PREVIEW_BOXES = 300
_MAX_SMALL_SET_THRESHOLD = 0.3
"""Caps the best threshold on a small validation set.

A few easy images would select one that hides correct predictions, which costs more than false positives do.
"""
_MIN_BOXES_FOR_CLASS_THRESHOLD = 10
_MAX_CACHE_BYTES = 300_000_000
_MAX_PIXELS_PER_BATCH = 1_000_000


class Validator:
    """Scores weights of one architecture, at one input size, on fixed samples."""

    def __init__(
        self,
        samples: Sequence[TrainingSample],
        classes: Sequence[str],
        layers: Layers,
        preprocessing: Preprocessing,
    ) -> None:
        self._samples = samples
        self._classes = classes
        self._intensity_scaling = preprocessing.intensity_scaling
        self._heads = get_heads(layers)
        stride = compute_max_stride(layers)
        self._tilings = {
            sample.image_id: compute_tiling(sample.size, preprocessing, stride) for sample in samples
        }
        self.image_cache = ImageCache(
            self._load_inputs, lambda inputs: sum(pixels.nbytes for pixels in inputs), _MAX_CACHE_BYTES
        )

    def validate(
        self, forward: ForwardFunction, model_classes: Sequence[str]
    ) -> tuple[ValidationScores, tuple[ValidationPreview, ...]]:
        """Return the scores and previews of `forward`. `model_classes` match the dataset's by name."""
        predictions = Predictions("", tuple(model_classes), self.predict(forward))
        samples = [sample for sample in self._samples if sample.image_id in predictions.boxes]
        if not samples:
            raise BoxwrightError(f"no validation image can be read: {self.image_cache.pop_errors()[0]}")
        image_ids = [sample.image_id for sample in samples]
        class_id_map = predictions.build_class_id_map(self._classes, {})
        boxes_per_image = predictions.remap_classes(image_ids, class_id_map)
        metrics = compute_metrics([sample.boxes for sample in samples], boxes_per_image, len(self._classes))
        ap50 = {
            self._classes[class_id]: float(metrics.aps[class_id, 0])
            for class_id in np.flatnonzero(metrics.label_counts).tolist()
        }
        threshold = metrics.best_threshold
        if len(samples) < MIN_RECOMMENDED_VALIDATION_IMAGES:
            threshold = min(threshold, _MAX_SMALL_SET_THRESHOLD)
        previews = tuple(
            ValidationPreview(image_id, boxes[boxes.scores >= threshold][:_MAX_PREVIEW_BOXES])
            for image_id, boxes in zip(image_ids[:PREVIEW_COUNT], boxes_per_image, strict=False)
        )
        class_thresholds = {
            self._classes[class_id]: metrics.compute_curve(class_id).best_threshold
            for class_id in np.flatnonzero(metrics.label_counts >= _MIN_BOXES_FOR_CLASS_THRESHOLD).tolist()
        }
        return ValidationScores(metrics.map50, metrics.map50_95, threshold, ap50, class_thresholds), previews

    def predict(self, forward: ForwardFunction) -> dict[str, Boxes]:
        """Return the predictions for each readable image, by image id."""
        predictions = {}
        for samples in self._iter_sample_batches():
            inputs_by_image = {
                sample.image_id: inputs
                for sample in samples
                if (inputs := self.image_cache.get(sample)) is not None
            }
            all_inputs = [pixels for inputs in inputs_by_image.values() for pixels in inputs]
            outputs = _forward_in_batches(forward, all_inputs)
            for image_id in inputs_by_image:
                predictions[image_id] = self._postprocess(outputs, self._tilings[image_id])
        return predictions

    def _postprocess(self, outputs: Iterator[Sequence[FloatArray]], tiling: Tiling) -> Boxes:
        """Consume the outputs of one image's inputs, and return its boxes after NMS."""
        candidates = [
            decode_predictions(next(outputs), self._heads, letterbox, EVALUATION_SCORE_THRESHOLD)
            for letterbox in tiling.letterboxes
        ]
        return non_max_suppression(
            tiling.merge_candidates(candidates),
            score_threshold=EVALUATION_SCORE_THRESHOLD,
            iou_threshold=EVALUATION_NMS_IOU,
        )

    def _iter_sample_batches(self) -> Iterator[Sequence[TrainingSample]]:
        """Yield samples with equal input sizes, about `_MAX_PIXELS_PER_BATCH` pixels at a time."""
        samples_by_sizes = defaultdict[tuple[Size, ...], list[TrainingSample]](list)
        for sample in self._samples:
            letterboxes = self._tilings[sample.image_id].letterboxes
            samples_by_sizes[tuple(letterbox.input_size for letterbox in letterboxes)].append(sample)
        for input_sizes, samples in samples_by_sizes.items():
            pixel_count = sum(width * height for width, height in input_sizes)
            yield from batched(samples, _compute_batch_size(pixel_count), strict=False)

    def _load_inputs(self, sample: TrainingSample) -> list[Pixels]:
        image = read_image(sample.path, PREVIEW_LONG_SIDE, scaling=self._intensity_scaling)
        return list(self._tilings[sample.image_id].iter_inputs(image))


def create_forward_function(layers: Layers, weights: Weights, device: TrainingDevice) -> ForwardFunction:
    """Build an inference-only copy of a network, with batch norm fused as in a detector."""
    network = Network(*fuse_conv_batch_norm(layers, weights))
    device.move_for_inference(network)
    encoder = create_encoder(layers, weights, device)

    @torch.inference_mode()
    def forward(pixels: NDArray[np.uint8]) -> list[FloatArray]:
        outputs = network(device.to_input_tensor(pixels), encoder and encoder.encode_batch(pixels))
        return [output.permute(0, 2, 3, 1).float().cpu().numpy() for output in outputs]

    return forward


def _forward_in_batches(forward: ForwardFunction, inputs: Sequence[Pixels]) -> Iterator[Sequence[FloatArray]]:
    """Yield each input's head outputs in order, batching consecutive inputs of equal shape."""
    for (height, width, _), same_shape_inputs in groupby(inputs, np.shape):
        for batch in batched(same_shape_inputs, _compute_batch_size(width * height), strict=False):
            yield from zip(*forward(np.stack(batch)), strict=True)


def _compute_batch_size(pixels_per_item: int) -> int:
    return max(_MAX_PIXELS_PER_BATCH // pixels_per_item, 1)
