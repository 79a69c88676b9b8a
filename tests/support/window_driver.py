"""`WindowDriver`, which operates a real main window with Qt input events, and its `driver` fixture."""

import time

import numpy as np
import pytest
from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QKeySequence
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QAbstractButton, QApplication, QFileDialog

from app.launch import open_window
from app.settings import Settings
from app.workers.timers import CoalescingTimer
from model.inference.config import DetectorConfig
from tests.support.waiting import wait_for_worker_threads, wait_until

LEFT_BUTTON = Qt.MouseButton.LeftButton
NO_MODIFIER = Qt.KeyboardModifier.NoModifier
CONTROL_MODIFIER = Qt.KeyboardModifier.ControlModifier
SHIFT_MODIFIER = Qt.KeyboardModifier.ShiftModifier


class WindowDriver:
    """Drives the most recently launched window. Canvas coordinates are in image pixels."""

    def __init__(self, monkeypatch):
        self._monkeypatch = monkeypatch
        self._windows = []

    @property
    def notification_text(self):
        """The text of all current notifications, one per line."""
        notifications = self.workspace.notifications.by_topic.values()
        return "\n".join(notification.text for notification in notifications)

    @property
    def captions(self):
        """The caption of each box on the canvas, in scene order."""
        scene = self.workspace.overlay.scene
        return [scene.get_caption(row) for row in range(len(scene.boxes))]

    def launch(self, path=None, model=None, predictions=None):
        """Open a window on `path` and wait until it is idle.

        Without the `DetectorConfig` `model`, it loads the last-used model, which initially is none.
        """
        self.window = open_window(
            path and str(path),
            model or DetectorConfig(),
            is_model_explicit=model is not None,
            predictions=predictions,
        )
        self._windows.append(self.window)
        self.workspace = self.window.workspace
        self.canvas = self.window.canvas
        self.window.showNormal()
        self.window.resize(1366, 740)
        self.activate_window()
        if model:
            self.wait_until(lambda: self.workspace.detection.config is not None)
        self.wait_until_idle()
        return self.window

    def close_windows(self):
        """Close every launched window without prompts, and assert that its worker threads end."""
        for window in self._windows:
            if window.isVisible():
                window.hide()
                window.workspace.close()
        assert wait_for_worker_threads()
        for window in self._windows:
            window.deleteLater()
        self.process_events_for(0)

    def activate_window(self):
        self.window.activateWindow()
        self.wait_until(self.window.isActiveWindow)

    def wait_until(self, condition, timeout_seconds=30):
        assert wait_until(condition, timeout_seconds), f"timed out; notifications: {self.notification_text}"

    def process_events_for(self, seconds):
        deadline = time.monotonic() + seconds
        self.wait_until(lambda: time.monotonic() > deadline)

    def wait_until_idle(self):
        """Wait for the image, its predictions, background jobs, saving and deferred panel updates."""
        self.wait_until(lambda: not self._is_workspace_busy())
        self.process_events_for(0.02)
        timers = self.window.findChildren(CoalescingTimer)
        playback = self.workspace.playback
        self.wait_until(lambda: playback.is_playing or not any(timer.isActive() for timer in timers))

    def press_keys(self, *shortcuts):
        """Send each shortcut, such as "Ctrl+Z", to the focus widget and wait for any image it loads."""
        for shortcut in shortcuts:
            combination = QKeySequence(shortcut)[0]
            target = QApplication.focusWidget() or self.window
            QTest.keyClick(target, combination.key(), combination.keyboardModifiers())
            self.wait_until(lambda: not self._is_image_loading())

    def type_in_popup(self, text):
        """Type `text` into the open `NamePicker` and press Enter."""
        line_edit = QApplication.activePopupWidget().line_edit
        QTest.keyClicks(line_edit, text)
        QTest.keyClick(line_edit, Qt.Key.Key_Return)
        self.activate_window()

    def to_canvas_point(self, x, y):
        canvas_x, canvas_y = self.canvas.viewport.to_canvas(np.array([x, y, x, y], float))[:2]
        return QPoint(round(canvas_x), round(canvas_y))

    def get_canvas_color(self, x, y):
        """Return the rendered color at an image position, as "#rrggbb"."""
        return self.canvas.grab().toImage().pixelColor(self.to_canvas_point(x, y)).name()

    def click_canvas(self, x, y, modifier=NO_MODIFIER):
        QTest.mouseClick(self.canvas, LEFT_BUTTON, modifier, self.to_canvas_point(x, y))

    def drag_on_canvas(self, start, end, modifier=NO_MODIFIER, button=LEFT_BUTTON):
        start_point = self.to_canvas_point(*start)
        end_point = self.to_canvas_point(*end)
        QTest.mousePress(self.canvas, button, modifier, start_point)
        for point in ((start_point + end_point) / 2, end_point):
            QTest.mouseMove(self.canvas, point)
            self.canvas.repaint()
        QTest.mouseRelease(self.canvas, button, modifier, end_point)

    def click_button(self, text_prefix):
        buttons = self.window.findChildren(QAbstractButton)
        matches = (
            button for button in buttons if button.isVisible() and button.text().startswith(text_prefix)
        )
        QTest.mouseClick(next(matches), LEFT_BUTTON)

    def click_row(self, list_view, row):
        QTest.mouseClick(list_view.viewport(), LEFT_BUTTON, NO_MODIFIER, list_view.get_row_rect(row).center())

    def click_tab(self, tab_bar, title_prefix):
        index = next(
            index for index in range(tab_bar.count()) if tab_bar.tabText(index).startswith(title_prefix)
        )
        QTest.mouseClick(tab_bar, LEFT_BUTTON, NO_MODIFIER, tab_bar.tabRect(index).center())
        QApplication.processEvents()

    def open_panel(self, name):
        """Click the right sidebar's tab for panel `name` and return the panel."""
        self.click_tab(self.window.right_tabs.tabBar(), name.capitalize())
        return self.window.get_panel(name)

    def select_combo_item(self, combo_box, text_prefix):
        QTest.mouseClick(combo_box, LEFT_BUTTON)
        row = combo_box.findText(text_prefix, Qt.MatchFlag.MatchStartsWith)
        assert row >= 0, f"no item starts with {text_prefix!r}"
        view = combo_box.view()
        view.setCurrentIndex(combo_box.model().index(row, 0))
        QTest.keyClick(view, Qt.Key.Key_Return)
        self.activate_window()

    def click_menu_item(self, text_prefix):
        menu = QApplication.activePopupWidget()
        action = next(action for action in menu.actions() if action.text().startswith(text_prefix))
        QTest.mouseClick(menu, LEFT_BUTTON, NO_MODIFIER, menu.actionGeometry(action).center())

    def stub_file_dialogs(self, path):
        """Make the native file dialogs, which cannot be driven, return `path`."""
        for name in ("getOpenFileName", "getSaveFileName"):
            self._monkeypatch.setattr(QFileDialog, name, lambda *_: (str(path), ""))
        self._monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_: str(path))

    def _is_image_loading(self):
        navigator = self.workspace.navigator
        return navigator.current_image_id and not navigator.is_image_loaded

    def _is_workspace_busy(self):
        session = self.workspace.session
        detection = self.workspace.detection
        image = self.workspace.display.display_image
        return (
            self.workspace.jobs.running_jobs
            or (session.dataset and not session.is_indexed)
            or (session.save_status and session.save_status.pending_count and not session.is_save_blocked)
            or self._is_image_loading()
            or (image and detection.info and detection.get_predictions(image) is None)
        )


@pytest.fixture
def driver(qtbot, monkeypatch, tmp_path_factory):
    """A `WindowDriver` with the temporary settings of a returning user who has detection and learning off.

    `qtbot` creates the `QApplication` and fails the test if a slot raises.
    """
    monkeypatch.setenv("BOXWRIGHT_SETTINGS", str(tmp_path_factory.mktemp("settings") / "settings.json"))
    Settings(is_detection_enabled=False, is_learning_enabled=False, recent_paths=["earlier"]).save()
    QApplication.setStyle("fusion")
    window_driver = WindowDriver(monkeypatch)
    yield window_driver
    window_driver.close_windows()
