"""Loads Darknet .weights files."""

from pathlib import Path

from model.errors import CfgError, wrap_os_errors
from model.inference.catalog import CATALOG
from model.inference.config import DetectorConfig
from model.inference.loaders.yolo import YoloLoader, read_model_with_cfg
from model.network.darknet.weights import is_written_by_fork, read_weights
from model.network.model import Model


class DarknetLoader(YoloLoader):
    """Reads Darknet weights, whose architecture comes from a cfg file."""

    suffixes = (".weights",)

    def read_model(self, path: Path, checksum: str, config: DetectorConfig) -> Model:
        # Report a file of another format before reporting a missing cfg file.
        has_fork_weights = is_written_by_fork(path)
        if not config.cfg_path:
            _reject_partial_download(path)
        return read_model_with_cfg(path, checksum, config, read_weights, has_fork_weights)


def _reject_partial_download(path: Path) -> None:
    """Report truncated official weights. They need no cfg file, so asking for one would hide the cause."""
    entry = CATALOG.get(path.stem.lower())
    with wrap_os_errors(path):
        size = path.stat().st_size
        if entry and size < entry.byte_count and not any(path.parent.glob("*.cfg", case_sensitive=False)):
            raise CfgError(
                path,
                f"the file has {size:,} of {entry.title}'s {entry.byte_count:,} bytes: it is truncated, "
                "or is another model that needs a cfg file",
                cli_hint="give one with --cfg",
            )
