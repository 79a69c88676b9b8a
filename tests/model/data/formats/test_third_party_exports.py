"""Files that other tools write are either parsed correctly or reported."""

import json

import pytest

from model.data.convert import convert_dataset
from model.data.discovery.open import open_dataset
from model.errors import FileError
from tests.support.label_samples import (
    BOX,
    SINGLE_IMAGE_DATASETS,
    TIMEOUT_SECONDS,
    YOLO_ROW,
    format_problems,
    get_xyxy,
    make_coco_json,
    make_voc_xml,
    move_first_box,
    open_indexed,
)

UNSUPPORTED_FILES = {
    "annotations.xml": '<annotations><track id="0" label="cat"><box frame="0"/></track></annotations>',
    "_annotations.csv": "filename,width,height,class,xmin,ymin,xmax,ymax\na.jpg,100,50,cat,10,10,30,30\n",
    "1f-asset.json": {"asset": {"name": "a.jpg"}, "regions": [{"tags": ["cat"]}]},
    "ann/a.jpg.json": {"objects": [{"classTitle": "cat", "points": {"exterior": [[1, 1], [9, 9]]}}]},
    "boxes.csv": "a.jpg,10,10,30,30,cat\n",
    "_annotations.txt": "a.jpg 10,10,30,30,0\n",
    "a.json": [{"image": "a.jpg", "annotations": [{"label": "cat", "coordinates": {"x": 20, "y": 20}}]}],
}


def get_splits(dataset):
    return {image: dataset.get_split(image) for image in dataset.images}


@pytest.mark.parametrize("opened_path", ["", "Test Images"])
def test_directory_names_with_spaces_match_their_labels(opened_path, make_dataset):
    files = {"Train Annotations/a.xml": make_voc_xml(), "Test Annotations/a.xml": make_voc_xml("ox")}
    dataset = open_indexed(
        make_dataset(files | dict.fromkeys(["Train Images/a.jpg", "Test Images/a.jpg"])) / opened_path
    )
    assert dataset.classes[dataset.get_labels("Test Images/a.jpg").boxes.class_ids[0]] == "ox"
    assert (dataset.get_split("Test Images/a.jpg"), format_problems(dataset)) == ("test", "")


@pytest.mark.parametrize("file", UNSUPPORTED_FILES)
def test_unsupported_format_is_reported_and_cannot_be_opened(file, make_dataset):
    root = make_dataset(
        {"a.jpg": None, file: UNSUPPORTED_FILES[file], "notes.txt": "sunny", "meta.csv": "name,day\na.jpg,1"}
    )
    assert [
        (problem.file, "cannot be read" in problem.message) for problem in open_indexed(root).get_problems()
    ] == [(file, True)]
    with pytest.raises(FileError, match="cannot be read"):
        open_dataset(root / file)


@pytest.mark.parametrize(("file", "content"), [("boxes/b.xml", make_voc_xml()), ("b.txt", YOLO_ROW)])
def test_orphan_label_file_is_reported(file, content, make_dataset):
    assert (
        format_problems(open_indexed(make_dataset({"a.jpg": None, file: content})))
        == f"{file}: no image matches this label file"
    )


@pytest.mark.parametrize(
    ("image", "file", "is_matched"),
    [
        ("val2017/1.jpg", "instances_train2017.json", False),
        ("train2017/1.jpg", "instances_val2017.json", False),
        ("val/1.jpg", "train.json", False),
        ("train/1.jpg", "val.json", True),
    ],
)
def test_coco_entry_does_not_match_a_same_named_image_in_another_split(image, file, is_matched, make_dataset):
    dataset = open_indexed(make_dataset({image: None, file: make_coco_json("1.jpg")}))
    assert (get_xyxy(dataset, image), "1.jpg is listed but" in format_problems(dataset)) == (
        [BOX] * is_matched,
        not is_matched,
    )


def test_open_ignores_trainer_output_and_undeclared_splits(make_dataset):
    expected_splits = {
        "images/day/a.jpg": "train",
        "images/val/a.jpg": "val",
        "old/train/a.jpg": None,
        "test/a.jpg": None,
    }
    trainer_output = [
        "runs/detect/train/train_batch0.jpg",
        "runs/detect/predict/a.jpg",
        "runs/train/exp2/labels.jpg",
    ]
    files = {
        "data.yaml": "train: images/day\nval: gone\nnames: [cat]",
        "runs/detect/predict/labels/a.txt": YOLO_ROW,
    }
    dataset = open_indexed(make_dataset(dict.fromkeys([*expected_splits, *trainer_output]) | files))
    assert get_splits(dataset) == expected_splits
    assert [problem.file for problem in dataset.get_problems()] == ["test/"]


@pytest.mark.parametrize("separator", [" ", ""])
@pytest.mark.parametrize("count", [2, 3])
def test_concatenated_yolo_rows_are_not_parsed_as_a_polygon(separator, count, make_dataset):
    dataset = open_indexed(
        make_dataset(SINGLE_IMAGE_DATASETS["yolo"] | {"a.txt": separator.join([YOLO_ROW.strip()] * count)})
    )
    assert (get_xyxy(dataset), "several boxes on one line" in format_problems(dataset)) == ([], True)


