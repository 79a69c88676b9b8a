"""Convert between the bytes and the text of a dataset's files, losslessly."""

import json
import re

from model.data.codec import ParseError

# A private-use character that XML and YAML parsers accept in place of an undecoded byte.
_MASK_CHARACTER = "\U0010fffd"
_UNDECODED_BYTE = re.compile(f"[\udc80-\udcff{_MASK_CHARACTER}]")


def get_encoding(content: bytes) -> str:
    """Return the Unicode encoding of `content`, named so that decoding keeps a byte-order mark."""
    encoding = json.detect_encoding(content).removesuffix("-sig")
    if encoding in ("utf-16", "utf-32"):
        return encoding + ("-le" if content.startswith(b"\xff") else "-be")
    return encoding


def decode_text(content: bytes, encoding: str | None = None) -> str:
    """Decode `content`, or raise `ParseError`. In UTF-8, an invalid byte becomes a lone surrogate."""
    encoding = encoding or get_encoding(content)
    try:
        return content.decode(encoding, "surrogateescape" if encoding == "utf-8" else "strict")
    except UnicodeError, LookupError:
        raise ParseError(f"the file is not valid {encoding.upper()} text; save it as UTF-8") from None


def encode_text(text: str, original_content: bytes) -> bytes:
    """Encode the edited `text` of `original_content` in the same encoding, restoring undecoded bytes."""
    return text.encode(get_encoding(original_content), "surrogateescape")


def mask_undecoded_bytes(text: str) -> str:
    """Replace each undecoded byte with one valid character, so that offsets do not change."""
    return text if text.isascii() else _UNDECODED_BYTE.sub(_MASK_CHARACTER, text)


def check_name_encoding(name: str) -> None:
    """Raise `ParseError` if the class `name` has undecoded bytes: it is too short to infer a code page."""
    if not name.isascii() and _UNDECODED_BYTE.search(name):
        raise ParseError(
            f'the class name "{_UNDECODED_BYTE.sub("?", name)}" is not UTF-8 but in a legacy code page, '
            "such as Windows-1252 or GBK; save the file as UTF-8"
        )
