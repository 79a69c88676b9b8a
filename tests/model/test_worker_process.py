import logging
import queue

import pytest

from model.worker_process import WorkerProcess, WorkerProcessError, run_in_worker_process

ECHO_PROGRAM = """
import os, threading
from model.worker_process import ParentConnection
parent = ParentConnection(lambda message: parent.send_message(message * 2))
parent.send_message((parent.request, os.read(0, 1)))
threading.Event().wait()
"""


def test_worker_process_exchanges_messages_without_using_stdin(tmp_path, monkeypatch):
    """A thread that waits on standard input stops Windows from loading NumPy."""
    (tmp_path / "echo.py").write_text(ECHO_PROGRAM)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    received = queue.SimpleQueue()
    process = WorkerProcess("echo", "request", received.put, received.put)
    try:
        assert received.get(timeout=170) == ("request", b"")
        process.send_message(21)
        assert received.get(timeout=170) == 42
    finally:
        process.kill()


CRASHING_PROGRAM = """
import os, sys
from model.worker_process import ParentConnection
connection = ParentConnection()
print("cannot open", connection.request, file=sys.stderr, flush=True)
os._exit(3)
"""


def test_crash_raises_and_logs_stderr_without_the_url(tmp_path, monkeypatch, caplog):
    (tmp_path / "crash.py").write_text(CRASHING_PROGRAM)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    caplog.set_level(logging.INFO, logger="model.worker_process")
    with pytest.raises(WorkerProcessError, match="crash exited with status 3"):
        run_in_worker_process("crash", "rtsp://user:two words@camera.invalid/secret-path")
    assert caplog.messages == ["crash: cannot open rtsp://<redacted>"]
