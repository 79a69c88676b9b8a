"""Locate and replace values in XML text while preserving the formatting around them."""

import re
from typing import NamedTuple
lazy from html import escape
lazy from xml.etree import ElementTree
lazy from xml.parsers import expat

from model.data.codec import ParseError
from model.data.text.encoding import decode_text, get_encoding, mask_undecoded_bytes
from model.data.text.splice import apply_splices, get_leading_whitespace

_DECLARED_ENCODING = re.compile(rb"""\s*<\?xml[^>]{0,80}encoding\s*=\s*["']([\w.-]+)""")
# Python codecs that do not round-trip text safely.
_UNSUPPORTED_ENCODING = re.compile(r"(?i)idna|punycode|escape|utf.?7|^u7")
_INVALID_CHARACTER = r"[\x00-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]"
_NON_ELEMENT_MARKUP = r"!--.*?-->|!\[CDATA\[.*?\]\]>|\?.*?\?>"
_ATTRIBUTES = r"""(?:\s(?:[^>"'/]|"[^"]*"|'[^']*')*+)?"""
_ATTRIBUTE = re.compile(r"""\s+([^\s=>]+)\s*=\s*("[^"]*"|'[^']*')""")
_TAG_START = re.compile(r"\s*<[^\s/>]+")
_CHUNK_LENGTH = 1 << 18
_ANY_TAG = r"[^\s/>!]+"


class ElementSpan(NamedTuple):
    """The character offsets of an element and of its content."""

    tag: str
    start: int
    content_start: int
    content_end: int
    end: int


def decode_xml(content: bytes) -> tuple[str, str]:
    """Return the text of an XML file and its encoding. Raise `ParseError` for unsafe constructs."""
    declaration = _DECLARED_ENCODING.match(content)
    encoding = declaration[1].decode().lower() if declaration else get_encoding(content)
    if _UNSUPPORTED_ENCODING.search(encoding):
        raise ParseError(f"the encoding {encoding} is not supported; save the file as UTF-8")
    text = decode_text(content, encoding)
    if "<!ENTITY" in text:
        raise ParseError("XML that declares entities is not supported")
    return text, encoding


def parse_xml(text: str) -> ElementTree.Element:
    """Return the root element of `text`. Raise `ParseError` if it is not well-formed."""
    try:
        return ElementTree.fromstring(mask_undecoded_bytes(text).lstrip("\ufeff \t\r\n"))
    except (ElementTree.ParseError, ValueError) as error:
        raise ParseError(f"the XML is invalid or truncated: {error}") from None


def check_well_formed(text: str) -> None:
    """Raise `ParseError` if `text` is not well-formed. Unlike `parse_xml`, it builds no tree."""
    text = mask_undecoded_bytes(text).lstrip("\ufeff \t\r\n")
    parser = expat.ParserCreate()
    try:
        # Chunks let other threads run.
        for start in range(0, len(text), _CHUNK_LENGTH):
            parser.Parse(text[start : start + _CHUNK_LENGTH], False)
        parser.Parse("", True)
    except (expat.ExpatError, ValueError) as error:
        raise ParseError(f"the XML is invalid or truncated: {error}") from None


def escape_text(text: str) -> str:
    """Escape `text` for use as the content of an element."""
    return escape(re.sub(_INVALID_CHARACTER, "\ufffd", text), quote=False).replace("\r", "&#13;")


def quote_attribute(value: str) -> str:
    """Escape `value` and enclose it in quotes."""
    escaped = escape_text(value).replace('"', "&quot;").replace("\n", "&#10;").replace("\t", "&#9;")
    return f'"{escaped}"'


def set_attribute(element_text: str, name: str, value: str) -> str:
    """Replace or append the attribute `name` of the element that starts `element_text`."""
    offset = tag_start.end() if (tag_start := _TAG_START.match(element_text)) else 0
    while attribute := _ATTRIBUTE.match(element_text, offset):
        if attribute[1] == name:
            return apply_splices(element_text, [(*attribute.span(2), quote_attribute(value))])
        offset = attribute.end()
    return apply_splices(element_text, [(offset, offset, f" {name}={quote_attribute(value)}")])


def find_elements(text: str, tag_pattern: str, start: int = 0, end: int | None = None) -> list[ElementSpan]:
    """Return the outermost elements whose tag matches `tag_pattern` in the well-formed `text[start:end]`."""
    pattern = re.compile(rf"<(?:{_NON_ELEMENT_MARKUP}|(/?)({tag_pattern}){_ATTRIBUTES}(/?)>)", re.DOTALL)
    spans = []
    open_tags = []
    for tag in pattern.finditer(text, start, len(text) if end is None else end):
        is_end_tag, name, is_self_closing = tag.groups()
        if name and not is_end_tag:
            open_tags.append(tag)
        if is_end_tag and not open_tags:
            raise ParseError("a DOCTYPE that contains tags is not supported")
        if is_end_tag or is_self_closing:
            start_tag = open_tags.pop()
            if not open_tags:
                spans.append(ElementSpan(name, start_tag.start(), start_tag.end(), tag.start(), tag.end()))
    return spans


def find_text_span(text: str, *path: str) -> tuple[int, int]:
    """Return the range of the content of the element at `path`, with whitespace stripped."""
    start = 0
    end = len(text)
    for tag in path:
        span = next(span for span in find_elements(text, _ANY_TAG, start, end) if span.tag == tag)
        start = span.content_start
        end = span.content_end
    content = text[start:end]
    return start + len(get_leading_whitespace(content)), start + len(content.rstrip())


def split_elements(text: str, spans: list[ElementSpan], offset: int) -> tuple[list[str], list[bool]]:
    """Split `text`, from `offset` to the last of `spans`, into rows that include their leading whitespace.

    Also return whether each row is one of `spans` instead of other markup between two of them.
    """
    rows = []
    is_element = []
    for span in spans:
        if other_markup := text[offset : span.start].rstrip():
            rows.append(other_markup)
            is_element.append(False)
        rows.append(text[offset + len(other_markup) : span.end])
        is_element.append(True)
        offset = span.end
    return rows, is_element


def split_children(text: str, end_tag_indent: str) -> tuple[str, list[str], list[bool], str]:
    """Split one well-formed element into (prefix, rows, whether each row is a child element, suffix).

    A self-closing element gains an end tag after `end_tag_indent`, so that rows can be added.
    """
    parent = find_elements(text, _ANY_TAG)[0]
    if parent.content_start == parent.end:
        start_tag = text[: parent.end].removesuffix("/>").rstrip() + ">"
        return start_tag, [], [], f"{end_tag_indent}</{parent.tag}>{text[parent.end :]}"
    spans = find_elements(text, _ANY_TAG, parent.content_start, parent.content_end)
    rows, element_mask = split_elements(text, spans, parent.content_start)
    return (
        text[: parent.content_start],
        rows,
        element_mask,
        text[spans[-1].end if spans else parent.content_start :],
    )
