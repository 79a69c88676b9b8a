"""Released checkpoints and .resume files load with every stored value."""

import json
from pathlib import Path

import msgspec
import pytest
from safetensors import safe_open

from model.files import compute_file_sha256
from model.network.checkpoint import read_checkpoint, read_metadata
from model.training.resume import load_resume_state
from model.training.run_history import list_runs

CHECKPOINT = Path("yolo/.boxwright/runs/unfinished.safetensors")
COMPACT_CHECKPOINT = Path("compact.safetensors")
RESUME_FILE = Path(f"{CHECKPOINT}.resume")

pytestmark = pytest.mark.usefixtures("golden_directory")


def assert_header_matches(header, path, metadata_key):
    """Assert that the decoded `header` encodes to every value stored under `metadata_key` in `path`."""
    with safe_open(path, "numpy") as file:
        expected = json.loads(file.metadata()[metadata_key])
    assert_contains(json.loads(msgspec.json.encode(header)) | {"format_version": 1}, expected)


def assert_contains(actual, expected):
    """Assert that two JSON values are equal, except for object keys that only `actual` has."""
    if isinstance(expected, dict):
        for key, item in expected.items():
            assert_contains(actual[key], item)
    elif isinstance(expected, list):
        for actual_item, expected_item in zip(actual, expected, strict=True):
            assert_contains(actual_item, expected_item)
    else:
        assert actual == expected


@pytest.mark.parametrize("path", [CHECKPOINT, COMPACT_CHECKPOINT], ids=["float32", "compact"])
def test_checkpoint_loads_every_metadata_field(path):
    assert_header_matches(read_metadata(path), path, "boxwright")


def test_checkpoint_lists_training_image_digests():
    names = ("approved", "dismissed", "empty", "replaced", "reviewed", "unsaved")
    expected = {compute_file_sha256(Path(f"yolo/images/train/{name}.png")) for name in names}
    assert read_checkpoint(CHECKPOINT, "").training_image_digests == expected


@pytest.mark.parametrize("path", [CHECKPOINT, COMPACT_CHECKPOINT], ids=["float32", "compact"])
def test_checkpoint_reproduces_released_detections(run_json_command, path):
    expected_boxes = json.loads(Path("detections.json").read_bytes())[path.name]["boxes"]
    output = run_json_command(f"detect yolo/images/val/val1.png --model {path} --device cpu --precision fp32")
    assert expected_boxes
    for actual, expected in zip(output["boxes"], expected_boxes, strict=True):
        assert actual["class"] == expected["class"]
        assert actual["score"] == pytest.approx(expected["score"], abs=0.002)
        assert actual["xyxy"] == pytest.approx(expected["xyxy"], abs=0.05)


def test_resume_file_keeps_its_weights_and_every_field_except_the_adam_settings():
    state = load_resume_state(RESUME_FILE)
    with safe_open(RESUME_FILE, "numpy") as file:
        expected = json.loads(file.metadata()["boxwright-run"])
        assert all((values == file.get_tensor(key)).all() for key, values in state.weights.items())
    for key in ("rate", "output_rate", "frozen_kernels"):
        del expected["plan"][key]
    assert_contains(json.loads(msgspec.json.encode(state.trainer_state)) | {"format_version": 1}, expected)


def test_run_history_lists_unfinished_run(golden_directory):
    (run,) = list_runs(golden_directory / "yolo")
    assert run.name == "unfinished"
    assert run.is_unfinished


def test_resume_finishes_remaining_steps(run_json_command):
    released_map50 = read_metadata(CHECKPOINT).training.scores.map50
    result = run_json_command(f"train yolo --resume --out {CHECKPOINT} --device cpu --precision fp32")
    # 303 steps of 4 images, over 6 training images.
    assert result["epochs"] == pytest.approx(202)
    assert result["map50"] >= released_map50
    assert not result["stopped"]
    assert not RESUME_FILE.exists()
