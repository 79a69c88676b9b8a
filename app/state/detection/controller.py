"""The current model, the thresholds, and each displayed image's candidate boxes."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path
from weakref import WeakKeyDictionary

import numpy as np
from PySide6.QtCore import QObject, Signal

from app.settings import Settings, prepend_recent
from app.state.detection.int8 import Int8Controller
from app.state.jobs import Job, JobManager
from app.state.notifications import Notifications
from app.workers.image_loader import DisplayImage
from app.workers.inference import DetectRequest, DetectResult, InferenceWorker, LoadRequest
from app.workers.latest_request import LatestRequestWorker
from model.boxes import NO_ID, Boxes
from model.inference.catalog import CATALOG
from model.inference.config import ONNX_LAYOUTS, AmbiguousLayoutError, DetectorConfig, DetectorInfo
from model.inference.postprocessing import DetectionFilter

MIN_SCORE_THRESHOLD = 0.01
_TOPIC = "model"


def get_saved_detector_config(settings: Settings) -> DetectorConfig:
    """Return the configuration of the last model that loaded, or of the default model."""
    return DetectorConfig(
        source=settings.model_source or DetectorConfig().source,
        cfg_path=Path(settings.cfg_path) if settings.cfg_path else None,
        names_path=Path(settings.names_path) if settings.names_path else None,
        input_size=settings.input_size or None,
        tile_count=settings.tile_count or None,
        onnx_layout=settings.onnx_layout if settings.onnx_layout in ONNX_LAYOUTS else None,
        allow_int8=settings.is_int8_enabled,
    )


class DetectionController(QObject):
    """Loads one model on the inference thread, and caches its candidates so that thresholds apply at once."""

    model_changed = Signal()
    """`config`, `info`, `is_loading` or the list of recent models changed."""
    load_failed = Signal(object)
    """The exception that prevented a model from loading."""
    thresholds_changed = Signal()
    detected = Signal(object)
    """The `DisplayImage` whose candidates have been computed."""

    def __init__(self, settings: Settings, jobs: JobManager, notifications: Notifications) -> None:
        super().__init__()
        self.config: DetectorConfig | None = None
        self.info: DetectorInfo | None = None
        """None unless a model is loaded."""
        self.failed_config: DetectorConfig | None = None
        """The latest configuration that failed to load."""
        self.latency_milliseconds = 0.0
        """Of the latest detection."""
        self.int8 = Int8Controller(settings, jobs, notifications)
        self._settings = settings
        self._jobs = jobs
        self._notifications = notifications
        self._load_request = LoadRequest(None)
        self._load_job: Job | None = None
        self._fallback_config: DetectorConfig | None = None
        """The last configuration that loaded, restored when another fails."""
        self._should_apply_best_threshold = False
        self._had_int8_detector = False
        self._candidates: WeakKeyDictionary[DisplayImage, Boxes] = WeakKeyDictionary()
        self._worker = LatestRequestWorker("inference", InferenceWorker().handle_request, self._on_result)
        self.int8.changed.connect(self._on_int8_changed)
        self.int8.toggled.connect(self._on_int8_toggled)

    @property
    def is_loading(self) -> bool:
        return self._load_job is not None

    @property
    def score_threshold(self) -> float:
        return self._settings.score_threshold

    @property
    def iou_threshold(self) -> float:
        return self._settings.iou_threshold

    @property
    def is_nms_class_agnostic(self) -> bool:
        return self._settings.is_nms_class_agnostic

    @property
    def uses_class_thresholds(self) -> bool:
        """Whether the setting is on and the current model stores per-class thresholds."""
        return self._settings.use_class_thresholds and bool(self.info and self.info.class_thresholds)

    @property
    def detection_filter(self) -> DetectionFilter:
        """The current thresholds and NMS mode, as they apply to the current model."""
        if self.info is None:
            return DetectionFilter(self.score_threshold, self.iou_threshold, self.is_nms_class_agnostic)
        return DetectionFilter.from_detector_info(
            self.info,
            score_threshold=self.score_threshold,
            iou_threshold=self.iou_threshold,
            class_agnostic=self.is_nms_class_agnostic,
            use_class_thresholds=self.uses_class_thresholds,
        )

    @property
    def precision(self) -> str | None:
        """The precision of new detections. Unlike `info`, it includes a background calibration."""
        if self.int8.detector:
            return "int8"
        return self.info.precision if self.info else None

    def set_score_threshold(self, value: float) -> None:
        self._set_thresholds(value, self.iou_threshold)

    def set_iou_threshold(self, value: float) -> None:
        self._set_thresholds(self.score_threshold, value)

    def set_nms_class_agnostic(self, is_class_agnostic: bool) -> None:
        self._settings.is_nms_class_agnostic = is_class_agnostic
        self.thresholds_changed.emit()

    def set_class_thresholds_enabled(self, is_enabled: bool) -> None:
        self._settings.use_class_thresholds = is_enabled
        self.thresholds_changed.emit()

    def reload_thresholds(self) -> None:
        """Announce thresholds that were written directly to the settings."""
        self.thresholds_changed.emit()

    def load_model(self, config: DetectorConfig | None) -> None:
        """Unload the current model and load `config`, if given. On failure, reload the previous model."""
        self.int8.set_model(None)
        if config and config.precision == "int8":
            config = replace(config, precision="auto")
            self.int8.request_int8()
        if config:
            config = replace(config, allow_int8=self.int8.is_enabled)
        self.config = config
        self.info = None
        self._load_request = LoadRequest(config)
        self._settings.is_detection_enabled = config is not None
        self._should_apply_best_threshold = False
        self._candidates.clear()
        self._notifications.clear_topic(_TOPIC)
        self._set_loading(config is not None)
        self._worker.replace_requests([self._load_request])
        self.model_changed.emit()

    def switch_model(self, source: str) -> None:
        """Load `source` on the current device, with its own input size and best score threshold."""
        self.load_model((self.config or DetectorConfig()).with_source(source))
        self._should_apply_best_threshold = True

    def report_load_failure(self, error: Exception) -> None:
        """Emit `load_failed` for a model that another controller needed."""
        self.load_failed.emit(error)

    def replace_saved_path(self, old_path: Path, new_path: Path | None) -> None:
        """Update the settings after a model file was renamed to `new_path`, or deleted if that is None."""
        settings = self._settings
        new_source = str(new_path or "")
        sources = (new_source if source == str(old_path) else source for source in settings.recent_models)
        settings.recent_models = [source for source in sources if source]
        if settings.model_source == str(old_path):
            settings.model_source = new_source
        self.model_changed.emit()

    def request_detections(self, images: Iterable[DisplayImage]) -> None:
        """Replace the detection queue with `images`, highest priority first."""
        if self.info:
            self._worker.replace_requests(
                DetectRequest(self._load_request, image, self.int8.detector)
                for image in images
                if image not in self._candidates
            )

    def get_predictions(self, image: DisplayImage) -> Boxes | None:
        """Apply the thresholds and NMS to the cached candidates. Return None until `image` has any cached."""
        if (candidates := self._candidates.get(image)) is None:
            return None
        return self.detection_filter.apply(candidates)

    def close(self) -> None:
        self._worker.close()

    def _set_thresholds(self, score_threshold: float, iou_threshold: float) -> None:
        score_threshold = float(min(max(score_threshold, MIN_SCORE_THRESHOLD), 1.0))
        iou_threshold = float(min(max(iou_threshold, 0.0), 1.0))
        if (score_threshold, iou_threshold) != (self.score_threshold, self.iou_threshold):
            self._settings.score_threshold = score_threshold
            self._settings.iou_threshold = iou_threshold
            self.thresholds_changed.emit()

    def _on_int8_toggled(self) -> None:
        if self.config:
            should_apply_best_threshold = self.is_loading and self._should_apply_best_threshold
            self.load_model(self.config)
            self._should_apply_best_threshold = should_apply_best_threshold

    def _on_int8_changed(self) -> None:
        """Drop candidates when INT8 stops. They stay when it starts, so that boxes do not move mid-edit."""
        had_int8_detector = self._had_int8_detector
        self._had_int8_detector = self.int8.detector is not None
        if had_int8_detector:
            self._candidates.clear()
            self.model_changed.emit()

    def _set_loading(self, is_loading: bool) -> None:
        previous_job = self._load_job
        self._load_job = (
            Job("Loading the model", on_cancel=lambda: self.load_model(None)) if is_loading else None
        )
        if previous_job:
            self._jobs.remove_job(previous_job)
        if self._load_job:
            self._jobs.add_job(self._load_job)

    def _on_result(
        self, request: LoadRequest | DetectRequest, result: DetectorInfo | DetectResult | Exception | None
    ) -> None:
        if request is self._load_request:
            assert not isinstance(result, DetectResult)
            self._on_load_finished(self._load_request.config, result)
        elif isinstance(request, DetectRequest) and request.load_request is self._load_request:
            assert not isinstance(result, DetectorInfo)
            self._on_detection_finished(request, result)

    def _on_load_finished(
        self, config: DetectorConfig | None, result: DetectorInfo | Exception | None
    ) -> None:
        self._set_loading(False)
        if isinstance(result, Exception):
            self.failed_config = config
            fallback_config = self._fallback_config
            self._fallback_config = None
            if fallback_config:
                self.load_model(fallback_config)
            if config and isinstance(result, AmbiguousLayoutError):
                self._prompt_for_layout(config, result)
            else:
                self.load_failed.emit(result)
        else:
            self._fallback_config = config
            if result and config:
                self.info = result
                if not config.stored_detector:
                    self._save_config(config)
                self.int8.set_model((config, result))
                if self._should_apply_best_threshold and result.best_threshold:
                    self.set_score_threshold(round(result.best_threshold, 2))
        self.model_changed.emit()

    def _prompt_for_layout(self, config: DetectorConfig, error: AmbiguousLayoutError) -> None:
        actions = [
            (f"Run as {layout}", partial(self.load_model, replace(config, onnx_layout=layout)))
            for layout in error.layouts
        ]
        self._notifications.show_error(error, *actions, topic=_TOPIC)

    def _on_detection_finished(self, request: DetectRequest, result: DetectResult | Exception | None) -> None:
        image = request.display_image
        if image in self._candidates or request.int8_detector not in (None, self.int8.detector):
            return
        candidates = Boxes.from_arrays()
        if isinstance(result, Exception):
            self._notifications.show_error(result, topic=_TOPIC)
        elif result:
            candidates = result.candidates
            self.latency_milliseconds = result.latency_milliseconds
        # Stable ids, disjoint from label ids, keep a prediction selected while the thresholds change.
        self._candidates[image] = candidates.replace(ids=NO_ID - 1 - np.arange(len(candidates)))
        self.detected.emit(image)

    def _save_config(self, config: DetectorConfig) -> None:
        settings = self._settings
        settings.model_source = config.source
        if config.source not in CATALOG:
            settings.model_source = str(Path(config.source).absolute())
            settings.recent_models = prepend_recent(settings.model_source, settings.recent_models)
        settings.cfg_path = str(config.cfg_path.absolute()) if config.cfg_path else ""
        settings.names_path = str(config.names_path.absolute()) if config.names_path else ""
        settings.input_size = config.input_size or 0
        settings.tile_count = config.tile_count or 0
        settings.onnx_layout = config.onnx_layout or ""
