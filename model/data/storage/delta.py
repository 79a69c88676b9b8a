"""Delta encoding of text files, so that an edit of a large COCO file is stored in a few bytes."""

import re
from collections.abc import Sequence
from itertools import accumulate

from model.data.limits import MAX_COCO_BYTES

type Delta = Sequence[Sequence[int] | str]
"""Pieces of the target: a (start, end) range of the source, or literal bytes decoded as Latin-1."""

# A token is a line or a JSON object, which is the unit that edits add and remove.
_TOKEN = re.compile(rb"[^}\n]*[}\n]|[^}\n]+")
_JSON_TOKEN = re.compile(rb"[^}]*\}|[^}]+")


def compute_delta(source: bytes, target: bytes) -> Delta:
    """Return a delta that `apply_delta` turns into `target`, in time linear in the two sizes."""
    pattern = _JSON_TOKEN if target.rstrip().endswith(b"}") else _TOKEN
    tokens = pattern.findall(source)
    # The first offset of a repeated token wins, so that its repetitions extend one range.
    offsets = list(accumulate(map(len, tokens), initial=0))[:-1]
    offset_by_token = dict(zip(reversed(tokens), reversed(offsets), strict=True))
    pieces: list[list[int] | str] = []
    for token in pattern.findall(target):
        if pieces and isinstance(last_range := pieces[-1], list) and source.startswith(token, last_range[1]):
            last_range[1] += len(token)
        elif (offset := offset_by_token.get(token)) is not None:
            pieces.append([offset, offset + len(token)])
        else:
            pieces.append(token.decode("latin-1"))
    return pieces


def apply_delta(source: bytes, delta: Delta) -> bytes:
    """Return the target of `delta`. Raises `ValueError` if it exceeds the size limit of a label file."""
    view = memoryview(source)
    chunks = [
        piece.encode("latin-1") if isinstance(piece, str) else view[piece[0] : piece[1]] for piece in delta
    ]
    if sum(map(len, chunks)) > MAX_COCO_BYTES:
        raise ValueError(f"the result exceeds the limit of {MAX_COCO_BYTES:,} bytes")
    return b"".join(chunks)
