"""The configuration of a detector, and the description of a loaded one."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from model.boxes import Size
from model.errors import FileError
from model.inference.quantization.calibration_data import CalibrationData
lazy from model.inference.detector import Detector

DEVICES = ("auto", "cpu", "cuda", "mps")
PRECISIONS = ("auto", "fp32", "int8")
ONNX_LAYOUTS = ("ultralytics", "yolov5", "end-to-end", "detr", "rt-detr", "rf-detr")
# The choices that the window offers.
INPUT_SIZES = (320, 416, 512, 608, 832, 1024, 1280)
TILE_COUNTS = (2, 3, 4, 6, 8, 12)
DEFAULT_CONCURRENCY = 3
"""One more than a CPU's streams, so that the next image is decoded while they run."""


class AmbiguousLayoutError(FileError):
    """An ONNX model that runs only if `DetectorConfig.onnx_layout` names one of `layouts`."""

    def __init__(self, path: Path, cause: str, layouts: Sequence[str]) -> None:
        super().__init__(path, cause, cli_hint=f"if you know it, give --onnx-layout {'|'.join(layouts)}")
        self.layouts = layouts


@dataclass(frozen=True)
class DetectorConfig:
    """Which model to load, and how to run it."""

    source: str = "starter"
    """A catalog name or a file path."""
    cfg_path: Path | None = None
    names_path: Path | None = None
    input_size: int | None = None
    """The long side of the network input in pixels; None for the model's default."""
    device: str = "auto"
    precision: str = "auto"
    calibration_data: CalibrationData = field(default_factory=CalibrationData)
    """The images on which INT8 is calibrated and validated, for a model that has no calibration."""
    tile_count: int | None = None
    """The number of tiles along an image's long side; None for the model's default."""
    onnx_layout: str | None = None
    """One of `ONNX_LAYOUTS`, for an ONNX file whose outputs are ambiguous."""
    stored_detector: Detector | None = None
    """Replays the predictions file `source`, in place of a model."""
    allow_int8: bool = True
    """Whether the precision `auto` may select INT8."""
    force_calibration: bool = False
    """Calibrate on `calibration_data` even if the model has a calibration or the job is short."""
    image_count: int | None = None
    """The number of images or frames in the job, which must repay a calibration; None if unknown."""
    frame_size: Size | None = None
    """The size that the job's images are expected to have, for which the network is then optimized."""

    def with_source(self, source: str) -> Self:
        """Return a config for another model with that model's defaults, keeping the device and precision."""
        return type(self)(
            source,
            device=self.device,
            precision=self.precision,
            calibration_data=self.calibration_data,
            allow_int8=self.allow_int8,
            force_calibration=self.force_calibration,
        )

    def with_job(self, image_count: int, inputs: CalibrationData, frame_size: Size | None = None) -> Self:
        """Return the config for detecting in `image_count` images, of which `inputs` is a sample."""
        calibration_data = self.calibration_data if self.force_calibration else inputs
        return replace(
            self, image_count=image_count, calibration_data=calibration_data, frame_size=frame_size
        )

    def without_int8(self) -> Self:
        """Return the config that runs in floating point."""
        return replace(
            self, allow_int8=False, precision="auto" if self.precision == "int8" else self.precision
        )


@dataclass(frozen=True, kw_only=True)
class Capabilities:
    """The operations that a kind of model supports. The defaults describe a YOLOv3 network."""

    can_train: bool = True
    can_export: bool = True
    can_quantize: bool = True
    can_tile: bool = True
    can_resize: bool = True
    needs_nms: bool = True
    """False if the model's output is already free of duplicate boxes."""


@dataclass(frozen=True)
class DetectorInfo:
    """The properties of a loaded detector."""

    name: str
    classes: tuple[str, ...]
    input_size: int
    device: str
    """CPU, CUDA or MPS."""
    precision: str
    """int8, bf16, fp16 or fp32."""
    fingerprint: str
    """A hash that is equal for two detectors only if their detections are."""
    best_threshold: float | None = None
    """The score threshold with the highest validation F1; known for fine-tuned models."""
    training_image_digests: frozenset[str] = frozenset()
    """The SHA-256 of each image that a fine-tuned model was trained on."""
    model_fingerprint: str = ""
    """Like `fingerprint`, but independent of precision and device."""
    tile_count: int = 1
    capabilities: Capabilities = field(default_factory=Capabilities)
    class_thresholds: tuple[float | None, ...] = ()
    """The score threshold with the highest validation F1 by class id; empty if the model stores none."""
    int8_rejection_reason: str = ""
    """Why the precision `auto` is not INT8, if INT8 failed its check."""
    concurrency: int = field(default=DEFAULT_CONCURRENCY, compare=False)
    """The number of threads that should call the detector at once for the highest throughput."""

    def resolve_iou_threshold(self, iou_threshold: float) -> float:
        """Return `iou_threshold`, or 1, which disables NMS, if the model needs none."""
        return iou_threshold if self.capabilities.needs_nms else 1.0

    @property
    def runtime_description(self) -> str:
        """Text such as `CPU int8`."""
        return f"{self.device} {self.precision}"

    @property
    def input_description(self) -> str:
        return format_input_size(self.input_size, self.tile_count)


def format_input_size(input_size: int, tile_count: int) -> str:
    """Return text such as `416 px` or `416 px, 3 tiles across`."""
    return f"{input_size} px, {tile_count} tiles across" if tile_count > 1 else f"{input_size} px"
