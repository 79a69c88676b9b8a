"""All-or-nothing changes to several files. The plan is stored first, so a killed run is rolled forward."""

import json
import os
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NamedTuple, Self

from model.data.limits import MAX_COCO_BYTES
from model.data.storage.backups import ORIGINALS_DIRECTORY, remove_temporary_files
from model.data.storage.base import SIDECAR_DIRECTORY, resolve_write_path
from model.data.storage.delta import Delta, apply_delta, compute_delta
from model.data.storage.journal import compute_fingerprint
from model.data.storage.locking import LockHeldError
from model.data.storage.sidecar import Sidecar
from model.data.types import Marks
from model.errors import FileError, ProgressCallback, wrap_os_errors
from model.files import atomic_write_bytes, create_directories, read_bytes
from model.images import is_image_file

_PLAN_FILE = f"{SIDECAR_DIRECTORY}/plan.json"
_NON_IMAGE_SUFFIXES = (".txt", ".list", ".xml", ".json", ".yaml", ".yml", ".data", ".removed", ".record")


class Move(NamedTuple):
    """Renames a file, and never overwrites one. Paths are relative to the dataset root."""

    source: str
    destination: str

    @property
    def files(self) -> tuple[str, ...]:
        return self.source, self.destination

    def invert(self) -> Move:
        return Move(self.destination, self.source)

    def apply(self, root: Path) -> None:
        source = _resolve_path(root, self.source)
        destination = _resolve_path(root, self.destination)
        if os.path.lexists(destination):
            raise FileError(destination, f"the file already exists, so {self.source} cannot be moved there")
        with wrap_os_errors(source):
            source.stat()
            create_directories(destination.parent)
            source.rename(destination)


class Rewrite(NamedTuple):
    """Creates, replaces or deletes a file that has the expected content. A delta of None deletes."""

    file: str
    before_fingerprint: str
    after_fingerprint: str
    forward_delta: Delta | None
    backward_delta: Delta | None

    @classmethod
    def from_contents(cls, file: str, before: bytes | None, after: bytes | None) -> Self:
        return cls(
            file,
            compute_fingerprint(before),
            compute_fingerprint(after),
            None if after is None else compute_delta(before or b"", after),
            None if before is None else compute_delta(after or b"", before),
        )

    @property
    def files(self) -> tuple[str, ...]:
        return (self.file,)

    def invert(self) -> Rewrite:
        return Rewrite(
            self.file,
            self.after_fingerprint,
            self.before_fingerprint,
            self.backward_delta,
            self.forward_delta,
        )

    def apply(self, root: Path) -> None:
        path = _resolve_path(root, self.file)
        content = read_optional_file(path)
        if compute_fingerprint(content) != self.before_fingerprint:
            raise FileError(path, "another program has changed the file")
        if content is not None and not os.access(path, os.W_OK):
            raise FileError(path, "the file is read-only")
        if self.forward_delta is None:
            with wrap_os_errors(path):
                path.unlink(missing_ok=True)
        else:
            atomic_write_bytes(path, apply_delta(content or b"", self.forward_delta))


type FileOperation = Move | Rewrite


def read_optional_file(path: Path) -> bytes | None:
    """Return the content of a label, list or config file, or None if it does not exist."""
    return read_bytes(path, MAX_COCO_BYTES) if os.path.lexists(path) else None


def invert_operations(operations: Sequence[FileOperation]) -> list[FileOperation]:
    return [operation.invert() for operation in reversed(operations)]


def execute_plan(
    root: Path,
    operations: Sequence[FileOperation],
    marks: Marks,
    store_marks: Callable[[Marks], None],
    progress: ProgressCallback,
) -> None:
    """Apply `operations` in order and then store `marks`. An error or a cancellation rolls them back.

    The caller must hold the lock of the sidecar directory.
    """
    plan_path = resolve_write_path(root, _PLAN_FILE)
    remove_temporary_files(root, {_PLAN_FILE})
    plan = {"operations": operations, "marks": [[*key, value] for key, value in marks.items()]}
    atomic_write_bytes(plan_path, json.dumps(plan).encode())
    done_count = 0
    try:
        for operation in operations:
            progress(done_count, len(operations))
            operation.apply(root)
            done_count += 1
    except Exception:
        # If the rollback fails too, the plan stays, and is finished when the dataset is next opened.
        for inverse in invert_operations(operations[:done_count]):
            inverse.apply(root)
        _discard_plan(root, operations)
        raise
    store_marks(marks)
    _discard_plan(root, operations)


def finish_interrupted_plan(root: Path) -> None:
    """Complete the plan that a killed process left, so that no reader sees an image apart from its labels."""
    plan_path = root / _PLAN_FILE
    if not os.path.lexists(plan_path):
        return
    with closing(Sidecar(root)) as sidecar, suppress(LockHeldError):
        sidecar.acquire_lock()
        if (content := read_optional_file(plan_path)) is None:
            return
        try:
            plan = json.loads(content)
            operations = list(map(_parse_operation, plan["operations"]))
            rows = {(str(kind), str(name)): value and value.encode() for kind, name, value in plan["marks"]}
            for operation in operations:
                _apply_unless_done(root, operation)
        except ValueError, TypeError, LookupError, AttributeError, RecursionError:
            raise FileError(plan_path, "this record of an interrupted move is invalid; remove it") from None
        sidecar.write_rows(rows)
        remove_temporary_files(root, {item.file for item in operations if isinstance(item, Rewrite)})
        _discard_plan(root, operations)


def _parse_operation(fields: list[Any]) -> FileOperation:
    return Move(*fields) if len(fields) == len(Move._fields) else Rewrite(*fields)


def _apply_unless_done(root: Path, operation: FileOperation) -> None:
    """Apply `operation` unless its precondition fails, because it was applied or its file changed since."""
    try:
        operation.apply(root)
    except FileError as error:
        if isinstance(cause := error.__cause__, OSError) and not isinstance(cause, FileNotFoundError):
            raise


def _discard_plan(root: Path, operations: Sequence[FileOperation]) -> None:
    """Delete the directories that `operations` have emptied, and then the stored plan."""
    directories = {file.rpartition("/")[0] for operation in operations for file in operation.files}
    for directory in map(Path, sorted(directories, reverse=True)):
        with suppress(OSError, FileError):
            for ancestor in (directory, *directory.parents)[:-1]:
                resolve_write_path(root, ancestor.as_posix()).rmdir()
    with wrap_os_errors(root / _PLAN_FILE):
        (root / _PLAN_FILE).unlink(missing_ok=True)


def _resolve_path(root: Path, file: str) -> Path:
    """Return `root / file`. A stored plan is untrusted, so only dataset files and backups are accepted."""
    is_dataset_file = is_image_file(file) or file.lower().endswith(_NON_IMAGE_SUFFIXES)
    is_hidden = any(name.startswith(".") for name in Path(file.removeprefix(ORIGINALS_DIRECTORY)).parts)
    if is_hidden or not (is_dataset_file or file.startswith(ORIGINALS_DIRECTORY)):
        raise FileError(root / file, "this is not an image, label, list or config file of the dataset")
    return resolve_write_path(root, file)
