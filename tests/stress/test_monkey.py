"""A short run of the monkey test, and proof that its label oracle can fail."""

import os
import subprocess
import sys
from collections import Counter

import pytest
from PySide6.QtCore import QPoint

from app.launch import open_window
from app.settings import Settings
from model.data.convert import convert_dataset
from model.data.discovery.open import open_dataset
from model.data.formats.registry import LABEL_FORMATS
from model.inference.config import DetectorConfig
from tests.stress.monkey.input_driver import InputDriver
from tests.stress.monkey.label_oracle import LabelOracle
from tests.support.toy_factories import create_toy_dataset
from tests.support.waiting import wait_for_worker_threads


def test_random_input_causes_no_exception_hang_or_lost_label(pytestconfig):
    process = subprocess.run(
        [sys.executable, "-m", "tests.stress.monkey", "--runs", "2", "--actions", "80"],
        cwd=pytestconfig.rootpath,
        env=os.environ | {"OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr
    event_counts = dict(line.rsplit(maxsplit=1) for line in process.stdout.splitlines()[1:])
    assert int(event_counts["actions"]) == 160
    assert int(event_counts["edit: Draw"]) > 0
    assert int(event_counts["images compared with their files"]) > 0


@pytest.mark.usefixtures("qapp")
@pytest.mark.parametrize("format_name", LABEL_FORMATS)
def test_label_oracle_detects_edit_missing_from_files(tmp_path, monkeypatch, format_name):
    monkeypatch.setenv("BOXWRIGHT_SETTINGS", str(tmp_path / "settings.json"))
    Settings(is_detection_enabled=False, is_learning_enabled=False).save()
    root = tmp_path / format_name
    convert_dataset(open_dataset(create_toy_dataset(tmp_path / "shapes", 2)), format_name, root)
    original_files = {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}
    window = open_window(str(root), DetectorConfig(), is_model_explicit=False)
    driver = InputDriver(window, timeout_seconds=30)
    try:
        driver.wait_for("an editable image", lambda: window.workspace.editing.can_edit)
        oracle = LabelOracle(window.workspace, Counter())
        driver.press_key("W")
        center = window.canvas.rect().center()
        with driver.hold_button(window.canvas, center) as drag_to:
            drag_to(center + QPoint(60, 40))
        driver.wait_for("the edit", lambda: window.workspace.session.is_idle)
        oracle.record_displayed_labels()
    finally:
        window.close()
        assert wait_for_worker_threads()
        window.deleteLater()
        driver.run_event_loop(0)
    oracle.assert_files_match_display()
    for path, content in original_files.items():
        path.write_bytes(content)
    with pytest.raises(AssertionError, match="is not among"):
        oracle.assert_files_match_display()
