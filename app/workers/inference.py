"""The requests, results and handler of the inference thread."""

import time
from dataclasses import dataclass

from app.workers.image_loader import DisplayImage
from model.boxes import Boxes
from model.inference.config import DetectorConfig, DetectorInfo
from model.inference.detector import Detector

# Lazy, so that the runtimes load on the inference thread, after the window has painted.
lazy from model.inference.detector_factory import load_detector


@dataclass(frozen=True, eq=False)
class LoadRequest:
    """Loads `config`, or unloads for None. No two requests are equal, so repeating one rereads the file."""

    config: DetectorConfig | None


@dataclass(frozen=True)
class DetectRequest:
    """Detects in `display_image` with the model that `load_request` loaded."""

    load_request: LoadRequest
    display_image: DisplayImage
    int8_detector: Detector | None = None
    """A quantized copy of that model, used instead if given."""


@dataclass(frozen=True)
class DetectResult:
    candidates: Boxes
    """Before thresholding and NMS."""
    latency_milliseconds: float


class InferenceWorker:
    """Owns the loaded model. Only the inference thread may call it."""

    def __init__(self) -> None:
        self._detector: Detector | None = None

    def handle_request(self, request: LoadRequest | DetectRequest) -> DetectorInfo | DetectResult | None:
        """Run `request`. Return None if it leaves, or finds, no model loaded."""
        if isinstance(request, DetectRequest):
            return self._detect_candidates(request)
        return self._load_model(request.config)

    def _load_model(self, config: DetectorConfig | None) -> DetectorInfo | None:
        if self._detector:
            self._detector.close()
            self._detector = None
        if config is None:
            return None
        self._detector = load_detector(config)
        return self._detector.info

    def _detect_candidates(self, request: DetectRequest) -> DetectResult | None:
        if (detector := request.int8_detector or self._detector) is None:
            return None
        start_time = time.perf_counter()
        candidates = detector.detect_candidates(request.display_image.decoded)
        return DetectResult(candidates, latency_milliseconds=(time.perf_counter() - start_time) * 1000)
