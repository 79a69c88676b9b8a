"""An index of a video's keyframes by frame index, built by demuxing without decoding."""

import bisect
from contextlib import suppress
from dataclasses import dataclass

lazy import av

from model.video.ffmpeg import VideoInput

MAX_REORDER_DEPTH = 16
"""The most frames that can follow a keyframe in the file but precede it on screen."""
_MAX_UNDECODABLE_PREFIX = 600
"""In packets: how far into a recording its first decodable frame is expected."""


@dataclass
class Keyframe:
    """A packet from which decoding can start."""

    decode_index: int
    """The number of frames that precede it in the file."""
    byte_position: int
    byte_count: int
    timestamp: int | None
    """For seeking, in the stream's time base."""
    leading_frame_count: int = 0
    """The frames that follow it in the file and have an earlier presentation timestamp."""


def get_seek_timestamp(packet: av.Packet[av.VideoStream]) -> int | None:
    """Return the presentation timestamp of `packet`, or else its decoding timestamp."""
    return packet.dts if packet.pts is None else packet.pts


class KeyframeIndex:
    """Reads only as much of the file as has been asked for."""

    def __init__(self, video: VideoInput, first_timestamp: int | None) -> None:
        """`video` is used exclusively. `first_timestamp` is that of frame 0, if the container stores any."""
        self.frame_count = 0
        """Of the part that has been read."""
        self.last_timestamp = first_timestamp or 0
        self._packets = video.container.demux(video.stream)
        self._first_timestamp = first_timestamp
        self._packet_count = 0
        self._has_seen_keyframe = False
        self._keyframes: list[Keyframe] = []
        self._keyframe_timestamp: int | None = None

    def find_keyframes(self, frame_index: int) -> list[Keyframe]:
        """Return the keyframes that are shown no later than `frame_index`, in file order."""
        self.read_frames(frame_index + MAX_REORDER_DEPTH + 1)
        end = bisect.bisect_right(
            self._keyframes,
            frame_index,
            key=lambda keyframe: keyframe.decode_index + keyframe.leading_frame_count,
        )
        return self._keyframes[:end]

    def read_frames(self, min_frame_count: float) -> None:
        """Extend the index to `min_frame_count` frames, or to the end of the readable data."""
        with suppress(av.FFmpegError):
            while self.frame_count < min_frame_count and (packet := next(self._packets, None)) is not None:
                self._add_packet(packet)

    def _add_packet(self, packet: av.Packet[av.VideoStream]) -> None:
        self._packet_count += 1
        self._has_seen_keyframe |= packet.is_keyframe
        if not packet.size or packet.is_discard or self._precedes_first_frame(packet):
            return
        if packet.is_keyframe and packet.pos is not None:
            timestamp = get_seek_timestamp(packet)
            self._keyframes.append(Keyframe(self.frame_count, packet.pos, packet.size, timestamp))
            self._keyframe_timestamp = packet.pts
        elif packet.pts is not None and self._keyframe_timestamp is not None:
            keyframe = self._keyframes[-1]
            is_near = self.frame_count - keyframe.decode_index <= MAX_REORDER_DEPTH
            keyframe.leading_frame_count += is_near and packet.pts < self._keyframe_timestamp
        self.last_timestamp = max(self.last_timestamp, packet.pts or 0)
        self.frame_count += 1

    def _precedes_first_frame(self, packet: av.Packet[av.VideoStream]) -> bool:
        """Return whether `packet` is left over from cutting a recording, and so is never shown."""
        if self._packet_count > _MAX_UNDECODABLE_PREFIX or self.frame_count > MAX_REORDER_DEPTH:
            return False
        if packet.pts is None or self._first_timestamp is None:
            return not self._has_seen_keyframe
        return packet.pts < self._first_timestamp
