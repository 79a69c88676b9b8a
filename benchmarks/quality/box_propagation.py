"""Accuracy of box propagation, against two baselines: copying the boxes, and the detector alone.

python -m benchmarks.quality.box_propagation [--half 0]
"""

import argparse
import statistics
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from benchmarks.common.paths import (
    BCCD_DIRECTORY,
    COCO128_DIRECTORY,
    RACCOON_DIRECTORY,
    SAMPLE_VIDEO,
    TINY_WEIGHTS,
)
from model.boxes import Boxes, FloatArray, box_area, box_iou, clip_boxes_to_image
from model.class_names import match_class_ids
from model.data.dataset import Dataset
from model.data.discovery.open import open_dataset
from model.images import DecodedImage, Pixels, read_image
from model.inference.config import DetectorConfig
from model.inference.detector import Detector
from model.inference.detector_factory import load_detector
from model.inference.nms import non_max_suppression
from model.iou_thresholds import DEFAULT_NMS_IOU
from model.review.propagated_boxes import merge_propagated_boxes
from model.video import VideoReader
from model.video.tracking import track_boxes

MATCH_IOU = 0.7
SCORE_THRESHOLD = 0.25
_CAR_BOXES = {
    64: [(282, 278, 478, 432)],
    68: [(276, 218, 478, 432)],
    72: [(274, 164, 470, 432)],
    76: [(270, 118, 452, 406)],
    80: [(272, 72, 434, 332)],
    84: [(270, 34, 424, 272)],
    88: [(274, 0, 412, 212)],
    92: [(282, 0, 406, 160)],
    96: [(284, 0, 402, 116)],
    100: [(286, 0, 396, 72)],
    104: [(286, 0, 392, 38)],
    108: [],
    188: [(150, 0, 262, 88), (336, 406, 488, 432)],
    192: [(138, 0, 268, 136), (328, 342, 492, 432)],
    196: [(124, 0, 266, 194), (318, 278, 500, 432)],
    200: [(110, 2, 260, 258), (318, 216, 492, 432)],
    204: [(98, 36, 258, 326), (318, 168, 486, 432)],
    208: [(82, 88, 252, 410), (314, 120, 478, 402)],
    212: [(66, 140, 248, 432), (312, 76, 466, 336)],
    216: [(50, 204, 246, 432), (310, 34, 460, 268)],
    220: [(70, 268, 236, 432), (308, 2, 452, 216)],
    224: [(68, 342, 226, 432), (312, 0, 442, 162)],
    228: [(310, 0, 432, 114)],
    232: [(310, 0, 424, 74)],
}
"""xyxy boxes by frame index. Model-labelled, by a vision model that is not part of the program."""
_SECOND_HALF_START_FRAME = 150


class LabeledFrame(NamedTuple):
    """An image with its ground-truth boxes."""

    image: DecodedImage
    boxes: Boxes
    """In the detector's class ids."""


type FramePair = tuple[LabeledFrame, LabeledFrame]


def load_frames(dataset: Dataset, image_ids: Sequence[str], classes: Sequence[str]) -> Iterator[LabeledFrame]:
    class_ids = np.array(match_class_ids(dataset.classes, classes))
    for image_id in image_ids:
        boxes = dataset.get_labels(image_id).boxes
        yield LabeledFrame(
            read_image(dataset.get_image_path(image_id)), boxes.replace(class_ids=class_ids[boxes.class_ids])
        )


def simulate_camera(pixels: Pixels, boxes: Boxes, rng: np.random.Generator) -> LabeledFrame:
    """Add sensor noise and an exposure change, and drop the boxes that are mostly outside the frame."""
    noisy = pixels * rng.uniform(0.95, 1.05) + rng.normal(0, 3, pixels.shape)
    image = DecodedImage.from_array(noisy.clip(0, 255).astype(np.uint8))
    visible = clip_boxes_to_image(boxes.xyxy, image.size)
    return LabeledFrame(image, boxes.replace(xyxy=visible)[box_area(visible) >= 0.4 * box_area(boxes.xyxy)])


