"""Atomic encoding of video files as H.264, which browsers and desktop players decode."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from fractions import Fraction
from pathlib import Path
from typing import Self

import numpy as np
from PIL import Image, ImageOps
lazy import av

from model.boxes import Size
from model.errors import FileError
from model.files import atomic_write
from model.images import Pixels

_FORMAT_BY_SUFFIX = {".mp4": "mp4", ".m4v": "mp4", ".mov": "mov", ".mkv": "matroska", ".avi": "avi"}
_ENCODER_OPTIONS = {"preset": "ultrafast", "crf": "21", "coder": "cabac"}
"""The fastest preset, so that encoding does not slow detection. CABAC makes the file smaller."""
_TICKS_PER_FRAME = 1000
"""The resolution of timestamps. Frames at the nominal rate fall exactly on a tick."""
_MAX_FPS_DENOMINATOR = 1001


class VideoWriter:
    """Encodes RGB frames to a temporary file, which replaces `path` once it is complete."""

    def __init__(self, path: Path, fps: float, size: Size) -> None:
        container_format = _FORMAT_BY_SUFFIX.get(path.suffix.lower())
        if container_format is None:
            raise FileError(path, "the name must end in .mp4, .mov, .mkv or .avi")
        self._path = path
        self._size = size
        rate = Fraction(fps).limit_denominator(_MAX_FPS_DENOMINATOR) or Fraction(1, _MAX_FPS_DENOMINATOR)
        # AVI stores one entry per tick.
        self._frame_ticks = 1 if container_format == "avi" else _TICKS_PER_FRAME
        self._time_base = 1 / (rate * self._frame_ticks)
        self._last_tick: int | None = None
        self._last_source_tick = 0
        self._reformatter = av.video.reformatter.VideoReformatter()
        with ExitStack() as stack, self._translate_errors():
            temporary_path = stack.enter_context(atomic_write(path))
            # With the index at the start, a browser can play the file while it downloads.
            options = {"movflags": "+faststart"} if container_format in ("mp4", "mov") else {}
            self._container = av.open(temporary_path, "w", container_format, container_options=options)
            stack.push(self._finalize_file)
            self._stream = self._container.add_stream("libx264", rate, _ENCODER_OPTIONS)
            self._configure_encoder()
            self._container.start_encoding()
            self._exit_stack = stack.pop_all()

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, error_type: type[BaseException] | None, error: BaseException | None, _: object
    ) -> None:
        self._exit_stack.__exit__(error_type, error, None)

    def write(self, pixels: Pixels, timestamp_seconds: float | None = None) -> None:
        """Append one (H, W, 3) RGB frame, letterboxed if its size is not the video's.

        Without `timestamp_seconds`, or if it does not increase, the frame follows at the nominal rate.
        """
        if pixels.shape[1::-1] != self._size:
            pixels = np.asarray(ImageOps.pad(Image.fromarray(pixels), self._size))
        width, height = self._size
        if width % 2 or height % 2:
            pixels = np.pad(pixels, ((0, height % 2), (0, width % 2), (0, 0)), mode="edge")
        with self._translate_errors():
            frame = self._reformatter.reformat(
                av.VideoFrame.from_ndarray(pixels, "rgb24"),
                format="yuv420p",
                dst_colorspace="ITU709",
                dst_color_range="MPEG",
                threads=1,
            )
            frame.pts = self._advance_clock(timestamp_seconds)
            frame.time_base = self._time_base
            self._encode_frame(frame)

    def _configure_encoder(self) -> None:
        encoder = self._stream.cctx
        # 4:2:0 chroma, the only kind that browsers play, requires even dimensions.
        encoder.width, encoder.height = (side + side % 2 for side in self._size)
        encoder.pix_fmt = "yuv420p"
        encoder.time_base = self._stream.time_base = self._time_base
        # Players guess an untagged video's color matrix from its size.
        encoder.colorspace = encoder.color_primaries = encoder.color_trc = av.video.reformatter.ColorTrc.BT709
        encoder.color_range = av.video.reformatter.ColorRange.MPEG

    def _advance_clock(self, timestamp_seconds: float | None) -> int:
        """Return the next frame's timestamp, in ticks."""
        step = self._frame_ticks
        if timestamp_seconds is not None:
            source_tick = round(timestamp_seconds / self._time_base)
            if source_tick > self._last_source_tick:
                step = source_tick - self._last_source_tick
            self._last_source_tick = source_tick
        self._last_tick = 0 if self._last_tick is None else self._last_tick + step
        return self._last_tick

    def _encode_frame(self, frame: av.VideoFrame | None) -> None:
        for packet in self._stream.encode(frame):
            # Only the last packet's duration is used; the others last until the next timestamp.
            packet.duration = self._frame_ticks
            self._container.mux(packet)

    def _finalize_file(self, error_type: type[BaseException] | None, *_: object) -> None:
        try:
            if error_type is None:
                if self._last_tick is None:
                    raise FileError(self._path, "there are no frames to write")
                with self._translate_errors():
                    self._encode_frame(None)
                    self._container.close()
        finally:
            with suppress(av.FFmpegError):
                self._container.close()

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except av.FFmpegError as error:
            raise FileError(self._path, f"the video could not be written: {error.strerror}") from error
