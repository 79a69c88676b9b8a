"""Keeps the open dataset in step with images that other programs add, rename and delete."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from PySide6.QtCore import QObject, QTimer, Signal

from app.state.dataset.session import DatasetSession
from app.workers.latest_request import LatestRequestWorker
from model.data.dataset import Dataset
from model.data.editing.editor import ChangeEvent, DatasetEditor
from model.data.index.directory_snapshot import DirectorySnapshot

_MIN_POLL_INTERVAL_MILLISECONDS = 1000
_IMAGES_PER_POLL_MILLISECOND = 20
# Changes are loaded once a poll finds no more, so that labels have followed their images, or at this limit.
_MAX_DEFERRED_POLLS = 4


class _PollResult(NamedTuple):
    is_root_missing: bool = False
    new_root: Path | None = None
    load_scan: Callable[[], ChangeEvent | None] | None = None


class _DatasetPoller:
    """The state of the polling thread for one dataset."""

    def __init__(self, dataset: Dataset, editor: DatasetEditor) -> None:
        self.needs_scan = False
        self._dataset = dataset
        self._editor = editor
        self._snapshot: DirectorySnapshot | None = None
        self._deferred_count = 0
        self._root_status = None
        with suppress(OSError):
            self._root_status = dataset.root.stat()

    def poll_disk(self) -> _PollResult:
        dataset = self._dataset
        if not dataset.root.is_dir():
            return _PollResult(is_root_missing=True, new_root=self._find_renamed_root())
        self._editor.restore_sidecar()
        if self._snapshot is None:
            image_ids = dataset.split_resolver.image_ids
            self._snapshot = DirectorySnapshot(dataset.root, image_ids, is_recursive=not dataset.is_flat_view)
        has_changes = False
        if changes := self._snapshot.poll_changes():
            known_ids = {*dataset.split_resolver.image_ids, *dataset.images}
            has_changes = any(exists != (image_id in known_ids) for image_id, exists in changes.items())
        self.needs_scan |= has_changes
        self._deferred_count = self._deferred_count + 1 if has_changes else 0
        if not self.needs_scan or self._deferred_count % _MAX_DEFERRED_POLLS:
            return _PollResult()
        self.needs_scan = False
        return _PollResult(load_scan=self._editor.scan_disk())

    def _find_renamed_root(self) -> Path | None:
        """Return the root's new path if it is still in the same parent directory."""
        with suppress(OSError):
            for path in self._dataset.root.parent.iterdir():
                if self._root_status and os.path.samestat(path.lstat(), self._root_status):
                    return path
        return None


class DiskWatcher(QObject):
    """Polls on a background thread while the session is idle."""

    root_lost = Signal(object)
    """The dataset's directory is gone. The argument is its new `Path`, or None if that is unknown."""
    root_returned = Signal()
    scan_failed = Signal(object)
    """The files have changed, and this exception prevents loading them."""

    def __init__(self, session: DatasetSession, parent: QObject) -> None:
        super().__init__(parent)
        self._session = session
        self._poller: _DatasetPoller | None = None
        self._is_root_missing = False
        self._worker = LatestRequestWorker(
            "disk watcher", _DatasetPoller.poll_disk, self._on_polled, niceness=19
        )
        self._poll_timer = QTimer(self)
        self._poll_timer.timeout.connect(self._request_poll)
        session.opened.connect(self._on_dataset_opened)

    def close(self) -> None:
        self._poll_timer.stop()
        self._worker.close()

    def _on_dataset_opened(self) -> None:
        dataset = self._session.dataset
        editor = self._session.editor
        self._is_root_missing = False
        self._poller = _DatasetPoller(dataset, editor) if dataset and editor else None
        image_count = len(dataset.images) if dataset else 0
        self._poll_timer.start(
            max(_MIN_POLL_INTERVAL_MILLISECONDS, image_count // _IMAGES_PER_POLL_MILLISECOND)
        )

    def _request_poll(self) -> None:
        if self._poller and self._session.is_idle:
            self._worker.replace_requests([self._poller])

    def _on_polled(self, poller: _DatasetPoller, result: _PollResult | Exception) -> None:
        if poller is not self._poller:
            return
        if isinstance(result, Exception):
            self.scan_failed.emit(result)
            return
        if result.is_root_missing != self._is_root_missing:
            self._is_root_missing = result.is_root_missing
            if result.is_root_missing:
                self.root_lost.emit(result.new_root)
            else:
                self.root_returned.emit()

        def repeat_scan() -> None:
            poller.needs_scan = True

        if result.load_scan:
            self._session.load_disk_scan(result.load_scan, on_stale=repeat_scan)
