"""Non-modal messages for the user."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from PySide6.QtCore import QObject, QTimer, Signal

from app.logging_setup import log_unexpected_error
from model.errors import BoxwrightError

type NotificationAction = tuple[str, Callable[[], object]]
"""A button's text and its callback."""

INFO_TOPIC = "info"
ERROR_TOPIC = "error"

_DATASET_INDEPENDENT_TOPICS = ("model", "hidden")
_INFO_DURATION_MILLISECONDS = 4000
_ERROR_DURATION_MILLISECONDS = 20_000
_MILLISECONDS_PER_CHARACTER = 40


@dataclass(frozen=True, eq=False)
class Notification:
    text: str
    actions: tuple[NotificationAction, ...]
    is_error: bool


class Notifications(QObject):
    """Holds at most one notification per topic, so that repeated errors do not accumulate."""

    changed = Signal()

    def __init__(self) -> None:
        super().__init__()
        self.by_topic: dict[str, Notification] = {}

    def show_info(self, text: str, *actions: NotificationAction, topic: str = INFO_TOPIC) -> None:
        """Show a message that expires by itself."""
        self._post_notification(
            topic, Notification(text, actions, is_error=False), _INFO_DURATION_MILLISECONDS
        )

    def show_prompt(self, text: str, *actions: NotificationAction, topic: str) -> None:
        """Show a message that stays until it is dismissed or its topic is cleared."""
        self._post_notification(topic, Notification(text, actions, is_error=False))

    def show_error(
        self, error: str | BaseException, *actions: NotificationAction, topic: str = ERROR_TOPIC
    ) -> None:
        """Show an error. It expires unless it has `actions`."""
        text = error if isinstance(error, str) else format_error(error)
        duration_ms = None if actions else _ERROR_DURATION_MILLISECONDS
        self._post_notification(topic, Notification(text, actions, is_error=True), duration_ms)

    def show_error_summary(self, prefix: str, errors: Sequence[Exception]) -> None:
        """Show the first of `errors`, if any, and the number of others."""
        if errors:
            suffix = f" (and {len(errors) - 1:,} more)" if len(errors) > 1 else ""
            self.show_error(f"{prefix}: {errors[0]}{suffix}")

    def clear_topic(self, topic: str) -> None:
        if self.by_topic.pop(topic, None):
            self.changed.emit()

    def clear_dataset_topics(self) -> None:
        """Remove every notification except those about the model and the view, which outlast a dataset."""
        for topic in list(self.by_topic):
            if topic not in _DATASET_INDEPENDENT_TOPICS:
                self.clear_topic(topic)

    def dismiss(self, notification: Notification) -> None:
        """Remove `notification`, unless a newer one has replaced it."""
        for topic in [topic for topic, posted in self.by_topic.items() if posted is notification]:
            self.clear_topic(topic)

    @contextmanager
    def report_errors(self) -> Iterator[None]:
        """Show and suppress a `BoxwrightError` raised in the `with` block."""
        try:
            yield
        except BoxwrightError as error:
            self.show_error(error)

    def _post_notification(
        self, topic: str, notification: Notification, duration_ms: int | None = None
    ) -> None:
        self.by_topic[topic] = notification
        self.changed.emit()
        if duration_ms:
            reading_time_ms = _MILLISECONDS_PER_CHARACTER * len(notification.text)
            QTimer.singleShot(duration_ms + reading_time_ms, self, lambda: self.dismiss(notification))


def format_error(error: BaseException) -> str:
    """Return the message to show for `error`. An unexpected exception is also logged with its traceback."""
    if isinstance(error, BoxwrightError):
        return str(error)
    return f"{log_unexpected_error(error)} Your edits are safe."
