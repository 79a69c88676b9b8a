"""Calibrates INT8 on some of the user's images, validates it on the rest, and caches the result."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path

import msgspec

from model.boxes import Boxes
from model.checksum import append_checksum, strip_checksum
from model.errors import FileError, ProgressCallback, QuantizationRejectedError
from model.files import atomic_write_bytes, get_cache_directory, read_bytes
from model.images import DecodedImage, Pixels
from model.inference.backends.openvino_graph import OPENVINO_VERSION, OpenVinoGraph
from model.inference.backends.openvino_runtime import OpenVinoRuntime
from model.inference.decoding import decode_predictions
from model.inference.detector import compute_fingerprint
from model.inference.letterbox import Letterbox
from model.inference.quantization.activation_statistics import collect_activation_statistics
from model.inference.quantization.agreement import CANDIDATE_SCORE_THRESHOLD, Agreement, measure_agreement
from model.inference.quantization.calibration_data import (
    MAX_CALIBRATION_IMAGES,
    MIN_CALIBRATION_IMAGES,
    CalibrationData,
)
from model.inference.quantization.int8_graph import Int8Graph
from model.inference.tiling import compute_tiling
from model.network.int8_calibration import ActivationStatistics
from model.network.layers import compute_max_stride, get_heads
from model.network.model import Model
from model.sequences import sample_evenly

MIN_BOX_COUNT = 20
MAX_CACHE_ENTRIES = 50
_MAX_STATISTICS_IMAGES = 16
_TILE_STEP = 37
_CACHE_VERSION = 4
"""Increment when the calibration method or the fields of `CalibrationResult` change."""
_MAX_CACHE_ENTRY_BYTES = 20_000_000
# Four stages: read the images, collect statistics, run FP32, run INT8.
_PROGRESS_TOTAL = 4 * MAX_CALIBRATION_IMAGES
_MORE_IMAGES_ADVICE = "Open more images like these"
_CLI_HINT = "name some with --calibrate"


class CalibrationResult(msgspec.Struct, frozen=True):
    """The statistics for quantization, and how the quantized network compared with FP32."""

    statistics: ActivationStatistics
    validation_image_count: int
    agreement: Agreement


def calibrate_model(model: Model, data: CalibrationData, progress: ProgressCallback) -> ActivationStatistics:
    """Return the statistics for INT8. Raise `QuantizationRejectedError` unless it agrees with FP32."""
    cache_key = compute_fingerprint(
        _CACHE_VERSION,
        OPENVINO_VERSION,
        (model.digest, model.layers, model.preprocessing),
        data.get_file_signatures(),
    )
    cache_path = get_cache_directory("int8") / cache_key
    # In-memory frames have no file signatures, so their result cannot be cached.
    result = None if data.frames else _read_cached_result(cache_path)
    if result is None:
        result = _calibrate_and_validate(model, _read_unique_inputs(model, data, progress), progress)
        if not data.frames:
            _write_cached_result(cache_path, result)
    _check_agreement(model, result)
    return result.statistics


def iter_network_inputs(model: Model, data: CalibrationData) -> Iterator[Pixels]:
    """Yield one letterboxed input per readable image. For a tiled model, the tile varies."""
    stride = compute_max_stride(model.layers)
    for index, image in enumerate(data.iter_images()):
        scaled_image = image.ensure_scaling(model.preprocessing.intensity_scaling)
        tiles = list(compute_tiling(image.size, model.preprocessing, stride).iter_inputs(scaled_image))
        # Counting down starts with the whole image, and a prime step spreads a few images over all tiles.
        yield tiles[(-1 - index * _TILE_STEP) % len(tiles)]


def _check_agreement(model: Model, result: CalibrationResult) -> None:
    context = f"for {model.name}, on {result.validation_image_count} sampled images,"
    if result.agreement.box_count < 2 * MIN_BOX_COUNT:
        raise QuantizationRejectedError(
            f"{context} it finds too few objects to compare with FP32 "
            f"({result.agreement.box_count // 2}, and {MIN_BOX_COUNT} are needed). {_MORE_IMAGES_ADVICE}",
            cli_hint=_CLI_HINT,
        )
    if reason := result.agreement.rejection_reason:
        raise QuantizationRejectedError(f"{context} {reason}")


def _read_unique_inputs(model: Model, data: CalibrationData, progress: ProgressCallback) -> list[Pixels]:
    """Return one network input per image. Duplicates are dropped, as they would leak into validation."""
    inputs_by_digest = {}
    for index, pixels in enumerate(iter_network_inputs(model, data)):
        progress(index, _PROGRESS_TOTAL)
        inputs_by_digest[hashlib.sha256(pixels.data).digest()] = pixels
    if (count := len(inputs_by_digest)) < MIN_CALIBRATION_IMAGES:
        raise QuantizationRejectedError(
            f"calibration takes {MIN_CALIBRATION_IMAGES} different images or frames, "
            f"and there {'is' if count == 1 else 'are'} {count}. {_MORE_IMAGES_ADVICE}",
            cli_hint=_CLI_HINT,
        )
    return list(inputs_by_digest.values())


def _calibrate_and_validate(
    model: Model, inputs: Sequence[Pixels], progress: ProgressCallback
) -> CalibrationResult:
    def iter_with_progress(stage: int, stage_inputs: Sequence[Pixels]) -> Iterator[Pixels]:
        for index, pixels in enumerate(stage_inputs):
            offset = index * MAX_CALIBRATION_IMAGES // len(stage_inputs)
            progress(stage * MAX_CALIBRATION_IMAGES + offset, _PROGRESS_TOTAL)
            yield pixels

    calibration_indices = sample_evenly(range(len(inputs)), min(_MAX_STATISTICS_IMAGES, len(inputs) // 2))
    calibration_inputs = [inputs[index] for index in calibration_indices]
    validation_inputs = [pixels for index, pixels in enumerate(inputs) if index not in calibration_indices]
    statistics = collect_activation_statistics(model, iter_with_progress(1, calibration_inputs))
    fp32_candidates = _detect_candidates(
        model, OpenVinoGraph(model, full_precision=True), iter_with_progress(2, validation_inputs)
    )
    int8_candidates = _detect_candidates(
        model, Int8Graph(model, statistics), iter_with_progress(3, validation_inputs)
    )
    agreement = measure_agreement(fp32_candidates, int8_candidates)
    return CalibrationResult(statistics, len(validation_inputs), agreement)


def _detect_candidates(model: Model, graph: OpenVinoGraph, inputs: Iterable[Pixels]) -> list[Boxes]:
    heads = get_heads(model.layers)
    candidates_per_input = []
    with closing(OpenVinoRuntime(graph)) as runtime:
        for pixels in inputs:
            size = DecodedImage.from_array(pixels).size
            identity = Letterbox(size, size, size)
            candidates_per_input.append(
                decode_predictions(runtime.run(pixels), heads, identity, CANDIDATE_SCORE_THRESHOLD)
            )
    return candidates_per_input


def _read_cached_result(path: Path) -> CalibrationResult | None:
    """Return the cached result, or None if the entry is missing or corrupt."""
    with suppress(FileError):
        if payload := strip_checksum(read_bytes(path, _MAX_CACHE_ENTRY_BYTES)):
            return msgspec.msgpack.decode(payload, type=CalibrationResult)
    return None


def _write_cached_result(path: Path, result: CalibrationResult) -> None:
    """Cache `result` and evict the oldest entries. Errors are ignored, since a cache miss only costs time."""
    with suppress(FileError, OSError):
        atomic_write_bytes(path, append_checksum(msgspec.msgpack.encode(result)))
        entries = sorted(path.parent.iterdir(), key=lambda entry: entry.stat().st_mtime)
        for entry in entries[:-MAX_CACHE_ENTRIES]:
            entry.unlink()
