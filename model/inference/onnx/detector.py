"""Loads an ONNX file as a `Detector`."""

from dataclasses import astuple, replace
from pathlib import Path

import numpy as np

from model.boxes import Boxes, FloatArray, Size
from model.errors import BoxwrightError, FileError
from model.images import DecodedImage
from model.inference.backends.pool import RuntimePool
from model.inference.backends.selection import create_openvino_runtimes
from model.inference.config import AmbiguousLayoutError, Capabilities, DetectorConfig, DetectorInfo
from model.inference.decoding import create_candidates
from model.inference.detector import MIN_CANDIDATE_SCORE, Detector, compute_fingerprint
from model.inference.onnx.file import OnnxFile, is_in_model_directory, read_onnx_file
from model.inference.onnx.graph import OnnxGraph
from model.inference.onnx.layouts import (
    OutputLayout,
    has_logits_and_boxes,
    infer_detr_layout,
    list_possible_layouts,
)
from model.inference.onnx.metadata import (
    IMAGENET_MEAN,
    IMAGENET_STD,
    MAX_CLASS_COUNT,
    OnnxMetadata,
    parse_metadata,
)
from model.inference.onnx.preprocessing import InputTransform
from model.inference.tiled_detector import TiledDetector
from model.network.darknet.sibling_files import find_class_names, read_class_names
from model.network.model import validate_tile_count

_PROBE_PIXEL_VALUE = 128
_MIN_PROBE_SIDE = 256
"""For a model that takes any size, a small probe keeps loading fast."""


class OnnxDetector:
    """Runs each image as one network input. Thread-safe."""

    def __init__(
        self, info: DetectorInfo, pool: RuntimePool, transform: InputTransform, layout: OutputLayout
    ) -> None:
        self.info = info
        self._pool = pool
        self._transform = transform
        self._layout = layout

    def detect_candidates(self, image: DecodedImage, score_threshold: float = MIN_CANDIDATE_SCORE) -> Boxes:
        pixels, letterbox = self._transform.apply(image)
        with self._pool.acquire_runtime() as runtime, np.errstate(all="ignore"):
            outputs = runtime.run(pixels)
            selected_outputs = [outputs[index] for index in self._layout.output_indices]
            boxes = self._layout.decode(selected_outputs, letterbox.input_size, score_threshold)
        boxes = boxes[np.isfinite(boxes.xyxy).all(axis=1)]
        if len(boxes) and not 0 <= boxes.class_ids.min() <= boxes.class_ids.max() < len(self.info.classes):
            raise BoxwrightError(
                f"{self.info.name} predicts class ids up to {boxes.class_ids.max()}, "
                f"but only {len(self.info.classes)} classes are named",
                cli_hint="give the complete list with --names",
            )
        boxes = boxes[(-boxes.scores).argsort(kind="stable")]
        return create_candidates(boxes.xyxy, boxes.class_ids, boxes.scores.clip(max=1), letterbox)

    def close(self) -> None:
        self._pool.close()


def load_onnx_detector(path: Path, config: DetectorConfig, stream_count: int) -> Detector:
    """Recognize and compile the model. Raise `AmbiguousLayoutError` or `FileError` if it cannot be run."""
    file = read_onnx_file(path)
    graph = OnnxGraph(file)
    is_detr = has_logits_and_boxes(graph)
    metadata = parse_metadata(file, is_detr)
    if metadata.task != "detect":
        cause = f"its task is {metadata.task}, and only detection is supported ({graph.describe_shapes()})"
        raise FileError(path, f"{cause}. Export a detection model; with Ultralytics, one of task=detect")
    layout_name = (
        config.onnx_layout or metadata.layout or (infer_detr_layout(file, graph) if is_detr else None)
    )
    graph.normalization = metadata.normalization
    if graph.normalization is None and layout_name in ("detr", "rf-detr"):
        graph.normalization = (IMAGENET_MEAN, IMAGENET_STD)
    transform = InputTransform.from_metadata(graph, metadata, layout_name).with_input_size(
        config.input_size, path.name
    )
    graph.resizes_input = transform.resize_in_graph
    pool = RuntimePool(create_openvino_runtimes(graph, stream_count))
    probe_size = (_MIN_PROBE_SIDE, _MIN_PROBE_SIDE) if transform.max_short_side else transform.size
    outputs = _run_probe(path, graph, pool, probe_size)
    with np.errstate(all="ignore"):
        layouts = list_possible_layouts(file, graph, outputs, probe_size, multi_label=bool(metadata.export))
    if not layouts and any(np.isnan(output).any() for output in outputs):
        raise FileError(path, "its output contains NaN, so its weights are damaged; export or copy it again")
    layout = _select_layout(
        path,
        [layout for layout in layouts if _matches_class_names(layout, metadata)] or layouts,
        layout_name,
        is_declared=bool(config.onnx_layout or metadata.layout),
        shapes_text=graph.describe_shapes([(1, *output.shape) for output in outputs]),
    )
    transform = InputTransform.from_metadata(graph, metadata, layout.name).with_input_size(
        config.input_size, path.name
    )
    classes = _resolve_class_names(file, graph, metadata, layout, config.names_path, probe_size)
    model_key = (file.checksum, layout.name, classes, astuple(transform), graph.normalization)
    info = DetectorInfo(
        name=path.stem,
        classes=classes,
        input_size=max(transform.size),
        device="CPU",
        precision=graph.precision,
        fingerprint=compute_fingerprint(model_key, graph.version),
        model_fingerprint=compute_fingerprint(*model_key),
        capabilities=Capabilities(
            can_train=False,
            can_export=False,
            can_quantize=False,
            can_resize=not transform.is_fixed,
            needs_nms=layout.needs_nms,
        ),
    )
    tile_count = 1
    if export := metadata.export:
        class_thresholds = export.class_thresholds if len(export.class_thresholds) == len(classes) else ()
        info = replace(info, best_threshold=export.best_threshold, class_thresholds=class_thresholds)
        tile_count = export.tiles
    if config.tile_count is not None:
        tile_count = config.tile_count
    validate_tile_count(tile_count)
    detector = OnnxDetector(info, pool, transform, layout)
    if tile_count == 1:
        return detector
    return TiledDetector(detector, transform.tile_size, tile_count, transform.intensity_scaling)


