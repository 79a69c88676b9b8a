"""Shortcuts on AZERTY and Cyrillic layouts, with the key events that Qt's X11 backend sends for them."""

import sys

import pytest
from PySide6.QtCore import QEvent, Qt
from PySide6.QtGui import QKeyEvent, QKeySequence, QShortcut
from PySide6.QtWidgets import QApplication, QTabBar

from app.panels.review.crops_page import CropsPage
from app.widgets.keyboard import format_key_event
from tests.support.window_driver import CONTROL_MODIFIER, NO_MODIFIER, SHIFT_MODIFIER

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the scan codes are XKB keycodes")

XKB_KEYCODES = {"1": 10, "2": 11, "7": 16, "Q": 24, "S": 39, "D": 40}
"""By the key's character on a US keyboard, from xkeyboard-config's keycodes/evdev."""


def create_key_event(us_key, character, modifiers=NO_MODIFIER):
    key = ord(character.upper())
    return QKeyEvent(QEvent.Type.KeyPress, key, modifiers, XKB_KEYCODES[us_key], 0, 0, character)


def send_key(us_key, character, modifiers=NO_MODIFIER):
    QApplication.sendEvent(QApplication.focusWidget(), create_key_event(us_key, character, modifiers))


@pytest.mark.parametrize(
    ("us_key", "character", "modifiers", "expected"),
    [
        pytest.param("2", "é", NO_MODIFIER, "2", id="azerty digit row"),
        pytest.param("2", "2", SHIFT_MODIFIER, "2", id="azerty shifted digit"),
        pytest.param("1", "&", CONTROL_MODIFIER, "Ctrl+1", id="azerty control digit"),
        pytest.param("Q", "a", NO_MODIFIER, "A", id="azerty letters follow their labels"),
        pytest.param("D", "в", NO_MODIFIER, "D", id="cyrillic letter"),
        pytest.param("D", "В", SHIFT_MODIFIER, "Shift+D", id="cyrillic capital"),
        pytest.param("7", "?", SHIFT_MODIFIER, "Shift+?", id="cyrillic shifted digit row"),
        pytest.param("1", "!", SHIFT_MODIFIER, "Shift+!", id="us shifted digit row"),
    ],
)
def test_format_key_event_is_layout_independent(qapp, us_key, character, modifiers, expected):
    assert format_key_event(create_key_event(us_key, character, modifiers)) == expected


def test_window_shortcuts_work_on_other_layouts_except_in_text_fields(driver, pets_root):
    window = driver.launch(pets_root)
    send_key("2", "é")
    assert driver.workspace.editing.current_class == "dog"
    send_key("D", "в")
    assert driver.workspace.navigator.current_image_id == "b.png"

    activations = []
    QShortcut(
        QKeySequence("S"), window, lambda: activations.append("S"), context=Qt.ShortcutContext.WindowShortcut
    )
    send_key("S", "ы")
    assert activations == ["S"]

    search_edit = window.get_panel("images").search_edit
    search_edit.setFocus()
    send_key("S", "ы")
    assert (search_edit.text(), activations) == ("ы", ["S"])


@pytest.mark.parametrize(("character", "modifiers"), [("1", SHIFT_MODIFIER), ("&", NO_MODIFIER)])
def test_azerty_class_key_relabels_every_selected_crop(driver, pets_root, character, modifiers):
    driver.launch(pets_root)
    panel = driver.open_panel("review")
    driver.click_tab(panel.findChild(QTabBar), "Crops")
    driver.wait_until_idle()
    page = panel.findChild(CropsPage)
    driver.select_combo_item(page.class_combo, "dog")
    driver.wait_until_idle()
    page.gallery.setFocus()
    driver.press_keys("Ctrl+A")
    send_key("1", character, modifiers)
    driver.wait_until_idle()
    assert driver.workspace.session.dataset.get_class_counts() == [3, 0]
