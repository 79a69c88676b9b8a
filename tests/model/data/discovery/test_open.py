"""Directory layouts, syntax variants, ambiguities and limits that the shared cases do not cover."""

import json

import pytest

from model.boxes import Boxes
from model.data.discovery.open import open_dataset
from model.errors import BoxwrightError, FileError
from tests.support.label_samples import (
    BOX,
    SINGLE_IMAGE_DATASETS,
    TIMEOUT_SECONDS,
    YOLO_ROW,
    format_problems,
    get_xyxy,
    make_coco_json,
    make_labelme_json,
    make_voc_xml,
    open_indexed,
)

ULTRALYTICS = {
    "data.yaml": "path: /elsewhere/set\ntrain: images/day\nval: [images/night]\nnames: [cat]\n",
    **dict.fromkeys(["images/day/a.jpg", "images/night/a.jpg"]),
    **dict.fromkeys(["labels/day/a.txt", "labels/night/a.txt"], YOLO_ROW),
}
DEVKIT = {"JPEGImages/a.jpg": None, "Annotations/a.xml": make_voc_xml(), "SegmentationClass/a.png": None}
DARKNET = {
    "cats/a.jpg": None,
    "cats/a.txt": YOLO_ROW,
    "obj.names": "cat",
    "train.txt": "data\\cats\\A.JPG\r\n",
}
COCO = {
    **dict.fromkeys(["train2017/a.jpg", "val2017/a.jpg"]),
    **{
        f"annotations/{task}_{split}2017.json": make_coco_json("a.jpg")
        for task in ("instances", "person_keypoints")
        for split in ("train", "val")
    },
}


@pytest.mark.parametrize(
    ("files", "opened_path", "expected_splits"),
    [
        (ULTRALYTICS, "", {"images/day/a.jpg": "train", "images/night/a.jpg": "val"}),
        (ULTRALYTICS, "data.yaml", {"images/day/a.jpg": "train", "images/night/a.jpg": "val"}),
        (ULTRALYTICS, "images/day/a.jpg", {"images/day/a.jpg": "train", "images/night/a.jpg": "val"}),
        (ULTRALYTICS, "images/night", {"images/night/a.jpg": "val"}),
        (DEVKIT, "JPEGImages", {"JPEGImages/a.jpg": None}),
        (DEVKIT, "Annotations/a.xml", {"JPEGImages/a.jpg": None}),
        (DARKNET, "cats/a.jpg", {"cats/a.jpg": "train"}),
        (DARKNET, "train.txt", {"cats/a.jpg": "train"}),
        (COCO, "", {"train2017/a.jpg": "train", "val2017/a.jpg": "val"}),
        (COCO, "val2017", {"val2017/a.jpg": "val"}),
        (COCO, "annotations/instances_val2017.json", {"val2017/a.jpg": "val"}),
        ({"shots/a.jpg": None, "boxes/a.xml": make_voc_xml()}, "", {"shots/a.jpg": None}),
        (
            {"images/test/a.jpg": None, "labels/a.json": make_labelme_json()},
            "",
            {"images/test/a.jpg": "test"},
        ),
        ({"É.jpg": None, "e\u0301.XML": make_voc_xml()}, "", {"É.jpg": None}),
        (
            {"a.jpg": None, "a.png": None, "a.jpg.xml": make_voc_xml(), "a.png.xml": make_voc_xml()},
            "",
            {"a.jpg": None, "a.png": None},
        ),
        ({"train.jpg": None, "train.txt": YOLO_ROW, "obj.names": "cat"}, "", {"train.jpg": None}),
    ],
)
def test_open_dataset_finds_the_root_from_any_path_inside_it(
    files, opened_path, expected_splits, make_dataset
):
    root = make_dataset(files)
    dataset = open_indexed(root / opened_path)
    assert (dataset.root, dataset.classes, format_problems(dataset)) == (root, ("cat",), "")
    assert {image: dataset.get_split(image) for image in dataset.images} == expected_splits
    assert all(get_xyxy(dataset, image) == [BOX] for image in dataset.images)


