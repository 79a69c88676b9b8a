"""The shared loader for the formats that store a YOLOv3 network."""

from abc import abstractmethod
from dataclasses import replace
from pathlib import Path

from model.errors import FileError, ProgressCallback
from model.files import compute_file_sha256
from model.inference.catalog import CATALOG, CatalogEntry, ModelNotDownloadedError
from model.inference.config import Capabilities, DetectorConfig
from model.inference.detector import Detector
from model.inference.loaders.base import ModelLoader
from model.network.architectures import COCO_CLASSES, OFFICIAL_ARCHITECTURES
from model.network.darknet.sibling_files import WeightsReader, find_class_names, read_with_cfg
from model.network.darknet.weights import read_weights
from model.network.layers import get_heads
from model.network.model import Model, Preprocessing, with_input_size, with_tile_count
from model.network.weights import find_weight_error
lazy from model.inference.yolo_detector import create_yolo_detector


class YoloLoader(ModelLoader):
    """Recognizes official weights by checksum, and applies the configured input size and tile count."""

    capabilities = Capabilities()

    @abstractmethod
    def read_model(self, path: Path, checksum: str, config: DetectorConfig) -> Model:
        """Read the file with its own preprocessing. `checksum` is its SHA-256."""

    def load_detector(
        self, path: Path, config: DetectorConfig, progress: ProgressCallback, throughput_mode: bool
    ) -> Detector:
        return create_yolo_detector(self.load_model(path, config), config, progress, throughput_mode)

    def load_model(self, path: Path, config: DetectorConfig) -> Model:
        checksum = compute_file_sha256(path)
        requested_entry = CATALOG.get(config.source)
        if requested_entry and requested_entry.urls and checksum != requested_entry.sha256:
            raise ModelNotDownloadedError(requested_entry)
        official_entry = next((entry for entry in CATALOG.values() if entry.sha256 == checksum), None)
        if official_entry and not official_entry.is_backbone:
            model = _read_official_model(path, official_entry, config)
        else:
            model = self.read_model(path, checksum, config)
        if requested_entry:
            model = replace(model, name=requested_entry.title)
        if config.tile_count is not None:
            model = with_tile_count(model, config.tile_count)
        input_size = model.preprocessing.input_size if config.input_size is None else config.input_size
        return with_input_size(model, input_size)


def read_model_with_cfg(
    path: Path, checksum: str, config: DetectorConfig, reader: WeightsReader, has_fork_weights: bool = False
) -> Model:
    """Read a weights-only file, taking the architecture and class names from Darknet's sibling files."""
    layers, preprocessing, weights = read_with_cfg(path, config.cfg_path, reader, has_fork_weights)
    if error_message := find_weight_error(weights):
        raise FileError(path, error_message)
    classes = find_class_names(path, config.names_path, get_heads(layers)[0].class_count)
    return Model(path.stem, layers, weights, classes, preprocessing, checksum)


def _read_official_model(path: Path, entry: CatalogEntry, config: DetectorConfig) -> Model:
    """Read official weights and ignore any cfg file: the upstream one for tiny has the wrong anchors."""
    layers, input_size = OFFICIAL_ARCHITECTURES[entry.name]
    classes = COCO_CLASSES
    if config.names_path:
        classes = find_class_names(path, config.names_path, len(COCO_CLASSES))
    weights = read_weights(path, layers, entry.title)
    preprocessing = Preprocessing(input_size, input_size, intensity_scaling="robust")
    return Model(entry.title, layers, weights, classes, preprocessing, entry.sha256)
