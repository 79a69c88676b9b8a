"""Starts decoding at a keyframe, in containers with and without an index or timestamps."""

from collections.abc import Iterator
from itertools import chain, islice

lazy import av

from model.video.ffmpeg import Frames, VideoInput
from model.video.keyframes import MAX_REORDER_DEPTH, Keyframe, get_seek_timestamp

RAW_FORMATS = ("h264", "hevc", "m4v", "mpegvideo", "mjpeg", "jpeg_pipe")
"""Elementary streams, which store no timestamps."""
BYTE_SEEK_FORMATS = (*RAW_FORMATS, "mpeg", "mpegts")
"""These have no index, and their timestamps may restart."""


def decode_from_keyframe(video: VideoInput, keyframe: Keyframe) -> Frames:
    """Return the frames from `keyframe` onward, or none if it cannot be reached or decoded."""
    return _skip_leading_frames(video, _demux_from(video, keyframe))


def count_leading_frames(video: VideoInput, keyframe: Keyframe) -> int:
    """Count the frames that follow `keyframe` in the file but precede it on screen, without timestamps.

    They are the packets that decoding from `keyframe` does not turn into frames. This moves the decoder.
    """
    packets = list(islice(_demux_from(video, keyframe), MAX_REORDER_DEPTH + 1))
    return len(packets) - sum(1 for _ in _skip_leading_frames(video, iter(packets)))


def _skip_leading_frames(video: VideoInput, packets: Iterator[av.Packet[av.VideoStream]]) -> Frames:
    """Decode `packets`, and return the frames from the first packet's onward."""
    first_packet = next(packets, None)
    if first_packet is None:
        return iter(())
    # The decoder copies a packet's timestamp to its frame, which identifies that frame.
    first_packet.pts = first_packet.pts or 0
    frames = video.decode_packets(chain([first_packet], packets))
    for frame in islice(frames, 2 * MAX_REORDER_DEPTH):
        if isinstance(frame, av.VideoFrame) and frame.pts == first_packet.pts:
            return chain([frame], frames)
    return iter(())


def _demux_from(video: VideoInput, keyframe: Keyframe) -> Iterator[av.Packet[av.VideoStream]]:
    """Return the packets from `keyframe` onward, or none if the demuxer cannot reach it."""
    container = video.container
    seeks_by_byte = container.format.name in BYTE_SEEK_FORMATS
    if seeks_by_byte:
        container.seek(keyframe.byte_position, stream=video.stream, unsupported_byte_offset=True)
    else:
        container.seek(keyframe.timestamp or 0, stream=video.stream)
    packets = (packet for packet in container.demux(video.stream) if packet.size)
    for packet in packets:
        is_match = packet.is_keyframe and packet.size == keyframe.byte_count
        if is_match and (seeks_by_byte or get_seek_timestamp(packet) == keyframe.timestamp):
            return chain([packet], packets)
        if (packet.pos or 0) > keyframe.byte_position:
            break
    return iter(())
