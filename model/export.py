"""Export a model to ONNX or Darknet files, without importing torch."""

from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from model.errors import BoxwrightError, FileError
from model.files import atomic_write
from model.inference.config import DetectorConfig
from model.inference.loading import load_model
from model.network.darknet.compatibility import describe_compatible_readers
from model.network.darknet.export import serialize_cfg, serialize_names, serialize_weights
from model.network.onnx_export import OnnxOptions, build_onnx_model

EXPORT_SUFFIXES = {"onnx": (".onnx",), "darknet": (".weights", ".cfg", ".names")}
"""The suffixes of the files that each export format writes."""


def get_export_paths(export_format: str, output_path: Path) -> tuple[Path, ...]:
    """Return the paths that `export_model` would write.

    The format's suffixes are appended if `output_path` does not end in one of them.
    """
    if output_path.name in ("", "..") or output_path.is_dir():
        raise FileError(output_path, "the output path is a directory; specify a file name")
    suffixes = EXPORT_SUFFIXES[export_format]
    stem = output_path.stem if output_path.suffix.lower() in suffixes else output_path.name
    paths = (output_path.with_name(stem + suffix) for suffix in suffixes)
    return tuple(output_path if path.name.lower() == output_path.name.lower() else path for path in paths)


def export_model(
    config: DetectorConfig,
    export_format: str,
    output_path: Path,
    onnx_options: OnnxOptions | None = None,
    on_message: Callable[[str], object] = lambda _: None,
) -> tuple[Path, ...]:
    """Write the model's files and return their paths. Nothing is replaced until every file is written.

    `on_message` receives what the user must know to get the same results in another program.
    """
    if config.precision == "int8":
        raise BoxwrightError("exported weights are always float32", cli_hint="omit --precision int8")
    paths = get_export_paths(export_format, output_path)
    model = load_model(config)
    if export_format == "onnx":
        contents = [build_onnx_model(model, onnx_options or OnnxOptions()).SerializeToString()]
    else:
        contents = [
            serialize_weights(model),
            serialize_cfg(model).encode(),
            serialize_names(model).encode(errors="replace"),
        ]
    with ExitStack() as stack:
        for path, content in zip(paths, contents, strict=True):
            stack.enter_context(atomic_write(path)).write_bytes(content)
    if export_format == "darknet":
        on_message(describe_compatible_readers(model))
    elif model.preprocessing.stretch:
        on_message("This model expects stretched images. A program that letterboxes them loses accuracy.")
    if (tile_count := model.preprocessing.tile_count) > 1:
        on_message(f"This model expects {tile_count} tiles across an image, which only Boxwright applies.")
    return paths