def test_opening_an_image_outside_a_dataset_lists_only_its_directory(make_dataset):
    root = make_dataset(
        {"photos/a.jpg": None, "photos/b.jpg": None, "photos/more/c.jpg": None, "coco.names": "cat"}
    )
    dataset = open_dataset(root / "photos/b.jpg")
    assert (dataset.images, dataset.initial_image, dataset.classes) == (["a.jpg", "b.jpg"], "b.jpg", ())
    assert open_indexed(make_dataset({}, "empty")).images == []


@pytest.mark.parametrize(
    ("files", "image", "file"),
    [
        (
            {"labels/train/a.txt": YOLO_ROW, "images/train/a.jpg": None},
            "images/val/b.jpg",
            "labels/val/b.txt",
        ),
        (
            {"images/train/a.txt": YOLO_ROW, "images/train/a.jpg": None},
            "images/val/b.jpg",
            "images/val/b.txt",
        ),
        ({"labels_old/b.txt": YOLO_ROW, "runs/labels/b.txt": YOLO_ROW}, "images/b.jpg", "labels/b.txt"),
        ({"shots/a.jpg": None, "boxes/a.xml": make_voc_xml()}, "shots/b.jpg", "boxes/b.xml"),
        ({}, "classes.jpg", "classes.jpg.txt"),
    ],
)
def test_new_label_file_follows_the_existing_layout(files, image, file, make_dataset, open_editor):
    root = make_dataset({**files, image: None, "classes.txt": "cat\n"})
    dataset, editor = open_editor(root)
    assert dataset.get_labels(image).state == "unlabelled"
    editor.set_boxes(image, Boxes.from_arrays(BOX), "Draw")
    editor.close(TIMEOUT_SECONDS)
    assert (root / file).exists()
    assert get_xyxy(open_dataset(root), image) == [BOX]


def test_delete_class_raises_in_a_partially_opened_dataset(make_dataset, open_editor):
    _, editor = open_editor(make_dataset(ULTRALYTICS) / "images/day")
    with pytest.raises(BoxwrightError, match="Only part"):
        editor.delete_class(0)


@pytest.mark.parametrize(
    "row",
    [
        "0,0.2,0.4,0.2,0.4",
        "0, 0.2, 0.4, 0.2, 0.4",
        "0;0,2;0,4;0,2;0,4",
        '"0","0.2","0.4","0.2","0.4"',
        "\r\r 0.0\t2e-1\u00a0.4 +.2 .4 # a cat\r",
        "0 .1 .2 .3 .2 .2 .6 0.9",
    ],
)
def test_yolo_row_parses_with_any_delimiter_and_number_format(row, make_dataset):
    dataset = open_indexed(make_dataset(SINGLE_IMAGE_DATASETS["yolo"] | {"a.txt": row}))
    assert (get_xyxy(dataset), format_problems(dataset)) == ([BOX], "")


@pytest.mark.parametrize(
    "row",
    ["0 .2 .4 nan .4", "-1 .2 .4 .2 .4", "cat .2 .4 .2 .4", "0 .2 .4", "0 1.4 .4 .2 .4", "9e9 .2 .4 .2 .4"],
)
def test_invalid_yolo_row_is_reported_and_valid_rows_load(row, make_dataset):
    dataset = open_dataset(make_dataset({"a.jpg": None, "a.txt": f"\n{row}\n{YOLO_ROW}"}))
    assert get_xyxy(dataset) == [BOX]
    assert format_problems(dataset).startswith("a.txt: line 2: ")


@pytest.mark.parametrize(
    ("files", "expected_message"),
    [
        (
            {"x/b.jpg": None, "y/b.jpg": None, "all.json": make_coco_json("a.jpg", "b.jpg")},
            "matches x/b.jpg and y/b.jpg",
        ),
        (
            {"x/c.jpg": None, "y/b.jpg": None, "all.json": make_coco_json("a.jpg", "x/b.jpg")},
            "x/b.jpg is listed but",
        ),
        ({"a.xml": make_voc_xml(size=(200, 100))}, "200 × 100"),
        ({"a.xml": make_voc_xml(), "a.txt": YOLO_ROW}, "a.txt: the Pascal VOC labels are in use"),
        ({"a.txt": YOLO_ROW, "labels/a.txt": YOLO_ROW}, "second label file"),
        ({"a.txt": YOLO_ROW, "data.yaml": ""}, "data.yaml: it has no class names"),
        ({"a.txt": YOLO_ROW, "gone.txt": YOLO_ROW}, "gone.txt: no image"),
        ({"a.txt": YOLO_ROW, "train.txt": "a.jpg", "val.txt": "a.jpg"}, "val.txt: 1 of its images"),
    ],
)
def test_ambiguous_input_loads_and_reports_a_problem(files, expected_message, make_dataset):
    dataset = open_indexed(make_dataset({"a.jpg": None, **files}))
    assert get_xyxy(dataset) == [BOX]
    assert expected_message in format_problems(dataset)


