"""Writes the monkey's inputs: toy models, predictions, a video, and a small dataset in each label format."""

import json
import shutil
from pathlib import Path

import cv2

from model.data.convert import convert_dataset
from model.data.discovery.open import open_dataset
from model.data.formats.registry import LABEL_FORMATS
from model.export import export_model
from model.inference.config import DetectorConfig
from model.training.data.snapshot import create_snapshot
from model.training.options import TrainingOptions
from model.training.train import train
from tests.support.toy_factories import create_toy_dataset, create_toy_model

ARCHIVE_NAME = "zipped.zip"
"""In `datasets/`."""

_IMAGE_COUNTS_BY_SPLIT = {"train": 20, "val": 8}
_UNLABELED_STEMS = ("shape2", "shape7", "shape11", "shape12")


def write_input_files(directory: Path) -> None:
    """Write `models/`, `predictions/`, `datasets/` and `clip.mp4` in `directory`."""
    source = create_toy_dataset(
        directory / "shapes", classes=("red", "blue", "green"), splits=_IMAGE_COUNTS_BY_SPLIT
    )
    base_config = DetectorConfig(str(create_toy_model(directory / "models")), device="cpu", precision="fp32")
    options = TrainingOptions(directory / "models/trained.safetensors", base_config, epochs=40)
    train(create_snapshot(open_dataset(source)), options)
    export_model(DetectorConfig(str(options.output_path)), "onnx", directory / "models/exported.onnx")
    _write_predictions(source, directory / "predictions")

    for stem in _UNLABELED_STEMS:
        (source / f"labels/train/{stem}.txt").unlink()
    # A train/val leak, duplicate boxes and a background image, for the Review panel to report.
    shutil.copyfile(source / "images/train/shape0.png", source / "images/val/shape0.png")
    (source / "labels/val/shape0.txt").write_text((source / "labels/train/shape0.txt").read_text() * 2)
    (source / "labels/train/shape5.txt").write_text("")
    for format_name in LABEL_FORMATS:
        convert_dataset(open_dataset(source), format_name, directory / "datasets" / format_name)
    shutil.make_archive(
        str(directory / "datasets" / Path(ARCHIVE_NAME).stem), "zip", directory / "datasets/coco"
    )

    writer = cv2.VideoWriter(str(directory / "clip.mp4"), cv2.VideoWriter.fourcc(*"mp4v"), 10, (128, 96))
    for path in sorted(source.glob("images/*/*.png")):
        writer.write(cv2.imread(str(path)))  # type: ignore[arg-type]
    writer.release()


def _write_predictions(source: Path, directory: Path) -> None:
    """Write the labels of `source`, shifted by two pixels, as a COCO results file."""
    dataset = open_dataset(source)
    entries = []
    for image_id in dataset.images:
        boxes = dataset.get_labels(image_id).boxes
        for class_id, (left, top, right, bottom) in zip(boxes.class_ids, boxes.xyxy.tolist(), strict=True):
            xywh = [left + 2, top, right - left, bottom - top]
            entries.append(
                {"image_id": image_id, "category_id": dataset.classes[class_id], "bbox": xywh, "score": 0.8}
            )
    directory.mkdir()
    (directory / "results.json").write_text(json.dumps(entries))
