"""Measures `boxwright detect` from start to exit, on images and on a video, against ONNX Runtime fp32.

python -m benchmarks.inference.detect_command --baseline-python ENV/bin/python [--copies 10]
"""

import argparse
import compileall
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.common.datasets import write_repeated_video
from benchmarks.common.paths import COCO128_IMAGE_DIRECTORY, REPOSITORY_ROOT, TINY_WEIGHTS
from benchmarks.inference.onnx_baseline import (
    BASELINE_ENVIRONMENT,
    BASELINE_NAME,
    BASELINE_SCRIPT,
    export_baseline_model,
)
from model.inference.config import DetectorConfig
from model.inference.loading import load_model

type Command = Sequence[str | Path]


class CommandTiming(NamedTuple):
    seconds: float
    frame_count: int
    box_count: int


def write_repeated_images(directory: Path, copy_count: int) -> Path:
    """Copy the COCO photos into `copy_count` subdirectories, and return their parent."""
    root = directory / "images"
    for index in range(copy_count):
        # The copy inherits the source's permissions, which may be read-only.
        shutil.copytree(COCO128_IMAGE_DIRECTORY, root / str(index)).chmod(0o700)
    return root


def measure_command(command: Command, cache_directory: Path) -> CommandTiming:
    """Time a command that prints one line of JSON per frame."""
    environment = os.environ | BASELINE_ENVIRONMENT | {"BOXWRIGHT_CACHE": str(cache_directory)}
    start_time = time.perf_counter()
    output = subprocess.run(command, stdout=subprocess.PIPE, env=environment, check=True).stdout
    return CommandTiming(time.perf_counter() - start_time, output.count(b"\n"), output.count(b"xyxy"))


def compare_commands(source: Path, model_directory: Path, baseline_python: Path, round_count: int) -> None:
    """Print each command's best time on `source`."""
    cache_directory = model_directory / "cache"
    detect_command: Command = [
        sys.executable,
        "-m",
        "main",
        "detect",
        source,
        "--model",
        TINY_WEIGHTS,
        "--json",
    ]
    commands: dict[str, Command] = {
        BASELINE_NAME: [baseline_python, BASELINE_SCRIPT, model_directory, source],
        "Boxwright": detect_command,
        "Boxwright fp32": [*detect_command, "--precision", "fp32"],
    }
    timings: dict[str, list[CommandTiming]] = {name: [] for name in commands}
    for _ in range(round_count):
        for name, command in commands.items():
            timings[name].append(measure_command(command, cache_directory))
    print(source.name)
    for name in timings:
        seconds, frame_count, box_count = min(timings[name])
        speedup = min(timings[BASELINE_NAME]).seconds / seconds
        print(
            f"{name:30}{seconds:7.2f} s{speedup:6.2f}×{frame_count:6} frames{box_count:6} boxes", flush=True
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--baseline-python", type=Path, required=True, help="a Python with ONNX Runtime")
    parser.add_argument("--copies", type=int, default=1, help="copies of the 128 images and 377 video frames")
    parser.add_argument("--rounds", type=int, default=3, help="runs per command; the fastest is reported")
    arguments = parser.parse_args()
    # pip compiles an installed package to bytecode, as it has the baseline's libraries.
    for package in ("app", "model"):
        compileall.compile_dir(REPOSITORY_ROOT / package, quiet=1)
    with tempfile.TemporaryDirectory() as temporary_name:
        directory = Path(temporary_name)
        export_baseline_model(load_model(DetectorConfig(str(TINY_WEIGHTS))), directory)
        sources = (
            write_repeated_images(directory, arguments.copies),
            write_repeated_video(directory, arguments.copies),
        )
        for source in sources:
            compare_commands(source, directory, arguments.baseline_python, arguments.rounds)


if __name__ == "__main__":
    main()
