"""Rebuild the INT8 calibrations in resources/: python -m scripts.int8_calibrations VOC COCO TINY_WEIGHTS.

Both are calibrated on VOC's train split. The starter is checked on VOC's val split, and YOLOv3-tiny on COCO.
"""

import argparse
from pathlib import Path

import numpy as np

from model.class_names import match_class_ids
from model.data.dataset import Dataset
from model.data.discovery.open import open_dataset
from model.evaluation.int8_check import calibrate_and_check
from model.inference.catalog import CATALOG
from model.inference.config import DetectorConfig
from model.inference.loading import load_model
from model.inference.quantization.policy import get_bundled_calibration_path
from model.network.checkpoint import add_calibration, write_calibration_file
from model.network.int8_calibration import Int8Calibration
from model.network.model import Model
from model.sequences import sample_evenly
from model.training.data.sample import TrainingSample

_CALIBRATION_IMAGE_COUNT = 64


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("voc", type=Path)
    parser.add_argument("coco", type=Path, help="a dataset with COCO's classes and a val split")
    parser.add_argument("tiny_weights", type=Path)
    arguments = parser.parse_args()
    voc = open_dataset(arguments.voc)
    image_ids = sample_evenly(_list_split(voc, "train"), _CALIBRATION_IMAGE_COUNT)
    paths = [voc.get_image_path(image_id) for image_id in image_ids]
    add_calibration(CATALOG["starter"].path, _calibrate_model(load_model(DetectorConfig()), paths, voc))
    tiny = load_model(DetectorConfig(str(arguments.tiny_weights)))
    calibration = _calibrate_model(tiny, paths, open_dataset(arguments.coco))
    write_calibration_file(get_bundled_calibration_path("yolov3-tiny"), calibration, tiny.layers)


def _list_split(dataset: Dataset, split: str) -> list[str]:
    return [image_id for image_id in dataset.images if dataset.get_split(image_id) == split]


def _calibrate_model(model: Model, paths: list[Path], dataset: Dataset) -> Int8Calibration:
    """Calibrate on `paths`, check on the val split of `dataset`, and print the result."""
    class_ids = np.array(match_class_ids(dataset.classes, model.classes))
    samples = []
    for image_id in _list_split(dataset, "val"):
        labels = dataset.get_labels(image_id)
        boxes = labels.boxes[class_ids[labels.boxes.class_ids] >= 0]
        boxes = boxes.replace(class_ids=class_ids[boxes.class_ids])
        samples.append(TrainingSample(image_id, dataset.get_image_path(image_id), labels.size, boxes))
    calibration = calibrate_and_check(model, paths, samples)
    if calibration is None:
        raise SystemExit(f"{dataset.root}: no image could be read")
    print(model.name, calibration.check)
    return calibration


if __name__ == "__main__":
    main()
