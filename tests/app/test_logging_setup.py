"""The log file: rotation, redaction and fallback."""

import logging

import pytest

from app.logging_setup import MAX_LOG_BYTES, configure_logging, log_unexpected_error
from app.workers.training.messages import TrainingFailure


@pytest.fixture(autouse=True)
def log_path(tmp_path, monkeypatch):
    monkeypatch.setenv("BOXWRIGHT_CACHE", str(tmp_path))
    for name in ("app", "model"):
        monkeypatch.setattr(logging.getLogger(name), "handlers", [])
    return tmp_path / "logs/errors.log"


def test_log_rotates_at_size_limit_and_keeps_newest_errors(log_path):
    for index in range(60):
        log_unexpected_error(ValueError(f"error {index} " + "x" * 100_000))
    sizes = {path.name: path.stat().st_size for path in log_path.parent.iterdir()}
    assert sizes.keys() == {"errors.log", "errors.old.log"}
    assert max(sizes.values()) <= MAX_LOG_BYTES
    assert "error 59" in log_path.read_text()


def test_training_process_error_is_logged(log_path, tmp_path):
    failure = TrainingFailure.from_exception(KeyError("in training"), tmp_path / "run.safetensors")
    assert str(log_path) in failure.message
    assert "KeyError: 'in training'" in log_path.read_text()


def test_stream_credentials_are_redacted_everywhere(log_path, capsys):
    configure_logging(verbose=True)
    message = log_unexpected_error(OSError("cannot open rtsp://me:top secret@camera.test/1?token=secret"))
    for text in (message, log_path.read_text(), capsys.readouterr().err):
        assert "rtsp://camera.test/1" in text
        assert "secret" not in text


@pytest.mark.parametrize("verbose", [False, True])
def test_debug_records_reach_only_stderr_and_only_if_verbose(log_path, capsys, verbose):
    configure_logging(verbose)
    logging.getLogger("model.example").debug("detail")
    assert ("detail" in capsys.readouterr().err) == verbose
    assert not log_path.exists()


def test_unwritable_log_falls_back_to_stderr(log_path, capsys):
    log_path.parent.touch()
    assert log_unexpected_error(KeyError("x")) == "Unexpected error (KeyError: 'x')."
    assert "KeyError: 'x'" in capsys.readouterr().err
