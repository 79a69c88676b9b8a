"""Locate and replace values in JSON text while preserving the formatting around them."""

import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from model.data.codec import ParseError, is_coordinate_changed
from model.data.text.splice import Splice, apply_splices, detect_newline, get_leading_whitespace
from model.data.text.values import format_coordinate

_DECODER = json.JSONDecoder()
_SEPARATORS = re.compile(r"[\s,:]*")
_NUMBER = re.compile(r"-?\d[\d.eE+-]*")


class JsonSpan(NamedTuple):
    """A decoded value and its character range in the text."""

    value: Any
    start: int
    end: int


def parse_json(text: str) -> Any:
    """Decode `text`, ignoring a byte-order mark. Raise `ParseError` if it is invalid."""
    try:
        return _DECODER.decode(text.lstrip("\ufeff"))
    except RecursionError:
        raise ParseError("the JSON is nested too deeply") from None
    except ValueError as error:
        raise ParseError(f"the JSON is invalid or truncated: {error}") from None


def iter_value_spans(text: str, start: int) -> Iterator[JsonSpan]:
    """Yield the items of the valid array that opens at `start`, or an object's keys and values in turn."""
    end = start + 1
    while (separator := _SEPARATORS.match(text, end)) and text[separator.end()] not in "]}":
        value, end = _DECODER.raw_decode(text, separator.end())
        yield JsonSpan(value, separator.end(), end)


def get_member_spans(text: str) -> dict[str, JsonSpan]:
    """Return the values of the first object in valid JSON `text`, by key."""
    spans = iter_value_spans(text, text.index("{"))
    return {key.value: value for key, value in zip(spans, spans, strict=True)}


def split_array(text: str, start: int) -> tuple[str, list[str], str]:
    """Split `text` at the array that opens at `start` into `prefix + ",".join(rows) + suffix`."""
    delimiters = [start]
    end = start + 1
    for item in iter_value_spans(text, start):
        if end > start + 1:
            delimiters.append(text.index(",", end))
        end = item.end
    row_ends = [*delimiters[1:], end] if end > start + 1 else []
    rows = [text[delimiter + 1 : row_end] for delimiter, row_end in zip(delimiters, row_ends, strict=False)]
    return text[: start + 1], rows, text[end:]


def set_member(text: str, key: str, value: object) -> str:
    """Replace or append member `key` in the first object in `text`, which must not be empty."""
    spans = get_member_spans(text)
    value_text = json.dumps(value, ensure_ascii=False)
    if key in spans:
        return apply_splices(text, [(spans[key].start, spans[key].end, value_text)])
    end = max(span.end for span in spans.values())
    return apply_splices(text, [(end, end, f", {json.dumps(key)}: {value_text}")])


def compute_number_splices(text: str, array: JsonSpan, new_values: list[float]) -> list[Splice]:
    """Return splices that set the numbers in `array`, at any depth, to `new_values`, skipping equal ones."""
    pairs = zip(_NUMBER.finditer(text, array.start, array.end), new_values, strict=False)
    return [
        (*match.span(), format_coordinate(value))
        for match, value in pairs
        if is_coordinate_changed(float(match[0]), value)
    ]


def format_array_item(value: object, template_row: str) -> str:
    """Serialize `value` with the spacing and indentation of `template_row`, another item of the array."""
    leading_whitespace = get_leading_whitespace(template_row)
    body = template_row.strip()
    if "\n" not in body:
        is_compact = '":' in body and '": ' not in body
        separators = (",", ":") if is_compact else None
        return leading_whitespace + json.dumps(value, ensure_ascii=False, separators=separators)
    lines = body.splitlines()
    outer_indent = get_leading_whitespace(lines[-1])
    indent = get_leading_whitespace(lines[1]).removeprefix(outer_indent)
    text = json.dumps(value, ensure_ascii=False, indent=indent)
    return leading_whitespace + text.replace("\n", detect_newline(body) + outer_indent)
