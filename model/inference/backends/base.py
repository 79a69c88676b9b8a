"""The interface that every inference backend implements."""

from typing import Any, Protocol

from model.boxes import FloatArray
from model.images import Pixels
from model.inference.decoding import SelectedAnchors

type Shape = tuple[int, ...]


class CompilableGraph(Protocol):
    """An OpenVINO graph whose input is uint8 RGB of shape (1, H, W, 3)."""

    precision: str
    version: str
    has_dynamic_input: bool
    has_data_dependent_shapes: bool
    """Whether an output's shape can change while the input's does not."""

    @property
    def byte_count(self) -> int:
        """The size of the weights."""

    def compile(self, shape: Shape, stream_count: int = 1) -> Any:
        """Compile for inputs of `shape` (H, W, 3), using 1 / `stream_count` of the CPU's threads."""


class Runtime(Protocol):
    """A compiled network. Not thread-safe: it runs one input at a time."""

    device: str
    precision: str
    version: str
    """With `device` and `precision`, identifies everything besides the model that affects the outputs."""

    def run(self, pixels: Pixels) -> list[FloatArray]:
        """Return each output without its batch dimension. The next call may overwrite the arrays."""

    def close(self) -> None:
        """Release the compiled network."""


class YoloBackend(Protocol):
    """Runs a YOLOv3 network for any number of threads, and thresholds its outputs where they are computed."""

    device: str
    precision: str
    version: str
    """As in `Runtime`."""
    concurrency: int
    """The number of concurrent calls that gives the highest throughput."""

    def predict_anchors(self, pixels: Pixels, score_threshold: float) -> SelectedAnchors:
        """Return at least the predictions for (H, W, 3) `pixels` that can reach `score_threshold`."""

    def close(self) -> None:
        """Release the network."""
