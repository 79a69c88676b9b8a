"""The user's images on which INT8 is calibrated and validated."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from model.errors import FileError
from model.files import FileSignature, try_get_file_signature
from model.images import PREVIEW_LONG_SIDE, DecodedImage, read_image
from model.sequences import sample_evenly
from model.video import VideoReader, is_video

MAX_CALIBRATION_IMAGES = 64
MIN_CALIBRATION_IMAGES = 16


@dataclass(frozen=True)
class CalibrationData:
    """Image files, a video file, or frames in memory. Files are read only by `iter_images`."""

    files: tuple[Path, ...] = ()
    frames: tuple[DecodedImage, ...] = ()

    @classmethod
    def from_images(cls, directory: Path, image_ids: Sequence[str]) -> Self:
        """Select up to `MAX_CALIBRATION_IMAGES` evenly spaced images from paths relative to `directory`."""
        return cls(
            tuple(directory / image_id for image_id in sample_evenly(image_ids, MAX_CALIBRATION_IMAGES))
        )

    @property
    def has_too_few_images(self) -> bool:
        """Whether there are certainly fewer than `MIN_CALIBRATION_IMAGES`, judging without reading a file."""
        has_video = any(is_video(path.name) for path in self.files)
        return not has_video and len(self.files) + len(self.frames) < MIN_CALIBRATION_IMAGES

    def iter_images(self) -> Iterator[DecodedImage]:
        """Yield the images, skipping unreadable files, which detection reports when it reaches them."""
        yield from self.frames
        for path in self.files:
            with suppress(FileError):
                if is_video(path.name):
                    yield from _sample_video_frames(path)
                else:
                    yield read_image(path, PREVIEW_LONG_SIDE)

    def get_file_signatures(self) -> list[tuple[str, FileSignature | None]]:
        """Return a JSON-encodable cache key that changes when any of the files does."""
        return [(ascii(str(path.absolute())), try_get_file_signature(path)) for path in self.files]


def _sample_video_frames(path: Path) -> Iterator[DecodedImage]:
    with VideoReader(path) as reader:
        for frame_index in sample_evenly(range(reader.frame_count), MAX_CALIBRATION_IMAGES):
            if not reader.seek(frame_index):
                return
            yield DecodedImage.from_array(reader.read_pixels())
