"""Backups of label files: the version before the first edit, and overwritten external versions."""

import shutil
import time
from pathlib import Path

from model.data.storage.base import SIDECAR_DIRECTORY, LabelStorage, resolve_write_path
from model.data.types import DocumentKey
from model.errors import FileError, wrap_os_errors
from model.files import atomic_write, atomic_write_bytes

ORIGINALS_DIRECTORY = f"{SIDECAR_DIRECTORY}/originals/"
# The suffixes keep other tools' glob patterns for label files from matching the backups.
_BACKUP_TEMPLATE = ORIGINALS_DIRECTORY + "{}.original"
_ABSENT_MARKER_TEMPLATE = ORIGINALS_DIRECTORY + "{}.absent"


def get_backup_files(file: str) -> tuple[str, str]:
    """Return the two files, of which at most one exists, that record the original state of `file`."""
    return _BACKUP_TEMPLATE.format(file), _ABSENT_MARKER_TEMPLATE.format(file)


def back_up_original(root: Path, file: str) -> None:
    """Copy `file` to the originals directory, or record that it is absent. Only the first call writes."""
    backup_path = resolve_write_path(root, _BACKUP_TEMPLATE.format(file))
    absent_marker_path = resolve_write_path(root, _ABSENT_MARKER_TEMPLATE.format(file))
    try:
        with wrap_os_errors(backup_path):
            if file.startswith(SIDECAR_DIRECTORY) or backup_path.exists() or absent_marker_path.exists():
                return
            if (root / file).exists():
                _copy_atomically(root / file, backup_path)
            else:
                atomic_write_bytes(absent_marker_path, b"")
    except FileError as error:
        raise FileError(root / file, f"{error.cause} (while backing it up to {SIDECAR_DIRECTORY})") from None


def back_up_replaced(root: Path, file: str) -> None:
    """Copy the external version of `file` that the user has chosen to overwrite."""
    if (root / file).is_file():
        backup_path = resolve_write_path(root, f"{SIDECAR_DIRECTORY}/replaced/{file}.{time.time_ns()}")
        _copy_atomically(root / file, backup_path)


def read_original(storage: LabelStorage, key: DocumentKey) -> bytes | None:
    """Return a document's content before its file was first edited, or None if it did not exist."""
    # Read the file first: a save that starts later writes the backup before it changes the file.
    current_content = storage.read_document(key)
    backup_path = resolve_write_path(storage.root, _BACKUP_TEMPLATE.format(key.file))
    if backup_path.exists():
        return storage.read_backup(key, backup_path)
    was_absent = (storage.root / _ABSENT_MARKER_TEMPLATE.format(key.file)).exists()
    return None if was_absent else current_content


def remove_temporary_files(root: Path, files: set[str]) -> None:
    """Delete the temporary files that a killed process left beside `files` and their backups."""
    directories = {
        resolve_write_path(root, relative_path).parent
        for file in files
        for relative_path in (file, _BACKUP_TEMPLATE.format(file))
    }
    for directory in directories:
        with wrap_os_errors(directory):
            for temporary_path in directory.glob(".*.boxwright-tmp"):
                temporary_path.unlink()


def _copy_atomically(source: Path, destination: Path) -> None:
    with atomic_write(destination) as temporary_path:
        shutil.copyfile(source, temporary_path)
