import json
import signal

import pytest

from app.cli import main
from model.training.train_step import TrainStep
from tests.support.toy_factories import create_toy_dataset


@pytest.fixture
def argv(toy_config, dataset_root, tmp_path):
    return [
        "train",
        str(dataset_root),
        "--model",
        toy_config.source,
        "--out",
        str(tmp_path / "m.safetensors"),
    ]


def test_train_prints_json_and_modifies_neither_dataset_nor_existing_model(argv, dataset_root, capsys):
    dataset_paths = sorted(dataset_root.rglob("*"))
    assert main([*argv, "--epochs", "2", "--json"]) == 0
    captured = capsys.readouterr()
    result = json.loads(captured.out)
    assert (result["epochs"], result["validation_images"], set(result["ap50"])) == (2, 12, {"red", "blue"})
    assert "with 32 training and 12 validation images" in captured.err
    assert sorted(dataset_root.rglob("*")) == dataset_paths
    assert main(argv) == 1
    assert "already exists" in capsys.readouterr().err
    assert main([*argv, "--minutes", "0.0001", "--force"]) == 0
    assert "mAP50:95" in capsys.readouterr().out
    assert main([*argv, "--model", argv[-1], "--force"]) == 1
    assert "starts from this model" in capsys.readouterr().err


def test_sigint_saves_the_model_and_resume_completes_the_run(argv, capsys, monkeypatch, tmp_path):
    run_step = TrainStep.run_step

    def run_step_after_sigint(*args):
        signal.raise_signal(signal.SIGINT)
        return run_step(*args)

    with monkeypatch.context() as patch:
        patch.setattr(TrainStep, "run_step", run_step_after_sigint)
        assert main([*argv, "--epochs", "2", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["stopped"]
    assert (tmp_path / "m.safetensors").exists()
    assert main(argv) == 1
    assert "--resume" in capsys.readouterr().err
    assert main([*argv, "--resume", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["epochs"] == 2


@pytest.mark.parametrize(
    ("options", "expected_message"),
    [
        (["--minutes", "0"], "more than zero"),
        (["--minutes", "nan"], "more than zero"),
        (["--epochs", "0"], "number of epochs"),
        (["--seed", "-1"], "seed"),
        (["--out", "model.pt"], "must end in .safetensors"),
        (["--precision", "int8"], "detection only"),
        (["--size", "50"], "multiple of"),
        (["--resume"], "no unfinished run"),
    ],
)
def test_train_rejects_invalid_options(argv, capsys, options, expected_message):
    assert main([*argv, *options]) == 1
    assert expected_message in capsys.readouterr().err


def test_train_rejects_a_dataset_with_one_labeled_image(argv, capsys, tmp_path):
    argv[1] = str(create_toy_dataset(tmp_path / "one", image_count=1))
    assert main(argv) == 1
    assert "too few labels" in capsys.readouterr().err
