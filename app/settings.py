"""User preferences, persisted between launches."""

import hashlib
import json
import os
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Self

import msgspec
from msgspec import Meta, Struct, field
from PySide6.QtCore import QStandardPaths

from model.errors import FileError
from model.files import atomic_write_bytes, read_bytes

_MAX_FILE_BYTES = 1_000_000
_MAX_RECENT_COUNT = 10

# The constraints exclude values that would make Qt or the file system raise. The surrogates that remain
# allowed stand for undecodable bytes in file names (PEP 383).
type _Text = Annotated[str, Meta(pattern=r"\A[^\x00\ud800-\udc7f\udd00-\udfff]*\Z")]
type _Count = Annotated[int, Meta(ge=0, le=100_000)]
type _Fraction = Annotated[float, Meta(ge=0, le=1)]


def get_settings_path() -> Path:
    """Return `$BOXWRIGHT_SETTINGS`, or else settings.json in the user's configuration directory."""
    if override := os.environ.get("BOXWRIGHT_SETTINGS"):
        return Path(override)
    directory = QStandardPaths.writableLocation(QStandardPaths.StandardLocation.GenericConfigLocation)
    return Path(directory) / "boxwright" / "settings.json"


def get_dataset_settings_path(root: Path) -> Path:
    """Return the file for the dataset at `root`. With one file each, two windows lose no settings."""
    digest = hashlib.sha256(os.fsencode(os.path.realpath(root))).hexdigest()
    return get_settings_path().parent / "datasets" / f"{digest[:32]}.json"


class StoredSettings(Struct):
    """The base of the settings files. `name=` gives the stored key where it differs from the field."""

    format_version: _Count = 1

    @classmethod
    def read_file(cls, path: Path) -> Self | None:
        """Return None if `path` is unreadable. Each missing or invalid value takes its default."""
        settings = cls()
        with suppress(FileError, ValueError, TypeError, RecursionError):
            # msgspec.json rejects the surrogates that undecodable file names contain.
            stored = json.loads(read_bytes(path, _MAX_FILE_BYTES))
            for info in msgspec.structs.fields(cls):
                with suppress(KeyError, ValueError, msgspec.ValidationError):
                    setattr(settings, info.name, msgspec.convert(stored[info.encode_name], info.type))
            return settings
        return None

    def write_file(self, path: Path) -> None:
        """Write `path` atomically. A write error is ignored, so that the window can still close."""
        with suppress(FileError):
            atomic_write_bytes(path, json.dumps(msgspec.to_builtins(self), indent=2).encode())


class ModelSettings(StoredSettings):
    """The model and its thresholds, which are stored both globally and for each dataset."""

    score_threshold: _Fraction = field(default=0.25, name="confidence")
    iou_threshold: _Fraction = field(default=0.45, name="nms")
    is_nms_class_agnostic: bool = False
    use_class_thresholds: bool = False
    is_detection_enabled: bool = field(default=True, name="detecting")
    model_source: _Text = field(default="", name="model")
    """A catalog name or a path; empty for the default model."""
    cfg_path: _Text = field(default="", name="cfg")
    names_path: _Text = field(default="", name="names")
    onnx_layout: _Text = ""
    """Empty to recognize the layout from the model."""
    input_size: _Count = 0
    """0 for the model's default."""
    tile_count: _Count = field(default=0, name="tiles")
    """0 for the model's default."""

    def copy_model_settings(self, source: ModelSettings) -> None:
        """Set the fields that `ModelSettings` declares to their values in `source`."""
        for name in ModelSettings.__struct_fields__:
            setattr(self, name, getattr(source, name))


class DatasetSettings(ModelSettings):
    """The state in which one dataset was left.

    It is stored with the user's settings, because opening a dataset writes nothing into it, and because a
    downloaded dataset must not select a model.
    """

    image_id: _Text = ""
    image_filter: dict[_Text, _Text] = {}
    """The fields of an `ImageFilter`."""


class Settings(ModelSettings):
    """The contents of settings.json."""

    appearance: _Text = "system"
    geometry: _Text = ""
    """`QWidget.saveGeometry` in Base64."""
    panel_widths: list[_Count] = field(default_factory=lambda: [250, 716, 400])
    model_dataset: _Text = ""
    """The root of the dataset in which `model_source` was last used; empty if it belongs to none."""
    catalog_model: _Text = ""
    """The last catalog model used, with which a new dataset starts; empty for the default model."""
    is_int8_enabled: bool = field(default=True, name="int8")
    is_int8_requested: bool = field(default=False, name="fastest")
    """Whether the user turned INT8 on, rather than leaving it at its default."""
    is_propagation_enabled: bool = field(default=True, name="carrying")
    is_learning_enabled: bool = True
    learns_with_dinov2: bool = False
    was_dinov2_offered: bool = False
    are_captions_visible: bool = True
    class_list_height: _Count = 0
    """In pixels; 0 for automatic."""
    camera_modes: dict[_Text, _Text] = {}
    """From a camera's name to the resolution that the user selected, such as "1280x720"."""
    recent_paths: list[_Text] = []
    recent_models: list[_Text] = []

    @classmethod
    def load(cls) -> Self:
        """Read settings.json, or return the defaults, so that startup never fails."""
        return cls.read_file(get_settings_path()) or cls()

    def save(self) -> None:
        self.write_file(get_settings_path())


def prepend_recent(item: str, recent: list[str]) -> list[str]:
    """Return the most-recently-used list `recent` with `item` first, deduplicated and truncated."""
    return list(dict.fromkeys([item, *recent]))[:_MAX_RECENT_COUNT]
