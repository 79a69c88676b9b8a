"""Captures video frames into a dataset that the user chooses once for each video."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, Qt, Signal

from app.state.dataset.session import DatasetSession
from app.state.display.playback import PlaybackController, VideoFrame, VideoSource
from app.state.notifications import Notifications
from model.data.editing.editor import ChangeEvent, DatasetEditor
from model.errors import ProgressCallback

_DESTINATION_TOPIC = "capture"
_MAX_PENDING_FRAMES = 20


@dataclass(frozen=True)
class _Capture:
    frame: VideoFrame
    source: VideoSource
    capture_time: datetime
    keep_playing: bool


class FrameCaptureController(QObject):
    """Queues captured frames until their destination is known and the dataset is idle."""

    image_requested = Signal(str)
    """The id of a captured image to display."""
    directory_requested = Signal()
    """The user must be asked for a directory, which is then opened and passed to `confirm_destination`."""

    def __init__(
        self,
        session: DatasetSession,
        playback: PlaybackController,
        notifications: Notifications,
        can_offer_open_dataset: Callable[[], bool],
        parent: QObject,
    ) -> None:
        super().__init__(parent)
        self._session = session
        self._playback = playback
        self._notifications = notifications
        self._can_offer_open_dataset = can_offer_open_dataset
        self._pending: deque[_Capture] = deque()
        self._root_by_source: dict[VideoSource, Path] = {}
        playback.changed.connect(self._on_playback_changed)
        # Queued, so that the previous edit is announced before the next one starts.
        session.status_changed.connect(self._save_pending_frames, Qt.ConnectionType.QueuedConnection)

    def capture_frame(self, frame: VideoFrame, *, keep_playing: bool) -> None:
        """Add `frame` to the video's dataset and, unless `keep_playing`, go to the new image."""
        source = self._playback.source
        if source is None:
            return
        was_declined = (
            not self._has_destination(source) and _DESTINATION_TOPIC not in self._notifications.by_topic
        )
        if was_declined and not self._session.is_opening:
            self._pending.clear()
        if len(self._pending) == _MAX_PENDING_FRAMES:
            self._notifications.show_error(
                f"Not captured: {_MAX_PENDING_FRAMES} frames are waiting to be saved."
            )
        else:
            self._pending.append(_Capture(frame, source, datetime.now(), keep_playing))
        if not keep_playing and self._playback.is_file:
            self._playback.set_playing(False)
        dataset = self._session.dataset
        if self._has_destination(source):
            self._save_pending_frames()
        elif self._session.is_opening:
            return
        elif dataset and self._can_offer_open_dataset():
            self._notifications.show_prompt(
                f"Add the frames of {source.title} to the open dataset, “{dataset.root.name}”?",
                ("Add to this dataset", partial(self.confirm_destination, source)),
                ("Choose a directory…", self.directory_requested.emit),
                topic=_DESTINATION_TOPIC,
            )
        else:
            self.directory_requested.emit()

    def confirm_destination(self, source: VideoSource) -> None:
        """Record the open dataset as the destination of `source`, and save the frames that waited for it."""
        if self._session.dataset:
            self._root_by_source[source] = self._session.dataset.root
            self._notifications.clear_topic(_DESTINATION_TOPIC)
            self._save_pending_frames()

    def _has_destination(self, source: VideoSource) -> bool:
        dataset = self._session.dataset
        return dataset is not None and self._root_by_source.get(source) == dataset.root

    def _on_playback_changed(self) -> None:
        if self._pending:
            source = self._pending[0].source
            if source != self._playback.source and not self._has_destination(source):
                self._pending.clear()
                self._notifications.clear_topic(_DESTINATION_TOPIC)

    def _save_pending_frames(self) -> None:
        """Save the oldest frame as one undo step. The session's next status change continues the queue."""
        if not (self._pending and self._session.is_idle and self._has_destination(self._pending[0].source)):
            return
        capture = self._pending.popleft()
        image_id = ""
        change: ChangeEvent | None = None

        def add_frame(editor: DatasetEditor, _: ProgressCallback) -> ChangeEvent | None:
            nonlocal image_id, change
            assert self._session.dataset is not None
            image_count = len(self._session.dataset.images)
            pixels = capture.frame.image.pixels
            if capture.source.path:
                image_id = editor.add_frame(pixels, capture.source.path, capture.frame.index)
            else:
                stem = capture.capture_time.strftime("capture-%Y%m%d-%H%M%S-%f")[:-3]  # To milliseconds.
                image_id = editor.add_image(pixels, stem)
            if len(self._session.dataset.images) > image_count:
                change = editor.next_undo
            return change

        def on_success() -> None:
            go_to_image = partial(self.image_requested.emit, image_id)
            text = f"Captured {image_id}" if change else f"This frame is already in the dataset: {image_id}"
            if capture.keep_playing:
                self._notifications.show_info(text, ("Correct it", go_to_image))
            else:
                go_to_image()
                self._notifications.show_info(text)

        self._session.apply_edit_in_background("Capturing", add_frame, on_success)
