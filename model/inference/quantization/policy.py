"""Decides whether a detector runs in INT8, and with which calibration."""

import math
import platform
from pathlib import Path

import resources
from model.errors import BoxwrightError, ProgressCallback, QuantizationRejectedError
from model.inference.backends.selection import check_int8_support, uses_openvino
from model.inference.catalog import CATALOG
from model.inference.config import DetectorConfig
from model.network.checkpoint import read_calibration_file
from model.network.int8_calibration import ActivationStatistics, Int8Calibration
from model.network.layers import has_transformer
from model.network.model import Model, count_input_macs
lazy from model.inference.quantization.calibration import calibrate_model

MIN_IMAGES_FOR_BUNDLED_CALIBRATION = 32
"""YOLOv3-tiny takes 0.25 s longer to load in INT8, and then saves about 10 ms per image."""
_CALIBRATION_COST_IN_INPUTS = 250
"""Calibration costs about 100 FP32 forward passes, and INT8 saves at least 0.4 of each later one."""
_COMPILATION_COST_IN_MACS = 150e9
"""Likewise for compiling the three graphs of a calibration, which takes about 1.5 s."""


def select_int8_statistics(
    model: Model, config: DetectorConfig, progress: ProgressCallback
) -> ActivationStatistics | None:
    """Return the statistics with which to run `model` in INT8, or None to run it in floating point.

    Raise `QuantizationRejectedError` if INT8 is requested or would be faster, but fails its check.
    The result never depends on the cache, so that repeating a command repeats its precision.
    """
    is_requested = config.precision == "int8"
    if is_requested:
        check_int8_support(config.device)
    elif config.precision != "auto" or not (
        config.allow_int8 and is_x86_processor() and uses_openvino(config.device)
    ):
        return None
    if has_transformer(model.layers):
        if is_requested:
            raise BoxwrightError(f"{model.name} has a transformer, which cannot be quantized to INT8")
        return None
    if not config.force_calibration and (calibration := model.int8_calibration or _read_bundled(model)):
        if not calibration.check.rejection_reason:
            is_short_job = (config.image_count or math.inf) < MIN_IMAGES_FOR_BUNDLED_CALIBRATION
            # A checkpoint has one default precision, so that every command reproduces its results.
            should_use = is_requested or model.int8_calibration or not is_short_job
            return calibration.statistics if should_use else None
        if not is_requested:
            raise QuantizationRejectedError(calibration.check.rejection_reason)
    if is_requested or config.force_calibration or _repays_calibration(model, config.image_count or 0):
        return calibrate_model(model, config.calibration_data, progress)
    return None


def is_x86_processor() -> bool:
    """Return whether this is x86-64, the only architecture on which INT8 is known to be faster."""
    return platform.machine().lower() in ("x86_64", "amd64")


def get_bundled_calibration_path(catalog_name: str) -> Path:
    return resources.RESOURCE_DIRECTORY / f"{catalog_name}-int8-calibration.safetensors"


def _read_bundled(model: Model) -> Int8Calibration | None:
    """Return the calibration that ships for official weights, whose own format cannot store one."""
    for entry in CATALOG.values():
        if entry.sha256 == model.digest and (path := get_bundled_calibration_path(entry.name)).exists():
            return read_calibration_file(path, model.layers)
    return None


def _repays_calibration(model: Model, image_count: int) -> bool:
    input_count = image_count * model.preprocessing.tile_count**2
    return (input_count - _CALIBRATION_COST_IN_INPUTS) * count_input_macs(model) >= _COMPILATION_COST_IN_MACS
