"""Downloads a catalog model on request: resumable, with fallback mirrors, and verified by checksum."""

import shutil
import ssl
from collections.abc import Iterator
from http import HTTPStatus
from http.client import HTTPException
from pathlib import Path
from urllib.error import HTTPError, URLError
from urllib.parse import urlsplit
from urllib.request import HTTPSHandler, Request, build_opener

from filelock import FileLock, Timeout
lazy import truststore

from model.errors import BoxwrightError, ProgressCallback, wrap_os_errors
from model.files import compute_file_sha256
from model.inference.catalog import CatalogEntry

_CHUNK_BYTES = 1 << 18
_SOCKET_TIMEOUT_SECONDS = 10
"""Also the longest that cancellation can take."""


class _MirrorError(Exception):
    """One mirror failed; the next may succeed."""


def download_model(entry: CatalogEntry, progress: ProgressCallback) -> Path:
    """Download the model and return its path. A cancelled or failed download resumes on the next call."""
    partial_path = entry.path.with_suffix(".part")
    with wrap_os_errors(partial_path.parent):
        partial_path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with FileLock(entry.path.with_suffix(".lock"), timeout=0):
                if not (entry.is_downloaded and compute_file_sha256(entry.path) == entry.sha256):
                    _try_mirrors(entry, partial_path, progress)
                    partial_path.replace(entry.path)
        except Timeout:
            raise BoxwrightError(f"{entry.title} is already being downloaded by another window") from None
    return entry.path


def _try_mirrors(entry: CatalogEntry, partial_path: Path, progress: ProgressCallback) -> None:
    partial_path.touch()
    if shutil.disk_usage(partial_path).free < entry.byte_count - partial_path.stat().st_size:
        raise BoxwrightError(
            f"{partial_path.parent} has too little free space for {entry.title} "
            f"({entry.byte_count / 1e6:.0f} MB)"
        )
    failures = []
    for url in entry.urls:
        # After resuming, a bad checksum may come from the earlier bytes, so the mirror gets a second attempt.
        attempt_count = 2 if partial_path.stat().st_size > 0 else 1
        try:
            if any(_fetch_and_verify(entry, url, partial_path, progress) for _ in range(attempt_count)):
                return
            raise _MirrorError("sent a file with the wrong checksum")
        except _MirrorError as error:
            failures.append(f"{urlsplit(url).hostname}: {error}")
    raise BoxwrightError(
        f"{entry.title} could not be downloaded ({'; '.join(failures)}). If this computer is offline, "
        f"fetch {entry.path.name} elsewhere and choose that file as the model."
    )


def _fetch_and_verify(entry: CatalogEntry, url: str, partial_path: Path, progress: ProgressCallback) -> bool:
    """Complete `partial_path` from `url`. If the checksum is wrong, truncate the file and return False."""
    with partial_path.open("r+b") as file:
        existing_bytes = partial_path.stat().st_size
        progress(min(existing_bytes, entry.byte_count), entry.byte_count)
        if existing_bytes < entry.byte_count:
            for offset, chunk in _iter_chunks(url, existing_bytes, entry.byte_count):
                file.seek(offset)
                file.write(chunk)
                progress(offset + len(chunk), entry.byte_count)
    if compute_file_sha256(partial_path) == entry.sha256:
        return True
    partial_path.write_bytes(b"")
    return False


def _iter_chunks(url: str, start: int, total_bytes: int) -> Iterator[tuple[int, bytes]]:
    """Yield (offset, data) up to `total_bytes`: from `start`, or from 0 if the server ignores `Range`."""
    # The author's server requires its own host name as the referrer.
    headers = {"User-Agent": "Boxwright", "Referer": urlsplit(url).hostname or ""}
    if start:
        headers["Range"] = f"bytes={start}-"
    # The system's certificates: Python from python.org on macOS has none of its own.
    opener = build_opener(HTTPSHandler(context=truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)))
    try:
        with opener.open(Request(url, headers=headers), timeout=_SOCKET_TIMEOUT_SECONDS) as response:
            offset = start if response.status == HTTPStatus.PARTIAL_CONTENT else 0
            if response.headers.get_content_type() == "text/html":
                raise _MirrorError("sent a web page instead of the file")
            if response.length not in (None, total_bytes - offset):
                raise _MirrorError("reported the wrong file size")
            while offset < total_bytes:
                chunk = response.read1(min(_CHUNK_BYTES, total_bytes - offset))
                if not chunk:
                    raise _MirrorError("closed the connection early")
                yield offset, chunk
                offset += len(chunk)
    except HTTPError as error:
        error.close()
        raise _MirrorError(f"returned HTTP {error.code}") from error
    except (OSError, HTTPException) as error:
        cause = error.reason if isinstance(error, URLError) else error
        raise _MirrorError(f"no connection, {getattr(cause, 'strerror', None) or cause}") from error
