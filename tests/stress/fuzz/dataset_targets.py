"""Fuzz targets for label files, dataset configs, prediction files and settings."""

import json
import os
from contextlib import suppress
from functools import partial
from pathlib import Path

import msgspec
import numpy as np
from PIL import Image

from app.settings import Settings
from model.boxes import CROWD, DIFFICULT, Boxes
from model.data.convert import convert_dataset
from model.data.dataset import Dataset
from model.data.discovery.open import open_dataset
from model.data.editing.editor import DatasetEditor
from model.data.formats.registry import LABEL_FORMATS
from model.errors import BoxwrightError
from model.evaluation.metrics import compute_metrics
from model.evaluation.prediction_files.reading import PredictionFile
from tests.stress.fuzz.text_mutations import Mutation, mutate_json, mutate_text, mutate_xml
from tests.stress.fuzz.trial import FuzzTarget, assert_not_rejected

_IMAGE_PATHS = ("images/train/one.png", "images/val/two.png")
_YOLO_ROWS = "0 0.5 0.5 0.25 0.25\n1 0.1 0.1 0.4 0.1 0.3 0.6\n1 0.3 0.3 0.2 0.2 0.9 # a comment\n"
_YOLO_LABEL_FILES = {"labels/train/one.txt": _YOLO_ROWS, "labels/val/two.txt": "1 0.5 0.5 0.5 0.5\n"}
_DATA_YAML = "path: ../dataset\ntrain: images/train\nval: [images/val]\nnc: 2\nnames:\n  0: cat\n  1: 'dog'\n"
_YOLO_FILES = _YOLO_LABEL_FILES | {"data.yaml": _DATA_YAML}
_YOLO_PREDICTIONS = "0 0.5 0.5 0.25 0.25 0.9\n1 0.3 0.3 0.2 0.2 0.4\n"
_DARKNET_FILES = {
    "obj.data": "classes = 2\ntrain = data/train.txt\nvalid = data/valid.txt\nnames = data/obj.names\n",
    "obj.names": "cat\ndog\n",
    "train.txt": "data/images/train/one.png\n",
    "valid.txt": "C:\\data\\images\\val\\two.png\n",
}
_VOC_OBJECT_TEMPLATE = (
    "<object>\n<name>{}</name>\n<difficult>0</difficult>\n"
    "<bndbox><xmin>5</xmin><ymin>6</ymin><xmax>30</xmax><ymax>40.5</ymax></bndbox>\n</object>\n"
)
_VOC_FILES = {
    "Annotations/one.xml": '<?xml version="1.0" encoding="utf-8"?>\n<annotation>\n'
    f"<size><width>64</width><height>48</height></size>\n{_VOC_OBJECT_TEMPLATE.format('cat')}{_VOC_OBJECT_TEMPLATE.format('dog')}"
    "</annotation>\n",
    "labelmap.txt": "# label:colour\nbackground:0,0,0::\ncat:1,2,3::\ndog:4,5,6::\n",
    "ImageSets/Main/train.txt": "one\n",
}
_LABELME_SHAPES = [
    {"label": "cat", "points": [[5, 6], [30, 40]], "shape_type": "rectangle"},
    {"label": "dog", "points": [[20, 20], [25, 25.5]], "shape_type": "circle"},
    {"label": "dog", "points": [[1, 1], [20, 3], [9, 30]], "shape_type": "polygon"},
]
_LABELME_FILES = {
    "images/train/one.json": json.dumps({"shapes": _LABELME_SHAPES, "imageWidth": 64, "imageHeight": 48})
}
_COCO_DOCUMENT = {
    "images": [
        {"id": 1, "file_name": "train/one.png", "width": 64, "height": 48},
        {"id": 2, "file_name": "val/two.png"},
    ],
    "annotations": [
        {"id": 1, "image_id": 1, "category_id": 1, "bbox": [5, 6, 20, 30.5], "area": 610, "iscrowd": 0},
        {"id": 2, "image_id": 2, "category_id": 3, "segmentation": [[1, 1, 20, 3, 9, 30]]},
    ],
    "categories": [{"id": 1, "name": "cat"}, {"id": 3, "name": "dog"}],
}
_COCO_FILES = {"annotations/instances.json": json.dumps(_COCO_DOCUMENT)}
_CVAT_FILES = {
    "annotations.xml": """<?xml version="1.0" encoding="utf-8"?>
<annotations>
  <meta><task><labels><label><name>cat</name></label><label><name>dog</name></label></labels></task></meta>
  <image id="0" name="one.png" subset="train" width="64" height="48">
    <box label="cat" xtl="5" ytl="6" xbr="30" ybr="40.5" rotation="10"><attribute name="a">1</attribute></box>
    <polygon label="dog" points="1,1;20,3;9,30"></polygon>
    <mask label="dog" rle="0, 20" left="2" top="3" width="4" height="5"/>
  </image>
  <image id="1" name="two.png" subset="val" width="64" height="48">
    <ellipse label="dog" cx="20" cy="20" rx="5" ry="8"></ellipse>
    <tag label="cat"/>
  </image>
</annotations>
"""
}
_DETECTION_LINE = {
    "image": "images/train/one.png",
    "size": [64, 48],
    "boxes": [{"class": "cat", "score": 0.9, "xyxy": [5, 6, 30, 40]}],
}
_RESULTS_BY_ID = [
    {"image_id": 1, "category_id": 1, "bbox": [5, 6, 20, 30], "score": 0.9},
    {"image_id": 2, "category_id": 3, "bbox": [30, 1, 8, 9], "score": 0.5},
]
_RESULTS_BY_FILE_NAME = [
    {**_RESULTS_BY_ID[0], "image_id": "one"},
    {**_RESULTS_BY_ID[1], "image_id": "two.png", "category_id": 0},
]
_MUTATIONS_BY_SUFFIX: dict[str, Mutation] = {".json": mutate_json, ".xml": mutate_xml}
SAVE_TIMEOUT_SECONDS = 60


