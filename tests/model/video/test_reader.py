import random
import struct
import subprocess
import sys
import zlib

import cv2
import numpy as np
import pytest

from model.errors import FileError
from model.video import VideoReader, is_video
from tests.support.video_sources import MjpegServer, decode_frame_index, write_indexed_video


def test_is_video_matches_suffixes_in_any_case():
    assert [is_video(name) for name in ("a.MP4", "b.mov", "c.jpg", "d.m3u8")] == [True, True, False, False]


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".avi", ".ts", ".mpg"])
def test_reader_yields_rgb_frames_in_order_and_seeks_to_any(tmp_path, suffix):
    with VideoReader(write_indexed_video(tmp_path / f"a{suffix}")) as reader:
        assert (reader.fps, reader.size) == (25, (128, 64))
        assert [decode_frame_index(pixels) for pixels in reader] == list(range(100))
        assert reader.frame_count == 100
        for index in [99, 98, 0, 1, *random.Random(0).sample(range(100), 30)]:
            assert reader.seek(index)
            assert decode_frame_index(reader.read_pixels()) == index
        assert reader.read_pixels()[50, 50].argmax() == 0
        assert not reader.seek(500)


def test_seek_in_h264_matches_sequential_decoding(shared):
    path = shared / "data/video/car-detection.mp4"
    capture = cv2.VideoCapture(str(path))
    expected = [zlib.crc32(capture.retrieve()[1][..., ::-1].copy()) for _ in iter(capture.grab, False)]
    with VideoReader(path) as reader:
        for index in [376, 375, 0, *random.Random(0).sample(range(377), 10)]:
            assert reader.seek(index)
            assert zlib.crc32(reader.read_pixels()) == expected[index]


def test_seek_is_exact_at_a_variable_frame_rate(tmp_path):
    path = write_indexed_video(tmp_path / "phone.mp4")
    content = bytearray(path.read_bytes())
    # Split the stts table into 50 short frames and 50 long ones, with the same total duration.
    stts_offset = content.rindex(b"stts")
    duration = int.from_bytes(content[stts_offset + 16 : stts_offset + 20])
    content[stts_offset + 8 : stts_offset + 20] = struct.pack(
        ">5I", 2, 50, duration // 4, 50, duration * 7 // 4
    )
    for name in (b"stts", b"stbl", b"minf", b"mdia", b"trak", b"moov"):
        start = content.rindex(name) - 4
        struct.pack_into(">I", content, start, int.from_bytes(content[start : start + 4]) + 8)
    path.write_bytes(content)
    with VideoReader(path) as reader:
        for index in range(99, -1, -1):
            assert reader.seek(index)
            assert decode_frame_index(reader.read_pixels()) == index
        reader.seek(60)
        assert reader.timestamp_seconds == pytest.approx(50 * 0.01 + 10 * 0.07)


def test_reader_applies_rotation_metadata(tmp_path):
    path = write_indexed_video(tmp_path / "phone.mp4")
    content = bytearray(path.read_bytes())
    # The track matrix of a phone in portrait orientation: 90° clockwise.
    struct.pack_into(">5i", content, content.rindex(b"tkhd") + 44, 0, 0x10000, 0, -0x10000, 0)
    path.write_bytes(content)
    with VideoReader(path) as reader:
        assert reader.size == (64, 128)
        reader.seek(77)
        assert decode_frame_index(np.rot90(reader.read_pixels())) == 77


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".avi"])
def test_reader_reports_truncation(tmp_path, suffix):
    path = write_indexed_video(tmp_path / f"a{suffix}")
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(FileError, match="truncated"), VideoReader(path) as reader:
        list(reader)


def test_reader_suppresses_library_logging(tmp_path):
    (tmp_path / "a.mp4").write_bytes(b"\0\0\0\x10ftypisom\0\0\0\0")
    # FFmpeg's log level is fixed at its first use in a process.
    script = (
        "import sys, pathlib, model.video\n"
        "try: model.video.VideoReader(pathlib.Path(sys.argv[1]))\n"
        "except model.errors.FileError as error: print(error.cause)"
    )
    result = subprocess.run(
        [sys.executable, "-c", script, tmp_path / "a.mp4"], capture_output=True, text=True
    )
    assert (result.stdout, result.stderr) == ("this is not a video, or it is damaged\n", "")


def test_reader_counts_frames_when_no_duration_is_declared(tmp_path):
    path = write_indexed_video(tmp_path / "a.mkv")
    # Replace the Duration element with a Void element of the same size.
    path.write_bytes(path.read_bytes().replace(b"\x44\x89\x88", b"\xec\x40\x08", 1))
    with VideoReader(path) as reader:
        assert (reader.frame_count, reader.fps) == (100, pytest.approx(25))


def test_reader_reports_mid_file_corruption_and_seeks_past_it(tmp_path, shared):
    content = bytearray((shared / "data/video/car-detection.mp4").read_bytes())
    content[300_000:400_000] = bytes(100_000)
    (tmp_path / "a.mp4").write_bytes(content)
    with VideoReader(tmp_path / "a.mp4") as reader:
        with pytest.raises(FileError, match="damaged after frame"):
            list(reader)
        assert reader.seek(370)
        assert reader.timestamp_seconds == pytest.approx(370 / 12.5)


@pytest.mark.parametrize(
    ("content", "cause"), [(b"", "empty"), (b"<html>", "not a video"), (None, "No such")]
)
def test_reader_rejects_empty_missing_and_non_video_files(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "a.mp4").write_bytes(content)
    with pytest.raises(FileError, match=cause):
        VideoReader(tmp_path / "a.mp4")


@pytest.mark.parametrize("name", ["list.mp4", "list.m3u8"])
@pytest.mark.parametrize(
    "text",
    [
        "ffconcat version 1.0\nfile private.ts\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:4\n#EXTINF:4,\nprivate.ts\n#EXT-X-ENDLIST\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:4\n#EXTINF:4,\nhttp://{host}/a.ts\n#EXT-X-ENDLIST\n",
    ],
    ids=["concat", "local", "remote"],
)
def test_reader_opens_no_file_or_url_listed_in_a_playlist(tmp_path, monkeypatch, text, name):
    write_indexed_video(tmp_path / "private.ts")
    with MjpegServer(monkeypatch) as server:
        (tmp_path / name).write_text(text.format(host=server.host))
        with pytest.raises(FileError, match="not a video"):
            VideoReader(tmp_path / name)
    assert server.requested_paths == []
