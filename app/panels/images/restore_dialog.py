"""The dialog that lists a dataset's removed images and restores the selected ones."""

from collections.abc import Sequence

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QWidget

from app.state.dataset.image_operations import ImageOperations
from app.state.jobs import JobSlot
from app.state.workspace import Workspace
from app.text_format import format_count
from app.widgets.controls import create_hbox, create_label, create_push_button, create_vbox
from app.widgets.gallery import GalleryTile
from app.widgets.multi_select_gallery import MultiSelectGallery
from app.workers.crop_loader import create_crop_loader
from model.data.editing.files.removal import RemovedImage


class RestoreImagesDialog(QDialog):
    """Modeless. It lists the removed images again whenever the dataset's images change."""

    def __init__(self, workspace: Workspace, operations: ImageOperations, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("Restore removed images")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._session = workspace.session
        self._operations = operations
        self._removed_images: Sequence[RemovedImage] = ()
        self._list_slot = JobSlot(workspace.jobs)
        self.gallery = MultiSelectGallery(create_crop_loader, "Removed images", {})
        self.gallery.setToolTip("Select the images to restore")
        self.gallery.placeholder_text = "Reading…"
        self._count_label = create_label(role="muted")
        self.restore_button = create_push_button(
            "Restore", self._restore_selected, "Move the selected images and their labels back", "primary"
        )
        self.restore_button.setDefault(True)
        select_all_button = create_push_button("Select all", self.gallery.select_all, "Select every image")
        close_button = create_push_button("Close", self.reject, "Close, and restore nothing")
        button_row = create_hbox(
            select_all_button, self._count_label, None, close_button, self.restore_button
        )
        self.setLayout(create_vbox(self.gallery, button_row, margin=12, spacing=10))
        self.resize(660, 460)

        self.finished.connect(self._stop_background_work)
        self.gallery.selection_changed.connect(self._update_buttons)
        self._session.status_changed.connect(self._update_buttons)
        self._session.images_changed.connect(self._list_removed_images)
        for signal in (self._session.opened, workspace.closing):
            signal.connect(self.reject)
        self._list_removed_images()
        self._update_buttons()

    def _list_removed_images(self) -> None:
        if editor := self._session.editor:
            self._list_slot.start_job(
                "Listing removed images", lambda _: editor.list_removed_images(), self._set_removed_images
            )

    def _set_removed_images(self, removed_images: Sequence[RemovedImage]) -> None:
        self._removed_images = removed_images
        self.gallery.placeholder_text = "No image has been removed from this dataset."
        self.gallery.set_selectable_tiles(np.zeros(len(removed_images), bool), self._get_tile)
        self._update_buttons()

    def _get_tile(self, index: int) -> GalleryTile:
        removed_image = self._removed_images[index]
        directory, _, name = removed_image.image_id.rpartition("/")
        return GalleryTile((removed_image.path, ()), name, directory)

    def _update_buttons(self) -> None:
        selected_count = int(self.gallery.selection_mask.sum())
        total_text = format_count(len(self._removed_images), "image")
        self._count_label.setText(f"{selected_count:,} of {total_text} selected")
        self.restore_button.setEnabled(selected_count > 0 and self._session.can_edit)

    def _restore_selected(self) -> None:
        indices = np.flatnonzero(self.gallery.selection_mask).tolist()
        self._operations.restore_images([self._removed_images[index].id for index in indices])
        self.accept()

    def _stop_background_work(self) -> None:
        self._session.images_changed.disconnect(self._list_removed_images)
        self._list_slot.discard_job()
        self.gallery.close_loader()
