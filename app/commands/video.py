"""Commands for the open video: frame capture and extraction, export, and box propagation."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtWidgets import QWidget

from app.commands.command import Command, MenuSection
from app.export import save_annotated_video
from app.file_dialogs import FileDialogs
from app.state.display.capture import FrameCaptureController
from app.state.workspace import Workspace
from app.text_format import format_count
from model.data.editing.editor import ChangeEvent, DatasetEditor
from model.errors import FileError, ProgressCallback
from model.video.frames import ExtractionResult, FrameSampling
lazy from app.panels.frame_extraction_dialog import FrameExtractionDialog


def create_video_commands(workspace: Workspace, canvas: QWidget, dialogs: FileDialogs) -> dict[str, Command]:
    playback = workspace.playback
    session = workspace.session
    propagation = workspace.propagation

    capture = FrameCaptureController(
        session,
        playback,
        workspace.notifications,
        can_offer_open_dataset=lambda: not workspace.is_sample_dataset_open,
        parent=canvas,
    )

    def ask_capture_directory() -> None:
        if source := playback.source:
            _ensure_target_dataset(
                workspace, dialogs, partial(capture.confirm_destination, source), always_ask=True
            )

    def capture_frame(keep_playing: bool) -> None:
        if frame := workspace.display.frame:
            capture.capture_frame(frame, keep_playing=keep_playing)

    capture.directory_requested.connect(ask_capture_directory)
    capture.image_requested.connect(workspace.reveal_box)

    def has_frame() -> bool:
        return workspace.display.frame is not None

    def can_extract_frames() -> bool:
        can_add_images = session.can_edit or not (session.dataset or session.is_opening)
        return bool(playback.is_file and playback.fps and playback.frame_count and can_add_images)

    def show_extraction_dialog() -> None:
        for dialog in canvas.window().findChildren(FrameExtractionDialog):
            dialog.reject()
        if video_path := _get_video_path(workspace):
            playback.set_playing(False)
            extract_frames = partial(_extract_frames, workspace, dialogs, video_path)
            FrameExtractionDialog(workspace, video_path, extract_frames, canvas.window()).show()

    return {
        "capture": Command(
            "Capture frame and correct it",
            partial(capture_frame, keep_playing=False),
            ("C",),
            menu=MenuSection.CAPTURE,
            is_enabled=has_frame,
            icon="capture",
            short_text="Capture",
        ),
        "capture_and_keep_playing": Command(
            "Capture frame and keep playing",
            partial(capture_frame, keep_playing=True),
            ("Shift+C",),
            menu=MenuSection.CAPTURE,
            is_enabled=has_frame,
        ),
        "extract_frames": Command(
            "Extract frames…",
            show_extraction_dialog,
            ("Ctrl+Shift+E",),
            menu=MenuSection.VIDEO,
            is_enabled=can_extract_frames,
            icon="export",
            short_text="Frames…",
        ),
        "save_annotated_video": Command(
            "Save video with boxes…",
            partial(save_annotated_video, workspace, dialogs),
            menu=MenuSection.VIDEO,
            is_enabled=lambda: playback.is_file and workspace.detection.info,
        ),
        "close_video": Command(
            "Close video",
            playback.close,
            ("Ctrl+W",),
            menu=MenuSection.VIDEO,
            is_enabled=lambda: playback.source,
            icon="close",
        ),
        "propagate_boxes": Command(
            "Propagate boxes to the next frame",
            lambda: propagation.set_enabled(not propagation.is_enabled),
            ("T",),
            menu=MenuSection.CAPTURE,
            is_checked=lambda: propagation.is_enabled,
        ),
    }


def _get_video_path(workspace: Workspace) -> Path | None:
    """Return the path of the open video file, or None for a camera, a stream or no source."""
    return workspace.playback.source.path if workspace.playback.source else None


def _ensure_target_dataset(
    workspace: Workspace, dialogs: FileDialogs, on_ready: Callable[[], object], always_ask: bool = False
) -> None:
    """Call `on_ready` once a dataset other than the samples is open, asking for a directory if needed."""
    if workspace.session.dataset and not (always_ask or workspace.is_sample_dataset_open):
        on_ready()
    elif directory := dialogs.ask_directory("Choose a directory for the frames"):
        workspace.open_dataset(directory, keep_video=True, on_success=on_ready)


def _extract_frames(
    workspace: Workspace, dialogs: FileDialogs, video_path: Path, sampling: FrameSampling, always_ask: bool
) -> None:
    """Add the frames that `sampling` selects to the dataset, then go to the first of them."""
    result: ExtractionResult | None = None

    def add_frames(editor: DatasetEditor, progress: ProgressCallback) -> ChangeEvent | None:
        nonlocal result
        result = editor.add_frames(video_path, sampling, progress)
        return editor.next_undo if result.added else None

    def on_success() -> None:
        assert result is not None
        workspace.navigator.refresh_list()
        if image_ids := result.added or result.existing:
            if _get_video_path(workspace) == video_path:
                workspace.playback.close()
            workspace.reveal_box(image_ids[0])
        _report_extraction(workspace, result)

    def start_extraction() -> None:
        if not workspace.session.is_idle:
            workspace.notifications.show_error(
                "The dataset is busy. Extract the frames when the current job has finished."
            )
        workspace.session.apply_edit_in_background("Extracting frames", add_frames, on_success)

    _ensure_target_dataset(workspace, dialogs, start_extraction, always_ask)


def _report_extraction(workspace: Workspace, result: ExtractionResult) -> None:
    message = f"Added {format_count(len(result.added), 'frame')}"
    message += f"; {len(result.existing):,} already there." if result.existing else "."
    if result.error:
        message = f"Stopped. {message}"
    if isinstance(result.error, FileError):
        workspace.notifications.show_error(f"{result.error}\n{message}")
        return
    if result.added:
        message += " Label one, and its boxes are propagated to the next."
    workspace.notifications.show_info(message)
