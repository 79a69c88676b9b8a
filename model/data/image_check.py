"""Finds the images that cannot be decoded. Files that decoded once are remembered in the user's cache."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, suppress
from itertools import batched
from pathlib import Path

from model.data.storage.sidecar import get_dataset_cache_directory
from model.data.storage.state_database import StateDatabase, StateKey
from model.data.types import Problem
from model.errors import FileError
from model.files import try_get_file_signature
from model.images import verify_image

_DECODED_KIND = "decoded"
_CACHE_BATCH_SIZE = 200


def check_images(
    root: Path, image_ids: Sequence[str], before_decode: Callable[[], object]
) -> Iterator[Problem | None]:
    """Yield the problem of each image in turn, or None. `before_decode` may pause or raise."""
    with closing(StateDatabase(get_dataset_cache_directory(root) / "image-check")) as cache:
        cached_rows: dict[StateKey, bytes | None] = {}
        with suppress(FileError):
            cached_rows = cache.read_rows()
        for batch in batched(image_ids, _CACHE_BATCH_SIZE, strict=False):
            rows: dict[StateKey, bytes | None] = {}
            for image_id in batch:
                signature = repr(try_get_file_signature(root / image_id)).encode()
                problem = None
                if cached_rows.get((_DECODED_KIND, image_id)) != signature:
                    before_decode()
                    try:
                        verify_image(root / image_id)
                        rows[_DECODED_KIND, image_id] = signature
                    except FileError as error:
                        # An image that has been deleted or moved leaves the dataset instead.
                        if os.path.lexists(root / image_id):
                            problem = Problem(image_id, error.cause, image_id)
                yield problem
            with suppress(FileError):
                if rows:
                    cache.write_rows(rows, keep_tombstones=False)
