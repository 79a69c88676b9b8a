"""The base class of model loaders."""

from abc import ABC, abstractmethod
from pathlib import Path

from model.errors import ProgressCallback
from model.inference.config import Capabilities, DetectorConfig
from model.inference.detector import Detector
from model.network.model import Model


class ModelLoader(ABC):
    """Loads one model file format.

    The window imports every loader at startup, so a loader imports heavy libraries with `lazy import`.
    """

    suffixes: tuple[str, ...]
    """Lowercase, with the leading dot."""
    capabilities: Capabilities
    """Checked before either load method is called."""
    is_backbone = False
    """True if the file has no detection heads, so that it can only initialize training."""

    def matches_path(self, path: Path) -> bool:
        """Return whether the file name belongs to this format, without reading the file."""
        return path.suffix.lower() in self.suffixes

    @abstractmethod
    def load_detector(
        self, path: Path, config: DetectorConfig, progress: ProgressCallback, throughput_mode: bool
    ) -> Detector:
        """Load the file for inference, wrapped in a `TiledDetector` if it runs on tiles."""

    def load_model(self, path: Path, config: DetectorConfig) -> Model:
        """Load the file's layers and weights. Required only with `can_train` or `can_export`."""
        raise NotImplementedError
