"""The application as a subprocess: network silence, signals and a missing display."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

MAIN_PATH = Path(__file__).resolve().parents[2] / "main.py"

# Loaded by every Python process of the run, so that a child sending telemetry is caught too.
AUDIT_HOOK_SCRIPT = """
import os, sys

def block_network(event, arguments):
    if event.startswith(("socket.connect", "socket.getaddr", "socket.gethostby", "socket.send", "urllib.")):
        with open(os.environ["NETWORK_LOG"], "a") as log:
            print(event, arguments, file=log)
        raise OSError("network access is blocked")

sys.addaudithook(block_network)
"""

# Runs the real entry point, printing a line when an image is shown and when it has predictions.
WINDOW_SCRIPT = """
import sys
import app.launch
from app.cli import main

open_window = app.launch.open_window

def open_and_report(*arguments):
    window = open_window(*arguments)
    overlay = window.workspace.overlay
    window.workspace.display.changed.connect(lambda: print("shown", "torch" in sys.modules, flush=True))
    overlay.changed.connect(lambda: overlay.scene.is_prediction.any() and print("detected", flush=True))
    return window

app.launch.open_window = open_and_report
main()
"""


@pytest.fixture
def environment(tmp_path):
    """The environment variables of a new user, with every network access attempt logged."""
    (tmp_path / "site").mkdir()
    (tmp_path / "site/sitecustomize.py").write_text(AUDIT_HOOK_SCRIPT)
    (tmp_path / "home").mkdir()
    return {
        "PATH": os.environ["PATH"],
        "HOME": str(tmp_path / "home"),
        "PYTHONPATH": os.pathsep.join([str(tmp_path / "site"), str(MAIN_PATH.parent)]),
        "NETWORK_LOG": str(tmp_path / "network.log"),
        "QT_QPA_PLATFORM": "offscreen",
    }


def start_window(environment, *arguments):
    command = [sys.executable, "-c", WINDOW_SCRIPT, *map(str, arguments)]
    return subprocess.Popen(
        command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    )


def test_audit_hook_records_connection_attempt(environment):
    script = "import socket; socket.socket().connect(('127.0.0.1', 9))"
    subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True)
    assert "socket.connect" in Path(environment["NETWORK_LOG"]).read_text()


def test_startup_and_detection_attempt_no_connection(environment, photos_root, tiny_config):
    with start_window(environment, photos_root, "--model", tiny_config.source) as process:
        assert process.stdout.readline() == "shown False\n"
        assert "detected\n" in iter(process.stdout.readline, "")
        process.send_signal(signal.SIGTERM)
        assert process.wait(20) == 0
        assert "Traceback" not in process.stderr.read()
    command = [sys.executable, MAIN_PATH, "detect", photos_root, "--model", tiny_config.source]
    assert "chair" in subprocess.run(command, env=environment, capture_output=True, text=True).stdout
    assert not Path(environment["NETWORK_LOG"]).exists()
    assert {path.name for path in Path(environment["HOME"]).iterdir()} <= {".cache", ".config"}


def test_interrupt_during_model_load_and_playback_exits_cleanly(environment, shared, tiny_config):
    with start_window(
        environment, next((shared / "data/video").glob("*.mp4")), "--model", tiny_config.source
    ) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGINT)
        assert process.wait(20) == 0
        assert "Traceback" not in process.stderr.read()


def test_window_runs_without_the_pyside_import_hook(environment):
    script = (
        "import builtins, app.cli.window as window; from app.cli import main; "
        "original = builtins.__import__; "
        "window.run_application = lambda *_: print(builtins.__import__ is original); main([]); "
        "import PySide6.QtWidgets; print(builtins.__import__ is original)"
    )
    result = subprocess.run([sys.executable, "-c", script], env=environment, capture_output=True, text=True)
    assert result.stdout == "True\nTrue\n"


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
def test_missing_display_exits_with_error_message(environment):
    del environment["QT_QPA_PLATFORM"]
    result = subprocess.run([sys.executable, MAIN_PATH], env=environment, capture_output=True, text=True)
    assert result.returncode == 1
    assert "no display" in result.stderr
