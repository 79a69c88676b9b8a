"""Locations of the checkout, and of the real models and datasets beside it."""

from pathlib import Path

REPOSITORY_ROOT = Path(__file__).resolve().parents[2]
BASELINES_DIRECTORY = REPOSITORY_ROOT / "benchmarks/baselines"

SHARED_DIRECTORY = REPOSITORY_ROOT.parent / "shared"
TINY_WEIGHTS = SHARED_DIRECTORY / "models/yolov3-tiny.weights"
COCO128_DIRECTORY = SHARED_DIRECTORY / "data/coco128"
COCO128_IMAGE_DIRECTORY = COCO128_DIRECTORY / "images/val"
BCCD_DIRECTORY = SHARED_DIRECTORY / "data/bccd"
RACCOON_DIRECTORY = SHARED_DIRECTORY / "data/raccoon"
SAMPLE_VIDEO = SHARED_DIRECTORY / "data/video/car-detection.mp4"
