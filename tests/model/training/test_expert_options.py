import json

import pytest

from app.cli import main
from model.network.checkpoint import read_metadata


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


def test_expert_options_are_used_printed_and_stored_and_a_short_run_is_flagged(argv, tmp_path, capsys):
    assert (
        main([*argv, "--minutes", "1e-6", "--lr", "0.0001", "--batch-size", "16", "--freeze", "2", "--json"])
        == 0
    )
    captured = capsys.readouterr()
    result = json.loads(captured.out)
    assert (
        result["hyperparameters"].items()
        >= {"learning_rate": 0.0001, "batch_size": 16, "frozen_layers": 2}.items()
    )
    assert read_metadata(tmp_path / "m.safetensors").training.settings.batch_size == 16
    assert result["undertrained"]
    assert result["improved"] == (result["map50_95"] > result["before"]["map50_95"])
    assert "Too little time" in captured.err


@pytest.mark.parametrize(
    ("option", "expected_message"),
    [("--lr=nan", "learning rate"), ("--batch-size=0", "batch size"), ("--freeze=500", "can be frozen")],
)
def test_invalid_expert_option_is_refused(argv, option, expected_message, capsys):
    assert main([*argv, option]) == 1
    assert expected_message in capsys.readouterr().err
