"""Keeps the online learner's training set equal to the dataset's finished images."""

from dataclasses import dataclass

from PySide6.QtCore import QObject, Signal

from app.state.dataset.navigator import ImageNavigator
from app.state.dataset.session import DatasetSession
from app.workers.latest_request import LatestRequestWorker
from app.workers.timers import CoalescingTimer
from model.data.dataset import Dataset
from model.data.editing.editor import ChangeEvent
from model.sequences import sample_evenly
lazy from model.online_learning.samples import MAX_EXISTING_IMAGE_COUNT, find_existing_images, read_samples
lazy from model.training.data.sample import TrainingSample

type _Samples = dict[str, TrainingSample | None]

_MAX_SAMPLE_COUNT = 1000
"""The oldest are dropped beyond this, which bounds the cost of sending the training set."""


@dataclass(frozen=True, eq=False)
class _ReadRequest:
    dataset: Dataset
    classes: tuple[str, ...]
    image_ids: tuple[str, ...]
    unfinished_ids: frozenset[str]
    includes_existing: bool
    """Also find and read the images that were labeled before tracking started."""
    excluded_id: str | None
    """The image that is being edited."""


class SampleTracker(QObject):
    """Reads an edited image's labels in the background, once the user has left it."""

    changed = Signal()
    """`classes` or `samples` changed."""
    invalidated = Signal()
    """An image that was a sample has been moved, removed or assigned to a split."""

    def __init__(self, session: DatasetSession, navigator: ImageNavigator) -> None:
        super().__init__()
        self.is_tracking = False
        self.classes: tuple[str, ...] = ()
        self.samples: dict[str, TrainingSample] = {}
        """The most recently finished is last."""
        self.unfinished_ids: set[str] = set()
        """The images that are known to be partly labeled."""
        self._session = session
        self._navigator = navigator
        self._stale_ids: dict[str, None] = {}
        self._sampled_ids: set[str] = set()
        """Every image that has been in `samples`."""
        self._needs_existing = False
        self._request: _ReadRequest | None = None
        self._worker: LatestRequestWorker[_ReadRequest, _Samples] | None = None
        self._read_timer = CoalescingTimer(self, self._request_samples)
        session.opened.connect(self.unfinished_ids.clear)
        session.edited.connect(self._on_edited)
        for signal in (session.indexed, session.status_changed, navigator.current_image_changed):
            signal.connect(self._schedule_read)

    def start_tracking(self) -> None:
        self.is_tracking = True
        self._needs_existing = True
        if self._navigator.current_image_id:
            self._stale_ids[self._navigator.current_image_id] = None
        self._schedule_read()

    def stop_tracking(self) -> None:
        self.is_tracking = False
        self.classes = ()
        self.samples = {}
        self._stale_ids = {}
        self._sampled_ids = set()
        self._request = None

    def close(self) -> None:
        self.stop_tracking()
        if self._worker:
            self._worker.close()

    def _schedule_read(self) -> None:
        if self.is_tracking:
            self._read_timer.schedule()

    def _on_edited(self, change: ChangeEvent) -> None:
        if not self.is_tracking:
            return
        if change.layout_changed and (self._request or not self._sampled_ids.isdisjoint(change.images)):
            self.invalidated.emit()
            return
        if not change.layout_changed:
            self._stale_ids |= dict.fromkeys(sample_evenly(change.images, MAX_EXISTING_IMAGE_COUNT))
            self._stale_ids |= dict.fromkeys(self.samples.keys() & change.images)
        for old_id, new_id in change.moved_images.items():
            if old_id in self._stale_ids:
                del self._stale_ids[old_id]
                if new_id:
                    self._stale_ids[new_id] = None
        self._schedule_read()

    def _get_unfinished_current_id(self, dataset: Dataset) -> str | None:
        """Return the current image's id, unless it is the last image and has been marked as reviewed."""
        image_id = self._navigator.current_image_id
        summary = dataset.get_summary(image_id) if image_id else None
        is_finished = summary and summary.is_reviewed and not self._navigator.can_step_by(1)
        return None if is_finished else image_id

    def _request_samples(self) -> None:
        session = self._session
        dataset = session.dataset
        if not (self.is_tracking and dataset and session.is_idle and session.is_indexed) or self._request:
            return
        has_new_classes = dataset.classes != self.classes
        if has_new_classes:
            self._stale_ids = dict.fromkeys([*self.samples, *self._stale_ids])
        excluded_id = self._get_unfinished_current_id(dataset)
        image_ids = tuple(image_id for image_id in self._stale_ids if image_id != excluded_id)
        if not (image_ids or has_new_classes or self._needs_existing):
            return
        for image_id in image_ids:
            del self._stale_ids[image_id]
        self._request = _ReadRequest(
            dataset=dataset,
            classes=dataset.classes,
            image_ids=image_ids,
            unfinished_ids=frozenset(self.unfinished_ids),
            includes_existing=self._needs_existing,
            excluded_id=excluded_id,
        )
        self._worker = self._worker or LatestRequestWorker("samples", _read_request, self._on_read)
        self._worker.replace_requests([self._request])

    def _on_read(self, request: _ReadRequest, result: _Samples | Exception) -> None:
        if request is not self._request:
            return
        self._request = None
        if request.classes != request.dataset.classes or self._session.is_busy:
            self._stale_ids = dict.fromkeys([*request.image_ids, *self._stale_ids])
            self._schedule_read()
            return
        if isinstance(result, Exception):
            raise result
        if request.classes != self.classes and request.excluded_id:
            # Its class ids index the previous list. It stays stale, and returns when the user leaves it.
            self.samples.pop(request.excluded_id, None)
        self.classes = request.classes
        self._needs_existing = False
        for image_id, sample in result.items():
            self.samples.pop(image_id, None)
            if sample:
                self.samples[image_id] = sample
                self._sampled_ids.add(image_id)
        self.samples = dict(list(self.samples.items())[-_MAX_SAMPLE_COUNT:])
        self.changed.emit()
        self._schedule_read()


def _read_request(request: _ReadRequest) -> _Samples:
    existing_ids = find_existing_images(request.dataset) if request.includes_existing else []
    skipped_ids = {request.excluded_id, *request.image_ids}
    image_ids = [*(image_id for image_id in existing_ids if image_id not in skipped_ids), *request.image_ids]
    return read_samples(request.dataset, image_ids, request.unfinished_ids)
