"""One monkey run: opens a window on fresh files, performs random actions, and closes it."""

import faulthandler
import math
import os
import traceback
from collections import Counter
from pathlib import Path
from random import Random
from unittest.mock import patch

from app.launch import open_window
from app.main_window import MainWindow
from app.panels.train.settings import DurationSelector
from app.settings import Settings
from app.state.workspace import Workspace
from model.data.formats.registry import LABEL_FORMATS
from model.files import get_cache_directory
from model.inference.config import DetectorConfig
from model.review import audit
from tests.stress.monkey.actions import Monkey
from tests.stress.monkey.coverage_counts import connect_event_counters
from tests.stress.monkey.error_capture import block_external_access, capture_unexpected_errors
from tests.stress.monkey.file_dialogs import stub_native_dialogs
from tests.stress.monkey.input_driver import InputDriver
from tests.stress.monkey.label_oracle import LabelOracle
from tests.support.waiting import wait_for_worker_threads

# No other program modifies these files, so a conflict notification is a failure too.
_FAILURE_PHRASES = ("Unexpected error", "nother program", "Not saved", "crashed")
_SCORE_THRESHOLD = 0.08
"""Low enough for the toy models to propose boxes."""
_TRAINING_SECONDS = 2
_FINAL_CHECK_PROBABILITY = 0.7
"""The other runs close the window while background work is in progress."""


def run_monkey(
    directory: Path,
    event_counts: Counter[str],
    *,
    seed: int,
    action_count: int,
    timeout_seconds: float,
    is_learning_enabled: bool,
) -> str:
    """Run on the files that `write_input_files` put in `directory`, and add to `event_counts`.

    Returns the most recent input events and the first failure, or an empty string if nothing failed.
    """
    rng = Random(seed)
    environment = {
        "BOXWRIGHT_SETTINGS": str(directory / "settings.json"),
        "BOXWRIGHT_CACHE": str(directory / "cache"),
    }
    with (
        patch.dict(os.environ, environment),
        patch.object(DurationSelector, "seconds", _TRAINING_SECONDS),
        # Cross-validation takes minutes, which would count as a hang.
        patch.object(audit, "MIN_CROSS_VALIDATION_IMAGES", math.inf),
        capture_unexpected_errors() as failures,
        block_external_access(),
        stub_native_dialogs(directory, rng),
    ):
        Settings(
            score_threshold=_SCORE_THRESHOLD,
            is_int8_enabled=rng.random() < 0.5,
            is_learning_enabled=is_learning_enabled,
        ).save()
        # Learning pauses beside a model that has every class.
        model_source = (
            DetectorConfig.source if is_learning_enabled else str(directory / "models/trained.safetensors")
        )
        window = _open_window(directory, list(LABEL_FORMATS)[seed % len(LABEL_FORMATS)], model_source)
        workspace = window.workspace
        driver = InputDriver(window, timeout_seconds)
        oracle = LabelOracle(workspace, event_counts)
        monkey = Monkey(window, driver, oracle, rng, event_counts)
        connect_event_counters(workspace, event_counts)
        try:
            for _ in range(action_count):
                # Detects a hang of the GUI thread, which code on that thread cannot.
                faulthandler.dump_traceback_later(2 * timeout_seconds, exit=True)
                monkey.perform_random_action()
                event_counts["actions"] += 1
                oracle.record_displayed_labels()
                failures += _find_failure_messages(workspace)
                if failures:
                    break
            if rng.random() < _FINAL_CHECK_PROBABILITY and not failures:
                monkey.visit_every_image()
            assert window.close(), "the window did not close"
            assert wait_for_worker_threads(timeout_seconds), "hang: worker threads outlived the window"
            oracle.assert_files_match_display()
        except Exception:
            job_titles = [job.title for job in workspace.jobs.running_jobs]
            failures.append(f"{traceback.format_exc()}Running jobs: {job_titles}")
            workspace.close()
        faulthandler.cancel_dump_traceback_later()
        window.deleteLater()
        driver.run_event_loop(0)
        logs = [path.read_text("utf-8") for path in get_cache_directory("logs").glob("*")]
        # The log also holds the worker processes' standard error, most of which is harmless.
        failures += [log for log in logs if " ERROR " in log or "Traceback" in log]
    return "\n".join([*driver.event_log, failures[0]]) if failures else ""


def _open_window(directory: Path, format_name: str, model_source: str) -> MainWindow:
    config = DetectorConfig(model_source)
    window = open_window(str(directory / "datasets" / format_name), config, is_model_explicit=True)
    window.showNormal()
    window.resize(1366, 740)
    return window


def _find_failure_messages(workspace: Workspace) -> list[str]:
    messages = [notification.text for notification in workspace.notifications.by_topic.values()]
    if run_state := workspace.training.run_state:
        messages.append(run_state.error_message or "")
    return [message for message in messages if any(phrase in message for phrase in _FAILURE_PHRASES)]
