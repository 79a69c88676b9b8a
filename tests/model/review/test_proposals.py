import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from model.boxes import Boxes, box_iou
from model.review.auto_label import AutoLabelOptions, apply_auto_labels, find_auto_label_candidates
from model.review.proposals import group_by_object, merge_class_lists, remove_dismissed
from tests.support.fake_detector import FakeDetector

OBJECT_XYXY = [10, 10, 30, 30]
SHIFTED_XYXY = [11, 10, 31, 30]
OPTIONS = AutoLabelOptions(0.25, [0, 1])


def create_detector():
    return FakeDetector(["cat", "dog"], Boxes.from_arrays([OBJECT_XYXY, SHIFTED_XYXY], [1, 0], [0.9, 0.6]))


@given(st.integers(0, 2**32 - 1), st.integers(0, 40), st.integers(0, 3))
def test_group_by_object_matches_greedy_loop(seed, count, pinned_count):
    rng = np.random.default_rng(seed)
    top_left = rng.uniform(0, 20, (count, 2))
    boxes = Boxes.from_arrays(np.hstack([top_left, top_left + 20]), rng.integers(0, 4, count))
    iou = box_iou(boxes.xyxy, boxes.xyxy)
    expected = []
    for row, class_id in enumerate(boxes.class_ids):
        competing_rows = (
            other
            for other in range(row)
            if row >= pinned_count and expected[other] == other and iou[row, other] > 0.5
            if {class_id, boxes.class_ids[other]} not in ({class_id}, {1, 3})
        )
        expected.append(next(competing_rows, row))
    assert group_by_object(boxes, frozenset({(1, 3)}), pinned_count).tolist() == expected


def test_duplicate_class_names_keep_their_ids_and_can_be_dismissed():
    classes = ["crane", "dog", "crane"]
    assert merge_class_lists(classes, classes)[1].tolist() == [0, 1, 2]
    assert not len(remove_dismissed(Boxes.from_arrays(OBJECT_XYXY, 2), classes, [("crane", OBJECT_XYXY)]))


def test_auto_label_writes_one_class_per_object_and_respects_dismissal(make_dataset, open_editor):
    dataset, editor = open_editor(make_dataset({"classes.txt": "cat\ndog\n", "a.jpg": None, "b.jpg": None}))
    editor.dismiss_prediction("b.jpg", "dog", OBJECT_XYXY)
    candidates = find_auto_label_candidates(dataset, dataset.images, create_detector())
    apply_auto_labels(dataset, editor, candidates, OPTIONS)
    assert [dataset.get_labels(image_id).boxes.class_ids.tolist() for image_id in dataset.images] == [[1], []]


def test_auto_label_stacks_classes_if_labels_do(make_dataset, open_editor):
    files = {"classes.txt": "cat\ndog\n", "a.jpg": None, "b.jpg": None}
    dataset, editor = open_editor(make_dataset(files | {"b.txt": "0 .5 .5 .5 .5\n1 .5 .5 .5 .5\n"}))
    apply_auto_labels(
        dataset, editor, find_auto_label_candidates(dataset, ["a.jpg"], create_detector()), OPTIONS
    )
    assert dataset.get_labels("a.jpg").boxes.class_ids.tolist() == [1, 0]
