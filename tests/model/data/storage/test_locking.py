"""Inter-process directory locks."""

import subprocess
import sys
from io import FileIO

import pytest

from model.data.storage import locking
from model.data.storage.locking import LockHeldError, acquire_directory_lock

HOLDER_SCRIPT = """
import sys
from pathlib import Path
from model.data.storage.locking import acquire_directory_lock

lock_file = acquire_directory_lock(Path(sys.argv[1]))
print("locked", flush=True)
sys.stdin.read()
"""


def test_lock_is_exclusive_until_closed(tmp_path):
    with acquire_directory_lock(tmp_path / "new"), pytest.raises(LockHeldError):
        acquire_directory_lock(tmp_path / "new")
    acquire_directory_lock(tmp_path / "new").close()


def test_killing_holder_releases_lock(tmp_path, request):
    command = [sys.executable, "-c", HOLDER_SCRIPT, str(tmp_path)]
    with subprocess.Popen(
        command, cwd=request.config.rootpath, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as holder:
        assert holder.stdout.readline() == "locked\n"
        with pytest.raises(LockHeldError):
            acquire_directory_lock(tmp_path)
        holder.kill()
    acquire_directory_lock(tmp_path).close()


def test_holder_is_detected_without_write_permission(tmp_path, monkeypatch):
    # Simulated, because file permissions do not apply to root.
    def open_read_only(path, mode):
        if mode != "r":
            raise PermissionError(path)
        return FileIO(path, mode)

    with acquire_directory_lock(tmp_path):
        monkeypatch.setattr(locking, "FileIO", open_read_only)
        with pytest.raises(LockHeldError):
            acquire_directory_lock(tmp_path)
    with acquire_directory_lock(tmp_path), pytest.raises(LockHeldError):
        acquire_directory_lock(tmp_path)
