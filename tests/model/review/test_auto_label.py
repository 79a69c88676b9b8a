"""Auto-labeling, and the effects of the model-labeled mark."""

import os
import subprocess
import sys

import pytest
from PIL import Image

from model.boxes import Boxes
from model.data.convert import convert_dataset
from model.data.types import LabelState
from model.errors import BoxwrightError, OperationCancelledError, ignore_progress
from model.evaluation.subset import select_subset
from model.review.auto_label import AutoLabelOptions, apply_auto_labels, find_auto_label_candidates
from model.training.data.snapshot import create_snapshot
from tests.support.editing_samples import (
    ALL_CLASS_IDS,
    DOG_XYXY,
    auto_label_all,
    create_detector,
    get_class_names,
)
from tests.support.label_samples import (
    BOX,
    SINGLE_IMAGE_DATASETS,
    TIMEOUT_SECONDS,
    YOLO_ROW,
    get_xyxy,
    move_first_box,
    open_indexed,
)


def get_model_labeled_ids(dataset):
    return [image_id for image_id in dataset.images if dataset.get_labels(image_id).is_model_labeled]


@pytest.fixture
def root(make_dataset):
    return make_dataset({**SINGLE_IMAGE_DATASETS["yolo"], "b.jpg": None, "c.jpg": None})


@pytest.mark.parametrize("format_name", SINGLE_IMAGE_DATASETS)
def test_auto_label_is_one_undo_step_for_unlabeled_images(
    format_name, make_dataset, open_editor, wait_until_saved
):
    root = make_dataset({**SINGLE_IMAGE_DATASETS[format_name], "b.jpg": None, "c.jpg": None})
    dataset, editor = open_editor(root)
    assert auto_label_all(dataset, editor).images == ("b.jpg", "c.jpg")
    wait_until_saved(editor)
    reopened = open_indexed(root)
    assert get_model_labeled_ids(reopened) == ["b.jpg", "c.jpg"]
    assert reopened.get_model_labeled_count() == 2
    assert get_class_names(reopened, "b.jpg") == ["cat", "dog"]
    assert get_xyxy(reopened, "b.jpg") == [BOX, DOG_XYXY]
    assert get_xyxy(reopened) == [BOX]
    editor.undo()
    wait_until_saved(editor)
    reopened = open_indexed(root)
    assert editor.next_undo is None
    assert reopened.classes == ("cat",)
    assert not get_model_labeled_ids(reopened)
    assert reopened.get_summary("b.jpg").state == LabelState.UNLABELED
    editor.redo()
    assert get_model_labeled_ids(dataset) == ["b.jpg", "c.jpg"]
    assert dataset.get_model_labeled_count() == 2


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (AutoLabelOptions(0.85, ALL_CLASS_IDS), {"a.jpg": ["cat"], "b.jpg": ["cat"]}),
        (AutoLabelOptions(0.3, ALL_CLASS_IDS), {"a.jpg": ["cat"], "b.jpg": ["cat", "dog", "bird"]}),
        (AutoLabelOptions(0.3, [0]), {"a.jpg": ["cat"], "b.jpg": ["cat", "cat"]}),
        (AutoLabelOptions(0.5, ALL_CLASS_IDS, True), {"a.jpg": ["cat", "dog"], "b.jpg": ["cat", "dog"]}),
    ],
)
def test_accepted_boxes_match_preview(options, expected, root, open_editor):
    dataset, editor = open_editor(root)
    candidates = find_auto_label_candidates(dataset, ["a.jpg", "b.jpg"], create_detector())
    assert len(candidates.select_predictions(options)) == sum(map(len, expected.values())) - 1
    apply_auto_labels(dataset, editor, candidates, options)
    assert {image_id: get_class_names(dataset, image_id) for image_id in dataset.images} == expected | {
        "c.jpg": []
    }


def test_manual_edits_after_preview_take_precedence(make_dataset, open_editor, wait_until_saved):
    files = {f"{name}.jpg": None for name in "abcde"}
    root = make_dataset(files | {"classes.txt": "fox\n", "a.txt": YOLO_ROW, "e.txt": "not a row\n"})
    dataset, editor = open_editor(root)
    candidates = find_auto_label_candidates(dataset, dataset.images, create_detector())
    editor.mark_as_background("b.jpg")
    editor.set_reviewed("c.jpg", True)
    editor.dismiss_prediction("d.jpg", "cat", BOX)
    apply_auto_labels(dataset, editor, candidates, AutoLabelOptions(0.7, range(4), include_labeled=True))
    assert [get_class_names(dataset, image_id) for image_id in dataset.images] == [
        ["fox", "dog"],
        [],
        [],
        ["dog"],
        [],
    ]
    wait_until_saved(editor)
    assert (root / "a.txt").read_text().startswith(YOLO_ROW)
    assert (root / "e.txt").read_text() == "not a row\n"


