"""List, rename and delete a dataset's training runs, and lock the dataset for a new one.

A run is its checkpoint, which stores its own record and format version; there is no index file. The runs
directory may come from a downloaded dataset, so symlinks are never followed and only headers are read.
"""

import io
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import count
from pathlib import Path

from model.data.layout.naming import casefold_name
from model.data.storage.base import SIDECAR_DIRECTORY
from model.data.storage.locking import LockHeldError, acquire_directory_lock
from model.data.storage.sidecar import get_dataset_cache_directory
from model.errors import BoxwrightError, FileError, ProgressCallback, ignore_progress, wrap_os_errors
from model.network.checkpoint import CHECKPOINT_SUFFIX, TrainingRecord, read_metadata
from model.training.options import RESUME_SUFFIX, get_resume_path

MAX_RUNS = 1000
MAX_NAME_LENGTH = 50
"""In characters. At four UTF-8 bytes each, the file name stays within the limit of 255 bytes."""

_INVALID_NAME_PATTERN = re.compile(r'[\x00-\x1f\x7f<>:"/\\|?*\ud800-\udfff]|^\.')
_WINDOWS_DEVICE_PATTERN = re.compile(r"(con|prn|aux|nul|(com|lpt)[0-9¹²³]) *(\.|$)", re.IGNORECASE)
_RUN_NUMBER_PATTERN = re.compile(r" run ([0-9]{1,6})$")


@dataclass(frozen=True)
class TrainingRun:
    """One entry of a dataset's run history."""

    path: Path
    saved_at: datetime
    record: TrainingRecord | None
    """`None` if the run has no usable checkpoint."""
    error_message: str
    """Why the run has no usable checkpoint, or empty."""
    is_unfinished: bool

    @property
    def name(self) -> str:
        return self.path.stem


@dataclass(frozen=True)
class TrainingLock:
    """An exclusive lock for training on a dataset, held until `handle` is closed or the process exits."""

    output_path: Path
    """An unused checkpoint path for a new run."""
    handle: io.FileIO


def list_runs(root: Path, progress: ProgressCallback = ignore_progress) -> list[TrainingRun]:
    """Return up to `MAX_RUNS` runs of the dataset at `root`, newest first. Writes nothing."""
    modification_times = _scan_run_files(root)
    paths = sorted(modification_times, key=modification_times.__getitem__, reverse=True)[:MAX_RUNS]
    runs = []
    for index, path in enumerate(paths):
        progress(index, len(paths))
        runs.append(_read_run(path, modification_times[path]))
    return sorted(runs, key=lambda run: run.saved_at, reverse=True)


def acquire_training_lock(root: Path) -> TrainingLock:
    """Lock the dataset's runs directory or, if that is not writable, the one in the user's cache."""
    for directory in _iter_run_directories(root):
        try:
            handle = acquire_directory_lock(directory)
        except LockHeldError:
            raise BoxwrightError("Another window is training on this dataset. Wait for it to end.") from None
        except OSError:
            continue
        # A process that is killed during an atomic write leaves its temporary file behind.
        for temporary_path in directory.glob(".*.boxwright-tmp"):
            with suppress(OSError):
                temporary_path.unlink()
        return TrainingLock(_find_unused_path(root, directory), handle)
    raise FileError(root / SIDECAR_DIRECTORY, "neither this directory nor the cache directory is writable")


def rename_run(path: Path, name: str) -> Path:
    """Rename a run's files and return the new checkpoint path. `name` must be valid on every platform."""
    name = name.strip()
    if not 0 < len(name) <= MAX_NAME_LENGTH or _INVALID_NAME_PATTERN.search(name):
        raise BoxwrightError(
            f"A run's name is a file name: up to {MAX_NAME_LENGTH} characters, "
            'with no leading dot and none of < > : " / \\ | ? *'
        )
    if _WINDOWS_DEVICE_PATTERN.match(name):
        raise BoxwrightError(f"Windows reserves the name “{name}” for a device; choose another.")
    new_path = path.with_name(name + CHECKPOINT_SUFFIX)
    old_files = _get_run_files(path)
    new_files = _get_run_files(new_path)
    with wrap_os_errors(path):
        used_names = {casefold_name(entry.name) for entry in path.parent.iterdir() if entry not in old_files}
        if any(casefold_name(file.name) in used_names for file in new_files):
            raise BoxwrightError(f"There is already a run named “{name}”.")
        for old_file, new_file in zip(old_files, new_files, strict=True):
            if _is_regular_file(old_file):
                old_file.rename(new_file)
    return new_path


def delete_run(path: Path) -> None:
    """Delete a run's checkpoint and resume file."""
    for file in _get_run_files(path):
        with wrap_os_errors(file):
            file.unlink(missing_ok=True)


def _get_run_files(path: Path) -> tuple[Path, Path]:
    return path, get_resume_path(path)


def _is_regular_file(path: Path) -> bool:
    return path.is_file() and not path.is_symlink()


def _iter_run_directories(root: Path) -> Iterator[Path]:
    """Yield the runs directories in order of preference, skipping any that involves a symlink."""
    for parent in (root / SIDECAR_DIRECTORY, get_dataset_cache_directory(root)):
        directory = parent.absolute() / "runs"
        with suppress(OSError):
            if not any(path.is_symlink() for path in (parent, directory, directory / "lock")):
                yield directory


def _scan_run_files(root: Path) -> dict[Path, float]:
    """Map each run's checkpoint path to its modification time. A run may have only a resume file."""
    modification_times = {}
    for directory in _iter_run_directories(root):
        with suppress(OSError), os.scandir(directory) as entries:
            for entry in entries:
                name = entry.name.removesuffix(RESUME_SUFFIX)
                has_run_name = name.endswith(CHECKPOINT_SUFFIX) and not name.startswith(".")
                if has_run_name and entry.is_file(follow_symlinks=False):
                    modification_times[directory / name] = entry.stat().st_mtime
    return modification_times


def _read_run(path: Path, modification_time: float) -> TrainingRun:
    record = None
    error_message = "it was interrupted before its first checkpoint"
    if _is_regular_file(path):
        try:
            record = read_metadata(path).training
            error_message = ""
        except FileError as error:
            error_message = error.cause
    saved_at = datetime.now(UTC)
    with suppress(ValueError, OverflowError, OSError):
        saved_at = datetime.fromtimestamp(modification_time).astimezone()
        if record:
            saved_at = datetime.fromisoformat(record.saved_at).astimezone()
    is_unfinished = _is_regular_file(get_resume_path(path))
    return TrainingRun(path, saved_at, record, error_message, is_unfinished)


def _find_unused_path(root: Path, directory: Path) -> Path:
    """Return the path `<dataset> run <number>` in `directory`, numbered after every existing run."""
    stems = [path.stem for path in _scan_run_files(root)]
    numbers = [int(match[1]) for match in map(_RUN_NUMBER_PATTERN.search, stems) if match]
    first_number = max([len(stems), *numbers]) + 1
    dataset_name = _INVALID_NAME_PATTERN.sub("", root.name.lstrip("."))
    prefix = dataset_name[: MAX_NAME_LENGTH - 12].strip(". ") or "dataset"
    paths = (directory / f"{prefix} run {number}{CHECKPOINT_SUFFIX}" for number in count(first_number))
    return next(path for path in paths if not any(map(os.path.lexists, _get_run_files(path))))
