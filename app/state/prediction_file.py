"""Loads a predictions file for the open dataset, asking the user whatever the file leaves ambiguous."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject

from app.state.dataset.session import DatasetSession
from app.state.jobs import JobManager, JobSlot
from app.state.notifications import NotificationAction, Notifications
from model.errors import ProgressCallback
from model.inference.config import DetectorConfig
lazy from model.evaluation.prediction_files.reading import PredictionFile
lazy from model.evaluation.prediction_files.records import AmbiguousSplitError, CategoryIdError
lazy from model.evaluation.prediction_files.yolo import load_class_names
lazy from model.evaluation.stored_detector import StoredDetector

PREDICTION_NAME_FILTER = "COCO results, detection lines or one YOLO text file (*.json *.jsonl *.ndjson *.txt)"
_CLASS_LIST_NAME_FILTER = "Class names (*.txt *.names *.yaml *.yml)"
_TOPIC = "predictions"
_NUMBERING_TITLES = {
    "from-0": "Ids start at 0",
    "from-1": "Ids start at 1",
    "coco": "Ids are COCO's",
    "dataset": "Ids are the dataset's",
}


@dataclass(frozen=True)
class PredictionRequest:
    """A predictions file or directory, with the answers that resolve its ambiguities."""

    path: Path
    names_path: Path | None = None
    numbering: str | None = None
    split: str | None = None


class PredictionFileLoader(QObject):
    """Reads one file at a time in the background, and passes its `DetectorConfig` to `on_loaded`."""

    def __init__(
        self,
        session: DatasetSession,
        jobs: JobManager,
        notifications: Notifications,
        *,
        ask_open_path: Callable[[str, str], Path | None],
        on_loaded: Callable[[DetectorConfig], object],
        parent: QObject,
    ) -> None:
        super().__init__(parent)
        self._session = session
        self._notifications = notifications
        self._ask_open_path = ask_open_path
        self._on_loaded = on_loaded
        self._slot = JobSlot(jobs)
        self._pending_request: PredictionRequest | None = None
        self._loaded_request: PredictionRequest | None = None
        session.opened.connect(self._slot.discard_job)
        session.indexed.connect(self._load_pending_request)

    def select_file(self) -> None:
        if path := self._ask_open_path("Open predictions", PREDICTION_NAME_FILTER):
            self.load_file(PredictionRequest(path))

    def load_file(self, request: PredictionRequest) -> None:
        """Start reading `request`, once the dataset is indexed."""
        session = self._session
        self._notifications.clear_topic(_TOPIC)
        self._pending_request = request
        if session.is_opening:
            return
        if session.dataset is None:
            self._notifications.show_prompt(
                f"Open the dataset that {request.path.name} covers.", topic=_TOPIC
            )
        elif session.is_indexed:
            self._load_pending_request()

    def reload_file(self) -> None:
        """Match the last loaded file to the dataset's images again, after images were moved or added."""
        if self._loaded_request:
            self.load_file(replace(self._loaded_request, split=None))

    def _load_pending_request(self) -> None:
        request = self._pending_request
        dataset = self._session.dataset
        if request is None or dataset is None or self._session.is_opening:
            return
        self._pending_request = None

        def read_file(progress: ProgressCallback) -> StoredDetector:
            class_names = load_class_names(request.names_path) if request.names_path else None
            prediction_file = PredictionFile(request.path, class_names, request.numbering)
            return StoredDetector(
                prediction_file.load_predictions(dataset, request.split, progress), dataset.root
            )

        def on_success(detector: StoredDetector) -> None:
            self._loaded_request = request
            if warning := detector.predictions.unmatched_image_warning:
                self._notifications.show_info(warning, topic=_TOPIC)
            path = request.path.absolute()
            # One YOLO text file selects its whole directory.
            self._on_loaded(detector.create_config(path if path.name == detector.info.name else path.parent))

        self._slot.start_job("Reading predictions", read_file, on_success, partial(self._show_error, request))

    def _show_error(self, request: PredictionRequest, error: Exception) -> None:
        actions: list[NotificationAction] = []
        if isinstance(error, CategoryIdError):
            actions += [
                (_NUMBERING_TITLES[numbering], partial(self.load_file, replace(request, numbering=numbering)))
                for numbering in error.numberings
            ]
            actions.append(("Select class names…", partial(self._select_class_names, request)))
        elif isinstance(error, AmbiguousSplitError) and self._session.dataset:
            actions += [
                (f"Use the {split} split", partial(self.load_file, replace(request, split=split)))
                for split in self._session.dataset.splits
            ]
        self._notifications.show_error(error, *actions, topic=_TOPIC)

    def _select_class_names(self, request: PredictionRequest) -> None:
        if path := self._ask_open_path("Open the detector's class names", _CLASS_LIST_NAME_FILTER):
            self.load_file(replace(request, names_path=path))
