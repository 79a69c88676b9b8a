"""Label files that are corrupt, or valid but unusual."""

import json
import unicodedata
from xml.etree import ElementTree

import pytest
import yaml

from model.boxes import Boxes
from model.data.config.data_yaml import format_yaml_string
from model.data.discovery.open import _find_listed_spelling, open_dataset
from model.errors import FileError

BNDBOX = "<bndbox><xmin>5</xmin><ymin>5</ymin><xmax>30</xmax><ymax>30</ymax></bndbox>"
YOLO_ROW = "0 0.5 0.5 0.2 0.2\n"


def make_voc_xml(name="cat", prolog="", root="", child_xml=""):
    return f"{prolog}<annotation{root}><object><name>{name}</name>{child_xml}{BNDBOX}</object></annotation>"


def make_coco_json(category):
    annotation = {"id": 1, "image_id": 1, "category_id": 1, "bbox": [5, 5, 20, 20]}
    return {
        "images": [{"id": 1, "file_name": "a.png"}],
        "annotations": [annotation],
        "categories": [category],
    }


@pytest.mark.parametrize(
    "files",
    [
        {"a.json": {"shapes": [{"label": "a\ud800", "points": [[5, 5], [20, 20]]}]}},
        {"instances.json": make_coco_json({"id": 1, "name": "a\ud800"})},
    ],
)
def test_lone_surrogate_in_a_class_name_is_escaped(files, make_dataset):
    dataset = open_dataset(make_dataset({"a.png": None, **files}))
    assert (len(dataset.get_labels("a.png").boxes), dataset.classes) == (1, ("a\\ud800",))


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("instances.json", make_coco_json({"id": [1], "name": "cat"}), 'requires an "id"'),
        ("data.yaml", 'names: ["a\\ud800"]', "YAML is invalid"),
        ("data.yaml", "names:\n\t0: cat\n", "line 2, column 1: indent with spaces"),
        ("data.yaml", "names: [\0]", "invalid: .*control characters"),
        ("data.yaml", 'names: ["\\U99999999"]', "YAML is invalid"),
        ("data.yaml", 'names: ["\\U00999999"]', "YAML is invalid"),
    ],
)
def test_invalid_class_list_raises_file_error(file, content, cause, make_dataset):
    with pytest.raises(FileError, match=f"{file}: .*{cause}"):
        open_dataset(make_dataset({"a.png": None, file: content}))


@pytest.mark.parametrize(
    "prolog", ['<!DOCTYPE a SYSTEM "</object>">', '<?xml version="1.0" encoding="unicode_escape"?>']
)
def test_unsupported_xml_prolog_marks_the_image_unreadable(prolog, make_dataset):
    dataset = open_dataset(make_dataset({"a.png": None, "a.xml": make_voc_xml(prolog=prolog)}))
    assert dataset.get_labels("a.png").state == "unreadable"
    assert "not supported" in dataset.get_problems()[0].message


def test_moving_a_voc_object_with_inherited_namespaces_raises_file_error(make_dataset, open_editor):
    dataset, editor = open_editor(
        make_dataset({"a.png": None, "a.xml": make_voc_xml(root=' xmlns:x="x"', child_xml="<x:note/>")})
    )
    boxes = dataset.get_labels("a.png").boxes
    with pytest.raises(FileError, match=r"a\.xml: this box cannot be edited"):
        editor.set_boxes("a.png", boxes.replace(xyxy=boxes.xyxy + 1), "Move")


@pytest.mark.parametrize("name", ["赤\u3000信号", "a\u00a0b", "می\u200cرود"])
def test_new_voc_object_preserves_unicode_in_the_class_name(
    name, make_dataset, open_editor, wait_until_saved
):
    dataset, editor = open_editor(root := make_dataset({"a.png": None, "a.xml": make_voc_xml(name)}))
    editor.set_boxes(
        "a.png",
        Boxes.concatenate([dataset.get_labels("a.png").boxes, Boxes.from_arrays([1, 1, 9, 9])]),
        "Draw",
    )
    wait_until_saved(editor)
    assert [element.text for element in ElementTree.parse(root / "a.xml").iter("name")] == [name, name]


@pytest.mark.parametrize("name", ["a\x7fb", "a\x85b", "a \u2028 b", "\ufffe", "😀: \0"])
def test_format_yaml_string_round_trips_through_pyyaml(name):
    assert yaml.safe_load(f"names: [{format_yaml_string(name)}]") == {"names": [name]}


def test_class_list_path_resolves_in_either_unicode_normal_form(make_dataset):
    stored_name = unicodedata.normalize("NFD", "café.list")
    root = make_dataset(
        {"a.png": None, "a.txt": YOLO_ROW, "data.yaml": "names: café.list", stored_name: "cat"}
    )
    assert open_dataset(root).classes == ("cat",)


def test_find_listed_spelling_ignores_case_and_unicode_form():
    stored_name = unicodedata.normalize("NFD", "Café.jpg")
    assert _find_listed_spelling("café.JPG", ["b.jpg", stored_name]) == stored_name
    assert _find_listed_spelling("a.jpg", ["A.jpg", "a.jpg"]) == "a.jpg"


@pytest.mark.parametrize("field", ['"\\ud800": NaN', f'"width": {"9" * 5000}'], ids=["key", "number"])
def test_undecodable_coco_entry_raises_or_is_unreadable(field, make_dataset):
    text = json.dumps(make_coco_json({"id": 1})).replace('"file_name"', f'{field}, "file_name"')
    root = make_dataset({"a.png": None, "instances.json": text})
    if "NaN" in field:
        with pytest.raises(FileError, match=r"instances\.json: in the list at byte"):
            open_dataset(root)
    else:
        dataset = open_dataset(root)
        assert dataset.get_labels("a.png").state == "unreadable"
        assert dataset.get_coco_ids()["instances.json"].images == {}
