"""The model files that the model and comparison lists offer."""

from pathlib import Path

from PySide6.QtCore import QObject, Signal

from app.settings import Settings
from app.state.dataset.session import DatasetSession
from app.state.jobs import JobManager, JobSlot
from model.errors import ProgressCallback
lazy from model.training.run_history import list_runs


class ModelList(QObject):
    """Lists the open dataset's training runs in the background."""

    changed = Signal()
    """The runs changed. `DetectionController.model_changed` announces changes to the recent models."""

    def __init__(self, settings: Settings, session: DatasetSession, jobs: JobManager) -> None:
        super().__init__()
        self._settings = settings
        self._session = session
        self._run_sources: list[str] = []
        self._list_slot = JobSlot(jobs)
        session.opened.connect(self._on_dataset_opened)
        # Not on `opened`, where importing the training modules would delay the first image.
        session.indexed.connect(self.reload_runs)

    @property
    def sources(self) -> list[str]:
        """The paths of the dataset's runs, newest first, and then of the recently used model files."""
        return list(dict.fromkeys([*self._run_sources, *self._settings.recent_models]))

    def reload_runs(self) -> None:
        if dataset := self._session.dataset:
            self._list_slot.start_job(
                "Listing runs", lambda progress: _list_run_sources(dataset.root, progress), self._set_runs
            )

    def _on_dataset_opened(self) -> None:
        self._list_slot.discard_job()
        self._set_runs([])

    def _set_runs(self, run_sources: list[str]) -> None:
        if run_sources != self._run_sources:
            self._run_sources = run_sources
            self.changed.emit()


def _list_run_sources(root: Path, progress: ProgressCallback) -> list[str]:
    return [str(run.path) for run in list_runs(root, progress) if run.record]
