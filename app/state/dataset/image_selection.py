"""The images that are selected in the list and the grid."""

from collections.abc import Iterable, Mapping

from PySide6.QtCore import QObject, Qt, Signal

from app.state.dataset.navigator import ImageNavigator


class ImageSelection(QObject):
    """A subset of the navigator's listed images. Going to another image selects that image alone."""

    changed = Signal()

    def __init__(self, navigator: ImageNavigator) -> None:
        super().__init__()
        self._navigator = navigator
        self._selected_ids: set[str] = set()
        self._current_image_id: str | None = None
        self._anchor_id: str | None = None
        """The fixed end of a range selection."""
        navigator.current_image_changed.connect(self._on_current_image_changed)
        navigator.images_moved.connect(self._on_images_moved)
        navigator.list_changed.connect(self._on_list_changed)

    def __len__(self) -> int:
        return len(self._selected_ids)

    def __contains__(self, image_id: str) -> bool:
        return image_id in self._selected_ids

    def get_image_ids(self) -> list[str]:
        """Return the selected images in list order."""
        if len(self._selected_ids) <= 1:
            return list(self._selected_ids)
        return [image_id for image_id in self._navigator.image_ids if image_id in self._selected_ids]

    def select_index(
        self, index: int, modifiers: Qt.KeyboardModifier = Qt.KeyboardModifier.NoModifier
    ) -> None:
        """Go to the listed image at `index`, and select it.

        Shift selects the range from the last image selected without it. Ctrl keeps the other images selected
        and, without Shift, deselects an image that is already selected.
        """
        extend = modifiers & Qt.KeyboardModifier.ShiftModifier
        toggle = modifiers & Qt.KeyboardModifier.ControlModifier
        image_ids = self._navigator.image_ids
        image_id = image_ids[index]
        selected_ids = self._selected_ids if toggle else set()
        if extend and self._anchor_id is not None and self._anchor_id in image_ids:
            first, last = sorted((image_ids.index(self._anchor_id), index))
            selected_ids = selected_ids.union(image_ids[first : last + 1])
        else:
            selected_ids = selected_ids ^ {image_id}
            self._anchor_id = image_id
        self._current_image_id = image_id
        self._navigator.go_to_index(index)
        self._set_selected_ids(selected_ids)

    def select_all(self) -> None:
        self._set_selected_ids(self._navigator.image_ids)

    def select_current_image(self) -> None:
        """Select only the current image, or nothing if the filter excludes it."""
        image_id = self._navigator.current_image_id
        self._current_image_id = image_id
        self._anchor_id = image_id
        self._set_selected_ids([image_id] if image_id and self._navigator.current_index >= 0 else [])

    def _set_selected_ids(self, image_ids: Iterable[str]) -> None:
        self._selected_ids = set(image_ids)
        self.changed.emit()

    def _on_current_image_changed(self) -> None:
        if self._navigator.current_image_id != self._current_image_id or not self._selected_ids:
            self.select_current_image()

    def _on_images_moved(self, new_ids: Mapping[str, str | None]) -> None:
        renamed_ids = (new_ids.get(image_id, image_id) for image_id in self._selected_ids)
        self._selected_ids = set(filter(None, renamed_ids))
        self._current_image_id = new_ids.get(self._current_image_id or "", self._current_image_id)
        self._anchor_id = new_ids.get(self._anchor_id or "", self._anchor_id)

    def _on_list_changed(self) -> None:
        """Deselect the images that are no longer listed, so that no command applies to a hidden image."""
        listed_ids = self._selected_ids.intersection(self._navigator.image_ids) if len(self) > 1 else None
        if listed_ids and self._navigator.current_image_id:
            self._set_selected_ids(listed_ids)
        else:
            self.select_current_image()
