"""The Crops page: a gallery of all labels of a class."""

from collections.abc import Callable
from functools import partial
from pathlib import PurePosixPath

from PySide6.QtCore import Qt
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QWidget

from app.state.display.editing import CLASS_KEYS
from app.state.review.class_crops import ClassCropsController, CropOrder
from app.state.workspace import Workspace
from app.text_format import format_count
from app.widgets.controls import (
    ElidedLabel,
    create_combo_box,
    create_hbox,
    create_push_button,
    create_vbox,
    format_native_shortcut,
)
from app.widgets.gallery import GalleryTile
from app.widgets.job_progress_bar import JobProgressBar
from app.widgets.multi_select_gallery import MultiSelectGallery
from app.widgets.name_picker import NamePicker
from app.workers.crop_loader import create_crop_loader
from model.class_names import is_placeholder_class

_PENS = (("white", Qt.PenStyle.SolidLine),)


class CropsPage(QWidget):
    """Lets several labels be selected, and relabeled or deleted together."""

    def __init__(self, workspace: Workspace, controller: ClassCropsController) -> None:
        super().__init__()
        self._workspace = workspace
        self._controller = controller
        self._class_names: tuple[str, ...] | None = None
        self.class_combo = create_combo_box("Class", "The class whose labels are shown")
        self.order_combo = create_combo_box(
            "Order", "Outliers are the boxes least like the rest of their class"
        )
        self.order_combo.addItems(list(CropOrder))
        for combo in (self.class_combo, self.order_combo):
            combo.activated.connect(self._apply_query)
        self._progress_bar = JobProgressBar()
        delete_selected = partial(controller.relabel_selected, None)
        class_shortcuts = {
            key: partial(self._relabel_to_class_id, index) for index, key in enumerate(CLASS_KEYS)
        }
        shortcuts: dict[str, Callable[[], object]] = {
            "Del": delete_selected,
            "Backspace": delete_selected,
            "Ctrl+E": self._open_class_picker,
            **class_shortcuts,
        }
        self.gallery = MultiSelectGallery(create_crop_loader, "Crops of the class", shortcuts)
        # Qt formats a modifier only together with a key.
        control, shift = (
            format_native_shortcut(f"{modifier}+A")[:-1].rstrip("+") for modifier in ("Ctrl", "Shift")
        )
        select_all = format_native_shortcut("Ctrl+A")
        self.gallery.setToolTip(
            f"Click with {control} or {shift} held to select several. {select_all} selects all"
        )
        self.summary_label = ElidedLabel(muted=True)
        self._delete_button = create_push_button(
            "Delete", delete_selected, f"Delete the selected labels ({format_native_shortcut('Del')})"
        )
        self._relabel_button = create_push_button(
            "Set class…",
            self._open_class_picker,
            f"Relabel the selection ({format_native_shortcut('Ctrl+E')}, or a class's key)",
            "primary",
        )
        button_row = create_hbox(self.summary_label, self._delete_button, self._relabel_button)
        self.setLayout(
            create_vbox(
                create_hbox(self.class_combo, self.order_combo), self._progress_bar, self.gallery, button_row
            )
        )

        self.gallery.tile_activated.connect(self._reveal_tile)
        self.gallery.selection_changed.connect(self._refresh_selection)
        controller.changed.connect(self._refresh)
        controller.query_changed.connect(self.gallery.reset_position)
        workspace.box_revealed.connect(self._restore_gallery_focus)
        workspace.session.status_changed.connect(self._refresh_selection)
        workspace.session.opened.connect(self.gallery.crop_cache.clear)
        workspace.closing.connect(self.gallery.close_loader)

    def showEvent(self, event: QShowEvent) -> None:
        self._refresh()

    def _apply_query(self) -> None:
        self._controller.set_query(self.class_combo.currentData(), CropOrder(self.order_combo.currentText()))

    def _reveal_tile(self, index: int) -> None:
        if statistics := self._controller.statistics.value:
            label = statistics.labels[self._controller.rows[index : index + 1]]
            self._workspace.reveal_box(statistics.images[label.image_indices[0]], int(label.boxes.ids[0]))

    def _restore_gallery_focus(self) -> None:
        """Take focus back from the canvas, where Del would delete only the revealed box."""
        if self.isVisible():
            self.gallery.setFocus()

    def _open_class_picker(self) -> None:
        if self._controller.can_edit:
            names = self._workspace.session.class_names
            picker = NamePicker(
                self, "Find or create a class", names, self._controller.relabel_selected, "Create"
            )
            picker.show_at(
                self._relabel_button.mapToGlobal(
                    self._relabel_button.rect().topRight() - picker.rect().bottomRight()
                )
            )

    def _relabel_to_class_id(self, index: int) -> None:
        if (name := self._workspace.session.get_class_name(index)) is not None:
            self._controller.relabel_selected(name)

    def _refresh(self) -> None:
        if not self.isVisible():
            return
        controller = self._controller
        dataset = self._workspace.session.dataset
        statistics = controller.statistics.value
        rows = controller.rows
        names = tuple(
            name for name in (statistics.classes if statistics else ()) if not is_placeholder_class(name)
        )
        if names != self._class_names:
            self._class_names = names
            self.class_combo.clear()
            for name in (None, *names):
                self.class_combo.addItem("All classes" if name is None else name, name)
        self.class_combo.setCurrentIndex(max(self.class_combo.findData(controller.class_name), 0))
        self.order_combo.setCurrentText(controller.order)
        self._progress_bar.set_job(controller.statistics.job or controller.outlier_job)

        def create_tile(index: int) -> GalleryTile:
            assert statistics and dataset
            row = rows[index]
            boxes = statistics.labels.boxes
            image_id = statistics.images[statistics.labels.image_indices[row]]
            xyxy = boxes.xyxy[row].tolist()
            size = f"{xyxy[2] - xyxy[0]:.0f} × {xyxy[3] - xyxy[1]:.0f}"
            title = size if controller.class_name else statistics.classes[boxes.class_ids[row]]
            return GalleryTile(
                (dataset.get_image_path(image_id), tuple(xyxy)), title, PurePosixPath(image_id).name, _PENS
            )

        self.gallery.placeholder_text = (
            controller.placeholder_text or "No label has this class. Choose another."
        )
        self.gallery.set_selectable_tiles(controller.selection_mask, create_tile)
        self._refresh_selection()

    def _refresh_selection(self) -> None:
        controller = self._controller
        total = format_count(len(controller.rows), "box", "boxes")
        count = int(controller.selection_mask.sum())
        suffix = "; scoring outliers…" if controller.outlier_job else ""
        self.summary_label.setText(f"{count:,} of {total} selected" if count else total + suffix)
        for button in (self._delete_button, self._relabel_button):
            button.setEnabled(controller.can_edit)
