"""Forwards calls from worker threads to the GUI thread."""

from collections.abc import Callable

from PySide6.QtCore import QObject, Qt, Signal


class MainThreadDispatcher(QObject):
    """Queues callbacks from any thread and runs them, in order, on the GUI thread."""

    _dispatched = Signal(object)

    def __init__(self) -> None:
        super().__init__()
        self._is_open = True
        self._dispatched.connect(self._run_callback, Qt.ConnectionType.QueuedConnection)

    def dispatch(self, callback: Callable[[], object]) -> None:
        if self._is_open:
            self._dispatched.emit(callback)

    def close(self) -> None:
        """Drop queued and future callbacks."""
        self._is_open = False

    def _run_callback(self, callback: Callable[[], object]) -> None:
        if self._is_open:
            callback()
