"""Restoring an image's original labels, including after class changes."""

import json

import pytest

from model.boxes import Boxes
from model.data.discovery.open import open_dataset
from model.errors import BoxwrightError
from tests.support.editing_samples import TWO_IMAGE_DATASETS, get_class_names
from tests.support.label_samples import (
    BOX,
    LABEL_FILES,
    SINGLE_IMAGE_DATASETS,
    TIMEOUT_SECONDS,
    YOLO_ROW,
    get_xyxy,
    make_coco_json,
    move_first_box,
)

for_each_format = pytest.mark.parametrize("format_name", SINGLE_IMAGE_DATASETS)


@for_each_format
def test_original_is_backed_up_and_restored_after_reopening(
    format_name, make_dataset, open_editor, read_files
):
    root = make_dataset(SINGLE_IMAGE_DATASETS[format_name])
    before = read_files(root)
    for _ in range(2):
        dataset, editor = open_editor(root)
        move_first_box(dataset, editor)
        editor.close(TIMEOUT_SECONDS)
    label_file = LABEL_FILES[format_name]
    assert (root / f".boxwright/originals/{label_file}.original").read_bytes() == before[label_file]
    dataset, editor = open_editor(root)
    editor.restore_original("a.jpg")
    assert get_xyxy(dataset) == [BOX]
    editor.close(TIMEOUT_SECONDS)
    assert read_files(root) == before


@pytest.mark.parametrize("format_name", TWO_IMAGE_DATASETS)
@pytest.mark.parametrize("is_deleted_first", [False, True])
def test_restored_box_follows_renames_and_merges(format_name, is_deleted_first, make_dataset, open_editor):
    root = make_dataset(TWO_IMAGE_DATASETS[format_name])
    dataset, editor = open_editor(root)
    if is_deleted_first:
        editor.set_boxes("a.jpg", Boxes.from_arrays(), "Delete")
    editor.rename_class(2, "hen")
    editor.merge_classes(2, 1)
    editor.rename_class(1, "hound")
    editor.add_class("bird")
    editor.close(TIMEOUT_SECONDS)
    dataset, editor = open_editor(root)
    editor.restore_original("a.jpg")
    editor.close(TIMEOUT_SECONDS)
    assert get_class_names(dataset) == get_class_names(open_dataset(root)) == ["hound"]


@pytest.mark.parametrize("format_name", ["yolo", "coco"])
def test_restore_is_rejected_until_deleted_class_is_added_again(
    format_name, make_dataset, open_editor, wait_until_saved
):
    dataset, editor = open_editor(make_dataset(TWO_IMAGE_DATASETS[format_name]))
    editor.delete_class(2)
    editor.add_class("zebra")
    wait_until_saved(editor)
    assert dataset.classes == ("cat", "dog", *["unused-2"] * (format_name == "yolo"), "zebra")
    with pytest.raises(BoxwrightError, match="bird, which no longer exists"):
        editor.restore_original("a.jpg")
    editor.add_class("bird")
    editor.restore_original("a.jpg")
    assert get_class_names(dataset) == ["bird"]


def test_restored_coco_annotation_keeps_its_position(make_dataset, open_editor):
    document = make_coco_json("a.jpg")
    document["annotations"].append(document["annotations"][0] | {"id": 2, "bbox": [1, 1, 5, 5]})
    root = make_dataset({"a.jpg": None, "all.json": document})
    dataset, editor = open_editor(root)
    editor.set_boxes("a.jpg", dataset.get_labels("a.jpg").boxes[1:], "Delete")
    editor.close(TIMEOUT_SECONDS)
    _, editor = open_editor(root)
    editor.restore_original("a.jpg")
    editor.close(TIMEOUT_SECONDS)
    assert json.loads((root / "all.json").read_text()) == document


def test_external_class_reorder_blocks_undo_but_not_restore(make_dataset, open_editor, wait_until_saved):
    dataset, editor = open_editor(make_dataset(TWO_IMAGE_DATASETS["yolo"]))
    editor.set_boxes("a.jpg", Boxes.from_arrays(), "Delete")
    wait_until_saved(editor)
    make_dataset({"classes.txt": "bird\ndog\ncat", "b.txt": "2" + YOLO_ROW[1:]})
    editor.reload_image("a.jpg")
    with pytest.raises(BoxwrightError, match=r"class that a\.txt used has changed"):
        editor.undo()
    editor.restore_original("a.jpg")
    assert get_class_names(dataset) == ["bird"]
