"""Run a detector on many image files, with concurrent decoding and the prediction cache."""

from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

import PIL

from model.boxes import Boxes
from model.data.dataset import Dataset
from model.errors import FileError, ProgressCallback, check_cancelled
from model.evaluation.predictions import EVALUATION_NMS_IOU, EVALUATION_SCORE_THRESHOLD
from model.evaluation.stored_detector import StoredDetector
from model.evaluation.subset import TRAIN_SPLIT, GroundTruth
from model.files import compute_file_sha256
from model.images import PREVIEW_LONG_SIDE, read_image
from model.inference.config import DetectorConfig
from model.inference.detector import Detector
from model.inference.detector_factory import load_detector
from model.inference.nms import non_max_suppression
from model.inference.prediction_cache import PredictionCache
from model.inference.quantization.calibration_data import MAX_CALIBRATION_IMAGES, CalibrationData
from model.inference.streaming import map_concurrently

_MIN_IMAGES_FOR_THROUGHPUT_MODE = 64
"""Higher than for plain detection, because cache hits often leave the network little to do."""


def select_calibration_data(dataset: Dataset) -> CalibrationData:
    """Use the training split if it is large enough, to keep evaluation images unseen, or else all."""
    image_ids = [image_id for image_id in dataset.images if dataset.get_split(image_id) == TRAIN_SPLIT]
    has_enough = len(image_ids) >= MAX_CALIBRATION_IMAGES
    return CalibrationData.from_images(dataset.root, image_ids if has_enough else dataset.images)


def load_dataset_detector(
    config: DetectorConfig, dataset: Dataset, image_count: int, progress: ProgressCallback
) -> Detector:
    """Load a detector for a job of `image_count` images of `dataset`. `progress` can cancel a calibration."""
    return load_detector(
        config.with_job(image_count, select_calibration_data(dataset)),
        lambda *_: check_cancelled(progress),
        throughput_mode=image_count >= _MIN_IMAGES_FOR_THROUGHPUT_MODE,
    )


def predict_images(
    detector: Detector, paths: Iterable[Path], prefetch: bool = True
) -> Generator[Boxes | FileError]:
    """Yield, in order, each image's boxes in the model's classes, or its read error.

    Without `prefetch`, no work is done while the generator is suspended.
    Close the generator to stop early; completed predictions stay in the cache.
    """
    if isinstance(detector, StoredDetector):
        yield from map(detector.read_boxes, paths)
        return
    settings_key = (
        f"{detector.info.fingerprint} {EVALUATION_SCORE_THRESHOLD} {EVALUATION_NMS_IOU} "
        f"{PREVIEW_LONG_SIDE} {PIL.__version__}"
    )
    map_function = partial(map_concurrently, thread_count=detector.info.concurrency) if prefetch else map
    with closing(PredictionCache(settings_key)) as cache:
        yield from map_function(lambda path: _predict_image(detector, cache, path), paths)


def predict_labeled_images(
    detector: Detector,
    dataset: Dataset,
    image_ids: Sequence[str],
    ground_truth: GroundTruth,
    on_error: Callable[[FileError], object],
    progress: ProgressCallback,
) -> dict[str, Boxes]:
    """Return the predictions for each readable image, and call `on_error` for the others."""

    def get_aspect_ratio(image_id: str) -> float:
        width, height = ground_truth.labels[image_id].size
        return width / height

    # Inference is faster when consecutive inputs have the same shape.
    image_ids = sorted(image_ids, key=get_aspect_ratio)
    boxes_by_image = {}
    with closing(predict_images(detector, map(dataset.get_image_path, image_ids))) as results:
        for completed_count, (image_id, result) in enumerate(zip(image_ids, results, strict=True), 1):
            progress(completed_count, len(image_ids))
            if isinstance(result, FileError):
                on_error(result)
            else:
                boxes_by_image[image_id] = result
    return boxes_by_image


def _predict_image(detector: Detector, cache: PredictionCache, path: Path) -> Boxes | FileError:
    try:
        digest = compute_file_sha256(path)
        if (cached_boxes := cache.get(digest)) is not None:
            return cached_boxes
        candidates = detector.detect_candidates(
            read_image(path, PREVIEW_LONG_SIDE), EVALUATION_SCORE_THRESHOLD
        )
        # Tiling and large input sizes read the file again, so verify the digest after detection.
        if compute_file_sha256(path) != digest:
            return FileError(path, "the image changed while it was being read")
    except FileError as error:
        return error
    iou_threshold = detector.info.resolve_iou_threshold(EVALUATION_NMS_IOU)
    boxes = non_max_suppression(
        candidates, score_threshold=EVALUATION_SCORE_THRESHOLD, iou_threshold=iou_threshold
    )
    cache.put(digest, boxes)
    return boxes
