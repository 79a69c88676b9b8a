import logging

import pytest

from app.cli import COMMANDS, main


@pytest.mark.parametrize("command", [[], *([name] for name in COMMANDS)], ids=" ".join)
def test_help_lists_verbose_for_every_command(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([*command, "--help"])
    assert "--verbose" in capsys.readouterr().out


def test_debug_records_are_printed_only_with_verbose(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("app.cli.inspect.run_command", lambda _: logging.getLogger("model").debug("a record"))
    assert main(["inspect", str(tmp_path), "--verbose"]) == 0
    assert "a record" in capsys.readouterr().err
    assert main(["inspect", str(tmp_path)]) == 0
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(
    ("args", "expected_message"),
    [
        (["detect", "a.jpg", "--conf", "high"], "high is not a number"),
        (["detect", "a.jpg", "--nms", "nan"], "nan is not between 0 and 1"),
        (["frames", "a.mp4", "--out", "frames", "--changes", "0"], "0 is not greater than 0"),
        (["frames", "a.mp4", "--out", "frames", "--every", "0"], "0 is not between 0.001 and 1,000,000"),
    ],
)
def test_invalid_number_is_a_usage_error(args, expected_message, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(args)
    assert expected_message in capsys.readouterr().err
