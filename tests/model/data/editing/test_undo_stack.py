"""Grouped steps, unlimited history, and steps that conflict with external changes."""

import numpy as np
import pytest

from model.boxes import Boxes
from model.data.discovery.open import open_dataset
from model.errors import BoxwrightError
from tests.support.editing_samples import TWO_IMAGE_DATASETS
from tests.support.label_samples import TIMEOUT_SECONDS, YOLO_ROW, move_first_box


def test_group_is_one_undo_step_and_marks_persist(make_dataset, open_editor):
    root = make_dataset({"a.jpg": None})
    dataset, editor = open_editor(root)
    with editor.group_edits("Accept"):
        editor.add_class("cat")
        editor.set_boxes("a.jpg", Boxes.from_arrays([10, 10, 30, 40], 0), "Draw")
    assert editor.undo().classes_changed
    assert dataset.classes == ()
    assert editor.next_undo is None
    assert editor.next_redo.description == "Accept"
    editor.redo()
    editor.dismiss_prediction("a.jpg", "dog", np.array([1, 2, 3, 4.5]))
    editor.set_class_color(0, "#102030")
    editor.rename_class(0, "kitten")
    editor.close(TIMEOUT_SECONDS)
    reopened = open_dataset(root)
    assert reopened.get_dismissed_predictions("a.jpg") == [("dog", (1, 2, 3, 4.5))]
    assert reopened.get_class_color("kitten") == "#102030"
    assert reopened.get_class_color("cat") is None


def test_undo_history_is_unlimited_in_large_document(make_dataset, open_editor, read_files):
    rows = "".join(f"0 0.{step:04} 0.5 0.02 0.1\n" for step in range(1000, 1200))
    root = make_dataset({"a.jpg": None, "a.txt": rows, "classes.txt": "cat\n"})
    before = read_files(root)
    dataset, editor = open_editor(root)
    for step in range(300):
        boxes = dataset.get_labels("a.jpg").boxes
        editor.set_boxes(
            "a.jpg", boxes.replace(xyxy=boxes.xyxy + (np.arange(200) == step % 200)[:, None]), "Nudge"
        )
    assert sum(1 for _ in iter(editor.undo, None)) == 300
    editor.close(TIMEOUT_SECONDS)
    assert read_files(root) == before


def test_conflicting_step_is_kept_and_skipped_until_conflict_clears(
    make_dataset, open_editor, wait_until_saved, read_files
):
    root = make_dataset(TWO_IMAGE_DATASETS["yolo"])
    before = read_files(root)
    dataset, editor = open_editor(root)
    move_first_box(dataset, editor, image_id="b.jpg")
    editor.merge_classes(2, 1)
    wait_until_saved(editor)
    merged_text = (root / "a.txt").read_text()
    make_dataset({"a.txt": merged_text + YOLO_ROW})
    with pytest.raises(BoxwrightError, match=r"changed a\.txt.*kept"):
        editor.undo()
    assert dataset.classes == ("cat", "dog", "unused-2")
    assert editor.next_undo.description == editor.undo().description == "Nudge"
    make_dataset({"a.txt": merged_text})
    assert editor.undo().description == "Merge bird into dog"
    editor.close(TIMEOUT_SECONDS)
    assert read_files(root) == before
