"""`boxwright export`: export a model to ONNX or Darknet."""

import argparse
from pathlib import Path

from app.cli.argument_types import parse_fraction
from app.cli.console import print_json, print_message
from app.cli.model_options import add_model_options, build_detector_config
from model.errors import BoxwrightError
from model.export import EXPORT_SUFFIXES, export_model, get_export_paths
from model.files import check_output_path
from model.network.onnx_export import EXPORT_LAYOUTS, MAX_NMS_DETECTIONS, OnnxOptions


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--to", choices=EXPORT_SUFFIXES, required=True, help="the output format")
    add(
        "--out",
        type=Path,
        required=True,
        metavar="FILE",
        help="the output file; Darknet's .cfg and .names files are written beside it",
    )
    add("--force", action="store_true", help="overwrite existing files")
    add("--json", action="store_true", help="print the result as JSON")
    add = parser.add_argument_group("ONNX", "--size also fixes the input shape at 1 × 3 × N × N").add_argument
    add(
        "--layout",
        choices=EXPORT_LAYOUTS,
        help="ultralytics (the default) is N × (4 + classes) × predictors; "
        "yolov5 is N × predictors × (5 + classes)",
    )
    add(
        "--nms",
        action="store_true",
        help=f"build NMS in: the output is N × {MAX_NMS_DETECTIONS} × 6, as xyxy, score and class id",
    )
    add(
        "--conf",
        type=parse_fraction,
        help=f"confidence threshold of --nms (default: {OnnxOptions.score_threshold})",
    )
    add("--iou", type=parse_fraction, help=f"IoU threshold of --nms (default: {OnnxOptions.iou_threshold})")
    add_model_options(parser)


def run_command(arguments: argparse.Namespace) -> None:
    for path in get_export_paths(arguments.to, arguments.out):
        check_output_path(path, arguments.force)
    paths = export_model(
        build_detector_config(arguments),
        arguments.to,
        arguments.out,
        onnx_options=_build_onnx_options(arguments),
        on_message=print_message,
    )
    files = [path.as_posix() for path in paths]
    if arguments.json:
        print_json({"files": files})
    else:
        print(*files, sep="\n")


def _build_onnx_options(arguments: argparse.Namespace) -> OnnxOptions:
    if arguments.to != "onnx" and (arguments.layout or arguments.nms):
        raise BoxwrightError("--layout and --nms apply only to --to onnx")
    if not arguments.nms and (arguments.conf, arguments.iou) != (None, None):
        raise BoxwrightError("--conf and --iou apply only with --nms")
    return OnnxOptions(
        layout=arguments.layout or OnnxOptions.layout,
        has_fixed_shape=arguments.size is not None,
        has_nms=arguments.nms,
        score_threshold=OnnxOptions.score_threshold if arguments.conf is None else arguments.conf,
        iou_threshold=OnnxOptions.iou_threshold if arguments.iou is None else arguments.iou,
    )
