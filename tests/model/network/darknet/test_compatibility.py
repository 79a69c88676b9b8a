import struct

import pytest

from app.cli import main
from tests.support.small_models import SMALL_CFG, load_model_file, write_small_model


@pytest.mark.parametrize(
    ("revision", "net_option", "is_stretched"),
    [(0, "", False), (5, "", True), (5, "letter_box=1", False), (0, "mosaic=1", True)],
)
def test_weights_from_the_fork_are_stretched(tmp_path, revision, net_option, is_stretched):
    path = write_small_model(tmp_path / "model")
    path.write_bytes(struct.pack("<3i", 0, 2, revision) + path.read_bytes()[12:])
    path.with_suffix(".cfg").write_text(SMALL_CFG.replace("[net]", f"[net]\n{net_option}"))
    assert load_model_file(path).preprocessing.stretch == is_stretched


@pytest.mark.parametrize(
    ("head_option", "expected"),
    [
        ("", "Hank.ai's), the original Darknet, pytorchyolo and Boxwright.\n"),
        ("scale_x_y=4", "Do not use pytorchyolo, which does not support scale_x_y.\n"),
    ],
)
def test_export_names_the_readers_that_run_it(tmp_path, capsys, head_option, expected):
    path = write_small_model(tmp_path / "model")
    path.with_suffix(".cfg").write_text(SMALL_CFG.replace("[net]", "[net]\nletter_box=1") + head_option)
    assert main(["export", "--model", str(path), "--to", "darknet", "--out", str(tmp_path / "a")]) == 0
    assert capsys.readouterr().err.endswith(expected)
    keys = {line.partition("=")[0] for line in (tmp_path / "a.cfg").read_text().splitlines()}
    assert keys >= {
        "momentum",
        "decay",
        "learning_rate",
        "burn_in",
        "max_batches",
        "policy",
        "steps",
        "scales",
    }
