import random
from fractions import Fraction

import av
import pytest

from model.video import VideoReader, is_video_file
from tests.support.video_sources import decode_frame_index, encode_indexed_video

# Fixed runs of B-frames, so that each open GOP has leading frames.
H264_OPEN_GOP = {"x264-params": "keyint=12:open-gop=1:bframes=3:b-adapt=0:scenecut=0:threads=1"}
H264_CLOSED_GOP = {"x264-params": "keyint=12:bframes=3:b-adapt=0:scenecut=0:threads=1"}
HEVC_OPEN_GOP = {"preset": "ultrafast", "x265-params": "keyint=14:scenecut=0:log-level=none:pools=none"}
MPEG_OPEN_GOP = {"g": "12", "bf": "2", "sc_threshold": "1000000000"}


def assert_random_seeks_are_exact(path):
    with VideoReader(path) as reader:
        expected = [decode_frame_index(pixels) for pixels in reader]
        assert reader.frame_count == len(expected)
        for index in random.Random(0).sample(range(len(expected)), len(expected) // 2):
            assert reader.seek(index)
            assert decode_frame_index(reader.read_pixels()) == expected[index]
    return expected


@pytest.mark.parametrize(
    ("suffix", "codec", "options"),
    [
        *((suffix, "libx264", H264_OPEN_GOP) for suffix in (".mp4", ".mkv", ".ts", ".flv", ".avi", ".h264")),
        (".h264", "libx264", H264_CLOSED_GOP),
        *((suffix, "libx265", HEVC_OPEN_GOP) for suffix in (".mov", ".hevc")),
        *((suffix, "mpeg2video", MPEG_OPEN_GOP) for suffix in (".mpg", ".vob", ".m2v")),
        (".avi", "mpeg4", MPEG_OPEN_GOP),
        (".asf", "wmv2", {}),
        (".webm", "libvpx", {"g": "12", "deadline": "realtime"}),
    ],
)
def test_seek_matches_sequential_decoding(tmp_path, suffix, codec, options):
    path = encode_indexed_video(tmp_path / f"a{suffix}", codec, range(60), options)
    assert assert_random_seeks_are_exact(path) == list(range(60))
    with VideoReader(path) as reader:
        assert (reader.fps, reader.frame_count) == (pytest.approx(25), 60)
        assert reader.seek(50)
        assert reader.timestamp_seconds == pytest.approx(2, abs=0.05)


@pytest.mark.parametrize("suffix", [".ts", ".h264"])
@pytest.mark.parametrize("options", [H264_CLOSED_GOP, H264_OPEN_GOP], ids=["closed", "open"])
def test_seek_is_exact_in_a_recording_that_starts_between_keyframes(tmp_path, suffix, options):
    path = encode_indexed_video(tmp_path / f"a{suffix}", "libx264", options=options)
    content = path.read_bytes()
    path.write_bytes(content[len(content) // 188 // 3 * 188 :])
    assert assert_random_seeks_are_exact(path)[0] > 0


def test_seek_is_exact_in_concatenated_transport_streams(tmp_path):
    path = encode_indexed_video(tmp_path / "a.ts", "libx264", range(41), H264_CLOSED_GOP)
    path.write_bytes(path.read_bytes() * 2)
    assert assert_random_seeks_are_exact(path) == 2 * list(range(41))


def test_seek_is_exact_in_an_mp4_trimmed_by_an_edit_list(tmp_path):
    path = encode_indexed_video(tmp_path / "a.mp4", "libx264", range(-5, 55), H264_CLOSED_GOP)
    assert assert_random_seeks_are_exact(path) == list(range(5, 60))


@pytest.mark.parametrize(("ratio", "width"), [(2, 256), (Fraction(3, 4), 96)])
@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".h264"])
def test_reader_makes_pixels_square(tmp_path, suffix, ratio, width):
    path = encode_indexed_video(tmp_path / f"a{suffix}", "libx264", range(2), sample_aspect_ratio=ratio)
    with VideoReader(path) as reader:
        assert reader.size == (width, 64)
        assert [pixels.shape for pixels in reader] == 2 * [(64, width, 3)]


def test_is_video_file_probes_the_content_of_an_unknown_suffix(tmp_path):
    encode_indexed_video(tmp_path / "a.mp4", "libx264", range(2)).rename(tmp_path / "video.bin")
    av.VideoFrame.solid(16, 16).to_image().save(tmp_path / "image.bin", "JPEG")
    (tmp_path / "text.bin").write_text("text")
    assert [path.stem for path in tmp_path.iterdir() if is_video_file(path)] == ["video"]
