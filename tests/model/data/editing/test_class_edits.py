"""Class edits preserve the ids of other classes and the formatting of class lists."""

import json
from unittest.mock import Mock

import pytest

from model.class_names import match_class_ids
from model.data.config import data_yaml as yaml_settings
from model.data.discovery.open import open_dataset
from model.data.limits import MAX_CLASSES
from model.errors import BoxwrightError
from tests.support.editing_samples import TWO_IMAGE_DATASETS, get_class_names
from tests.support.label_samples import TIMEOUT_SECONDS, YOLO_ROW, make_coco_json, move_first_box


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (
            "nc: 3 # count\nnames: # all\n  0: cat # first\n  # between\n"
            "  1: 'sofa'\n  2: dog # last\nx: 1\n",
            "nc: 4 # count\nnames: # all\n  0: unused-0 # first\n  # between\n"
            '  1: \'sofa\'\n  2: "no" # last\n  3: "a: b"\nx: 1\n',
        ),
        ("\ufeffnames: [cat, sofa,\r\n  dog] # c", '\ufeffnames: [unused-0, sofa,\r\n  "no", "a: b"] # c'),
        (
            "path: .\rnames:\r- cat\r- sofa\r- dog\r",
            'path: .\rnames:\r- unused-0\r- sofa\r- "no"\r- "a: b"\r',
        ),
        ("names:\r\n- cat\r\n- sofa\r\n- dog", 'names:\r\n- unused-0\r\n- sofa\r\n- "no"\r\n- "a: b"'),
    ],
)
def test_class_edits_preserve_other_ids_and_yaml_comments(before, after, make_dataset, open_editor):
    rows = "".join(f"{class_id} 0.2 0.4 0.2 0.4\n" for class_id in range(3))
    darknet_data = "classes = 3\nnames = C:\\yolo\\obj.names\n"
    root = make_dataset(
        {
            "a.jpg": None,
            "a.txt": rows,
            "data.yaml": before,
            "obj.names": "cat\nsofa\ndog",
            "o.data": darknet_data,
        }
    )
    dataset, editor = open_editor(root)
    editor.merge_classes(0, 2)
    editor.rename_class(2, "no")
    editor.add_class("a: b")
    editor.add_class("typo")
    editor.undo()
    editor.close(TIMEOUT_SECONDS)
    assert (root / "data.yaml").read_bytes() == after.encode()
    assert (root / "obj.names").read_text() == "unused-0\nsofa\nno\na: b"
    assert (root / "o.data").read_text() == darknet_data.replace("3", "4")
    assert (root / "a.txt").read_text() == "2" + rows[1:]
    assert match_class_ids(["Couch"], dataset.classes) == [1]


def test_coco_category_ids_are_preserved_per_file(make_dataset, open_editor):
    files = {
        "train.json": make_coco_json("a.jpg", categories=["cat", "dog", "ox"]),
        "val.json": make_coco_json("b.jpg", categories=["ox"]),
    }
    root = make_dataset({"a.jpg": None, "b.jpg": None, **files})
    dataset, editor = open_editor(root)
    editor.delete_class(1)
    editor.set_boxes("b.jpg", dataset.get_labels("b.jpg").boxes.replace(class_ids=0), "Relabel")
    editor.close(TIMEOUT_SECONDS)
    train, val = (json.loads((root / file).read_text()) for file in files)
    assert train["categories"] == [{"id": 1, "name": "cat"}, {"id": 3, "name": "ox"}]
    assert val["categories"][0] == {"id": 1, "name": "ox"}
    assert {"id": val["annotations"][0]["category_id"], "name": "cat"} in val["categories"]


