"""File system helpers: size-limited reads, atomic writes, directory walks and change detection."""

import hashlib
import os
import re
import secrets
import stat
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple
lazy import ctypes

lazy import platformdirs

from model.errors import FileError, wrap_os_errors

REMOVED_DIRECTORY_NAME = "_removed"
"""The directory in a dataset that holds the images which the user has removed."""

_DIGITS = re.compile(r"([0-9]+)")
_NUMBER_PADDING = 20
_COPYFILE_ACL_AND_XATTR = 0b101
_SKIPPED_DIRECTORIES = ("__MACOSX", "$RECYCLE.BIN", "$Recycle.Bin", REMOVED_DIRECTORY_NAME)
# In seconds. Windows cannot replace a file while a virus scanner or another thread has it open.
_REPLACE_RETRY_DELAYS = (0.01, 0.03, 0.1, 0.3, 0.6, 1.0) if sys.platform == "win32" else ()


class FileSignature(NamedTuple):
    """Metadata that changes when a file is modified."""

    size: int
    mtime_ns: int


def get_file_signature(path: Path) -> FileSignature:
    """Return the file's size and modification time. Raise `FileError` if they cannot be read."""
    with wrap_os_errors(path):
        status = path.stat()
    return FileSignature(status.st_size, status.st_mtime_ns)


def try_get_file_signature(path: Path) -> FileSignature | None:
    """Return the file's signature, or None if the file is missing or inaccessible."""
    try:
        return get_file_signature(path)
    except FileError:
        return None


def get_cache_directory(name: str) -> Path:
    """Return the subdirectory `name` of the user's cache directory, without creating it."""
    if override := os.environ.get("BOXWRIGHT_CACHE"):
        return Path(override) / name
    return platformdirs.user_cache_path("boxwright", appauthor=False) / name


def require_regular_file(path: Path) -> int:
    """Return the file's size in bytes. Raise `FileError` for a pipe or device, which could block a read."""
    with wrap_os_errors(path):
        status = path.stat()
    if not stat.S_ISREG(status.st_mode):
        raise FileError(path, "this is not a regular file")
    return status.st_size


def read_bytes(path: Path, max_bytes: int) -> bytes:
    """Return the file's content. Raise `FileError`, without reading, if it exceeds `max_bytes`."""
    size = require_regular_file(path)
    if size > max_bytes:
        raise FileError(
            path, f"the file is {size / 1e6:,.1f} MB, over the limit of {max_bytes / 1e6:,.1f} MB"
        )
    with wrap_os_errors(path):
        return path.read_bytes()


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield a temporary path that atomically replaces `path` on exit, unless the body raises."""
    temporary_path = path.with_name(f".{secrets.token_hex(6)}.boxwright-tmp")
    with wrap_os_errors(path):
        create_directories(path.parent)
        try:
            temporary_path.touch()
            share_with_directory_group(temporary_path)
            # Read first, because some libraries replace the temporary file with an owner-only one.
            status = (path if path.exists() else temporary_path).stat()
            yield temporary_path
            with temporary_path.open("r+b") as file:
                os.fsync(file.fileno())
            _copy_extended_attributes(path, temporary_path)
            _copy_permissions(status, temporary_path)
            _replace_with_retries(temporary_path, path)
        except BaseException:
            with suppress(OSError):  # Windows cannot delete a read-only file.
                temporary_path.chmod(stat.S_IREAD | stat.S_IWRITE)
            with suppress(OSError):
                temporary_path.unlink()
            raise


def create_directories(directory: Path) -> None:
    """Create `directory` and its missing ancestors, each with the group rights of its parent."""
    if not directory.is_dir():
        if directory.parent != directory:
            create_directories(directory.parent)
        directory.mkdir(exist_ok=True)
        share_with_directory_group(directory)


def share_with_directory_group(path: Path) -> None:
    """Give `path` the group of its directory, with write access, if that group may write to the directory."""
    if sys.platform != "win32":
        with suppress(OSError):
            parent_status = path.parent.stat()
            # In a sticky directory such as /tmp, users do not share their files.
            if parent_status.st_mode & stat.S_IWGRP and not parent_status.st_mode & stat.S_ISVTX:
                os.chown(path, -1, parent_status.st_gid)
                group_mode = stat.S_IRWXG | stat.S_ISGID if path.is_dir() else stat.S_IRGRP | stat.S_IWGRP
                path.chmod(stat.S_IMODE(path.stat().st_mode) | group_mode)


def _copy_permissions(status: os.stat_result, destination: Path) -> None:
    """Copy the group, owner and mode in `status`, as far as the user's rights and the file system allow."""
    if sys.platform != "win32":
        with suppress(OSError):
            os.chown(destination, -1, status.st_gid)
            os.chown(destination, status.st_uid, -1)
    with suppress(OSError):
        destination.chmod(stat.S_IMODE(status.st_mode))


