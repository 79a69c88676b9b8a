"""`boxwright [PATH]`: open the window."""

import argparse
import builtins
import gc
import importlib
import os
import sys
from pathlib import Path

from app.cli.model_options import add_model_options, build_detector_config
from model.errors import BoxwrightError
lazy from app.launch import run_application
lazy from app.state.prediction_file import PredictionRequest

_DISPLAY_VARIABLES = ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "path", nargs="?", metavar="PATH", help="an image, directory, dataset file, video or stream URL"
    )
    add_model_options(parser)
    # Not `add_prediction_options`, whose imports would add 80 ms to every launch.
    parser.add_argument(
        "--predictions",
        type=Path,
        metavar="FILE|DIR",
        help="show COCO results, YOLO text files or `detect --json` lines instead of a model",
    )
    parser.add_argument(
        "--category-ids",
        choices=("from-0", "from-1", "coco", "dataset"),
        help="how the predictions number their classes",
    )


def run_command(arguments: argparse.Namespace) -> None:
    if arguments.predictions and (arguments.model or not arguments.path):
        raise BoxwrightError("--predictions requires a dataset's PATH, and cannot be combined with --model")
    if arguments.category_ids and not arguments.predictions:
        raise BoxwrightError("--category-ids requires --predictions")
    # Qt aborts the process if it cannot connect to a display.
    if sys.platform == "linux" and not any(map(os.environ.get, _DISPLAY_VARIABLES)):
        raise BoxwrightError(
            "there is no display for the window; `boxwright --help` lists the commands that need none"
        )
    # Startup allocates many objects and frees few. `run_application` enables the collector again.
    gc.disable()
    _import_qt_without_hook()
    config = build_detector_config(arguments)
    predictions = None
    if arguments.predictions:
        predictions = PredictionRequest(arguments.predictions, arguments.names, arguments.category_ids)
    run_application(arguments.path, config, arguments.model is not None, predictions)


def _import_qt_without_hook() -> None:
    """Import PySide6 and remove its import hook, which reads the source of every later module.

    The hook serves `from __feature__ import ...` and `from PySide6.X import *`. Boxwright uses neither.
    """
    builtin_import = builtins.__import__
    importlib.import_module("PySide6.QtCore")
    builtins.__import__ = builtin_import
