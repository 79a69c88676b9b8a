"""Propagates boxes from the previous frame of an image sequence to the displayed one, as proposals."""

from contextlib import suppress
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np
from PySide6.QtCore import QObject, QTimer, Signal

from app.settings import Settings
from app.state.dataset.session import DatasetSession
from app.state.display.source import DisplaySource
from app.state.notifications import Notifications
from app.workers.image_loader import DisplayImage
from app.workers.latest_request import LatestRequestWorker
from model.boxes import CROWD, Boxes
from model.data.types import ImageLabels, LabelState
from model.errors import FileError
from model.review.propagated_boxes import is_same_sequence
from model.review.proposals import find_dataset_class_id, remove_dismissed
lazy from model.video.tracking import track_boxes

_TRACKING_DELAY_MILLISECONDS = 15
"""Lets the image be painted first."""
_FIRST_BOX_ID = -(10**9)
"""Ids count down from here, so that they never collide with those of labels or model predictions."""


@dataclass(frozen=True, eq=False)
class _Frame:
    image_id: str
    image: DisplayImage


@dataclass(frozen=True, eq=False)
class _Reference:
    """The frame and boxes to track from. The boxes' class ids index `class_names`."""

    frame: _Frame
    boxes: Boxes
    class_names: tuple[str, ...]


type _TrackRequest = tuple[_Reference, DisplayImage]


class BoxPropagationController(QObject):
    """Tracks the reference frame's boxes into each displayed frame that still needs labels."""

    changed = Signal()
    """The displayed image's propagated boxes changed."""

    def __init__(
        self,
        settings: Settings,
        session: DatasetSession,
        display: DisplaySource,
        notifications: Notifications,
    ) -> None:
        super().__init__()
        self._settings = settings
        self._session = session
        self._display = display
        self._notifications = notifications
        self._current_frame: _Frame | None = None
        self._reference: _Reference | None = None
        self._results: WeakKeyDictionary[DisplayImage, tuple[Boxes, tuple[str, ...]]] = WeakKeyDictionary()
        """Each image's propagated boxes, and the class names that their class ids index."""
        self._worker: LatestRequestWorker[_TrackRequest, Boxes] | None = None
        self._tracking_timer = QTimer(self, singleShot=True, interval=_TRACKING_DELAY_MILLISECONDS)
        self._tracking_timer.timeout.connect(self._start_tracking)
        session.opened.connect(self._on_dataset_opened)
        display.changed.connect(self._on_display_changed)

    @property
    def is_enabled(self) -> bool:
        return self._settings.is_propagation_enabled

    def get_boxes(self, image: DisplayImage | None) -> Boxes:
        """Return the boxes propagated to `image`, with the dataset's current class ids."""
        dataset = self._session.dataset
        if image is None or image not in self._results or not self.is_enabled or dataset is None:
            return Boxes.from_arrays()
        boxes, class_names = self._results[image]
        matched_ids = (
            find_dataset_class_id(dataset, class_id, class_names) for class_id in boxes.class_ids.tolist()
        )
        class_ids = np.array([-1 if class_id is None else class_id for class_id in matched_ids], np.int64)
        return boxes.replace(class_ids=class_ids)[class_ids >= 0]

    def set_enabled(self, is_enabled: bool) -> None:
        self._settings.is_propagation_enabled = is_enabled
        self._start_tracking()
        self.changed.emit()

    def close(self) -> None:
        self._tracking_timer.stop()
        if self._worker:
            self._worker.close()

    def _on_dataset_opened(self) -> None:
        self._current_frame = None
        self._reference = None

    def _on_display_changed(self) -> None:
        image_id = self._display.image_id
        image = self._display.display_image
        previous_frame = self._current_frame
        if image_id is None or image is None or (previous_frame and previous_frame.image is image):
            return
        self._current_frame = _Frame(image_id, image)
        if not (previous_frame and is_same_sequence(previous_frame.image_id, image_id)):
            self._reference = None
            return
        self._update_reference(previous_frame)
        if self._reference:
            if self._needs_labels(image_id):
                self._results.pop(image, None)
            self._tracking_timer.start()

    def _update_reference(self, frame: _Frame) -> None:
        """Track from the labels of the `frame` just left, or else from the boxes propagated to it.

        An unreviewed frame that has neither leaves the reference unchanged.
        """
        dataset = self._session.dataset
        labels = self._read_labels(frame.image_id)
        if dataset is None or labels is None:
            self._reference = None
            return
        if labels.exclusion_reason is None:
            boxes = labels.boxes[labels.boxes.flags & CROWD == 0]
        elif labels.is_reviewed:
            boxes = Boxes.from_arrays()
        elif frame.image in self._results:
            dismissed = dataset.get_dismissed_predictions(frame.image_id)
            boxes = remove_dismissed(self.get_boxes(frame.image), dataset.classes, dismissed)
        else:
            return
        self._reference = _Reference(frame, boxes, dataset.classes) if len(boxes) else None

    def _read_labels(self, image_id: str) -> ImageLabels | None:
        if self._session.dataset and not self._session.is_busy:
            with suppress(FileError):
                return self._session.dataset.get_labels(image_id)
        return None

    def _needs_labels(self, image_id: str) -> bool:
        labels = self._read_labels(image_id)
        if labels is None or labels.is_reviewed:
            return False
        return labels.state == LabelState.UNLABELED or labels.is_model_labeled

    def _start_tracking(self) -> None:
        reference = self._reference
        frame = self._current_frame
        if not (self.is_enabled and reference and frame):
            return
        if frame.image_id != reference.frame.image_id and self._needs_labels(frame.image_id):
            self._worker = self._worker or LatestRequestWorker("tracking", _track_reference, self._on_tracked)
            self._worker.replace_requests([(reference, frame.image)])

    def _on_tracked(self, request: _TrackRequest, result: Boxes | Exception) -> None:
        reference, image = request
        if isinstance(result, Exception):
            self._notifications.show_error(result)
        elif reference is self._reference:
            boxes = result.replace(ids=_FIRST_BOX_ID - np.arange(len(result)), flags=0)
            self._results[image] = (boxes, reference.class_names)
            if image is self._display.display_image and len(boxes):
                self.changed.emit()


def _track_reference(request: _TrackRequest) -> Boxes:
    reference, image = request
    return track_boxes(reference.frame.image.decoded, image.decoded, reference.boxes)
