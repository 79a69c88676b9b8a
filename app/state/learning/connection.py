"""The window's end of the learning process."""

from PySide6.QtCore import QObject, Signal

from app.settings import Settings
from app.workers.dispatcher import MainThreadDispatcher
from model.inference.catalog import DINOV2, LIGHT_BASE_PATH
from model.worker_process import ExitStatus, WorkerProcess
lazy from app.workers.learning.messages import ErrorEvent, Event, Request

_PROCESS_MODULE = "app.workers.learning.process"


class LearningConnection(QObject):
    """Starts the process on first use. No method blocks, and signals are emitted on the GUI thread."""

    event_received = Signal(object)
    stopped = Signal()
    """The process was stopped or has failed, and its model is lost."""
    failed = Signal(str)
    """The cause. It follows `stopped`."""

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self._settings = settings
        self._process: WorkerProcess | None = None
        self._dispatcher = MainThreadDispatcher()

    @property
    def is_running(self) -> bool:
        return self._process is not None

    @property
    def uses_dinov2(self) -> bool:
        return self._settings.learns_with_dinov2 and DINOV2.is_downloaded

    def send_request(self, request: Request) -> None:
        if self._process is None:
            self._dispatcher = dispatcher = MainThreadDispatcher()
            self._process = WorkerProcess(
                _PROCESS_MODULE,
                request=DINOV2.name if self.uses_dinov2 else str(LIGHT_BASE_PATH),
                on_message=lambda event: dispatcher.dispatch(lambda: self._on_event(event)),
                on_exit=lambda status: dispatcher.dispatch(lambda: self._on_exit(status)),
                is_low_priority=True,
            )
        self._process.send_message(request)

    def stop_process(self) -> None:
        if process := self._process:
            self._process = None
            self._dispatcher.close()
            process.kill()
            self.stopped.emit()

    def _on_event(self, event: Event) -> None:
        if isinstance(event, ErrorEvent):
            self._report_failure(event.message)
        else:
            self.event_received.emit(event)

    def _on_exit(self, status: ExitStatus) -> None:
        cause = f"exited with status {status}" if isinstance(status, int) else f"could not start: {status}"
        self._report_failure(f"the learning process {cause}")

    def _report_failure(self, cause: str) -> None:
        self.stop_process()
        self.failed.emit(cause)
