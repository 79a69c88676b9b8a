"""Keeps marks with their image when it is renamed or moved, or when a parent directory is opened."""

import hashlib
import json
import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from model.data.layout.naming import get_directory, get_file_name
from model.data.storage.base import SIDECAR_DIRECTORY
from model.data.storage.journal import JOURNAL_KIND, compute_fingerprint, decode_journal_key
from model.data.storage.sidecar import read_state
from model.data.types import (
    CATEGORIES_KEY,
    COLOR_MARK,
    DISMISSED_MARK,
    MODEL_ORIGIN_MARK,
    ORIGIN_MARK,
    REVIEWED_MARK,
    STATE_MARK,
    DocumentKey,
    MarkKey,
    Marks,
)
from model.errors import FileError, wrap_os_errors
from model.files import require_regular_file

RENAMED_CLASS_MARK = "renamed-class"
"""By former class name: its current name."""
DELETED_CLASS_MARK = "deleted-class"
IDENTITY_MARK = "identity"
"""The result of `compute_image_identity` for an image that has other marks."""
FORMER_SPLIT_MARK = "former-split"
"""The split that an image left when its last box was deleted, a space, and what its return needs.

That is its COCO entry, its CVAT element, or its directory if both `train` and `val` name that.
"""
EMPTIED_MARK = "emptied"
"""The image's last box was deleted, and it has not left its split yet."""
CAPTURED_MARK = "captured"
"""The image was added while a single COCO file was open, and is shown although that file omits it."""
_IMPORTED_MARK = "imported"
"""A fingerprint of the marks that were last imported for an image, or "1" for an imported journal entry."""

IMAGE_MARK_KINDS = (
    REVIEWED_MARK,
    STATE_MARK,
    DISMISSED_MARK,
    ORIGIN_MARK,
    MODEL_ORIGIN_MARK,
    FORMER_SPLIT_MARK,
    EMPTIED_MARK,
    CAPTURED_MARK,
    IDENTITY_MARK,
)
_CLASS_MARK_KINDS = (COLOR_MARK, RENAMED_CLASS_MARK, DELETED_CLASS_MARK)
_SAMPLE_BYTES = 4096


