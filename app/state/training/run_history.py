"""The open dataset's past training runs, and switching between their models."""

from dataclasses import dataclass, replace
from pathlib import Path

from PySide6.QtCore import QObject, Signal

from app.state.dataset.session import DatasetSession
from app.state.detection.controller import DetectionController
from app.state.jobs import JobManager, JobSlot
from model.inference.catalog import CATALOG
from model.inference.config import DetectorConfig
from model.training.run_history import TrainingRun, delete_run, list_runs, rename_run


@dataclass(frozen=True)
class PreviousModel:
    """The model and threshold that a run's model replaced."""

    config: DetectorConfig | None
    score_threshold: float


def get_model_name(config: DetectorConfig | None) -> str:
    """Return the catalog title or the file stem of a model."""
    if config is None:
        return "no model"
    entry = CATALOG.get(config.source)
    return entry.title if entry else Path(config.source).stem


def is_model_path(config: DetectorConfig | None, path: Path) -> bool:
    """Return whether `config` loads the file at the absolute `path`."""
    return config is not None and Path(config.source).absolute() == path


class RunHistoryController(QObject):
    """Lists, loads, renames and deletes runs."""

    changed = Signal()
    run_moved = Signal(object, object)
    """A run's old path, and its new path or None if it was deleted."""
    comparison_requested = Signal(object)
    """The `DetectorConfig` to evaluate against the current model."""

    def __init__(self, session: DatasetSession, detection: DetectionController, jobs: JobManager) -> None:
        super().__init__()
        self.runs: list[TrainingRun] = []
        """Newest first."""
        self.previous_model: PreviousModel | None = None
        self._session = session
        self._detection = detection
        self._jobs = jobs
        self._list_slot = JobSlot(jobs)
        session.opened.connect(self._on_dataset_opened)
        self.refresh()

    def refresh(self) -> None:
        """Reload `runs` in the background."""
        if dataset := self._session.dataset:
            self._list_slot.start_job(
                "Listing runs", lambda progress: list_runs(dataset.root, progress), self._set_runs
            )

    def is_current_model(self, path: Path) -> bool:
        return is_model_path(self._detection.config, path)

    def is_online_run(self, config: DetectorConfig) -> bool:
        """Return whether `config` loads a run saved by online learning, which holds out no image."""
        return any(
            run.record and not run.record.validation_image_count and is_model_path(config, run.path)
            for run in self.runs
        )

    def get_detector_config(self, source: str) -> DetectorConfig:
        """Return the configuration for `source`, with its own input size and the current device."""
        return (self._detection.config or DetectorConfig()).with_source(source)

    def load_run_model(self, path: Path, score_threshold: float) -> None:
        """Detect with the model at `path`, and remember the current one for `restore_previous_model`."""
        if not self.is_current_model(path):
            self.previous_model = PreviousModel(self._detection.config, self._detection.score_threshold)
        self._detection.switch_model(str(path))
        self._detection.set_score_threshold(round(score_threshold, 2))

    def restore_previous_model(self) -> None:
        if previous := self.previous_model:
            self.previous_model = None
            self._detection.load_model(previous.config)
            self._detection.set_score_threshold(previous.score_threshold)

    def get_comparison_model(self, path: Path) -> DetectorConfig | None:
        """Return the model to compare with the current one for the run at `path`.

        That is the run's model or, if it is the current one, the previous model or the newest other run.
        """
        if self._detection.config is None:
            return None
        if not self.is_current_model(path):
            return self.get_detector_config(str(path))
        previous_config = self.previous_model.config if self.previous_model else None
        if previous_config and not is_model_path(previous_config, path):
            return previous_config
        other_runs = (run for run in self.runs if run.record and run.path != path)
        return next((self.get_detector_config(str(run.path)) for run in other_runs), None)

    def request_comparison(self, path: Path) -> None:
        if config := self.get_comparison_model(path):
            self.comparison_requested.emit(config)

    def rename_run(self, path: Path, name: str) -> None:
        self._jobs.start_job(
            "Renaming", lambda _: rename_run(path, name), lambda new_path: self._on_run_moved(path, new_path)
        )

    def delete_run(self, path: Path) -> None:
        self._jobs.start_job("Deleting", lambda _: delete_run(path), lambda _: self._on_run_moved(path, None))

    def _set_runs(self, runs: list[TrainingRun]) -> None:
        self.runs = runs
        self.changed.emit()

    def _on_dataset_opened(self) -> None:
        self._set_runs([])
        self.refresh()

    def _on_run_moved(self, old_path: Path, new_path: Path | None) -> None:
        """Update or remove every reference to `old_path`."""
        detection = self._detection
        previous = self.previous_model
        if previous and previous.config and is_model_path(previous.config, old_path):
            moved_config = replace(previous.config, source=str(new_path))
            self.previous_model = replace(previous, config=moved_config) if new_path else None
        self.run_moved.emit(old_path, new_path)
        if detection.config and self.is_current_model(old_path):
            if new_path:
                detection.load_model(replace(detection.config, source=str(new_path)))
            elif self.previous_model:
                self.restore_previous_model()
            else:
                detection.load_model(None)
        detection.replace_saved_path(old_path, new_path)
        self.refresh()