def sample_affine_transform(xyxy: FloatArray, max_shift: float, rng: np.random.Generator) -> FloatArray:
    """Return a (2, 3) matrix: up to `max_shift` pixels of translation, 10 % of scale and 3° of rotation."""
    center = ((xyxy[:2] + xyxy[2:]) / 2).tolist()
    matrix = np.array(cv2.getRotationMatrix2D(center, rng.uniform(-3, 3), rng.uniform(0.9, 1.1)), float)
    matrix[:, 2] += rng.uniform(-max_shift, max_shift, 2)
    return matrix


def transform_boxes(xyxy: FloatArray, matrix: FloatArray) -> FloatArray:
    centers = (xyxy[:, :2] + xyxy[:, 2:]) / 2 @ matrix[:, :2].T + matrix[:, 2]
    half_sizes = (xyxy[:, 2:] - xyxy[:, :2]) / 2 * np.linalg.norm(matrix[0, :2])
    return np.hstack([centers - half_sizes, centers + half_sizes])


def generate_camera_motion(frames: Sequence[LabeledFrame], max_shift_fraction: float) -> Iterator[FramePair]:
    """Pair each frame with a randomly warped copy of itself."""
    rng = np.random.default_rng(0)
    for image, boxes in frames:
        matrix = sample_affine_transform(
            np.array([0, 0, *image.size], float), max_shift_fraction * max(image.size), rng
        )
        pixels = np.asarray(cv2.warpAffine(image.pixels, matrix, image.size), np.uint8)
        yield (
            LabeledFrame(image, boxes),
            simulate_camera(pixels, boxes.replace(xyxy=transform_boxes(boxes.xyxy, matrix)), rng),
        )


def generate_object_motion(frames: Sequence[LabeledFrame], max_shift_fraction: float) -> Iterator[FramePair]:
    """Paste an elliptical cutout of each image's largest box onto the next, and move it. 20 % vanish."""
    rng = np.random.default_rng(0)
    for index, (source, background) in enumerate(pairwise(frame for frame in frames if len(frame.boxes))):
        box = source.boxes[[int(box_area(source.boxes.xyxy).argmax())]]
        size = background.image.size
        left, top, right, bottom = box.xyxy[0].tolist()
        center = ((left + right) / 2, (top + bottom) / 2)
        box_size = (right - left, bottom - top)
        ellipse_mask = cv2.ellipse(
            np.zeros(source.image.pixels.shape, np.uint8), (center, box_size, 0), (1, 1, 1), -1
        )
        scale = rng.uniform(0.15, 0.4) * min(size) / max(box_size)
        placement = np.column_stack(
            [np.eye(2) * scale, rng.uniform(0.2, 0.8, 2) * size - np.multiply(center, scale)]
        )
        motion = sample_affine_transform(
            transform_boxes(box.xyxy, placement)[0], max_shift_fraction * max(size), rng
        )
        pair: list[LabeledFrame] = []
        for matrix in (placement, motion @ np.vstack([placement, (0, 0, 1)])):
            is_present = not (pair and index % 5 == 0)
            mask, patch = (
                cv2.warpAffine(layer, matrix, size) for layer in (ellipse_mask, source.image.pixels)
            )
            pixels = np.where(mask * is_present, patch, background.image.pixels)
            placed_box = box.replace(xyxy=transform_boxes(box.xyxy, matrix))[: int(is_present)]
            pair.append(simulate_camera(pixels, placed_box, rng))
        yield pair[0], pair[1]


def load_car_pairs(gap: int, half: int, classes: Sequence[str]) -> Iterator[FramePair]:
    """Return the pairs of labeled frames of the car video that are `gap` frames apart."""
    with VideoReader(SAMPLE_VIDEO) as reader:
        frames = {
            index: LabeledFrame(
                DecodedImage.from_array(pixels), Boxes.from_arrays(_CAR_BOXES[index], classes.index("car"))
            )
            for index, pixels in enumerate(reader)
            if index in _CAR_BOXES and (index > _SECOND_HALF_START_FRAME) == half
        }
    return (
        (frame, frames[index + gap])
        for index, frame in frames.items()
        if index + gap in frames and len(frame.boxes)
    )