def _copy_extended_attributes(source: Path, destination: Path) -> None:
    """Copy the extended attributes, which include access control lists, if `source` exists."""
    if sys.platform == "linux":
        with suppress(OSError):
            for name in os.listxattr(source):
                with suppress(OSError):
                    os.setxattr(destination, name, os.getxattr(source, name))
    elif sys.platform == "darwin":
        # Python has no `os.setxattr` on macOS.
        ctypes.CDLL(None).copyfile(bytes(source), bytes(destination), None, _COPYFILE_ACL_AND_XATTR)


def _replace_with_retries(source: Path, destination: Path) -> None:
    for delay in _REPLACE_RETRY_DELAYS:
        with suppress(PermissionError):
            source.replace(destination)
            return
        time.sleep(delay)
    source.replace(destination)


def atomic_write_bytes(path: Path, content: bytes) -> None:
    """Write `content` so that a crash leaves `path` with either its old or its new content."""
    with atomic_write(path) as temporary_path:
        temporary_path.write_bytes(content)


def check_output_path(path: Path, force: bool) -> None:
    """Raise `FileError` if a command's output `path` exists, unless it is an empty directory or `force`."""
    with wrap_os_errors(path):
        if not force and path.exists() and (not path.is_dir() or any(path.iterdir())):
            cli_hint = "choose another path, or pass --force to overwrite it"
            raise FileError(path, "the output path already exists", cli_hint=cli_hint)


def sort_naturally(names: Sequence[str]) -> list[str]:
    """Sort relative paths case-insensitively, with `img2` before `img10` and each directory contiguous."""
    # Building all keys in one pass over a joined string is several times faster than a key function.
    ordered = sorted(names)
    tokens = _DIGITS.split("\0".join(ordered).casefold().replace("/", "\1"))
    tokens[1::2] = [number.zfill(_NUMBER_PADDING) for number in tokens[1::2]]
    keys = "".join(tokens).split("\0")
    return [ordered[index] for index in sorted(range(len(ordered)), key=keys.__getitem__)]


def walk_files(directory: Path, recursive: bool = True) -> list[str]:
    """Return the POSIX-style relative paths of the files under `directory`, in arbitrary order.

    Hidden entries, macOS archive metadata, the Windows recycle bin, removed images and unreadable
    subdirectories are skipped. Symbolic links to directories are followed unless they would form a cycle.
    """
    relative_paths: list[str] = []
    stack = [(directory, "", [directory.resolve()])]
    while stack:
        current, prefix, ancestors = stack.pop()
        with suppress(OSError) if prefix else wrap_os_errors(directory), os.scandir(current) as entries:
            for entry in entries:
                name = entry.name
                if name[0] == "." or name in _SKIPPED_DIRECTORIES:
                    continue
                if not entry.is_dir():
                    relative_paths.append(prefix + name)
                elif recursive:
                    real_path = Path(entry.path).resolve()
                    if not any(ancestor.is_relative_to(real_path) for ancestor in ancestors):
                        stack.append((Path(entry.path), f"{prefix}{name}/", [*ancestors, real_path]))
    return relative_paths


def compute_file_sha256(path: Path) -> str:
    """Return the hexadecimal SHA-256 of the file's content."""
    require_regular_file(path)
    with wrap_os_errors(path), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
