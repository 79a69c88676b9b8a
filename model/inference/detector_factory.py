"""Creates the `Detector` that a `DetectorConfig` describes."""

from model.errors import BoxwrightError, ProgressCallback, ignore_progress
from model.inference.config import DetectorConfig
from model.inference.detector import Detector
from model.inference.loading import resolve_model_source


def load_detector(
    config: DetectorConfig, progress: ProgressCallback = ignore_progress, throughput_mode: bool = False
) -> Detector:
    """Load a detector. Raise `BoxwrightError`: `ModelNotDownloadedError` for a missing catalog model.

    `progress` reports INT8 calibration. `throughput_mode` trades latency for throughput on concurrent calls.
    """
    if config.stored_detector:
        return config.stored_detector
    path, loader = resolve_model_source(config.source)
    capabilities = loader.capabilities
    if config.precision == "int8" and not capabilities.can_quantize:
        raise BoxwrightError(f"{path.name} cannot be quantized to INT8")
    if config.tile_count not in (None, 1) and not capabilities.can_tile:
        raise BoxwrightError(f"{path.name} cannot run on tiles")
    if config.input_size is not None and not capabilities.can_resize:
        raise BoxwrightError(f"{path.name} has a fixed image size")
    return loader.load_detector(path, config, progress, throughput_mode)
