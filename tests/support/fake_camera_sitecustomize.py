"""Installed as `sitecustomize` in a capture process, to replace OpenCV's cameras and their enumeration."""

import ctypes
import os
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import cv2
import cv2_enumerate_cameras
import numpy as np

DIRECTORY = Path(__file__).parent


def read_mode():
    return (DIRECTORY / "mode").read_text()


def block_forever():
    (DIRECTORY / "blocked").touch()
    if read_mode() == "blocks with the GIL":
        ctypes.PyDLL(None).sleep(600)
    else:
        time.sleep(600)


class FakeVideoCapture:
    def __init__(self, index, backend):
        assert threading.current_thread() is threading.main_thread(), "macOS requires the main thread"
        (DIRECTORY / "pid").write_text(str(os.getpid()))
        self.index = index
        self.properties = {cv2.CAP_PROP_FRAME_WIDTH: 640, cv2.CAP_PROP_FRAME_HEIGHT: 480}
        if read_mode() == "blocks in open":
            block_forever()

    def isOpened(self):
        return read_mode() != "busy"

    def set(self, key, value):
        self.properties[key] = value

    def get(self, key):
        return self.properties[key]

    def read(self):
        time.sleep(0.01)
        if read_mode() == "crashes":
            os._exit(3)
        if read_mode().startswith("blocks"):
            block_forever()
        if read_mode() == "unplugged":
            return False, None
        # A tenth of the requested size, to keep the tests fast.
        shape = (self.get(cv2.CAP_PROP_FRAME_HEIGHT) // 10, self.get(cv2.CAP_PROP_FRAME_WIDTH) // 10, 3)
        return True, np.full(shape, (self.index, 0, 200), np.uint8)


def enumerate_cameras(backend):
    indices = {"unplugged": [], "plugged in again": [6]}.get(read_mode(), [2, 0])
    return [SimpleNamespace(index=n, name="R&D cam" if n else "Built-in", path=f"usb-{n}") for n in indices]


cv2.VideoCapture = FakeVideoCapture
cv2_enumerate_cameras.enumerate_cameras = enumerate_cameras
