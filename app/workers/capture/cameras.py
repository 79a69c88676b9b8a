"""Cameras. Any call here can block forever, so only a capture process makes them."""

import os
import sys
import time
from collections.abc import Iterator
from itertools import islice
from typing import cast

import cv2
from cv2_enumerate_cameras import enumerate_cameras

from app.workers.capture.messages import Camera
from model.boxes import Size
from model.errors import BoxwrightError
from model.images import Pixels

_CAMERA_BACKEND = {"win32": cv2.CAP_DSHOW, "darwin": cv2.CAP_AVFOUNDATION}.get(sys.platform, cv2.CAP_V4L2)
_CAMERA_ACCESS_HINT = {
    "win32": "Close other programs that use it, and allow it in Settings > Privacy & security > Camera.",
    "darwin": "Allow it when macOS asks, or in System Settings > Privacy & Security > Camera, and try again.",
}.get(sys.platform, "Another program may be using it.")
_AUTOMATIC_RESOLUTIONS = ((1920, 1080), (1280, 720), (640, 480))
"""Best first. A 4K frame is 25 MB, too much to copy to the window and paint at a live rate on a laptop."""
_REQUESTED_FPS = 30
_MIN_LIVE_FPS = 14
"""Admits 15 fps, to which auto-exposure slows many cameras indoors, but not uncompressed HD's 5 to 10."""
_WARM_UP_FRAME_COUNT = 2
_MEASURED_FRAME_COUNT = 4
_MIN_SPEEDUP = 1.25
"""If no mode is live, a smaller one must be this much faster to be preferred."""
_MAX_GAP_SECONDS = 1.5
"""A longer run of failed reads ends the capture."""
_RETRY_INTERVAL_SECONDS = 0.01


def list_camera_indices() -> dict[Camera, int]:
    """Return the connected cameras and their current OpenCV indices."""
    devices = sorted(enumerate_cameras(_CAMERA_BACKEND), key=lambda device: device.index)
    return {Camera(str(device.name), str(device.path or device.index)): device.index for device in devices}


def read_camera_frames(camera: Camera) -> Iterator[Pixels]:
    """Yield (H, W, 3) RGB frames as they arrive. The iterator ends only by raising `BoxwrightError`."""
    # Leave the other cores to the detector.
    cv2.setNumThreads(1)
    capture = _open_camera(camera)
    if camera.resolution:
        _request_mode(capture, camera.resolution)
    else:
        select_best_mode(capture)
    yield from read_until_timeout(capture)
    raise BoxwrightError(f"{camera.name} sends no frames. It may be unplugged, or in use by another program.")


def select_best_mode(capture: cv2.VideoCapture) -> None:
    """Set the largest mode that delivers a live frame rate, or else the fastest.

    The rate is measured, because DirectShow reports the requested one.
    """
    measured_sizes = set()
    best_fps = 0.0
    best_resolution = _AUTOMATIC_RESOLUTIONS[-1]
    for resolution in _AUTOMATIC_RESOLUTIONS:
        actual_size = _request_mode(capture, resolution)
        if actual_size in measured_sizes:
            continue
        measured_sizes.add(actual_size)
        fps = _measure_fps(capture)
        if fps >= _MIN_LIVE_FPS:
            return
        if fps > _MIN_SPEEDUP * best_fps:
            best_fps = fps
            best_resolution = resolution
    _request_mode(capture, best_resolution)


def _open_camera(camera: Camera) -> cv2.VideoCapture:
    indices = list_camera_indices()
    # A reconnected camera may have a new device path.
    candidates = [camera] if camera in indices else [other for other in indices if other.name == camera.name]
    if len(candidates) != 1:
        raise BoxwrightError(f"{camera.name} is not connected.")
    device = candidates[0].device
    capture = cv2.VideoCapture(indices[candidates[0]], _CAMERA_BACKEND)
    if not capture.isOpened():
        if device.startswith("/dev/") and not os.access(device, os.R_OK | os.W_OK):
            raise BoxwrightError(f"Access to {camera.name} was denied. Join the group that owns {device}.")
        raise BoxwrightError(f"{camera.name} could not be opened. {_CAMERA_ACCESS_HINT}")
    return capture


def _request_mode(capture: cv2.VideoCapture, resolution: Size) -> Size:
    """Request `resolution` as Motion JPEG, and return the size that the driver selected."""
    # USB 2 cannot carry uncompressed HD at a live rate. A camera without Motion JPEG ignores the request.
    motion_jpeg = cv2.VideoWriter.fourcc(*"MJPG")
    capture.set(cv2.CAP_PROP_FPS, _REQUESTED_FPS)
    # Video4Linux fits the size to the current pixel format, while DirectShow resets the format with the size.
    capture.set(cv2.CAP_PROP_FOURCC, motion_jpeg)
    capture.set(cv2.CAP_PROP_FRAME_WIDTH, resolution[0])
    capture.set(cv2.CAP_PROP_FRAME_HEIGHT, resolution[1])
    capture.set(cv2.CAP_PROP_FOURCC, motion_jpeg)
    return int(capture.get(cv2.CAP_PROP_FRAME_WIDTH)), int(capture.get(cv2.CAP_PROP_FRAME_HEIGHT))


def _measure_fps(capture: cv2.VideoCapture) -> float:
    """Return the rate at which frames arrive, or 0 if they stop."""
    frames = islice(read_until_timeout(capture), _WARM_UP_FRAME_COUNT, None)
    arrival_times = [time.perf_counter() for _ in islice(frames, _MEASURED_FRAME_COUNT)]
    if len(arrival_times) < _MEASURED_FRAME_COUNT:
        return 0
    return (len(arrival_times) - 1) / (arrival_times[-1] - arrival_times[0])


def read_until_timeout(capture: cv2.VideoCapture) -> Iterator[Pixels]:
    """Yield RGB frames, tolerating the failed reads of a camera that is starting."""
    last_frame_time = time.perf_counter()
    while True:
        has_frame, pixels = capture.read()
        if has_frame:
            yield cast(Pixels, cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB))
            last_frame_time = time.perf_counter()
        elif time.perf_counter() - last_frame_time > _MAX_GAP_SECONDS:
            return
        else:
            time.sleep(_RETRY_INTERVAL_SECONDS)
