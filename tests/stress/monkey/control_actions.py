"""Random input for standard Qt controls and popups. Discovery at run time covers new controls too."""

from random import Random

from PySide6.QtCore import QPoint, Qt
from PySide6.QtWidgets import QAbstractButton, QComboBox, QLineEdit, QMenu, QSpinBox, QTabBar, QWidget

from app.widgets.name_picker import NamePicker
from tests.stress.monkey.input_driver import NO_MODIFIER, InputDriver, is_text_allowed

_CLASS_NAMES = ("red", "Blue", "green", "other", "cat", "a & <b>", "no: #1", "7", " x ", "'q\"", "", "sh")
_FIELD_TEXTS = ("", "", "1", "3", "sh")
_CONTROL_KEYS = "Up Down Left Right Return Space Tab Esc Del Ctrl+A Ctrl+E Shift+Down End 1 2 F S".split()  # noqa: SIM905
_CLICK_MODIFIERS = (
    NO_MODIFIER,
    NO_MODIFIER,
    Qt.KeyboardModifier.ShiftModifier,
    Qt.KeyboardModifier.ControlModifier,
)


def choose_control(container: QWidget, rng: Random) -> QWidget | None:
    """Return a random visible, enabled and focusable descendant of `container`, if there is one."""
    controls = [
        widget
        for widget in container.findChildren(QWidget)
        if widget.focusPolicy() != Qt.FocusPolicy.NoFocus
        and widget.isVisible()
        and widget.isEnabled()
        and widget.window() is container.window()
    ]
    return rng.choices(controls, list(map(_get_sampling_weight, controls)))[0] if controls else None


def operate_control(control: QWidget, driver: InputDriver, rng: Random) -> None:
    """Send `control` random input that suits its type."""
    if control.hasFocus() and rng.random() < 0.5:
        driver.press_key(rng.choice(_CONTROL_KEYS))
    elif isinstance(control, QLineEdit | QSpinBox):
        driver.click_widget(control)
        driver.press_key("Ctrl+A")
        driver.press_key("Backspace")
        driver.type_text(control, rng.choice(_FIELD_TEXTS))
        driver.press_key("Return")
    elif isinstance(control, QTabBar):
        driver.click_widget(control, control.tabRect(rng.randrange(control.count())).center())
    elif isinstance(control, QAbstractButton):
        driver.click_widget(control, QPoint(8, control.height() // 2))
    else:
        # Biased toward the top, where the rows of a short list are.
        position = QPoint(int(rng.random() * control.width()), int(rng.random() ** 1.5 * control.height()))
        driver.click_widget(control, position, rng.choice(_CLICK_MODIFIERS))


def operate_popup(popup: QWidget, driver: InputDriver, rng: Random) -> None:
    """Enter a name or choose an item in `popup`, or occasionally dismiss it."""
    if rng.random() < 0.1:
        dismiss_window(popup, driver)
    elif isinstance(popup, NamePicker):
        driver.type_text(popup.line_edit, rng.choice(_CLASS_NAMES))
        driver.press_key(rng.choice(("Return", "Return", "Return", "Down")))
    elif isinstance(popup, QMenu):
        actions = [action for action in popup.actions() if action.isEnabled() and not action.isSeparator()]
        if actions and is_text_allowed((action := rng.choice(actions)).text()):
            driver.event_log.append(f"choose {action.text()!r}")
            driver.click_widget(popup, popup.actionGeometry(action).center())
    elif isinstance(combo_box := popup.parent(), QComboBox):
        row = rng.randrange(combo_box.count())
        if is_text_allowed(combo_box.itemText(row)):
            driver.event_log.append(f"choose {combo_box.itemText(row)!r}")
            combo_box.view().setCurrentIndex(combo_box.model().index(row, 0))
            driver.press_key("Return")


def dismiss_window(window: QWidget, driver: InputDriver) -> None:
    driver.activate_window(window)
    driver.press_key("Esc")


def _get_sampling_weight(control: QWidget) -> float:
    if not isinstance(control, QAbstractButton):
        return 4 if control.height() > 100 else 1
    if control.text() in ("Train", "Resume"):
        # A training process takes seconds to start.
        return 0.03
    return 3 if control.property("role") == "primary" else 1
