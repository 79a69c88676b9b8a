"""Parses what each maker records about a model, in the ONNX file or in JSON files beside it."""

import ast
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from model.boxes import Size
from model.errors import FileError
from model.files import read_bytes
from model.images import IntensityScaling
from model.inference.onnx.file import OnnxFile, is_in_model_directory
from model.network.checkpoint import Fraction
from model.network.layers import MAX_STRIDE
from model.network.model import MAX_TILE_COUNT, InputSide
from model.network.onnx_export import FORMAT_VERSION, PRODUCER_NAME

MAX_CLASS_COUNT = 65_536
MAX_METADATA_BYTES = 1_000_000

type Rgb = tuple[float, float, float]
type _PositiveFloat = Annotated[float, Meta(gt=0)]
type _PositiveRgb = tuple[_PositiveFloat, _PositiveFloat, _PositiveFloat]
type _Stride = Annotated[int, Meta(ge=1, le=MAX_STRIDE)]
type _ClassId = Annotated[int, Meta(ge=0, lt=MAX_CLASS_COUNT)]
type _Names = list[str | int | float] | dict[_ClassId, str | int | float]

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)
_TRANSFORMERS_LAYOUTS = {
    "detr": "detr",
    "table-transformer": "detr",
    "yolos": "detr",
    "rt_detr": "rt-detr",
    "rt_detr_v2": "rt-detr",
    "d_fine": "rt-detr",
}


@dataclass(frozen=True, kw_only=True)
class OnnxMetadata:
    """The recorded facts in one form. None means that the maker recorded nothing."""

    layout: str | None = None
    task: str = "detect"
    class_names: dict[int, str] = field(default_factory=dict)
    size: Size | None = None
    max_short_side: int | None = None
    """Set if the image keeps its aspect ratio without padding; `size` then limits only its long side."""
    stride: int = 32
    normalization: tuple[Rgb, Rgb] | None = None
    """The mean and standard deviation of RGB / 255."""
    antialias: bool | None = None
    export: BoxwrightMetadata | None = None


class BoxwrightMetadata(Struct, frozen=True):
    """The JSON values in Boxwright's own exports. The defaults describe format 1."""

    size: tuple[InputSide, InputSide]
    stride: _Stride
    letterbox: bool
    layout: Literal["ultralytics", "yolov5", "end-to-end"] = "yolov5"
    tiles: Annotated[int, Meta(ge=1, le=MAX_TILE_COUNT)] = 1
    intensity_scaling: IntensityScaling = "bit_depth"
    best_threshold: Fraction | None = None
    class_thresholds: tuple[Fraction | None, ...] = ()


class _RfDetrMetadata(Struct):
    task: str
    means: Rgb
    stds: _PositiveRgb
    class_id_to_name: dict[_ClassId, str] = {}
    resize_antialias: bool = False


class _TransformersConfig(Struct):
    model_type: str = ""
    id2label: dict[_ClassId, str] = {}


class _TransformersPreprocessor(Struct):
    size: InputSide | dict[str, InputSide | None] = {}
    max_size: InputSide | None = None
    do_normalize: bool | None = None
    image_mean: Rgb = IMAGENET_MEAN
    image_std: _PositiveRgb = IMAGENET_STD


def parse_metadata(file: OnnxFile, has_logits_and_boxes: bool) -> OnnxMetadata:
    """Return the metadata of `file`. Only a model with logits and boxes reads transformers' JSON files."""
    try:
        if file.producer == PRODUCER_NAME or {"format_version", "letterbox"} <= file.metadata.keys():
            return _parse_boxwright_metadata(file)
        if "rfdetr_inference" in file.metadata:
            return _parse_rf_detr_metadata(file.metadata["rfdetr_inference"])
        if has_logits_and_boxes:
            return _read_transformers_metadata(file)
        return _parse_ultralytics_metadata(file.metadata)
    except (ValueError, TypeError, SyntaxError, RecursionError, MemoryError, msgspec.MsgspecError) as error:
        raise FileError(file.path, f"its metadata is damaged: {error}") from None


