"""Compares Boxwright's results and CPU time with those that `baselines/onnx_makers.py` recorded."""

import argparse
import json
import statistics
import time
from contextlib import closing
from pathlib import Path

import numpy as np

from model.boxes import Boxes, FloatArray, box_area, clip_boxes_to_image
from model.errors import BoxwrightError
from model.images import read_image
from model.inference.config import DetectorConfig
from model.inference.detector_factory import load_detector
from model.inference.postprocessing import DetectionFilter

SCORE_THRESHOLD = 0.25
IOU_THRESHOLD = 0.45
MAX_PIXEL_ERROR = 1
MAX_SCORE_ERROR = 0.01


def compute_errors(boxes: Boxes, other: Boxes) -> FloatArray:
    """Return (N, 2) coordinate and score errors to each box's nearest box of the same class in `other`.

    Boxes that score within `MAX_SCORE_ERROR` of the threshold may be on either side of it, so are skipped.
    """
    errors = []
    for index in np.flatnonzero(boxes.scores >= SCORE_THRESHOLD + MAX_SCORE_ERROR):
        rows = other[other.class_ids == boxes.class_ids[index]]
        pixel_errors = np.abs(rows.xyxy - boxes.xyxy[index]).max(axis=1)
        score_errors = np.abs(rows.scores - boxes.scores[index])
        errors.append(min(zip(pixel_errors, score_errors, strict=True), default=(np.inf, np.inf)))
    return np.reshape(errors, (-1, 2))


def compare_model(directory: Path) -> str:
    """Return one line with the agreement and the CPU time per image."""
    with closing(load_detector(DetectorConfig(str(directory / "model.onnx")))) as detector:
        recorded = json.loads((directory / "expected.json").read_text())
        detection_filter = DetectionFilter.from_detector_info(
            detector.info, score_threshold=SCORE_THRESHOLD, iou_threshold=IOU_THRESHOLD
        )
        errors_per_image = []
        cpu_seconds = []
        for path, recorded_rows in recorded["boxes"].items():
            image = read_image(Path(path))
            start_time = time.process_time()
            actual = detection_filter.apply(detector.detect_candidates(image, SCORE_THRESHOLD))
            cpu_seconds.append(time.process_time() - start_time)
            rows = np.reshape(recorded_rows, (-1, 6))
            expected = Boxes.from_arrays(clip_boxes_to_image(rows[:, :4], image.size), rows[:, 5], rows[:, 4])
            expected = expected[box_area(expected.xyxy) > 0]
            errors_per_image += [compute_errors(expected, actual), compute_errors(actual, expected)]
    errors = np.concatenate(errors_per_image)
    mismatch_count = (errors > (MAX_PIXEL_ERROR, MAX_SCORE_ERROR)).any(axis=1).sum()
    pixel_error, score_error = errors.max(axis=0, initial=0)
    return (
        f"{mismatch_count} of {len(errors)} boxes differ, by up to {pixel_error:.3f} px "
        f"and {score_error:.4f}; CPU seconds: {statistics.median(cpu_seconds):.3f}, "
        f"maker {recorded['cpu_seconds']:.3f}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directories", type=Path, nargs="+", help="each holds a model.onnx")
    for directory in parser.parse_args().directories:
        try:
            print(f"{directory.name}: {compare_model(directory)}", flush=True)
        except BoxwrightError as error:
            print(f"{directory.name}: refused: {error}", flush=True)


if __name__ == "__main__":
    main()
