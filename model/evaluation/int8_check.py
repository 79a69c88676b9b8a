"""Calibrates INT8 for a trained model, and checks it against labels."""

import math
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Protocol

from model.boxes import Boxes
from model.errors import FileError
from model.evaluation.metrics import compute_metrics
from model.evaluation.predictions import EVALUATION_NMS_IOU, EVALUATION_SCORE_THRESHOLD
from model.images import PREVIEW_LONG_SIDE, read_image
from model.inference.backends.selection import is_openvino_installed
from model.inference.detector import Detector
from model.inference.nms import non_max_suppression
from model.inference.quantization.agreement import MAX_MAP_LOSS, format_map_loss, measure_agreement
from model.inference.quantization.calibration_data import CalibrationData
from model.inference.yolo_detector import assemble_detector
from model.network.checkpoint import add_calibration, read_checkpoint
from model.network.int8_calibration import Int8Calibration, Int8Check
from model.network.layers import has_transformer
from model.network.model import Model, count_input_macs
from model.sequences import sample_evenly
lazy from model.inference.backends.openvino_graph import OpenVinoGraph
lazy from model.inference.backends.selection import create_openvino_backend
lazy from model.inference.quantization.activation_statistics import collect_activation_statistics
lazy from model.inference.quantization.calibration import iter_network_inputs
lazy from model.inference.quantization.int8_graph import Int8Graph

_CALIBRATION_IMAGE_COUNTS = (6, 16)
_CHECK_IMAGE_COUNTS = (16, 500)
"""The minimum and the maximum. The time budget selects a number between them."""
_MIN_TILED_CHECK_IMAGES = 4
_RECHECK_FACTOR = 4
"""On 16 images the measured loss varies by 2 points, so a failure is rechecked on this many times as many."""
_MACS_PER_SECOND = 35e9
"""Of FP32 on one AVX2 core. A constant rather than a timing, so that training stays reproducible."""


class LabeledImage(Protocol):
    """An image file, and its labels in pixels and in the model's class ids."""

    @property
    def path(self) -> Path: ...
    @property
    def boxes(self) -> Boxes: ...


