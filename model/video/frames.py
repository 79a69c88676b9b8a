"""Sampling a video's frames by interval or by frame differencing, and saving them as images."""

import hashlib
import math
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

import numpy as np
lazy import cv2

from model.errors import FileError, OperationCancelledError, ProgressCallback, wrap_os_errors
from model.images import Pixels, write_image
from model.video.reader import VideoReader

DEFAULT_INTERVAL_SECONDS = 0.5
"""Short enough to propagate boxes between frames at ordinary speeds."""
DEFAULT_CHANGE_THRESHOLD = 0.1

_CHANGE_CHECK_INTERVAL_SECONDS = 0.2
_THUMBNAIL_SIZE = (64, 48)
_DEFAULT_PIXEL_THRESHOLD = 24
_MAX_EXPOSURE_GAIN = 1.8
_MAX_STEM_LENGTH = 50
_HASHED_BYTES = 1 << 20
"""At each end of the video file."""


@dataclass(frozen=True)
class FrameSampling:
    """Which frames of a video to extract."""

    interval_seconds: float = DEFAULT_INTERVAL_SECONDS
    """Ignored if `change_threshold` is set."""
    change_threshold: float | None = None
    """The fraction of pixels that must differ from the last sampled frame."""


@dataclass
class ExtractionResult:
    """The sampled frames, as image ids in time order."""

    added: list[str] = field(default_factory=list)
    existing: list[str] = field(default_factory=list)
    """Frames that had been extracted before, and were not written again."""
    error: FileError | OperationCancelledError | None = None
    """What stopped the extraction early. Frames written before it are kept."""


def sample_frames(reader: VideoReader, sampling: FrameSampling, progress: ProgressCallback) -> Iterator[int]:
    """Yield the indices of the sampled frames, each while it is the current frame of `reader`."""
    change_threshold = sampling.change_threshold
    interval = sampling.interval_seconds if change_threshold is None else _CHANGE_CHECK_INTERVAL_SECONDS
    # Containers round timestamps, some to the millisecond.
    tolerance = 0.25 / reader.fps
    previous_bucket = -1
    reference = None
    for index in count():
        progress(index, reader.frame_count)
        if not reader.seek(index):
            return
        bucket = math.floor((reader.timestamp_seconds + tolerance) / interval)
        if bucket == previous_bucket:
            continue
        previous_bucket = bucket
        if change_threshold is not None:
            thumbnail = create_thumbnail(reader.read_pixels())
            if reference is not None and compute_changed_fraction(reference, thumbnail) < change_threshold:
                continue
            reference = thumbnail
        yield index


def create_thumbnail(pixels: Pixels) -> Pixels:
    """Downsample an (H, W, 3) frame to (48, 64, 3) for frame differencing."""
    stride = max(min(pixels.shape[:2]) // (4 * _THUMBNAIL_SIZE[1]), 1)
    thumbnail = cv2.resize(pixels[::stride, ::stride], _THUMBNAIL_SIZE, interpolation=cv2.INTER_AREA)
    return np.asarray(thumbnail, np.uint8)


def compute_changed_fraction(
    first: Pixels, second: Pixels, pixel_threshold: int = _DEFAULT_PIXEL_THRESHOLD
) -> float:
    """Return the fraction of pixels that differ by more than `pixel_threshold` (0 to 255) in any channel.

    A global gain is compensated first, so that auto-exposure does not count as change.
    """
    gain = np.clip(np.median((first + 1.0) / (second + 1.0)), 1 / _MAX_EXPOSURE_GAIN, _MAX_EXPOSURE_GAIN)
    difference = np.abs(first - np.minimum(second * gain, 255)).max(axis=2)
    return float((difference > pixel_threshold).mean())


def sanitize_stem(text: str) -> str:
    """Reduce `text` to a non-empty file stem of word characters and hyphens."""
    return re.sub(r"[^\w-]+", "-", text).strip("-")[:_MAX_STEM_LENGTH] or "frame"


class FrameNamer:
    """Names frames like `clip-3fa9c1-000030.jpg`: the video's stem, its content hash and the frame index.

    Cameras reuse file names and users change them, so only the hash and the index identify a frame.
    """

    def __init__(self, video_path: Path, image_ids: Iterable[str]) -> None:
        with wrap_os_errors(video_path), video_path.open("rb") as file:
            head = file.read(_HASHED_BYTES)
            file.seek(max(video_path.stat().st_size - _HASHED_BYTES, 0))
            digest = hashlib.sha256(head + file.read()).hexdigest()[:6]
        pattern = re.compile(rf"([^/]*-{digest})-([0-9]{{6,12}})\.\w+$")
        matches = [
            match for image_id in image_ids if digest in image_id and (match := pattern.search(image_id))
        ]
        self.existing = {int(match[2]): match.string for match in matches}
        """Frame index to image id, for this video's frames among `image_ids`."""
        self._prefix = matches[0][1] if matches else f"{sanitize_stem(video_path.stem)}-{digest}"

    def get_file_name(self, index: int) -> str:
        return f"{self._prefix}-{index:06}.jpg"


def extract_frames(
    video_path: Path,
    sampling: FrameSampling,
    image_ids: Iterable[str],
    directory: str,
    resolve_path: Callable[[str], Path],
    progress: ProgressCallback,
) -> ExtractionResult:
    """Save the sampled frames that are not yet among `image_ids`.

    `directory` is the prefix of the new image ids: empty, or ending in `/`.
    `resolve_path` maps an image id to its file.
    """
    result = ExtractionResult()
    with VideoReader(video_path) as reader:
        namer = FrameNamer(video_path, image_ids)
        try:
            for index in sample_frames(reader, sampling, progress):
                image_id = namer.existing.get(index) or directory + namer.get_file_name(index)
                if index in namer.existing or resolve_path(image_id).exists():
                    result.existing.append(image_id)
                else:
                    write_image(resolve_path(image_id), reader.read_pixels())
                    result.added.append(image_id)
        except (FileError, OperationCancelledError) as error:
            result.error = error
    return result
