"""The thumbnails and status lines that the image list and the grid display."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from PySide6.QtCore import QObject, Signal
from PySide6.QtGui import QImage

from app.state.workspace import Workspace
from app.text_format import format_label_state
from app.theme import get_theme_colors
from app.workers.background_cache import BackgroundCache
from app.workers.image_loader import load_thumbnail
from app.workers.timers import CoalescingTimer
from model.data.types import LabelState
from model.files import FileSignature, try_get_file_signature

_REPAINT_DELAY_MILLISECONDS = 40


class _Thumbnail(NamedTuple):
    image: QImage
    file_signature: FileSignature | None


class ImageStatus(NamedTuple):
    text: str
    color: str
    is_reviewed: bool = False


class ThumbnailProvider(QObject):
    """Decodes thumbnails, `long_side` pixels large, in the background, and caches `max_count` of them."""

    changed = Signal()
    """A thumbnail or a status may have changed. Bursts are coalesced."""

    def __init__(self, workspace: Workspace, parent: QObject, *, long_side: int, max_count: int) -> None:
        super().__init__(parent)
        self._long_side = long_side
        self._navigator = workspace.navigator
        self._session = session = workspace.session
        self._change_timer = CoalescingTimer(self, self.changed.emit, delay_ms=_REPAINT_DELAY_MILLISECONDS)
        self._cache = BackgroundCache("thumbnails", self._read_thumbnail, self.schedule_change, max_count)
        self._navigator.image_loaded.connect(self._invalidate_if_modified)
        self._navigator.images_moved.connect(self.invalidate)
        session.opened.connect(self._cache.clear)
        for signal in (session.edited, session.status_changed, session.indexed, self._navigator.image_loaded):
            signal.connect(self._change_timer.schedule)
        workspace.closing.connect(self._cache.close)

    def get_thumbnail(self, image_id: str) -> QImage | None:
        dataset = self._session.dataset
        thumbnail = self._cache.get_value(dataset.get_image_path(image_id)) if dataset else None
        return thumbnail.image if thumbnail else None

    def get_status(self, image_id: str) -> ImageStatus:
        dataset = self._session.dataset
        theme = get_theme_colors()
        if dataset is None or self._session.is_busy:
            return ImageStatus("", theme.muted)
        if image_id in self._navigator.decode_errors or self._cache.has_failed(
            dataset.get_image_path(image_id)
        ):
            return ImageStatus("Damaged image", theme.danger)
        if (summary := dataset.get_summary(image_id)) is None:
            return ImageStatus("", theme.muted)
        if summary.is_model_labeled:
            return ImageStatus(f"{len(summary.class_ids):,} model-labeled", theme.warning)
        parts = (format_label_state(summary.state, len(summary.class_ids)), dataset.get_split(image_id))
        color = theme.danger if summary.state == LabelState.UNREADABLE else theme.muted
        return ImageStatus(" · ".join(filter(None, parts)), color, summary.is_reviewed)

    def get_empty_list_text(self) -> str:
        """Return the message for a view that lists no image."""
        dataset = self._session.dataset
        if dataset is None:
            return "Open a folder to list its images."
        return "No image matches.\nClear a filter to list more." if dataset.images else "No images yet."

    def request_thumbnails(self, image_ids: Iterable[str]) -> None:
        """Replace the queue of images to decode. Nothing is read while an edit may be moving files."""
        if (dataset := self._session.dataset) and not self._session.is_busy:
            self._cache.request_keys(map(dataset.get_image_path, image_ids))

    def set_size(self, *, long_side: int, max_count: int) -> None:
        self._cache.set_max_size(max_count)
        if long_side != self._long_side:
            self._long_side = long_side
            self.invalidate()

    def schedule_change(self) -> None:
        self._change_timer.schedule()

    def invalidate(self, *_: object) -> None:
        self._cache.invalidate()

    def _invalidate_if_modified(self) -> None:
        """Reload the current image's thumbnail if the file has changed since it was decoded."""
        navigator = self._navigator
        dataset = self._session.dataset
        if dataset and navigator.current_image_id and (image := navigator.display_image):
            path = dataset.get_image_path(navigator.current_image_id)
            thumbnail = self._cache.get_value(path)
            if self._cache.has_failed(path) or (
                thumbnail and thumbnail.file_signature != image.file_signature
            ):
                self._cache.invalidate([path])

    def _read_thumbnail(self, path: Path) -> _Thumbnail:
        # The signature is read first, so that a concurrent overwrite makes the entry stale.
        file_signature = try_get_file_signature(path)
        return _Thumbnail(load_thumbnail(path, self._long_side), file_signature)
