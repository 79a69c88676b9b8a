import hashlib
import random
import socket
import ssl
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import truststore
from filelock import FileLock

from model.errors import BoxwrightError, FileError, OperationCancelledError, ignore_progress
from model.inference.catalog import CatalogEntry
from model.inference.download import download_model

CONTENT = random.Random(0).randbytes(1_000_000)


class MirrorHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        requested_offset = int(self.headers.get("Range", "bytes=0-")[6:-1])
        self.server.requests.append((self.path[1:], requested_offset))
        start = 0 if self.path == "/no-resume" else requested_offset
        body = {"/html": b"<html>Moved</html>", "/corrupt": bytes(len(CONTENT))}.get(self.path, CONTENT)[
            start:
        ]
        self.send_response(404 if self.path == "/missing" else 206 if start else 200)
        self.send_header("Content-Type", "text/html" if self.path == "/html" else "application/octet-stream")
        if self.path != "/oversized":
            self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        with suppress(ConnectionError):
            self.wfile.write({"/disconnect": body[:300_000], "/oversized": body * 3}.get(self.path, body))

    def log_message(self, *_):
        pass


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("BOXWRIGHT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "*")
    with HTTPServer(("127.0.0.1", 0), MirrorHandler) as server:
        server.requests = []
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        yield server
        server.shutdown()
        thread.join()


def create_entry(port, *paths):
    urls = tuple(f"http://127.0.0.1:{port}/{path}" for path in paths)
    return CatalogEntry("test", "Test", len(CONTENT), hashlib.sha256(CONTENT).hexdigest(), urls)


@pytest.mark.parametrize("first_mirror", ["valid", "missing", "html", "corrupt", "disconnect", "oversized"])
def test_download_tries_mirrors_until_checksum_matches(server, first_mirror):
    entry = create_entry(server.server_port, first_mirror, "valid")
    reports = []
    assert download_model(entry, lambda *report: reports.append(report)).read_bytes() == CONTENT
    assert entry.is_downloaded and reports[-1] == (len(CONTENT), len(CONTENT))
    assert (("valid", 300_000) in server.requests) == (first_mirror == "disconnect")


@pytest.mark.parametrize("path", ["valid", "no-resume"])
def test_cancelled_download_resumes(server, path):
    def cancel_after_200_kb(done, total):
        if done > 200_000:
            raise OperationCancelledError

    entry = create_entry(server.server_port, path)
    with pytest.raises(OperationCancelledError):
        download_model(entry, cancel_after_200_kb)
    assert not entry.is_downloaded
    assert download_model(entry, ignore_progress).read_bytes() == CONTENT
    assert len(server.requests) == 2 and server.requests[1][1] > 200_000


@pytest.mark.parametrize(("suffix", "length"), [(".part", 10), (".part", 2_000_000), (".weights", 1_000_000)])
def test_download_replaces_corrupt_existing_files(server, suffix, length):
    entry = create_entry(server.server_port, "valid")
    entry.path.parent.mkdir(parents=True)
    entry.path.with_suffix(suffix).write_bytes(bytes(length))
    assert download_model(entry, ignore_progress).read_bytes() == CONTENT


def test_failed_download_reports_each_mirror_and_leaves_no_model(server):
    entry = create_entry(server.server_port, "missing", "html", "corrupt")
    with pytest.raises(BoxwrightError, match=r"404.*web page.*wrong checksum"):
        download_model(entry, ignore_progress)
    assert not entry.path.exists()


def test_connection_failure_suggests_choosing_a_file(server):
    with socket.socket() as closed_port:
        closed_port.bind(("127.0.0.1", 0))
        with pytest.raises(BoxwrightError, match=r"no connection.*offline.*choose that file"):
            download_model(create_entry(closed_port.getsockname()[1], "valid"), ignore_progress)


def test_concurrent_download_is_rejected(server):
    entry = create_entry(server.server_port, "valid")
    with FileLock(entry.path.with_suffix(".lock")), pytest.raises(BoxwrightError, match="already being"):
        download_model(entry, ignore_progress)


def test_unusable_cache_directory_is_named_in_error(server, tmp_path):
    (tmp_path / "cache").touch()
    with pytest.raises(FileError, match="cache"):
        download_model(create_entry(server.server_port, "valid"), ignore_progress)


def test_https_download_verifies_with_the_system_trust_store(server, monkeypatch):
    contexts = []

    def reject_certificate(context, connection, **_):
        contexts.append(context)
        connection.close()
        raise ssl.SSLError("certificate verify failed")

    monkeypatch.setattr(truststore.SSLContext, "wrap_socket", reject_certificate)
    entry = CatalogEntry("test", "Test", 1, "", (f"https://127.0.0.1:{server.server_port}/valid",))
    with pytest.raises(BoxwrightError, match="certificate verify failed"):
        download_model(entry, ignore_progress)
    assert [(context.verify_mode, context.check_hostname) for context in contexts] == [
        (ssl.CERT_REQUIRED, True)
    ]
