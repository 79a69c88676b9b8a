"""Mutations of raw bytes, of the tokens and lines of text, and of the nodes of JSON and XML."""

import json
import re
from collections.abc import Callable, Iterator
from random import Random
from typing import Any

type Mutation = Callable[[bytes, Random], bytes]

# fmt: off
_EDGE_CASE_NUMBERS = [
    "0", "1", "2", "3", "4", "5", "7", "16", "33", "64", "128", "2048", "49999", "65536", "-1", "-2",
    "-0.0", "0.5", "1.5", "1e-9", "1e-320", "1e9", "3e38", "1e308", "1e999", "-1e999", "NaN", "Infinity",
    str(2**31), str(2**63), str(-(2**63) - 1), "9" * 400, "9" * 5000,
]
EDGE_CASE_STRINGS = [
    # Whitespace, control characters and Unicode.
    "", " ", "\0", "\n", "\r", "\x85", "\u2028", "\ufeff", "\x1b[2J", "²", "٣", "e\u0301", "猫", "😀", "nan",
    # Paths, format strings and markup.
    "..", "../a", "/", "\\", "C:\\a", "%00", "%2e", "{}", "%s", "$\\frac$", "<b>", "&amp;", "&#0;", "&x;",
    # YAML and cfg syntax.
    "#", ",", ":", "=", "'", '"', "[", "]", "{", "*a", "&a ", "!!str ", "? ", "- ", "|", "~", "1_0", "0x10",
    # Escapes, codec names and a long token.
    "\\ud800", '"\\ud800"', '"\\U99999999"', "utf-16", "idna", "hex", "unicode_escape", "x" * 5000,
]
# fmt: on
_EDGE_CASE_JSON_VALUES = [
    *("null", "true", "[]", "{}", "[[]]", "[null]", '["a"]', '{"id": []}', '"1"', '"1234"', '"\\ud800"'),
    *('["1", "2", "30", "40"]', "[true, true, true, true]", '["12", "34"]', '{"1": 1, "2": 2}'),
    *("[" * depth + "]" * depth for depth in (50, 900, 100_000)),
    *map(json.dumps, EDGE_CASE_STRINGS),
]
_XML_ELEMENT_TEMPLATES = (
    b"",
    b"%(element)b%(element)b",
    b"<%(tag)b/>",
    b"<%(tag)b></%(tag)b>",
    b"<a>%(element)b</a>",
    b"<!--%(element)b-->",
    b"<!--%(element)b-->%(element)b",
    b"<%(tag)b>%(element)b</%(tag)b>",
    b"<%(tag)b a='>'>%(content)b</%(tag)b >",
    b'<%(tag)b xmlns="a">%(content)b</%(tag)b>',
    b"<%(tag)b><![CDATA[%(content)b]]></%(tag)b>",
    b"<%(tag)b><!---->%(content)b<?a?></%(tag)b>",
    b'<!DOCTYPE a SYSTEM "</object>">%(element)b',
)
_TOKEN_PATTERN = re.compile(rb"[\w.-]+|\W")
_NUMBER_PATTERN = re.compile(rb"-?\d[\d.]*")
_WORD_PATTERN = re.compile(rb"\w+")
_LINE_PATTERN = re.compile(rb"[^\n]+\n?")
_START_TAG_PATTERN = re.compile(rb"<(\w+)(?: [^<>]*[^<>/])?>")
_MAX_SEARCH_BYTES = 10_000
_MAX_REPEATED_BYTES = 200_000
_JSON_PLACEHOLDER = "<placeholder>"


def mutate_bytes(content: bytes, rng: Random) -> bytes:
    """Overwrite, shorten, delete or duplicate a short span, or truncate the content."""
    start = rng.randrange(len(content) + 1)
    length = rng.choice((1, 1, 2, 4, 8, 64))
    end = start + length
    noise = rng.choice((rng.randbytes(length), b"\xff" * length, bytes(length)))
    replacement = rng.choice((noise, noise, noise, noise[:1], b"", content[start:end] * 2))
    if rng.random() < 0.85:
        return content[:start] + replacement + content[end:]
    return content[:start]


def mutate_text(content: bytes, rng: Random) -> bytes:
    """Apply one byte, number, token, line, repetition or encoding mutation."""
    weights: dict[Mutation, int] = {
        mutate_bytes: 2,
        _replace_number: 6,
        _replace_token: 6,
        _replace_line: 3,
        _repeat_span: 1,
        _change_encoding: 1,
    }
    (mutation,) = rng.choices(list(weights), list(weights.values()))
    return mutation(content, rng)


