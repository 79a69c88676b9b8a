"""A timer that merges bursts of requests into one call."""

from collections.abc import Callable

from PySide6.QtCore import QObject, QTimer


class CoalescingTimer(QTimer):
    """Calls `callback` once, `delay_ms` after the first of any number of `schedule` calls.

    The delay lets the canvas paint before secondary views update.
    """

    def __init__(self, parent: QObject, callback: Callable[[], object], delay_ms: int = 25) -> None:
        super().__init__(parent, singleShot=True, interval=delay_ms)
        self.timeout.connect(callback)

    def schedule(self, *_: object) -> None:
        """Start the timer unless it is running. Arguments are ignored, so any signal can connect here."""
        if not self.isActive():
            self.start()
