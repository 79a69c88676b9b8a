"""Replaces the native file and color dialogs with stubs that give random answers."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from random import Random
from unittest.mock import patch

from PySide6.QtGui import QColor, QDesktopServices
from PySide6.QtWidgets import QColorDialog, QFileDialog

_ACCEPT_PROBABILITY = 0.95


@contextmanager
def stub_native_dialogs(directory: Path, rng: Random) -> Iterator[None]:
    """Answer dialogs with the files that `write_input_files` put in `directory`, or occasionally cancel."""
    output_directory = directory / "out"
    output_directory.mkdir()

    def choose_path(*patterns: str) -> str:
        paths = sorted(directory.glob(rng.choice(patterns)))
        return str(rng.choice(paths)) if paths and rng.random() < _ACCEPT_PROBABILITY else ""

    def get_open_file_name(_parent: object, title: str, *_: str) -> tuple[str, str]:
        if title == "Open":
            return choose_path("clip.mp4", "clip.mp4", "datasets/**/shape1.png"), ""
        if "predictions" in title:
            return choose_path("predictions/*"), ""
        return choose_path("models/*.weights", "models/*.onnx", *["models/*.safetensors"] * 2), ""

    def get_save_file_name(_parent: object, _title: str, default_path: str, *_: str) -> tuple[str, str]:
        return str(output_directory / Path(default_path).name), ""

    def get_existing_directory(_parent: object, title: str, *_: str) -> str:
        return str(output_directory) if "copy" in title else choose_path("datasets/*/")

    with (
        patch.multiple(
            QFileDialog,
            getOpenFileName=get_open_file_name,
            getSaveFileName=get_save_file_name,
            getExistingDirectory=get_existing_directory,
        ),
        patch.object(QColorDialog, "getColor", lambda *_: QColor(rng.randrange(1 << 24))),
        patch.object(QDesktopServices, "openUrl", lambda _: True),
    ):
        yield
