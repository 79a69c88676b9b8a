"""Marks stay with their image, whatever other programs do to the files."""

import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import PureWindowsPath

import pytest

from model.boxes import Boxes
from model.data.discovery.open import open_dataset
from model.data.storage import state_database
from model.data.storage.journal import JournalEntry, compute_fingerprint, encode_journal_key
from model.data.storage.sidecar import Sidecar
from model.data.types import DocumentKey
from tests.support.label_samples import BOX, SINGLE_IMAGE_DATASETS, TIMEOUT_SECONDS, YOLO_ROW


@pytest.fixture
def label_with_model(make_dataset, open_editor):
    """Create a dataset in which a model labeled 1.jpg and a person labeled 2.jpg. Return its root."""

    def create_dataset(directory=""):
        files = {"1.jpg": None, "2.jpg": None, "2.txt": YOLO_ROW, "classes.txt": "cat\n"}
        root = make_dataset({directory + file: content for file, content in files.items()})
        with (root / directory / "2.jpg").open("ab") as file:
            file.write(b"distinct")
        _, editor = open_editor(root / directory)
        editor.add_model_boxes("1.jpg", Boxes.from_arrays(BOX, 0))
        editor.close(TIMEOUT_SECONDS)
        return root

    return create_dataset


def move_image(root, old_stem, new_stem):
    (root / new_stem).parent.mkdir(exist_ok=True)
    for suffix in (".jpg", ".txt"):
        (root / f"{old_stem}{suffix}").rename(root / f"{new_stem}{suffix}")


def find_model_labeled(root):
    dataset = open_dataset(root)
    return [image_id for image_id in dataset.images if dataset.get_labels(image_id).is_model_labeled]


@pytest.mark.parametrize("moves", [[("1", "day2/1")], [("1", "renamed")], [("2", "3"), ("1", "2")]])
def test_marks_follow_moved_image(moves, label_with_model, open_editor):
    root = label_with_model()
    for move in moves:
        move_image(root, *move)
    image_id = f"{moves[-1][1]}.jpg"
    assert find_model_labeled(root) == [image_id]
    _, editor = open_editor(root)
    editor.set_reviewed(image_id, True)
    editor.close(TIMEOUT_SECONDS)
    assert find_model_labeled(root) == []


def test_marks_follow_swapped_names(label_with_model):
    root = label_with_model()
    for move in (("2", "temporary"), ("1", "2"), ("temporary", "1")):
        move_image(root, *move)
    assert find_model_labeled(root) == ["2.jpg"]


def test_marks_of_released_database_follow_file_name(label_with_model):
    root = label_with_model()
    with closing(sqlite3.connect(root / ".boxwright/state.sqlite")) as connection, connection:
        connection.execute("DELETE FROM state WHERE kind = 'identity'")
    move_image(root, "1", "day2/1")
    assert find_model_labeled(root) == ["day2/1.jpg"]


def test_parent_imports_marks_of_child_once(label_with_model, open_editor):
    root = label_with_model("day1/")
    assert find_model_labeled(root) == ["day1/1.jpg"]
    _, editor = open_editor(root)
    editor.set_reviewed("day1/1.jpg", True)
    editor.close(TIMEOUT_SECONDS)
    assert find_model_labeled(root) == []


@pytest.mark.parametrize("has_edit", [False, True])
def test_deleted_sidecar_is_rewritten(has_edit, label_with_model, open_editor, wait_until_saved):
    root = label_with_model()
    _, editor = open_editor(root)
    if has_edit:
        editor.set_reviewed("2.jpg", True)
        wait_until_saved(editor)
    shutil.rmtree(root / ".boxwright")
    editor.close(TIMEOUT_SECONDS)
    assert find_model_labeled(root) == ["1.jpg"]
    assert open_dataset(root).get_reviewed_count() == has_edit


def test_class_list_in_deleted_sidecar_is_rewritten(make_dataset, open_editor, wait_until_saved):
    root = make_dataset(SINGLE_IMAGE_DATASETS["voc"])
    _, editor = open_editor(root)
    editor.add_class("dog")
    wait_until_saved(editor)
    shutil.rmtree(root / ".boxwright")
    editor.close(TIMEOUT_SECONDS)
    assert "dog" in open_dataset(root).classes


@pytest.mark.skipif(not shutil.which("git"), reason="requires git")
def test_git_clean_keeps_sidecar_and_git_sees_removed_images(label_with_model, open_editor):
    root = label_with_model()
    _, editor = open_editor(root)
    editor.remove_images(["2.jpg"])
    editor.close(TIMEOUT_SECONDS)
    subprocess.run(["git", "init", "-q"], cwd=root, check=True)
    output = subprocess.check_output(["git", "clean", "-dn"], cwd=root, text=True)
    assert "_removed" in output
    assert ".boxwright" not in output


def test_unc_path_gives_uri_without_host():
    unc_path = PureWindowsPath(r"\\nas\share\a #1\state.sqlite")
    assert (
        state_database.format_sqlite_uri(unc_path, "mode=ro")
        == "file:////nas/share/a%20%231/state.sqlite?mode=ro"
    )


def test_network_share_uses_rollback_journal(label_with_model, open_editor, monkeypatch):
    root = label_with_model()
    monkeypatch.setattr(state_database, "is_network_path", lambda path: True)
    _, editor = open_editor(root)
    editor.set_reviewed("2.jpg", True)
    assert not list((root / ".boxwright").glob("state.sqlite-*"))
    with closing(sqlite3.connect(root / ".boxwright/state.sqlite", timeout=1)) as connection:
        assert connection.execute("PRAGMA journal_mode").fetchone() == ("delete",)
    assert open_dataset(root).get_reviewed_count() == 1
    assert find_model_labeled(root) == ["1.jpg"]


def test_parent_saves_unsaved_edit_of_child(label_with_model, open_editor):
    root = label_with_model("day1/")
    entry = JournalEntry(2 * YOLO_ROW.encode(), (compute_fingerprint(YOLO_ROW.encode()),))
    with closing(Sidecar(root / "day1")) as sidecar:
        sidecar.write_rows({encode_journal_key(DocumentKey("2.txt")): entry.to_bytes()})
    _, editor = open_editor(root)
    editor.close(TIMEOUT_SECONDS)
    assert (root / "day1/2.txt").read_text() == 2 * YOLO_ROW
