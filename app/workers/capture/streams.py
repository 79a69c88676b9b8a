"""Network streams. Any call here can block forever, so only a capture process makes them."""

import os
import ssl
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import av
lazy import cv2

from app.workers.capture.messages import Stream
from model.errors import BoxwrightError
from model.images import Pixels
from model.video.ffmpeg import VideoInput
from model.video.stream_urls import STREAM_OPTIONS, build_stream_url
lazy from app.workers.capture.cameras import read_until_timeout

type _TimedFrames = Iterator[tuple[Pixels, float | None]]
"""Frames, each with its time in seconds if the reader must pace them."""

_PYAV_CA_FILE = Path("/etc/pki/tls/cert.pem")
"""The only default of the GnuTLS in PyAV's Linux wheel. Debian and Ubuntu do not have it."""
_AV_LOG_QUIET = "-8"
_DECODER_THREAD_COUNT = 2
"""Each thread after the first adds one frame of latency."""
_MAX_TIMESTAMP_JUMP_SECONDS = 1.5
"""A larger jump resets the clock."""


def read_stream_frames(stream: Stream) -> Iterator[Pixels]:
    """Yield (H, W, 3) RGB frames. The iterator ends only by raising `BoxwrightError`."""
    url = build_stream_url(stream.address)
    # FFmpeg does not pass `ca_file` on to HLS segments, which leaves PyAV without certificates for them.
    is_tls_playlist = url.startswith("https:") and ".m3u8" in url.lower()
    needs_openssl = is_tls_playlist and sys.platform == "linux" and not _PYAV_CA_FILE.exists()
    clock_origin = None
    for pixels, seconds in _read_with_opencv(url) if needs_openssl else _read_with_pyav(url):
        if seconds is not None:
            implied_origin = time.perf_counter() - seconds
            if clock_origin is None or abs(clock_origin - implied_origin) > _MAX_TIMESTAMP_JUMP_SECONDS:
                clock_origin = implied_origin
            time.sleep(max(clock_origin - implied_origin, 0))
        yield pixels
    raise BoxwrightError("The stream ended, or the connection was lost.")


def _read_with_pyav(url: str) -> _TimedFrames:
    """Yield each frame at its own size, skipping those that a lossy network has damaged."""
    options = dict(STREAM_OPTIONS)
    if ca_file := ssl.get_default_verify_paths().cafile:
        options["ca_file"] = ca_file
    try:
        video = VideoInput(url, options, _DECODER_THREAD_COUNT)
    except av.FFmpegError:
        # PyAV's message contains the URL with its password.
        raise _create_open_error(url) from None
    # Recordings and HLS segments arrive faster than real time. Other streams are paced by their server.
    needs_pacing = bool(video.container.duration) or video.container.format.name == "hls"
    for frame in video.decode_packets():
        if isinstance(frame, av.VideoFrame):
            with suppress(av.FFmpegError):
                yield video.convert_frame(frame), frame.time if needs_pacing else None


def _read_with_opencv(url: str) -> _TimedFrames:
    """Yield each frame at the first one's size. OpenCV's OpenSSL finds certificates through variables."""
    verify_paths = ssl.get_default_verify_paths()
    os.environ.setdefault("SSL_CERT_FILE", verify_paths.cafile or "")
    os.environ.setdefault("SSL_CERT_DIR", verify_paths.capath or "")
    os.environ["OPENCV_FFMPEG_CAPTURE_OPTIONS"] = "|".join(map(";".join, STREAM_OPTIONS.items()))
    # The libraries' messages contain the URL with its password.
    os.environ["OPENCV_FFMPEG_LOGLEVEL"] = _AV_LOG_QUIET
    cv2.utils.logging.setLogLevel(cv2.utils.logging.LOG_LEVEL_SILENT)
    capture = cv2.VideoCapture(url, cv2.CAP_FFMPEG, (cv2.CAP_PROP_N_THREADS, _DECODER_THREAD_COUNT))
    if not capture.isOpened():
        raise _create_open_error(url)
    for pixels in read_until_timeout(capture):
        yield pixels, capture.get(cv2.CAP_PROP_POS_MSEC) / 1000


def _create_open_error(url: str) -> BoxwrightError:
    tls_hint = ", and that its certificate is trusted" if url.split(":")[0].endswith("s") else ""
    return BoxwrightError(
        f"The stream could not be opened. Check the address, user name and password{tls_hint}."
    )
