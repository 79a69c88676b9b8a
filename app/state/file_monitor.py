"""Detects external changes to the image and label files that a result was computed from."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from PySide6.QtCore import QObject, QTimer, Signal

from app.state.dataset.session import DatasetSession
from app.state.display.source import DisplaySource
from app.workers.latest_request import LatestRequestWorker
from app.workers.timers import CoalescingTimer
from model.data.dataset import Dataset
from model.errors import ProgressCallback, check_cancelled, ignore_progress
from model.files import FileSignature, try_get_file_signature

_MIN_POLL_INTERVAL_MILLISECONDS = 1500
_INITIAL_RELOAD_COUNT = 32


@dataclass(frozen=True, eq=False)
class FileSignatures:
    """The signatures of a dataset's files at one time. A missing file has None."""

    dataset: Dataset
    image_signatures: dict[str, FileSignature | None]
    label_signatures: dict[str, FileSignature | None]
    """One entry per label file, keyed by the id of its first image."""

    @classmethod
    def from_dataset(
        cls, dataset: Dataset, image_ids: Iterable[str], progress: ProgressCallback = ignore_progress
    ) -> Self:
        image_signatures = {}
        first_image_by_file: dict[str, str] = {}
        for image_id in image_ids:
            check_cancelled(progress)
            image_signatures[image_id] = try_get_file_signature(dataset.get_image_path(image_id))
            first_image_by_file.setdefault(dataset.storage.get_document_key(image_id).file, image_id)
        label_signatures = {
            image_id: try_get_file_signature(dataset.root / file)
            for file, image_id in first_image_by_file.items()
        }
        return cls(dataset, image_signatures, label_signatures)


class FileMonitor(QObject):
    """Polls file signatures against a baseline while active, and reloads the label files that changed."""

    image_invalidated = Signal(str)
    """The image with this id was added to `replaced_images`, or its labels were reloaded."""

    def __init__(self, session: DatasetSession, display: DisplaySource) -> None:
        super().__init__()
        self.replaced_images: set[str] = set()
        """The ids of images whose file differs from the baseline."""
        self._session = session
        self._display = display
        self._baseline: FileSignatures | None = None
        self._image_ids: list[str] = []
        self._reload_queue: list[str] = []
        self._reload_timer = CoalescingTimer(self, self._reload_next_file, delay_ms=0)
        self._worker = LatestRequestWorker[FileSignatures, FileSignatures](
            "file signatures",
            handler=lambda baseline: FileSignatures.from_dataset(baseline.dataset, self._image_ids),
            on_result=self._on_signatures_read,
            niceness=19,
        )
        self._poll_timer = QTimer(self, interval=_MIN_POLL_INTERVAL_MILLISECONDS)
        self._poll_timer.timeout.connect(self._request_signatures)

    def set_baseline(self, baseline: FileSignatures | None, image_ids: Iterable[str] = ()) -> None:
        """Monitor `image_ids`. `baseline` must cover them, and predate every read that the result used."""
        if baseline and self._baseline:
            # A label file that changed since the last poll may still be cached with its old content.
            baseline.label_signatures.update(self._baseline.label_signatures)
        self._baseline = baseline
        self._image_ids = list(image_ids)
        self.replaced_images = set()
        if baseline:
            # COCO files, and the first few label files, may have been cached before the baseline was taken.
            first_images = [image_id for image_id in self._image_ids if image_id in baseline.label_signatures]
            for image_id in first_images[:_INITIAL_RELOAD_COUNT]:
                del baseline.label_signatures[image_id]
        else:
            self._reload_queue = []
        # One millisecond per image limits polling to about 1% of a core.
        self._poll_timer.setInterval(max(_MIN_POLL_INTERVAL_MILLISECONDS, len(self._image_ids)))

    def set_active(self, is_active: bool) -> None:
        if not is_active:
            self._poll_timer.stop()
        elif not self._poll_timer.isActive():
            self._poll_timer.start()
            self._request_signatures()

    def is_baseline_displayed(self, image_id: str) -> bool:
        """Return whether the canvas shows the version of `image_id` that the baseline recorded."""
        image = self._display.display_image
        if image is None or self._baseline is None:
            return False
        return image.file_signature == self._baseline.image_signatures.get(image_id)

    def close(self) -> None:
        self._poll_timer.stop()
        self._reload_timer.stop()
        self._worker.close()

    def _request_signatures(self) -> None:
        self._worker.replace_requests([self._baseline] if self._baseline else [])

    def _on_signatures_read(self, baseline: FileSignatures, current: FileSignatures | Exception) -> None:
        if baseline is not self._baseline or isinstance(current, Exception):
            return
        for image_id, signature in current.image_signatures.items():
            if signature != baseline.image_signatures.get(image_id) and image_id not in self.replaced_images:
                self.replaced_images.add(image_id)
                self.image_invalidated.emit(image_id)
        self._reload_queue += [
            image_id
            for image_id, signature in current.label_signatures.items()
            if signature != baseline.label_signatures.get(image_id)
        ]
        baseline.label_signatures.update(current.label_signatures)
        self._reload_timer.schedule()

    def _reload_next_file(self) -> None:
        """Reload one file per event loop iteration, so that a bulk rewrite does not block the window."""
        if self._reload_queue and self._session.is_idle:
            image_id = self._reload_queue.pop()
            self._session.reload_if_changed(image_id)
            self.image_invalidated.emit(image_id)
            self._reload_timer.schedule()
