"""Create an export's directory, or replace an earlier export, without ever deleting a user's work.

Each export has a manifest of its files. A directory is replaced only if the manifest accounts for every file.
"""

import json
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from model.data.staging import create_staging_directory
from model.data.storage.base import SIDECAR_DIRECTORY
from model.data.storage.locking import LockHeldError, acquire_directory_lock
from model.errors import FileError, wrap_os_errors
from model.files import check_output_path, compute_file_sha256, read_bytes
from model.images import is_image_file

_MANIFEST_FILE = f"{SIDECAR_DIRECTORY}/export.json"
_MAX_MANIFEST_BYTES = 500_000_000
_STAGING_DIRECTORY = ".boxwright-export"
_REPLACED_DIRECTORY = f"{_STAGING_DIRECTORY}/old"
"""Exists only while files are being exchanged, so it marks an export that was killed then."""
# Ultralytics' label caches, file managers' metadata, and what opening the copy in the window creates.
_DISPOSABLE_FILE = re.compile(
    r"labels/\w+\.cache|(.*/)?(\.DS_Store|Thumbs\.db|desktop\.ini)"
    rf"|{re.escape(SIDECAR_DIRECTORY)}/(export\.json|lock|\.gitignore|state\.sqlite[\w-]*)"
)


def check_output_directory(directory: Path, dataset_root: Path, *, force: bool) -> None:
    """Raise `FileError` unless `directory` is new, empty or, with `force`, an unmodified export."""
    with wrap_os_errors(directory):
        directory = directory.resolve()
        if directory.is_relative_to(dataset_root) or dataset_root.is_relative_to(directory):
            raise FileError(directory, "the output directory must not be inside the dataset or contain it")
        if not directory.exists():
            return
        if not directory.is_dir():
            raise FileError(directory, "the output path is a file; choose a new or empty directory")
        if not _list_entries(directory):
            return
        manifest = _read_manifest(directory)
        for file in _list_files(directory):
            if _DISPOSABLE_FILE.fullmatch(file):
                continue
            if file not in manifest or manifest[file] != _compute_fingerprint(directory / file):
                reason = "was changed after the export" if file in manifest else "is not from an export"
                cause = f"{file} {reason}, so the directory is not replaced; choose a new or empty directory"
                raise FileError(directory, cause)
        check_output_path(directory, force or (directory / _REPLACED_DIRECTORY).is_dir())
        _check_not_open(directory)


@contextmanager
def replace_output_directory(directory: Path, dataset_root: Path, *, force: bool) -> Iterator[Path]:
    """Yield an empty directory whose files replace those of `directory`, unless the body raises."""
    check_output_directory(directory, dataset_root, force=force)
    is_new = not directory.exists()
    try:
        # Staging inside `directory` also works if it is a mount point or the working directory.
        with (
            wrap_os_errors(directory),
            create_staging_directory(directory / _STAGING_DIRECTORY, directory) as new_directory,
        ):
            yield new_directory
            _write_manifest(new_directory)
            # Files may have been added while the export was written.
            check_output_directory(directory, dataset_root, force=force)
            _exchange_entries(directory, new_directory)
    except BaseException:
        if is_new:
            with suppress(OSError):
                directory.rmdir()
        raise


def _exchange_entries(directory: Path, new_directory: Path) -> None:
    """Move the old entries out and the new ones in. At every step, the manifest covers the files present."""
    replaced_directory = directory / _REPLACED_DIRECTORY
    replaced_directory.mkdir(exist_ok=True)
    for name in sorted(_list_entries(directory), key=lambda name: name == SIDECAR_DIRECTORY):
        shutil.rmtree(replaced_directory / name, ignore_errors=True)
        (directory / name).replace(replaced_directory / name)
    for name in sorted(_list_entries(new_directory), key=lambda name: name != SIDECAR_DIRECTORY):
        (new_directory / name).replace(directory / name)


def _check_not_open(directory: Path) -> None:
    if (directory / SIDECAR_DIRECTORY / "lock").is_file():
        try:
            acquire_directory_lock(directory / SIDECAR_DIRECTORY).close()
        except LockHeldError:
            raise FileError(directory, "this dataset is open in a window; close it first") from None


def _list_entries(directory: Path) -> list[str]:
    return [path.name for path in directory.iterdir() if path.name != _STAGING_DIRECTORY]


def _list_files(directory: Path, prefix: str = "") -> Iterator[str]:
    """Yield the relative path of everything but directories, hidden or not. Links are not followed."""
    with os.scandir(directory / prefix) as entries:
        for entry in entries:
            if not entry.is_dir(follow_symlinks=False):
                yield prefix + entry.name
            elif prefix + entry.name != _STAGING_DIRECTORY:
                yield from _list_files(directory, f"{prefix}{entry.name}/")


def _compute_fingerprint(path: Path) -> int | str:
    """Return the size of an image, which is too slow to hash, or the digest of any other file."""
    return path.stat().st_size if is_image_file(path.name) else compute_file_sha256(path)[:16]


def _write_manifest(directory: Path) -> None:
    files = sorted(file for file in _list_files(directory) if not _DISPOSABLE_FILE.fullmatch(file))
    manifest = {"version": 1, "files": {file: _compute_fingerprint(directory / file) for file in files}}
    (directory / SIDECAR_DIRECTORY).mkdir(exist_ok=True)
    (directory / _MANIFEST_FILE).write_text(json.dumps(manifest), "ascii")


def _read_manifest(directory: Path) -> dict[str, object]:
    """Return the fingerprints by file, or none if the manifest is missing or invalid."""
    with suppress(FileError, ValueError, KeyError, TypeError, RecursionError):
        return dict(json.loads(read_bytes(directory / _MANIFEST_FILE, _MAX_MANIFEST_BYTES))["files"])
    return {}
