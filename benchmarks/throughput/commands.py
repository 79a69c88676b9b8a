"""Measures each command from start to exit, on a dataset and a video, and on ten copies of them.

python -m benchmarks.throughput.commands
"""

import os
import tempfile
from functools import partial
from pathlib import Path

from app.cli.console import print_table
from benchmarks.common.datasets import write_repeated_dataset, write_repeated_video
from benchmarks.common.measurement import measure_seconds
from benchmarks.common.paths import COCO128_DIRECTORY, TINY_WEIGHTS
from benchmarks.common.processes import run_boxwright
from model.data.discovery.open import open_dataset

_TRAINING_SECONDS = 15


def measure_commands(copy_count: int, directory: Path) -> dict[str, float]:
    """Return each command's seconds, keyed by title. The commands share one cache, which starts empty."""
    os.environ["BOXWRIGHT_CACHE"] = str(directory / "cache")
    dataset = directory / "dataset"
    checkpoint = directory / "model.safetensors"
    write_repeated_dataset(dataset, open_dataset(COCO128_DIRECTORY), copy_count)
    video = write_repeated_video(directory, copy_count)
    evaluate_command = ("evaluate", dataset, "--model", TINY_WEIGHTS, "--split", "all")
    commands: dict[str, tuple[object, ...]] = {
        "inspect": ("inspect", dataset),
        "convert, to COCO": ("convert", dataset, "--to", "coco", "--out", directory / "coco"),
        f"train, {_TRAINING_SECONDS} s": (
            "train",
            dataset,
            "--out",
            checkpoint,
            "--minutes",
            _TRAINING_SECONDS / 60,
        ),
        "evaluate": evaluate_command,
        "evaluate, cached": evaluate_command,
        "audit, cached": ("audit", dataset, "--model", TINY_WEIGHTS),
        "export, to ONNX": (
            "export",
            "--model",
            checkpoint,
            "--to",
            "onnx",
            "--out",
            directory / "model.onnx",
        ),
        "frames, one per second": ("frames", video, "--every", 1, "--out", directory / "interval"),
        "frames, at scene changes": ("frames", video, "--changes", "--out", directory / "changes"),
    }
    return {title: measure_seconds(partial(run_boxwright, *command)) for title, command in commands.items()}


def main() -> None:
    with tempfile.TemporaryDirectory() as small_directory, tempfile.TemporaryDirectory() as large_directory:
        small_seconds = measure_commands(1, Path(small_directory))
        large_seconds = measure_commands(10, Path(large_directory))
    rows = [
        (title, f"{seconds:.2f}", f"{large_seconds[title]:.2f}", f"{large_seconds[title] / seconds:.1f}×")
        for title, seconds in small_seconds.items()
    ]
    print_table(("Seconds", "1 copy", "10 copies", "Ratio"), rows)


if __name__ == "__main__":
    main()