@pytest.mark.parametrize(
    ("extra_files", "classes"),
    [
        ({}, "cat 1 2 new"),
        ({"classes.txt": "a\n"}, "cat 1 2 new"),
        ({"d.yaml": "train: .\nnc: 4"}, "cat 1 2 3 new"),
    ],
)
def test_new_class_skips_ids_used_by_rows(extra_files, classes, make_dataset, open_editor):
    root = make_dataset(
        {"a.jpg": None, "a.txt": YOLO_ROW, "b.jpg": None, "b.txt": "2" + YOLO_ROW[1:], **extra_files}
    )
    dataset, editor = open_editor(root)
    dataset.build_index()
    editor.add_class("new")
    editor.rename_class(0, "cat")
    editor.close(TIMEOUT_SECONDS)
    assert dataset.classes == open_dataset(root).classes == tuple(classes.split())
    assert dataset.get_class_counts()[:3] == [1, 0, 1]
    assert dataset.get_class_counts()[-1] == 0
    assert dataset.get_problems() == []


@pytest.mark.parametrize("action", ["relabel", "rename", "merge"])
def test_unaffected_coco_file_is_not_rewritten(action, make_dataset, open_editor, read_files):
    files = {
        "train.json": make_coco_json("a.jpg", categories=["cat"]),
        "val.json": make_coco_json("b.jpg", categories=["ox"]),
    }
    root = make_dataset({"a.jpg": None, "b.jpg": None, **files})
    before = read_files(root)
    dataset, editor = open_editor(root)
    if action == "relabel":
        editor.set_boxes("a.jpg", dataset.get_labels("a.jpg").boxes.replace(class_ids=1), "Relabel")
    elif action == "rename":
        editor.rename_class(0, "kit")
    else:
        editor.merge_classes(0, 1)
    editor.close(TIMEOUT_SECONDS)
    assert read_files(root)["val.json"] == before["val.json"]
    assert get_class_names(open_dataset(root)) == ["kit" if action == "rename" else "ox"]
    assert len(json.loads((root / "train.json").read_text())["annotations"]) == 1


def test_adding_class_parses_largest_class_list_once(make_dataset, open_editor, monkeypatch):
    yaml_text = "\ufeffnames: # 猫\n" + "".join(
        f"  {class_id}: n{class_id}\n" for class_id in range(MAX_CLASSES - 1)
    )
    root = make_dataset({"a.jpg": None, "data.yaml": yaml_text})
    _, editor = open_editor(root)
    monkeypatch.setattr(yaml_settings, "_Loader", loader := Mock(wraps=yaml_settings._Loader))
    editor.add_class("last")
    assert loader.call_count == 1
    with pytest.raises(BoxwrightError, match="at most 50,000 classes"):
        editor.add_class("one too many")
    editor.close(TIMEOUT_SECONDS)
    assert (root / "data.yaml").read_text("utf-8") == f"{yaml_text}  {MAX_CLASSES - 1}: last\n"


@pytest.mark.parametrize("format_name", TWO_IMAGE_DATASETS)
def test_model_class_names_follow_renames_merges_and_deletions(format_name, make_dataset, open_editor):
    root = make_dataset(TWO_IMAGE_DATASETS[format_name])
    dataset, editor = open_editor(root)
    editor.rename_class(0, "kitten")
    editor.merge_classes(1, 0)
    editor.rename_class(0, "pet")
    editor.delete_class(dataset.classes.index("bird"))
    assert editor.get_or_create_class_id("Cat") == 0
    model_classes = ["Cat", "dog", "bird", "unused-1", "car"]
    assert open_dataset(root).translate_class_names(model_classes) == ["pet", "pet", None, None, "car"]
    assert dataset.active_class_ids == [0]
    while editor.undo():
        pass
    assert dataset.translate_class_names(model_classes) == ["Cat", "dog", "bird", None, "car"]


def test_moving_box_keeps_id_of_class_with_repeated_name(make_dataset, open_editor):
    root = make_dataset({"a.jpg": None, "a.txt": "2 0.2 0.4 0.2 0.4\n", "classes.txt": "crane\ndog\ncrane\n"})
    dataset, editor = open_editor(root)
    move_first_box(dataset, editor)
    editor.close(TIMEOUT_SECONDS)
    assert (root / "a.txt").read_text().startswith("2 0.22")
