"""The messages between the window and a capture process."""

from dataclasses import dataclass, field
from pathlib import Path

from model.boxes import Size
from model.images import DecodedImage


@dataclass(frozen=True)
class Camera:
    name: str
    device: str
    """The system's path or id, which distinguishes two cameras of the same model."""
    resolution: Size | None = field(default=None, compare=False)
    """The frame size to request, or None for the best one that keeps a live frame rate."""


@dataclass(frozen=True)
class Stream:
    address: str = field(repr=False)
    """The URL, which may contain credentials."""


@dataclass(frozen=True)
class ListCameras:
    """Requests a single report that has `cameras` set."""


type CaptureRequest = Path | Camera | Stream | ListCameras


@dataclass(frozen=True)
class PlaybackCommand:
    """Supersedes every earlier command."""

    sequence_number: int
    is_playing: bool
    frame_index: int | None = None
    """The frame of a file to seek to first. Required to play a file."""


@dataclass(frozen=True)
class VideoFrame:
    image: DecodedImage
    index: int
    capture_time: float
    """From `time.perf_counter`, whose clock all processes share."""
    timestamp_seconds: float = 0
    """The position in a file."""


@dataclass(frozen=True)
class CaptureReport:
    """A frame, a status or an error from the capture process."""

    sequence_number: int = 0
    """Of the command that this report answers, or 0 for none."""
    frame: VideoFrame | None = None
    frame_count: int = 0
    fps: float = 0
    is_end_of_file: bool = False
    error_message: str | None = None
    cameras: tuple[Camera, ...] = ()
    duration_seconds: float = 0

    @property
    def is_fatal(self) -> bool:
        """Whether the process can serve no more commands: the error belongs to none of them."""
        return self.error_message is not None and self.sequence_number == 0
