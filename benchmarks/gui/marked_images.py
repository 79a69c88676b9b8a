"""Writes the latency benchmark's datasets. A colored band at the top identifies each image on screen."""

import json
from pathlib import Path

import numpy as np
from PIL import Image

from model.network.architectures import COCO_CLASSES

BAND_COLORS = ((255, 0, 255), (0, 255, 0), (0, 255, 255), (255, 255, 0))
"""Image `index` has the color `index % 4`."""
DRAG_BOX = (0.45, 0.45, 0.55, 0.55)
"""The normalized xyxy of a box that no other box overlaps, so that it can be dragged."""

_CLASSES = ("cell", "dot", "speck", *COCO_CLASSES)
"""The window hides predictions of classes that the dataset lacks."""
_BAND_HEIGHT_FRACTION = 0.08
_SMALL_IMAGE_COUNT = 40
_SMALL_SIZE = (640, 480)
_LARGE_SIZE = (6000, 4000)
_CROWDED_SIZE = (2000, 1500)


def write_datasets(photo_directory: Path, root: Path) -> None:
    """Write the datasets `small`, `many`, `large`, `crowded-yolo` and `crowded-labelme` under `root`."""
    photos = sorted(photo_directory.glob("*.jpg"))
    rng = np.random.default_rng(0)
    for name in ("small", "many", "large", "crowded-yolo", "crowded-labelme"):
        (root / name).mkdir(parents=True)
        (root / name / "classes.txt").write_text("\n".join(_CLASSES))
    for index, photo in enumerate(photos[:_SMALL_IMAGE_COUNT]):
        _write_marked_image(photo, _SMALL_SIZE, index, root / "small", rng)
    for index in range(100_000):
        path = _link_small_image(root, "many", index)
        path.with_suffix(".txt").write_text(_format_yolo(_sample_boxes(8, rng)))
    for index, photo in enumerate(photos[:24]):
        _write_marked_image(photo, _LARGE_SIZE, index, root / "large", rng)
    for index, photo in enumerate(photos[:12]):
        xyxy = np.vstack([DRAG_BOX, _sample_boxes(1999, rng)]) if index % 2 else np.array([DRAG_BOX])
        yolo_path = _write_marked_image(photo, _CROWDED_SIZE, index, root / "crowded-yolo", rng)
        yolo_path.with_suffix(".txt").write_text(_format_yolo(xyxy))
        labelme_path = root / "crowded-labelme" / yolo_path.name
        labelme_path.hardlink_to(yolo_path)
        labelme_path.with_suffix(".json").write_text(_format_labelme(labelme_path.name, xyxy))


def write_coco_dataset(root: Path, dataset_name: str, image_count: int) -> None:
    """Write one COCO file with 8 boxes per image, and hard links to the images of the `small` dataset."""
    (root / dataset_name).mkdir()
    width, height = _SMALL_SIZE
    file_names = [_link_small_image(root, dataset_name, index).name for index in range(image_count)]
    images = [
        {"id": index, "file_name": file_name, "width": width, "height": height}
        for index, file_name in enumerate(file_names)
    ]
    random_xyxy = _sample_boxes(7 * image_count, np.random.default_rng(0))
    xyxy = np.vstack([[DRAG_BOX] * image_count, random_xyxy]) * (_SMALL_SIZE * 2)
    xywh = np.hstack([xyxy[:, :2], xyxy[:, 2:] - xyxy[:, :2]])
    annotations = [
        {
            "id": index + 1,
            "image_id": index % image_count,
            "category_id": 1,
            "bbox": bbox,
            "area": 1,
            "iscrowd": 0,
        }
        for index, bbox in enumerate(xywh.round(2).tolist())
    ]
    document = {"images": images, "annotations": annotations, "categories": [{"id": 1, "name": "cell"}]}
    (root / dataset_name / "instances.json").write_text(json.dumps(document))


def _link_small_image(root: Path, dataset_name: str, index: int) -> Path:
    path = root / dataset_name / f"{index:06}.jpg"
    path.hardlink_to(root / "small" / f"{index % _SMALL_IMAGE_COUNT:06}.jpg")
    return path


def _write_marked_image(
    photo: Path, size: tuple[int, int], index: int, directory: Path, rng: np.random.Generator
) -> Path:
    width, height = size
    pixels = np.asarray(Image.open(photo).convert("RGB").resize(size), np.int16)
    # Without sensor noise, an upscaled photo would decode unrealistically fast.
    pixels = (pixels + rng.integers(-6, 7, (height, width, 1), np.int16)).clip(0, 255)
    pixels[: round(height * _BAND_HEIGHT_FRACTION)] = BAND_COLORS[index % len(BAND_COLORS)]
    path = directory / f"{index:06}.jpg"
    Image.fromarray(pixels.astype(np.uint8)).save(path, quality=92)
    return path


def _sample_boxes(box_count: int, rng: np.random.Generator) -> np.ndarray:
    """Return (box_count, 4) normalized xyxy boxes that avoid the band and `DRAG_BOX`."""
    top_left = rng.uniform((0.01, 0.16), 0.94, (4 * box_count, 2))
    top_left = top_left[(np.abs(top_left - 0.48) > 0.14).any(axis=1)][:box_count]
    return np.hstack([top_left, top_left + rng.uniform(0.012, 0.045, top_left.shape)])


def _format_yolo(xyxy: np.ndarray) -> str:
    return "".join(
        f"{index % 3} {(x1 + x2) / 2:.6f} {(y1 + y2) / 2:.6f} {x2 - x1:.6f} {y2 - y1:.6f}\n"
        for index, (x1, y1, x2, y2) in enumerate(xyxy.tolist())
    )


def _format_labelme(file_name: str, xyxy: np.ndarray) -> str:
    shapes = [
        {"label": "cell", "shape_type": "rectangle", "points": points, "flags": {}, "group_id": None}
        for points in (xyxy.reshape(-1, 2, 2) * _CROWDED_SIZE).tolist()
    ]
    width, height = _CROWDED_SIZE
    return json.dumps(
        {
            "version": "5.0.0",
            "flags": {},
            "imageData": None,
            "imageWidth": width,
            "imageHeight": height,
            "imagePath": file_name,
            "shapes": shapes,
        }
    )
