"""The registry of model file formats, which also feeds the file dialogs and drag and drop.

To add a kind of model, subclass `ModelLoader` in `model.inference.loaders` and list it in `MODEL_LOADERS`.
"""

from pathlib import Path

from model.inference.loaders.backbone import BackboneLoader
from model.inference.loaders.base import ModelLoader
from model.inference.loaders.checkpoint import CheckpointLoader
from model.inference.loaders.darknet import DarknetLoader
from model.inference.loaders.dinov2 import Dinov2Loader
from model.inference.loaders.onnx import OnnxLoader
from model.inference.loaders.pytorchyolo import PytorchYoloLoader

MODEL_LOADERS: tuple[ModelLoader, ...] = (
    BackboneLoader(),
    DarknetLoader(),
    Dinov2Loader(),
    CheckpointLoader(),
    PytorchYoloLoader(),
    OnnxLoader(),
)
"""The first match wins, so `x.conv.15.weights` is a backbone."""


def find_model_loader(path: Path) -> ModelLoader:
    """Return the loader for a file name. Darknet is the fallback, since it also writes `.backup` files."""
    for loader in MODEL_LOADERS:
        if loader.matches_path(path):
            return loader
    return DarknetLoader()


def is_model_file(name: str) -> bool:
    """Return whether a registered loader recognizes the file name."""
    return any(loader.matches_path(Path(name)) for loader in MODEL_LOADERS)


def get_model_name_patterns(for_training: bool = False) -> list[str]:
    """Return glob patterns, such as `*.weights`, for the files that can be run or else trained from."""
    patterns = (
        f"*{suffix}"
        for loader in MODEL_LOADERS
        if (loader.capabilities.can_train if for_training else not loader.is_backbone)
        for suffix in loader.suffixes
    )
    return list(dict.fromkeys(patterns))
