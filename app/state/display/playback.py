"""Playback state of the open video file, camera or stream."""

import statistics
import time
from collections import deque
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from PySide6.QtCore import QObject, Signal

from app.workers.capture.client import CaptureClient
from app.workers.capture.messages import Camera, CaptureReport, PlaybackCommand, Stream, VideoFrame
from model.video.stream_urls import redact_url

__all__ = ["Camera", "PlaybackController", "VideoFrame", "VideoSource"]

OPEN_TIMEOUT_SECONDS = 20.0
STALL_TIMEOUT_SECONDS = 6.0
FILE_TIMEOUT_SECONDS = 60.0
"""Long, because the first seek far into a file reads everything before that frame."""
_PAINT_SAMPLE_COUNT = 30
_STALL_GRACE_SECONDS = 1.0


@dataclass(frozen=True)
class VideoSource:
    """A description of the open source. It holds no credentials, so it is safe to display and save."""

    kind: Literal["file", "camera", "stream"]
    title: str
    path: Path | None = None


class _PaintSample(NamedTuple):
    paint_time: float
    latency_seconds: float


class PlaybackController(QObject):
    """Controls one capture process. No method blocks."""

    frame_ready = Signal(object)
    """The newest `VideoFrame`. Older frames that the GUI thread had no time for are dropped."""
    changed = Signal()
    """`source`, `is_playing`, `error_message` or `frame_count` changed."""

    def __init__(self, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self.source: VideoSource | None = None
        self.is_playing = False
        self.error_message: str | None = None
        self.frame: VideoFrame | None = None
        self.frame_count = 0
        """0 unless a file is open."""
        self.fps = 0.0
        """A file's nominal frame rate; 0 unless a file is open."""
        self.duration_seconds = 0.0
        """0 unless a file is open."""
        self._request: Path | Camera | Stream | None = None
        self._client: CaptureClient | None = None
        self._sequence_number = 0
        self._seek_target: int | None = None
        self._has_received_report = False
        self._paint_samples: deque[_PaintSample] = deque(maxlen=_PAINT_SAMPLE_COUNT)
        self._last_painted_capture_time = 0.0

    @property
    def is_file(self) -> bool:
        return isinstance(self._request, Path)

    @property
    def camera(self) -> Camera | None:
        """The open camera, if the source is one."""
        return self._request if isinstance(self._request, Camera) else None

    @property
    def frame_index(self) -> int:
        """The target of a pending seek, or else the index of the current frame."""
        if self._seek_target is not None:
            return self._seek_target
        return self.frame.index if self.frame else 0

    @property
    def display_fps(self) -> float | None:
        """The recent rate of painted frames, or None unless playing."""
        samples = self._paint_samples
        if len(samples) < 2:
            return None
        # The interval keeps growing when frames stop arriving, so that a stall lowers the rate.
        end_time = max(samples[-1].paint_time, time.perf_counter() - _STALL_GRACE_SECONDS)
        return (len(samples) - 1) / (end_time - samples[0].paint_time)

    @property
    def latency_seconds(self) -> float | None:
        """The recent median time from decoding a frame to painting it, or None unless playing."""
        if not self._paint_samples:
            return None
        return statistics.median(sample.latency_seconds for sample in self._paint_samples)

    def open_file(self, path: Path) -> None:
        self._open_source(VideoSource("file", path.name, path), path.absolute())

    def open_stream(self, url: str) -> None:
        self._open_source(VideoSource("stream", redact_url(url)), Stream(url))

    def open_camera(self, camera: Camera) -> None:
        self._open_source(VideoSource("camera", camera.name), camera)

    def reconnect(self) -> None:
        """Restart the capture process and play. A file continues from the current frame."""
        if self._request is not None:
            self._close_client()
            self._send_command(is_playing=True, frame_index=self.frame.index if self.frame else 0)

    def close(self) -> None:
        self._reset_state()
        self.changed.emit()

    def set_playing(self, is_playing: bool) -> None:
        """Play or pause. Playing from a file's last frame restarts it."""
        if self._request is None or is_playing == self.is_playing:
            return
        if is_playing:
            is_at_end = self.frame_index == self.frame_count - 1
            self._send_command(is_playing=True, frame_index=0 if is_at_end else self.frame_index)
        else:
            self._send_command(is_playing=False, frame_index=self._seek_target)

    def step_by(self, offset: int) -> None:
        """Pause a file and move by `offset` frames, which may be negative."""
        if self.is_file:
            start_index = min(self.frame_index, max(self.frame_count - 1, 0))
            self._send_command(is_playing=False, frame_index=start_index + offset)

    def seek(self, frame_index: int) -> None:
        if self.is_file:
            self._send_command(is_playing=self.is_playing, frame_index=frame_index)

    def record_frame_painted(self, frame: VideoFrame) -> None:
        """Sample the frame rate and latency once `frame` and its boxes are on screen. Ignore repaints."""
        if self.is_playing and frame.capture_time > self._last_painted_capture_time:
            self._last_painted_capture_time = frame.capture_time
            now = time.perf_counter()
            self._paint_samples.append(_PaintSample(now, now - frame.capture_time))

    def _open_source(self, source: VideoSource, request: Path | Camera | Stream) -> None:
        self._reset_state()
        self.source = source
        self._request = request
        self._send_command(is_playing=True, frame_index=0)

    def _reset_state(self) -> None:
        self._close_client()
        self.source = None
        self.is_playing = False
        self.error_message = None
        self.frame = None
        self.frame_count = 0
        self.fps = 0.0
        self.duration_seconds = 0.0
        self._request = None
        self._seek_target = None
        self._paint_samples.clear()

    def _close_client(self) -> None:
        if self._client is not None:
            self._client.close()
            self._client = None

    def _send_command(self, *, is_playing: bool, frame_index: int | None) -> None:
        """Send a command that supersedes all earlier ones, starting the capture process if needed."""
        assert self._request is not None
        if self._client is None or not self._client.is_running:
            self._close_client()
            self._has_received_report = False
            self._client = CaptureClient(self._request)
            self._client.report_received.connect(self._on_report_received)
        self._sequence_number += 1
        self._seek_target = max(frame_index, 0) if self.is_file and frame_index is not None else None
        self._client.send_command(PlaybackCommand(self._sequence_number, is_playing, self._seek_target))
        self._paint_samples.clear()
        self._last_painted_capture_time = time.perf_counter()
        self._set_status(is_playing, None, self.frame_count, force_signal=self.frame is None)
        self._update_watchdog()

    def _on_report_received(self, report: CaptureReport) -> None:
        self._has_received_report = True
        is_current = report.sequence_number == self._sequence_number
        # While the seek bar is dragged, frames from superseded seeks are better than a frozen image.
        frame = report.frame if is_current or self._seek_target is not None else None
        if report.is_fatal:
            self._close_client()
        error_message = self.error_message
        if is_current or report.is_fatal:
            self._seek_target = None
            error_message = report.error_message
        self.frame = frame or self.frame
        self.fps = report.fps or self.fps
        self.duration_seconds = report.duration_seconds or self.duration_seconds
        is_playing = self.is_playing and error_message is None and not (is_current and report.is_end_of_file)
        if not is_playing:
            self._paint_samples.clear()
        self._set_status(is_playing, error_message, report.frame_count or self.frame_count)
        self._update_watchdog()
        # A slot connected to `changed` may have closed or replaced the source.
        if frame is not None and frame is self.frame:
            self.frame_ready.emit(frame)

    def _set_status(
        self, is_playing: bool, error_message: str | None, frame_count: int, *, force_signal: bool = False
    ) -> None:
        old_status = (self.is_playing, self.error_message, self.frame_count)
        if force_signal or (is_playing, error_message, frame_count) != old_status:
            self.is_playing = is_playing
            self.error_message = error_message
            self.frame_count = frame_count
            self.changed.emit()

    def _update_watchdog(self) -> None:
        """Restart the timeout for the next report, or stop it if a paused file is due to send none."""
        client = self._client
        source = self.source
        if client is None or source is None:
            return
        if not self.is_file and self._has_received_report:
            client.start_watchdog(STALL_TIMEOUT_SECONDS, f"The {source.kind} stopped sending frames.")
        elif not self.is_file:
            client.start_watchdog(OPEN_TIMEOUT_SECONDS, f"The {source.kind} does not answer.")
        elif self.is_playing or self._seek_target is not None:
            client.start_watchdog(FILE_TIMEOUT_SECONDS, f"{source.title}: the file does not answer.")
        else:
            client.stop_watchdog()
