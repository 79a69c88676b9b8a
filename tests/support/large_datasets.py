"""Writes YOLO and COCO datasets of any size, with seeded random boxes on blank images."""

import json
from pathlib import Path
from random import Random

import numpy as np
from PIL import Image

_IMAGE_SIZE = (640, 480)
_XYWH_RANGES = ((5, 400), (5, 300), (8, 200), (8, 150))
# Below the limit that file systems put on hard links to one file.
_MAX_LINKS_PER_FILE = 20_000


def write_yolo_dataset(root: Path, image_count: int, boxes_per_image: int, class_count: int = 80) -> None:
    """Write a dataset with a `train` split and a data.yaml."""
    rng = Random(0)
    file_names = _write_blank_images(root / "images/train", image_count)
    label_directory = root / "labels/train"
    label_directory.mkdir(parents=True)
    for file_name in file_names:
        rows = []
        for _ in range(boxes_per_image):
            left, top, width, height = _sample_xywh(rng)
            cxcywh = np.divide([left + width / 2, top + height / 2, width, height], _IMAGE_SIZE * 2)
            coordinates = " ".join(f"{value:.6f}" for value in cxcywh)
            rows.append(f"{rng.randrange(class_count)} {coordinates}\n")
        (label_directory / file_name).with_suffix(".txt").write_text("".join(rows))
    class_names = _create_class_names(class_count)
    (root / "data.yaml").write_text(f"train: images/train\nnames: {json.dumps(class_names)}\n")


def write_coco_dataset(root: Path, image_count: int, boxes_per_image: int, class_count: int = 80) -> None:
    """Write `train/` and `instances_train.json`."""
    rng = Random(0)
    width, height = _IMAGE_SIZE
    images = [
        {"id": image_id, "file_name": file_name, "width": width, "height": height}
        for image_id, file_name in enumerate(_write_blank_images(root / "train", image_count), 1)
    ]
    annotations = [
        {
            "id": index + 1,
            # An image's annotations are not contiguous, as in the official COCO files.
            "image_id": index % image_count + 1,
            "category_id": rng.randrange(class_count) + 1,
            "bbox": (xywh := _sample_xywh(rng)),
            "area": round(xywh[2] * xywh[3], 2),
            "iscrowd": 0,
        }
        for index in range(image_count * boxes_per_image)
    ]
    categories = [
        {"id": category_id, "name": name}
        for category_id, name in enumerate(_create_class_names(class_count), 1)
    ]
    document = {"images": images, "annotations": annotations, "categories": categories}
    (root / "instances_train.json").write_text(json.dumps(document))


def _create_class_names(class_count: int) -> list[str]:
    return [f"class {class_id}" for class_id in range(class_count)]


def _write_blank_images(directory: Path, image_count: int) -> list[str]:
    """Write hard links to a blank image, which suffice for reading headers, and return their names."""
    directory.mkdir(parents=True)
    file_names = [f"{index:012}.png" for index in range(image_count)]
    for index, file_name in enumerate(file_names):
        if link_offset := index % _MAX_LINKS_PER_FILE:
            (directory / file_name).hardlink_to(directory / file_names[index - link_offset])
        else:
            Image.new("1", _IMAGE_SIZE).save(directory / file_name)
    return file_names


def _sample_xywh(rng: Random) -> list[float]:
    """Return the left, top, width and height, in pixels, of a box inside the image."""
    return [round(rng.uniform(low, high), 2) for low, high in _XYWH_RANGES]
