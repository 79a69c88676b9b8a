"""Runs the benchmarks in sequence, with the baselines whose executables are given. See docs/benchmarks.md."""

import argparse
import os
import subprocess
import sys
from typing import NamedTuple

from benchmarks.common.paths import (
    BCCD_DIRECTORY,
    COCO128_DIRECTORY,
    COCO128_IMAGE_DIRECTORY,
    RACCOON_DIRECTORY,
    TINY_WEIGHTS,
)

GROUPS = ("inference", "gui", "throughput", "quality")


class Benchmark(NamedTuple):
    """One invocation of the module `benchmarks.<module>`."""

    module: str
    arguments: tuple[object, ...] = ()
    limit_to_avx2: bool = False


def list_benchmarks(arguments: argparse.Namespace) -> list[Benchmark]:
    """Return every invocation, in running order."""
    onnx_baseline = ("--baseline-python", arguments.onnx_python)
    training_baseline = ("--baseline-python", arguments.training_python) if arguments.training_python else ()
    seeds = ("--seeds", *arguments.seeds)
    return [
        *(
            Benchmark("inference.latency", (*onnx_baseline, "--model", model), limit_to_avx2)
            for limit_to_avx2 in (False, True)
            for model in ("yolov3-tiny", "yolov3")
        ),
        Benchmark("inference.precision"),
        Benchmark("inference.detect_command", onnx_baseline),
        Benchmark("inference.detect_command", (*onnx_baseline, "--copies", 10, "--rounds", 1)),
        Benchmark("inference.video_speedup", onnx_baseline),
        Benchmark("inference.starter"),
        Benchmark("gui.input_latency", ("--baselines", *arguments.labeling_programs)),
        Benchmark("gui.live_video"),
        Benchmark("gui.image_grid"),
        Benchmark("gui.auto_label", (TINY_WEIGHTS, COCO128_IMAGE_DIRECTORY)),
        Benchmark("gui.review_panel", (COCO128_DIRECTORY,)),
        Benchmark("gui.evaluate_panel", ("--model", TINY_WEIGHTS)),
        Benchmark("gui.train_panel"),
        Benchmark("gui.online_learning", (BCCD_DIRECTORY, RACCOON_DIRECTORY)),
        *(
            Benchmark("throughput.datasets", (scenario, "--images", image_count))
            for scenario in ("yolo", "coco")
            for image_count in (10_000, 100_000)
        ),
        Benchmark("throughput.datasets", ("crowded",)),
        Benchmark("throughput.commands"),
        Benchmark("throughput.evaluation", ("metrics",)),
        Benchmark("throughput.evaluation", ("metrics", "--images", 50_000, "--no-baseline")),
        Benchmark(
            "throughput.evaluation", ("end-to-end", COCO128_DIRECTORY, "--model", TINY_WEIGHTS, "--copies", 1)
        ),
        Benchmark("throughput.evaluation", ("end-to-end", COCO128_DIRECTORY, "--model", TINY_WEIGHTS)),
        Benchmark("quality.training", (*seeds, *training_baseline)),
        Benchmark("quality.training", (BCCD_DIRECTORY, RACCOON_DIRECTORY, *seeds)),
        Benchmark("quality.tiling", (TINY_WEIGHTS, COCO128_DIRECTORY)),
        Benchmark("quality.tiling", (TINY_WEIGHTS, BCCD_DIRECTORY, "--train", 60)),
        Benchmark("quality.box_propagation"),
        Benchmark("quality.audit", (TINY_WEIGHTS, RACCOON_DIRECTORY, BCCD_DIRECTORY, "--seeds", 1)),
        Benchmark("quality.labeling_effort", (RACCOON_DIRECTORY, BCCD_DIRECTORY, "--images", "50")),
        Benchmark("quality.find_similar", (BCCD_DIRECTORY,)),
        Benchmark("quality.click_to_box", ("--images", 10)),
    ]


def run_benchmark(benchmark: Benchmark) -> bool:
    """Run a benchmark in a new process and return whether it succeeded."""
    command_line = [f"benchmarks.{benchmark.module}", *map(str, benchmark.arguments)]
    title = " ".join(command_line)
    environment = dict(os.environ)
    if benchmark.limit_to_avx2:
        environment["ONEDNN_MAX_CPU_ISA"] = "AVX2"
        title += ", limited to AVX2"
    print(f"\n## {title}", flush=True)
    return subprocess.run([sys.executable, "-m", *command_line], env=environment).returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--onnx-python", help="a Python with baselines/inference-requirements.txt installed")
    parser.add_argument(
        "--training-python", help="a Python with baselines/training-requirements.txt installed"
    )
    parser.add_argument(
        "--labeling-programs", nargs="*", default=[], help="paths of labelme and xanylabeling"
    )
    parser.add_argument("--seeds", nargs="+", default=[0], help="seeds of the training benchmark")
    parser.add_argument("--only", nargs="+", choices=GROUPS, default=GROUPS)
    arguments = parser.parse_args()
    if "inference" in arguments.only and not arguments.onnx_python:
        parser.error("the inference benchmarks require --onnx-python")
    failed_modules = [
        benchmark.module
        for benchmark in list_benchmarks(arguments)
        if benchmark.module.partition(".")[0] in arguments.only and not run_benchmark(benchmark)
    ]
    if failed_modules:
        print(f"\nFailed: {', '.join(failed_modules)}")
    return len(failed_modules)


if __name__ == "__main__":
    sys.exit(main())
