"""Runs one capture process, and delivers its newest report to the GUI thread.

Unlike a thread, a process can be killed while a driver blocks, which also releases the camera. It isolates
the window from decoder crashes, and provides the main thread that macOS requires for camera permission.
"""

import atexit
import threading
from dataclasses import replace

from PySide6.QtCore import QObject, Qt, QTimer, Signal

from app.workers.capture.messages import CaptureReport, CaptureRequest, PlaybackCommand
from model.worker_process import ExitStatus, WorkerProcess

_EXIT_TIMEOUT_SECONDS = 0.5


class CaptureClient(QObject):
    """The window's end of a capture process, with a watchdog. No method blocks."""

    report_received = Signal(object)
    """A `CaptureReport`, on the GUI thread. Never emitted after `close`."""
    _report_posted = Signal()

    def __init__(self, request: CaptureRequest) -> None:
        super().__init__()
        self._lock = threading.Lock()
        self._pending_report: CaptureReport | None = None
        self._is_closed = False
        self._timeout_message = ""
        self._watchdog = QTimer(self, singleShot=True)
        self._watchdog.timeout.connect(self._on_watchdog_timeout)
        self._report_posted.connect(self._deliver_report, Qt.ConnectionType.QueuedConnection)
        self._process = WorkerProcess(
            "app.workers.capture.process",
            request,
            on_message=self._post_report,
            on_exit=self._on_process_exited,
            environment={"OPENBLAS_NUM_THREADS": "1"},
        )
        _live_clients.add(self)

    @property
    def is_running(self) -> bool:
        return not self._is_closed and self._process.is_alive

    def send_command(self, command: PlaybackCommand) -> None:
        self._process.send_message(command)

    def start_watchdog(self, timeout_seconds: float, error_message: str) -> None:
        """Kill the process and report `error_message`, unless a report arrives within `timeout_seconds`."""
        self._timeout_message = error_message
        self._watchdog.start(round(timeout_seconds * 1000))

    def stop_watchdog(self) -> None:
        self._watchdog.stop()

    def close(self) -> None:
        """Kill the process without waiting for it."""
        with self._lock:
            self._is_closed = True
            self._pending_report = None
        self._process.kill()
        _live_clients.difference_update([client for client in _live_clients if not client._process.is_alive])

    def _deliver_report(self) -> bool:
        """Emit the pending report. Return False if there is none."""
        with self._lock:
            report = self._pending_report
            self._pending_report = None
        if report is not None:
            self._watchdog.stop()
            self.report_received.emit(report)
        return report is not None

    def _on_watchdog_timeout(self) -> None:
        # If the GUI thread itself was blocked, a report may be pending already.
        if not self._is_closed and not self._deliver_report():
            self.close()
            self.report_received.emit(CaptureReport(error_message=self._timeout_message))

    def _post_report(self, report: CaptureReport) -> None:
        """Replace the pending report, from the reader thread. At most one signal is ever queued."""
        with self._lock:
            if self._is_closed:
                return
            superseded = self._pending_report
            if superseded is None:
                self._report_posted.emit()
            elif report.frame is None and report.sequence_number == superseded.sequence_number:
                report = replace(report, frame=superseded.frame)
            self._pending_report = report

    def _on_process_exited(self, status: ExitStatus) -> None:
        if isinstance(status, OSError):
            self._post_report(CaptureReport(error_message=f"Video could not be started: {status.strerror}."))
        else:
            self._post_report(CaptureReport(error_message="The video decoder or camera driver crashed."))


_live_clients: set[CaptureClient] = set()
"""Keeps each client referenced until its threads end, so that it is destroyed on the GUI thread."""


@atexit.register
def _close_all_clients() -> None:
    for client in list(_live_clients):
        client.close()
        client._process.join(_EXIT_TIMEOUT_SECONDS)
