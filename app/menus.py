"""The menu bar."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

from PySide6.QtGui import QAction
from PySide6.QtWidgets import QMenu, QMenuBar, QWidget

from app.actions import CommandActions
from app.commands import MenuSection
from app.state.workspace import Workspace
from app.widgets.controls import escape_mnemonics

_IMAGE_SECTIONS = (
    MenuSection.IMAGE_SELECTION,
    MenuSection.IMAGE_MARK,
    MenuSection.IMAGE_SPLIT,
    MenuSection.IMAGE_FILES,
)
_MENU_SECTIONS = {
    "&File": (MenuSection.OPEN, MenuSection.VIDEO, MenuSection.MODEL, MenuSection.SAVE, MenuSection.QUIT),
    "&Edit": (
        MenuSection.HISTORY,
        MenuSection.DRAW,
        MenuSection.CLIPBOARD,
        MenuSection.SELECTION,
        MenuSection.RESTORE,
    ),
    "&Dataset": (*_IMAGE_SECTIONS, MenuSection.DATASET),
    "&Review": (
        MenuSection.NAVIGATION,
        MenuSection.ACCEPT,
        MenuSection.MARK,
        MenuSection.CAPTURE,
        MenuSection.LEARNING,
    ),
    "&View": (MenuSection.ZOOM, MenuSection.VISIBILITY, MenuSection.WINDOW),
    "&Help": (MenuSection.HELP,),
}
_SUBMENUS = (
    # The parent section, the submenu's title, and the section that fills the submenu.
    (MenuSection.MODEL, "Export model as", MenuSection.EXPORT_MODEL),
    (MenuSection.SAVE, "Export dataset as", MenuSection.EXPORT_DATASET),
    (MenuSection.WINDOW, "Appearance", MenuSection.APPEARANCE),
)


class RecentPathsMenu(QMenu):
    """Lists the recently opened datasets and videos."""

    def __init__(self, workspace: Workspace, parent: QWidget) -> None:
        super().__init__("Open recent", parent)
        self._workspace = workspace
        self.aboutToShow.connect(self._populate)

    def _populate(self) -> None:
        self.clear()
        for path in self._workspace.settings.recent_paths:
            text = escape_mnemonics(f"{Path(path).name}   ({Path(path).parent})")
            self.addAction(text, partial(self._workspace.open_location, path))
        if self.isEmpty():
            self.addAction("Nothing yet").setEnabled(False)


def populate_menu_bar(menu_bar: QMenuBar, actions: CommandActions, open_menus: Iterable[QMenu]) -> None:
    """Add each command to the section that its `menu` field names, and `open_menus` to the OPEN section."""
    entries = {section: actions.get_section_actions(section) for section in MenuSection}
    entries[MenuSection.OPEN] += [menu.menuAction() for menu in open_menus]
    for parent_section, title, section in _SUBMENUS:
        entries[parent_section].append(create_menu(title, menu_bar, entries[section]).menuAction())
    for title, sections in _MENU_SECTIONS.items():
        menu_bar.addMenu(create_menu(title, menu_bar, *(entries[section] for section in sections)))


def create_image_menu(actions: CommandActions, parent: QWidget) -> QMenu:
    """Create the context menu of the selected images."""
    return create_menu("Selected images", parent, *map(actions.get_section_actions, _IMAGE_SECTIONS))


def create_menu(title: str, parent: QWidget, *sections: list[QAction]) -> QMenu:
    """Create a menu with a separator between consecutive `sections`."""
    menu = QMenu(title, parent)
    for section in sections:
        if not menu.isEmpty():
            menu.addSeparator()
        menu.addActions(section)
    return menu
