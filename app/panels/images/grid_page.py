"""The page that replaces the canvas in grid mode: the image grid below its toolbar."""

from collections.abc import Mapping

from PySide6.QtGui import QAction
from PySide6.QtWidgets import QMenu, QWidget

from app.panels.images.grid_view import DEFAULT_TILE_WIDTH, MAX_TILE_WIDTH, MIN_TILE_WIDTH, ImageGrid
from app.state.workspace import Workspace
from app.text_format import format_count
from app.theme import load_icon
from app.widgets.controls import (
    ElidedLabel,
    JumpSlider,
    create_hbox,
    create_label,
    create_tool_button,
    create_vbox,
    set_accessible_text,
)


class ImageGridPage(QWidget):
    """`selection_menu` holds the commands for the selected images."""

    def __init__(self, workspace: Workspace, actions: Mapping[str, QAction], selection_menu: QMenu) -> None:
        super().__init__()
        self._navigator = workspace.navigator
        self._selection = workspace.image_selection
        self.grid = ImageGrid(workspace)
        self.grid.menu_requested.connect(selection_menu.popup)
        self.grid.image_activated.connect(actions["toggle_grid"].trigger)
        self.count_label = ElidedLabel()
        self.size_slider = JumpSlider()
        set_accessible_text(self.size_slider, "Tile size")
        self.size_slider.setRange(MIN_TILE_WIDTH, MAX_TILE_WIDTH)
        self.size_slider.setSingleStep(20)
        self.size_slider.setValue(DEFAULT_TILE_WIDTH)
        self.size_slider.setFixedWidth(100)
        self.size_slider.valueChanged.connect(self.grid.set_min_tile_width)
        menu_action = QAction(load_icon("more"), "Actions", self, toolTip="Commands for the selected images")
        menu_action.setMenu(selection_menu)
        tool_row = create_hbox(
            self.count_label,
            create_label("Size", "muted"),
            self.size_slider,
            *(create_tool_button(actions[name], with_text=False) for name in ("undo", "redo")),
            create_tool_button(menu_action),
            create_tool_button(actions["toggle_grid"]),
        )
        tool_row.setContentsMargins(10, 4, 4, 4)
        self.setLayout(create_vbox(tool_row, self.grid, spacing=0))
        self._selection.changed.connect(self._update_count_label)
        self._update_count_label()

    def _update_count_label(self) -> None:
        listed_text = format_count(len(self._navigator.image_ids), "image")
        self.count_label.setText(f"{len(self._selection):,} of {listed_text} selected")
