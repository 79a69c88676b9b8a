"""The user's options for a training run. Imports no heavy library."""

import math
from dataclasses import dataclass, field
from pathlib import Path

from model.errors import BoxwrightError, FileError
from model.inference.config import DetectorConfig
from model.network.checkpoint import CHECKPOINT_SUFFIX
from model.training.loss.config import LOSS_CONFIGS

MAX_SECONDS = 365 * 24 * 3600
MAX_EPOCHS = 1_000_000
MAX_LEARNING_RATE = 1
MAX_BATCH_SIZE = 1024
RESUME_SUFFIX = ".resume"


@dataclass(frozen=True)
class TrainingOptions:
    """Validated on construction."""

    output_path: Path
    """The checkpoint, which is replaced whenever the validation score improves."""
    base_model: DetectorConfig = field(default_factory=DetectorConfig)
    """The model to fine-tune, with the input size, device and precision for training."""
    seconds: float = 60
    """The time budget, including validation."""
    epochs: int | None = None
    """Overrides `seconds`, and makes the run reproducible from its seed."""
    seed: int = 0
    loss_name: str = "default"
    """A key of `LOSS_CONFIGS`."""
    horizontal_flip: bool = True
    """Allow this augmentation. It stays off where class names show that left and right differ."""
    learning_rate: float | None = None
    """This and the next two override the automatic values of `Hyperparameters`."""
    batch_size: int | None = None
    frozen_layer_count: int | None = None
    calibrate_int8: bool = False
    """After a complete run, store INT8 ranges in the checkpoint if they keep its validation score."""
    resume: bool = False
    """Resume the unfinished run of `output_path`, with its stored budget, seed, loss and flip setting."""

    def __post_init__(self) -> None:
        if self.output_path.suffix.lower() != CHECKPOINT_SUFFIX:
            raise FileError(self.output_path, f"a model's file name must end in {CHECKPOINT_SUFFIX}")
        if not (math.isfinite(self.seconds) and 0 < self.seconds <= MAX_SECONDS):
            raise BoxwrightError(
                f"the training time must be more than zero and at most a year, got {self.seconds:g} seconds"
            )
        if self.epochs is not None and not 1 <= self.epochs <= MAX_EPOCHS:
            raise BoxwrightError(f"the number of epochs must be from 1 to {MAX_EPOCHS:,}, got {self.epochs}")
        if not 0 <= self.seed < 2**63:
            raise BoxwrightError(f"the seed must be from 0 to 2^63 - 1, got {self.seed}")
        if self.learning_rate is not None and not 0 < self.learning_rate <= MAX_LEARNING_RATE:
            raise BoxwrightError(
                f"the learning rate must be in (0, {MAX_LEARNING_RATE}], got {self.learning_rate:g}"
            )
        if self.batch_size is not None and not 1 <= self.batch_size <= MAX_BATCH_SIZE:
            raise BoxwrightError(
                f"the batch size must be from 1 to {MAX_BATCH_SIZE:,}, got {self.batch_size}"
            )
        if self.frozen_layer_count is not None and self.frozen_layer_count < 0:
            raise BoxwrightError(
                f"the number of frozen layers must be 0 or more, got {self.frozen_layer_count}"
            )
        if self.loss_name not in LOSS_CONFIGS:
            raise BoxwrightError(f"the loss must be {' or '.join(LOSS_CONFIGS)}, got {self.loss_name}")
        if self.base_model.precision == "int8":
            raise BoxwrightError("int8 is for detection only", cli_hint="train with --precision auto or fp32")


def get_resume_path(output_path: Path) -> Path:
    """Return the path of the resume file, which exists while the run of `output_path` is unfinished."""
    return output_path.with_name(output_path.name + RESUME_SUFFIX)
