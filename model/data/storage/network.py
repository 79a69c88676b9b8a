"""Detects network file systems, where SQLite's write-ahead log does not work."""

import re
import sys
from contextlib import suppress
from pathlib import Path
lazy import ctypes
lazy import subprocess

_WINDOWS_REMOTE_DRIVE = 4
_NETWORK_TYPE = re.compile(r"nfs\d?|cifs|smb\w*|afp\w*|afs|9p|ceph|lustre|\w*dav\w*|vboxsf|fuse\..*")
_LINUX_MOUNT = re.compile(r"(?m)^\S+ (\S+) (\S+)")
_MACOS_MOUNT = re.compile(r"(?m)^.+? on (.+) \((\w+)")


def is_network_path(path: Path) -> bool:
    """Return whether the absolute `path` is on a network share."""
    if sys.platform == "win32":
        return ctypes.windll.kernel32.GetDriveTypeW(path.anchor) == _WINDOWS_REMOTE_DRIVE
    else:  # noqa: RET505 (type checkers skip only the branch of another platform)
        types = {directory: name for directory, name in _list_mounts() if path.is_relative_to(directory)}
        return bool(types and _NETWORK_TYPE.fullmatch(types[max(types, key=len)]))


def _list_mounts() -> list[tuple[str, str]]:
    """Return the (directory, file system type) of each mount."""
    with suppress(OSError):
        if sys.platform == "darwin":
            result = subprocess.run(["/sbin/mount"], capture_output=True, errors="replace", check=False)
            return _MACOS_MOUNT.findall(result.stdout)
        mounts = _LINUX_MOUNT.findall(Path("/proc/self/mounts").read_text(errors="surrogateescape"))
        return [(directory.replace(r"\040", " "), name) for directory, name in mounts]
    return []
