"""Resolves a model source to its file and loader, and loads networks for training and export."""

import re
from pathlib import Path

from model.errors import BoxwrightError, FileError, wrap_os_errors
from model.inference.catalog import CATALOG, ModelNotDownloadedError
from model.inference.config import DetectorConfig
from model.inference.loaders.base import ModelLoader
from model.inference.registry import find_model_loader
from model.network.model import MAX_MODEL_BYTES, Model

_HTML_START = re.compile(rb"(\xef\xbb\xbf)?\s*<[!?a-zA-Z][-a-zA-Z]{2}")


def load_model(config: DetectorConfig, for_training: bool = False) -> Model:
    """Load a network's layers and weights, for export or `for_training`, at the configured input size."""
    path, loader = resolve_model_source(config.source, for_training=for_training)
    if for_training and not loader.capabilities.can_train:
        raise FileError(path, "this kind of model cannot be trained: it has no editable network")
    if not for_training and not loader.capabilities.can_export:
        raise FileError(path, "this kind of model cannot be exported: it has no editable network")
    return loader.load_model(path, config)


def resolve_model_source(source: str, *, for_training: bool = False) -> tuple[Path, ModelLoader]:
    """Return the file and the loader for a catalog name or a path.

    Raise `ModelNotDownloadedError` for a missing catalog model, and `FileError` for an unusable file.
    """
    if entry := CATALOG.get(source):
        if entry.is_backbone and not for_training:
            raise BoxwrightError(
                f"{entry.title} is only a backbone: train from it to get a model",
                cli_hint=f"run `boxwright train --model {entry.name}`",
            )
        if not entry.is_downloaded:
            raise ModelNotDownloadedError(entry)
        path = entry.path
    else:
        path = Path(source)
        _validate_model_file(path)
    loader = find_model_loader(path)
    if loader.is_backbone and not for_training:
        raise FileError(path, "this file is only the first layers of a model: train from it to get one")
    return path, loader


def _validate_model_file(path: Path) -> None:
    """Raise `FileError` for a missing or oversized file, or for the typical results of a failed download."""
    with wrap_os_errors(path):
        if not path.is_file():
            raise FileError(path, f"this is neither a model file nor one of {', '.join(CATALOG)}")
        if path.stat().st_size > MAX_MODEL_BYTES:
            raise FileError(path, f"the file is over the limit of {MAX_MODEL_BYTES / 1e9:.0f} GB for a model")
        with path.open("rb") as file:
            header = file.read(256)
    if not header:
        raise FileError(path, "the file is empty")
    if _HTML_START.match(header):
        raise FileError(
            path, "this is a web page (HTML), not weights: the download failed, so fetch it again"
        )
    if header.startswith(b"version https://git-lfs"):
        raise FileError(path, "this is a Git LFS pointer, not the weights: run `git lfs pull`")
