"""Schedules the learning process's work in short tasks, between which it answers requests."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path

import cv2

from app.workers.learning.messages import (
    Event,
    ImageList,
    PauseRequest,
    ProposalsEvent,
    Request,
    SampleList,
    SaveRequest,
    SaveResult,
    SimilarRequest,
    SimilarResult,
    StatusEvent,
)
from model.boxes import Boxes
from model.errors import BoxwrightError, FileError
from model.images import PREVIEW_LONG_SIDE, read_image
from model.inference.config import DetectorConfig
from model.inference.loading import load_model
from model.online_learning.checkpoint import save_run
from model.online_learning.learner import OnlineLearner
from model.online_learning.similar import SimilarObjectFinder
from model.training.base_model import load_light_base
from model.training.device import configure_malloc
from model.training.thread_governor import ThreadGovernor


class LearningServer:
    """Proposes for the displayed image first, then trains, and then proposes for the next images."""

    def __init__(self, base_source: str, send_event: Callable[[Event], object]) -> None:
        configure_malloc()
        cv2.setNumThreads(1)
        self._thread_governor = ThreadGovernor()
        self._send_event = send_event
        self._learner = OnlineLearner(load_model(DetectorConfig(base_source), for_training=True))
        self._finder = SimilarObjectFinder(load_light_base(DetectorConfig()))
        self._next_samples: SampleList | None = None
        self._update: Iterator[None] | None = None
        self._is_paused = False
        self._paths: tuple[Path, ...] = ()
        self._proposed_paths: set[Path] = set()
        """Those for which the window has the latest update's proposals."""

    def handle_request(self, request: Request) -> None:
        match request:
            case SampleList():
                self._next_samples = request
            case ImageList():
                self._paths = request.paths
                self._proposed_paths &= set(request.paths)
            case PauseRequest():
                self._is_paused = request.is_paused
            case SimilarRequest():
                self._send_event(self._find_similar(request))
            case SaveRequest():
                self._send_event(self._save_run(request.root))

    def run_next_task(self) -> bool:
        """Do one short unit of work. Return False if there is none."""
        self._thread_governor.update_thread_count()
        learner = self._learner
        stale_paths = [
            path for path in self._paths if learner.update_count and path not in self._proposed_paths
        ]
        if stale_paths and stale_paths[0] == self._paths[0]:
            self._send_proposals(stale_paths[0])
        elif self._update and not self._is_paused:
            self._advance_update(self._update)
        elif self._next_samples and not self._update:
            samples = self._next_samples
            self._next_samples = None
            learner.set_samples(samples.classes, samples.samples, samples.baselines)
        elif learner.needs_update and not (self._update or self._is_paused):
            self._update = learner.iter_update()
        elif stale_paths:
            self._send_proposals(stale_paths[0])
        else:
            return False
        return True

    def _advance_update(self, update: Iterator[None]) -> None:
        try:
            next(update)
        except StopIteration:
            self._update = None
            self._proposed_paths.clear()
            learner = self._learner
            self._send_event(StatusEvent(learner.tracker.savings, len(learner.samples), learner.update_count))

    def _send_proposals(self, path: Path) -> None:
        self._proposed_paths.add(path)
        learner = self._learner
        # The window reports unreadable images.
        with suppress(FileError):
            boxes = learner.propose_boxes(path)
            self._send_event(ProposalsEvent(path, learner.classes, boxes, learner.update_count))

    def _find_similar(self, request: SimilarRequest) -> SimilarResult:
        try:
            image = read_image(request.path, PREVIEW_LONG_SIDE)
            return SimilarResult(request.request_id, self._finder.find_similar(image, request.examples))
        except FileError as error:
            return SimilarResult(request.request_id, Boxes.from_arrays(), str(error))

    def _save_run(self, root: Path) -> SaveResult:
        try:
            return SaveResult(save_run(self._learner, root))
        except BoxwrightError as error:
            return SaveResult(None, str(error))
