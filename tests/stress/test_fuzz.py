"""A short run of the fuzzer, and proof that it detects each kind of failure."""

import subprocess
import sys
from random import Random

import pytest

from model.errors import BoxwrightError, FileError

if sys.platform != "linux":
    pytest.skip("the resource limits need Linux", allow_module_level=True)

from tests.stress.fuzz import trial


def test_mutated_files_load_or_raise_clear_errors(pytestconfig):
    command = [sys.executable, "-m", "tests.stress.fuzz", "--trials", "10"]
    process = subprocess.run(command, cwd=pytestconfig.rootpath, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout + process.stderr
    rows = [line.split() for line in process.stdout.splitlines()[1:]]
    assert sum(int(loaded_count) for _, loaded_count, *_ in rows) > 40
    assert sum(int(rejected_count) for _, _, rejected_count, *_ in rows) > 40


@pytest.mark.parametrize(
    ("failure", "expected_outcome"),
    [
        (FileError("labels.txt", "the file is corrupt"), "rejected"),
        (BoxwrightError("the file is corrupt"), "error message names no file"),
        (BoxwrightError("labels.txt: " + "x" * 2000), "error message is not one printable line"),
        (KeyError("id"), "KeyError at tests/"),
        ("memory", "MemoryError"),
        ("time", "CpuTimeLimitExceeded"),
    ],
)
def test_run_trial_distinguishes_failures_from_rejections(failure, expected_outcome, tmp_path, monkeypatch):
    def consume_inputs(_):
        if failure == "memory":
            bytes(2 * trial.MAX_EXTRA_MEMORY_BYTES)
        while failure == "time":
            Random(0).random()
        raise failure

    if failure == "time":
        monkeypatch.setattr(trial, "MAX_CPU_SECONDS", 0.05)
    (tmp_path / "labels.txt").touch()
    outcome, _ = trial.run_trial(tmp_path, trial.FuzzTarget(print, {}, consume_inputs))
    assert outcome.startswith(expected_outcome)
