"""Sequences of edits in every format, verified by reopening the files."""

from contextlib import suppress

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from model.boxes import Boxes
from model.data.discovery.open import open_dataset
from model.errors import BoxwrightError, OperationCancelledError
from tests.support.label_samples import TIMEOUT_SECONDS

CASES = [
    "yolo-bom-crlf",
    "yolo-darknet-plain",
    "yolo-decimal-commas",
    "yolo-keypoint-rows",
    "yolo-polygons-and-boxes",
    "yolo-yaml-names-like-values",
    "yolo-yaml-parent-paths",
    "yolo-zero-size-box",
    "voc-exif-ignored-when-labelled",
    "voc-float-and-swapped",
    "voc-parts-and-difficult",
    "coco-crowd-region",
    "coco-one-file-per-split",
    "coco-string-ids",
    "coco-zero-and-sparse-ids",
    "labelme-point-and-line",
    "labelme-shapes",
]
for_each_format = pytest.mark.parametrize(
    "case",
    ["yolo-darknet-plain", "voc-stale-filename", "coco-one-file-per-split", "labelme-windows-image-path"],
)
ACTIONS = [
    "add",
    "move",
    "relabel",
    "delete",
    "class",
    "rename",
    "merge",
    "drop",
    "undo",
    "redo",
    "empty",
    "review",
    "restore",
]
coordinates = st.integers(0, 20)
xyxy_boxes = st.tuples(coordinates, coordinates, st.integers(3, 25), st.integers(3, 25)).map(
    lambda xywh: (xywh[0], xywh[1], xywh[0] + xywh[2], xywh[1] + xywh[3])
)
action_lists = st.lists(
    st.tuples(st.sampled_from(ACTIONS), st.integers(0, 9), st.integers(0, 9), xyxy_boxes), max_size=14
)


def describe_labels(dataset):
    labels_by_image = {}
    for image_id in dataset.images:
        labels = dataset.get_labels(image_id)
        names = [dataset.classes[class_id] for class_id in labels.boxes.class_ids]
        labels_by_image[image_id] = (
            labels.state,
            labels.is_reviewed,
            names,
            labels.boxes.xyxy.round(2).tolist(),
        )
    return labels_by_image


def apply_action(dataset, editor, step, action, first_index, second_index, xyxy):
    image_id = dataset.images[first_index % len(dataset.images)]
    boxes = dataset.get_labels(image_id).boxes
    class_count = len(dataset.classes)
    is_selected = np.arange(len(boxes)) == second_index % max(len(boxes), 1)
    if action in ("undo", "redo"):
        getattr(editor, action)()
    elif action == "class" or not class_count:
        editor.add_class(f"new: <{step}> é")
    elif action == "rename":
        editor.rename_class(first_index % class_count, f"{step} & #'{second_index}'")
    elif action == "merge" and first_index % class_count != second_index % class_count:
        editor.merge_classes(first_index % class_count, second_index % class_count)
    elif action == "drop":
        editor.delete_class(first_index % class_count)
    elif action == "restore":
        with suppress(BoxwrightError):
            editor.restore_original(image_id)
    elif action == "review":
        editor.set_reviewed(image_id, second_index % 2 == 0)
    elif action == "empty" and not len(boxes):
        editor.mark_as_background(image_id)
    else:
        expected = {
            "move": boxes.replace(xyxy=np.where(is_selected[:, None], xyxy, boxes.xyxy)),
            "relabel": boxes.replace(
                class_ids=np.where(is_selected, first_index % class_count, boxes.class_ids)
            ),
            "delete": boxes[~is_selected],
        }.get(action, Boxes.concatenate([boxes, Boxes.from_arrays(xyxy, second_index % class_count)]))
        editor.set_boxes(image_id, expected, action)
        actual = dataset.get_labels(image_id).boxes
        assert actual.xyxy == pytest.approx(expected.xyxy, abs=0.01)
        assert actual.class_ids.tolist() == expected.class_ids.tolist()
        assert actual.ids[expected.ids >= 0].tolist() == expected.ids[expected.ids >= 0].tolist()


