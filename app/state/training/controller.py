"""Starts, monitors and stops a training run in a worker process, and loads the resulting model."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, Signal

from app.state.dataset.session import DatasetSession
from app.state.detection.controller import DetectionController
from app.state.jobs import Job, JobManager
from app.state.notifications import NotificationAction, Notifications, format_error
from app.state.training.outcome_text import format_outcome, format_score_summary
from app.state.training.run_history import RunHistoryController, get_model_name, is_model_path
from app.state.training.run_state import TrainingRunState
from app.state.training.summary_loader import TrainingSummaryLoader
from app.workers.dispatcher import MainThreadDispatcher
from app.workers.training.messages import TrainingFailure
from model.data.storage.base import SIDECAR_DIRECTORY
from model.errors import BoxwrightError, ProgressCallback
from model.inference.catalog import CATALOG, ModelNotDownloadedError
from model.inference.config import DetectorConfig
from model.training.data.snapshot import DatasetSnapshot
from model.training.events import TrainingEvent, TrainingResult
from model.training.options import TrainingOptions, get_resume_path
from model.training.run_history import TrainingLock, acquire_training_lock
from model.worker_process import ExitStatus, WorkerProcess

type OptionsFactory = Callable[[Path], TrainingOptions]
"""Returns a run's options, given the output path reserved for its model."""

_TOPIC = "training"
_PROGRESS_STEPS = 1000


