"""Measures the accuracy cost of reduced precision: mAP on 128 COCO images, scored by pycocotools.

python -m benchmarks.inference.precision
"""

from contextlib import closing

from benchmarks.common.paths import COCO128_DIRECTORY, SHARED_DIRECTORY
from model.errors import BoxwrightError
from model.images import find_images
from model.inference.config import DetectorConfig
from model.inference.detector_factory import load_detector
from model.inference.quantization.calibration_data import CalibrationData
from tests.support.coco_reference import compute_coco_map

_CALIBRATION_SET_COUNT = 5
"""The int8 score depends on the calibration images, so it is measured with several disjoint sets."""


def main() -> None:
    calibration_directory = SHARED_DIRECTORY / "data/voc2007-320"
    image_ids = find_images(calibration_directory)
    variants = [("fp32", CalibrationData()), ("auto", CalibrationData())]
    variants += [
        (
            "int8",
            CalibrationData.from_images(calibration_directory, image_ids[offset::_CALIBRATION_SET_COUNT]),
        )
        for offset in range(_CALIBRATION_SET_COUNT)
    ]
    for name in ("yolov3-tiny", "yolo-fastest-1.1-xl"):
        weights_path = SHARED_DIRECTORY / f"models/{name}.weights"
        for precision, calibration_data in variants:
            config = DetectorConfig(
                str(weights_path),
                precision=precision,
                calibration_data=calibration_data,
                force_calibration=bool(calibration_data.files),
            )
            try:
                with closing(load_detector(config)) as detector:
                    map50, map50_95 = compute_coco_map(detector, COCO128_DIRECTORY)
                print(f"{name:22}{detector.info.precision}  mAP50 {map50:.2f}  mAP50:95 {map50_95:.2f}")
            except BoxwrightError as error:
                print(error)


if __name__ == "__main__":
    main()
