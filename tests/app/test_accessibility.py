"""Every control of every tab, page and dialog has a name and a tooltip and is keyboard-reachable."""

import pytest
from PySide6.QtCore import Qt
from PySide6.QtGui import QAccessible
from PySide6.QtTest import QTest
from PySide6.QtWidgets import (
    QAbstractButton,
    QAbstractItemView,
    QAbstractSpinBox,
    QApplication,
    QComboBox,
    QDialog,
    QLineEdit,
    QMenu,
    QRadioButton,
    QSlider,
    QTabBar,
    QTabWidget,
    QWidget,
)

from app.canvas.canvas import Canvas
from app.panels.camera_menu import StreamDialog
from app.panels.frame_extraction_dialog import FrameExtractionDialog
from app.widgets.name_picker import NamePicker
from model.inference.config import DetectorConfig
from tests.support.toy_factories import create_toy_dataset, create_toy_model

CONTROL_TYPES = (QAbstractButton, QAbstractItemView, QAbstractSpinBox, QComboBox, QLineEdit, QSlider, QTabBar)


def is_control(widget):
    """Return whether `widget` takes input and is not part of another control, as a table header is."""
    app_classes = [
        widget_class for widget_class in type(widget).__mro__ if widget_class.__module__.startswith("app.")
    ]
    takes_input = widget.focusPolicy() & Qt.FocusPolicy.TabFocus and not widget.focusProxy()
    takes_clicks = any("mousePressEvent" in vars(widget_class) for widget_class in app_classes)
    parent = widget.parentWidget()
    while parent and not isinstance(parent, CONTROL_TYPES):
        parent = parent.parentWidget()
    return not parent and (isinstance(widget, CONTROL_TYPES) or takes_input or takes_clicks)


def get_accessible_name(widget):
    # Qt names a combo box after its current text, which does not say what is being chosen.
    if isinstance(widget, QAbstractButton):
        return QAccessible.queryAccessibleInterface(widget).text(QAccessible.Text.Name)
    return widget.accessibleName()


def has_tooltip(widget):
    if isinstance(widget, QTabBar):
        return all(map(widget.tabToolTip, range(widget.count())))
    return bool(widget.accessibleDescription() if isinstance(widget, Canvas) else widget.toolTip())


class AccessibilityChecker:
    def __init__(self, driver):
        self._driver = driver
        self.control_names = set()
        self.violations = set()

    def check_window(self, window=None):
        window = window or self._driver.window
        self._driver.process_events_for(0.03)
        if not isinstance(window, QMenu):
            window.activateWindow()
            self._driver.wait_until(window.isActiveWindow)
        reachable = self.collect_focus_chain(window)
        for widget in window.findChildren(QWidget):
            if widget.window() is window and widget.isVisible() and is_control(widget):
                self._check_control(widget, is_in_focus_chain=widget in reachable)

    def _check_control(self, widget, is_in_focus_chain):
        window = widget.window()
        is_picker_list = isinstance(window, NamePicker) and widget is not window.line_edit
        is_unchecked_radio_button = isinstance(widget, QRadioButton) and not widget.isChecked()
        is_reached_by_arrow_keys = is_picker_list or is_unchecked_radio_button
        name = get_accessible_name(widget)
        requirements = {
            "name": name,
            "tooltip": has_tooltip(widget),
            "keyboard access": is_in_focus_chain or is_reached_by_arrow_keys or not widget.isEnabled(),
        }
        self.control_names.add(name)
        location = f"{type(widget).__name__} “{name}” in {type(widget.parent()).__name__}"
        self.violations |= {f"{location} has no {key}" for key, is_met in requirements.items() if not is_met}

    def collect_focus_chain(self, window):
        """Return the widgets that Tab or Shift+Tab reach. The canvas consumes Tab, so both are needed."""
        reachable = set()
        for key in (Qt.Key.Key_Tab, Qt.Key.Key_Backtab):
            if window is self._driver.window:
                self._driver.canvas.setFocus()
                self._driver.press_keys("F6")
            visited = set()
            while (focus := window.focusWidget()) not in visited:
                visited.add(focus)
                if not isinstance(focus, Canvas):
                    QTest.keyClick(focus or window, key)
            reachable |= visited
        return reachable

    def check_tabs(self, tab_bar):
        """Check every page of `tab_bar`, recursing into nested tab bars."""
        for index in range(tab_bar.count()):
            tab_bar.setCurrentIndex(index)
            self._driver.wait_until_idle()
            self.check_window()
            if isinstance(tabs := tab_bar.parent(), QTabWidget):
                for inner_tab_bar in tabs.currentWidget().findChildren(QTabBar):
                    if inner_tab_bar.isVisible():
                        self.check_tabs(inner_tab_bar)