def write_dataset(root: Path, text_files: dict[str, str]) -> None:
    """Write two blank images and `text_files`, which maps relative paths to contents."""
    for relative_path in (*_IMAGE_PATHS, *text_files):
        (root / relative_path).parent.mkdir(parents=True, exist_ok=True)
    for relative_path in _IMAGE_PATHS:
        Image.new("RGB", (64, 48)).save(root / relative_path)
    for relative_path, text in text_files.items():
        (root / relative_path).write_bytes(text.encode())


def _consume_dataset(directory: Path) -> None:
    """Open, convert, edit and save the dataset, and check that what was written reads back."""
    dataset = open_dataset(directory / "dataset")
    read_valid_labels(dataset)
    dataset.get_coco_ids()
    # One output format per trial, selected by the size of the mutated files.
    format_name = list(LABEL_FORMATS)[
        sum(path.stat().st_size for path in directory.rglob("*.*")) % len(LABEL_FORMATS)
    ]
    report = convert_dataset(dataset, format_name, directory / "converted")
    with assert_not_rejected():
        converted_labels = read_valid_labels(open_dataset(directory / "converted"))
    assert sum(map(len, converted_labels)) == report.boxes, "the converted box count differs from the report"
    editor = DatasetEditor(dataset, lambda _: None)
    try:
        _apply_edits(dataset, editor)
    finally:
        editor.close(SAVE_TIMEOUT_SECONDS)
    with assert_not_rejected():
        saved_labels = read_valid_labels(open_dataset(directory / "dataset"))
        edited_labels = read_valid_labels(dataset)
    assert list(map(len, saved_labels)) == list(map(len, edited_labels)), "saving changed a box count"


def read_valid_labels(dataset: Dataset) -> list[Boxes]:
    """Return each image's boxes, and assert the invariants that the window relies on."""
    dataset.build_index()
    labels = [dataset.get_labels(image_id).boxes for image_id in dataset.images]
    assert all(np.isfinite(boxes.xyxy).all() for boxes in labels), "a coordinate is not finite"
    assert all((boxes.class_ids < len(dataset.classes)).all() for boxes in labels), (
        "a class id is out of range"
    )
    # Raises if a class name contains a lone surrogate.
    "".join(dataset.classes).encode()
    return labels