def test_cancellation_or_replaced_image_changes_nothing(root, open_editor, read_files):
    def cancel_after_first_image(done, total):
        if done:
            raise OperationCancelledError

    dataset, editor = open_editor(root)
    with pytest.raises(OperationCancelledError):
        auto_label_all(dataset, editor, progress=cancel_after_first_image)
    candidates = find_auto_label_candidates(dataset, dataset.images, create_detector())
    Image.new("RGB", (100, 50), "red").save(root / "c.jpg")
    os.utime(root / "c.jpg", (1, 1))
    before = read_files(root)
    with pytest.raises(BoxwrightError, match=r"c\.jpg has changed"):
        apply_auto_labels(dataset, editor, candidates, AutoLabelOptions(0.5, ALL_CLASS_IDS))
    assert dataset.classes == ("cat",)
    assert get_class_names(dataset, "b.jpg") == []
    assert get_model_labeled_ids(dataset) == []
    assert editor.next_undo is None
    assert not dataset.working_copy.unsaved_documents
    editor.close(TIMEOUT_SECONDS)
    assert read_files(root) == before


KILL_SCRIPT = """
import os, sys
from pathlib import Path
from model.data.discovery.open import open_dataset
from model.data.editing.editor import DatasetEditor
from tests.support.editing_samples import auto_label_all

dataset = open_dataset(Path(sys.argv[1]))
editor = DatasetEditor(dataset, lambda _: None)
auto_label_all(dataset, editor, None, lambda position, _: position == int(sys.argv[2]) and os._exit(9))
os._exit(9)
"""


@pytest.mark.parametrize(("kill_position", "expected"), [(1, []), (-1, ["b.jpg", "c.jpg"])])
def test_auto_label_is_atomic_under_kill(kill_position, expected, root, request):
    command = [sys.executable, "-c", KILL_SCRIPT, str(root), str(kill_position)]
    assert subprocess.run(command, cwd=request.config.rootpath).returncode == 9
    dataset = open_indexed(root)
    assert (
        get_model_labeled_ids(dataset)
        == expected
        == [image_id for image_id in ("b.jpg", "c.jpg") if get_class_names(dataset, image_id)]
    )


def test_model_labeled_mark_survives_box_edits_until_review(root, open_editor):
    dataset, editor = open_editor(root)
    auto_label_all(dataset, editor)
    move_first_box(dataset, editor, image_id="b.jpg")
    assert get_model_labeled_ids(dataset) == ["b.jpg", "c.jpg"]
    editor.set_reviewed("b.jpg", True)
    assert get_model_labeled_ids(dataset) == ["c.jpg"]
    editor.undo()
    assert get_model_labeled_ids(dataset) == ["b.jpg", "c.jpg"]
    editor.set_boxes("b.jpg", Boxes.from_arrays(), "Delete")
    editor.set_boxes("b.jpg", Boxes.from_arrays(BOX), "Draw")
    editor.restore_original("c.jpg")
    assert not get_model_labeled_ids(dataset)
    assert dataset.get_model_labeled_count() == 0


def test_deleting_class_of_model_boxes_leaves_image_unlabeled(root, open_editor):
    dataset, editor = open_editor(root)
    auto_label_all(dataset, editor, AutoLabelOptions(0.7, [1]))
    editor.delete_class(dataset.classes.index("dog"))
    editor.set_reviewed("c.jpg", True)
    assert {dataset.get_labels(image_id).state for image_id in ("b.jpg", "c.jpg")} == {LabelState.UNLABELED}


