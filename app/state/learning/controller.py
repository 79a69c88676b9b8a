"""Learns from each finished image in the background, and proposes boxes once they save actions."""

from pathlib import Path

import numpy as np
from PySide6.QtCore import QObject, Signal

from app.settings import Settings
from app.state.dataset.navigator import ImageNavigator
from app.state.dataset.session import DatasetSession
from app.state.detection.controller import DetectionController
from app.state.display.overlay import OverlayController
from app.state.display.source import DisplaySource
from app.state.learning.connection import LearningConnection
from app.state.learning.find_similar import FindSimilarController
from app.state.learning.proposals import ProposalSet
from app.state.learning.samples import SampleTracker
from app.state.notifications import Notifications
from app.workers.timers import CoalescingTimer
from model.boxes import Boxes
from model.data.editing.editor import ChangeEvent
from model.inference.config import DetectorConfig
from model.review.proposals import map_model_classes
from model.review.retraining import is_in_training_split
lazy from app.workers.learning.messages import (
    Event,
    ImageList,
    PauseRequest,
    ProposalsEvent,
    SampleList,
    SaveRequest,
    SaveResult,
    StatusEvent,
)

_TOPIC = "learning"
_LOOKAHEAD_IMAGE_COUNT = 2
_MAX_BASELINE_COUNT = 20


