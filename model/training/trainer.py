"""The two stages of training, with periodic validation, checkpoints and resume files."""

import math
from collections.abc import Callable, Sequence
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

from model.errors import BoxwrightError, DivergenceError, FileError, OperationCancelledError, wrap_os_errors
from model.network.checkpoint import CheckpointMetadata, TrainingRecord, ValidationScores, write_checkpoint
from model.network.layers import compute_max_stride
from model.network.weights import Weights, find_weight_error
from model.training.data.loader import BatchLoader
from model.training.data.prefetch import prefetch_in_processes, prefetch_in_threads
from model.training.data.sample import TrainingSample, count_boxes_per_class
from model.training.data.snapshot import MIN_RECOMMENDED_VALIDATION_IMAGES
from model.training.device import TrainingDevice
from model.training.distributed import ProcessGroup
from model.training.events import (
    EventCallback,
    StartEvent,
    StepEvent,
    TrainingResult,
    ValidationEvent,
    WarningEvent,
)
from model.training.loss.config import LOSS_CONFIGS
from model.training.loss.yolo_loss import YoloLoss
from model.training.options import get_resume_path
from model.training.probe.linear_probe import supports_linear_probe
from model.training.probe.stage import order_for_probe, run_probe_stage
from model.training.resume import ZERO_SCORES, ResumeState, save_resume_state
from model.training.schedule import TrainingSchedule
from model.training.tensor_cache import evict_old_entries
from model.training.train_step import TrainStep
from model.training.transformer.augmented_features import AugmentedFeatures
from model.training.transformer.cost import EXTRACTION_TIME_FRACTION
from model.training.transformer.encoder import create_encoder
from model.training.validation import Validator, create_forward_function

_STEP_EVENT_INTERVAL_SECONDS = 0.25
_MIN_SAVE_INTERVAL_SECONDS = 5
_MAX_SAVE_INTERVAL_SECONDS = 30
_BATCH_NORM_SAMPLE_COUNT = 12
_PROBE_IMAGES_TO_ENCODE = 24
_MAP_NOISE_OF_ONE_IMAGE = 0.3
"""The standard error of mAP50:95, times the square root of the number of validation images."""


