"""Index the arrays of a large JSON object by byte offset, in chunks so that other threads keep running."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from model.data.codec import ParseError
from model.data.limits import MAX_JSON_DEPTH
from model.data.text.encoding import (
    decode_text,
)
from model.data.text.json_edit import parse_json
from model.errors import ProgressCallback

_SCAN_CHUNK_BYTES = 1 << 18
_BATCH_BYTES = 1 << 16
# The root object has depth 1.
_ARRAY_DEPTH = 2
_ITEM_DEPTH = 3


@dataclass(frozen=True)
class JsonArrayIndex:
    """The byte range of an array of objects in `data`, and of each object in it."""

    data: bytes
    start: int
    end: int
    item_starts: NDArray[np.int64]
    item_ends: NDArray[np.int64]

    def __len__(self) -> int:
        return len(self.item_starts)

    def __getitem__(self, index: int) -> bytes:
        return self.data[self.item_starts[index] : self.item_ends[index]]

    def to_bytes(self) -> bytes:
        return self.data[self.start : self.end]

    def iter_batches(self) -> Iterator[tuple[range, bytes]]:
        """Yield (item indices, JSON array of those items) in batches, releasing the GIL between them."""
        first = 0
        while first < len(self):
            stop = int(self.item_starts.searchsorted(self.item_starts[first] + _BATCH_BYTES))
            yield range(first, stop), b"[%b]" % self.data[self.item_starts[first] : self.item_ends[stop - 1]]
            first = stop
            time.sleep(0)

    def iter_edited_chunks(
        self, replaced: Mapping[int, bytes | None], added: Sequence[bytes]
    ) -> Iterator[bytes | memoryview]:
        """Yield the array's bytes with `replaced` items changed (None deletes) and `added` items appended."""
        data = memoryview(self.data)
        item_count = len(self)
        starts, ends = self.item_starts, self.item_ends
        leading_whitespace = self.data[self.start + 1 : starts[0]] if item_count else b""
        separator = self.data[ends[0] : starts[1]] if item_count > 1 else b"," + leading_whitespace
        # Each chunk is a run of unchanged items or one new item, with the index of its first item.
        chunks: list[tuple[int, bytes | memoryview]] = []
        run_start = 0
        for index in [*sorted(replaced), item_count]:
            if run_start < index:
                chunks.append((run_start, data[starts[run_start] : ends[index - 1]]))
            if (item := replaced.get(index)) is not None:
                chunks.append((index, item))
            run_start = index + 1
        yield b"[" + leading_whitespace
        for chunk_index, (index, chunk) in enumerate(chunks + [(0, item) for item in added]):
            if chunk_index:
                yield data[ends[index - 1] : starts[index]] if index else separator
            yield chunk
        yield data[ends[-1] if item_count else self.start + 1 : self.end]


def index_top_level_arrays(
    data: bytes, names: Sequence[str], progress: ProgressCallback
) -> dict[str, JsonArrayIndex]:
    """Index the array members `names` of a JSON object, omitting any that are absent.

    Only the JSON outside the top-level containers is validated here; items are validated when decoded.
    """
    offsets, depths, is_opening = _scan_brackets(data, progress)
    starts = offsets[(depths == _ARRAY_DEPTH) & is_opening]
    ends = offsets[(depths == _ARRAY_DEPTH) & ~is_opening] + 1
    item_starts = offsets[(depths == _ITEM_DEPTH) & is_opening]
    item_ends = offsets[(depths == _ITEM_DEPTH) & ~is_opening] + 1

    # Replace each top-level container with the placeholder [its index], which leaves little to parse.
    chunks: list[bytes] = []
    offset = 0
    for index, (start, end) in enumerate(zip(starts.tolist(), ends.tolist(), strict=True)):
        chunks += data[offset:start], b"[%d]" % index
        offset = end
    skeleton = parse_json(decode_text(b"".join(chunks) + data[offset:]))

    arrays = {}
    for name in names:
        if isinstance(skeleton, dict) and isinstance(skeleton.get(name), list):
            index = skeleton[name][0]
            start, end = int(starts[index]), int(ends[index])
            items = slice(*item_starts.searchsorted([start, end]))
            array = JsonArrayIndex(data, start, end, item_starts[items], item_ends[items])
            if len(array):
                delimiters = data[start : array.item_starts[0]] + data[array.item_ends[-1] : end]
            else:
                delimiters = array.to_bytes()
            if b"".join(delimiters.split()) != b"[]":
                raise ParseError(f'"{name}" must be a list of objects')
            arrays[name] = array
    return arrays


def _scan_brackets(
    data: bytes, progress: ProgressCallback
) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any]]:
    """Return the offset, depth and is-opening flag of each bracket outside strings, up to `_ITEM_DEPTH`."""
    results = []
    offset = depth = in_string = 0
    while offset < len(data):
        progress(offset, len(data))
        chunk = data[offset : offset + _SCAN_CHUNK_BYTES]
        if b"\\" in chunk:
            chunk = chunk.replace(b"\\\\", b"__").replace(b'\\"', b"__")
            # An escape sequence that crosses the chunk boundary is scanned with the next chunk.
            chunk = chunk.removesuffix(b"\\") or chunk
        codes = np.frombuffer(chunk, np.uint8)
        quotes = np.flatnonzero(codes == ord('"'))
        # Setting bit 5 maps "[" to "{" and "]" to "}".
        folded = codes | 0x20
        brackets = np.flatnonzero((folded == ord("{")) | (folded == ord("}")))
        brackets = brackets[(quotes.searchsorted(brackets) + in_string) % 2 == 0]
        is_opening = folded[brackets] == ord("{")
        depths_after = depth + np.cumsum(np.where(is_opening, 1, -1))
        depths = depths_after + ~is_opening
        if depths.max(initial=0) > MAX_JSON_DEPTH:
            raise ParseError(f"the JSON is nested more than {MAX_JSON_DEPTH} levels deep")
        keep_mask = depths <= _ITEM_DEPTH
        results.append(
            (brackets[keep_mask] + offset, depths[keep_mask].astype(np.int8), is_opening[keep_mask])
        )
        depth = int(depths_after[-1]) if len(depths_after) else depth
        in_string = (in_string + len(quotes)) % 2
        offset += len(chunk)
    if depth or in_string or not results:
        raise ParseError("the JSON is invalid or truncated: it ends inside a string, list or object")
    offsets, depths, is_opening = map(np.concatenate, zip(*results, strict=True))
    return offsets, depths, is_opening
