"""Loads Darknet .conv.N backbones."""

from pathlib import Path

from model.inference.config import DetectorConfig
from model.inference.loaders.yolo import YoloLoader
from model.network.darknet.backbone import parse_backbone_layer_count, read_backbone
from model.network.model import Model


class BackboneLoader(YoloLoader):
    """Reads the pretrained first layers of a network, to initialize training."""

    suffixes = (".conv.*",)
    is_backbone = True

    def matches_path(self, path: Path) -> bool:
        return bool(parse_backbone_layer_count(path))

    def read_model(self, path: Path, checksum: str, config: DetectorConfig) -> Model:
        return read_backbone(path, checksum, config.cfg_path)
