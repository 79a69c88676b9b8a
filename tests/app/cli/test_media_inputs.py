"""The image and video cases in `shared/inputs`, through the command line."""

import json

import av
import numpy as np
import pytest
from PIL import Image

from app.cli import main


@pytest.fixture
def run_command(shared, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run_command(command, input_path, *options):
        assert main([command, str(shared / "inputs" / input_path), *options]) == 0
        return capsys.readouterr().out

    return run_command


@pytest.mark.parametrize("case", ["yolo-heic-photos", "yolo-multiband-tiff", "yolo-web-image-formats"])
def test_inspect_reads_every_image_and_label(shared, run_command, case):
    expected = json.loads((shared / "inputs" / case / "expected.json").read_text())
    result = json.loads(run_command("inspect", f"{case}/data", "--json"))
    assert (result["problems"], result["classes"]) == ([], expected["classes"])
    assert result["images"].keys() == expected["images"].keys()
    for image_id, image in expected["images"].items():
        boxes = [[box["class"], *box["xyxy"]] for box in result["images"][image_id]["boxes"]]
        assert result["images"][image_id]["size"] == image["size"]
        assert boxes == [pytest.approx(box, abs=0.01) for box in image["boxes"]]


@pytest.mark.parametrize(
    ("input_path", "row_count"),
    [("detect-skips-other-formats/data", 3), ("video-suffix-taken-for-image/data/quay.asf", 20)],
)
def test_detect_prints_a_row_for_each_image_or_frame(run_command, input_path, row_count):
    assert len(run_command("detect", input_path, "--json", "--save", "out").splitlines()) == row_count


@pytest.mark.parametrize(
    ("case", "measure", "minimum", "maximum"),
    [("image-deep-colour-is-dark", np.median, 235, 240), ("image-thermal-is-flat", np.ptp, 64, 255)],
)
def test_detect_saves_deep_images_with_visible_levels(run_command, tmp_path, case, measure, minimum, maximum):
    run_command("detect", f"{case}/data", "--conf", "1", "--save", "out")
    levels = [measure(np.asarray(Image.open(path).convert("L"))) for path in (tmp_path / "out").iterdir()]
    assert minimum <= min(levels) <= max(levels) <= maximum


def test_detect_keeps_the_duration_of_a_video_with_dropped_frames(run_command, tmp_path):
    run_command("detect", "video-dropped-frames-sped-up/data/quay.mkv", "--conf", "1", "--save", "out")
    with av.open(tmp_path / "out/quay.mp4") as container:
        assert container.duration / av.time_base == pytest.approx(4, abs=0.1)
        assert (container.streams.video[0].cctx.name, container.streams.video[0].frames) == ("h264", 40)


def test_frames_have_the_display_aspect_ratio(run_command, tmp_path):
    run_command("frames", "video-non-square-pixels/data/quay.mp4", "--out", "out")
    assert {Image.open(path).size for path in (tmp_path / "out").iterdir()} == {(128, 64)}
