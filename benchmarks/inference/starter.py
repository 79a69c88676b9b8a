"""Measures the starter model's latency against YOLOv3-tiny's, each at its default input size.

python -m benchmarks.inference.starter
"""

import statistics

from benchmarks.common.paths import TINY_WEIGHTS
from benchmarks.inference.frame_timing import (
    WARM_UP_PASS_COUNT,
    FrameTiming,
    load_frames,
    measure_detector_pass,
)
from model.inference.config import DetectorConfig
from model.inference.detector_factory import load_detector

_ROUND_COUNT = 20


def main() -> None:
    frames = load_frames()
    detectors = [load_detector(DetectorConfig(source)) for source in ("starter", str(TINY_WEIGHTS))]
    for detector in detectors:
        measure_detector_pass(detector, frames * WARM_UP_PASS_COUNT)
    timings_per_detector: list[list[FrameTiming]] = [[] for _ in detectors]
    for _ in range(_ROUND_COUNT):
        for detector, timings in zip(detectors, timings_per_detector, strict=True):
            timings += measure_detector_pass(detector, frames)
    for detector, timings in zip(detectors, timings_per_detector, strict=True):
        median_ms = 1000 * statistics.median(timing.seconds for timing in timings)
        info = detector.info
        print(f"{info.name} at {info.input_description}, {info.precision}: {median_ms:.2f} ms")


if __name__ == "__main__":
    main()