def test_box_far_outside_the_image_is_clipped_and_reported(make_dataset, run_inspect):
    document = make_coco_json("a.jpg")
    document["annotations"][0]["bbox"] = [60, 10, 90, 30]
    result = run_inspect(make_dataset({"a.jpg": None, "all.json": document}))
    assert result["images"]["a.jpg"]["boxes"][0]["xyxy"] == [60, 10, 100, 40]
    assert "far past" in result["problems"][0]["message"]


def test_label_studio_exports_open_without_problems(make_dataset):
    notes = {"notes.json": {"categories": [{"id": 0, "name": "cat"}], "info": {}}}
    assert format_problems(open_indexed(make_dataset(SINGLE_IMAGE_DATASETS["yolo"] | notes))) == ""
    dataset = open_indexed(
        make_dataset({"images/a b.jpg": None, "result.json": make_coco_json("/data/3/a%20b.jpg")}, "coco")
    )
    assert (get_xyxy(dataset, "images/a b.jpg"), format_problems(dataset)) == ([BOX], "")


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_cvat_label_map_orders_classes_and_is_updated_by_class_edits(newline, make_dataset, open_editor):
    header = "# label:color_rgb:parts:actions\nbackground:0,0,0::\n"
    text = header + "ox:1,1,1::\ndog:2,2,2::\ncat:3,3,3::\n"
    root = make_dataset(SINGLE_IMAGE_DATASETS["voc"] | {"labelmap.txt": text.replace("\n", newline)})
    dataset, editor = open_editor(root)
    assert dataset.classes == ("ox", "dog", "cat")
    editor.delete_class(0)
    editor.rename_class(0, "hound")
    editor.add_class("hen")
    editor.close(TIMEOUT_SECONDS)
    assert (root / "labelmap.txt").read_text() == header + "hound:2,2,2::\ncat:3,3,3::\nhen:::\n"


def test_coco_polygon_without_bbox_loads_as_its_bounding_box(make_dataset, open_editor):
    document = make_coco_json("a.jpg")
    document["annotations"][0] |= {
        "bbox": [],
        "segmentation": [[10, 10, 20, 10, 20, 20], [25, 25, 30, 25, 30, 30]],
    }
    root = make_dataset({"a.jpg": None, "all.json": document})
    dataset, editor = open_editor(root)
    assert get_xyxy(dataset) == [BOX]
    move_first_box(dataset, editor)
    editor.close(TIMEOUT_SECONDS)
    assert json.loads((root / "all.json").read_text())["annotations"][0]["bbox"] == [12, 10, 20, 20]


@pytest.mark.parametrize("combined_file", ["all.json", "trainval.json"])
def test_per_split_coco_files_override_a_combined_file(combined_file, make_dataset):
    files = {
        combined_file: make_coco_json("a.jpg", "b.jpg"),
        "train.json": make_coco_json("a.jpg"),
        "val.json": make_coco_json("b.jpg"),
    }
    dataset = open_indexed(make_dataset({"a.jpg": None, "b.jpg": None, **files}))
    assert get_splits(dataset) == {"a.jpg": "train", "b.jpg": "val"}
    assert format_problems(dataset).startswith(f"{combined_file}: it is not used")


def test_convert_prefixes_duplicate_names_with_their_directory(make_dataset, tmp_path):
    source = make_dataset(dict.fromkeys(["VOC2007/JPEGImages/1.jpg", "VOC2012/JPEGImages/1.jpg"]))
    convert_dataset(open_dataset(source), "voc", tmp_path / "out")
    assert open_dataset(tmp_path / "out").images == ["JPEGImages/1.jpg", "JPEGImages/VOC2012_1.jpg"]


def test_unrelated_class_list_in_the_parent_does_not_move_the_root(make_dataset):
    unrelated_files = {
        f"other/{name}.{suffix}": YOLO_ROW if suffix == "txt" else None
        for name in "abc"
        for suffix in ("jpg", "txt")
    }
    root = make_dataset(
        {"flat/a.jpg": None, "flat/a.xml": make_voc_xml(), "coco.names": "person\n"} | unrelated_files
    )
    dataset = open_indexed(root / "flat")
    assert (dataset.root.name, dataset.format, len(dataset.get_labels("a.jpg").boxes)) == ("flat", "voc", 1)


@pytest.mark.parametrize("indent", [None, 2])
def test_data_yaml_in_json_syntax_loads_names_and_splits(make_dataset, indent):
    config = json.dumps({"train": "images/train", "names": ["cat", "dog"]}, indent=indent)
    dataset = open_indexed(
        make_dataset({"data.yaml": config, "images/train/a.jpg": None, "labels/train/a.txt": YOLO_ROW})
    )
    assert (dataset.classes, dataset.splits) == (("cat", "dog"), ("train",))
