"""The options that all commands that load a model share."""

import argparse
from pathlib import Path

from model.inference.catalog import CATALOG
from model.inference.config import DEVICES, ONNX_LAYOUTS, PRECISIONS, DetectorConfig
from model.inference.quantization.calibration_data import CalibrationData
from model.video import is_video

# Only `--calibrate` needs these, and `detect` starts faster without them.
lazy from model.data.discovery.open import open_dataset
lazy from model.evaluation.batch_prediction import select_calibration_data


def add_model_options(parser: argparse.ArgumentParser, with_calibration: bool = False) -> None:
    add = parser.add_argument_group("model").add_argument
    add(
        "--model",
        metavar="MODEL",
        help=f"{', '.join(CATALOG)}, or a model file (default: {DetectorConfig.source})",
    )
    add("--cfg", type=Path, metavar="FILE", help="the Darknet cfg, if it is not beside the weights")
    add("--names", type=Path, metavar="FILE", help="class names, one per line, if not beside the weights")
    add("--onnx-layout", choices=ONNX_LAYOUTS, help="the output layout of an ONNX model that is ambiguous")
    add("--size", type=int, metavar="N", help="image size in pixels (default: the model's own)")
    add(
        "--tiles",
        type=int,
        metavar="N",
        help="tiled inference for small objects, with N overlapping tiles along the longer side",
    )
    add("--device", choices=DEVICES, default="auto")
    add(
        "--precision",
        choices=PRECISIONS,
        default="auto",
        help="auto detects in INT8 where that is faster and passes its accuracy check; fp32 is exact",
    )
    if with_calibration:
        add(
            "--calibrate",
            type=Path,
            metavar="PATH",
            help="calibrate INT8 on this directory, dataset or video, even if the model has a calibration",
        )


def build_detector_config(arguments: argparse.Namespace) -> DetectorConfig:
    """Convert the model options to a config."""
    calibration_path = vars(arguments).get("calibrate") if arguments.precision != "fp32" else None
    return DetectorConfig(
        source=arguments.model or DetectorConfig.source,
        cfg_path=arguments.cfg,
        names_path=arguments.names,
        input_size=arguments.size,
        device=arguments.device,
        precision=arguments.precision,
        calibration_data=_load_calibration_data(calibration_path) if calibration_path else CalibrationData(),
        force_calibration=calibration_path is not None,
        tile_count=arguments.tiles,
        onnx_layout=arguments.onnx_layout,
    )


def _load_calibration_data(path: Path) -> CalibrationData:
    if path.is_file() and is_video(path.name):
        return CalibrationData((path,))
    return select_calibration_data(open_dataset(path))