def test_same_named_frames_are_resolved_by_directory(make_dataset):
    frames = [f"clips/{clip}/left/1.jpg" for clip in range(6)]
    document = make_coco_json(*(f"D:/old/{frame}" for frame in frames[:4]), "clips/9/left/1.jpg")
    dataset = open_indexed(make_dataset({**dict.fromkeys(frames), "all.json": document}))
    assert [get_xyxy(dataset, frame) for frame in frames] == [[BOX]] * 4 + [[]] * 2
    assert "clips/9/left/1.jpg" in format_problems(dataset)


def test_unnamed_coco_category_is_named_by_its_id(make_dataset):
    dataset = open_dataset(
        make_dataset({"a.jpg": None, "all.json": make_coco_json("a.jpg", categories=[None, "", 0])})
    )
    assert dataset.classes == ("1", "2", "0")


def test_images_with_a_duplicate_coco_id_are_unreadable(make_dataset):
    document = make_coco_json("a.jpg", "b.jpg")
    document["images"][1]["id"] = "1"
    dataset = open_indexed(make_dataset({"a.jpg": None, "b.jpg": None, "all.json": document}))
    assert [dataset.get_summary(image).state for image in dataset.images] == ["unreadable"] * 2


@pytest.mark.parametrize(
    ("files", "expected_message"),
    [
        ({"one.json": make_coco_json("a.jpg"), "two.json": make_coco_json("a.jpg")}, "two.json.*one.json"),
        ({"annotations.json": ""}, "annotations.json"),
        (
            {"all.json": json.dumps(make_coco_json("a.jpg")).replace("20]", "20,]")},
            "all.json.*JSON is invalid",
        ),
        ({"all.json": '{"images": [{"file_name":' + "[" * 100_000}, "nested"),
        ({"data.yaml": "names: " + "[" * 90_000}, "nest"),
        ({"data.yaml": "names:\n" + "- " * 90_000}, "nest"),
        ({"data.yaml": "a: &a [x, x]\nb: &b [*a, *a]\nnames: [*b, *b]"}, "only strings"),
        ({"data.yaml": "names: [" + "a," * 100_001 + "]"}, "limit"),
        ({"data.yaml": "names: {999999999: cat}"}, "class ids"),
        ({"data.yaml": "names: [cat]\n#" + "x" * 1_000_000}, "limit"),
    ],
)
def test_open_error_names_the_file_and_cause(files, expected_message, make_dataset):
    with pytest.raises(FileError, match=expected_message):
        open_dataset(make_dataset({"a.jpg": None, **files}))


@pytest.mark.parametrize(
    ("file", "content", "expected_message"),
    [
        ("a.xml", make_voc_xml("&x;", prologue='<!DOCTYPE a [<!ENTITY x "cat">]>'), "entities"),
        ("a.xml", "<annotation>" + "<a>" * 100_000, "XML is invalid"),
        ("a.xml", make_voc_xml().replace("object>", "item>"), "not Pascal VOC"),
        ("a.json", '{"shapes":' + "[" * 100_000, "nested"),
        ("a.txt", YOLO_ROW * 900_000, "limit"),
        ("a.txt", "\r" * 200_001, "limit"),
        ("a.txt", "0 " * 500_001, "limit"),
    ],
    ids=["entity", "deep XML", "other XML", "deep JSON", "large", "many lines", "long line"],
)
def test_label_file_that_exceeds_a_limit_is_unreadable(file, content, expected_message, make_dataset):
    dataset = open_indexed(make_dataset({"a.jpg": None, file: content}))
    assert dataset.get_summary("a.jpg").state == "unreadable"
    assert expected_message in format_problems(dataset)
