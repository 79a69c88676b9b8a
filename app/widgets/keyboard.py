"""Conversion of key events to shortcut text that is independent of the keyboard layout."""

import sys
from collections.abc import Mapping

from PySide6.QtCore import QCoreApplication, QEvent, QKeyCombination, Qt
from PySide6.QtGui import QKeyEvent, QKeySequence
from PySide6.QtWidgets import QWidget

_DIGITS = "1234567890"
_NON_LATIN_KEYS = range(0x370, Qt.Key.Key_Escape)
"""Qt's key codes are code points below `Key_Escape`, and Greek is the first script after Latin."""


def _index_key_rows(rows: Mapping[int, str]) -> dict[int, str]:
    """Expand `rows`, which maps a key code to the characters of that code and the following ones."""
    return {code: character for start, row in rows.items() for code, character in enumerate(row, start)}


_US_KEYS_BY_SCAN_CODE = _index_key_rows({2: _DIGITS, 16: "QWERTYUIOP", 30: "ASDFGHJKL", 44: "ZXCVBNM"})
"""PC scan code set 1, which Windows reports. Linux's evdev codes are equal for these keys."""
_US_KEYS_BY_MAC_VIRTUAL_KEY = _index_key_rows(
    {0: "ASDFHGZXCV", 11: "BQWERYT123465=97-80]OU[IP", 37: "LJ'K;\\,/NM"}
)
_XKB_KEYCODE_OFFSET = 8
"""X11 and Wayland report evdev codes plus this."""


def format_key_event(event: QKeyEvent) -> str:
    """Return the pressed combination, as `translate_key_event` reads it, as portable text: "Ctrl+A"."""
    return QKeySequence(translate_key_event(event)).toString()


def resend_translated_key(event: QKeyEvent, window: QWidget) -> bool:
    """Send an unhandled key press again as its translation, if that differs. Return whether it did.

    Qt matches shortcuts by character, so it misses AZERTY's digit row and the letters of non-Latin layouts.
    """
    combination = translate_key_event(event)
    if combination.key() == event.key() or not _get_us_key(event):
        return False
    translated_event = QKeyEvent(
        QEvent.Type.KeyPress, combination.key(), combination.keyboardModifiers(), "", event.isAutoRepeat()
    )
    QCoreApplication.sendEvent(window, translated_event)
    return True


def translate_key_event(event: QKeyEvent) -> QKeyCombination:
    """Return the combination that `event` stands for in shortcuts. The keypad modifier is ignored.

    On layouts where digits need Shift, such as AZERTY, the digit row gives digits with or without Shift.
    A non-Latin letter gives the letter at its position on a US keyboard.
    """
    key = Qt.Key.Key_Tab if event.key() == Qt.Key.Key_Backtab else event.keyCombination().key()
    modifiers = event.modifiers() & ~Qt.KeyboardModifier.KeypadModifier
    us_key = _get_us_key(event)
    is_unshifted_digit_row = us_key.isdigit() and not modifiers & Qt.KeyboardModifier.ShiftModifier
    if Qt.Key.Key_0 <= event.key() <= Qt.Key.Key_9:
        modifiers &= ~Qt.KeyboardModifier.ShiftModifier
    elif is_unshifted_digit_row or (us_key and event.key() in _NON_LATIN_KEYS):
        key = Qt.Key(ord(us_key))
    return QKeyCombination(modifiers, key)


def _get_us_key(event: QKeyEvent) -> str:
    """Return the character at the pressed key's position on a US keyboard, or "" if it is not known."""
    if sys.platform == "darwin":
        return _US_KEYS_BY_MAC_VIRTUAL_KEY.get(event.nativeVirtualKey(), "")
    offset = 0 if sys.platform == "win32" else _XKB_KEYCODE_OFFSET
    return _US_KEYS_BY_SCAN_CODE.get(event.nativeScanCode() - offset, "")