def _parse_boxwright_metadata(file: OnnxFile) -> OnnxMetadata:
    format_version = int(file.metadata.get("format_version", 1))
    if format_version > FORMAT_VERSION:
        raise FileError(file.path, "this was made by a newer Boxwright; upgrade to open it")
    keys = file.metadata.keys() & BoxwrightMetadata.__struct_fields__
    export = msgspec.convert(
        {key: msgspec.json.decode(file.metadata[key]) for key in keys}, BoxwrightMetadata
    )
    names_text = file.metadata.get("names", "[]")
    names = msgspec.json.decode(names_text) if format_version == 1 else _parse_literal(names_text)
    return OnnxMetadata(
        layout=export.layout,
        class_names=_convert_names(names),
        size=export.size,
        stride=export.stride,
        export=export,
    )


def _parse_rf_detr_metadata(text: str) -> OnnxMetadata:
    metadata = msgspec.json.decode(text, type=_RfDetrMetadata)
    return OnnxMetadata(
        layout="rf-detr",
        task=metadata.task,
        class_names=metadata.class_id_to_name,
        normalization=(metadata.means, metadata.stds),
        antialias=metadata.resize_antialias,
    )


def _parse_ultralytics_metadata(metadata: dict[str, str]) -> OnnxMetadata:
    """Parse the Python literals that Ultralytics writes. YOLOv5 writes only `names` and `stride`."""
    size = None
    if "imgsz" in metadata:
        height, width = msgspec.convert(_parse_literal(metadata["imgsz"]), tuple[InputSide, InputSide])
        size = (width, height)
    return OnnxMetadata(
        task=metadata.get("task", "detect"),
        class_names=_convert_names(_parse_literal(metadata.get("names", "[]"))),
        size=size,
        stride=msgspec.convert(metadata.get("stride", 32), _Stride, strict=False),
    )


def _read_transformers_metadata(file: OnnxFile) -> OnnxMetadata:
    config = _read_sibling_json(file.path, "config.json", _TransformersConfig)
    preprocessor = _read_sibling_json(file.path, "preprocessor_config.json", _TransformersPreprocessor)
    sides = preprocessor.size
    if isinstance(sides, int):
        sides = {"shortest_edge": sides, "longest_edge": preprocessor.max_size}
    width = sides.get("width") or sides.get("longest_edge")
    height = sides.get("height") or sides.get("longest_edge")
    normalizations: dict[bool | None, tuple[Rgb, Rgb]] = {
        True: (preprocessor.image_mean, preprocessor.image_std),
        False: ((0, 0, 0), (1, 1, 1)),
    }
    return OnnxMetadata(
        layout=_TRANSFORMERS_LAYOUTS.get(config.model_type),
        class_names=config.id2label or _convert_names(_parse_literal(file.metadata.get("names", "[]"))),
        size=(width, height) if width and height else None,
        max_short_side=sides.get("shortest_edge"),
        normalization=normalizations.get(preprocessor.do_normalize),
    )


def _read_sibling_json[T](model_path: Path, name: str, struct_type: type[T]) -> T:
    """Decode the file `name` beside the model, or return the defaults if there is none."""
    path = model_path.with_name(name)
    if not (is_in_model_directory(path, model_path) and path.is_file()):
        return struct_type()
    try:
        return msgspec.json.decode(read_bytes(path, MAX_METADATA_BYTES).decode("utf-8-sig"), type=struct_type)
    except (msgspec.MsgspecError, UnicodeDecodeError, RecursionError) as error:
        raise FileError(path, f"this is not a valid transformers configuration: {error}") from None


def _parse_literal(text: str) -> Any:
    if len(text) > MAX_METADATA_BYTES:
        raise ValueError(f"a value is over the limit of {MAX_METADATA_BYTES:,} characters")
    return ast.literal_eval(text)


def _convert_names(value: object) -> dict[int, str]:
    names: _Names = msgspec.convert(value, _Names, str_keys=True)
    items = enumerate(names) if isinstance(names, list) else names.items()
    return {class_id: str(name) for class_id, name in items}
