"""Native file dialogs, and the commands that open the selected path."""

from dataclasses import replace
from pathlib import Path

from PySide6.QtWidgets import QFileDialog, QWidget

from app.samples import get_samples_directory
from app.state.workspace import Workspace
from model.images import IMAGE_SUFFIXES
from model.inference.registry import get_model_name_patterns
from model.video import VIDEO_SUFFIXES

_DATASET_SUFFIXES = (".yaml", ".yml", ".data", ".json", ".zip")


class FileDialogs:
    """Shows modal file dialogs over `parent`. Each `ask_*` method returns None if the user cancels."""

    def __init__(self, workspace: Workspace, parent: QWidget) -> None:
        self._workspace = workspace
        self._parent = parent
        self._save_directory = Path.home()

    def open_file(self) -> None:
        patterns = " ".join(f"*{suffix}" for suffix in (*IMAGE_SUFFIXES, *VIDEO_SUFFIXES, *_DATASET_SUFFIXES))
        if path := self.ask_open_path("Open", f"Images, videos and datasets ({patterns})"):
            self._workspace.open_location(str(path))

    def open_directory(self) -> None:
        if directory := self.ask_directory("Open a folder"):
            self._workspace.open_location(str(directory))

    def open_model(self) -> None:
        if path := self.ask_model_path():
            self._workspace.detection.switch_model(str(path))

    def select_cfg(self) -> None:
        """Ask for the Darknet cfg of the model that failed to load, and load it again."""
        detection = self._workspace.detection
        if detection.failed_config is None:
            return
        if path := self.ask_open_path("Choose the model's cfg", "Darknet cfg (*.cfg)"):
            detection.load_model(replace(detection.failed_config, cfg_path=path))

    def ask_open_path(self, title: str, name_filter: str) -> Path | None:
        path, _ = QFileDialog.getOpenFileName(
            self._parent, title, self._get_initial_directory(), f"{name_filter};;All files (*)"
        )
        return Path(path) if path else None

    def ask_save_path(self, title: str, default_name: str, name_filter: str) -> Path | None:
        """Ask for an output file. If exactly that path exists, the user has confirmed overwriting it."""
        default_path = str(self._save_directory / default_name)
        path, _ = QFileDialog.getSaveFileName(self._parent, title, default_path, name_filter)
        if not path:
            return None
        self._save_directory = Path(path).parent
        return Path(path)

    def ask_model_path(self) -> Path | None:
        return self.ask_open_path("Open a model", f"Models ({' '.join(get_model_name_patterns())})")

    def ask_directory(self, title: str) -> Path | None:
        directory = QFileDialog.getExistingDirectory(self._parent, title, self._get_initial_directory())
        return Path(directory) if directory else None

    def _get_initial_directory(self) -> str:
        """Return the parent of the most recently opened path other than the samples."""
        for path in map(Path, self._workspace.settings.recent_paths):
            if path != get_samples_directory():
                return str(path.parent)
        return str(Path.home())
