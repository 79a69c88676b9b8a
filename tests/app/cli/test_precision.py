import json
import re
import shutil

import pytest

from app.cli import main
from model.inference.quantization import policy
from tests.support.small_models import write_small_model
from tests.support.toy_factories import create_toy_dataset


def test_calibrate_option_replaces_bundled_calibration(shared, tmp_path, capsys):
    def run_command(*arguments):
        model_options = [
            "--model",
            shared / "models/yolov3-tiny.weights",
            "--precision",
            "int8",
            "--size",
            320,
        ]
        status = main([*map(str, [*arguments, *model_options]), "--json"])
        return status, *capsys.readouterr()

    for directory in ("images", "labels"):
        (tmp_path / directory).mkdir()
        for path in sorted((shared / f"data/coco128/{directory}/val").iterdir())[:24]:
            shutil.copyfile(path, tmp_path / directory / path.name)
    shutil.copyfile(shared / "models/coco.names", tmp_path / "classes.txt")
    image_path = min((tmp_path / "images").iterdir())
    single_result = json.loads(run_command("detect", image_path, "--calibrate", tmp_path)[1])
    assert single_result != json.loads(run_command("detect", image_path)[1])
    assert single_result["boxes"]


@pytest.mark.parametrize(
    ("image_count", "options", "expected"),
    [
        (20, [], "on CPU (bf16|fp32)"),
        (20, ["--precision", "int8"], "on CPU int8"),
        (1, ["--precision", "int8"], "INT8 was rejected.*there is 1"),
        (24, [], "on CPU int8"),
        (24, ["--precision", "fp32"], "on CPU fp32"),
    ],
)
def test_detect_calibrates_for_long_job_and_names_precision(
    tmp_path, capsys, monkeypatch, image_count, options, expected
):
    monkeypatch.setattr(policy, "_CALIBRATION_COST_IN_INPUTS", 24)
    monkeypatch.setattr(policy, "_COMPILATION_COST_IN_MACS", 0)
    weights = write_small_model(tmp_path / "model")
    root = create_toy_dataset(tmp_path / "dataset", image_count)
    status = main(["detect", str(root), "--model", str(weights), "--json", *options])
    assert status == (image_count == 1)
    assert re.search(expected, capsys.readouterr().err)


def test_detect_falls_back_to_floating_point_and_says_why(tmp_path, capsys):
    weights = write_small_model(tmp_path / "model")
    root = create_toy_dataset(tmp_path / "dataset", 2)
    assert main(["detect", str(root), "--model", str(weights), "--json", "--calibrate", str(root)]) == 0
    output, stderr = capsys.readouterr()
    assert len(output.splitlines()) == 2
    assert re.search("INT8 is not in use: calibration takes 16.*\n.*on CPU (bf16|fp32)", stderr)


def test_evaluate_compares_models_in_one_precision(tmp_path, capsys):
    weights = write_small_model(tmp_path / "model")
    weights.with_suffix(".names").write_text("cat\ndog\n")
    root = create_toy_dataset(tmp_path / "dataset", 2)
    (root / "classes.txt").write_text("cat\ndog\n")
    assert main(["evaluate", str(root), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["precision"] == "int8"
    assert main(["evaluate", str(root), "--compare", str(weights), "--json"]) == 0
    result = json.loads(capsys.readouterr().out)
    assert result["precision"] == result["compared"]["precision"] != "int8"