class TrainingController(QObject):
    """Runs at most one training process, which continues if another dataset is opened."""

    started = Signal()
    changed = Signal()
    """`run_state`, or one of its fields, changed."""

    def __init__(
        self,
        session: DatasetSession,
        detection: DetectionController,
        jobs: JobManager,
        notifications: Notifications,
    ) -> None:
        super().__init__()
        self.summary_loader = TrainingSummaryLoader(session, jobs)
        self.history = RunHistoryController(session, detection, jobs)
        self.run_state: TrainingRunState | None = None
        """The current or most recent run."""
        self.create_options_factory: Callable[[float], OptionsFactory] = self._create_default_factory
        """Takes a time budget in seconds. The training panel replaces it to apply its own settings."""
        self._session = session
        self._detection = detection
        self._jobs = jobs
        self._notifications = notifications
        self._dispatcher = MainThreadDispatcher()
        self._is_active = False
        self._job: Job | None = None
        self._process: WorkerProcess | None = None
        self._last_options_factory: OptionsFactory | None = None
        self.history.run_moved.connect(self._on_run_moved)
        session.opened.connect(self._on_dataset_opened)
        session.edited.connect(self._on_edited)

    @property
    def is_running(self) -> bool:
        return self.run_state is not None and not self.run_state.is_finished

    @property
    def is_run_dataset_open(self) -> bool:
        dataset = self._session.dataset
        return bool(self.run_state and dataset and self.run_state.dataset.root == dataset.root)

    @property
    def default_base_model(self) -> DetectorConfig:
        """The current model if it is trainable, or else the dataset's last run, or else the default model."""
        run_models = (DetectorConfig(str(run.path)) for run in self.history.runs if run.record)
        info = self._detection.info
        current_model = None if info and not info.capabilities.can_train else self._detection.config
        base_model = current_model or next(run_models, DetectorConfig())
        # Selecting an image size in the toolbar disables tiling for detection only.
        return replace(base_model, tile_count=None) if base_model.tile_count == 1 else base_model

    def set_active(self, is_active: bool) -> None:
        """Suppress outcome notifications while the training panel, which shows the same, is visible."""
        self._is_active = is_active
        if is_active:
            self._notifications.clear_topic(_TOPIC)

    def start_training(self, options_factory: OptionsFactory) -> None:
        """Snapshot the labels and acquire the training lock in the background, then launch the process."""
        dataset = self._session.dataset
        if dataset is None or self.is_running:
            return
        run = self.run_state = TrainingRunState(dataset, self._detection.config)
        self._last_options_factory = options_factory
        self._notifications.clear_topic(_TOPIC)
        self.started.emit()
        prepared: tuple[DatasetSnapshot, TrainingLock] | None = None

        def prepare_run(progress: ProgressCallback) -> None:
            nonlocal prepared
            snapshot = self.summary_loader.create_snapshot(dataset, progress)
            if snapshot.summary.error_message:
                raise BoxwrightError(snapshot.summary.error_message)
            prepared = (snapshot, acquire_training_lock(dataset.root))

        def on_error(error: Exception) -> None:
            run.error_message = format_error(error)
            run.failed_before_start = True
            self._notify_outcome(run)

        def on_finished() -> None:
            if prepared:
                self._launch_process(run, options_factory, *prepared)
            else:
                self._finish_run(run)

        # Not a JobSlot: a cancelled job may have acquired the lock, which must then be released.
        self._job = self._jobs.start_job(
            "Reading labels",
            prepare_run,
            on_success=lambda _: None,
            on_error=on_error,
            on_finished=on_finished,
        )
        self._job.on_cancel = self.stop_training
        self.changed.emit()

    def resume_training(self, path: Path) -> None:
        device_config = DetectorConfig(device=self.default_base_model.device)
        self.start_training(lambda _: TrainingOptions(path, device_config, resume=True, calibrate_int8=True))

    def stop_training(self) -> None:
        """Stop after a final validation, keeping the best model. A second call kills the process."""
        run = self.run_state
        if run is None or run.is_finished or self._job is None:
            return
        self._job.is_cancelled = True
        if self._process and run.start_event and not run.is_stopping:
            self._process.send_message("stop")
        elif self._process:
            self._process.kill()
        run.is_stopping = True
        self.changed.emit()

    def get_outcome_text(self) -> str:
        """Return how the last run ended, in a sentence or two."""
        run = self.run_state
        assert run is not None
        is_model_loaded = bool(run.checkpoint_path and self.history.is_current_model(run.checkpoint_path))
        return format_outcome(run, is_dataset_open=self.is_run_dataset_open, is_model_loaded=is_model_loaded)

    def get_outcome_actions(self) -> list[NotificationAction]:
        """Return the buttons to offer for the last run, once it has ended."""
        run = self.run_state
        if run is None or not run.is_finished:
            return []
        actions: list[NotificationAction] = []
        path = run.checkpoint_path
        can_continue = self.is_run_dataset_open and not run.failed_before_start
        if can_continue and path and get_resume_path(path).exists():
            actions.append(("Resume", partial(self.resume_training, path)))
        elif can_continue and run.error_message and self._last_options_factory:
            actions.append(("Try again", partial(self.start_training, self._last_options_factory)))
        scores = run.result.after if run.result else run.best_validation and run.best_validation.scores
        if path and scores:
            if not self.history.is_current_model(path):
                text = "Use it" if run.result else "Use the best so far"
                actions.append((text, partial(self.history.load_run_model, path, scores.best_threshold)))
            elif previous := self.history.previous_model:
                text = f"Go back to {get_model_name(previous.config)}"
                actions.append((text, self.history.restore_previous_model))
        return actions

    def close(self) -> None:
        self.summary_loader.close()
        self._dispatcher.close()
        if self._process:
            self._process.kill()

    def _create_default_factory(self, seconds: float) -> OptionsFactory:
        base_model = self.default_base_model
        precision = "fp32" if base_model.precision == "fp32" else "auto"
        return partial(TrainingOptions, base_model=replace(base_model, precision=precision), seconds=seconds)

    def _launch_process(
        self,
        run: TrainingRunState,
        options_factory: OptionsFactory,
        snapshot: DatasetSnapshot,
        lock: TrainingLock,
    ) -> None:
        options = options_factory(lock.output_path)
        entry = None if options.resume else CATALOG.get(options.base_model.source)
        if entry and not entry.is_downloaded:
            run.error_message = f"{entry.title} is not on this computer yet. Download it, then press Train."
            run.failed_before_start = True
            self._detection.report_load_failure(ModelNotDownloadedError(entry))
        if run.failed_before_start or run.is_stopping:
            lock.handle.close()
            self._finish_run(run)
            return
        run.checkpoint_path = options.output_path
        run.class_names = snapshot.classes
        run.time_budget_seconds = None if options.epochs or options.resume else options.seconds
        run.validation_image_count = len(snapshot.validation)
        if SIDECAR_DIRECTORY not in options.output_path.parts:
            run.warnings.append(
                f"The dataset's directory cannot hold runs, so this is in {options.output_path.parent}."
            )
        job = self._job = Job("Training", on_cancel=self.stop_training)

        def on_exit(status: ExitStatus) -> None:
            lock.handle.close()
            self._jobs.remove_job(job)
            self._on_process_exited(run, options, status)

        self._process = WorkerProcess(
            "app.workers.training.process",
            request=(snapshot, options),
            on_message=lambda message: self._dispatcher.dispatch(lambda: self._on_message(run, job, message)),
            on_exit=lambda status: self._dispatcher.dispatch(lambda: on_exit(status)),
            is_low_priority=True,
        )
        self._jobs.add_job(job)
        self.changed.emit()

    def _on_message(
        self, run: TrainingRunState, job: Job, message: TrainingEvent | TrainingResult | TrainingFailure
    ) -> None:
        if isinstance(message, TrainingResult):
            run.result = message
        elif isinstance(message, TrainingFailure):
            run.error_message = message.message
            run.failed_before_start = run.start_event is None
        else:
            run.record_event(message)
            if run.last_step:
                job.completed = round(run.last_step.progress * _PROGRESS_STEPS)
                job.total = _PROGRESS_STEPS
            self.changed.emit()

    def _on_process_exited(self, run: TrainingRunState, options: TrainingOptions, status: ExitStatus) -> None:
        if not (run.result or run.error_message or run.is_stopping):
            run.error_message = TrainingFailure.from_exit_status(status).message
        if run.result and self._should_load_result(run, run.result, options):
            self.history.load_run_model(options.output_path, run.result.after.best_threshold)
        self._finish_run(run)
        self._notify_outcome(run)

    def _should_load_result(
        self, run: TrainingRunState, result: TrainingResult, options: TrainingOptions
    ) -> bool:
        """Replace only the model that the run was measured against, never one selected during the run."""
        current_model = self._detection.config
        if is_model_path(current_model, options.output_path):
            return True
        if not (result.has_improved and self.is_run_dataset_open and current_model == run.initial_model):
            return False
        if current_model and options.resume:
            info = self._detection.info
            return bool(info and run.start_event and run.start_event.base_model_name == info.name)
        return current_model is None or current_model.source == options.base_model.source

    def _finish_run(self, run: TrainingRunState) -> None:
        run.is_finished = True
        self._job = None
        self._process = None
        self.history.refresh()
        self.changed.emit()

    def _notify_outcome(self, run: TrainingRunState) -> None:
        self.changed.emit()
        if self._is_active:
            return
        if run.error_message:
            self._notifications.show_error(run.error_message, *self.get_outcome_actions(), topic=_TOPIC)
        elif run.result:
            text = f"{self.get_outcome_text()}\n{format_score_summary(run.result)}"
            self._notifications.show_prompt(text, *self.get_outcome_actions(), topic=_TOPIC)

    def _replace_run_state(self, run: TrainingRunState | None) -> None:
        self.run_state = run
        self._notifications.clear_topic(_TOPIC)
        self.changed.emit()

    def _on_run_moved(self, old_path: Path, new_path: Path | None) -> None:
        if self.run_state and self.run_state.checkpoint_path == old_path:
            self._replace_run_state(replace(self.run_state, checkpoint_path=new_path) if new_path else None)

    def _on_dataset_opened(self) -> None:
        if self.is_running or self.is_run_dataset_open:
            self.changed.emit()
        else:
            self._replace_run_state(None)

    def _on_edited(self) -> None:
        """Clear an error about the labels, which the edit may have fixed."""
        run = self.run_state
        if run and run.is_finished and run.failed_before_start and run.checkpoint_path is None:
            self._replace_run_state(None)
