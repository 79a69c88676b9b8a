"""The dialog that lists every keyboard shortcut and pointer gesture, grouped by topic."""

from collections.abc import Iterable

from PySide6.QtCore import QSize, Qt
from PySide6.QtWidgets import QDialog, QGridLayout, QScrollArea, QWidget

from app.actions import format_shortcuts
from app.commands import Command, MenuSection
from app.widgets.controls import create_hbox, create_label, create_vbox

_COLUMNS = (("Files", "Boxes"), ("Review", "Video"), ("Images", "View"))
_GROUP_SECTIONS = {
    "Files": (MenuSection.OPEN, MenuSection.MODEL, MenuSection.SAVE, MenuSection.QUIT, MenuSection.DATASET),
    "Boxes": (MenuSection.HISTORY, MenuSection.DRAW, MenuSection.CLIPBOARD, MenuSection.SELECTION),
    "Review": (MenuSection.NAVIGATION, MenuSection.ACCEPT, MenuSection.MARK),
    "Video": (MenuSection.VIDEO, MenuSection.CAPTURE),
    "Images": (
        MenuSection.IMAGE_SELECTION,
        MenuSection.IMAGE_MARK,
        MenuSection.IMAGE_SPLIT,
        MenuSection.IMAGE_FILES,
    ),
}
_DEFAULT_GROUP = "View"
_NON_COMMAND_SHORTCUTS = {
    "Boxes": {
        "1 … 9, 0": "Set the class",
        "Arrows": "Nudge (Shift: by 10), or change image",
        "Ctrl+arrows": "Move the right or bottom edge",
        "Alt+arrows": "Move the left or top edge",
        "Drag": "Draw, move or resize",
        "Shift+click or drag": "Select several",
        "Shift+click, Ctrl+click": "Click to box: include or exclude a point",
        "Double-click": "Set a box's class by name",
    },
    "Review": {"F, S": "Fix or dismiss a label issue"},
    "Images": {"Ctrl or Shift+click": "Select several"},
    "View": {"Wheel": "Zoom at the pointer", "Middle or right drag": "Pan"},
}
_IMAGE_VIEW_NOTE = "* While the image list or the grid has the keyboard focus."
_SCREEN_FRACTION = 0.94
_SCROLL_BAR_ALLOWANCE = QSize(14, 14)


def group_shortcuts(commands: Iterable[Command]) -> dict[str, list[tuple[str, str]]]:
    """Return the (keys, description) rows of each group. A command with no menu joins the previous group."""
    group_by_section = {section: group for group, sections in _GROUP_SECTIONS.items() for section in sections}
    rows: dict[str, list[tuple[str, str]]] = {group: [] for column in _COLUMNS for group in column}
    group = _DEFAULT_GROUP
    for command in commands:
        if command.menu:
            group = group_by_section.get(command.menu, _DEFAULT_GROUP)
        keys = [format_shortcuts(command.shortcuts)] if command.shortcuts else []
        if command.image_view_shortcuts:
            keys.append(f"{format_shortcuts(command.image_view_shortcuts[:1])}*")
        if command.text and keys:
            rows[group].append((", ".join(keys), command.text))
    for group, shortcuts in _NON_COMMAND_SHORTCUTS.items():
        rows[group] += shortcuts.items()
    return rows


def show_shortcuts_dialog(parent: QWidget, commands: Iterable[Command]) -> None:
    """Show a modeless dialog, which scrolls if the screen is too small for it."""
    rows = group_shortcuts(commands)
    columns = [
        create_vbox(_create_column({group: rows[group] for group in groups}), None) for groups in _COLUMNS
    ]
    columns[-1].addWidget(create_label(_IMAGE_VIEW_NOTE, "muted"))
    content = QWidget()
    content.setLayout(create_hbox(*columns, margin=18, spacing=22))
    scroll_area = QScrollArea(widgetResizable=True)
    scroll_area.setAccessibleName("Keyboard shortcuts")
    scroll_area.setWidget(content)
    dialog = QDialog(parent)
    dialog.setWindowTitle("Keyboard shortcuts")
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    dialog.setLayout(create_vbox(scroll_area))
    size = content.sizeHint() + _SCROLL_BAR_ALLOWANCE
    dialog.resize(size.boundedTo(parent.screen().availableSize() * _SCREEN_FRACTION))
    dialog.show()


def _create_column(groups: dict[str, list[tuple[str, str]]]) -> QGridLayout:
    grid = QGridLayout()
    grid.setHorizontalSpacing(14)
    grid.setVerticalSpacing(4)
    for title, rows in groups.items():
        heading = create_label(title, "section")
        heading.setContentsMargins(0, 12 if grid.count() else 0, 0, 2)
        grid.addWidget(heading, grid.rowCount(), 0, 1, 2)
        for row, (keys, description) in enumerate(rows, start=grid.rowCount()):
            grid.addWidget(create_label(keys, "heading"), row, 0)
            grid.addWidget(create_label(description), row, 1)
    return grid
