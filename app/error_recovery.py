"""Notifications with recovery actions for a model that fails to load and for labels that fail to save."""

from functools import partial

from PySide6.QtCore import QObject

from app.dataset_export import save_dataset_copy
from app.file_dialogs import FileDialogs
from app.state.notifications import NotificationAction, format_error
from app.state.workspace import Workspace
from app.text_format import format_count
from model.errors import CfgError, ProgressCallback
from model.images import is_image_file
from model.inference.catalog import CATALOG, CatalogEntry, ModelNotDownloadedError
lazy from model.inference.download import download_model

_MODEL_TOPIC = "model"
_SAVE_TOPIC = "saving"
_CONFLICT_TOPIC = "conflict"


class ErrorRecoveryPrompts(QObject):
    """Observes the workspace and shows, updates or clears the prompt for each kind of failure."""

    def __init__(self, workspace: Workspace, dialogs: FileDialogs, parent: QObject) -> None:
        super().__init__(parent)
        self._workspace = workspace
        self._dialogs = dialogs
        self._notifications = workspace.notifications
        self._open_model_action: NotificationAction = ("Choose a file…", dialogs.open_model)
        self._active_downloads: set[str] = set()
        self._reported_save_state: object = None
        self._open_sources = (workspace.session.dataset, workspace.playback.source)
        workspace.session.opened.connect(self._on_source_changed)
        workspace.session.opened.connect(self._show_save_prompts_again)
        workspace.playback.changed.connect(self._on_source_changed)
        workspace.detection.load_failed.connect(self._on_model_load_failed)
        workspace.session.status_changed.connect(self._on_save_status_changed)
        workspace.session.save_requested.connect(self._show_save_prompts_again)

    def download_and_load_model(self, entry: CatalogEntry) -> None:
        """Switch to `entry`, downloading it if necessary. The current model stays in use until then."""
        if not (entry.is_downloaded or entry.name in self._active_downloads):
            self._start_download(entry)
        self._workspace.detection.switch_model(entry.name)

    def _on_source_changed(self) -> None:
        """Clear a model error when another dataset or video opens, unless no model is loaded."""
        workspace = self._workspace
        detection = workspace.detection
        previous_sources = self._open_sources
        self._open_sources = (workspace.session.dataset, workspace.playback.source)
        if previous_sources != self._open_sources and detection.config != detection.failed_config:
            self._notifications.clear_topic(_MODEL_TOPIC)

    def _on_model_load_failed(self, error: Exception) -> None:
        if isinstance(error, ModelNotDownloadedError):
            if error.entry.name not in self._active_downloads:
                self._prompt_for_download(error.entry)
            return
        detection = self._workspace.detection
        failed_config = detection.failed_config
        actions = [self._open_model_action]
        if failed_config and failed_config.source not in CATALOG and isinstance(error, CfgError):
            actions.insert(0, ("Choose its cfg…", self._dialogs.select_cfg))
        message = format_error(error)
        if detection.config != failed_config:
            message += "\nThe previous model stays in use."
        self._notifications.show_error(message, *actions, topic=_MODEL_TOPIC)

    def _prompt_for_download(self, entry: CatalogEntry) -> None:
        download_action = (
            f"Download ({entry.byte_count / 1e6:.0f} MB)",
            partial(self._start_download, entry),
        )
        if entry.is_backbone:
            message = f"Training from {entry.title} needs a one-time download."
            self._notifications.show_prompt(message, download_action, topic=_MODEL_TOPIC)
            return
        self._notifications.show_prompt(
            f"{entry.title} is not on this computer yet. Download it, or choose a model file.",
            download_action,
            self._open_model_action,
            topic=_MODEL_TOPIC,
        )

    def _start_download(self, entry: CatalogEntry) -> None:
        """Download `entry`, then load it unless the user has selected another model in the meantime."""
        detection = self._workspace.detection
        initial_config = detection.config

        def on_success(_: None) -> None:
            failed_config = detection.failed_config
            if entry.is_backbone:
                self._notifications.show_info(f"{entry.title} is ready. Press Train to start from it.")
            elif failed_config and failed_config.source == entry.name and detection.config == initial_config:
                detection.load_model(failed_config)
            else:
                use_action = ("Use it", partial(detection.switch_model, entry.name))
                self._notifications.show_info(f"{entry.title} is ready.", use_action)

        def on_error(error: Exception) -> None:
            retry_action = ("Try again", partial(self._start_download, entry))
            self._notifications.show_error(
                format_error(error), retry_action, self._open_model_action, topic=_MODEL_TOPIC
            )

        def download(progress: ProgressCallback) -> None:
            download_model(entry, progress)

        self._active_downloads.add(entry.name)
        self._workspace.jobs.start_job(
            f"Downloading {entry.title}",
            download,
            on_success,
            on_error,
            lambda: self._active_downloads.discard(entry.name),
        )

    def _on_save_status_changed(self) -> None:
        session = self._workspace.session
        status = session.save_status
        save_state = (status.error_message, status.conflicts, status.read_only_reason) if status else None
        if save_state == self._reported_save_state:
            return
        self._reported_save_state = save_state
        self._notifications.clear_topic(_SAVE_TOPIC)
        self._notifications.clear_topic(_CONFLICT_TOPIC)
        if status is None:
            return
        if status.read_only_reason:
            self._notifications.show_prompt(status.read_only_reason, topic=_SAVE_TOPIC)
            return
        if status.conflicts:
            self._prompt_for_conflicts(*status.conflicts)
        if status.error_message:
            self._notifications.show_error(
                f"Not saved: {status.error_message}\nYour edits are kept, and saving will be retried.",
                ("Try now", session.save_now),
                ("Save a copy elsewhere…", partial(save_dataset_copy, self._workspace, self._dialogs)),
                topic=_SAVE_TOPIC,
            )

    def _show_save_prompts_again(self) -> None:
        """Show the prompts again: they may have been removed, and only they have the recovery actions."""
        self._reported_save_state = None
        self._on_save_status_changed()

    def _prompt_for_conflicts(self, first_name: str, *other_names: str) -> None:
        subject = f"the labels of {first_name}" if is_image_file(first_name) else first_name
        if other_names:
            subject += f" and {format_count(len(other_names), 'other image')}"
        self._notifications.show_error(
            f"Not saved: another program changed {subject} before your edits were written.",
            ("Keep my edits", partial(self._resolve_conflicts, keep_local=True)),
            ("Use the other program's", partial(self._resolve_conflicts, keep_local=False)),
            topic=_CONFLICT_TOPIC,
        )

    def _resolve_conflicts(self, keep_local: bool) -> None:
        self._reported_save_state = None
        self._workspace.session.apply_edit_in_background(
            "Resolving conflicts", lambda editor, _: editor.resolve_conflicts(keep_local)
        )
