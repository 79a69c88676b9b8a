"""Exports a model for the ONNX Runtime baseline, and controls the baseline's process."""

import os
import subprocess
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
import numpy as np
import torch

from benchmarks.baselines.onnx_runtime import INPUT_SIZE
from benchmarks.common.paths import BASELINES_DIRECTORY
from model.boxes import Size
from model.images import DecodedImage
from model.network.layers import get_heads
from model.network.model import Model
from model.network.torch_module import Network
from model.network.weights import fuse_conv_batch_norm

BASELINE_NAME = "ONNX Runtime fp32"
BASELINE_SCRIPT = BASELINES_DIRECTORY / "onnx_runtime.py"
BASELINE_ENVIRONMENT = {"ORT_DISABLE_TELEMETRY": "1"}
_THREAD_SPIN_SECONDS = 0.1

type BaselineTiming = tuple[float, float, int]
"""One frame's total seconds, seconds in the network, and box count."""


def export_baseline_model(model: Model, output_directory: Path, input_size: Size | None = None) -> None:
    """Write `model.onnx` and `model.json`. Without `input_size`, the height and width are dynamic."""
    width, height = input_size or (INPUT_SIZE, INPUT_SIZE)
    network = Network(*fuse_conv_batch_norm(model.layers, model.weights)).eval()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            network,
            (torch.zeros(1, 3, height, width),),
            output_directory / "model.onnx",
            input_names=["images"],
            dynamic_axes=None if input_size else {"images": {2: "height", 3: "width"}},
            dynamo=False,
        )
    heads = get_heads(model.layers)
    config = (
        model.preprocessing.input_size,
        [head.anchors for head in heads],
        [head.scale_xy for head in heads],
    )
    (output_directory / "model.json").write_bytes(msgspec.json.encode(config))


@contextmanager
def start_baseline(
    python: Path, model: Model, images: list[DecodedImage], input_size: Size
) -> Iterator[Callable[[], list[BaselineTiming]]]:
    """Start the baseline with `python`, and yield a function that times one pass over `images`."""
    with tempfile.TemporaryDirectory() as temporary_name:
        directory = Path(temporary_name)
        export_baseline_model(model, directory, input_size)
        np.save(directory / "frames.npy", np.stack([image.pixels for image in images]))
        with subprocess.Popen(
            [python, BASELINE_SCRIPT, directory],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | BASELINE_ENVIRONMENT,
        ) as process:

            def measure_pass() -> list[BaselineTiming]:
                assert process.stdin and process.stdout
                process.stdin.write(b"\n")
                process.stdin.flush()
                timings = msgspec.json.decode(process.stdout.readline(), type=list[BaselineTiming])
                # ONNX Runtime's threads keep spinning after a run, and would slow the next measurement.
                time.sleep(_THREAD_SPIN_SECONDS)
                return timings

            yield measure_pass
