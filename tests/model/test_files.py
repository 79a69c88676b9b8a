import os
from contextlib import nullcontext
from itertools import count
from pathlib import Path

import pytest

from model.errors import FileError
from model.files import (
    atomic_write,
    atomic_write_bytes,
    get_file_signature,
    read_bytes,
    try_get_file_signature,
    walk_files,
)


def test_failed_atomic_write_keeps_old_content_and_no_temporary_file(tmp_path):
    path = tmp_path / "a.txt"
    atomic_write_bytes(path, b"old")
    with pytest.raises(FileError, match=r"a\.txt: No space"), atomic_write(path) as temporary_path:
        temporary_path.write_bytes(b"ne")
        raise OSError(28, "No space left on device")
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [b"old"]


def test_atomic_write_preserves_permissions(tmp_path):
    path = tmp_path / "a.txt"
    path.touch(0o640)
    atomic_write_bytes(path, b"new")
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"new", 0o640)


def test_atomic_write_gives_default_permissions_when_temporary_file_is_replaced(tmp_path):
    (tmp_path / "default").touch()
    with atomic_write(tmp_path / "new") as temporary_path:
        temporary_path.unlink()
        temporary_path.touch(0o600)
    assert (tmp_path / "new").stat().st_mode == (tmp_path / "default").stat().st_mode


@pytest.mark.parametrize(("failure_count", "expected"), [(2, b"new"), (3, b"old")])
def test_atomic_write_retries_while_windows_holds_file_open(failure_count, expected, tmp_path, monkeypatch):
    path = tmp_path / "a.txt"
    path.write_bytes(b"old")
    original_replace = Path.replace
    attempts = count()

    def replace_after_failures(source, target):
        if next(attempts) < failure_count:
            raise PermissionError(13, "Access is denied")
        original_replace(source, target)

    monkeypatch.setattr("model.files._REPLACE_RETRY_DELAYS", (0, 0))
    monkeypatch.setattr(Path, "replace", replace_after_failures)
    with pytest.raises(FileError, match="denied") if expected == b"old" else nullcontext():
        atomic_write_bytes(path, b"new")
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [expected]


def test_read_bytes_rejects_file_over_limit(tmp_path):
    (tmp_path / "a.txt").write_bytes(b"12345")
    assert read_bytes(tmp_path / "a.txt", 5) == b"12345"
    with pytest.raises(FileError, match="over the limit"):
        read_bytes(tmp_path / "a.txt", 4)


def test_walk_files_skips_hidden_and_system_entries(tmp_path):
    for name in ("a.jpg", "$RECYCLE.BIN/b.jpg", "__MACOSX/c.jpg", "._a.jpg"):
        atomic_write_bytes(tmp_path / name, b"")
    assert walk_files(tmp_path) == ["a.jpg"]


def test_file_signature_has_size_and_modification_time(tmp_path):
    path = tmp_path / "a.txt"
    assert try_get_file_signature(path) is None
    with pytest.raises(FileError, match=r"a\.txt"):
        get_file_signature(path)
    path.write_bytes(b"123")
    os.utime(path, (0, 1_000_000_000))
    assert get_file_signature(path) == try_get_file_signature(path) == (3, 10**18)