def mutate_json(content: bytes, rng: Random) -> bytes:
    """Replace, duplicate or delete one node, or else mutate the text."""
    try:
        # The wrapper gives the top-level value a parent.
        wrapper = [json.loads(content)]
        nodes = list(_walk_json(wrapper))
    except ValueError, RecursionError:
        return mutate_text(content, rng)
    parent, key = rng.choice(nodes)
    if rng.random() < 0.25:
        return mutate_text(content, rng)
    old_text = json.dumps(parent[key])
    other_parent, other_key = rng.choice(nodes)
    similar_values = _EDGE_CASE_NUMBERS if isinstance(parent[key], int | float) else _EDGE_CASE_JSON_VALUES
    duplicated_text = (
        f'{old_text}, "{key}": {old_text}' if isinstance(key, str) else f"{old_text}, {old_text}"
    )
    new_text = rng.choice(
        (
            *rng.choices(similar_values, k=4),
            rng.choice(_EDGE_CASE_JSON_VALUES),
            json.dumps(other_parent[other_key]),
            duplicated_text,
            None,
        )
    )
    if new_text is None and parent is not wrapper:
        del parent[key]
    else:
        parent[key] = _JSON_PLACEHOLDER
    document = json.dumps(wrapper[0], indent=rng.choice((None, 1)))
    return document.replace(f'"{_JSON_PLACEHOLDER}"', new_text or old_text).encode()


def mutate_xml(content: bytes, rng: Random) -> bytes:
    """Rewrite one element from a template, or else mutate the text."""
    start_tags = list(_START_TAG_PATTERN.finditer(content))
    if not start_tags or rng.random() < 0.5:
        return mutate_text(content, rng)
    start_tag = rng.choice(start_tags)
    inner_content, end_tag, remainder = content[start_tag.end() :].partition(b"</%b>" % start_tag[1])
    fields = {
        b"tag": start_tag[1],
        b"content": inner_content,
        b"element": start_tag[0] + inner_content + end_tag,
    }
    return content[: start_tag.start()] + rng.choice(_XML_ELEMENT_TEMPLATES) % fields + remainder


def _walk_json(node: Any) -> Iterator[tuple[Any, Any]]:
    """Yield the parent and the key or index of every descendant, depth first."""
    if isinstance(node, dict | list):
        for key in node if isinstance(node, dict) else range(len(node)):
            yield node, key
            yield from _walk_json(node[key])


def _replace_random_match(
    content: bytes, pattern: re.Pattern[bytes], rng: Random, transform: Callable[[bytes], bytes]
) -> bytes:
    matches = list(pattern.finditer(content, 0, _MAX_SEARCH_BYTES))
    start, end = rng.choice(matches).span() if matches else (0, 0)
    return content[:start] + transform(content[start:end]) + content[end:]


def _replace_number(content: bytes, rng: Random) -> bytes:
    return _replace_random_match(
        content, _NUMBER_PATTERN, rng, lambda _: rng.choice(_EDGE_CASE_NUMBERS).encode()
    )


def _replace_token(content: bytes, rng: Random) -> bytes:
    edge_case = rng.choice(EDGE_CASE_STRINGS).encode()
    existing_token = rng.choice(_TOKEN_PATTERN.findall(content) or [b""])
    new = rng.choice((edge_case, existing_token))
    pattern = rng.choice((_TOKEN_PATTERN, _WORD_PATTERN))
    return _replace_random_match(
        content, pattern, rng, lambda old: rng.choice((new, new, old + new, new + old))
    )


def _replace_line(content: bytes, rng: Random) -> bytes:
    other_line = rng.choice(_LINE_PATTERN.findall(content) or [b""])
    return _replace_random_match(
        content,
        _LINE_PATTERN,
        rng,
        lambda line: rng.choice((b"", other_line, other_line + line, line.strip())),
    )


def _repeat_span(content: bytes, rng: Random) -> bytes:
    """Repeat a token or line many times, to expose superlinear run time and unbounded nesting."""
    pattern = rng.choice((_TOKEN_PATTERN, _TOKEN_PATTERN, _LINE_PATTERN))
    byte_count = _MAX_REPEATED_BYTES if pattern is _TOKEN_PATTERN else _MAX_REPEATED_BYTES // 20
    return _replace_random_match(content, pattern, rng, lambda span: span * (byte_count // max(len(span), 1)))


def _change_encoding(content: bytes, rng: Random) -> bytes:
    text = content.decode(errors="replace").replace("\n", rng.choice(("\n", "\r\n", "\r")))
    return text.encode(rng.choice(("utf-8", "utf-8-sig", "utf-16", "cp1252")), "replace")
