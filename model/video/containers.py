"""Video container formats: file suffixes, and the declared file size, which FFmpeg does not expose."""

from typing import BinaryIO

VIDEO_SUFFIXES = (
    *(".mp4", ".m4v", ".mov", ".qt", ".3gp", ".3g2", ".f4v", ".mkv", ".webm", ".avi", ".divx"),
    *(".wmv", ".asf", ".flv", ".ogv", ".ogm", ".mxf", ".dv", ".dav", ".rm", ".rmvb", ".ivf", ".y4m"),
    *(".mpg", ".mpeg", ".vob", ".ts", ".mts", ".m2t", ".m2ts", ".m2v"),
    *(".h264", ".264", ".h265", ".265", ".hevc", ".mjpeg", ".mjpg"),
)

_HEADER_BYTES = 256
_RIFF_UNKNOWN_SIZE = 0xFFFFFFFF
_EBML_MAGIC = b"\x1a\x45\xdf\xa3"
_MATROSKA_SEGMENT_ID = b"\x18\x53\x80\x67"
_MAX_MP4_BOX_COUNT = 100_000
_MAX_MP4_BOX_BYTES = 1 << 40


def is_video(name: str) -> bool:
    """Return whether the file name has a video suffix, in any letter case."""
    return name.lower().endswith(VIDEO_SUFFIXES)


def read_declared_size(file: BinaryIO) -> int:
    """Return the size in bytes that an AVI, Matroska or MP4 file declares, or 0 if it declares none.

    This detects truncation. Frame counts cannot, because those of intact files are often estimates.
    """
    file.seek(0)
    header = file.read(_HEADER_BYTES)
    if header.startswith(b"RIFF"):
        chunk_size = int.from_bytes(header[4:8], "little")
        return 0 if chunk_size == _RIFF_UNKNOWN_SIZE else chunk_size + 8
    if header.startswith(_EBML_MAGIC) and (segment := header.partition(_MATROSKA_SEGMENT_ID)[2]):
        # An EBML variable-length integer: leading zeros give its width, and all ones means unknown.
        width = max(9 - segment[0].bit_length(), 1)
        value_mask = (1 << 7 * width) - 1
        segment_size = int.from_bytes(segment[:width]) & value_mask
        return 0 if segment_size == value_mask else len(header) - len(segment) + width + segment_size
    return _find_mp4_media_end(file) if header[4:8] == b"ftyp" else 0


def _find_mp4_media_end(file: BinaryIO) -> int:
    """Return the offset just past the last top-level media box."""
    media_end = offset = 0
    for _ in range(_MAX_MP4_BOX_COUNT):
        file.seek(offset)
        box_header = file.read(16)
        box_size = int.from_bytes(box_header[:4])
        if box_size == 1:  # The 64-bit size follows the type.
            box_size = int.from_bytes(box_header[8:])
        if len(box_header) < 8 or not 8 <= box_size < _MAX_MP4_BOX_BYTES:
            break
        offset += box_size
        # Some cameras append proprietary data, which would parse as a box of arbitrary size.
        if box_header[4:8] in (b"mdat", b"moov", b"moof"):
            media_end = offset
    return media_end