def compute_image_identity(path: Path) -> str | None:
    """Return "size:digest" of a file's first, middle and last bytes, or None if it is unreadable."""
    with suppress(FileError), wrap_os_errors(path):
        size = require_regular_file(path)
        digest = hashlib.sha256()
        with path.open("rb", buffering=0) as file:
            for offset in (0, size // 2, max(size - _SAMPLE_BYTES, 0)):
                file.seek(offset)
                digest.update(file.read(_SAMPLE_BYTES))
        return f"{size}:{digest.hexdigest()[:24]}"
    return None


def build_moved_marks(marks: Mapping[MarkKey, str], moved_images: Mapping[str, str | None]) -> Marks:
    """Return the changes to `marks` that transfer them from each old image id to its new one, if any."""
    changes: Marks = {(kind, old_id): None for old_id in moved_images for kind in IMAGE_MARK_KINDS}
    for old_id, new_id in moved_images.items():
        if new_id:
            changes |= {(kind, new_id): marks.get((kind, old_id)) for kind in IMAGE_MARK_KINDS}
    return {key: value for key, value in changes.items() if marks.get(key) != value}


def find_moved_images(root: Path, marks: Mapping[MarkKey, str], image_ids: Collection[str]) -> dict[str, str]:
    """Return the new id of each marked image that another program has renamed or moved.

    Images are matched by identity and then by file name. Without an identity, the name must be unique.
    """
    marked_ids = {name for kind, name in marks if kind in IMAGE_MARK_KINDS}
    if not marked_ids:
        return {}
    missing_ids = marked_ids.difference(image_ids)
    # A batch rename can give an image the former name of another.
    displaced_ids = missing_ids | {
        image_id
        for image_id in marked_ids - missing_ids
        if (identity := marks.get((IDENTITY_MARK, image_id)))
        and identity.partition(":")[0] != _get_size_text(root, image_id)
    }
    # An image that exists but is not listed, as when a single image was opened, has not moved.
    displaced_ids -= {image_id for image_id in missing_ids if _get_size_text(root, image_id)}
    if not displaced_ids:
        return {}
    identities = {image_id: marks.get((IDENTITY_MARK, image_id)) for image_id in displaced_ids}
    sizes = {identity.partition(":")[0] for identity in identities.values() if identity}
    candidate_ids = [item for item in image_ids if item not in marked_ids or item in displaced_ids]
    candidate_identities = {
        image_id: compute_image_identity(root / image_id)
        for image_id in (candidate_ids if sizes else ())
        if _get_size_text(root, image_id) in sizes
    }
    moved_images = _match_unique_keys(
        ((image_id, (identity, get_file_name(image_id))) for image_id, identity in identities.items()),
        ((image_id, (value, get_file_name(image_id))) for image_id, value in candidate_identities.items()),
    )
    matched_ids = set(moved_images.values())
    moved_images |= _match_unique_keys(
        (item for item in identities.items() if item[1] and item[0] not in moved_images),
        (item for item in candidate_identities.items() if item[0] not in matched_ids),
    )
    matched_ids = set(moved_images.values())
    return moved_images | _match_unique_keys(
        ((item, get_file_name(item)) for item in displaced_ids if not identities[item]),
        ((item, get_file_name(item)) for item in candidate_ids if item not in matched_ids),
    )


def import_child_state(
    root: Path, marks: Mapping[MarkKey, str], image_ids: Iterable[str]
) -> tuple[Marks, dict[DocumentKey, bytes]]:
    """Return what subdirectories that were opened on their own have stored since the last import.

    The result is the changes to `marks`, and the journal entries of unsaved edits.
    """
    changes: Marks = {}
    journal: dict[DocumentKey, bytes] = {}
    for directory in _find_child_datasets(root, image_ids):
        values_by_image: defaultdict[str, dict[str, str]] = defaultdict(dict)
        for (kind, name), value in read_state(root / directory)[0].items():
            if kind in IMAGE_MARK_KINDS:
                values_by_image[directory + name][kind] = value.decode(errors="replace")
            elif kind in _CLASS_MARK_KINDS and (kind, name) not in marks:
                changes[kind, name] = value.decode(errors="replace")
            elif kind == JOURNAL_KIND and (_IMPORTED_MARK, compute_fingerprint(value)) not in marks:
                file, part = decode_journal_key(name)
                is_image_part = part not in ("", CATEGORIES_KEY)
                journal[DocumentKey(directory + file, directory + part if is_image_part else part)] = value
                changes[_IMPORTED_MARK, compute_fingerprint(value)] = "1"
        for image_id, values in values_by_image.items():
            fingerprint = compute_fingerprint(json.dumps(values, sort_keys=True).encode())
            if marks.get((_IMPORTED_MARK, image_id)) != fingerprint:
                changes |= {(kind, image_id): values.get(kind) for kind in IMAGE_MARK_KINDS}
                changes[_IMPORTED_MARK, image_id] = fingerprint
    return {key: value for key, value in changes.items() if marks.get(key) != value}, journal


def _find_child_datasets(root: Path, image_ids: Iterable[str]) -> list[str]:
    """Return the directories above `image_ids` that have a sidecar directory, innermost first."""
    directories: set[str] = set()
    for directory in set(map(get_directory, image_ids)):
        while directory and directory not in directories:
            directories.add(directory)
            directory = get_directory(directory[:-1])
    return sorted(
        (path for path in directories if os.path.lexists(root / path / SIDECAR_DIRECTORY)), reverse=True
    )


def _match_unique_keys(
    old_items: Iterable[tuple[str, object]], new_items: Iterable[tuple[str, object]]
) -> dict[str, str]:
    """Map old ids to new ids, for the keys that occur exactly once in each list of (id, key)."""
    groups: defaultdict[object, tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for image_id, key in old_items:
        groups[key][0].append(image_id)
    for image_id, key in new_items if groups else ():
        if key in groups:
            groups[key][1].append(image_id)
    return {old[0]: new[0] for old, new in groups.values() if len(old) == len(new) == 1}


def _get_size_text(root: Path, image_id: str) -> str | None:
    try:
        # `Path` would triple the cost, and this runs for every marked image.
        return str(os.stat(f"{root}/{image_id}").st_size)  # noqa: PTH116
    except OSError, ValueError:
        return None
