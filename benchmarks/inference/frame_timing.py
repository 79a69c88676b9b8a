"""Times a detector on decoded frames, from pixels in to boxes out."""

import time
from typing import NamedTuple

from benchmarks.baselines.onnx_runtime import IOU_THRESHOLD, SCORE_THRESHOLD
from benchmarks.common.paths import COCO128_IMAGE_DIRECTORY
from model.images import DecodedImage, find_images, read_image, read_image_header
from model.inference.detector import Detector
from model.inference.nms import non_max_suppression

FRAME_SIZE = (640, 480)
WARM_UP_PASS_COUNT = 4
_FRAME_COUNT = 16


class FrameTiming(NamedTuple):
    seconds: float
    box_count: int


def load_frames() -> list[DecodedImage]:
    """Return the first COCO photos whose size is `FRAME_SIZE`."""
    paths = [COCO128_IMAGE_DIRECTORY / image_id for image_id in find_images(COCO128_IMAGE_DIRECTORY)]
    matching_paths = [path for path in paths if read_image_header(path).size == FRAME_SIZE]
    return [read_image(path) for path in matching_paths[:_FRAME_COUNT]]


def measure_detector_pass(
    detector: Detector, frames: list[DecodedImage], candidate_threshold: float = SCORE_THRESHOLD
) -> list[FrameTiming]:
    """Time each frame. Candidates are decoded down to `candidate_threshold`, then filtered by NMS."""
    timings = []
    for frame in frames:
        start_time = time.perf_counter()
        candidates = detector.detect_candidates(frame, candidate_threshold)
        boxes = non_max_suppression(candidates, score_threshold=SCORE_THRESHOLD, iou_threshold=IOU_THRESHOLD)
        timings.append(FrameTiming(time.perf_counter() - start_time, len(boxes)))
    return timings
