"""Opens video through PyAV and converts its frames, for both files and live streams."""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Self

import numpy as np
lazy import av

from model.images import Pixels

type Frames = Iterator[av.VideoFrame | av.FFmpegError]
"""Decoded frames, with an error for each packet that could not be read or decoded."""

MAX_FRAME_SIDE = 8192
MAX_FRAME_PIXELS = MAX_FRAME_SIDE**2

_MAX_PIXEL_ASPECT_RATIO = 4
"""Broadcast formats reach 32:11. A larger ratio is corrupt metadata."""

# The format is unknown before opening, so the options for every format are passed.
warnings.filterwarnings("ignore", "The demuxer did not use these options")


class VideoInput:
    """The main video stream of a container. Methods raise `av.FFmpegError`.

    PyAV leaves FFmpeg's log off, which matters because its messages contain unredacted URLs.
    """

    def __init__(self, source: Path | str, options: Mapping[str, str], thread_count: int = 0) -> None:
        """Open a file or a URL. `thread_count` is for the decoder, and 0 selects one per core."""
        self.container = av.open(source, "r", container_options=options)
        streams = [
            stream
            for stream in self.container.streams.video
            if not stream.disposition & av.stream.Disposition.attached_pic and stream.cctx is not None
        ]
        if not streams:
            self.container.close()
            raise av.InvalidDataError(0, "there is no video stream")
        best_stream = self.container.streams.best("video")
        self.stream = next((stream for stream in streams if stream is best_stream), streams[0])
        decoder = self.stream.cctx
        decoder.thread_type = "AUTO"
        decoder.thread_count = thread_count
        decoder.options = {"max_pixels": MAX_FRAME_PIXELS}
        ratio = float(self.stream.sample_aspect_ratio or 1)
        is_plausible = 1 / _MAX_PIXEL_ASPECT_RATIO <= ratio <= _MAX_PIXEL_ASPECT_RATIO
        self._pixel_aspect_ratio = ratio if is_plausible else 1
        self._reformatter = av.video.reformatter.VideoReformatter()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.container.close()

    def decode_packets(self, packets: Iterable[av.Packet[av.VideoStream]] | None = None) -> Frames:
        """Decode `packets`, by default the rest of the stream, and then drain the decoder."""
        decoder = self.stream.cctx
        try:
            for packet in self.container.demux(self.stream) if packets is None else packets:
                try:
                    # An empty packet would end decoding.
                    yield from decoder.decode(packet) if packet.size else ()
                except av.FFmpegError as error:
                    yield error
        except av.FFmpegError as error:
            yield error
        with suppress(av.FFmpegError):
            yield from decoder.decode(None)

    def convert_frame(self, frame: av.VideoFrame) -> Pixels:
        """Return `frame` as a player shows it: (H, W, 3) RGB, upright, with square pixels."""
        rgb_frame = self._reformatter.reformat(
            frame,
            width=max(round(frame.width * self._pixel_aspect_ratio), 1),
            format="rgb24",
            interpolation="BICUBIC",
            threads=1,
        )
        pixels = np.rot90(rgb_frame.to_ndarray(), round(frame.rotation / 90))
        return np.ascontiguousarray(pixels, np.uint8)