def count_true_positives(proposals: Boxes, ground_truth: Boxes) -> int:
    is_match = box_iou(proposals.xyxy, ground_truth.xyxy) >= MATCH_IOU
    is_match &= proposals.class_ids[:, None] == ground_truth.class_ids
    return int(min(is_match.any(axis=0).sum(), is_match.any(axis=1).sum()))


def compare_methods(title: str, pairs: Iterator[FramePair], detector: Detector | None) -> None:
    """Print each method's true and false positives, and the median tracking time."""
    true_positives = Counter[str]()
    proposal_counts = Counter[str]()
    object_count = 0
    durations = []
    for before, after in pairs:
        start = time.perf_counter()
        propagated = track_boxes(before.image, after.image, before.boxes)
        durations.append(time.perf_counter() - start)
        methods = {"copied": before.boxes, "propagated": propagated}
        if detector:
            detections = non_max_suppression(
                detector.detect_candidates(after.image, SCORE_THRESHOLD),
                score_threshold=SCORE_THRESHOLD,
                iou_threshold=DEFAULT_NMS_IOU,
            )
            methods |= {"detector": detections, "both": merge_propagated_boxes(propagated, detections)}
        object_count += len(after.boxes)
        for name, proposals in methods.items():
            true_positives[name] += count_true_positives(proposals, after.boxes)
            proposal_counts[name] += len(proposals)
    cells = (
        f"{name} {true_positives[name]} TP, {proposal_counts[name] - true_positives[name]} FP"
        for name in proposal_counts
    )
    print(
        f"{title} ({object_count} objects, {statistics.median(durations) * 1000:.0f} ms):",
        "; ".join(cells),
        flush=True,
    )


def measure_unrelated_images(directory: Path, half: int) -> None:
    """Print how many boxes are propagated between unrelated images resized to one size. Ideally none."""
    dataset = open_dataset(directory)
    image_ids = dataset.images[half::2][:64]
    size = (640, 480)
    box_count = 0
    propagated_count = 0
    frames = [
        DecodedImage.from_array(
            np.asarray(cv2.resize(read_image(dataset.get_image_path(image_id)).pixels, size), np.uint8)
        )
        for image_id in image_ids
    ]
    for image_id, (before, after) in zip(image_ids, pairwise(frames), strict=False):
        labels = dataset.get_labels(image_id)
        boxes = labels.boxes.replace(xyxy=labels.boxes.xyxy * np.tile(np.divide(size, labels.size), 2))
        box_count += len(boxes)
        propagated_count += len(track_boxes(before, after, boxes))
    print(f"Unrelated, {directory.name}: {propagated_count} of {box_count} boxes propagated", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--half", type=int, choices=(0, 1), default=1, help="the thresholds were tuned on half 0"
    )
    half = parser.parse_args().half
    cv2.setNumThreads(1)
    dataset = open_dataset(COCO128_DIRECTORY)
    with closing(load_detector(DetectorConfig(str(TINY_WEIGHTS)))) as detector:
        classes = detector.info.classes
        frames = list(load_frames(dataset, dataset.images[half::2], classes))
        for max_shift_fraction in (0.03, 0.12):
            compare_methods(
                f"Camera moves up to {max_shift_fraction:.0%}",
                generate_camera_motion(frames, max_shift_fraction),
                detector,
            )
            # The background's objects are unlabeled, so a detector cannot be scored.
            compare_methods(
                f"Object moves up to {max_shift_fraction:.0%}",
                generate_object_motion(frames, max_shift_fraction),
                None,
            )
        for gap in (4, 8, 12):
            compare_methods(f"Cars, {gap} frames on", load_car_pairs(gap, half, classes), detector)
    for directory in (COCO128_DIRECTORY, BCCD_DIRECTORY, RACCOON_DIRECTORY):
        measure_unrelated_images(directory, half)


if __name__ == "__main__":
    main()
