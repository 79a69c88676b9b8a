"""Application startup: creates the main window, runs the event loop and exits the process."""

import gc
import signal
import sys
from typing import NoReturn

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QApplication

from app.fast_exit import exit_without_cleanup
from app.main_window import MainWindow
from app.settings import Settings
from app.state.workspace import Workspace
from app.theme import apply_theme
from app.welcome import is_new_user, open_samples
from model.inference.config import DetectorConfig
lazy from app.state.prediction_file import PredictionRequest

# With Python's default, a busy worker thread delays the GUI thread by 5 ms each time it needs the GIL.
GIL_SWITCH_INTERVAL_SECONDS = 0.0005
_FIRST_IMAGE_POLL_INTERVAL_MS = 50
_SIGNAL_POLL_INTERVAL_MS = 250


def run_application(
    path: str | None, config: DetectorConfig, is_model_explicit: bool, predictions: PredictionRequest | None
) -> NoReturn:
    """Open the main window (see `open_window`), run until it closes, and exit the process."""
    sys.setswitchinterval(GIL_SWITCH_INTERVAL_SECONDS)
    application = QApplication(["boxwright", "-style", "fusion"])
    application.setDesktopFileName("boxwright")
    window = open_window(path, config, is_model_explicit, predictions)
    # Objects created so far live as long as the process; freezing them shortens garbage collection pauses.
    gc.freeze()
    gc.enable()
    sys.excepthook = lambda _type, error, _traceback: window.workspace.notifications.show_error(error)
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, lambda *_: QTimer.singleShot(0, window.close))
    # Python runs signal handlers only between bytecodes, and an idle event loop executes none.
    signal_timer = QTimer(interval=_SIGNAL_POLL_INTERVAL_MS)
    signal_timer.timeout.connect(lambda: None)
    signal_timer.start()
    window.workspace.closing.connect(application.exit)
    exit_code = application.exec()
    # All edits are saved. Interpreter shutdown would unload runtimes that worker threads still execute in.
    exit_without_cleanup(exit_code)


def open_window(
    path: str | None,
    config: DetectorConfig,
    is_model_explicit: bool,
    predictions: PredictionRequest | None = None,
) -> MainWindow:
    """Show a main window on `path`, then load `predictions` or else a model.

    With `is_model_explicit` the model is `config`. Otherwise it is the dataset's saved model, with the
    runtime options of `config`.
    """
    settings = Settings.load()
    apply_theme(settings.appearance)
    workspace = Workspace(settings)
    if is_model_explicit:
        workspace.dataset_memory.set_explicit_model(config.source)
    if path:
        workspace.open_location(path)
    elif is_new_user(workspace):
        open_samples(workspace)
    window = MainWindow(workspace)
    window.show()
    if predictions:
        workspace.dataset_memory.set_runtime_config(config)
        workspace.open_predictions(predictions)
    else:
        _load_model_after_first_image(workspace, config)
    return window


def _load_model_after_first_image(workspace: Workspace, config: DetectorConfig) -> None:
    """Defer loading `config`: importing a runtime holds the GIL long enough to delay the first paint."""
    navigator = workspace.navigator

    def poll_first_image() -> None:
        if workspace.session.is_opening or (navigator.current_image_id and not navigator.is_image_loaded):
            return
        poll_timer.stop()
        QTimer.singleShot(
            _FIRST_IMAGE_POLL_INTERVAL_MS,
            workspace,
            lambda: workspace.dataset_memory.load_initial_model(config),
        )

    poll_timer = QTimer(workspace, interval=_FIRST_IMAGE_POLL_INTERVAL_MS)
    poll_timer.timeout.connect(poll_first_image)
    poll_timer.start()
