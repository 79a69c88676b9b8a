"""The INT8 setting, and background calibration on the dataset or video that the canvas displays."""

import time
from dataclasses import replace

from PySide6.QtCore import QObject, Signal

from app.settings import Settings
from app.state.jobs import Job, JobManager, JobSlot
from app.state.notifications import Notifications, format_error
from model.errors import ProgressCallback, QuantizationRejectedError
from model.images import DecodedImage
from model.inference.config import DetectorConfig, DetectorInfo
from model.inference.detector import Detector
from model.inference.quantization.calibration_data import MIN_CALIBRATION_IMAGES, CalibrationData
lazy from model.inference.detector_factory import load_detector
lazy from model.inference.quantization.policy import is_x86_processor

CALIBRATION_FRAME_COUNT = 32
FRAME_INTERVAL_SECONDS = 0.25
_TOPIC = "int8"


class Int8Controller(QObject):
    """Provides a quantized copy of a model that has no calibration, recalibrated when the source changes.

    A model that has one loads in INT8 directly.
    """

    changed = Signal()
    toggled = Signal()
    """`is_enabled` changed, so the model must be reloaded."""

    def __init__(self, settings: Settings, jobs: JobManager, notifications: Notifications) -> None:
        super().__init__()
        self.detector: Detector | None = None
        """Set once the quantized model has passed its accuracy check. Only the inference thread runs it."""
        self.error_message = ""
        self._settings = settings
        self._jobs = jobs
        self._notifications = notifications
        self._model: tuple[DetectorConfig, DetectorInfo] | None = None
        self._calibration_data: CalibrationData | None = CalibrationData()
        self._calibration_slot = JobSlot(jobs)
        self._collection_job: Job | None = None
        """Set while frames of a live source are being collected."""
        self._frames: list[DecodedImage] = []
        self._next_frame_time = 0.0

    @property
    def is_enabled(self) -> bool:
        return self._settings.is_int8_enabled

    def set_enabled(self, is_enabled: bool) -> None:
        if is_enabled != self.is_enabled:
            self._settings.is_int8_enabled = is_enabled
            self._settings.is_int8_requested = is_enabled
            self.set_model(None)
            self.toggled.emit()

    def request_int8(self) -> None:
        """Turn INT8 on for the model that is about to load, as `--precision int8` does."""
        self._settings.is_int8_enabled = True
        self._settings.is_int8_requested = True

    def set_model(self, model: tuple[DetectorConfig, DetectorInfo] | None) -> None:
        self._model = model
        self._restart_calibration()

    def set_calibration_data(self, calibration_data: CalibrationData | None) -> None:
        """Recalibrate on new data. None selects a live source, fed through `add_calibration_frame`."""
        if calibration_data is None or calibration_data != self._calibration_data:
            self._calibration_data = calibration_data
            self._restart_calibration()

    def add_calibration_frame(self, frame: DecodedImage) -> None:
        """Collect `frame` if one is due, and start calibrating after `CALIBRATION_FRAME_COUNT` frames."""
        job = self._collection_job
        if job is None or self._model is None or time.monotonic() < self._next_frame_time:
            return
        config, info = self._model
        self._next_frame_time = time.monotonic() + FRAME_INTERVAL_SECONDS
        # Saves memory: the network samples a large frame no more finely than this.
        stride = max(max(frame.size) // (2 * info.input_size * info.tile_count), 1)
        self._frames.append(DecodedImage(frame.pixels[::stride, ::stride].copy(), frame.size))
        job.completed = len(self._frames)
        if len(self._frames) == CALIBRATION_FRAME_COUNT:
            calibration_data = CalibrationData(frames=tuple(self._frames))
            self._stop_jobs()
            self._start_calibration(config, info, calibration_data)

    def _stop_jobs(self) -> None:
        # A discarded job would stay listed until its thread next reports progress.
        for job in filter(None, [self._collection_job, self._calibration_slot.job]):
            self._jobs.remove_job(job)
        self._calibration_slot.discard_job()
        self._collection_job = None
        self._frames = []

    def _restart_calibration(self) -> None:
        self._stop_jobs()
        self.detector = None
        self.error_message = ""
        self._notifications.clear_topic(_TOPIC)
        if self.is_enabled and self._model:
            config, info = self._model
            if info.capabilities.can_quantize and info.precision != "int8":
                self._prepare_calibration(config, info)
        self.changed.emit()

    def _prepare_calibration(self, config: DetectorConfig, info: DetectorInfo) -> None:
        """Start calibrating a floating-point model or collecting frames, or report why not."""
        calibration_data = self._calibration_data
        if info.device != "CPU":
            self._report_rejection(f"INT8 runs only on the CPU, and this model is running on {info.device}")
        elif config.precision == "fp32":
            self._report_rejection("the window was opened with --precision fp32")
        elif info.int8_rejection_reason:
            self._report_rejection(info.int8_rejection_reason)
        elif not self._settings.is_int8_requested and not is_x86_processor():
            self._report_rejection("its speed is unmeasured on this processor. Turn it off and on to try it")
        elif calibration_data is None and not self._settings.is_int8_requested:
            # A live scene can change after the check.
            self._report_rejection("turn it off and on to calibrate it on this source's frames")
        elif calibration_data is None:
            self._collection_job = Job(
                "Collecting frames for INT8", on_cancel=self._on_cancelled, total=CALIBRATION_FRAME_COUNT
            )
            self._jobs.add_job(self._collection_job)
        elif calibration_data.has_too_few_images:
            if calibration_data.files:
                self._report_rejection(
                    f"calibration takes {MIN_CALIBRATION_IMAGES} different images or frames"
                )
        else:
            self._start_calibration(config, info, calibration_data)

    def _start_calibration(
        self, config: DetectorConfig, info: DetectorInfo, calibration_data: CalibrationData
    ) -> None:
        def load_int8_detector(progress: ProgressCallback) -> Detector:
            return load_detector(
                replace(config, precision="int8", calibration_data=calibration_data), progress
            )

        def on_success(detector: Detector) -> None:
            if detector.info.model_fingerprint == info.model_fingerprint:
                self.detector = detector
            else:
                self._report_rejection(
                    "the model's file has changed since it was loaded; choose the model again"
                )
            self.changed.emit()

        self._calibration_slot.start_job(
            "Calibrating INT8",
            load_int8_detector,
            on_success,
            on_error=self._on_calibration_failed,
            on_cancel=self._on_cancelled,
        )

    def _on_calibration_failed(self, error: Exception) -> None:
        reason = error.reason if isinstance(error, QuantizationRejectedError) else format_error(error)
        self._report_rejection(reason)
        self.changed.emit()

    def _on_cancelled(self) -> None:
        self._stop_jobs()
        self.error_message = "INT8 is not in use: its calibration was cancelled."
        self.changed.emit()

    def _report_rejection(self, reason: str) -> None:
        self.error_message = f"INT8 is not in use: {reason.rstrip('.')}."
        if self._settings.is_int8_requested:
            self._notifications.show_info(self.error_message, topic=_TOPIC)
