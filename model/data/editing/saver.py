"""Write-behind saving: edits are journaled synchronously, and written to their files on a thread."""

import json
import os
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from itertools import batched

from model.data.codec import ParseError
from model.data.dataset import Dataset
from model.data.index.edit_state import EditState
from model.data.storage.backups import back_up_original, back_up_replaced, remove_temporary_files
from model.data.storage.base import SIDECAR_DIRECTORY, LabelStorage, resolve_write_path
from model.data.storage.image_marks import IDENTITY_MARK, IMAGE_MARK_KINDS, compute_image_identity
from model.data.storage.journal import JournalEntry, compute_fingerprint, encode_journal_key
from model.data.storage.sidecar import Sidecar
from model.data.storage.state_database import StateKey
from model.data.types import CATEGORIES_KEY, JOURNAL_CLASS_NAMES_KEY, DocumentKey, Documents, Marks
from model.errors import BoxwrightError, FileError, ProgressCallback, check_cancelled

# A burst of edits, such as from a held arrow key, is written once.
_DEBOUNCE_SECONDS = 0.05
_RETRY_SECONDS = 2.0
_POLL_SECONDS = 0.005
_SHUTDOWN_GRACE_SECONDS = 1.0
# Small enough that a concurrent edit hardly waits for the lock or the GIL.
_DOCUMENT_BATCH_SIZE = 100


@dataclass(frozen=True)
class SaveStatus:
    pending_count: int = 0
    """The number of images and class lists with edits that are not in their files yet."""
    error_message: str | None = None
    conflicts: tuple[str, ...] = ()
    """The image ids, or class list files, that have both unsaved edits and an external change."""
    read_only_reason: str | None = None
    """Why edits are rejected, if they are."""


