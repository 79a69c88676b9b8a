"""Read the start of a file to identify its type by content."""

from contextlib import suppress
from pathlib import Path

PREFIX_BYTES = 65_536
_BYTE_ORDER_MARK_BYTES = b"\xef\xbb\xbf\xff\xfe"


def read_file_prefix(path: Path) -> bytes:
    """Return up to `PREFIX_BYTES` of a file, or b"" if it cannot be read.

    CR becomes LF. NUL bytes and a byte-order mark are dropped, so that ASCII signatures also match UTF-16.
    """
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                prefix = file.read(PREFIX_BYTES).replace(b"\0", b"").replace(b"\r", b"\n")
            return prefix.lstrip(_BYTE_ORDER_MARK_BYTES)
    return b""