def _run_probe(path: Path, graph: OnnxGraph, pool: RuntimePool, size: Size) -> list[FloatArray]:
    """Return copies of the outputs for a blank image, without the batch dimension."""
    if any(len(shape) == 1 for shape in graph.output_shapes):
        raise _create_unsupported_error(path, graph.describe_shapes())
    try:
        with pool.acquire_runtime() as runtime:
            pixels = np.full((size[1], size[0], 3), _PROBE_PIXEL_VALUE, np.uint8)
            return [np.array(output) for output in runtime.run(pixels)]
    except IndexError:
        # An output has no batch dimension.
        raise _create_unsupported_error(path, graph.describe_shapes()) from None
    except BoxwrightError as error:
        cause = f"it does not run at {size[0]} × {size[1]} px ({graph.describe_shapes()})"
        hint = "" if graph.fixed_size else "give the size that it was exported for with --size"
        raise FileError(path, cause, detail=str(error), cli_hint=hint) from error


def _matches_class_names(layout: OutputLayout, metadata: OnnxMetadata) -> bool:
    if not (metadata.class_names and layout.needs_nms):
        return True
    return layout.class_count == len(metadata.class_names)


def _select_layout(
    path: Path, layouts: list[OutputLayout], name: str | None, *, is_declared: bool, shapes_text: str
) -> OutputLayout:
    """Return the layout that the user or the maker declared, or else the only likely one."""
    if not layouts:
        raise _create_unsupported_error(path, shapes_text)
    matches = [
        layout for layout in layouts if name in (None, layout.name) and (is_declared or layout.is_likely)
    ]
    if len(matches) == 1:
        return matches[0]
    cause = f"its outputs do not have the {name} layout" if is_declared else "its output layout is ambiguous"
    raise AmbiguousLayoutError(path, f"{cause} ({shapes_text})", [layout.name for layout in layouts])


def _create_unsupported_error(path: Path, shapes_text: str) -> FileError:
    return FileError(
        path,
        f"its outputs are not those of a supported detector ({shapes_text}). Segmentation, pose and "
        "classification models are not supported; export a detection model with its boxes decoded",
    )


def _resolve_class_names(
    file: OnnxFile,
    graph: OnnxGraph,
    metadata: OnnxMetadata,
    layout: OutputLayout,
    names_path: Path | None,
    input_size: Size,
) -> tuple[str, ...]:
    """Return the names from `names_path`, the metadata or a sibling file, or else the class ids."""
    if names_path:
        return read_class_names(names_path, layout.class_count)
    named_count = max(metadata.class_names, default=-1) + 1
    class_count = layout.class_count or named_count or graph.estimate_class_count(input_size)
    if not 0 < class_count <= MAX_CLASS_COUNT:
        raise FileError(file.path, "its classes are unknown", cli_hint="give their names with --names")
    if not metadata.class_names:
        return find_class_names(
            file.path, None, class_count, is_allowed=lambda path: is_in_model_directory(path, file.path)
        )
    # DETR-style models can have logits that no class uses.
    if named_count != class_count and layout.needs_nms:
        cause = f"its metadata names {named_count} classes, but its output has {class_count}"
        raise FileError(file.path, cause, cli_hint="give the right names with --names")
    return tuple(metadata.class_names.get(class_id, str(class_id)) for class_id in range(class_count))