@pytest.fixture
def checker(driver, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    return AccessibilityChecker(driver)


def test_controls_are_accessible_in_empty_window(driver, checker):
    window = driver.launch()
    checker.check_tabs(window.right_tabs.tabBar())
    prompt = StreamDialog(driver.workspace.playback, window)
    prompt.show()
    checker.check_window(prompt)
    assert not checker.violations, "\n".join(sorted(checker.violations))
    assert {"Open folder…", "Train", "Evaluate", "Find leaks", "Password"} <= checker.control_names


def test_controls_are_accessible_with_dataset_model_and_video(driver, checker, tmp_path, shared):
    toy_config = DetectorConfig(str(create_toy_model(tmp_path / "model")), device="cpu", precision="fp32")
    shapes_root = create_toy_dataset(tmp_path / "shapes", splits={"train": 12, "val": 6})
    (label_path := shapes_root / "labels/train/shape0.txt").write_text(label_path.read_text() * 2)
    window = driver.launch(shapes_root, toy_config)
    workspace = driver.workspace
    train_panel = window.get_panel("train")

    window.show_panel("train")
    driver.wait_until_idle()
    driver.click_button("Advanced settings")
    train_panel.advanced.epochs.setValue(1)
    driver.click_button("Train")
    driver.wait_until(lambda: train_panel.training.run_state.is_finished, 120)
    driver.wait_until_idle()
    train_panel.advanced.epochs.setValue(0)
    driver.click_button("Compare")
    driver.wait_until_idle()
    window.show_panel("train")
    driver.click_tab(train_panel.tabs, train_panel.tabs.tabText(0))
    driver.click_button("Advanced settings")
    window.show_panel("review")
    driver.click_button("Run audit")
    driver.press_keys("H")
    checker.check_tabs(window.left_tabs.tabBar())
    checker.check_tabs(window.right_tabs.tabBar())

    driver.press_keys("Ctrl+E")
    checker.check_window(picker := QApplication.activePopupWidget())
    picker.close()
    window.commands["auto_label"].trigger()
    window.get_panel("evaluate").class_mapping_dialog.show_mapping()
    driver.wait_until_idle()
    for dialog in window.findChildren(QDialog):
        checker.check_window(dialog)
        dialog.close()
    window.canvas_bar.tone_menu.popup(window.pos())
    checker.check_window(window.canvas_bar.tone_menu)
    window.canvas_bar.tone_menu.close()
    workspace.open_location(str(shared / "data/video/car-detection.mp4"))
    driver.wait_until(lambda: workspace.display.frame and workspace.playback.frame_count)
    workspace.playback.set_playing(False)
    checker.check_window()
    window.commands["extract_frames"].trigger()
    checker.check_window(extraction_dialog := window.findChild(FrameExtractionDialog))
    extraction_dialog.close()
    (tmp_path / "clip.mp4").write_bytes(b"no video")
    workspace.open_location(str(tmp_path / "clip.mp4"))
    driver.wait_until(lambda: workspace.playback.error_message)
    checker.check_window()

    assert not checker.violations, "\n".join(sorted(checker.violations))
    assert checker.control_names >= {
        *("Problems", "Seed", "Predictions on validation images", "Rename", "Confusion matrix", "Errors"),
        *("Swap", "Fix (F)", "Crops of the class", "Labels by size", "Threshold", "Done", "Dismiss", "Retry"),
        *("Contrast", "Position", "Extract"),
    }
