"""A released .boxwright/ directory opens with every mark, backup and unsaved edit."""

import shutil
import sqlite3
from contextlib import closing, contextmanager

import pytest

from model.data.discovery.open import open_dataset
from model.data.editing.editor import DatasetEditor
from model.review.label_issues import LabelIssue, LabelIssueType, NamedBox, is_issue_dismissed

RED_BOX = [4, 8, 28, 32]
BLUE_BOX = [36, 32, 60, 56]
UNSAVED_BOX = [40, 4, 56, 20]
TIMEOUT_SECONDS = 30


@pytest.fixture(params=["yolo", "coco"])
def dataset_root(request, golden_directory):
    return golden_directory / request.param


@contextmanager
def open_editor(dataset):
    """Yield an editor, and assert on exit that it has saved every edit."""
    editor = DatasetEditor(dataset, lambda status: None)
    try:
        yield editor
    finally:
        status = editor.close(TIMEOUT_SECONDS)
    assert not status.pending_count


def get_image_id(name):
    return f"images/train/{name}.png"


def assert_has_unsaved_edits(dataset):
    boxes = dataset.get_labels(get_image_id("unsaved")).boxes
    assert dataset.classes == ("red", "blue", "grün")
    assert boxes.xyxy.tolist() == [RED_BOX, BLUE_BOX, UNSAVED_BOX]
    assert boxes.class_ids.tolist() == [0, 1, 2]


def read_state_rows(dataset_root):
    with closing(sqlite3.connect(dataset_root / ".boxwright" / "state.sqlite")) as connection:
        return connection.execute("SELECT kind, name, value FROM state").fetchall()


def test_open_restores_review_marks(dataset_root):
    expected = {
        # Name: (state, reviewed, model-labeled).
        "reviewed": ("labelled", True, False),
        "empty": ("empty", True, False),
        "emptied": ("unlabelled", False, False),
        "accepted": ("labelled", False, True),
        "approved": ("labelled", True, False),
        "corrected": ("labelled", False, True),
        "unlabelled": ("unlabelled", False, False),
    }
    dataset = open_dataset(dataset_root)
    for name, marks in expected.items():
        labels = dataset.get_labels(get_image_id(name))
        assert (labels.state, labels.is_reviewed, labels.is_model_labeled) == marks, name
    assert dataset.get_class_color("blue") == "#12ab9f"
    assert dataset.get_problems() == []


@pytest.mark.parametrize("stored_value", ["missing", "wrong-class", "loose", "spurious", "duplicate"])
def test_dismissed_label_issue_stays_dismissed(dataset_root, stored_value):
    dataset = open_dataset(dataset_root)
    box = NamedBox("red", tuple(RED_BOX))
    label = None if stored_value == "missing" else box
    for name, expected in (("dismissed", True), ("reviewed", False)):
        issue = LabelIssue(get_image_id(name), LabelIssueType(stored_value), 1, label, 0, box)
        assert is_issue_dismissed(dataset, issue) == expected


def test_open_applies_journal(dataset_root):
    assert_has_unsaved_edits(open_dataset(dataset_root))


def test_editor_flushes_journal_to_label_files(dataset_root):
    with open_editor(open_dataset(dataset_root)):
        pass
    assert "journal" not in {kind for kind, _, _ in read_state_rows(dataset_root)}
    shutil.rmtree(dataset_root / ".boxwright")
    assert_has_unsaved_edits(open_dataset(dataset_root))


def test_journal_is_withheld_after_class_list_is_reordered(golden_directory):
    """Only the `meaning` row tells that the journal's class ids belong to another class list."""
    dataset_root = golden_directory / "yolo"
    with closing(sqlite3.connect(dataset_root / ".boxwright" / "state.sqlite")) as connection, connection:
        connection.execute("DELETE FROM state WHERE name = ?", [b"data.yaml\0"])
    (dataset_root / "data.yaml").write_bytes(b"train: images/train\nval: images/val\nnames: [blue, red, x]\n")
    assert len(open_dataset(dataset_root).get_labels(get_image_id("unsaved")).boxes) == 2


def test_restore_original_uses_backups_and_origin_rows(dataset_root):
    dataset = open_dataset(dataset_root)
    with open_editor(dataset) as editor:
        editor.set_reviewed(get_image_id("corrected"), True)
        for name in ("corrected", "emptied", "accepted"):
            editor.restore_original(get_image_id(name))
        for name in ("corrected", "emptied"):
            assert dataset.get_labels(get_image_id(name)).boxes.xyxy.tolist() == [RED_BOX, BLUE_BOX]
        assert dataset.get_labels(get_image_id("corrected")).is_model_labeled
        assert dataset.get_labels(get_image_id("accepted")).state == "unlabelled"


def test_rename_class_updates_origin_rows(dataset_root):
    dataset = open_dataset(dataset_root)
    with open_editor(dataset) as editor:
        editor.rename_class(0, "crimson")
    origins = {name: value for kind, name, value in read_state_rows(dataset_root) if kind == "origin"}
    assert origins[get_image_id("emptied").encode()].endswith(b'"crimson", "blue"]')


def test_unmarking_review_restores_model_labeled_state(dataset_root):
    dataset = open_dataset(dataset_root)
    with open_editor(dataset) as editor:
        editor.set_reviewed(get_image_id("approved"), False)
        assert dataset.get_labels(get_image_id("approved")).is_model_labeled