@pytest.mark.parametrize("case", CASES)
@settings(max_examples=7, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(script=action_lists)
def test_random_edits_are_saved_and_undo_restores_original_bytes(
    case, copy_case, open_editor, read_files, wait_until_saved, script
):
    root = copy_case(case)
    original_files = read_files(root)
    dataset, editor = open_editor(root)
    initial_labels = describe_labels(dataset)
    initial_ids = [dataset.get_labels(image_id).boxes.ids.tolist() for image_id in dataset.images]
    for step, action in enumerate(script):
        apply_action(dataset, editor, step, *action)
    wait_until_saved(editor)
    edited_labels = describe_labels(dataset)
    assert describe_labels(open_dataset(root)) == edited_labels
    names = [name for _, _, boxes, _ in edited_labels.values() for name in boxes]
    assert dataset.get_class_counts() == [names.count(name) for name in dataset.classes]
    assert dataset.get_reviewed_count() == sum(is_reviewed for _, is_reviewed, _, _ in edited_labels.values())
    while editor.undo():
        pass
    assert editor.close(TIMEOUT_SECONDS).pending_count == 0
    assert read_files(root) == original_files
    assert describe_labels(dataset) == initial_labels
    assert [dataset.get_labels(image_id).boxes.ids.tolist() for image_id in dataset.images] == initial_ids


@for_each_format
def test_undoing_first_box_of_added_image_restores_files(
    case, copy_case, open_editor, read_files, wait_until_saved
):
    root = copy_case(case)
    dataset, editor = open_editor(root)
    image_id = editor.add_image(np.zeros((40, 60, 3), np.uint8), "../cam 1")
    assert editor.add_image(np.zeros((40, 60, 3), np.uint8), "../cam 1") == image_id.replace(".jpg", "-2.jpg")
    dataset.build_index()
    before = read_files(root)
    editor.set_boxes(image_id, Boxes.from_arrays([5, 6, 30, 31], 1), "Draw")
    wait_until_saved(editor)
    assert describe_labels(open_dataset(root))[image_id] == (
        "labelled",
        False,
        [dataset.classes[1]],
        [[5, 6, 30, 31]],
    )
    assert editor.undo().images == (image_id,)
    wait_until_saved(editor)
    assert dataset.get_labels(image_id).state == "unlabelled"
    assert read_files(root) == before


@for_each_format
def test_deleting_last_box_does_not_mark_background(case, copy_case, open_editor, wait_until_saved):
    dataset, editor = open_editor(copy_case(case))
    image_id = dataset.images[0]
    with pytest.raises(BoxwrightError, match="with boxes"):
        editor.mark_as_background(image_id)
    editor.set_boxes(image_id, Boxes.from_arrays(), "Delete")
    wait_until_saved(editor)
    assert open_dataset(dataset.root).get_labels(image_id).state == "unlabelled"
    editor.mark_as_background(image_id)
    wait_until_saved(editor)
    assert describe_labels(open_dataset(dataset.root))[image_id] == ("empty", True, [], [])


@for_each_format
def test_cancelled_merge_and_failed_group_are_rolled_back(case, copy_case, open_editor, read_files):
    root = copy_case(case)
    dataset, editor = open_editor(root)
    files = read_files(root)
    before = describe_labels(dataset)
    dataset.build_index()

    def cancel_row_rewrite(done, total):
        if total == 1:
            raise OperationCancelledError

    with pytest.raises(OperationCancelledError):
        editor.merge_classes(1, 0, cancel_row_rewrite)
    with pytest.raises(BoxwrightError, match="cover some"), editor.group_edits("Both"):
        editor.add_class("pen")
        editor.set_boxes(dataset.images[0], Boxes.from_arrays(), "Delete")
        editor.set_boxes(dataset.images[1], Boxes.from_arrays([500, 500, 600, 600]), "Draw")
    assert editor.next_undo is None
    editor.close(TIMEOUT_SECONDS)
    assert describe_labels(dataset) == before
    assert read_files(root) == files
    assert "pen" not in dataset.classes
