"""The messages between the window and the learning process."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from model.boxes import Boxes
from model.online_learning.savings import Savings
from model.training.data.sample import TrainingSample


@dataclass(frozen=True)
class SampleList:
    """The complete training set, which replaces the previous one."""

    classes: tuple[str, ...]
    samples: tuple[TrainingSample, ...]
    """The most recently finished is last."""
    baselines: Mapping[str, Boxes]
    """By image id, the displayed predictions that the proposals would replace."""


@dataclass(frozen=True)
class ImageList:
    """The images that need proposals, the displayed one first."""

    paths: tuple[Path, ...]


@dataclass(frozen=True)
class PauseRequest:
    """Suspends or resumes training."""

    is_paused: bool


@dataclass(frozen=True)
class SimilarRequest:
    request_id: int
    path: Path
    examples: Boxes


@dataclass(frozen=True)
class SaveRequest:
    root: Path


@dataclass(frozen=True)
class ProposalsEvent:
    path: Path
    classes: tuple[str, ...]
    boxes: Boxes
    update_count: int
    """The number of updates that the model had received."""


@dataclass(frozen=True)
class StatusEvent:
    """Sent after each update."""

    savings: Savings
    image_count: int
    update_count: int


@dataclass(frozen=True)
class SimilarResult:
    request_id: int
    boxes: Boxes
    error_message: str = ""


@dataclass(frozen=True)
class SaveResult:
    path: Path | None
    error_message: str = ""


@dataclass(frozen=True)
class ErrorEvent:
    """The process cannot continue."""

    message: str


type Request = SampleList | ImageList | PauseRequest | SimilarRequest | SaveRequest
type Event = ProposalsEvent | StatusEvent | SimilarResult | SaveResult | ErrorEvent
