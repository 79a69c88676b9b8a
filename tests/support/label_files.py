"""An independent reader for the label files of the 128 × 96 toy datasets. It uses no Boxwright code."""

import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree

import yaml

type Label = tuple[str, float, float, float, float]
"""A class name, then left, top, right and bottom in pixels."""
type _LabelsWithImageIds = Iterator[tuple[str, Label]]

_IMAGE_WIDTH = 128
_IMAGE_HEIGHT = 96


def read_labels(root: Path) -> dict[str, list[Label]]:
    """Return the labels of each image that has any, keyed by the image's relative path."""
    readers_by_marker = {
        "data.yaml": _read_yolo,
        "JPEGImages": _read_voc,
        "annotations": _read_coco,
        "annotations.xml": _read_cvat,
    }
    matching_readers = (reader for marker, reader in readers_by_marker.items() if (root / marker).exists())
    labels = defaultdict(list)
    for image_id, label in next(matching_readers, _read_labelme)(root):
        labels[image_id].append(label)
    return dict(labels)


def _list_images(root: Path) -> list[Path]:
    return [path.relative_to(root) for path in root.rglob("*") if path.suffix in (".png", ".jpg")]


def _read_yolo(root: Path) -> _LabelsWithImageIds:
    class_names = yaml.load((root / "data.yaml").read_text("utf-8"), yaml.BaseLoader)["names"]
    for image_path in _list_images(root):
        label_path = root.joinpath("labels", *image_path.parts[1:]).with_suffix(".txt")
        if not label_path.exists():
            continue
        for class_id, *coordinates in map(str.split, label_path.read_text().splitlines()):
            center_x, center_y, width, height = map(float, coordinates)
            left = (center_x - width / 2) * _IMAGE_WIDTH
            top = (center_y - height / 2) * _IMAGE_HEIGHT
            name = class_names[class_id if isinstance(class_names, dict) else int(class_id)]
            label = (name, left, top, left + width * _IMAGE_WIDTH, top + height * _IMAGE_HEIGHT)
            yield image_path.as_posix(), label


def _read_voc(root: Path) -> _LabelsWithImageIds:
    for image_path in _list_images(root):
        label_path = root / "Annotations" / f"{image_path.stem}.xml"
        if not label_path.exists():
            continue
        for element in ElementTree.parse(label_path).findall("object"):
            left, top, right, bottom = (
                float(element.findtext(f"bndbox/{tag}", "")) for tag in ("xmin", "ymin", "xmax", "ymax")
            )
            # VOC coordinates are 1-based and inclusive.
            yield image_path.as_posix(), (element.findtext("name", ""), left - 1, top - 1, right, bottom)


def _read_coco(root: Path) -> _LabelsWithImageIds:
    for label_path in root.glob("annotations/*.json"):
        document = json.loads(label_path.read_bytes())
        split = label_path.stem.partition("_")[2].removeprefix("default")
        class_names = {category["id"]: category["name"] for category in document["categories"]}
        file_names = {image["id"]: image["file_name"] for image in document["images"]}
        for annotation in document["annotations"]:
            left, top, width, height = annotation["bbox"]
            image_id = file_names[annotation["image_id"]]
            if not (root / image_id).exists():
                image_id = Path("images", split, image_id).as_posix()
            yield image_id, (class_names[annotation["category_id"]], left, top, left + width, top + height)


def _read_labelme(root: Path) -> _LabelsWithImageIds:
    for image_path in _list_images(root):
        label_path = (root / image_path).with_suffix(".json")
        if not label_path.exists():
            continue
        for shape in json.loads(label_path.read_bytes())["shapes"]:
            (left, top), (right, bottom) = shape["points"]
            yield image_path.as_posix(), (shape["label"], left, top, right, bottom)


def _read_cvat(root: Path) -> _LabelsWithImageIds:
    for image in ElementTree.parse(root / "annotations.xml").iter("image"):
        image_id = image.attrib["name"]
        if not (root / image_id).exists():
            image_id = Path("images", image.get("subset", ""), image_id).as_posix()
        for box in image.iter("box"):
            left, top, right, bottom = (float(box.attrib[name]) for name in ("xtl", "ytl", "xbr", "ybr"))
            yield image_id, (box.attrib["label"], left, top, right, bottom)
