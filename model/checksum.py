"""SHA-256 trailers that detect truncated or corrupt cache entries."""

import hashlib

_CHECKSUM_BYTES = 32


def append_checksum(payload: bytes, key: bytes = b"") -> bytes:
    """Return `payload` followed by the SHA-256 of `key + payload`, which binds the entry to `key`."""
    return payload + hashlib.sha256(key + payload).digest()


def strip_checksum(data: bytes, key: bytes = b"") -> bytes | None:
    """Return the payload of `append_checksum`'s output, or None if the checksum does not match."""
    payload = data[:-_CHECKSUM_BYTES]
    return payload if data == append_checksum(payload, key) else None
