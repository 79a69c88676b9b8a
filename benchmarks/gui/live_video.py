"""Measures live video latency, from a frame's arrival until it is painted with its boxes.

python -m benchmarks.gui.live_video

The values are those that the playback bar displays.
"""

import statistics
from itertools import islice
from pathlib import Path

import cv2
import numpy as np

from app.launch import open_window
from benchmarks.common.paths import SAMPLE_VIDEO, TINY_WEIGHTS
from benchmarks.gui.application import create_application, run_event_loop
from model.boxes import Size
from model.inference.config import DetectorConfig
from model.video.reader import VideoReader
from model.video.writer import VideoWriter

FPS = 30
CLIP_SECONDS = 10
WARM_UP_SECONDS = 4
FRAME_SIZES = ((768, 432), (2560, 1440))


def write_clip(path: Path, size: Size) -> None:
    with VideoReader(SAMPLE_VIDEO) as reader, VideoWriter(path, FPS, size) as writer:
        for pixels in islice(reader, FPS * CLIP_SECONDS):
            writer.write(np.asarray(cv2.resize(pixels, size), np.uint8))


def measure_playback(path: Path, model: str) -> tuple[float, float]:
    """Play a video, and return the median displayed frame rate and the median latency in seconds."""
    window = open_window(str(path), DetectorConfig(model), is_model_explicit=True)
    playback = window.workspace.playback
    frame_rates = []
    latencies_seconds = []
    for elapsed_seconds in range(1, CLIP_SECONDS):
        run_event_loop(1000)
        if elapsed_seconds >= WARM_UP_SECONDS and window.workspace.detection.info:
            frame_rates.append(playback.display_fps or 0)
            latencies_seconds.append(playback.latency_seconds or np.inf)
    window.hide()
    window.workspace.close()
    return statistics.median(frame_rates), statistics.median(latencies_seconds)


def main() -> None:
    with create_application() as temporary_directory:
        for width, height in FRAME_SIZES:
            clip_path = temporary_directory / f"{width}.mp4"
            write_clip(clip_path, (width, height))
            for model in ("starter", str(TINY_WEIGHTS)):
                frame_rate, latency_seconds = measure_playback(clip_path, model)
                print(
                    f"{width} × {height}, {Path(model).stem}: {frame_rate:.1f} of {FPS} frames per second, "
                    f"{1000 * latency_seconds:.1f} ms from arrival to painted boxes",
                    flush=True,
                )


if __name__ == "__main__":
    main()
