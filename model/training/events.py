"""The events and the result of a training run. They are picklable and import no heavy library."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from model.boxes import Boxes
from model.inference.config import format_input_size
from model.network.checkpoint import TrainingSettings, ValidationScores

_MIN_USEFUL_MAP50 = 0.3
_MIN_USEFUL_THRESHOLD = 0.1
_MIN_EPOCHS = 10


@dataclass(frozen=True)
class StartEvent:
    """Sent once the model is loaded and the hyperparameters are selected."""

    base_model_name: str
    device: str
    """CPU, CUDA or MPS."""
    precision: str
    input_size: int
    training_image_count: int
    validation_image_count: int
    tile_count: int
    settings: TrainingSettings

    @property
    def input_description(self) -> str:
        return format_input_size(self.input_size, self.tile_count)


@dataclass(frozen=True)
class StepEvent:
    """Sent after a training step, at most a few times per second."""

    progress: float
    """From 0 to 1."""
    remaining_seconds: float
    epochs: float
    loss: float
    """The mean loss since the previous `StepEvent`."""


@dataclass(frozen=True)
class ValidationPreview:
    """The predictions for one validation image."""

    image_id: str
    boxes: Boxes
    """With the snapshot's class ids, filtered by the best score threshold."""


@dataclass(frozen=True)
class ValidationEvent:
    """Sent after each validation."""

    progress: float
    """0 for the base model, before training."""
    scores: ValidationScores
    is_best: bool
    """Whether these weights are the best so far, and were therefore saved to the checkpoint."""
    previews: tuple[ValidationPreview, ...]
    """For the same few validation images in every event."""


@dataclass(frozen=True)
class WarningEvent:
    """A non-fatal problem to show to the user, such as a corrupt image."""

    message: str


TrainingEvent = StartEvent | StepEvent | ValidationEvent | WarningEvent
type EventCallback = Callable[[TrainingEvent], object]


@dataclass(frozen=True)
class TrainingResult:
    """The outcome of a run that wrote a checkpoint."""

    path: Path
    before: ValidationScores
    """The base model's scores."""
    after: ValidationScores
    """The scores and best threshold of the checkpoint at `path`, on the same images as `before`."""
    validation_image_count: int
    elapsed_seconds: float
    epochs: float
    was_stopped: bool
    """Whether the run was stopped on request, in which case it can be resumed."""
    settings: TrainingSettings

    @property
    def has_improved(self) -> bool:
        return self.after.map50_95 > self.before.map50_95

    @property
    def is_undertrained(self) -> bool:
        """Whether the model is too weak to be useful, after too few epochs to blame the labels."""
        is_weak = self.after.map50 < _MIN_USEFUL_MAP50 or self.after.best_threshold < _MIN_USEFUL_THRESHOLD
        return is_weak and self.epochs < _MIN_EPOCHS
