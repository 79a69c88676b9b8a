"""Saving keeps a shared directory usable by the other members of its group."""

import os
import stat
import sys

import pytest

from tests.support.label_samples import SINGLE_IMAGE_DATASETS, TIMEOUT_SECONDS, move_first_box

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux groups and extended attributes")


def select_group_id():
    """Return a group that the process may assign, other than its own if there is one."""
    return 4242 if os.geteuid() == 0 else max(os.getgroups(), key=os.getegid().__ne__, default=os.getegid())


def test_save_keeps_group_and_extended_attributes(make_dataset, open_editor):
    path = make_dataset(SINGLE_IMAGE_DATASETS["yolo"]) / "a.txt"
    os.chown(path, -1, select_group_id())
    try:
        os.setxattr(path, "user.tag", b"checked")
    except OSError:
        pytest.skip("the file system has no extended attributes")
    old_content = path.read_bytes()
    dataset, editor = open_editor(path.parent)
    move_first_box(dataset, editor)
    editor.close(TIMEOUT_SECONDS)
    assert path.read_bytes() != old_content
    assert (path.stat().st_gid, os.getxattr(path, "user.tag")) == (select_group_id(), b"checked")


@pytest.mark.parametrize("mode", [0o775, 0o755])
def test_sidecar_has_group_rights_of_dataset(mode, make_dataset, open_editor):
    root = make_dataset(SINGLE_IMAGE_DATASETS["yolo"])
    os.chown(root, -1, select_group_id())
    root.chmod(mode)
    old_umask = os.umask(0o022)
    try:
        dataset, editor = open_editor(root)
        move_first_box(dataset, editor)
        statuses = [path.stat() for path in (root / ".boxwright").glob("state.sqlite*")]
        editor.close(TIMEOUT_SECONDS)
    finally:
        os.umask(old_umask)
    statuses += [path.stat() for path in (root / ".boxwright", *(root / ".boxwright").rglob("*"))]
    assert {status.st_mode & stat.S_IWGRP for status in statuses} == {mode & stat.S_IWGRP}
    if mode & stat.S_IWGRP:
        assert {status.st_gid for status in statuses} == {select_group_id()}
