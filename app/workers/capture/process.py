"""The capture process: receives a request and playback commands, and sends reports."""

import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

from app.workers.capture.messages import (
    Camera,
    CaptureReport,
    ListCameras,
    PlaybackCommand,
    Stream,
    VideoFrame,
)
from model.errors import BoxwrightError, FileError
from model.images import DecodedImage
from model.video.reader import VideoReader
from model.worker_process import ParentConnection
lazy from app.workers.capture.cameras import list_camera_indices, read_camera_frames
lazy from app.workers.capture.streams import read_stream_frames

if sys.platform == "linux":
    import fcntl

_MAX_FRAME_DURATION_SECONDS = 2.0
"""Screen recordings can hold one frame for minutes, which would look like a stall."""
_MAX_CONSECUTIVE_DROPPED_FRAMES = 15
"""Keeps a video moving even if it cannot be decoded in real time."""
_PIPE_BUFFER_BYTES = 1 << 20


class CommandConnection(ParentConnection):
    """A connection that keeps only the newest playback command."""

    def __init__(self) -> None:
        self.latest_command: PlaybackCommand | None = None
        self._condition = threading.Condition()
        super().__init__(on_message=self._on_command)
        if sys.platform == "linux":
            # Each chunk of a frame makes the window's process wait for the GIL.
            with suppress(OSError):
                fcntl.fcntl(self.output_pipe, fcntl.F_SETPIPE_SZ, _PIPE_BUFFER_BYTES)

    def wait_for_command(
        self, current: PlaybackCommand | None, timeout_seconds: float | None = None
    ) -> PlaybackCommand | None:
        """Wait for a command that supersedes `current`. Return None on timeout."""
        with self._condition:
            is_superseded = self._condition.wait_for(lambda: self.latest_command != current, timeout_seconds)
            return self.latest_command if is_superseded else None

    def _on_command(self, command: PlaybackCommand) -> None:
        with self._condition:
            self.latest_command = command
            self._condition.notify()


def _serve_file(connection: CommandConnection, path: Path) -> None:
    reader = VideoReader(path)
    command = None
    while command := connection.wait_for_command(command):
        try:
            _execute_command(connection, reader, command)
        except FileError as error:
            # Not fatal: the rest of the file may still be decodable.
            report = CaptureReport(
                command.sequence_number,
                frame_count=reader.frame_count,
                fps=reader.fps,
                error_message=_format_error(error),
            )
            connection.send_message(report)


def _execute_command(connection: CommandConnection, reader: VideoReader, command: PlaybackCommand) -> None:
    """Seek, then play in real time if requested, until the file ends or a new command arrives."""

    def send_report(*, has_frame: bool = True, is_end_of_file: bool = False) -> None:
        frame = None
        if has_frame:
            capture_time = time.perf_counter()
            image = DecodedImage.from_array(reader.read_pixels())
            frame = VideoFrame(image, reader.frame_index, capture_time, reader.timestamp_seconds)
        report = CaptureReport(
            command.sequence_number,
            frame,
            frame_count=reader.frame_count,
            fps=reader.fps,
            is_end_of_file=is_end_of_file,
            duration_seconds=reader.duration_seconds,
        )
        connection.send_message(report)

    if command.frame_index is None:
        return
    last_sent_index = None
    if reader.seek(command.frame_index):
        send_report()
        if not command.is_playing:
            return
        last_sent_index = reader.frame_index
        # The clock time that corresponds to timestamp 0.
        clock_origin = time.perf_counter() - reader.timestamp_seconds
        stride = 1
        while reader.seek(reader.frame_index + stride):
            latest_due_time = time.perf_counter() + _MAX_FRAME_DURATION_SECONDS
            clock_origin = min(clock_origin, latest_due_time - reader.timestamp_seconds)
            wait_seconds = clock_origin + reader.timestamp_seconds - time.perf_counter()
            if connection.wait_for_command(command, max(wait_seconds, 0)):
                return
            send_report()
            last_sent_index = reader.frame_index
            lag_seconds = time.perf_counter() - clock_origin - reader.timestamp_seconds
            stride = min(max(int(lag_seconds * reader.fps), 0), _MAX_CONSECUTIVE_DROPPED_FRAMES) + 1
    last_index = reader.frame_count - 1
    send_report(has_frame=last_sent_index != last_index and reader.seek(last_index), is_end_of_file=True)


def _serve_live_source(connection: CommandConnection, source: Camera | Stream) -> None:
    frames = read_camera_frames(source) if isinstance(source, Camera) else read_stream_frames(source)
    # Frames are read even while paused, so that no buffer fills and adds latency.
    for index, pixels in enumerate(frames):
        capture_time = time.perf_counter()
        command = connection.latest_command or PlaybackCommand(0, is_playing=True)
        frame = None
        if command.is_playing:
            frame = VideoFrame(DecodedImage.from_array(pixels), index, capture_time)
        connection.send_message(CaptureReport(command.sequence_number, frame))


def _format_error(error: BoxwrightError) -> str:
    return f"{Path(error.path).name}: {error.cause}." if isinstance(error, FileError) else str(error)


def main() -> None:
    connection = CommandConnection()
    try:
        match connection.request:
            case ListCameras():
                connection.send_message(CaptureReport(cameras=tuple(list_camera_indices())))
            case Path() as path:
                _serve_file(connection, path)
            case source:
                _serve_live_source(connection, source)
    except BoxwrightError as error:
        connection.send_message(CaptureReport(error_message=_format_error(error)))
    # The window kills this process, and treats any other exit as a crash.
    threading.Event().wait()


if __name__ == "__main__":
    main()
