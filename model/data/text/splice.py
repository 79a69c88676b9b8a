"""Replace ranges of a file's text and leave every other character unchanged."""

from collections.abc import Iterable

type Splice = tuple[int, int, str]
"""(start, end, replacement): replaces `text[start:end]`."""


def apply_splices(text: str, splices: Iterable[Splice]) -> str:
    """Apply non-overlapping `splices`, given in any order, to `text`."""
    chunks: list[str] = []
    offset = 0
    for start, end, replacement in sorted(splices):
        chunks += text[offset:start], replacement
        offset = end
    return "".join(chunks) + text[offset:]


def detect_newline(text: str) -> str:
    """Return the line terminator that `text` uses: CRLF, CR, or by default LF."""
    if "\r\n" in text:
        return "\r\n"
    return "\r" if "\r" in text else "\n"


def get_leading_whitespace(text: str) -> str:
    return text[: len(text) - len(text.lstrip())]
