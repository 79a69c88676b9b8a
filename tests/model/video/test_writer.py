import os
import sys

import av
import cv2
import numpy as np
import pytest

from model.video import VideoReader, VideoWriter


@pytest.mark.parametrize(
    "name", ["видео 動画 é.mp4", "http:100%d.mp4", os.fsdecode(b"caf\xe9.mp4")], ids=ascii
)
@pytest.mark.skipif(sys.platform != "linux", reason="other systems forbid some of these names")
def test_writer_round_trips_unusual_file_names_and_odd_sizes(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    path = (tmp_path / name).relative_to(tmp_path)
    with VideoWriter(path, 30000 / 1001, (33, 21)) as writer:
        for _ in range(3):
            writer.write(np.full((21, 33, 3), (200, 20, 20), np.uint8))
    with VideoReader(path) as reader:
        assert (reader.size, reader.fps) == ((34, 22), pytest.approx(30000 / 1001))
        assert np.allclose([pixels.mean((0, 1)) for pixels in reader], [(200, 20, 20)] * 3, atol=8)
    assert [file.name for file in tmp_path.iterdir()] == [name]


def test_interrupted_write_keeps_the_existing_file(tmp_path):
    path = tmp_path / "a.mp4"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), VideoWriter(path, 25, (32, 32)) as writer:
        writer.write(np.zeros((32, 32, 3), np.uint8))
        raise KeyboardInterrupt
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("suffix", [".mp4", ".mov", ".mkv", ".avi"])
def test_writer_stores_h264_with_the_given_timestamps(tmp_path, suffix):
    timestamps = [0, 0.04, 0.08, 1, 1.2, 1.4]
    path = tmp_path / f"a{suffix}"
    with VideoWriter(path, 25, (32, 32)) as writer:
        for seconds in timestamps:
            writer.write(np.full((32, 32, 3), (30, 180, 90), np.uint8), seconds)
    with av.open(path) as container:
        decoder = container.streams.video[0].cctx
        assert (decoder.name, decoder.pix_fmt) == ("h264", "yuv420p")
        times = [float(packet.dts * packet.time_base) for packet in container.demux() if packet.size]
    assert np.subtract(times, times[0]) == pytest.approx(timestamps)
    capture = cv2.VideoCapture(str(path))
    frames = [capture.retrieve()[1] for _ in iter(capture.grab, False)]
    assert np.allclose(np.mean(frames, (1, 2)), [(90, 180, 30)] * len(timestamps), atol=4)


def test_writer_letterboxes_a_frame_of_another_size(tmp_path):
    with VideoWriter(tmp_path / "a.mp4", 25, (64, 32)) as writer:
        writer.write(np.full((64, 64, 3), 255, np.uint8))
    with VideoReader(tmp_path / "a.mp4") as reader:
        assert np.flatnonzero(reader.read_pixels()[16, :, 1] > 127).tolist() == list(range(16, 48))
