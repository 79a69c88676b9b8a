"""Track a run's progress against its time or step budget, and decide when to validate."""

import math
from collections.abc import Callable
from time import monotonic

_MAX_VALIDATION_TIME_FRACTION = 0.04
_MAX_VALIDATION_COUNT = 20
_MAX_VALIDATION_INTERVAL_SECONDS = 120
"""Applies only while validation stays within `_MAX_VALIDATION_TIME_FRACTION`."""
_INFERENCE_COST_RATIO = 0.4
"""The cost of inference on a batch, divided by the cost of a training step."""
_MAX_PROBE_TIME_FRACTION = 0.07
_STEP_TIME_SMOOTHING = 0.2


class TrainingSchedule:
    """A run's clock and step counter. The clock starts at construction.

    With `total_steps`, no decision depends on the clock, which makes runs reproducible.
    """

    def __init__(
        self,
        *,
        total_seconds: float,
        total_steps: int | None,
        validation_batch_count: float,
        step: int,
        elapsed_seconds: float,
    ) -> None:
        self._total_seconds = total_seconds
        self._total_steps = total_steps
        self._validation_cost_in_steps = _INFERENCE_COST_RATIO * validation_batch_count
        self._start_time = monotonic() - elapsed_seconds
        self._mean_step_seconds = 0.0
        self._last_validation_seconds = 0.0
        self._last_validation_step = step
        self.step = step

    @property
    def elapsed_seconds(self) -> float:
        return monotonic() - self._start_time

    @property
    def progress(self) -> float:
        """From 0 to 1. Under a time budget, it reaches 1 early enough for the final validation."""
        if self._total_steps:
            return min(self.step / self._total_steps, 1)
        training_seconds = max(self._total_seconds - self._validation_seconds, self._total_seconds / 2)
        return min(self.elapsed_seconds / training_seconds, 1)

    @property
    def remaining_seconds(self) -> float:
        if self._total_steps:
            training_seconds = (self._total_steps - self.step) * self._mean_step_seconds
            return training_seconds * (1 + _MAX_VALIDATION_TIME_FRACTION) + self._validation_seconds
        return max(self._total_seconds - self.elapsed_seconds, 0)

    @property
    def is_validation_due(self) -> bool:
        """False within half an interval of the end, where it would duplicate the final validation."""
        steps_since_validation = self.step - self._last_validation_step
        if self._total_steps:
            interval_steps = max(
                self._total_steps / _MAX_VALIDATION_COUNT,
                self._validation_cost_in_steps / _MAX_VALIDATION_TIME_FRACTION,
            )
            remaining_steps = self._total_steps - self.step
            return min(steps_since_validation, 2 * remaining_steps) >= math.ceil(interval_steps)
        interval_seconds = max(
            min(self._total_seconds / _MAX_VALIDATION_COUNT, _MAX_VALIDATION_INTERVAL_SECONDS),
            self._validation_seconds / _MAX_VALIDATION_TIME_FRACTION,
        )
        seconds_since_validation = steps_since_validation * self._mean_step_seconds
        return min(seconds_since_validation, 2 * self.remaining_seconds) >= interval_seconds

    def start_probe_stage(self) -> Callable[[], float]:
        """Return a function giving the used fraction of the linear probe's time: 0 under a step budget."""
        start_seconds = self.elapsed_seconds
        allowed_seconds = math.inf if self._total_steps else _MAX_PROBE_TIME_FRACTION * self._total_seconds
        return lambda: (self.elapsed_seconds - start_seconds) / allowed_seconds

    def record_step(self, duration_seconds: float) -> None:
        """Advance the step counter, and update the moving average of the step time."""
        self.step += 1
        smoothing = _STEP_TIME_SMOOTHING if self._mean_step_seconds else 1
        self._mean_step_seconds += (duration_seconds - self._mean_step_seconds) * smoothing

    def record_validation(self, duration_seconds: float) -> None:
        self._last_validation_step = self.step
        self._last_validation_seconds = duration_seconds

    @property
    def _validation_seconds(self) -> float:
        """The duration of the last validation or, before the first, an estimate."""
        return self._last_validation_seconds or self._validation_cost_in_steps * self._mean_step_seconds
