"""The sidecar directory: its creation, and validation of its untrusted content."""

import sqlite3
from contextlib import closing

import pytest

from model.boxes import Boxes
from model.data.discovery.open import open_dataset
from model.data.storage.journal import JournalEntry, encode_journal_key
from model.data.storage.sidecar import Sidecar
from model.data.types import DocumentKey
from model.errors import FileError
from tests.support.label_samples import BOX, SINGLE_IMAGE_DATASETS, TIMEOUT_SECONDS, YOLO_ROW, move_first_box

for_each_format = pytest.mark.parametrize("format_name", SINGLE_IMAGE_DATASETS)


def test_first_edit_creates_yolo_files_and_versioned_database(make_dataset, open_editor, read_files):
    root = make_dataset({"a.jpg": None})
    _, editor = open_editor(root)
    editor.add_class("cat")
    editor.set_boxes("a.jpg", Boxes.from_arrays(BOX, 0), "Draw")
    editor.set_reviewed("a.jpg", True)
    editor.close(TIMEOUT_SECONDS)
    files = read_files(root)
    del files["a.jpg"]
    assert files == {"classes.txt": b"cat\n", "a.txt": b"0 0.200000 0.400000 0.200000 0.400000\n"}
    with closing(sqlite3.connect(root / ".boxwright/state.sqlite")) as connection:
        assert connection.execute("PRAGMA user_version").fetchone() == (1,)
    reopened = open_dataset(root.rename(root.with_name("moved")))
    assert reopened.get_labels("a.jpg").is_reviewed is True
    assert reopened.get_reviewed_count() == 1


@for_each_format
def test_opening_dataset_writes_nothing(format_name, make_dataset, open_editor):
    root = make_dataset(SINGLE_IMAGE_DATASETS[format_name])
    for _ in range(2):
        before = {path: path.stat().st_mtime_ns for path in root.rglob("*")}
        dataset, editor = open_editor(root)
        dataset.build_index()
        editor.reload_image("a.jpg")
        editor.close(TIMEOUT_SECONDS)
        assert {path: path.stat().st_mtime_ns for path in root.rglob("*")} == before
        dataset, editor = open_editor(root)
        move_first_box(dataset, editor)
        editor.close(TIMEOUT_SECONDS)


@pytest.mark.parametrize("link", ["labels", "labels/a.txt", ".boxwright", ".boxwright/originals"])
def test_symlink_does_not_redirect_writes_outside_dataset(
    link, make_dataset, open_editor, read_files, wait_until_saved
):
    files = {
        "images/a.jpg": None,
        "labels/a.txt": YOLO_ROW,
        "classes.txt": "cat\n",
        ".boxwright/originals/x": "",
    }
    root = make_dataset(files)
    outside = make_dataset({}, "outside")
    (root / link).symlink_to((root / link).rename(outside / "target"))
    before = sorted(outside.rglob("*")), read_files(outside)
    dataset, editor = open_editor(root)
    try:
        move_first_box(dataset, editor, image_id="images/a.jpg")
        error_message = wait_until_saved(editor, lambda status: status.error_message).error_message
    except FileError as error:
        error_message = str(error)
    editor.close(TIMEOUT_SECONDS)
    assert "link" in error_message
    assert (sorted(outside.rglob("*")), read_files(outside)) == before


def test_stored_paths_and_journal_entries_affect_only_label_files(
    make_dataset, open_editor, read_files, tmp_path
):
    make_dataset({"b.jpg": None, "names.txt": "secret\n"}, "outside")
    darknet_data = f"names = ../outside/names.txt\ntrain = {tmp_path}/outside/train.txt\n"
    root = make_dataset({"a.jpg": None, "a.txt": YOLO_ROW, "obj.data": darknet_data})
    sidecar = Sidecar(root)
    entry = JournalEntry(YOLO_ROW.encode(), ("absent",)).to_bytes()
    files = ["../outside/new.txt", f"{tmp_path}/new.txt", "run.sh", "a.jpg"]
    sidecar.write_rows({encode_journal_key(DocumentKey(file)): entry for file in files})
    sidecar.close()
    before = read_files(tmp_path)
    dataset, editor = open_editor(root)
    dataset.build_index()
    editor.rename_class(0, "cat")
    editor.close(TIMEOUT_SECONDS)
    assert read_files(tmp_path) == before | {"set/classes.txt": b"cat\n"}


@pytest.mark.parametrize("script", ["CREATE VIEW state AS SELECT 1", "PRAGMA user_version = 2"])
def test_foreign_or_newer_database_is_reported_and_not_modified(script, make_dataset, open_editor):
    root = make_dataset(SINGLE_IMAGE_DATASETS["yolo"] | {".boxwright/state.sqlite": b""})
    with closing(sqlite3.connect(root / ".boxwright/state.sqlite")) as connection:
        connection.executescript(script)
    before = (root / ".boxwright/state.sqlite").read_bytes()
    dataset, editor = open_editor(root)
    assert "state.sqlite" in dataset.get_problems()[0].message
    editor.set_reviewed("a.jpg", True)
    assert "state.sqlite" in editor.close(TIMEOUT_SECONDS).error_message
    assert (root / ".boxwright/state.sqlite").read_bytes() == before
    assert open_dataset(root).get_labels("a.jpg").is_reviewed
