"""The message that reports why a training process ended without a result."""

import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from app.logging_setup import log_unexpected_error
from model.errors import BoxwrightError, DivergenceError, FileError
from model.worker_process import ExitStatus

_SIGKILL_STATUS = -9


@dataclass(frozen=True)
class TrainingFailure:
    message: str
    """Complete sentences for the user."""

    @classmethod
    def from_exception(cls, error: Exception, output_path: Path) -> Self:
        """Describe `error`. The run at `output_path` is called by its name instead of its path."""
        if not isinstance(error, BoxwrightError):
            return cls(f"{log_unexpected_error(error)} Your labels are safe.")
        if isinstance(error, FileError):
            return cls(f"{output_path.stem if error.path == output_path else error.path}: {error.cause}.")
        text = str(error).rstrip(".")
        if isinstance(error, DivergenceError):
            text += ". Try another seed, or Always fp32 in the expert settings"
        return cls(f"{text[0].upper()}{text[1:]}.")

    @classmethod
    def from_exit_status(cls, status: ExitStatus) -> Self:
        """Describe a process that sent neither a result nor a failure."""
        if isinstance(status, OSError):
            return cls(f"Training could not be started: {status.strerror}.")
        if status == _SIGKILL_STATUS and sys.platform != "win32":
            return cls(
                "The system ended the training process, most likely because memory ran out. Close other "
                "programs, or choose a smaller input size. Your labels are safe."
            )
        return cls(f"The training process crashed (status {status}). Your labels are safe.")
