"""Find similar: proposes the objects of the displayed image that resemble a few of its labels."""

from itertools import count

import numpy as np
from PySide6.QtCore import QObject

from app.state.dataset.session import DatasetSession
from app.state.detection.controller import DetectionController
from app.state.display.editing import EditingController
from app.state.display.overlay import OverlayController
from app.state.display.source import DisplaySource
from app.state.jobs import Job, JobManager
from app.state.learning.connection import LearningConnection
from app.state.learning.proposals import ProposalSet
from app.state.notifications import Notifications
from model.boxes import CROWD, Boxes
from model.review.propagated_boxes import merge_propagated_boxes
lazy from app.workers.learning.messages import Event, SimilarRequest, SimilarResult

_MAX_EXAMPLE_COUNT = 3


class FindSimilarController(QObject):
    """Holds the proposals until the displayed image changes."""

    def __init__(
        self,
        connection: LearningConnection,
        session: DatasetSession,
        display: DisplaySource,
        detection: DetectionController,
        overlay: OverlayController,
        editing: EditingController,
        jobs: JobManager,
        notifications: Notifications,
    ) -> None:
        super().__init__()
        self._connection = connection
        self._session = session
        self._display = display
        self._detection = detection
        self._overlay = overlay
        self._editing = editing
        self._jobs = jobs
        self._notifications = notifications
        self._image_id: str | None = None
        self._proposals: ProposalSet | None = None
        self._job: Job | None = None
        self._request_id = 0
        self._request_classes: tuple[str, ...] = ()
        self._request_ids = count(1)
        connection.event_received.connect(self._on_event)
        connection.stopped.connect(self._end_request)
        session.opened.connect(self._clear_proposals)
        display.changed.connect(self._on_display_changed)

    @property
    def has_open_proposals(self) -> bool:
        """Whether the displayed image has proposals that were neither accepted nor dismissed."""
        return bool(self._proposals and self._overlay.scene.get_id_mask(self._proposals.boxes.ids).any())

    def find_similar(self) -> None:
        dataset = self._session.dataset
        image_id = self._display.image_id
        if dataset is None or image_id is None:
            return
        examples = self._select_examples()
        if not len(examples):
            self._notifications.show_info("Draw one to three boxes first. Find similar proposes the others.")
            return
        self._end_request()
        self._image_id = image_id
        self._request_id = next(self._request_ids)
        self._request_classes = dataset.classes
        self._job = Job("Finding similar objects", on_cancel=self._end_request)
        self._jobs.add_job(self._job)
        self._connection.send_request(
            SimilarRequest(self._request_id, dataset.get_image_path(image_id), examples)
        )

    def merge_proposals(self, predictions: Boxes) -> Boxes:
        """Return the displayed image's similar objects, followed by the `predictions` of other objects."""
        dataset = self._session.dataset
        if not (self._proposals and dataset and self._display.image_id == self._image_id):
            return predictions
        similar = self._proposals.get_boxes(dataset, self._detection.score_threshold)
        return merge_propagated_boxes(similar, predictions)

    def _select_examples(self) -> Boxes:
        """Return up to three labels: the selected ones, then the latest others of the same class."""
        scene = self._overlay.scene
        labels = scene.boxes[~scene.is_prediction & (scene.boxes.flags & CROWD == 0)][::-1]
        labels = labels[np.argsort(labels.class_ids != self._editing.class_selection.class_id, kind="stable")]
        is_selected = np.isin(labels.ids, list(self._overlay.selected_ids))
        labels = labels[np.argsort(~is_selected, kind="stable")]
        return labels[labels.class_ids == labels.class_ids[:1]][:_MAX_EXAMPLE_COUNT]

    def _on_event(self, event: Event) -> None:
        if not isinstance(event, SimilarResult) or event.request_id != self._request_id or not self._job:
            return
        self._end_request()
        self._proposals = ProposalSet.from_boxes(event.boxes, self._request_classes)
        self._overlay.rebuild_scene()
        if event.error_message:
            self._notifications.show_error(event.error_message)
        elif not self.has_open_proposals:
            self._notifications.show_info(
                "No similar object was found. Draw another example, or lower the confidence."
            )

    def _end_request(self) -> None:
        if job := self._job:
            self._job = None
            self._jobs.remove_job(job)

    def _on_display_changed(self) -> None:
        if self._display.image_id != self._image_id:
            self._clear_proposals()

    def _clear_proposals(self) -> None:
        self._end_request()
        self._proposals = None
