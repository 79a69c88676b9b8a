"""A disk cache of the features that frozen layers compute, which outlives a run."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load, save
from torch import Tensor

from model.errors import FileError
from model.files import atomic_write_bytes, get_cache_directory, try_get_file_signature

MAX_CACHE_BYTES = 1_000_000_000
_DIRECTORY_NAME = "features"


def load_or_compute_tensors(key: bytes, compute: Callable[[], list[Tensor] | None]) -> list[Tensor] | None:
    """Return the tensors stored under `key`, or else store and return the result of `compute`."""
    path = get_cache_directory(_DIRECTORY_NAME) / hashlib.sha256(key).hexdigest()
    with suppress(OSError, SafetensorError):
        stored = load(path.read_bytes())
        path.touch()
        return [stored[str(index)] for index in range(len(stored))]
    tensors = compute()
    if tensors is not None:
        # A full or read-only cache only costs time.
        with suppress(FileError):
            atomic_write_bytes(path, save({str(index): tensor for index, tensor in enumerate(tensors)}))
    return tensors


def evict_old_entries() -> None:
    """Delete the least recently used entries beyond `MAX_CACHE_BYTES`."""
    with suppress(OSError):
        entries: list[tuple[int, int, Path]] = [
            (signature.mtime_ns, signature.size, path)
            for path in get_cache_directory(_DIRECTORY_NAME).iterdir()
            if (signature := try_get_file_signature(path))
        ]
        total_bytes = 0
        for _, byte_count, path in sorted(entries, reverse=True):
            total_bytes += byte_count
            if total_bytes > MAX_CACHE_BYTES:
                path.unlink(missing_ok=True)