def test_model_labeled_images_are_excluded_from_evaluation_and_training(make_dataset, open_editor):
    files = {f"images/{split}/{name}.jpg": None for split in ("train", "val") for name in "ab"}
    root = make_dataset(
        files | {"classes.txt": "cat\n", "labels/train/a.txt": YOLO_ROW, "labels/val/a.txt": YOLO_ROW}
    )
    dataset, editor = open_editor(root)
    auto_label_all(dataset, editor)
    subset, ground_truth = select_subset(dataset, "val", frozenset(), ignore_progress)
    assert subset.image_ids == ("images/val/a.jpg",)
    assert subset.excluded_counts == {"model-labelled": 1}
    assert ground_truth.get_boxes("images/val/b.jpg") is None
    training_snapshot = create_snapshot(dataset)
    assert [
        len(training_snapshot.training),
        len(training_snapshot.validation),
        training_snapshot.summary.excluded_counts,
    ] == [1, 1, {"model-labelled": 2}]
    editor.set_reviewed("images/val/b.jpg", True)
    assert subset.is_newly_eligible(dataset, "images/val/b.jpg")
    assert len(create_snapshot(dataset).validation) == 2


@pytest.mark.parametrize("format_name", SINGLE_IMAGE_DATASETS)
def test_conversion_preserves_model_labeled_mark(format_name, root, open_editor, run_inspect, tmp_path):
    dataset, editor = open_editor(root)
    auto_label_all(dataset, editor)
    losses = convert_dataset(dataset, format_name, tmp_path / "copy").losses
    assert [count for description, count in losses.items() if "model-labelled" in description] == [2]
    images = run_inspect(tmp_path / "copy")["images"]
    assert [image_id[-5:] for image_id in images if images[image_id].get("model_labelled")] == [
        "b.jpg",
        "c.jpg",
    ]


@pytest.mark.parametrize("format_name", SINGLE_IMAGE_DATASETS)
@pytest.mark.parametrize(
    "steps", ["", "move", "move review", "clear", "merge move review", "move restore move"]
)
def test_restoring_model_labeled_original_keeps_mark(
    format_name, steps, root, open_editor, wait_until_saved, tmp_path
):
    dataset, editor = open_editor(root)
    auto_label_all(dataset, editor)
    convert_dataset(dataset, format_name, root := tmp_path / "copy")
    dataset, editor = open_editor(root)
    image_id, other_image_id = get_model_labeled_ids(dataset)
    actions = {
        "move": lambda: move_first_box(dataset, editor, image_id=image_id),
        "review": lambda: editor.set_reviewed(image_id, True),
        "clear": lambda: editor.set_boxes(image_id, Boxes.from_arrays(), "Delete"),
        "merge": lambda: editor.merge_classes(1, 0),
        "restore": lambda: editor.restore_original(image_id),
    }
    for step in steps.split():
        actions[step]()
    assert not editor.close(TIMEOUT_SECONDS).pending_count
    dataset, editor = open_editor(root)
    editor.restore_original(image_id)
    wait_until_saved(editor)
    reopened = open_indexed(root)
    assert get_xyxy(reopened, image_id) == [BOX, DOG_XYXY]
    assert not reopened.get_labels(image_id).is_reviewed
    assert get_model_labeled_ids(reopened) == [image_id, other_image_id]
    assert select_subset(reopened, None, frozenset(), ignore_progress)[0].excluded_counts == {
        "model-labelled": 2
    }


def test_restoring_manual_original_clears_mark(root, open_editor, wait_until_saved):
    dataset, editor = open_editor(root)
    auto_label_all(dataset, editor, AutoLabelOptions(0.5, ALL_CLASS_IDS, include_labeled=True))
    wait_until_saved(editor)
    assert "a.jpg" in get_model_labeled_ids(dataset)
    editor.restore_original("a.jpg")
    assert get_xyxy(dataset) == [BOX]
    assert "a.jpg" not in get_model_labeled_ids(dataset)
    editor.undo()
    editor.set_reviewed("a.jpg", True)
    editor.restore_original("a.jpg")
    editor.set_reviewed("a.jpg", False)
    assert "a.jpg" not in get_model_labeled_ids(dataset)


def test_removing_review_restores_mark(root, open_editor):
    dataset, editor = open_editor(root)
    auto_label_all(dataset, editor)
    for image_id in ("a.jpg", "b.jpg", "b.jpg"):
        editor.set_reviewed(image_id, True)
    assert get_model_labeled_ids(dataset) == ["c.jpg"]
    for image_id in ("a.jpg", "b.jpg"):
        editor.set_reviewed(image_id, False)
    assert get_model_labeled_ids(dataset) == ["b.jpg", "c.jpg"]
