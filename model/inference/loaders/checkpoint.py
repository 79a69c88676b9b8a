"""Loads Boxwright's own .safetensors checkpoints."""

from dataclasses import replace
from pathlib import Path

from model.inference.config import DetectorConfig
from model.inference.loaders.yolo import YoloLoader
from model.network.checkpoint import CHECKPOINT_SUFFIX, read_checkpoint
from model.network.darknet.sibling_files import find_class_names
from model.network.model import Model


class CheckpointLoader(YoloLoader):
    """Reads a self-contained checkpoint. `names_path` overrides its class names."""

    suffixes = (CHECKPOINT_SUFFIX,)

    def read_model(self, path: Path, checksum: str, config: DetectorConfig) -> Model:
        model = read_checkpoint(path, checksum)
        if config.names_path:
            return replace(model, classes=find_class_names(path, config.names_path, len(model.classes)))
        return model
