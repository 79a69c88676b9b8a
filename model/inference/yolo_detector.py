"""The `Detector` for YOLOv3 networks: letterbox, forward pass and decoding."""

from model.boxes import Boxes, Size
from model.errors import ProgressCallback, QuantizationRejectedError
from model.images import DecodedImage
from model.inference.backends.base import Shape, YoloBackend
from model.inference.backends.selection import create_float_backend, create_openvino_backend
from model.inference.config import Capabilities, DetectorConfig, DetectorInfo
from model.inference.decoding import decode_anchors
from model.inference.detector import (
    MIN_CANDIDATE_SCORE,
    THROUGHPUT_STREAM_COUNT,
    Detector,
    compute_fingerprint,
)
from model.inference.letterbox import Letterbox
from model.inference.quantization.policy import select_int8_statistics
from model.inference.tiled_detector import TiledDetector
from model.network.layers import compute_max_stride, get_heads, has_transformer
from model.network.model import Model, with_tile_count
lazy from model.inference.quantization.int8_graph import Int8Graph


class YoloDetector:
    """Runs each image as one network input. Thread-safe."""

    def __init__(self, model: Model, backend: YoloBackend, int8_rejection_reason: str = "") -> None:
        self._backend = backend
        self._heads = get_heads(model.layers)
        self._stride = compute_max_stride(model.layers)
        self._preprocessing = model.preprocessing
        model_key = (model.digest, model.layers, model.classes, model.preprocessing)
        runtime_key = (backend.version, backend.device, backend.precision)
        self.info = DetectorInfo(
            name=model.name,
            classes=model.classes,
            input_size=model.preprocessing.input_size,
            device=backend.device,
            precision=backend.precision,
            fingerprint=compute_fingerprint(model_key, runtime_key),
            best_threshold=model.best_threshold,
            training_image_digests=model.training_image_digests,
            model_fingerprint=compute_fingerprint(*model_key),
            capabilities=Capabilities(can_quantize=not has_transformer(model.layers)),
            class_thresholds=model.class_thresholds,
            int8_rejection_reason=int8_rejection_reason,
            concurrency=backend.concurrency,
        )

    def detect_candidates(self, image: DecodedImage, score_threshold: float = MIN_CANDIDATE_SCORE) -> Boxes:
        image = image.ensure_scaling(self._preprocessing.intensity_scaling)
        letterbox = Letterbox.from_image_size(image.size, self._preprocessing, self._stride)
        pixels = letterbox.apply(image.ensure_resolution(max(letterbox.scaled_size)).pixels)
        anchors = self._backend.predict_anchors(pixels, score_threshold)
        return decode_anchors(anchors, self._heads, letterbox, score_threshold)

    def close(self) -> None:
        self._backend.close()


def create_yolo_detector(
    model: Model, config: DetectorConfig, progress: ProgressCallback, throughput_mode: bool
) -> Detector:
    """Compile `model` for the device and precision in `config`."""
    stream_count = THROUGHPUT_STREAM_COUNT if throughput_mode else 1
    expected_shape = config.frame_size and _compute_input_shape(model, config.frame_size)
    statistics = None
    rejection_reason = ""
    try:
        statistics = select_int8_statistics(model, config, progress)
    except QuantizationRejectedError as error:
        if config.precision == "int8":
            raise
        rejection_reason = error.reason
    if statistics:
        backend = create_openvino_backend(model, Int8Graph(model, statistics), stream_count, expected_shape)
    else:
        backend = create_float_backend(
            model,
            config.device,
            full_precision=config.precision == "fp32",
            stream_count=stream_count,
            expected_shape=expected_shape,
        )
    return assemble_detector(model, backend, rejection_reason)


def assemble_detector(model: Model, backend: YoloBackend, int8_rejection_reason: str = "") -> Detector:
    """Return the detector that runs `model` on `backend`, tiled if its preprocessing says so."""
    detector = YoloDetector(with_tile_count(model, 1), backend, int8_rejection_reason)
    preprocessing = model.preprocessing
    if preprocessing.tile_count == 1:
        return detector
    return TiledDetector(
        detector,
        (preprocessing.width, preprocessing.height),
        preprocessing.tile_count,
        preprocessing.intensity_scaling,
    )


def _compute_input_shape(model: Model, image_size: Size) -> Shape | None:
    """Return the (H, W, 3) network input for an image, or None if it is tiled, which gives several."""
    if model.preprocessing.tile_count > 1:
        return None
    letterbox = Letterbox.from_image_size(image_size, model.preprocessing, compute_max_stride(model.layers))
    width, height = letterbox.input_size
    return height, width, 3
