import cv2
import numpy as np
import pytest

from app.workers.capture import cameras

MOTION_JPEG = cv2.VideoWriter.fourcc(*"MJPG")


class SimulatedCamera:
    """Selects the nearest of its modes, as drivers do, and has its own clock."""

    def __init__(self, raw_fps_by_size, motion_jpeg_fps=None):
        self.raw_fps_by_size = raw_fps_by_size
        self.motion_jpeg_fps = motion_jpeg_fps
        self.properties = {cv2.CAP_PROP_FRAME_WIDTH: 640, cv2.CAP_PROP_FOURCC: 0}
        self.clock_seconds = 0

    @property
    def size(self):
        requested_width = self.properties[cv2.CAP_PROP_FRAME_WIDTH]
        return min(self.raw_fps_by_size, key=lambda size: abs(size[0] - requested_width))

    def set(self, key, value):
        self.properties[key] = value

    def get(self, key):
        return self.size[key == cv2.CAP_PROP_FRAME_HEIGHT]

    def read(self):
        is_compressed = self.motion_jpeg_fps and self.properties[cv2.CAP_PROP_FOURCC] == MOTION_JPEG
        fps = self.motion_jpeg_fps if is_compressed else self.raw_fps_by_size[self.size]
        self.clock_seconds += 1 / (fps or 1)
        return fps > 0, np.zeros((2, 2, 3), np.uint8)


@pytest.mark.parametrize(
    ("raw_fps_by_size", "motion_jpeg_fps", "expected_size"),
    [
        ({(1920, 1080): 5, (1280, 720): 10, (640, 480): 30}, 30, (1920, 1080)),
        ({(1920, 1080): 5, (1280, 720): 30, (640, 480): 30}, None, (1280, 720)),
        ({(1920, 1080): 5, (1280, 720): 10, (640, 480): 30}, None, (640, 480)),
        ({(1920, 1080): 0, (1280, 720): 30}, None, (1280, 720)),
        ({(1920, 1080): 7.5, (1280, 720): 7.5, (640, 480): 7.5}, None, (1920, 1080)),
        ({(160, 120): 9}, None, (160, 120)),
    ],
    ids=["motion JPEG", "slow 1080p", "slow HD", "silent 1080p", "long exposure", "thermal"],
)
def test_select_best_mode_keeps_a_live_rate(monkeypatch, raw_fps_by_size, motion_jpeg_fps, expected_size):
    camera = SimulatedCamera(raw_fps_by_size, motion_jpeg_fps)
    with monkeypatch.context() as patch:
        patch.setattr(cameras.time, "perf_counter", lambda: camera.clock_seconds)
        cameras.select_best_mode(camera)
    assert camera.size == expected_size
