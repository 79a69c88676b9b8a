"""Saving when the disk is full or read-only, or another window has the dataset open."""

import errno
import json
import os
import shutil

import pytest

from model.boxes import Boxes
from model.data.discovery.open import open_dataset
from model.errors import BoxwrightError
from tests.support.label_samples import (
    MOVED_BOXES,
    SINGLE_IMAGE_DATASETS,
    TIMEOUT_SECONDS,
    get_xyxy,
    make_coco_json,
    move_first_box,
)

for_each_format = pytest.mark.parametrize("format_name", SINGLE_IMAGE_DATASETS)


@for_each_format
@pytest.mark.parametrize("journal_fails", [False, True])
def test_full_disk_keeps_edits_and_retries(
    format_name, journal_fails, make_dataset, open_editor, wait_until_saved, monkeypatch, read_files
):
    root = make_dataset(
        SINGLE_IMAGE_DATASETS[format_name] | ({".boxwright": "not a directory"} if journal_fails else {})
    )
    before = read_files(root)
    statuses = []
    dataset, editor = open_editor(root, statuses.append)

    def raise_disk_full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", raise_disk_full)
        move_first_box(dataset, editor)
        editor.set_reviewed("a.jpg", True)
        assert (
            wait_until_saved(editor, lambda status: status.error_message and status in statuses).pending_count
            == 1
        )
        assert read_files(root) == before
        assert get_xyxy(dataset) == get_xyxy(open_dataset(root)) == MOVED_BOXES
    if journal_fails:
        (root / ".boxwright").unlink()
    wait_until_saved(editor)
    editor.close(TIMEOUT_SECONDS)
    copy = open_dataset(shutil.copytree(root, root.with_name("copy")))
    assert get_xyxy(copy) == MOVED_BOXES
    assert copy.get_labels("a.jpg").is_reviewed is True
    assert copy.working_copy.recovered_entries == {}


def test_edits_in_read_only_directory_are_saved_by_next_editor(make_dataset, open_editor, wait_until_saved):
    root = make_dataset({"a.jpg": None, "all.json": make_coco_json("a.jpg")})
    root.chmod(0o555)
    if os.access(root, os.W_OK):
        root.chmod(0o755)
        (root / ".boxwright").write_text("Permissions do not apply to root, so a file blocks the directory.")
    for _ in range(2):
        dataset, editor = open_editor(root)
        editor.set_boxes(
            "a.jpg",
            Boxes.concatenate([dataset.get_labels("a.jpg").boxes, Boxes.from_arrays(MOVED_BOXES)]),
            "Draw",
        )
        assert (
            wait_until_saved(editor, lambda status: status.error_message).pending_count
            == editor.close(TIMEOUT_SECONDS).pending_count
            == 1
        )
    root.chmod(0o755)
    (root / ".boxwright").unlink(missing_ok=True)
    assert open_editor(root)[1].close(TIMEOUT_SECONDS).pending_count == 0
    assert [row["id"] for row in json.loads((root / "all.json").read_text())["annotations"]] == [1, 2, 3]


@pytest.mark.parametrize("is_same_user", [True, False])
def test_second_editor_is_read_only(is_same_user, make_dataset, open_editor, monkeypatch, tmp_path):
    root = make_dataset(SINGLE_IMAGE_DATASETS["yolo"])
    first = open_editor(root)
    if not is_same_user:
        monkeypatch.setenv("BOXWRIGHT_CACHE", str(tmp_path / "other"))
    second = open_editor(root / "a.jpg")
    move_first_box(*first)
    with pytest.raises(BoxwrightError, match="another window"):
        move_first_box(*second)
    assert second[1].status.read_only_reason
    for _, editor in (first, second):
        editor.close(TIMEOUT_SECONDS)
    move_first_box(*open_editor(root))
    assert get_xyxy(open_dataset(root)) == [[14, 10, 34, 30]]
