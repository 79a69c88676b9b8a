import json
import shutil

import numpy as np
import pytest

from app.cli import main
from model.images import read_image, write_image
from model.video import VideoReader, VideoWriter
from tests.support.small_models import write_small_model


@pytest.fixture
def run_detect(capsys, tmp_path):
    """Run `boxwright detect` with a small model, and return (status, stdout, stderr)."""
    weights_path = write_small_model(tmp_path / "model")

    def run_command(*arguments):
        status = main(["detect", "--model", str(weights_path), *map(str, arguments)])
        return status, *capsys.readouterr()

    return run_command


@pytest.fixture
def image_directory(tmp_path):
    for name, width in (("a10.png", 40), ("a2.png", 3000), ("sub/b.jpg", 64)):
        write_image(tmp_path / "in" / name, np.full((48, width, 3), 200, np.uint8))
    return tmp_path / "in"


def test_json_output_matches_reference(run_detect, shared):
    reference_directory = shared / "reference/yolov3-tiny"
    image_id = "000000000139.jpg"
    weights_path = shared / "models/yolov3-tiny.weights"
    _, stdout, _ = run_detect(
        reference_directory / image_id, "--model", weights_path, "--precision", "fp32", "--json"
    )
    result = json.loads(stdout)
    expected_boxes = json.loads((reference_directory / "expected.json").read_text())[image_id]
    assert (result["image"], result["size"], result["boxes"][0]["class"]) == (image_id, [416, 416], "tv")
    for actual, expected in zip(result["boxes"], expected_boxes, strict=True):
        assert actual["xyxy"] == pytest.approx(expected["xyxy"], abs=0.5)


def test_unreadable_image_in_directory_is_reported_and_skipped(run_detect, image_directory):
    (image_directory / "a3.jpg").write_text("not an image")
    status, stdout, stderr = run_detect(image_directory, "--json")
    assert [json.loads(line)["image"] for line in stdout.splitlines()] == ["a2.png", "a10.png", "sub/b.jpg"]
    assert status == 0
    assert "a3.jpg: this is not a JPEG" in stderr
    assert run_detect(image_directory / "a3.jpg")[0] == 1


def test_table_lists_images_without_detections(run_detect, image_directory):
    lines = run_detect(image_directory, "--conf", 1)[1].splitlines()
    assert [line.split()[:2] for line in lines[:2]] == [["image", "class"], ["a2.png", "-"]]


def test_save_writes_full_size_images_and_overwrites_only_with_force(run_detect, image_directory, tmp_path):
    output_directory = tmp_path / "out"
    assert run_detect(image_directory, "--save", output_directory)[0] == 0
    assert read_image(output_directory / "a2.png").size == (3000, 48)
    assert (read_image(output_directory / "a10.png").pixels != 200).any()
    (output_directory / "sub/b.jpg").write_text("existing")
    status, _, stderr = run_detect(image_directory, "--save", output_directory)
    assert status == 1
    assert "--force" in stderr
    assert (output_directory / "sub/b.jpg").read_text() == "existing"
    assert run_detect(image_directory, "--save", output_directory, "--force")[0] == 0
    assert read_image(output_directory / "sub/b.jpg").size == (64, 48)


@pytest.mark.parametrize(("source", "destination"), [(".", "."), ("a10.png", "."), (".", "sub")])
def test_save_never_overwrites_source_images(run_detect, image_directory, source, destination):
    shutil.copy(image_directory / "a10.png", image_directory / "sub")
    expected = {path: path.read_bytes() for path in image_directory.rglob("*.*")}
    status, _, stderr = run_detect(
        image_directory / source, "--save", image_directory / destination, "--force"
    )
    assert status == 1
    assert "another directory" in stderr
    assert {path: path.read_bytes() for path in image_directory.rglob("*.*")} == expected


def test_video_gives_one_json_line_per_frame_and_annotated_video(run_detect, tmp_path):
    with VideoWriter(tmp_path / "clip.avi", 10, (64, 48)) as writer:
        for frame_index in range(12):
            writer.write(np.full((48, 64, 3), 20 * frame_index, np.uint8))
    _, stdout, _ = run_detect(tmp_path / "clip.avi", "--json", "--save", tmp_path / "out")
    assert [json.loads(line)["frame"] for line in stdout.splitlines()] == list(range(12))
    with VideoReader(tmp_path / "out/clip.mp4") as reader:
        assert (len(list(reader)), reader.fps, reader.size) == (12, 10, (64, 48))


def test_invalid_arguments_exit_with_error_naming_cause(run_detect, image_directory, tmp_path):
    (tmp_path / "empty").mkdir()
    for arguments, cause in (
        ([tmp_path / "absent.jpg"], "absent.jpg: "),
        ([tmp_path / "empty"], "no JPEG"),
        ([image_directory, "--model", "yolov9"], "yolov9: this is neither"),
        ([image_directory, "--model", "yolov3-spp"], "boxwright download yolov3-spp"),
        ([image_directory, "--save", image_directory / "a2.png"], "not a directory"),
    ):
        status, stdout, stderr = run_detect(*arguments)
        assert (status, stdout) == (1, "")
        assert cause in stderr
