"""Prompts the user to train once enough images have been labeled since the last run."""

from collections.abc import Callable
from dataclasses import dataclass

from PySide6.QtCore import QObject, QTimer

from app.state.dataset.navigator import ImageNavigator
from app.state.dataset.session import DatasetSession
from app.state.learning.controller import LearningController
from app.state.notifications import Notifications
from app.workers.latest_request import LatestRequestWorker
from model.data.dataset import Dataset
from model.data.editing.editor import ChangeEvent
from model.review.retraining import is_training_example, needs_labeling, suggest_training_seconds
lazy from app.state.training.controller import TrainingController
lazy from model.training.run_history import list_runs

_TOPIC = "retraining"
_EDIT_DELAY_MILLISECONDS = 700
_IMAGES_PER_DELAY_MILLISECOND = 10
"""Lengthens the delay for a large dataset, where counting after every edit would keep a core busy."""


@dataclass(frozen=True, eq=False)
class _CountRequest:
    """Never equal to another request, so that an edit during a count queues a new one."""

    dataset: Dataset


class RetrainingPrompt(QObject):
    """Counts training examples after edits. `get_training` is called only when a prompt is due."""

    def __init__(
        self,
        session: DatasetSession,
        navigator: ImageNavigator,
        notifications: Notifications,
        learning: LearningController,
        get_training: Callable[[], TrainingController],
    ) -> None:
        super().__init__()
        self._session = session
        self._navigator = navigator
        self._notifications = notifications
        self._learning = learning
        self._get_training = get_training
        self._image_needed_labels = False
        """The state of the current image when it was loaded."""
        self._is_labeling = False
        """A user who only browses or corrects labels is not prompted."""
        self._example_count_at_last_prompt = 0
        self._worker = LatestRequestWorker("retraining", _count_examples, self._on_counted, niceness=10)
        self._count_timer = QTimer(self, singleShot=True)
        self._count_timer.timeout.connect(self._request_count)
        session.opened.connect(self._on_dataset_opened)
        navigator.image_loaded.connect(self._on_image_loaded)
        session.indexed.connect(self._request_count)
        session.edited.connect(self._on_edited)
        learning.changed.connect(self._on_learning_changed)

    def dismiss(self) -> None:
        self._notifications.clear_topic(_TOPIC)

    def close(self) -> None:
        self._count_timer.stop()
        self._worker.close()

    def _on_dataset_opened(self) -> None:
        self._is_labeling = False
        self._example_count_at_last_prompt = 0
        self.dismiss()

    def _on_learning_changed(self) -> None:
        if self._learning.is_proposing:
            self.dismiss()

    def _on_image_loaded(self) -> None:
        dataset = self._session.dataset
        image_id = self._navigator.current_image_id
        self._image_needed_labels = bool(dataset and image_id and needs_labeling(dataset, image_id))

    def _on_edited(self, change: ChangeEvent) -> None:
        self._is_labeling |= self._image_needed_labels and change.images == (
            self._navigator.current_image_id,
        )
        if self._session.dataset and self._is_labeling and not self._count_timer.isActive():
            delay_ms = len(self._session.dataset.images) // _IMAGES_PER_DELAY_MILLISECOND
            self._count_timer.start(max(_EDIT_DELAY_MILLISECONDS, delay_ms))

    def _request_count(self) -> None:
        session = self._session
        if session.dataset and self._is_labeling and session.is_indexed and session.is_idle:
            self._worker.replace_requests([_CountRequest(session.dataset)])

    def _on_counted(self, request: _CountRequest, counts: tuple[int, int] | Exception) -> None:
        if request.dataset is not self._session.dataset or isinstance(counts, Exception):
            return
        example_count, last_run_count = counts
        if example_count < self._example_count_at_last_prompt and _TOPIC in self._notifications.by_topic:
            self._example_count_at_last_prompt = 0
            self.dismiss()
        seconds = suggest_training_seconds(
            example_count, max(self._example_count_at_last_prompt, last_run_count)
        )
        # A short run would do no better than the online learner, whose proposals its model would replace.
        if seconds and not self._learning.is_proposing and not (training := self._get_training()).is_running:
            self._example_count_at_last_prompt = example_count
            self._notifications.show_prompt(
                f"You have labeled {example_count:,} images or more. Train on them, for better predictions.",
                (
                    f"Train for {seconds} s",
                    lambda: training.start_training(training.create_options_factory(seconds)),
                ),
                topic=_TOPIC,
            )


def _count_examples(request: _CountRequest) -> tuple[int, int]:
    """Return the number of training examples now, and at the last run."""
    dataset = request.dataset
    example_count = sum(is_training_example(dataset, image_id) for image_id in dataset.images)
    record = next((run.record for run in list_runs(dataset.root) if run.record), None)
    if record is None:
        return example_count, 0
    # Without a validation split, the run held out some of the examples.
    holdout_count = 0 if "val" in dataset.splits else record.validation_image_count
    return example_count, record.training_image_count + holdout_count
