"""Write-ahead journal entries: edits that are committed to the sidecar but not yet saved to their files."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple, Self

from model.data.types import DocumentKey

JOURNAL_KIND = "journal"
_ABSENT_FINGERPRINT = "absent"


class JournalEntry(NamedTuple):
    """The unsaved content of one document. None deletes the document."""

    content: bytes | None
    base_fingerprints: tuple[str, ...]
    """Fingerprints of the contents that the file can have if it has not changed externally."""

    def is_compatible_with(self, disk_content: bytes | None) -> bool:
        """Return False if `disk_content` is the result of an external change."""
        return disk_content == self.content or compute_fingerprint(disk_content) in self.base_fingerprints

    def to_bytes(self) -> bytes:
        """Serialize as a line of fingerprints, the content's first, followed by the content."""
        header = " ".join([compute_fingerprint(self.content), *self.base_fingerprints])
        return header.encode() + b"\n" + (self.content or b"")

    @classmethod
    def from_bytes(cls, value: bytes) -> Self | None:
        """Deserialize an entry. Return None if the content does not match its fingerprint."""
        header, _, body = value.partition(b"\n")
        fingerprint, *base_fingerprints = header.decode(errors="replace").split(" ")
        content = None if fingerprint == _ABSENT_FINGERPRINT else body
        if compute_fingerprint(content) != fingerprint:
            return None
        return cls(content, tuple(base_fingerprints))


def compute_fingerprint(content: bytes | None) -> str:
    """Return the first 32 hexadecimal digits of the SHA-256 of `content`, or "absent" for None."""
    return _ABSENT_FINGERPRINT if content is None else hashlib.sha256(content).hexdigest()[:32]


def find_reassigned_class_ids(old_names: Sequence[str], new_names: Sequence[str]) -> set[int]:
    """Return the class ids that are named in `old_names` and have another name, or none, in `new_names`."""
    if not new_names or old_names == new_names:
        return set()
    return {
        class_id
        for class_id, name in enumerate(old_names)
        if name != str(class_id) and name not in new_names[class_id : class_id + 1]
    }


def encode_journal_key(key: DocumentKey) -> tuple[str, str]:
    """Return the (kind, name) of the sidecar row that holds a document's journal entry."""
    return JOURNAL_KIND, "\0".join(key)


def decode_journal_key(name: str) -> DocumentKey:
    """Return the document key in the name of a journal row."""
    file, _, part = name.partition("\0")
    return DocumentKey(file, part)
