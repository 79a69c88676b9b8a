"""Frame-accurate decoding of video files."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from functools import cached_property
from itertools import count, islice
from pathlib import Path
from typing import Self

lazy import av

from model.boxes import Size
from model.errors import FileError, wrap_os_errors
from model.files import require_regular_file
from model.images import Pixels, is_image_file, read_image_header
from model.video.containers import is_video, read_declared_size
from model.video.ffmpeg import MAX_FRAME_PIXELS, MAX_FRAME_SIDE, Frames, VideoInput
from model.video.keyframes import Keyframe, KeyframeIndex
from model.video.seeking import BYTE_SEEK_FORMATS, RAW_FORMATS, count_leading_frames, decode_from_keyframe

_INDEXED_FORMATS = ("mov", "matroska", "avi", "asf", "flv", "ogg", "mxf", "dv", "dhav", "rm", "ivf")
# FFmpeg detects the format from the content, and its playlist demuxers open every URL they list.
_FILE_OPTIONS = {
    "protocol_whitelist": "file",
    "format_whitelist": ",".join((*BYTE_SEEK_FORMATS, *_INDEXED_FORMATS, "yuv4mpegpipe")),
}
_DEFAULT_FPS = 25.0
_MAX_FPS = 1000
_MAX_FRAME_COUNT = 100_000_000
_MAX_EAGER_INDEX_BYTES = 20_000_000
"""The frames of a smaller file are counted on opening, because an estimate assumes a constant rate."""
_MAX_SEQUENTIAL_SKIP = 16
"""Up to this many frames ahead, decoding sequentially is faster than seeking."""
_MAX_DECODE_ATTEMPTS = 300


def is_video_file(path: Path) -> bool:
    """Return whether `path` is a video: by its suffix if that is known, and otherwise by its content."""
    if is_video(path.name) or is_image_file(path.name):
        return is_video(path.name)
    with suppress(FileError):
        read_image_header(path)
        return False
    with suppress(FileError), VideoReader(path):
        return True
    return False


class VideoReader:
    """Decodes a video file to upright RGB frames, indexed from 0 in presentation order."""

    def __init__(self, path: Path) -> None:
        self.path = path
        file_size = require_regular_file(path)
        if file_size == 0:
            raise FileError(path, "the file is empty")
        with wrap_os_errors(path), path.open("rb") as file:
            self._is_truncated = read_declared_size(file) > file_size
        self.frame_index = 0
        self._needs_seek = False
        """Whether the decoder has moved past `frame_index`."""
        self._exit_stack = ExitStack()
        self._video = self._open_input()
        self._exit_stack.callback(lambda: self._video.container.close())
        try:
            self._start_decoding()
            self._read_metadata(file_size)
            height, width = self.read_pixels().shape[:2]
        except FileError:
            self._exit_stack.close()
            raise
        self.size: Size = (width, height)
        """Of the first frame. Later frames may differ."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._exit_stack.close()

    def __iter__(self) -> Iterator[Pixels]:
        for index in count():
            if not self.seek(index):
                return
            yield self.read_pixels()

    @property
    def timestamp_seconds(self) -> float:
        """The presentation time of the current frame, relative to the first. The frame rate may vary."""
        seconds = self._to_seconds(self._frame.best_effort_timestamp)
        return seconds if seconds > 0 else self.frame_index / self.fps

    def read_pixels(self) -> Pixels:
        """Return the current frame as an (H, W, 3) RGB array."""
        try:
            return self._video.convert_frame(self._frame)
        except av.FFmpegError as error:
            raise FileError(self.path, f"frame {self.frame_index} cannot be converted to RGB") from error

    def seek(self, index: int) -> bool:
        """Make frame `index` current. Past the end, correct `frame_count` and return False."""
        if self._needs_seek or not 0 <= index - self.frame_index <= _MAX_SEQUENTIAL_SKIP:
            self._seek_at_or_before(index)
        while self.frame_index < index:
            frame = next(self._frames, None)
            if not isinstance(frame, av.VideoFrame):
                self._needs_seek = True
                if self._is_truncated:
                    raise FileError(self.path, f"the video is truncated after frame {self.frame_index}")
                if _find_intact_frame(self._frames):
                    raise FileError(self.path, f"the video is damaged after frame {self.frame_index}")
                self.frame_count = self.frame_index + 1
                return False
            self._frame = frame
            self.frame_index += 1
        if index >= self.frame_count:
            self._keyframe_index.read_frames(math.inf)
            self.frame_count = max(self._keyframe_index.frame_count, index + 1)
        return True

    @cached_property
    def _keyframe_index(self) -> KeyframeIndex:
        video = self._exit_stack.enter_context(self._open_input())
        return KeyframeIndex(video, self._first_timestamp if self._has_presentation_timestamps else None)

    @cached_property
    def _dropped_frame_count(self) -> int:
        """The leading frames of the first keyframe, which are undecodable if the recording was cut there."""
        keyframes = self._keyframe_index.find_keyframes(0)
        with self._open_input() as video:
            first_frame = _find_intact_frame(video.decode_packets())
            starts_at_keyframe = keyframes and first_frame and first_frame.key_frame
            return count_leading_frames(video, keyframes[0]) if starts_at_keyframe else 0

    def _open_input(self) -> VideoInput:
        try:
            video = VideoInput(self.path, _FILE_OPTIONS)
        except av.FFmpegError as error:
            raise self._create_open_error() from error
        decoder = video.stream.cctx
        if decoder.width * decoder.height > MAX_FRAME_PIXELS:
            limit = f"over the limit of {MAX_FRAME_SIDE} × {MAX_FRAME_SIDE}"
            cause = f"the video is {decoder.width} × {decoder.height}, {limit}"
            video.container.close()
            raise FileError(self.path, cause)
        return video

    def _create_open_error(self) -> FileError:
        cause = "the video is truncated" if self._is_truncated else "this is not a video, or it is damaged"
        return FileError(self.path, cause)

    def _start_decoding(self) -> None:
        """Make frame 0 of the newly opened input current."""
        self._frames = self._video.decode_packets()
        frame = _find_intact_frame(self._frames)
        if frame is None:
            raise self._create_open_error()
        self._frame = frame
        self.frame_index = 0
        self._needs_seek = False

    def _read_metadata(self, file_size: int) -> None:
        container = self._video.container
        stream = self._video.stream
        format_name = container.format.name
        is_raw = format_name in RAW_FORMATS
        self._has_presentation_timestamps = not is_raw and format_name not in ("avi", "asf")
        self._first_timestamp = None if is_raw else self._frame.best_effort_timestamp
        self._time_base = float(stream.time_base)
        # For an elementary stream, the average rate is the demuxer's default.
        rates = (stream.cctx.framerate if is_raw else stream.average_rate, stream.guessed_rate)
        fps = next((float(rate) for rate in rates if rate and 0 < float(rate) <= _MAX_FPS), None)
        self.fps = fps or _DEFAULT_FPS
        """The nominal frame rate."""
        self.duration_seconds = 0.0
        if not is_raw:
            stream_seconds = (stream.duration or 0) * self._time_base
            self.duration_seconds = stream_seconds or (container.duration or 0) / av.time_base
        self.frame_count = stream.frames or round(self.duration_seconds * self.fps)
        """An estimate, which `seek` corrects."""
        # Browser recordings declare neither a duration nor a frame rate.
        has_estimate = self.duration_seconds > 0 and 0 < self.frame_count <= _MAX_FRAME_COUNT
        if has_estimate and (stream.frames or file_size > _MAX_EAGER_INDEX_BYTES):
            return
        self._keyframe_index.read_frames(math.inf)
        self.frame_count = max(self._keyframe_index.frame_count, 1)
        last_seconds = self._to_seconds(self._keyframe_index.last_timestamp)
        if not has_estimate:
            self.fps = (self.frame_count - 1) / last_seconds if last_seconds > 0 else self.fps
            self.duration_seconds = self.frame_count / self.fps

    def _to_seconds(self, timestamp: int | None) -> float:
        """Return the time from frame 0 to `timestamp`, or 0 if it is unknown."""
        if timestamp is None or self._first_timestamp is None:
            return 0
        return (timestamp - self._first_timestamp) * self._time_base

    def _seek_at_or_before(self, index: int) -> None:
        """Position the decoder on a known frame at or before `index`."""
        keyframes = self._keyframe_index.find_keyframes(index)
        can_continue = not self._needs_seek and self.frame_index <= index
        if can_continue and (not keyframes or keyframes[-1].decode_index <= self.frame_index):
            return
        # A keyframe may be damaged or unreachable, so earlier ones are tried at growing distances.
        distance = 1
        while distance <= len(keyframes) and keyframes[-distance].decode_index > 0:
            with suppress(av.FFmpegError):
                if self._start_at_keyframe(keyframes[-distance], max_frame_index=index):
                    return
            distance *= 2
        self._needs_seek = True
        video = self._open_input()
        self._video.container.close()
        self._video = video
        self._start_decoding()

    def _start_at_keyframe(self, keyframe: Keyframe, max_frame_index: int) -> bool:
        """Make `keyframe` current. Return False if that fails, or if it is after `max_frame_index`."""
        self._needs_seek = True
        leading_frame_count = keyframe.leading_frame_count
        if not self._has_presentation_timestamps and self._video.stream.cctx.has_b_frames:
            leading_frame_count = count_leading_frames(self._video, keyframe) - self._dropped_frame_count
        frame_index = keyframe.decode_index + leading_frame_count
        if frame_index > max_frame_index:
            return False
        self._frames = decode_from_keyframe(self._video, keyframe)
        frame = next(self._frames, None)
        if not isinstance(frame, av.VideoFrame):
            return False
        self._frame = frame
        self.frame_index = frame_index
        self._needs_seek = False
        return True


def _find_intact_frame(frames: Frames) -> av.VideoFrame | None:
    candidates = islice(frames, _MAX_DECODE_ATTEMPTS)
    return next((frame for frame in candidates if isinstance(frame, av.VideoFrame)), None)
