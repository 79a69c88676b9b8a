"""Measures `boxwright detect` on the car video against ONNX Runtime fp32, with start-up left out.

python -m benchmarks.inference.video_speedup --baseline-python ENV/bin/python [--avx2] [CHECKPOINT ...]

It times the lines of JSON that each program prints, for the starter, YOLOv3-tiny and each CHECKPOINT.
--avx2 measures again with AVX-512 and VNNI hidden from both programs; it needs Linux, cc and CPUID faulting.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.common.paths import BASELINES_DIRECTORY, REPOSITORY_ROOT, SAMPLE_VIDEO, TINY_WEIGHTS
from benchmarks.common.processes import run_command
from benchmarks.inference.onnx_baseline import BASELINE_ENVIRONMENT, BASELINE_SCRIPT, export_baseline_model
from model.inference.config import DetectorConfig
from model.inference.letterbox import Letterbox
from model.inference.loading import load_model
from model.network.layers import compute_max_stride
from model.video import VideoReader

_WARM_UP_FRAME_COUNT = 20


class FrameRate(NamedTuple):
    milliseconds_per_frame: float
    box_count: int
    messages: str


def measure_frame_rate(command: Sequence[str | Path], environment: Mapping[str, str]) -> FrameRate:
    """Run a command that prints one line of JSON per frame, and time the lines after the warm-up."""
    environment = {**os.environ, **BASELINE_ENVIRONMENT, **environment, "PYTHONUNBUFFERED": "1"}
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=environment
    ) as process:
        assert process.stdout and process.stderr
        lines = [(time.perf_counter(), line.count(b"xyxy")) for line in process.stdout]
        messages = process.stderr.read().decode().strip()
    if process.returncode:
        sys.exit(messages)
    times, box_counts = zip(*lines, strict=True)
    seconds = (times[-1] - times[_WARM_UP_FRAME_COUNT]) / (len(times) - 1 - _WARM_UP_FRAME_COUNT)
    return FrameRate(1000 * seconds, sum(box_counts), messages)


def compare_model(
    source: str, directory: Path, arguments: argparse.Namespace, environments: Mapping[str, Mapping[str, str]]
) -> None:
    """Print both programs' best rates in each environment. The baseline's graph has a static shape."""
    model = load_model(DetectorConfig(source))
    with VideoReader(SAMPLE_VIDEO) as reader:
        letterbox = Letterbox.from_image_size(
            reader.size, model.preprocessing, compute_max_stride(model.layers)
        )
    export_baseline_model(model, directory, letterbox.input_size)
    # The baseline cannot tile.
    options = ["--model", source, "--tiles", "1", "--json"]
    commands: list[Sequence[str | Path]] = [
        [arguments.baseline_python, BASELINE_SCRIPT, directory, SAMPLE_VIDEO],
        [sys.executable, REPOSITORY_ROOT / "main.py", "detect", SAMPLE_VIDEO, *options],
    ]
    for name, environment in environments.items():
        rounds = [
            [measure_frame_rate(command, environment) for command in commands]
            for _ in range(arguments.rounds)
        ]
        baseline, boxwright = map(min, zip(*rounds, strict=True))
        print(
            f"{name:8}{baseline.milliseconds_per_frame:9.2f} ms{boxwright.milliseconds_per_frame:9.2f} ms"
            f"{baseline.milliseconds_per_frame / boxwright.milliseconds_per_frame:7.2f}×"
            f"{baseline.box_count:6} /{boxwright.box_count:5}  {boxwright.messages}",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoints", nargs="*", metavar="CHECKPOINT", help="a fine-tuned model")
    parser.add_argument("--baseline-python", type=Path, required=True, help="a Python with ONNX Runtime")
    parser.add_argument("--avx2", action="store_true", help="also measure as a CPU that has only AVX2")
    parser.add_argument("--rounds", type=int, default=2, help="runs per command; the fastest is reported")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_name:
        directory = Path(temporary_name)
        environments: dict[str, dict[str, str]] = {"native": {}}
        if arguments.avx2:
            library = directory / "limit_to_avx2.so"
            run_command(
                "cc", "-O2", "-shared", "-fPIC", "-o", library, BASELINES_DIRECTORY / "limit_to_avx2.c"
            )
            environments["AVX2"] = {"LD_PRELOAD": str(library)}
        print(f"{'CPU':8}{'ONNX Runtime':>12}{'Boxwright':>12}{'Ratio':>8}{'Boxes':>13}")
        for source in (*arguments.checkpoints, "starter", str(TINY_WEIGHTS)):
            compare_model(source, directory, arguments, environments)


if __name__ == "__main__":
    main()
