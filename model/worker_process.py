"""Child processes that exchange pickled messages with their parent and never outlive it."""

import logging
import os
import pickle
import queue
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, NamedTuple

from model.errors import BoxwrightError, ProgressCallback, ignore_progress

type ExitStatus = int | OSError
"""A process's return code, or the error that prevented it from starting."""

_IMPORT_ROOT = Path(__file__).resolve().parents[1]
_CANCEL_POLL_SECONDS = 0.05

_logger = logging.getLogger(__name__)


class WorkerProcessError(BoxwrightError):
    """A worker process exited without sending a result."""


class WorkerProgress(NamedTuple):
    """A message that `run_in_worker_process` passes to its `progress` callback."""

    done: int
    total: int


class WorkerProcess:
    """The parent's end: runs `python -m module` and sends it `request`. No method blocks.

    Both callbacks run on background threads, and `on_exit` runs last. The process's stderr is logged at
    INFO. `is_low_priority` applies on Windows; elsewhere the process lowers its own priority.
    """

    def __init__(
        self,
        module: str,
        request: object,
        on_message: Callable[[Any], object],
        on_exit: Callable[[ExitStatus], object],
        *,
        environment: Mapping[str, str] | None = None,
        is_low_priority: bool = False,
    ) -> None:
        self._module = module
        self._environment = dict(environment or {})
        self._is_low_priority = is_low_priority
        # The request goes through a pipe, because other users can read a command line.
        self._outbox: queue.SimpleQueue[object] = queue.SimpleQueue()
        self._outbox.put(request)
        # Only the thread holds the callbacks: a reference cycle could destroy a QObject on any thread.
        self._thread = threading.Thread(
            target=lambda: on_exit(self._run_process(on_message)), name=module, daemon=True
        )
        self._thread.start()

    @property
    def is_alive(self) -> bool:
        """True until the process has exited and `on_exit` has returned."""
        return self._thread.is_alive()

    def send_message(self, message: object) -> None:
        self._outbox.put(message)

    def kill(self) -> None:
        self._outbox.put(None)

    def join(self, timeout_seconds: float | None = None) -> None:
        """Block until `is_alive` is False, or the timeout expires."""
        self._thread.join(timeout_seconds)

    def _spawn_process(self) -> subprocess.Popen[bytes]:
        python_path = os.pathsep.join(filter(None, [str(_IMPORT_ROOT), os.environ.get("PYTHONPATH")]))
        creation_flags = getattr(subprocess, "CREATE_NO_WINDOW", 0)
        if self._is_low_priority:
            creation_flags |= getattr(subprocess, "BELOW_NORMAL_PRIORITY_CLASS", 0)
        return subprocess.Popen(
            # Without -P, an app.py or model.py in the working directory would shadow our packages.
            [sys.executable, "-P", "-m", self._module],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=os.environ | self._environment | {"PYTHONPATH": python_path},
            creationflags=creation_flags,
        )

    def _run_process(self, on_message: Callable[[Any], object]) -> ExitStatus:
        """Start the process, and write queued messages to it until it exits or is killed."""
        try:
            process = self._spawn_process()
        except OSError as error:
            return error
        assert process.stdin is not None
        readers = [
            threading.Thread(target=self._receive_messages, args=[process.stdout, on_message], daemon=True),
            threading.Thread(target=self._log_stderr, args=[process.stderr], daemon=True),
        ]
        for reader in readers:
            reader.start()
        # A broken pipe means that the process has died.
        with suppress(OSError), process:
            try:
                for message in iter(self._outbox.get, None):
                    _write_message(message, process.stdin)
            finally:
                process.kill()
                for reader in readers:
                    reader.join()
        return process.wait()

    def _receive_messages(self, pipe: IO[bytes], on_message: Callable[[Any], object]) -> None:
        for message in _read_messages(pipe):
            on_message(message)
        self.kill()

    def _log_stderr(self, pipe: IO[bytes]) -> None:
        for line in pipe:
            # FFmpeg quotes stream URLs, where any part may be a credential and the end is not delimited.
            text, separator, _ = line.decode(errors="replace").rstrip().partition("://")
            _logger.info("%s: %s%s", self._module, text, "://<redacted>" if separator else "")


def run_in_worker_process(module: str, request: object, progress: ProgressCallback = ignore_progress) -> Any:
    """Send `request` to a low-priority `python -m module`, and block until its result arrives.

    That is its first message other than a `WorkerProgress`, and is raised if it is a `BoxwrightError`.
    The process is killed on return, and when `progress` raises.
    """
    messages: queue.SimpleQueue[object] = queue.SimpleQueue()

    def on_exit(status: ExitStatus) -> None:
        cause = f"exited with status {status}" if isinstance(status, int) else f"could not start: {status}"
        messages.put(WorkerProcessError(f"the worker process {module} {cause}"))

    process = WorkerProcess(module, request, messages.put, on_exit, is_low_priority=True)
    latest_progress = WorkerProgress(0, 0)
    try:
        while True:
            progress(*latest_progress)
            with suppress(queue.Empty):
                message = messages.get(timeout=_CANCEL_POLL_SECONDS)
                if isinstance(message, BoxwrightError):
                    raise message
                if not isinstance(message, WorkerProgress):
                    return message
                latest_progress = message
    finally:
        process.kill()
        process.join()


class ParentConnection:
    """The child's end. Blocks until `request` arrives; later messages reach `on_message` on a thread."""

    def __init__(self, on_message: Callable[[Any], object] = lambda _: None) -> None:
        self.output_pipe = os.fdopen(os.dup(1), "wb")
        # Libraries that print must not corrupt the message stream.
        os.dup2(2, 1)
        # On Windows, importing a library such as NumPy hangs while any thread blocks on stdin.
        self._input_pipe = os.fdopen(os.dup(0), "rb")
        with Path(os.devnull).open("rb") as null_device:
            os.dup2(null_device.fileno(), 0)
        self.request = pickle.load(self._input_pipe)
        threading.Thread(target=self._receive_messages, args=[on_message], daemon=True).start()

    def send_message(self, message: object) -> None:
        _write_message(message, self.output_pipe)

    def _receive_messages(self, on_message: Callable[[Any], object]) -> None:
        try:
            for message in _read_messages(self._input_pipe):
                on_message(message)
        finally:
            # The parent has exited, and the main thread may be blocked in a driver.
            os._exit(0)


def _write_message(message: object, pipe: IO[bytes]) -> None:
    pickle.dump(message, pipe, protocol=5)
    pipe.flush()


def _read_messages(pipe: IO[bytes]) -> Iterator[Any]:
    """Yield unpickled messages until the pipe closes."""
    with suppress(EOFError, OSError, pickle.UnpicklingError):
        while True:
            yield pickle.load(pipe)
