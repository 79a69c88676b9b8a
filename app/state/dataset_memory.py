"""Saves each dataset's current image, filter, model and thresholds, and restores them when it opens."""

from dataclasses import asdict, fields, replace
from pathlib import Path

from PySide6.QtCore import QObject, QTimer

from app.samples import get_samples_directory
from app.settings import DatasetSettings, ModelSettings, Settings, get_dataset_settings_path
from app.state.dataset.image_filter import STATE_FILTERS, ImageFilter
from app.state.dataset.navigator import ImageNavigator
from app.state.dataset.session import DatasetSession
from app.state.detection.controller import DetectionController, get_saved_detector_config
from app.state.notifications import Notifications
from model.data.dataset import Dataset
from model.data.storage.base import SIDECAR_DIRECTORY
from model.inference.catalog import CATALOG
from model.inference.config import DetectorConfig

_TOPIC = "dataset model"
_SAVE_INTERVAL_MILLISECONDS = 20_000
"""Bounds what a kill loses. Closing the dataset saves at once."""


class DatasetMemory(QObject):
    """Keeps one dataset's model out of another.

    A dataset that was opened before gets its own model back. A new one keeps a catalog model, and a model
    file that was loaded with no dataset open or named on the command line. Any other file belongs to the
    dataset that it was used in.
    """

    def __init__(
        self,
        settings: Settings,
        session: DatasetSession,
        navigator: ImageNavigator,
        detection: DetectionController,
        notifications: Notifications,
    ) -> None:
        super().__init__()
        self.keeps_model_on_open = False
        """The next dataset to open continues the current work, as a directory for captured frames does."""
        self._settings = settings
        self._session = session
        self._navigator = navigator
        self._detection = detection
        self._notifications = notifications
        self._dataset: Dataset | None = None
        self._snapshot: DatasetSettings | None = None
        """The state of `_dataset`, if it has not been saved yet."""
        self._runtime_config: DetectorConfig | None = None
        """The command line's options; None during the launch."""
        self._explicit_source = ""
        self._loaded_source = settings.model_source
        self._save_timer = QTimer(self, interval=_SAVE_INTERVAL_MILLISECONDS)
        self._save_timer.timeout.connect(self._save_snapshot)
        self._save_timer.start()
        session.opened.connect(self._on_dataset_opened)
        detection.model_changed.connect(self._on_model_changed)
        for signal in (navigator.current_image_changed, navigator.list_changed, detection.thresholds_changed):
            signal.connect(self._take_snapshot)

    def set_explicit_model(self, source: str) -> None:
        """Record that the command line names the model `source`."""
        self._explicit_source = source if source in CATALOG else str(Path(source).absolute())

    def set_runtime_config(self, config: DetectorConfig) -> None:
        """End the launch: from now on, opening a dataset loads its model on the device of `config`."""
        self._runtime_config = config

    def load_initial_model(self, config: DetectorConfig) -> None:
        """Load the explicit model `config`, or else the saved model with the runtime options of `config`."""
        self.set_runtime_config(config)
        if self._detection.config is not None:
            return
        if self._explicit_source:
            self._detection.load_model(config)
        elif saved_config := self._get_saved_config():
            input_size = config.input_size or saved_config.input_size
            tile_count = config.tile_count or saved_config.tile_count
            self._detection.load_model(replace(saved_config, input_size=input_size, tile_count=tile_count))

    def close(self) -> None:
        self._save_timer.stop()
        self._take_snapshot()
        self._save_snapshot()

    def _on_dataset_opened(self) -> None:
        self._save_snapshot()
        self._dataset = None
        if (dataset := self._session.dataset) is None:
            return
        stored = DatasetSettings.read_file(get_dataset_settings_path(dataset.root))
        if not self.keeps_model_on_open:
            self._restore_model(dataset.root, stored)
        if stored and not dataset.initial_image:
            self._navigator.restore_position(stored.image_id, _parse_filter(stored.image_filter))
        self._dataset = dataset
        if self._is_model_file_selected() and self._settings.model_dataset:
            self._settings.model_dataset = str(dataset.root)
        self._take_snapshot()

    def _restore_model(self, root: Path, stored: DatasetSettings | None) -> None:
        settings = self._settings
        is_launching = self._runtime_config is None
        if is_launching and self._explicit_source:
            if stored and stored.model_source == self._explicit_source:
                settings.copy_model_settings(stored)
                self._detection.reload_thresholds()
            return
        previous_config = self._get_saved_config()
        if stored and not _is_missing_file(stored.model_source):
            settings.copy_model_settings(stored)
            settings.model_dataset = str(root)
        elif stored:
            self._reset_model()
            text = f"This dataset's model, {Path(stored.model_source).name}, no longer exists."
            self._notifications.show_prompt(text, topic=_TOPIC)
        elif previous_config and self._is_foreign_model(root):
            self._offer_current_model()
            self._reset_model()
        else:
            return
        self._detection.reload_thresholds()
        config = self._get_saved_config()
        if not is_launching and (config != previous_config or self._detection.is_loading):
            self._detection.load_model(config)

    def _is_model_file_selected(self) -> bool:
        return bool(self._settings.model_source) and self._settings.model_source not in CATALOG

    def _is_foreign_model(self, root: Path) -> bool:
        """Return whether the selected model is a file that belongs to a dataset other than `root`."""
        settings = self._settings
        path = Path(settings.model_source)
        if not self._is_model_file_selected() or settings.model_source == self._explicit_source:
            return False
        if path.is_relative_to(root):
            return False
        return settings.model_dataset not in ("", str(root)) or SIDECAR_DIRECTORY in path.parts

    def _reset_model(self) -> None:
        self._settings.copy_model_settings(ModelSettings(model_source=self._settings.catalog_model))

    def _offer_current_model(self) -> None:
        """Show a prompt that selects the current model and thresholds again."""
        offered = ModelSettings()
        offered.copy_model_settings(self._settings)

        def load_offered_model() -> None:
            self._settings.copy_model_settings(offered)
            self._detection.reload_thresholds()
            self._detection.load_model(self._get_saved_config())

        self._notifications.show_prompt(
            f"{Path(offered.model_source).stem} is another dataset's model, so it was not loaded here.",
            ("Use it here too", load_offered_model),
            topic=_TOPIC,
        )

    def _get_saved_config(self) -> DetectorConfig | None:
        """Return the model that the settings select, on the command line's device; None for no model."""
        if not self._settings.is_detection_enabled:
            return None
        runtime = self._runtime_config or DetectorConfig()
        # `load_model` turns a request for INT8 into a setting, which the user may have changed since.
        precision = (self._detection.config or runtime).precision
        return replace(
            get_saved_detector_config(self._settings),
            device=runtime.device,
            precision=precision,
            calibration_data=runtime.calibration_data,
        )

    def _on_model_changed(self) -> None:
        """Assign a newly loaded model to the open dataset. Reloading the last one assigns it to no other."""
        settings = self._settings
        if self._detection.info:
            if not self._is_model_file_selected():
                settings.catalog_model = settings.model_source
            if self._dataset and self._dataset.root != get_samples_directory():
                settings.model_dataset = str(self._dataset.root)
            elif settings.model_source != self._loaded_source:
                settings.model_dataset = ""
            self._loaded_source = settings.model_source
        self._take_snapshot()

    def _take_snapshot(self) -> None:
        # The navigator announces a new dataset's first image before `_on_dataset_opened` runs.
        if self._dataset is None or self._dataset is not self._session.dataset:
            return
        self._snapshot = DatasetSettings(
            image_id=self._navigator.current_image_id or "", image_filter=asdict(self._navigator.filter)
        )
        self._snapshot.copy_model_settings(self._settings)

    def _save_snapshot(self) -> None:
        if self._dataset and self._snapshot:
            self._snapshot.write_file(get_dataset_settings_path(self._dataset.root))
        self._snapshot = None


def _is_missing_file(source: str) -> bool:
    return bool(source) and source not in CATALOG and not Path(source).exists()


def _parse_filter(stored: dict[str, str]) -> ImageFilter:
    image_filter = ImageFilter(**{field.name: stored.get(field.name, "") for field in fields(ImageFilter)})
    return image_filter if image_filter.state in STATE_FILTERS else replace(image_filter, state="")
