"""The model catalog: the bundled starter, and the weights that can be downloaded."""

from dataclasses import dataclass
from pathlib import Path

import resources
from model.errors import BoxwrightError
from model.files import get_cache_directory, try_get_file_signature

_AUTHOR_URL = "https://data.pjreddie.com/files/"
_DARKNET_RELEASE_URL = "https://github.com/hank-ai/darknet/releases/download/v2.0/"
_MODEL_HUB_URL = "https://huggingface.co/ggml-org/models-moved/resolve/main/yolo/"
_AUTHOR_LEGACY_URL = "https://pjreddie.com/media/files/"
_DINOV2_REVISION = "ed25f3a31f01632728cabb09d1542f84ab7b0056"

LIGHT_BASE_PATH = resources.RESOURCE_DIRECTORY / "starter-light.safetensors"


@dataclass(frozen=True)
class CatalogEntry:
    """A model that can be requested by name."""

    name: str
    title: str
    byte_count: int
    sha256: str
    urls: tuple[str, ...]
    """Mirrors, tried in order and trusted only through `sha256`. Empty for a bundled model."""
    suffix: str = ".weights"
    """Of the downloaded file."""
    is_backbone: bool = False
    """True if it detects nothing by itself, so that it can only initialize training."""

    @property
    def path(self) -> Path:
        if not self.urls:
            return resources.RESOURCE_DIRECTORY / f"{self.name}.safetensors"
        return get_cache_directory("models") / f"{self.name}{self.suffix}"

    @property
    def is_downloaded(self) -> bool:
        """Whether the file is present with the expected size. The checksum is verified when it is loaded."""
        if not self.urls:
            return True
        signature = try_get_file_signature(self.path)
        return signature is not None and signature.size == self.byte_count


class ModelNotDownloadedError(BoxwrightError):
    """A catalog model's file is missing or corrupt."""

    def __init__(self, entry: CatalogEntry) -> None:
        super().__init__(
            f"{entry.title} ({entry.byte_count / 1e6:.0f} MB) has not been downloaded",
            cli_hint=f"run `boxwright download {entry.name}`, or choose a model file",
        )
        self.entry = entry


def _create_entry(name: str, title: str, byte_count: int, sha256: str, *base_urls: str) -> CatalogEntry:
    return CatalogEntry(name, title, byte_count, sha256, tuple(f"{url}{name}.weights" for url in base_urls))


DINOV2 = CatalogEntry(
    name="dinov2-small",
    title="DINOv2-Small",
    byte_count=88_249_960,
    sha256="ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
    urls=(f"https://huggingface.co/facebook/dinov2-small/resolve/{_DINOV2_REVISION}/model.safetensors",),
    suffix=".safetensors",
    is_backbone=True,
)

CATALOG = {
    entry.name: entry
    for entry in (
        _create_entry("starter", "Starter", 0, ""),
        _create_entry(
            "yolov3-tiny",
            "YOLOv3-tiny",
            35_434_956,
            "dccea06f59b781ec1234ddf8d1e94b9519a97f4245748a7d4db75d5b7080a42c",
            _AUTHOR_URL,
            _DARKNET_RELEASE_URL,
            _MODEL_HUB_URL,
            _AUTHOR_LEGACY_URL,
        ),
        _create_entry(
            "yolov3",
            "YOLOv3",
            248_007_048,
            "523e4e69e1d015393a1b0a441cef1d9c7659e3eb2d7e15f793f060a21b32f297",
            _AUTHOR_URL,
            _DARKNET_RELEASE_URL,
            _AUTHOR_LEGACY_URL,
        ),
        _create_entry(
            "yolov3-spp",
            "YOLOv3-SPP",
            252_209_544,
            "87a1e8c85c763316f34e428f2295e1db9ed4abcec59dd9544f8052f50de327b4",
            _AUTHOR_URL,
            _AUTHOR_LEGACY_URL,
        ),
        DINOV2,
    )
}
