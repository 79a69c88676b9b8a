"""One `QAction` per command, and the dispatch of keyboard shortcuts to them."""

from collections.abc import Collection, Iterable, Mapping

from PySide6.QtCore import QEvent, QObject
from PySide6.QtGui import QAction, QKeyEvent, QKeySequence
from PySide6.QtWidgets import QWidget

from app.commands import Command, MenuSection
from app.theme import load_icon
from app.widgets.controls import escape_mnemonics, escape_tooltip, format_native_shortcut
from app.widgets.keyboard import format_key_event


class CommandActions(dict[str, QAction]):
    """Maps each command's name to its `QAction`."""

    def __init__(self, commands: Mapping[str, Command], window: QWidget, canvas: QWidget) -> None:
        super().__init__()
        self.commands = commands
        self.disabled_sections: Collection[MenuSection] = ()
        """The commands of these sections are disabled, whatever their own state."""
        self._image_view_shortcuts: dict[str, QAction] = {}
        canvas_shortcuts: dict[str, QAction] = {}
        for name, command in commands.items():
            action = self._create_action(command, window)
            self[name] = action
            self._image_view_shortcuts |= _map_shortcuts(command.image_view_shortcuts, action)
            if command.is_canvas_only:
                canvas_shortcuts |= _map_shortcuts(command.shortcuts, action)
            else:
                action.setShortcuts([QKeySequence(shortcut) for shortcut in command.shortcuts])
                window.addAction(action)
        _WidgetShortcutFilter(canvas, canvas_shortcuts)

    def add_image_view(self, view: QWidget) -> None:
        """Apply each command's `image_view_shortcuts` while `view` has focus."""
        _WidgetShortcutFilter(view, self._image_view_shortcuts)

    def get_section_actions(self, section: MenuSection) -> list[QAction]:
        """Return the actions of one menu section, in the order of their commands."""
        return [self[name] for name, command in self.commands.items() if command.menu is section]

    def update_actions(self) -> None:
        """Update each action's enabled state, checked state and text from its command."""
        for name, command in self.commands.items():
            action = self[name]
            action.setEnabled(command.menu not in self.disabled_sections and bool(command.is_enabled()))
            if command.is_checked:
                action.setChecked(command.is_checked())
            if command.get_text_suffix:
                text = command.text + command.get_text_suffix()
                if text != action.data():
                    _set_action_text(action, command, text)

    def _create_action(self, command: Command, parent: QWidget) -> QAction:
        action = QAction(parent, checkable=command.is_checked is not None)
        _set_action_text(action, command, command.text)
        action.setAutoRepeat(command.auto_repeat)
        action.setIconText(command.short_text or command.text)
        action.triggered.connect(lambda: self._run_command(command))
        if command.icon:
            action.setIcon(load_icon(command.icon))
            action.setIconVisibleInMenu(False)
        return action

    def _run_command(self, command: Command) -> None:
        command.run()
        self.update_actions()


class _WidgetShortcutFilter(QObject):
    """Triggers actions from the key events of one widget.

    A `QShortcut` would also fire while a menu is open, taking the arrow keys and Enter from the menu.
    """

    def __init__(self, widget: QWidget, actions: Mapping[str, QAction]) -> None:
        super().__init__(widget)
        self._actions = actions
        widget.installEventFilter(self)

    def eventFilter(self, watched: QObject, event: QEvent) -> bool:
        if not isinstance(event, QKeyEvent) or event.type() == QEvent.Type.KeyRelease:
            return False
        action = self._actions.get(format_key_event(event))
        # Ignore key events propagated from a child, such as a button of the placeholder.
        if action is None or not (isinstance(watched, QWidget) and watched.hasFocus()):
            return False
        # Accepting a ShortcutOverride event suppresses the window's shortcut for the same key.
        event.accept()
        is_press = event.type() == QEvent.Type.KeyPress
        if is_press and action.isEnabled() and (action.autoRepeat() or not event.isAutoRepeat()):
            action.trigger()
        return True


def format_shortcuts(shortcuts: Iterable[str]) -> str:
    """Return `shortcuts` in the platform's notation. Return and Enter are listed once."""
    texts = (format_native_shortcut(shortcut).replace("Return", "Enter") for shortcut in shortcuts)
    return ", ".join(dict.fromkeys(texts))


def _map_shortcuts(shortcuts: Iterable[str], action: QAction) -> dict[str, QAction]:
    return {QKeySequence(shortcut).toString(): action for shortcut in shortcuts}


def _set_action_text(action: QAction, command: Command, text: str) -> None:
    shortcuts = format_shortcuts(command.shortcuts or command.image_view_shortcuts[:1])
    menu_text = escape_mnemonics(text)
    if shortcuts and (command.is_canvas_only or not command.shortcuts):
        # Qt does not know these shortcuts. Text after a tab goes in the menu's shortcut column.
        menu_text += f"\t{shortcuts}"
    action.setData(text)
    action.setText(menu_text)
    action.setToolTip(escape_tooltip(f"{text} ({shortcuts})" if shortcuts else text))