class BackgroundSaver:
    """Owns the journal, and the thread that writes its entries to the label files."""

    def __init__(
        self,
        dataset: Dataset,
        sidecar: Sidecar,
        *,
        on_status_change: Callable[[], None],
        on_stop: Callable[[], None],
    ) -> None:
        """Both callbacks may run on any thread. `on_stop` follows the last write after `close`."""
        self.pending_entries: dict[DocumentKey, JournalEntry] = {}
        self.conflicting_keys: tuple[DocumentKey, ...] = ()
        self.error_message: str | None = None
        self.commit_count = 0
        self._attempt_count = 0
        self._dataset = dataset
        self._working_copy = dataset.working_copy
        self._sidecar = sidecar
        self._on_status_change = on_status_change
        self._on_stop = on_stop
        self._files_to_overwrite: set[str] = set()
        self._recovered_files: set[str] = set()
        self._lock = threading.Lock()
        self._save_requested = threading.Event()
        self._closing = threading.Event()
        self._timed_out = threading.Event()
        self._thread: threading.Thread | None = None

    @property
    def _storage(self) -> LabelStorage:
        return self._dataset.storage

    def recover_journal(self) -> bool:
        """Queue the journal entries of an earlier process, and return whether anything needs saving.

        Raises `LockHeldError` if that process is still editing the dataset.
        """
        working_copy = self._working_copy
        if not working_copy.recovered_entries and not self._sidecar.has_backlog:
            return False
        self._sidecar.acquire_lock()
        self.pending_entries = dict(working_copy.recovered_entries)
        # Entries from the journal of a subdirectory are not in this one yet.
        entries = self.pending_entries.items()
        self._sidecar.write_rows({encode_journal_key(key): entry.to_bytes() for key, entry in entries})
        self._recovered_files = {key.file for key in self.pending_entries}
        # Conflicting edits become visible now that the user can resolve them.
        if documents := working_copy.conflicting_documents:
            working_copy.conflicting_documents = {}
            image_ids = list(filter(None, map(self._dataset.find_image_by_key, documents)))
            self._dataset.apply_state(EditState(documents), image_ids)
        return True

    def submit(
        self, before: Documents, after: Documents, marks: Marks, *, overwritten_keys: Collection[DocumentKey]
    ) -> None:
        """Journal a transaction atomically, and request a save.

        For `overwritten_keys`, `before` is the external content that the user has chosen to overwrite.
        """
        marks = self._add_identity_marks(marks)
        with self._lock:
            self.commit_count += 1
            marks = self._working_copy.derived_marks | marks
            self._working_copy.derived_marks = {}
            rows: dict[StateKey, bytes | None] = {
                mark_key: value.encode() if value else None for mark_key, value in marks.items()
            }
            for key, content in after.items():
                if key in self.pending_entries and key not in overwritten_keys:
                    base_fingerprints = self.pending_entries[key].base_fingerprints
                else:
                    base_fingerprints = (compute_fingerprint(before[key]),)
                self.pending_entries[key] = JournalEntry(content, base_fingerprints)
                rows[encode_journal_key(key)] = self.pending_entries[key].to_bytes()
            self._files_to_overwrite |= {key.file for key in overwritten_keys if after[key] != before[key]}
            self.conflicting_keys = tuple(key for key in self.conflicting_keys if key not in overwritten_keys)
            if self._storage.uses_class_indices:
                class_names = self._storage.parse_class_lists(self._dataset.label_cache.class_documents)
                if class_names != self._working_copy.journal_class_names:
                    self._working_copy.journal_class_names = class_names
                    rows[JOURNAL_CLASS_NAMES_KEY] = json.dumps(class_names).encode()
            self._sidecar.write_rows(rows)
        self._on_status_change()
        self.request_save()

    def store_marks(self, marks: Marks) -> None:
        """Set and store `marks` outside a transaction."""
        with self._working_copy.lock:
            self._working_copy.set_marks(marks)
        self.submit({}, {}, marks, overwritten_keys=())

    def wait_until_saved(self, progress: ProgressCallback) -> None:
        """Wait until every edit is in its file. Raises `BoxwrightError` if saving fails or has conflicts."""
        # The attempt that is running now may have missed the newest edit.
        last_attempt = self._attempt_count + 2
        while self.pending_entries:
            if self._attempt_count >= last_attempt or self._closing.is_set():
                cause = self.error_message or "they conflict with another program's changes"
                raise BoxwrightError(f"Images cannot be moved while edits are unsaved: {cause}")
            check_cancelled(progress)
            self.request_save()
            time.sleep(_POLL_SECONDS)

    def restore_sidecar(self) -> None:
        """Request a save if another program has deleted the sidecar database, which rewrites it."""
        if self._sidecar.is_detached and self._dataset.root.is_dir():
            self.request_save()

    def request_save(self) -> None:
        self._save_requested.set()
        if self._thread is None:
            self._thread = threading.Thread(target=self._run_save_loop, name="saver", daemon=True)
            self._thread.start()

    def close(self, timeout: float) -> None:
        """Make a final attempt to save. After `timeout` seconds, the thread stops after its current file."""
        self._closing.set()
        if self._thread is None:
            self._on_stop()
            return
        self._save_requested.set()
        self._thread.join(timeout)
        self._timed_out.set()
        # The dataset stays locked until the thread exits, and the caller may reopen it immediately.
        self._thread.join(_SHUTDOWN_GRACE_SECONDS)

    def _add_identity_marks(self, marks: Marks) -> Marks:
        """Return `marks` with the identity of each image that they describe, by which moves are found."""
        image_ids = {name for (kind, name), value in marks.items() if value and kind in IMAGE_MARK_KINDS}
        identities: Marks = {
            (IDENTITY_MARK, image_id): identity
            for image_id in image_ids
            if (IDENTITY_MARK, image_id) not in marks
            and (identity := compute_image_identity(self._dataset.get_image_path(image_id)))
        }
        with self._working_copy.lock:
            self._working_copy.set_marks(identities)
        return marks | identities

    def _run_save_loop(self) -> None:
        try:
            is_final_attempt = False
            while not is_final_attempt:
                self._save_requested.wait(_RETRY_SECONDS if self.error_message else None)
                is_final_attempt = self._closing.wait(_DEBOUNCE_SECONDS)
                self._save_requested.clear()
                self.error_message = self._save_pending()
                self._attempt_count += 1
                if not self._timed_out.is_set():
                    self._on_status_change()
                # After the status report, because a checkpoint can take seconds on a busy disk.
                self._sidecar.checkpoint_wal()
                if self._closing.is_set():
                    self._save_requested.set()
        finally:
            self._on_stop()

    def _save_pending(self) -> str | None:
        """Save every pending document that has no conflict. Return the last error message, if any."""
        error_message = None
        try:
            self._sidecar.flush_backlog()
            self._restore_class_list()
        except FileError as error:
            error_message = str(error)
        recovered_files = self._recovered_files
        self._recovered_files = set()
        with suppress(FileError):
            remove_temporary_files(self._dataset.root, recovered_files)
        conflicting_keys: list[DocumentKey] = []
        for file, keys in self._group_pending_by_file().items():
            if self._timed_out.is_set():
                break
            is_class_list = keys[0] in self._storage.class_list_keys
            try:
                conflicting_keys += self._save_file(file, keys)
                is_class_list_unsaved = is_class_list and keys[0] in conflicting_keys
            except (FileError, ParseError) as error:
                error_message = str(error) if isinstance(error, FileError) else f"{file}: {error}"
                is_class_list_unsaved = is_class_list
            # Rows must not reach the disk before the class list that they refer to.
            if is_class_list_unsaved:
                break
        with self._lock:
            self.conflicting_keys = tuple(filter(self._is_still_in_conflict, conflicting_keys))
        return error_message

    def _restore_class_list(self) -> None:
        """Rewrite a class list that was deleted together with the sidecar directory."""
        if not self._sidecar.was_recreated:
            return
        self._sidecar.was_recreated = False
        for key in self._storage.class_list_keys:
            is_in_sidecar = key.file.startswith(SIDECAR_DIRECTORY) and key not in self.pending_entries
            if is_in_sidecar and self._storage.read_document(key) is None:
                documents = self._storage.update_class_lists({key: None}, (), self._dataset.classes)
                self._storage.write_documents(documents)

    def _group_pending_by_file(self) -> dict[str, list[DocumentKey]]:
        """Group the pending keys by file, class lists first."""
        with self._lock:
            keys = [key for key in self._storage.class_list_keys if key in self.pending_entries]
            keys += self.pending_entries.keys() - keys
        keys_by_file = defaultdict(list)
        for key in keys:
            keys_by_file[key.file].append(key)
        return keys_by_file

    def _is_still_in_conflict(self, key: DocumentKey) -> bool:
        """Check a conflict again, since the user may have resolved it while other files were saved."""
        try:
            return key in self.pending_entries and (
                self._working_copy.is_in_conflict(key, self.pending_entries[key])
                or self._working_copy.has_class_id_conflict()
            )
        except FileError:
            return True

    def _save_file(self, file: str, keys: list[DocumentKey]) -> list[DocumentKey]:
        """Save the pending documents of one file. Return the keys that were skipped for a conflict."""
        path = resolve_write_path(self._dataset.root, file)
        self._dataset.reload_if_stale(file)
        conflicting_keys: list[DocumentKey] = []
        accepted: Documents = {}
        changed: Documents = {}
        for read_count, key in enumerate(keys, 1):
            disk_content = self._storage.read_document(key)
            with self._lock:
                entry = self.pending_entries[key]
                if not entry.is_compatible_with(disk_content) or self._working_copy.has_class_id_conflict():
                    if key.part == CATEGORIES_KEY:
                        return [key]
                    conflicting_keys.append(key)
                    continue
                # An edit that is journaled during the write must accept both the old and the new file.
                base_fingerprints = compute_fingerprint(disk_content), compute_fingerprint(entry.content)
                self.pending_entries[key] = JournalEntry(entry.content, base_fingerprints)
            accepted[key] = entry.content
            if disk_content != entry.content:
                changed[key] = entry.content
            if read_count % _DOCUMENT_BATCH_SIZE == 0:
                time.sleep(0)
        if changed:
            if os.path.lexists(path) and not os.access(path, os.W_OK):
                raise FileError(path, "the file is read-only")
            back_up_original(self._dataset.root, file)
            if file in self._files_to_overwrite:
                back_up_replaced(self._dataset.root, file)
                self._files_to_overwrite.discard(file)
            self._storage.write_documents(changed)
        self._remove_journal_entries(accepted)
        return conflicting_keys

    def _remove_journal_entries(self, saved: Documents) -> None:
        """Remove the entries of `saved` documents, except those that were edited during the write."""
        for batch in batched(saved, _DOCUMENT_BATCH_SIZE, strict=False):
            with self._lock:
                unchanged_keys = [key for key in batch if self.pending_entries[key].content == saved[key]]
                for key in unchanged_keys:
                    del self.pending_entries[key]
                    self._working_copy.mark_saved(key, saved[key])
                self._sidecar.write_rows(dict.fromkeys(map(encode_journal_key, unchanged_keys)))
            time.sleep(0)
