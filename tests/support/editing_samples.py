"""Datasets and helpers for tests that edit classes or auto-label."""

from model.boxes import Boxes
from model.errors import ignore_progress
from model.review.auto_label import AutoLabelOptions, apply_auto_labels, find_auto_label_candidates
from tests.support.fake_detector import FakeDetector
from tests.support.label_samples import BOX, YOLO_ROW, make_coco_json, make_labelme_json, make_voc_xml

DOG_XYXY = [50, 10, 70, 40]
ALL_CLASS_IDS = range(3)

_BIRD_XYXY = [75, 5, 95, 25]
_CLASSES = ("cat", "dog", "bird")
_IMAGES = {"a.jpg": None, "b.jpg": None}
_CLASS_LIST = {"classes.txt": "\n".join(_CLASSES)}
_COCO_JSON = make_coco_json("b.jpg", "a.jpg", categories=_CLASSES)
_COCO_JSON["annotations"][1]["category_id"] = 3

TWO_IMAGE_DATASETS = {
    "yolo": _IMAGES | _CLASS_LIST | {"a.txt": "2" + YOLO_ROW[1:], "b.txt": YOLO_ROW},
    "voc": _IMAGES | _CLASS_LIST | {"a.xml": make_voc_xml("bird"), "b.xml": make_voc_xml()},
    "labelme": _IMAGES | _CLASS_LIST | {"a.json": make_labelme_json("bird"), "b.json": make_labelme_json()},
    "coco": _IMAGES | {"all.json": _COCO_JSON},
}
"""By format: the classes cat, dog and bird, with a bird in a.jpg and a cat in b.jpg."""


def get_class_names(dataset, image_id="a.jpg"):
    """Return the class name of each box of an image."""
    class_ids = dataset.get_labels(image_id).boxes.class_ids
    return [dataset.classes[class_id] for class_id in class_ids]


def create_detector():
    """Return a detector that predicts a cat, a box that is both dog and cat, and a low-scoring bird."""
    boxes = Boxes.from_arrays([BOX, DOG_XYXY, DOG_XYXY, _BIRD_XYXY], [0, 1, 0, 2], [0.9, 0.8, 0.6, 0.3])
    return FakeDetector(("Cat", "dog", "bird"), boxes, name="cat-dog-bird")


def auto_label_all(dataset, editor, options=None, progress=ignore_progress):
    """Auto-label every image with `create_detector`, by default in all classes at a threshold of 0.5."""
    candidates = find_auto_label_candidates(dataset, dataset.images, create_detector())
    options = options or AutoLabelOptions(0.5, ALL_CLASS_IDS)
    return apply_auto_labels(dataset, editor, candidates, options, progress)
