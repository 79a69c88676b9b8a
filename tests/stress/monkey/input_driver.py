"""Sends mouse and key events to top-level windows, so that Qt resolves the widget, focus and shortcut."""

import re
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from PySide6.QtCore import QPoint, QPointF, Qt
from PySide6.QtGui import QKeySequence
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QAbstractButton, QApplication, QWidget

from tests.support.waiting import wait_until

LEFT_BUTTON = Qt.MouseButton.LeftButton
NO_MODIFIER = Qt.KeyboardModifier.NoModifier

_EXCLUDED_TEXT = re.compile(r"^(Download|Get |Quit|Starter|vs Starter)|camera|stream|sample", re.IGNORECASE)
"""Matches controls that quit, use the network or a device, or load real models and photos, which are slow."""
_ACTIVATION_KEYS = (Qt.Key.Key_Space, Qt.Key.Key_Return, Qt.Key.Key_Enter)
_WHEEL_DELTA_PER_NOTCH = 120
_MAX_LOGGED_EVENTS = 30


def is_text_allowed(text: str) -> bool:
    """Return whether a button, menu item or combo box item with this text may be activated."""
    return not _EXCLUDED_TEXT.search(text)


def _is_widget_allowed(widget: QWidget | None) -> bool:
    return not isinstance(widget, QAbstractButton) or is_text_allowed(widget.text())


class InputDriver:
    """Sends input to one window and its popups. Positions are in the coordinates of the given widget."""

    def __init__(self, window: QWidget, timeout_seconds: float) -> None:
        self.event_log: deque[str] = deque(maxlen=_MAX_LOGGED_EVENTS)
        """Descriptions of the most recent events, for failure reports."""
        self._window = window
        self._timeout_seconds = timeout_seconds

    def press_key(self, shortcut: str) -> None:
        combination = QKeySequence(shortcut)[0]  # type: ignore[index]
        if QApplication.activeWindow() is None:
            self.activate_window(self._window)
        if combination.key() not in _ACTIVATION_KEYS or _is_widget_allowed(QApplication.focusWidget()):
            self.event_log.append(f"press {shortcut} in {type(QApplication.focusWidget()).__name__}")
            target = QApplication.activePopupWidget() or QApplication.activeWindow() or self._window
            QTest.keyClick(target.windowHandle(), combination.key(), combination.keyboardModifiers())

    def type_text(self, field: QWidget, text: str) -> None:
        self.event_log.append(f"type {text!r}")
        QTest.keyClicks(field, text)

    def click_widget(
        self, widget: QWidget, position: QPoint | None = None, modifier: Qt.KeyboardModifier = NO_MODIFIER
    ) -> None:
        """Click at `position`, which defaults to the widget's center."""
        with self.hold_button(widget, widget.rect().center() if position is None else position, modifier):
            pass

    def double_click_widget(self, widget: QWidget, position: QPoint) -> None:
        if window_position := self._resolve_target(widget, position, "double-click"):
            QTest.mouseDClick(widget.window().windowHandle(), LEFT_BUTTON, NO_MODIFIER, window_position)

    def scroll_wheel(self, widget: QWidget, position: QPoint, notch_count: int) -> None:
        if window_position := self._resolve_target(widget, position, "scroll"):
            angle_delta = QPoint(0, _WHEEL_DELTA_PER_NOTCH * notch_count)
            QTest.wheelEvent(widget.window().windowHandle(), QPointF(window_position), angle_delta)

    @contextmanager
    def hold_button(
        self,
        widget: QWidget,
        position: QPoint,
        modifier: Qt.KeyboardModifier = NO_MODIFIER,
        button: Qt.MouseButton = LEFT_BUTTON,
    ) -> Iterator[Callable[[QPoint], None]]:
        """Hold a mouse button down, and yield a function that drags to another position in the widget."""
        window = widget.window().windowHandle()
        press_position = self._resolve_target(widget, position, "click")
        if press_position is None:
            yield lambda _: None
            return
        offset = press_position - position
        pointer_position = press_position

        def drag_to(destination: QPoint) -> None:
            nonlocal pointer_position
            self.event_log.append(f"drag to {destination.x()}, {destination.y()}")
            pointer_position = destination + offset
            QTest.mouseMove(window, pointer_position)

        # No move event precedes the press, so no notification can cover the target after it was checked.
        QTest.mousePress(window, button, modifier, press_position)
        yield drag_to
        QTest.mouseRelease(window, button, modifier, pointer_position)

    def activate_window(self, window: QWidget) -> None:
        if QApplication.activeWindow() is not window and not QApplication.activePopupWidget():
            window.activateWindow()
            QApplication.processEvents()

    def wait_for(self, description: str, condition: Callable[[], object]) -> None:
        """Run the event loop until `condition()` is truthy, and report a timeout as a hang."""
        is_met = wait_until(condition, self._timeout_seconds)
        assert is_met, f"hang: waited {self._timeout_seconds:.0f} s for {description}"

    def run_event_loop(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        self.wait_for("a delay", lambda: time.monotonic() >= deadline)

    def _resolve_target(self, widget: QWidget, position: QPoint, event_name: str) -> QPoint | None:
        """Log the event and return `position` in window coordinates, or None if it must not be sent."""
        window = widget.window()
        window_position = widget.mapTo(window, position)
        self.activate_window(window)
        target = window.childAt(window_position)
        name = target.text() if isinstance(target, QAbstractButton) else widget.accessibleName()
        self.event_log.append(
            f"{event_name} {type(target).__name__} {name!r} at {position.x()}, {position.y()}"
        )
        return (
            window_position
            if window.rect().contains(window_position) and _is_widget_allowed(target)
            else None
        )
