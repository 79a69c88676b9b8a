"""The window's record of one training run, accumulated from its events."""

from dataclasses import dataclass, field
from pathlib import Path

from model.data.dataset import Dataset
from model.evaluation.reporting.tables import format_cell
from model.inference.config import DetectorConfig
from model.training.events import (
    StartEvent,
    StepEvent,
    TrainingEvent,
    TrainingResult,
    ValidationEvent,
    WarningEvent,
)

_LOSS_BIN_COUNT = 150
_MAX_WARNINGS = 5


def format_score_change(before: float, after: float) -> str:
    return f"{format_cell(float(before))} → {format_cell(float(after))}"


@dataclass(eq=False)
class TrainingRunState:
    """Everything known about a run, from the request to start it until it ends."""

    dataset: Dataset
    initial_model: DetectorConfig | None
    """The window's model when the run started."""
    checkpoint_path: Path | None = None
    """None until the run is launched."""
    time_budget_seconds: float | None = None
    """None for a run that counts epochs or is resumed."""
    class_names: tuple[str, ...] = ()
    validation_image_count: int = 0
    """A short run validates on only some of these images."""
    start_event: StartEvent | None = None
    last_step: StepEvent | None = None
    validations: list[ValidationEvent] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    is_stopping: bool = False
    is_finished: bool = False
    result: TrainingResult | None = None
    error_message: str = ""
    failed_before_start: bool = False
    """A retry would fail for the same reason."""
    _loss_bins: dict[int, tuple[float, int]] = field(default_factory=dict)
    """The loss sum and step count of each progress bin."""

    @property
    def baseline_validation(self) -> ValidationEvent | None:
        """The base model's validation. A resumed run has none."""
        return next((event for event in self.validations if not event.progress), None)

    @property
    def best_validation(self) -> ValidationEvent | None:
        return next((event for event in reversed(self.validations) if event.is_best), None)

    @property
    def displayed_validation(self) -> ValidationEvent | None:
        """The latest validation during the run, and the best one after it."""
        return self.best_validation if self.is_finished else next(reversed(self.validations), None)

    @property
    def is_awaiting_validation(self) -> bool:
        """Whether training steps have run, but no validation has followed them yet."""
        is_training = self.last_step is not None and not self.is_finished
        return is_training and not any(event.progress for event in self.validations)

    @property
    def loss_curve(self) -> list[tuple[float, float]]:
        """(progress from 0 to 1, mean loss) points, whose number is bounded for a run of any length."""
        return [
            (bin_index / _LOSS_BIN_COUNT, loss_sum / step_count)
            for bin_index, (loss_sum, step_count) in self._loss_bins.items()
        ]

    def record_event(self, event: TrainingEvent) -> None:
        match event:
            case StartEvent():
                self.start_event = event
            case StepEvent():
                self.last_step = event
                bin_index = round(event.progress * _LOSS_BIN_COUNT)
                loss_sum, step_count = self._loss_bins.get(bin_index, (0, 0))
                self._loss_bins[bin_index] = (loss_sum + event.loss, step_count + 1)
            case ValidationEvent():
                self.validations.append(event)
            case WarningEvent() if len(self.warnings) < _MAX_WARNINGS:
                self.warnings.append(event.message)
            case WarningEvent():
                self.warnings[_MAX_WARNINGS:] = ["Further warnings are omitted."]