class LearningController(QObject):
    """Starts learning at the first edit of a training image.

    Its proposals replace the starter's predictions where they save more actions. Beside any other model, it
    proposes only the classes which that model lacks.
    """

    changed = Signal()
    """`is_enabled`, `is_learning` or `status` changed."""
    run_saved = Signal(object)
    """The `Path` of the checkpoint that `save_run` wrote."""

    def __init__(
        self,
        settings: Settings,
        connection: LearningConnection,
        session: DatasetSession,
        navigator: ImageNavigator,
        display: DisplaySource,
        detection: DetectionController,
        overlay: OverlayController,
        similar: FindSimilarController,
        notifications: Notifications,
    ) -> None:
        super().__init__()
        self.status: StatusEvent | None = None
        """None until the first update."""
        self._settings = settings
        self._connection = connection
        self._session = session
        self._navigator = navigator
        self._display = display
        self._detection = detection
        self._overlay = overlay
        self._similar = similar
        self._notifications = notifications
        self._tracker = SampleTracker(session, navigator)
        self._has_failed = False
        """Prevents a restart at every edit."""
        self._is_training_running = False
        self._proposals: dict[Path, ProposalSet] = {}
        self._paths: tuple[Path, ...] = ()
        self._baselines: dict[str, Boxes] = {}
        """The starter's predictions for the latest images."""
        self._edited_image_id: str | None = None
        self._was_beneficial = False
        """Whether the displayed image shows learned proposals, which is fixed while the user works on it."""
        self._image_list_timer = CoalescingTimer(self, self._send_image_list)
        self._tracker.changed.connect(self._send_samples)
        self._tracker.invalidated.connect(self.restart_learning)
        connection.event_received.connect(self._on_event)
        connection.stopped.connect(self._reset_state)
        connection.failed.connect(self._on_failed)
        session.opened.connect(self._on_dataset_opened)
        session.edited.connect(self._on_edited)
        navigator.current_image_changed.connect(self._on_current_image_changed)
        navigator.list_changed.connect(self._schedule_image_list)
        detection.model_changed.connect(self._send_pause_state)
        overlay.changed.connect(self._record_unfinished_image)
        overlay.merge_proposals = self._merge_proposals

    @property
    def is_enabled(self) -> bool:
        return self._settings.is_learning_enabled

    @property
    def is_learning(self) -> bool:
        """Whether learning has started, and has something to add to the current model."""
        return self._tracker.is_tracking and self.is_needed()

    @property
    def is_proposing(self) -> bool:
        return self.is_learning and self.status is not None and self.status.savings.is_beneficial

    @property
    def uses_dinov2(self) -> bool:
        return self._connection.uses_dinov2

    def is_needed(self) -> bool:
        """Return False if the user's model already has every class that has labels."""
        dataset = self._session.dataset
        class_ids = self._get_selected_model_class_ids()
        if dataset is None or class_ids is None:
            return True
        return not set(np.flatnonzero(dataset.get_class_counts()).tolist()) <= set(class_ids)

    def set_enabled(self, is_enabled: bool) -> None:
        self._settings.is_learning_enabled = is_enabled
        self._has_failed = False
        if not is_enabled:
            self._connection.stop_process()
        elif not self._tracker.is_tracking and self._session.dataset and self.is_needed():
            self._start_learning()
        self.changed.emit()

    def set_dinov2_enabled(self, is_enabled: bool) -> None:
        self._settings.learns_with_dinov2 = is_enabled
        self._has_failed = False
        self.restart_learning()
        self.changed.emit()

    def set_training_running(self, is_running: bool) -> None:
        """Pause learning during a training run, whose time budget assumes that it has the processor."""
        if is_running != self._is_training_running:
            self._is_training_running = is_running
            self._send_pause_state()

    def restart_learning(self) -> None:
        """Discard the model. If it was learning, learn the finished images again from the base model."""
        was_tracking = self._tracker.is_tracking
        self._connection.stop_process()
        if was_tracking:
            self._start_learning()

    def save_run(self) -> None:
        if self.status and self._session.dataset:
            self._connection.send_request(SaveRequest(self._session.dataset.root))

    def close(self) -> None:
        self._tracker.close()
        self._connection.blockSignals(True)
        self._connection.stop_process()

    def _get_selected_model_class_ids(self) -> list[int] | None:
        """Return the dataset's classes that the user's model detects, or None for the starter or no model."""
        config = self._detection.config
        dataset = self._session.dataset
        if not (config and dataset) or (
            config.source == DetectorConfig.source and not config.stored_detector
        ):
            return None
        if (info := self._detection.info) is None:
            return dataset.active_class_ids
        class_ids: list[int] = map_model_classes(dataset, info.classes)[1].tolist()
        return class_ids

    def _start_learning(self) -> None:
        self._tracker.start_tracking()
        self._send_pause_state()

    def _send_pause_state(self) -> None:
        if self._tracker.is_tracking:
            self._connection.send_request(PauseRequest(self._is_training_running or not self.is_needed()))
            self._schedule_image_list()
            self.changed.emit()

    def _send_samples(self) -> None:
        tracker = self._tracker
        samples = tuple(tracker.samples.values())
        self._connection.send_request(SampleList(tracker.classes, samples, dict(self._baselines)))
        self._send_pause_state()

    def _schedule_image_list(self) -> None:
        if self._tracker.is_tracking:
            self._image_list_timer.schedule()

    def _send_image_list(self) -> None:
        dataset = self._session.dataset
        navigator = self._navigator
        if not (self._tracker.is_tracking and dataset and navigator.current_image_id):
            return
        next_ids = navigator.image_ids[
            navigator.current_index + 1 : navigator.current_index + 1 + _LOOKAHEAD_IMAGE_COUNT
        ]
        image_ids = [navigator.current_image_id, *next_ids] if self.is_learning else []
        paths = tuple(map(dataset.get_image_path, image_ids))
        if paths != self._paths:
            self._paths = paths
            self._proposals = {path: self._proposals[path] for path in paths if path in self._proposals}
            self._connection.send_request(ImageList(paths))

    def _get_displayed_path(self) -> Path | None:
        dataset = self._session.dataset
        image_id = self._display.image_id
        return dataset.get_image_path(image_id) if dataset and image_id else None

    def _merge_proposals(self, detections: Boxes) -> Boxes:
        """Combine the current model's `detections` with the proposals. All have the scene's class ids."""
        dataset = self._session.dataset
        image_id = self._display.image_id
        if not (self._tracker.is_tracking and dataset and image_id):
            return self._similar.merge_proposals(detections)
        selected_model_class_ids = self._get_selected_model_class_ids()
        is_foreign = detections.class_ids >= len(dataset.classes)
        self._baselines.pop(image_id, None)
        if selected_model_class_ids is None:
            self._baselines[image_id] = detections[~is_foreign]
            self._baselines = dict(list(self._baselines.items())[-_MAX_BASELINE_COUNT:])
        proposal_set = self._proposals.get(dataset.get_image_path(image_id))
        if proposal_set and self._was_beneficial and self.is_needed():
            learned = proposal_set.get_boxes(dataset, self._detection.score_threshold)
            if selected_model_class_ids is None:
                detections = detections[is_foreign]
            else:
                learned = learned[~np.isin(learned.class_ids, selected_model_class_ids)]
            detections = Boxes.concatenate([detections, learned])
        return self._similar.merge_proposals(detections)

    def _record_unfinished_image(self) -> None:
        if image_id := self._display.image_id:
            if self._similar.has_open_proposals:
                self._tracker.unfinished_ids.add(image_id)
            elif image_id == self._edited_image_id:
                self._tracker.unfinished_ids.discard(image_id)

    def _is_image_in_use(self) -> bool:
        """Return whether the user is working on the displayed proposals, which must then stay as they are."""
        is_edited = self._edited_image_id == self._display.image_id
        has_proposals = self._was_beneficial and self._get_displayed_path() in self._proposals
        scene = self._overlay.scene
        return (is_edited and has_proposals) or bool(len(scene.get_predictions(self._overlay.selected_ids)))

    def _on_event(self, event: Event) -> None:
        match event:
            case StatusEvent():
                self.status = event
                self.changed.emit()
            case ProposalsEvent() if event.path in self._paths:
                is_displayed = event.path == self._get_displayed_path()
                if is_displayed and self._is_image_in_use():
                    return
                self._proposals[event.path] = ProposalSet.from_boxes(event.boxes, event.classes)
                if is_displayed:
                    self._was_beneficial = self.is_proposing
                    self._overlay.rebuild_scene()
            case SaveResult(path=None):
                self._notifications.show_error(event.error_message, topic=_TOPIC)
            case SaveResult():
                self.run_saved.emit(event.path)

    def _on_edited(self, change: ChangeEvent) -> None:
        dataset = self._session.dataset
        image_id = self._navigator.current_image_id
        if not (dataset and image_id) or change.images != (image_id,) or change.layout_changed:
            return
        self._edited_image_id = image_id
        self._record_unfinished_image()
        can_start = self.is_enabled and not (self._tracker.is_tracking or self._has_failed)
        if can_start and is_in_training_split(dataset, image_id) and self.is_needed():
            self._start_learning()

    def _on_current_image_changed(self) -> None:
        self._edited_image_id = None
        self._was_beneficial = self.is_proposing
        self._schedule_image_list()

    def _on_dataset_opened(self) -> None:
        self._has_failed = False
        self._connection.stop_process()

    def _on_failed(self, cause: str) -> None:
        self._has_failed = True
        self._notifications.show_error(f"Learning stopped: {cause}. Your labels are safe.", topic=_TOPIC)

    def _reset_state(self) -> None:
        self._tracker.stop_tracking()
        self.status = None
        self._proposals = {}
        self._paths = ()
        self._baselines = {}
        self._was_beneficial = False
        self._overlay.rebuild_scene()
        self.changed.emit()
