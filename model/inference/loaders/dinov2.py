"""Loads DINOv2's published weights, as a base for training."""

from dataclasses import replace
from pathlib import Path

from safetensors.numpy import load_file

from model.errors import FileError, wrap_os_errors
from model.files import try_get_file_signature
from model.inference.catalog import DINOV2, LIGHT_BASE_PATH
from model.inference.config import DetectorConfig
from model.inference.loaders.yolo import YoloLoader
from model.network.checkpoint import CHECKPOINT_SUFFIX, read_checkpoint
from model.network.layers import TRANSFORMER_DEPTH, VisionTransformer
from model.network.model import Model
from model.network.transformer.conversion import convert_dinov2_weights
from model.network.transformer_detector import attach_transformer

_TRANSFORMER = VisionTransformer(output_blocks=(TRANSFORMER_DEPTH - 1,), max_grid_size=28)
_FEATURE_SCALE = 0.35
"""Brings the features' standard deviation near that of the light base's own, which they are joined with."""


class Dinov2Loader(YoloLoader):
    """Joins the transformer to the light base, whose pyramid and heads already localize objects."""

    suffixes = (CHECKPOINT_SUFFIX,)
    is_backbone = True

    def matches_path(self, path: Path) -> bool:
        # The hub names the file `model.safetensors`, as users may name a checkpoint. None has this size.
        signature = try_get_file_signature(path) if super().matches_path(path) else None
        return signature is not None and signature.size == DINOV2.byte_count

    def read_model(self, path: Path, checksum: str, config: DetectorConfig) -> Model:
        if checksum != DINOV2.sha256:
            raise FileError(path, f"this has the size of {DINOV2.title} but not its checksum: fetch it again")
        with wrap_os_errors(path):
            parameters = convert_dinov2_weights(load_file(path))
        for name in ("output_gain", "output_bias"):
            parameters[name] = _FEATURE_SCALE * parameters[name]
        light_base = replace(read_checkpoint(LIGHT_BASE_PATH, checksum), name=DINOV2.title)
        return attach_transformer(light_base, _TRANSFORMER, parameters)
