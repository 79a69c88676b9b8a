"""External changes to label files are loaded, and never silently overwritten."""

import json

import pytest

from model.boxes import Boxes
from model.data.discovery.open import open_dataset
from model.errors import BoxwrightError
from tests.support.editing_samples import TWO_IMAGE_DATASETS, get_class_names
from tests.support.label_samples import (
    BOX,
    LABEL_FILES,
    MOVED_BOXES,
    SINGLE_IMAGE_DATASETS,
    TIMEOUT_SECONDS,
    YOLO_ROW,
    get_xyxy,
    make_coco_json,
    move_first_box,
)

for_each_format = pytest.mark.parametrize("format_name", SINGLE_IMAGE_DATASETS)


def modify_externally(path):
    """Move the bottom of the box from 30 to 40, as another program would."""
    text = path.read_text().replace("0.4 0.2 0.4", "0.5 0.2 0.6").replace("30</ymax", "40</ymax")
    path.write_text(text.replace("30]]", "40]]").replace("20, 20]", "20, 30.0]"))


@for_each_format
@pytest.mark.parametrize("keep_local", [False, True])
def test_external_change_conflicts_until_resolved(
    format_name, keep_local, make_dataset, open_editor, wait_until_saved
):
    root = make_dataset(SINGLE_IMAGE_DATASETS[format_name])
    path = root / LABEL_FILES[format_name]
    dataset, editor = open_editor(root)
    dataset.get_labels("a.jpg")
    modify_externally(path)
    external_content = path.read_bytes()
    move_first_box(dataset, editor)
    assert wait_until_saved(editor, lambda status: status.conflicts).conflicts == ("a.jpg",)
    assert path.read_bytes() == external_content
    assert get_xyxy(dataset) == MOVED_BOXES
    editor.resolve_conflicts(keep_local)
    assert wait_until_saved(editor).conflicts == ()
    if keep_local:
        assert [copy.read_bytes() for copy in (root / ".boxwright/replaced").iterdir()] == [external_content]
    else:
        assert path.read_bytes() == external_content
        assert get_xyxy(dataset) == [[10, 10, 30, 40]]
        editor.undo()
    editor.close(TIMEOUT_SECONDS)
    assert get_xyxy(open_dataset(root)) == MOVED_BOXES


@for_each_format
def test_reload_image_loads_external_change_and_rejects_stale_edits(
    format_name, make_dataset, open_editor, wait_until_saved
):
    root = make_dataset(SINGLE_IMAGE_DATASETS[format_name])
    dataset, editor = open_editor(root)
    move_first_box(dataset, editor, (0, 0, 0, 0.0))
    move_first_box(dataset, editor, (1, 0, 1, 0))
    wait_until_saved(editor)
    stale_boxes = dataset.get_labels("a.jpg").boxes
    assert not editor.reload_image("a.jpg")
    modify_externally(root / LABEL_FILES[format_name])
    assert editor.reload_image("a.jpg")
    assert get_xyxy(dataset) == [[11, 10, 31, 40]]
    with pytest.raises(BoxwrightError, match="has changed"):
        editor.set_boxes("a.jpg", stale_boxes, "Move")
    with pytest.raises(BoxwrightError, match="Another program"):
        editor.undo()
    assert editor.next_undo.description == "Nudge"
    assert editor.reload_image("a.jpg") is False


def test_external_coco_additions_are_merged_with_local_edits(make_dataset, open_editor):
    root = make_dataset({"a.jpg": None, "b.jpg": None, "c.jpg": None, "all.json": make_coco_json("a.jpg")})
    _, editor = open_editor(root)
    make_dataset({"all.json": make_coco_json("a.jpg", "b.jpg")})
    editor.set_boxes("c.jpg", Boxes.from_arrays(MOVED_BOXES), "Draw")
    assert editor.close(TIMEOUT_SECONDS).pending_count == 0
    reopened = open_dataset(root)
    assert [get_xyxy(reopened, image_id) for image_id in reopened.images] == [[BOX], [BOX], MOVED_BOXES]
    assert len({row["id"] for row in json.loads((root / "all.json").read_text())["annotations"]}) == 3


def test_external_class_list_change_is_reloaded_or_conflicts(make_dataset, open_editor, wait_until_saved):
    root = make_dataset(SINGLE_IMAGE_DATASETS["yolo"])
    dataset, editor = open_editor(root)
    make_dataset({"classes.txt": "cat\ndog\n"})
    assert editor.reload_image("a.jpg")
    make_dataset({"classes.txt": "cat\ndog\nox\n"})
    editor.add_class("hen")
    assert wait_until_saved(editor, lambda status: status.conflicts).conflicts == ("classes.txt",)
    assert editor.resolve_conflicts(keep_local=False).classes_changed
    assert dataset.classes == ("cat", "dog", "ox")


