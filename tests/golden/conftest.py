import json
import shutil
from pathlib import Path

import pytest

from app.cli import main


@pytest.fixture
def golden_directory(tmp_path, monkeypatch):
    """Return a writable copy of the golden files, which is also the working directory."""
    directory = shutil.copytree(Path(__file__).parent / "data", tmp_path / "golden")
    monkeypatch.chdir(directory)
    return directory


@pytest.fixture
def run_json_command(golden_directory, capsys):
    """Return a function that runs a command line with `--json` and parses its first line of output."""

    def run_command(command_line):
        exit_code = main([*command_line.split(), "--json"])
        output = capsys.readouterr()
        assert exit_code == 0, output.err
        return json.loads(output.out.splitlines()[0])

    return run_command
