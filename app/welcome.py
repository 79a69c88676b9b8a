"""Onboarding: opens the sample images on the first launch and prompts with the next steps."""

from collections.abc import Callable

from PySide6.QtGui import QCursor
from PySide6.QtWidgets import QMenu

from app.error_recovery import ErrorRecoveryPrompts
from app.samples import copy_samples, get_samples_directory
from app.state.workspace import Workspace
from model.inference.catalog import CATALOG

_TOPIC = "welcome"


def is_new_user(workspace: Workspace) -> bool:
    """Return whether the user has never opened anything but the samples."""
    return set(workspace.settings.recent_paths) <= {str(get_samples_directory())}


def open_samples(workspace: Workspace) -> None:
    with workspace.notifications.report_errors():
        workspace.open_dataset(copy_samples())


class WelcomePrompt:
    """Shows a notification with the next steps while the sample images are displayed."""

    def __init__(
        self,
        workspace: Workspace,
        open_directory: Callable[[], object],
        camera_menu: QMenu,
        recovery_prompts: ErrorRecoveryPrompts,
    ) -> None:
        self._workspace = workspace
        self._open_directory = open_directory
        self._camera_menu = camera_menu
        self._recovery_prompts = recovery_prompts
        workspace.session.opened.connect(self._on_source_changed)
        workspace.playback.changed.connect(self._on_source_changed)

    def _on_source_changed(self) -> None:
        workspace = self._workspace
        if workspace.is_sample_dataset_open and not workspace.playback.source:
            self._show_prompt()
        else:
            workspace.notifications.clear_topic(_TOPIC)

    def _show_prompt(self) -> None:
        entry = CATALOG["yolov3"]
        if entry.is_downloaded:
            model_text = "Use 80-class YOLOv3"
        else:
            model_text = f"Get 80-class YOLOv3 ({entry.byte_count / 1e6:.0f} MB)"
        self._workspace.notifications.show_prompt(
            "These are samples: D shows the next, and Shift+Enter accepts the dashed boxes. "
            "The starter model knows 20 classes, such as person, car and cat.",
            ("Open a folder…", self._open_directory),
            ("Start the camera…", lambda: self._camera_menu.popup(QCursor.pos())),
            (model_text, lambda: self._recovery_prompts.download_and_load_model(entry)),
            topic=_TOPIC,
        )