class Trainer:
    """Runs one training session from a `ResumeState`, which is either new or loaded from a file."""

    def __init__(
        self,
        resume_state: ResumeState,
        *,
        training_samples: Sequence[TrainingSample],
        validation_samples: Sequence[TrainingSample],
        output_path: Path,
        device: TrainingDevice,
        group: ProcessGroup,
        on_event: EventCallback,
    ) -> None:
        state = resume_state.trainer_state
        hyperparameters = state.hyperparameters
        self._state = state
        self._hyperparameters = hyperparameters
        self._inherited_digests = resume_state.training_image_digests
        self._training_image_count = len(training_samples)
        self._validation_image_count = len(validation_samples)
        self._output_path = output_path
        self._resume_path = get_resume_path(output_path)
        self._device = device
        self._group = group
        self._on_event = on_event

        self._training_samples = training_samples
        self._resume_state = resume_state
        box_counts = count_boxes_per_class(training_samples, len(state.classes))
        self._loss = YoloLoss(LOSS_CONFIGS[hyperparameters.loss_name], box_counts)
        self._loader = BatchLoader(
            training_samples,
            preprocessing=hyperparameters.preprocessing,
            max_stride=compute_max_stride(hyperparameters.layers),
            crop_size=hyperparameters.settings.crop_size,
            box_counts=box_counts,
            batch_size=hyperparameters.batch_size,
            augmentation_strength=hyperparameters.augmentation_strength,
            horizontal_flip=hyperparameters.horizontal_flip,
            seed=hyperparameters.seed,
        )
        self._validator = Validator(
            validation_samples, state.classes, hyperparameters.layers, hyperparameters.preprocessing
        )
        validation_input_count = len(validation_samples) * hyperparameters.crops_per_image
        self._schedule = TrainingSchedule(
            total_seconds=hyperparameters.seconds,
            total_steps=hyperparameters.steps,
            validation_batch_count=validation_input_count / hyperparameters.batch_size,
            step=state.step,
            elapsed_seconds=state.elapsed_seconds,
        )

    def run(
        self, baseline_event: ValidationEvent | None, should_stop: Callable[[], bool]
    ) -> TrainingResult | None:
        """Train until the budget is used up or `should_stop()` is true. Only the primary has a result.

        `baseline_event` is the base model's validation, or `None` when resuming.
        """
        self._on_event(
            StartEvent(
                base_model_name=self._state.base_model_name,
                device=self._device.name,
                precision=self._device.precision,
                input_size=self._hyperparameters.preprocessing.input_size,
                training_image_count=self._training_image_count,
                validation_image_count=self._validation_image_count,
                tile_count=self._hyperparameters.preprocessing.tile_count,
                settings=self._hyperparameters.settings,
            )
        )
        if baseline_event:
            self._on_event(baseline_event)
        self._train_step = self._create_train_step(should_stop)
        is_complete = self._run_steps(should_stop)
        if not self._group.is_primary:
            return None
        if not self._schedule.step:
            raise OperationCancelledError
        self._validate()
        if is_complete:
            with wrap_os_errors(self._output_path):
                self._resume_path.unlink(missing_ok=True)
        else:
            self._save_resume_state()
        return TrainingResult(
            path=self._output_path,
            before=self._state.baseline_scores,
            after=self._state.best_scores or ZERO_SCORES,
            validation_image_count=self._validation_image_count,
            elapsed_seconds=self._schedule.elapsed_seconds,
            epochs=self._epochs,
            was_stopped=not is_complete,
            settings=self._hyperparameters.settings,
        )

    @property
    def _epochs(self) -> float:
        input_count = self._schedule.step * self._hyperparameters.batch_size
        return input_count / self._hyperparameters.crops_per_image / self._training_image_count

    @property
    def _training_image_digests(self) -> frozenset[str]:
        return self._inherited_digests | self._loader.loaded_digests

    def _create_train_step(self, should_stop: Callable[[], bool]) -> TrainStep:
        """Prepare end-to-end training: after the linear probe in a new run, or from the stored state."""
        hyperparameters = self._hyperparameters
        weights = self._resume_state.weights
        transformer_features = self._prepare_transformer_features(should_stop)
        is_new_and_pretrained = not self._state.step and not hyperparameters.backbone_layer_count
        if is_new_and_pretrained and self._group.is_primary and supports_linear_probe(hyperparameters.layers):
            weights = run_probe_stage(
                hyperparameters,
                weights,
                self._training_samples,
                loader=self._loader,
                loss=self._loss,
                device=self._device,
                get_time_fraction=self._schedule.start_probe_stage(),
                should_stop=should_stop,
            )
        train_step = TrainStep(
            hyperparameters, self._group.broadcast(weights), self._loss, self._device, transformer_features
        )
        if is_new_and_pretrained:
            train_step.rebase_batch_norms(self._loader.load_batch(0, min_size=_BATCH_NORM_SAMPLE_COUNT))
        if self._resume_state.optimizer_state:
            try:
                train_step.load_optimizer_state(self._resume_state.optimizer_state)
            except (KeyError, ValueError, TypeError) as error:
                raise FileError(self._resume_path, "the optimizer state is corrupt") from error
        train_step.distribute(self._group)
        return train_step

    def _prepare_transformer_features(self, should_stop: Callable[[], bool]) -> AugmentedFeatures | None:
        """If there is a transformer, encode the images whose cost would distort the timed stages."""
        hyperparameters = self._hyperparameters
        weights = self._resume_state.weights
        encoder = create_encoder(hyperparameters.layers, weights, self._device)
        if encoder is None:
            return None
        evict_old_entries()
        features = AugmentedFeatures(
            encoder,
            self._loader,
            self._training_samples,
            preprocessing=hyperparameters.preprocessing,
            max_seconds=math.inf
            if hyperparameters.steps
            else EXTRACTION_TIME_FRACTION * hyperparameters.seconds,
        )
        if self._group.is_primary and not hyperparameters.steps and not self._state.step:
            for sample in order_for_probe(self._training_samples)[:_PROBE_IMAGES_TO_ENCODE]:
                if should_stop():
                    raise OperationCancelledError
                features.get_view(sample.image_id)
            self._validator.predict(create_forward_function(hyperparameters.layers, weights, self._device))
        return features

    def _run_steps(self, should_stop: Callable[[], bool]) -> bool:
        """Run the loop and return whether it completed. Unless stopped, a run takes at least one step."""
        schedule = self._schedule
        losses = []
        last_event_time = schedule.elapsed_seconds
        last_save_time = schedule.elapsed_seconds
        group = self._group
        prefetch = prefetch_in_threads if self._device.is_cpu else prefetch_in_processes
        with closing(prefetch(self._loader, schedule.step, group.shard)) as batches:
            while True:
                progress, is_stopped = group.agree_on_step(schedule.progress, should_stop())
                if (schedule.step and progress >= 1) or is_stopped:
                    return progress >= 1 and schedule.step > 0
                if group.is_primary and schedule.step and schedule.is_validation_due:
                    self._validate()
                start_time = schedule.elapsed_seconds
                losses.append(self._train_step.run_step(next(batches), schedule.step, progress))
                if group.is_primary and (group.world_size > 1 or not self._device.is_cpu):
                    self._loader.record_digests(schedule.step)
                schedule.record_step(schedule.elapsed_seconds - start_time)

                is_event_due = schedule.elapsed_seconds - last_event_time >= _STEP_EVENT_INTERVAL_SECONDS
                is_save_due = group.is_primary and self._is_save_due(last_save_time)
                if is_event_due or is_save_due or schedule.progress == 1:
                    # Reading the loss waits for a GPU, so it is not done at every step.
                    self._report_step(float(sum(losses)) / len(losses))
                    losses.clear()
                    last_event_time = schedule.elapsed_seconds
                if is_save_due:
                    self._save_resume_state()
                    last_save_time = schedule.elapsed_seconds

    def _is_save_due(self, last_save_time: float) -> bool:
        """Return whether to write the resume file. The interval doubles up to its maximum."""
        interval = min(max(last_save_time, _MIN_SAVE_INTERVAL_SECONDS), _MAX_SAVE_INTERVAL_SECONDS)
        seconds_since_save = self._schedule.elapsed_seconds - last_save_time
        return min(seconds_since_save, self._schedule.remaining_seconds) >= interval

    def _validate(self) -> None:
        """Score the EMA weights, and save them unless the saved ones are significantly better."""
        state = self._state
        start_time = self._schedule.elapsed_seconds
        weights = self._train_step.get_ema_weights()
        if find_weight_error(weights):
            raise self._create_divergence_error()
        forward = create_forward_function(self._hyperparameters.layers, weights, self._device)
        scores, previews = self._validator.validate(forward, state.classes)
        self._report_unreadable_images()
        if not self._loader.loaded_digests and not state.step:
            raise BoxwrightError("none of the training images could be read")
        # Later weights are usually better, so a difference that could be sampling noise must not reject them.
        is_best = (
            state.best_scores is None
            or self._validation_image_count < MIN_RECOMMENDED_VALIDATION_IMAGES
            or scores.map50_95
            >= state.best_scores.map50_95 - _MAP_NOISE_OF_ONE_IMAGE / math.sqrt(self._validation_image_count)
        )
        if is_best:
            state.best_scores = scores
            self._save_checkpoint(weights, scores)
        self._schedule.record_validation(self._schedule.elapsed_seconds - start_time)
        self._on_event(ValidationEvent(self._schedule.progress, scores, is_best, previews))

    def _save_checkpoint(self, weights: Weights, scores: ValidationScores) -> None:
        hyperparameters = self._hyperparameters
        record = TrainingRecord(
            base_model=self._state.base_model_name,
            saved_at=datetime.now(UTC).isoformat(timespec="seconds"),
            loss_name=hyperparameters.loss_name,
            seed=hyperparameters.seed,
            elapsed_seconds=self._schedule.elapsed_seconds,
            epochs=self._epochs,
            training_image_count=self._training_image_count,
            validation_image_count=self._validation_image_count,
            baseline_scores=self._state.baseline_scores,
            scores=scores,
            settings=hyperparameters.settings,
        )
        metadata = CheckpointMetadata(
            hyperparameters.layers, self._state.classes, hyperparameters.preprocessing, record
        )
        write_checkpoint(self._output_path, metadata, weights, self._training_image_digests)

    def _save_resume_state(self) -> None:
        self._state.step = self._schedule.step
        self._state.elapsed_seconds = self._schedule.elapsed_seconds
        resume_state = ResumeState(
            trainer_state=self._state,
            weights=self._train_step.get_ema_weights(),
            optimizer_state=self._train_step.get_optimizer_state(),
            training_image_digests=self._training_image_digests,
        )
        save_resume_state(self._resume_path, resume_state)

    def _report_step(self, mean_loss: float) -> None:
        if not math.isfinite(mean_loss):
            raise self._create_divergence_error()
        self._report_unreadable_images()
        schedule = self._schedule
        self._on_event(StepEvent(schedule.progress, schedule.remaining_seconds, self._epochs, mean_loss))

    def _report_unreadable_images(self) -> None:
        for error in (*self._loader.image_cache.pop_errors(), *self._validator.image_cache.pop_errors()):
            self._on_event(WarningEvent(f"Skipped {error}"))

    def _create_divergence_error(self) -> DivergenceError:
        outcome = "No model was written"
        if self._state.best_scores:
            outcome = f"The best model before that is in {self._output_path}"
        return DivergenceError(
            f"training diverged by step {self._schedule.step:,}: the loss is no longer finite. {outcome}",
            cli_hint="try another --seed, or --precision fp32",
        )
