"""Loads pytorchyolo state dicts."""

from functools import partial
from pathlib import Path

from model.inference.config import DetectorConfig
from model.inference.loaders.yolo import YoloLoader, read_model_with_cfg
from model.network.model import Model
lazy from model.network.pytorchyolo import apply_pytorchyolo_semantics, convert_state_dict, read_state_dict


class PytorchYoloLoader(YoloLoader):
    """Reads a state dict, whose architecture comes from a Darknet cfg file. Loading imports torch."""

    suffixes = (".pth", ".pt")

    def read_model(self, path: Path, checksum: str, config: DetectorConfig) -> Model:
        state_dict = read_state_dict(path)
        model = read_model_with_cfg(path, checksum, config, partial(convert_state_dict, state_dict))
        return apply_pytorchyolo_semantics(model, state_dict, path)