def _apply_edits(dataset: Dataset, editor: DatasetEditor) -> None:
    """Attempt box and class edits. The editor may reject any of them."""
    with suppress(BoxwrightError):
        editor.add_class("new")
    new_box = Boxes.from_arrays([2, 2, 20, 20], flags=CROWD | DIFFICULT)
    for image_id in dataset.images:
        boxes = dataset.get_labels(image_id).boxes
        moved_boxes = boxes.replace(xyxy=boxes.xyxy * 0.9, class_ids=0)
        with suppress(BoxwrightError):
            editor.set_boxes(image_id, Boxes.concatenate([moved_boxes, new_box]), "Edit")
    with suppress(BoxwrightError):
        editor.rename_class(0, "renamed")
    with suppress(BoxwrightError):
        editor.delete_class(1)


def _consume_results(relative_path: str, directory: Path) -> None:
    dataset = open_dataset(directory / "dataset")
    labels = read_valid_labels(dataset)
    predictions = PredictionFile(directory / relative_path).load_predictions(dataset, None)
    class_id_map = predictions.build_class_id_map(dataset.classes, {})
    compute_metrics(labels, predictions.remap_classes(dataset.images, class_id_map), len(dataset.classes))


def _write_settings(directory: Path) -> None:
    os.environ["BOXWRIGHT_SETTINGS"] = str(directory / "settings.json")
    Settings(recent_paths=["a", "b"], recent_models=["c"]).save()


def _consume_settings(directory: Path) -> None:
    os.environ["BOXWRIGHT_SETTINGS"] = str(directory / "settings.json")
    settings = Settings.load()
    # The window passes these values to Qt and to the file system without further validation.
    assert msgspec.json.decode(msgspec.json.encode(settings), type=Settings) == settings
    assert 0 <= settings.score_threshold <= 1, "score_threshold is out of range"
    assert 0 <= settings.iou_threshold <= 1, "iou_threshold is out of range"
    sizes = (*settings.panel_widths, settings.input_size)
    assert all(abs(size) < 2**31 for size in sizes), "a size overflows a C++ int"
    settings.save()


def _select_mutation(path: str) -> Mutation:
    return _MUTATIONS_BY_SUFFIX.get(Path(path).suffix, mutate_text)


def _create_dataset_target(
    mutated_files: dict[str, str], fixed_files: dict[str, str] | None = None
) -> FuzzTarget:
    text_files = mutated_files | (fixed_files or {})
    mutations = {f"dataset/{path}": _select_mutation(path) for path in mutated_files}
    return FuzzTarget(
        lambda directory: write_dataset(directory / "dataset", text_files), mutations, _consume_dataset
    )


def _create_results_target(relative_path: str, text: str, dataset_files: dict[str, str]) -> FuzzTarget:
    def write_inputs(directory: Path) -> None:
        write_dataset(directory / "dataset", dataset_files)
        (directory / relative_path).parent.mkdir(exist_ok=True)
        (directory / relative_path).write_text(text)

    return FuzzTarget(
        write_inputs,
        {relative_path: _select_mutation(relative_path)},
        partial(_consume_results, relative_path),
    )


DATASET_TARGETS = {
    "yolo": _create_dataset_target(_YOLO_LABEL_FILES | {"classes.txt": "cat\ndog\n"}),
    "yaml": _create_dataset_target({"data.yaml": _DATA_YAML}, _YOLO_LABEL_FILES),
    "yaml-list": _create_dataset_target(
        {"data.yaml": 'train: ../train\nkpt_shape: [0, 3]\nnames: [cat, "dog"]\n'}, _YOLO_LABEL_FILES
    ),
    "darknet-lists": _create_dataset_target(_DARKNET_FILES, _YOLO_LABEL_FILES),
    "voc": _create_dataset_target(_VOC_FILES),
    "labelme": _create_dataset_target(_LABELME_FILES),
    "coco": _create_dataset_target(_COCO_FILES),
    "cvat": _create_dataset_target(_CVAT_FILES),
    "results": _create_results_target("results.json", json.dumps(_RESULTS_BY_ID), _COCO_FILES),
    "results-by-name": _create_results_target("results.json", json.dumps(_RESULTS_BY_FILE_NAME), _YOLO_FILES),
    "results-lines": _create_results_target("results.json", json.dumps(_DETECTION_LINE), _YOLO_FILES),
    "results-yolo": _create_results_target("results/one.txt", _YOLO_PREDICTIONS, _YOLO_FILES),
    "settings": FuzzTarget(_write_settings, {"settings.json": mutate_json}, _consume_settings),
}