def calibrate_checkpoint(
    path: Path,
    training: Sequence[LabeledImage],
    validation: Sequence[LabeledImage],
    budget_seconds: float = 0,
) -> Int8Check | None:
    """Calibrate the checkpoint at `path` on `training`, check it on `validation`, and store the result in it.

    `budget_seconds` buys more images than the minimum. Other training images supplement too few `validation`
    images. Return None, and leave the file unchanged, if the model cannot be quantized or no image be read.
    """
    model = read_checkpoint(path, checksum="")
    if has_transformer(model.layers) or not is_openvino_installed():
        return None
    inputs_per_image = model.preprocessing.tile_count**2
    input_count = int(budget_seconds * _MACS_PER_SECOND / count_input_macs(model))
    min_count, max_count = _CALIBRATION_IMAGE_COUNTS
    # Background images activate the network less, and would narrow the ranges.
    with_objects = [image for image in training if len(image.boxes)] or training
    calibration_images = sample_evenly(with_objects, min(max(input_count // 4, min_count), max_count))
    min_count, max_count = _CHECK_IMAGE_COUNTS
    min_count = max(math.ceil(min_count / inputs_per_image), _MIN_TILED_CHECK_IMAGES)
    check_count = min(max(input_count // inputs_per_image, min_count), max_count)
    calibration_paths = [image.path for image in calibration_images]
    unused_images = [image for image in training if image.path not in calibration_paths]
    check_images = _select_images(
        validation, unused_images, max(min(check_count, len(validation)), min_count)
    )
    recheck_images = _select_images(validation, unused_images, _RECHECK_FACTOR * len(check_images))
    if (calibration := calibrate_and_check(model, calibration_paths, check_images, recheck_images)) is None:
        return None
    add_calibration(path, calibration)
    return calibration.check


def calibrate_and_check(
    model: Model,
    calibration_paths: Sequence[Path],
    check_images: Sequence[LabeledImage],
    recheck_images: Sequence[LabeledImage] = (),
) -> Int8Calibration | None:
    """Return the calibration and its check, or None if either has no readable image.

    If the check fails, `recheck_images` are added to it.
    """
    inputs = list(iter_network_inputs(model, CalibrationData(tuple(calibration_paths))))
    if not inputs:
        return None
    # Compiling uses one core, so the FP32 pass runs beside the calibration.
    with ExitStack() as stack, ThreadPoolExecutor(1) as executor:
        fp32 = stack.enter_context(
            closing(_MemoizedDetector(model, OpenVinoGraph(model, full_precision=True)))
        )
        fp32_future = executor.submit(fp32.detect_images, check_images)
        statistics = collect_activation_statistics(model, inputs)
        int8 = stack.enter_context(closing(_MemoizedDetector(model, Int8Graph(model, statistics))))
        int8.detect_images(check_images)
        fp32_future.result()
        check = _compare_detectors(fp32, int8, check_images, len(model.classes))
        if check and check.rejection_reason:
            check = _compare_detectors(fp32, int8, [*check_images, *recheck_images], len(model.classes))
    return Int8Calibration(statistics, check) if check else None


class _MemoizedDetector:
    """Compiles a graph on first use, and detects in each image once."""

    def __init__(self, model: Model, graph: OpenVinoGraph) -> None:
        self._model = model
        self._graph = graph
        self._detector: Detector | None = None
        self._candidates: dict[Path, Boxes] = {}

    def detect_images(self, images: Sequence[LabeledImage]) -> dict[Path, Boxes]:
        """Return the candidates in every readable image so far, including `images`."""
        if self._detector is None:
            self._detector = assemble_detector(
                self._model, create_openvino_backend(self._model, self._graph, 1)
            )
        for image in images:
            if image.path not in self._candidates:
                with suppress(FileError):
                    self._candidates[image.path] = self._detector.detect_candidates(
                        read_image(image.path, PREVIEW_LONG_SIDE), EVALUATION_SCORE_THRESHOLD
                    )
        return self._candidates

    def close(self) -> None:
        if self._detector:
            self._detector.close()


def _select_images(
    preferred: Sequence[LabeledImage], others: Sequence[LabeledImage], count: int
) -> list[LabeledImage]:
    selected = sample_evenly(preferred, count)
    return selected + sample_evenly(others, count - len(selected))


def _compare_detectors(
    fp32: _MemoizedDetector, int8: _MemoizedDetector, images: Sequence[LabeledImage], class_count: int
) -> Int8Check | None:
    fp32_by_path = fp32.detect_images(images)
    int8_by_path = int8.detect_images(images)
    labels_by_path = {
        image.path: image.boxes
        for image in images
        if image.path in fp32_by_path and image.path in int8_by_path
    }
    if not labels_by_path:
        return None
    labels = list(labels_by_path.values())
    fp32_candidates = [fp32_by_path[path] for path in labels_by_path]
    int8_candidates = [int8_by_path[path] for path in labels_by_path]
    fp32_map = _compute_map(labels, fp32_candidates, class_count)
    int8_map = _compute_map(labels, int8_candidates, class_count)
    # On a few images the measured loss is noisy, so the estimate must pass too.
    reason = measure_agreement(fp32_candidates, int8_candidates).rejection_reason
    if fp32_map - int8_map > MAX_MAP_LOSS:
        reason = f"it loses {format_map_loss(fp32_map - int8_map)}"
    return Int8Check(len(labels), fp32_map, int8_map, reason and f"on {len(labels)} labeled images, {reason}")


def _compute_map(labels: Sequence[Boxes], candidates_per_image: Sequence[Boxes], class_count: int) -> float:
    predictions = [
        non_max_suppression(candidates, EVALUATION_SCORE_THRESHOLD, EVALUATION_NMS_IOU)
        for candidates in candidates_per_image
    ]
    return compute_metrics(labels, predictions, class_count).map50_95