@pytest.mark.parametrize("next_action", ["reload", "reopen", "keep local"])
@pytest.mark.parametrize(
    ("class_list", "expected_class_id"), [("bird\ndog\ncat\n", "0"), ("cat\ndog\nox\n", "3")]
)
def test_unsaved_rows_are_remapped_after_external_class_list_change(
    next_action, class_list, expected_class_id, make_dataset, open_editor, wait_until_saved
):
    root = make_dataset(TWO_IMAGE_DATASETS["yolo"])
    dataset, editor = open_editor(root)
    dataset.get_labels("a.jpg")
    make_dataset({"classes.txt": class_list})
    move_first_box(dataset, editor)
    wait_until_saved(editor, lambda status: status.conflicts)
    assert (root / "a.txt").read_text() == "2" + YOLO_ROW[1:]
    assert get_xyxy(open_dataset(root)) == [BOX]
    if next_action == "reopen":
        editor.close(TIMEOUT_SECONDS)
        dataset, editor = open_editor(root)
    elif next_action == "reload":
        editor.reload_image("b.jpg")
    else:
        editor.resolve_conflicts(keep_local=True)
    assert (
        wait_until_saved(
            editor, lambda status: not status.pending_count and not status.conflicts
        ).error_message
        is None
    )
    assert (root / "a.txt").read_text() == f"{expected_class_id} 0.220000 0.4 0.2 0.4\n"
    assert get_class_names(dataset) == get_class_names(open_dataset(root)) == ["bird"]


def test_rows_of_new_class_survive_accepting_external_class_list(make_dataset, open_editor, wait_until_saved):
    root = make_dataset(SINGLE_IMAGE_DATASETS["yolo"])
    dataset, editor = open_editor(root)
    make_dataset({"classes.txt": "cat\nox\n"})
    with editor.group_edits("Draw"):
        editor.add_class("hen")
        editor.set_boxes("a.jpg", Boxes.from_arrays(BOX, 1), "Draw")
    wait_until_saved(editor, lambda status: status.conflicts)
    editor.resolve_conflicts(keep_local=False)
    editor.close(TIMEOUT_SECONDS)
    reopened = open_dataset(root)
    assert reopened.classes == ("cat", "ox", "hen")
    assert get_class_names(reopened) == ["hen"]
    assert get_class_names(dataset) == ["hen"]


def test_keep_local_does_not_overwrite_reordered_class_list(make_dataset, open_editor, wait_until_saved):
    root = make_dataset(TWO_IMAGE_DATASETS["yolo"])
    dataset, editor = open_editor(root)
    with editor.group_edits("Draw"):
        editor.add_class("hen")
        editor.set_boxes(
            "a.jpg", Boxes.concatenate([dataset.get_labels("a.jpg").boxes, Boxes.from_arrays(BOX, 3)]), "Draw"
        )
        make_dataset({"classes.txt": "bird\ndog\ncat", "a.txt": YOLO_ROW, "b.txt": "2" + YOLO_ROW[1:]})
    for conflict in ("classes.txt", "a.jpg"):
        wait_until_saved(editor, lambda status, conflict=conflict: status.conflicts == (conflict,))
        editor.resolve_conflicts(keep_local=True)
    editor.close(TIMEOUT_SECONDS)
    reopened = open_dataset(root)
    assert get_class_names(reopened) == ["bird", "hen"]
    assert get_class_names(reopened, "b.jpg") == ["cat"]


def test_conflicting_journal_entry_is_reported_and_ignored_by_readers(
    make_dataset, open_editor, wait_until_saved, run_inspect
):
    root = make_dataset(SINGLE_IMAGE_DATASETS["yolo"])
    dataset, editor = open_editor(root)
    dataset.get_labels("a.jpg")
    make_dataset({"a.txt": "0 0.2 0.5 0.2 0.6\n"})
    move_first_box(dataset, editor)
    editor.close(TIMEOUT_SECONDS)
    report = run_inspect(root)
    assert report["images"]["a.jpg"]["boxes"][0]["xyxy"] == [10, 10, 30, 40]
    assert [(problem["file"], "conflict" in problem["message"]) for problem in report["problems"]] == [
        ("a.txt", True)
    ]
    dataset, editor = open_editor(root)
    assert wait_until_saved(editor, lambda status: status.conflicts).conflicts == ("a.jpg",)
    assert get_xyxy(dataset) == [[12, 10, 32, 30]]
    assert dataset.get_problems() == []
