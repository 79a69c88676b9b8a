"""The Images panel: the image list, and the controls that filter and sort it."""

from collections.abc import Iterable

from PySide6.QtCore import QSignalBlocker
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QComboBox, QGridLayout, QLineEdit, QWidget

from app.panels.images.list_view import ImageList
from app.state.dataset.image_filter import SORT_ORDERS, STATE_FILTERS, UNCERTAINTY_ORDER, ImageFilter
from app.state.workspace import Workspace
from app.widgets.controls import (
    create_combo_box,
    create_hbox,
    create_tool_button,
    create_vbox,
    set_accessible_text,
)


class ImagesPanel(QWidget):
    """The image list, below the controls that edit the navigator's `ImageFilter`."""

    def __init__(self, workspace: Workspace, grid_action: QAction) -> None:
        super().__init__()
        self._navigator = workspace.navigator
        self._session = workspace.session
        self._displayed_state: tuple[object, ...] = ()
        self.search_edit = QLineEdit(placeholderText="Filter by name", clearButtonEnabled=True)
        set_accessible_text(self.search_edit, "Filter by name")
        self.state_combo = create_combo_box("Filter by state")
        self.split_combo = create_combo_box("Filter by split")
        self.class_combo = create_combo_box("Filter by class")
        self.order_combo = create_combo_box(
            "Order", f"Order. {UNCERTAINTY_ORDER} ranks the images for active learning"
        )
        self.image_list = ImageList(workspace)
        grid = QGridLayout()
        grid.setContentsMargins(8, 8, 8, 0)
        grid.setSpacing(5)
        grid.addLayout(create_hbox(self.search_edit, create_tool_button(grid_action), spacing=4), 0, 0, 1, 2)
        combos = (self.state_combo, self.class_combo, self.split_combo, self.order_combo)
        for index, combo in enumerate(combos):
            grid.addWidget(combo, 1 + index // 2, index % 2)
            combo.activated.connect(self._apply_filter)
        self.setLayout(create_vbox(grid, self.image_list))
        self.search_edit.textEdited.connect(self._apply_filter)
        for signal in (self._navigator.list_changed, self._session.edited):
            signal.connect(self._update_controls)
        self._update_controls()

    def _apply_filter(self) -> None:
        image_filter = ImageFilter(
            text=self.search_edit.text(),
            state=self.state_combo.currentData(),
            split=self.split_combo.currentData(),
            class_name=self.class_combo.currentData(),
            order=self.order_combo.currentData(),
        )
        self._navigator.set_filter(image_filter)

    def _update_controls(self) -> None:
        dataset = self._session.dataset
        image_filter = self._navigator.filter
        splits = dataset.splits if dataset else ()
        state = (image_filter, splits, dataset.classes if dataset else ())
        if state == self._displayed_state:
            return
        self._displayed_state = state
        if self.search_edit.text() != image_filter.text:
            self.search_edit.setText(image_filter.text)
        _populate_combo(self.state_combo, "Any state", STATE_FILTERS, image_filter.state)
        _populate_combo(self.split_combo, "Any split", splits, image_filter.split)
        _populate_combo(self.class_combo, "Any class", self._session.class_names, image_filter.class_name)
        _populate_combo(self.order_combo, "By name", SORT_ORDERS, image_filter.order)


def _populate_combo(combo: QComboBox, default_text: str, options: Iterable[str], current: str) -> None:
    """Fill `combo` with `options`, after an item for the empty value that reads `default_text`."""
    with QSignalBlocker(combo):
        combo.clear()
        for option in dict.fromkeys(["", *options, current]):
            combo.addItem(option or default_text, option)
        combo.setCurrentIndex(combo.findData(current))
        combo.setEnabled(combo.count() > 1)
