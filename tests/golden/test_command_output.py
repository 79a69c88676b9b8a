"""The JSON keys and file names that users' scripts depend on. Keys may be added, but never removed."""

import json
from pathlib import Path

import cv2
import pytest

MODEL = "yolo/.boxwright/runs/unfinished.safetensors"
MODEL_OPTIONS = f"--model {MODEL} --device cpu --precision fp32"
COMMAND_LINES = {
    "audit": f"audit yolo {MODEL_OPTIONS}",
    "convert": "convert coco --to voc --out copy --include-unlabelled",
    "detect image": f"detect yolo/images/val/val1.png {MODEL_OPTIONS}",
    "detect video": f"detect clip.avi {MODEL_OPTIONS}",
    "evaluate": f"evaluate yolo --split train --coco-summary --compare compact.safetensors {MODEL_OPTIONS}",
    "export": f"export --to onnx --out model.onnx {MODEL_OPTIONS}",
    "frames": "frames clip.avi --out frames",
    "inspect": "inspect coco",
    "train": f"train yolo --resume --out {MODEL} --device cpu --precision fp32",
}


def collect_key_paths(value, prefix=""):
    """Return the path of every object key in a JSON value. The items of an array share one path."""
    if isinstance(value, list):
        return {path for item in value for path in collect_key_paths(item, f"{prefix}[]")}
    paths = set()
    if isinstance(value, dict):
        for key, item in value.items():
            paths |= {f"{prefix}.{key}", *collect_key_paths(item, f"{prefix}.{key}")}
    return paths


def write_command_inputs():
    """Add a video, a mislabeled box and an unreadable image, so that no array in the output is empty."""
    writer = cv2.VideoWriter("clip.avi", cv2.VideoWriter.fourcc(*"MJPG"), 10, (64, 64))
    writer.write(cv2.imread("yolo/images/val/val1.png"))
    writer.release()
    Path("yolo/labels/train/reviewed.txt").write_text("0 0.25 0.3125 0.375 0.375\n" * 2)
    Path("coco/images/train/replaced.png").write_bytes(b"not an image")


@pytest.mark.parametrize("command", COMMAND_LINES)
def test_json_output_keeps_released_keys(run_json_command, command):
    write_command_inputs()
    expected_paths = set(json.loads(Path("json_keys.json").read_bytes())[command])
    actual_paths = collect_key_paths(run_json_command(COMMAND_LINES[command]))
    assert expected_paths - actual_paths == set()


def test_report_keeps_released_file_names(run_json_command):
    run_json_command(f"evaluate yolo --report report --compare compact.safetensors {MODEL_OPTIONS}")
    plots = ("confidence", "confusions", "precision-recall")
    tables = ("classes", "coco-summary", "confusions", "differences", "disagreements")
    assert {path.name for path in Path("report").iterdir()} >= {
        "report.html",
        "predictions.json",
        *(f"{name}.{suffix}" for name in plots for suffix in ("png", "svg")),
        *(f"{name}.csv" for name in tables),
    }
