"""The composition root: creates the controllers and connects them. No other module here imports it."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path

from PySide6.QtCore import QObject, QTimer, Signal

from app.samples import get_samples_directory
from app.settings import Settings, prepend_recent
from app.state.dataset.image_selection import ImageSelection
from app.state.dataset.navigator import ImageNavigator
from app.state.dataset.session import DatasetSession
from app.state.dataset_memory import DatasetMemory
from app.state.detection.controller import DetectionController
from app.state.detection.tiling_advisor import TilingAdvisor
from app.state.display.box_locator import BoxLocator
from app.state.display.editing import EditingController
from app.state.display.label_priors import LabelPriorsController
from app.state.display.overlay import OverlayController
from app.state.display.playback import PlaybackController
from app.state.display.propagation import BoxPropagationController
from app.state.display.source import DisplaySource
from app.state.jobs import JobManager
from app.state.learning.connection import LearningConnection
from app.state.learning.controller import LearningController
from app.state.learning.find_similar import FindSimilarController
from app.state.model_list import ModelList
from app.state.notifications import Notifications
from app.state.review.active_learning import ActiveLearningController
from app.state.training.retraining_prompt import RetrainingPrompt
from model.inference.registry import is_model_file
from model.video.containers import is_video
from model.video.stream_urls import is_stream_url
lazy from app.state.evaluation import EvaluationController
lazy from app.state.prediction_file import PredictionRequest
lazy from app.state.review.audit import AuditController
lazy from app.state.review.class_crops import ClassCropsController
lazy from app.state.training.controller import TrainingController
lazy from model.data.discovery.unsupported import is_results_file

_PREDICTIONS_SUFFIXES = (".jsonl", ".ndjson")


class Workspace(QObject):
    """All of the window's state. Panels and commands receive this object.

    `training`, `evaluation`, `audit` and `class_crops` are created on first use, which keeps their imports
    out of the launch time.
    """

    closing = Signal()
    """Owners of threads and processes must stop them now."""
    box_revealed = Signal()
    """A box was selected outside the canvas, which should scroll to it and take the keyboard focus."""
    comparison_requested = Signal(object)
    """The `DetectorConfig` to evaluate against the current model."""
    archive_requested = Signal(object)
    """The `Path` of a zip file that the user asked to open."""
    predictions_requested = Signal(object)
    """The `Path` or `PredictionRequest` of a predictions file that the user asked to open."""
    predictions_dialog_requested = Signal()

    def __init__(self, settings: Settings) -> None:
        super().__init__()
        self.settings = settings
        self.notifications = Notifications()
        self.jobs = JobManager(self.notifications)
        self.session = DatasetSession(self.jobs, self.notifications)
        # Connected first, so that it does not remove the notifications about the new dataset.
        self.session.opened.connect(self.notifications.clear_dataset_topics)
        self.navigator = ImageNavigator(self.session, self.jobs)
        self.image_selection = ImageSelection(self.navigator)
        self.playback = PlaybackController()
        self.detection = DetectionController(settings, self.jobs, self.notifications)
        self.display = DisplaySource(self.session, self.navigator, self.playback, self.detection, self.jobs)
        # Slots run in connection order, and the overlay queries this controller for each new image.
        self.propagation = BoxPropagationController(settings, self.session, self.display, self.notifications)
        self.overlay = OverlayController(self.session, self.display, self.detection, self.propagation)
        self.label_priors = LabelPriorsController(self.session, self.jobs)
        self.label_priors.stacked_classes_changed.connect(self.overlay.set_stacked_classes)
        self.editing = EditingController(
            self.session, self.navigator, self.display, self.overlay, self.notifications
        )
        learning_connection = LearningConnection(settings)
        self.find_similar = FindSimilarController(
            learning_connection,
            session=self.session,
            display=self.display,
            detection=self.detection,
            overlay=self.overlay,
            editing=self.editing,
            jobs=self.jobs,
            notifications=self.notifications,
        )
        self.learning = LearningController(
            settings,
            learning_connection,
            session=self.session,
            navigator=self.navigator,
            display=self.display,
            detection=self.detection,
            overlay=self.overlay,
            similar=self.find_similar,
            notifications=self.notifications,
        )
        self.active_learning = ActiveLearningController(
            self.session, self.navigator, self.playback, self.detection, self.jobs, self.notifications
        )
        self.retraining_prompt = RetrainingPrompt(
            self.session,
            self.navigator,
            self.notifications,
            self.learning,
            get_training=lambda: self.training,
        )
        self.tiling_advisor = TilingAdvisor(self.session, self.detection, self.jobs, self.notifications)
        self.model_list = ModelList(settings, self.session, self.jobs)
        # Created last: it moves to a dataset's saved image, after the others have handled `opened`.
        self.dataset_memory = DatasetMemory(
            settings, self.session, self.navigator, self.detection, self.notifications
        )
        self._box_locator = BoxLocator(self.navigator, self.display, self.overlay)
        self._box_locator.box_revealed.connect(self.box_revealed)

    @cached_property
    def training(self) -> TrainingController:
        controller = TrainingController(self.session, self.detection, self.jobs, self.notifications)
        controller.started.connect(self.retraining_prompt.dismiss)
        controller.changed.connect(lambda: self.learning.set_training_running(controller.is_running))
        controller.history.changed.connect(self.model_list.reload_runs)
        controller.history.comparison_requested.connect(self.comparison_requested)
        self.closing.connect(controller.close)
        return controller

    @cached_property
    def evaluation(self) -> EvaluationController:
        controller = EvaluationController(
            self.session, self.display, self.detection, self.jobs, self.notifications
        )
        self.closing.connect(controller.close)
        return controller

    @cached_property
    def audit(self) -> AuditController:
        controller = AuditController(
            self.session, self.display, self.detection, self._box_locator, self.jobs, self.notifications
        )
        self.closing.connect(controller.close)
        return controller

    @cached_property
    def class_crops(self) -> ClassCropsController:
        return ClassCropsController(self.session, self.jobs, self.notifications)

    @property
    def is_sample_dataset_open(self) -> bool:
        return self.session.dataset is not None and self.session.dataset.root == get_samples_directory()

    def open_location(self, location: str) -> None:
        """Open a stream URL, or the path of an image, directory, dataset file, zip, video or model."""
        if is_stream_url(location):
            self.playback.open_stream(location)
            return
        path = Path(location).absolute()
        if path.suffix.lower() == ".zip" and not path.is_dir():
            # Queued, because a path on the command line is opened before the window exists.
            QTimer.singleShot(0, self, lambda: self.archive_requested.emit(path))
        elif _is_predictions_file(path):
            QTimer.singleShot(0, self, lambda: self.predictions_requested.emit(path))
        elif path.is_dir() or not (is_video(path.name) or is_model_file(path.name)):
            self.open_dataset(path)
        elif is_video(path.name):
            self.playback.open_file(path)
            self._add_recent_path(path)
        else:
            self.detection.switch_model(str(path))

    def open_dataset(
        self, path: Path, keep_video: bool = False, on_success: Callable[[], object] | None = None
    ) -> None:
        """Open the dataset at `path` in the background, then close the video unless `keep_video`."""

        def on_opened() -> None:
            self._add_recent_path(path)
            if not keep_video:
                self.playback.close()
            if on_success:
                on_success()

        self.dataset_memory.keeps_model_on_open = keep_video
        self.session.open_dataset(path, on_opened)

    def open_predictions(self, request: PredictionRequest) -> None:
        """Show stored predictions in place of a model's."""
        self.predictions_requested.emit(request)

    def step_by(self, offset: int) -> None:
        """Move by `offset` video frames or images, whichever the canvas displays."""
        (self.playback if self.display.is_video else self.navigator).step_by(offset)

    def reveal_box(self, image_id: str, box_id: int | None = None) -> None:
        """Go to `image_id`, and select `box_id` once the image is displayed."""
        self._box_locator.reveal_box(image_id, box_id)

    def reveal_selection(self) -> None:
        """Ask the canvas to scroll to the selected boxes and take the keyboard focus."""
        self.box_revealed.emit()

    def close(self) -> None:
        """Stop all background work, and flush pending edits."""
        self.closing.emit()
        for controller in (
            self.dataset_memory,
            self.jobs,
            self.active_learning,
            self.retraining_prompt,
            self.learning,
            self.playback,
            self.navigator,
            self.propagation,
            self.detection,
            self.session,
        ):
            controller.close()

    def _add_recent_path(self, path: Path) -> None:
        self.settings.recent_paths = prepend_recent(str(path), self.settings.recent_paths)


def _is_predictions_file(path: Path) -> bool:
    suffix = path.suffix.lower()
    return path.is_file() and (
        suffix in _PREDICTIONS_SUFFIXES or (suffix == ".json" and is_results_file(path))
    )
