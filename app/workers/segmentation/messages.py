"""The messages between the window and the segmentation process."""

from collections.abc import Mapping
from dataclasses import dataclass

from model.images import Pixels
from model.segmentation.prompts import MaskBoxes, Prompt


@dataclass(frozen=True)
class ViewList:
    """The images or regions to keep encoded, highest priority first. All others are released."""

    pixels_by_key: Mapping[int, Pixels | None]
    """None for a view that the previous list had."""


@dataclass(frozen=True)
class PromptRequest:
    """The window sends the next one only after the `PromptResult`."""

    view_key: int
    prompt: Prompt
    """In fractions of the view."""


@dataclass(frozen=True)
class PromptResult:
    boxes: MaskBoxes | None
    """In fractions of the view. None if the view was released first."""


@dataclass(frozen=True)
class LoadedEvent:
    """The networks are ready."""


@dataclass(frozen=True)
class ErrorEvent:
    message: str
