"""Video sources for tests: files and an MJPEG stream whose frames encode their index, and fake cameras."""

import base64
import os
import threading
import time
from fractions import Fraction
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import av
import cv2
import numpy as np

_INDEX_BITS = 16
"""Enough that a stream's index does not overflow on a slow machine."""


def create_indexed_frame(index):
    """Return a 128 × 64 BGR frame that encodes `index` in two rows of squares, above a red band."""
    frame = np.zeros((64, 128, 3), np.uint8)
    bits = (index >> np.arange(_INDEX_BITS) & 1).reshape(2, -1, 1)
    frame[:32] = 255 * bits.repeat(16, axis=0).repeat(16, axis=1)
    frame[32:, :, 2] = 255
    return frame


def decode_frame_index(pixels):
    return int((pixels[8:32:16, 8::16, 1] > 127).ravel() @ 2 ** np.arange(_INDEX_BITS))


def write_indexed_video(path, frame_count=100, fps=25):
    """Write indexed frames with OpenCV directly, independently of `VideoWriter`, and return `path`."""
    writer = cv2.VideoWriter(str(path), cv2.CAP_FFMPEG, cv2.VideoWriter.fourcc(*"mp4v"), fps, (128, 64))
    for index in range(frame_count):
        writer.write(create_indexed_frame(index))
    writer.release()
    return path


def encode_indexed_video(path, codec, frame_times=range(100), options=None, sample_aspect_ratio=1):
    """Write indexed frames with PyAV directly, at `frame_times` in 25ths of a second, and return `path`."""
    with av.open(path, "w") as container:
        stream = container.add_stream(codec, 25, options or {}, width=128, height=64, pix_fmt="yuv420p")
        stream.cctx.sample_aspect_ratio = Fraction(sample_aspect_ratio)
        for index, frame_time in enumerate(frame_times):
            frame = av.VideoFrame.from_ndarray(create_indexed_frame(index), "bgr24")
            frame.pts = frame_time
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


class FakeCameras:
    """Replaces the cameras of every capture process started from now on with two fakes."""

    def __init__(self, tmp_path, monkeypatch):
        self.directory = tmp_path / "device"
        self.directory.mkdir()
        Path(__file__).with_name("fake_camera_sitecustomize.py").copy(self.directory / "sitecustomize.py")
        monkeypatch.setenv("PYTHONPATH", str(self.directory), prepend=os.pathsep)
        self.set_mode("working")

    def set_mode(self, mode):
        """Select the fakes' behavior. The file is replaced atomically, because they poll it."""
        (self.directory / "next").write_text(mode)
        (self.directory / "next").replace(self.directory / "mode")

    def read_pid(self):
        """Return the id of the process that last opened a camera."""
        return int((self.directory / "pid").read_text())


class MjpegServer(ThreadingHTTPServer):
    """An MJPEG camera on the loopback interface, which serves inside a `with` block."""

    def __init__(self, monkeypatch):
        super().__init__(("127.0.0.1", 0), _MjpegHandler)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        self.host = f"127.0.0.1:{self.server_port}"
        self.credentials = None
        """As `user:password`, to require basic authentication."""
        self.requested_paths = []
        self.sent_frame_count = 0
        self.should_disconnect = False
        self.is_rotated = False
        self.is_responding = threading.Event()
        self.is_responding.set()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *_):
        self.should_disconnect = True
        self.is_responding.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """Ignore broken connections: clients are killed mid-frame."""


class _MjpegHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.requested_paths.append(self.path)
        server.is_responding.wait()
        expected = server.credentials and "Basic " + base64.b64encode(server.credentials.encode()).decode()
        if expected and self.headers["Authorization"] != expected:
            self.send_response(401)
            self.send_header("WWW-Authenticate", 'Basic realm="camera"')
            self.end_headers()
            return
        self.send_response(200)
        self.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
        self.end_headers()
        while not server.should_disconnect:
            server.is_responding.wait()
            server.sent_frame_count += 1
            frame = create_indexed_frame(server.sent_frame_count)
            jpeg = cv2.imencode(".jpg", np.rot90(frame) if server.is_rotated else frame)[1].tobytes()
            header = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n" % len(jpeg)
            self.wfile.write(header + jpeg + b"\r\n")
            time.sleep(0.02)

    def log_message(self, *_):
        pass
