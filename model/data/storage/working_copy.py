"""The current state of a dataset's documents and marks: the files overlaid with unsaved edits."""

import json
import threading
from collections.abc import Sequence
from contextlib import suppress

from model.data.codec import ParseError
from model.data.storage.base import SIDECAR_DIRECTORY, LabelStorage
from model.data.storage.image_marks import build_moved_marks, find_moved_images, import_child_state
from model.data.storage.journal import (
    JOURNAL_KIND,
    JournalEntry,
    decode_journal_key,
    find_reassigned_class_ids,
)
from model.data.storage.sidecar import read_state
from model.data.storage.state_database import StateKey
from model.data.types import (
    JOURNAL_CLASS_NAMES_KEY,
    MODEL_LABELED,
    REVIEWED_MARK,
    STATE_MARK,
    DocumentKey,
    Documents,
    ImageSummary,
    LabelState,
    MarkKey,
    Marks,
    Problem,
)
from model.errors import FileError

_CONFLICT_MESSAGE = (
    "unsaved edits conflict with another program's change and are ignored; resolve this in the window"
)


class WorkingCopy:
    """An overlay of unsaved documents on a `LabelStorage`. `lock` also guards the index built on it."""

    def __init__(self, storage: LabelStorage) -> None:
        self.storage = storage
        self.lock = threading.RLock()
        self.unsaved_documents: Documents = {}
        self.marks: dict[MarkKey, str] = {}
        self.derived_marks: Marks = {}
        """Changes to `marks` that follow from moved images. They are stored with the next edit."""
        self.stored_rows: dict[StateKey, bytes] = {}
        """The sidecar's rows as they were when the dataset was opened."""
        self.reviewed_count = 0
        self.recovered_entries: dict[DocumentKey, JournalEntry] = {}
        """The journal as it was when the dataset was opened."""
        self.conflicting_documents: Documents = {}
        """Recovered documents that conflict with their files. Reads ignore them until an editor opens."""
        self.journal_class_names: Sequence[str] = ()
        """The class list that the class ids in unsaved YOLO rows refer to."""
        self._load_problems: list[Problem] = []

    def get_problems(self) -> list[Problem]:
        files = dict.fromkeys(key.file for key in self.conflicting_documents)
        return self._load_problems + [Problem(file, _CONFLICT_MESSAGE) for file in files]

    def is_in_conflict(self, key: DocumentKey, entry: JournalEntry) -> bool:
        """Return whether the document has changed externally, or become unreadable, since `entry`."""
        try:
            return not entry.is_compatible_with(self.storage.read_document(key))
        except FileError:
            return True

    def has_class_id_conflict(self) -> bool:
        """Return whether an external change to the class list has reassigned ids of unsaved YOLO rows."""
        journal_class_names = self.journal_class_names
        keys = self.storage.class_list_keys
        if not journal_class_names or any(key in self.unsaved_documents for key in keys):
            return False
        disk_names = self.storage.parse_class_lists({key: self.storage.read_document(key) for key in keys})
        return bool(find_reassigned_class_ids(journal_class_names, disk_names))

    def read_document(self, key: DocumentKey) -> bytes | None:
        """Return a document's unsaved content if it has any, and otherwise its content on disk."""
        try:
            return self.unsaved_documents[key]
        except KeyError:
            return self.storage.read_document(key)

    def mark_saved(self, key: DocumentKey, content: bytes | None) -> None:
        """Drop a document from the overlay, unless it has been edited since `content` was saved."""
        with self.lock:
            if self.unsaved_documents.get(key, b"") == content:
                self.unsaved_documents.pop(key, None)

    def set_marks(self, marks: Marks) -> None:
        """Set `marks`; None deletes a mark."""
        for mark_key, value in marks.items():
            if mark_key[0] == REVIEWED_MARK:
                self.reviewed_count += bool(value) - (mark_key in self.marks)
            if value:
                self.marks[mark_key] = value
            else:
                self.marks.pop(mark_key, None)

    def set_derived_marks(self, marks: Marks) -> None:
        self.derived_marks |= marks
        self.set_marks(marks)

    def count_reviewed_images(self, image_ids: Sequence[str]) -> None:
        """Set `reviewed_count` to the number of `image_ids` that have a review mark."""
        reviewed_image_ids = {name for kind, name in self.marks if kind == REVIEWED_MARK}
        self.reviewed_count = len(reviewed_image_ids.intersection(image_ids)) if reviewed_image_ids else 0

    def create_summary(
        self, image_id: str, class_ids: tuple[int, ...], state_without_boxes: LabelState, has_document: bool
    ) -> ImageSummary:
        """Combine the class ids of an image's boxes with its marks.

        `state_without_boxes` applies if `class_ids` is empty and no mark overrides it.
        """
        state_mark = self.marks.get((STATE_MARK, image_id))
        is_reviewed = (REVIEWED_MARK, image_id) in self.marks
        if class_ids:
            return ImageSummary(LabelState.LABELED, class_ids, is_reviewed, state_mark == MODEL_LABELED)
        state = state_without_boxes
        if has_document and state_mark:
            if state_mark == LabelState.UNLABELED:
                state = LabelState.UNLABELED
            elif state != LabelState.UNREADABLE:
                state = LabelState.EMPTY
        # Deleting the class of a model's boxes does not confirm that the image is a background image.
        if state_mark == MODEL_LABELED and state == LabelState.EMPTY:
            state = LabelState.UNLABELED
        return ImageSummary(state, class_ids, is_reviewed)

    def load_sidecar(self, image_ids: Sequence[str]) -> dict[DocumentKey, str]:
        """Load the marks and replay the journal. Return the image id of each journaled document.

        The journal is untrusted: only entries for class lists and for documents of `image_ids` are used.
        """
        rows, error = read_state(self.storage.root)
        if error:
            self._load_problems = [Problem(SIDECAR_DIRECTORY, f"review marks were not loaded: {error}")]
        self.stored_rows = rows
        self.marks = {
            key: value.decode(errors="replace")
            for key, value in rows.items()
            if key[0] != JOURNAL_KIND and key != JOURNAL_CLASS_NAMES_KEY
        }
        root = self.storage.root
        child_marks, child_journal = import_child_state(root, self.marks, image_ids)
        self.set_derived_marks(child_marks)
        self.set_derived_marks(build_moved_marks(self.marks, find_moved_images(root, self.marks, image_ids)))
        journal = child_journal | {
            decode_journal_key(name): value for (kind, name), value in rows.items() if kind == JOURNAL_KIND
        }
        if not journal:
            return {}
        image_id_by_key = {
            key: image_id
            for image_id in image_ids
            if (key := self.storage.get_document_key(image_id)) in journal
        }
        allowed_keys = {*image_id_by_key, *self.storage.class_list_keys}
        self.recovered_entries = {
            key: entry
            for key, value in journal.items()
            if key in allowed_keys
            and (entry := JournalEntry.from_bytes(value))
            and self._is_parsable(key, entry.content)
        }
        if self.recovered_entries:
            with suppress(ValueError, TypeError, RecursionError):
                names = json.loads(rows.get(JOURNAL_CLASS_NAMES_KEY, b"[]"))
                self.journal_class_names = list(map(str, names))
            self._replay_journal()
        return image_id_by_key

    def _replay_journal(self) -> None:
        entries = self.recovered_entries
        conflicting_keys = {key for key, entry in entries.items() if self.is_in_conflict(key, entry)}
        self.unsaved_documents = {key: entry.content for key, entry in entries.items()}
        # A conflict in the class list invalidates every row that refers to it.
        if conflicting_keys.intersection(self.storage.class_list_keys) or self.has_class_id_conflict():
            conflicting_keys = set(self.unsaved_documents)
        self.conflicting_documents = {
            key: self.unsaved_documents.pop(key) for key in sorted(conflicting_keys)
        }

    def _is_parsable(self, key: DocumentKey, content: bytes | None) -> bool:
        try:
            if key in self.storage.class_list_keys:
                self.storage.parse_class_lists({key: content})
            elif content is not None:
                self.storage.get_codec(key).parse_document(content)
        except ParseError, FileError:
            return False
        return True
