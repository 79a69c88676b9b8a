"""Minimal label files that each describe `BOX` in a 100 × 50 image."""

from model.data.discovery.open import open_dataset

YOLO_ROW = "0 0.2 0.4 0.2 0.4\n"
BOX = [10, 10, 30, 30]
MOVED_BOXES = [[12, 10, 32, 30]]
"""The result of `move_first_box` with its default offset."""
TIMEOUT_SECONDS = 120
"""The timeout for a save, which normally finishes much sooner."""


def make_voc_xml(name="cat", size=(100, 50), prologue=""):
    coordinates_xml = "<xmin>11</xmin><ymin>11</ymin><xmax>30</xmax><ymax>30</ymax>"
    size_xml = f"<size><width>{size[0]}</width><height>{size[1]}</height></size>"
    object_xml = f"<object><name>{name}</name><bndbox>{coordinates_xml}</bndbox></object>"
    return f"{prologue}<annotation>{size_xml}{object_xml}</annotation>"


def make_labelme_json(name="cat"):
    return {"shapes": [{"label": name, "points": [BOX[:2], BOX[2:]], "shape_type": "rectangle"}]}


def make_coco_json(*names, categories=("cat",)):
    return {
        "images": [{"id": coco_id, "file_name": name} for coco_id, name in enumerate(names, 1)],
        "annotations": [
            {"id": coco_id, "image_id": coco_id, "category_id": 1, "bbox": [10, 10, 20, 20]}
            for coco_id, _ in enumerate(names, 1)
        ],
        "categories": [{"id": coco_id, "name": name} for coco_id, name in enumerate(categories, 1)],
    }


SINGLE_IMAGE_DATASETS = {
    "yolo": {"a.jpg": None, "a.txt": YOLO_ROW, "classes.txt": "cat\n"},
    "voc": {"a.jpg": None, "a.xml": make_voc_xml()},
    "labelme": {"a.jpg": None, "a.json": make_labelme_json()},
    "coco": {"a.jpg": None, "all.json": make_coco_json("a.jpg")},
}
LABEL_FILES = {"yolo": "a.txt", "voc": "a.xml", "labelme": "a.json", "coco": "all.json"}


def move_first_box(dataset, editor, offset=(2, 0, 2, 0), image_id="a.jpg"):
    """Add `offset` to the xyxy of the image's first box."""
    boxes = dataset.get_labels(image_id).boxes
    xyxy = boxes.xyxy.copy()
    xyxy[0] += offset
    return editor.set_boxes(image_id, boxes.replace(xyxy=xyxy), "Nudge")


def get_xyxy(dataset, image_id="a.jpg"):
    return dataset.get_labels(image_id).boxes.xyxy.round(2).tolist()


def open_indexed(path):
    dataset = open_dataset(path)
    dataset.build_index()
    return dataset


def format_problems(dataset):
    return " ".join(f"{problem.file}: {problem.message}" for problem in dataset.get_problems())
