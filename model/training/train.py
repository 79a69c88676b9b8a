"""The entry point of training: prepare a new run or load an unfinished one, then run the `Trainer`.

Importing this module imports torch and torchvision.
"""

import hashlib
import math
import tempfile
from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path
from time import monotonic

import cv2
import torch

from model.class_names import format_name_list, match_class_ids
from model.errors import BoxwrightError, FileError, wrap_os_errors
from model.evaluation.int8_check import calibrate_checkpoint
from model.inference.catalog import DINOV2
from model.inference.config import DetectorConfig
from model.inference.loading import load_model
from model.network.checkpoint import read_metadata
from model.network.model import Model, count_forward_macs
from model.training.base_model import (
    is_competent,
    load_light_base,
    was_fine_tuned_on,
)
from model.training.data.sample import TrainingSample, subsample
from model.training.data.snapshot import DatasetSnapshot
from model.training.device import TrainingDevice, configure_malloc
from model.training.distributed import ProcessGroup, join_process_group
from model.training.events import EventCallback, TrainingResult, ValidationEvent, WarningEvent
from model.training.options import TrainingOptions, get_resume_path
from model.training.resume import ZERO_SCORES, ResumeState, TrainerState, load_resume_state
from model.training.setup.chirality import find_chiral_classes
from model.training.setup.hyperparameters import Hyperparameters, select_hyperparameters
from model.training.setup.input_size import compute_inputs_per_image
from model.training.thread_governor import ThreadGovernor
from model.training.trainer import Trainer
from model.training.transformer.cost import count_transformer_macs
from model.training.validation import Validator, create_forward_function

_SINGLE_VALIDATION_TIME_FRACTION = 0.03
"""The fraction of a time budget that one validation may take."""
_INT8_TIME_FRACTION = 0.01
_MIN_VALIDATION_IMAGES = 24
_MAX_VALIDATION_IMAGES = 2000
# Only CUDA has an exception type for this; torch's other backends raise a plain RuntimeError.
_OUT_OF_MEMORY_MESSAGES = (
    "out of memory",
    "can't allocate memory",
    "not enough memory",
    "bad_alloc",
    "could not create a primitive",
)


def train(
    snapshot: DatasetSnapshot,
    options: TrainingOptions,
    on_event: EventCallback = lambda event: None,
    should_stop: Callable[[], bool] = lambda: False,
    base_model: Model | None = None,
) -> TrainingResult:
    """Train until the budget is used up or `should_stop()`, saving the best model to `options.output_path`.

    A script can pass an in-memory `base_model` for a new run.
    Raise `BoxwrightError` on failure, or `OperationCancelledError` if stopped before the first step.
    """
    if snapshot.summary.error_message:
        raise BoxwrightError(snapshot.summary.error_message)
    device = TrainingDevice.from_config(options.base_model)
    configure_malloc()
    # Batches load concurrently with the training step, so OpenCV's thread pool would compete with torch's.
    cv2.setNumThreads(1)
    try:
        with closing(ThreadGovernor()) as governor, join_process_group(device.torch_device) as group:
            start = None
            if group.is_primary:
                start = _start_run(snapshot, options, base_model, device, group.world_size, on_event)
            resume_state, baseline_event = group.broadcast(start)
            state = resume_state.trainer_state
            validation_ids = set(state.validation_image_ids)
            training_samples = [
                sample for sample in snapshot.training if sample.image_id not in validation_ids
            ]
            validation_samples = _find_samples(snapshot, state.validation_image_ids)
            _check_group(group, training_samples, state.hyperparameters.batch_size)

            def poll_between_steps() -> bool:
                # A step budget must give reproducible weights.
                if not state.hyperparameters.steps:
                    governor.update_thread_count()
                return should_stop()

            with torch.backends.cudnn.flags(enabled=True, deterministic=bool(state.hyperparameters.steps)):
                trainer = Trainer(
                    resume_state,
                    training_samples=training_samples,
                    validation_samples=validation_samples,
                    output_path=options.output_path,
                    device=device,
                    group=group,
                    on_event=on_event,
                )
                result = trainer.run(baseline_event, poll_between_steps)
            result = group.broadcast(result)
        if options.calibrate_int8 and group.is_primary and not result.was_stopped:
            # With a step budget, the file must not depend on the clock.
            budget_seconds = (
                0 if state.hyperparameters.steps else _INT8_TIME_FRACTION * result.elapsed_seconds
            )
            calibrate_checkpoint(options.output_path, training_samples, validation_samples, budget_seconds)
        return result
    except (MemoryError, RuntimeError) as error:
        if not _is_out_of_memory(error):
            raise
        raise BoxwrightError(
            f"training ran out of memory on the {device.name}: close other programs, "
            "or choose a smaller image size or model. Any model already saved is intact"
        ) from error


def _start_run(
    snapshot: DatasetSnapshot,
    options: TrainingOptions,
    base_model: Model | None,
    device: TrainingDevice,
    process_count: int,
    on_event: EventCallback,
) -> tuple[ResumeState, ValidationEvent | None]:
    """Load the unfinished run, or prepare a new one and return it with the base model's validation."""
    _check_writable(options.output_path)
    if options.resume:
        return _load_unfinished_run(snapshot, options.output_path), None
    base_model = base_model or load_model(options.base_model, for_training=True)
    start = _prepare_new_run(
        base_model, snapshot, options, replace(device, process_count=process_count), on_event
    )
    with wrap_os_errors(options.output_path):
        get_resume_path(options.output_path).unlink(missing_ok=True)
    return start


def _check_group(group: ProcessGroup, samples: Sequence[TrainingSample], batch_size: int) -> None:
    """Raise unless every process has the primary's labels, and a part of each batch."""
    if group.world_size == 1:
        return
    if batch_size < group.world_size:
        raise BoxwrightError(
            f"the batch size, {batch_size}, must be at least the number of processes, {group.world_size}"
        )
    label_digest = _compute_label_digest(samples)
    if group.broadcast(label_digest) != label_digest:
        raise BoxwrightError(f"the training labels of rank {group.rank} differ from those of rank 0")


def _is_out_of_memory(error: Exception) -> bool:
    return isinstance(error, MemoryError) or any(text in str(error) for text in _OUT_OF_MEMORY_MESSAGES)


def _check_writable(output_path: Path) -> None:
    """Raise `FileError` before training, so that no trained model is lost to an unwritable path."""
    with wrap_os_errors(output_path):
        if output_path.is_dir():
            raise FileError(output_path, "the output path is a directory; specify a file name")
        output_path.parent.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=output_path.parent).close()


def _prepare_new_run(
    base_model: Model,
    snapshot: DatasetSnapshot,
    options: TrainingOptions,
    device: TrainingDevice,
    on_event: EventCallback,
) -> tuple[ResumeState, ValidationEvent]:
    """Return the initial state of a run, and the base model's validation at its own input size."""
    start_time = monotonic()
    base_model = replace(base_model, classes=snapshot.translate_class_names(base_model.classes))
    # The heads that come with DINOv2 are the light base's, which are too weak to be worth scoring.
    can_detect = bool(base_model.classes) and base_model.digest != DINOV2.sha256
    forward = create_forward_function(base_model.layers, base_model.weights, device) if can_detect else None
    is_starter = options.base_model.source == DetectorConfig.source
    # A later round need not fear forgetting, since the same images teach it again.
    is_later_round = not is_starter and was_fine_tuned_on(base_model, snapshot.training)
    is_base_competent = (
        forward is not None and not is_later_round and is_competent(base_model, forward, snapshot)
    )
    # The light base trains several times faster, which outweighs knowledge that does not apply.
    initial_model = (
        load_light_base(options.base_model) if is_starter and not is_base_competent else base_model
    )
    hyperparameters, weights = select_hyperparameters(
        initial_model, snapshot, options, device, is_base_competent=is_base_competent
    )

    samples = subsample(
        snapshot.validation, _select_validation_image_count(snapshot.validation, hyperparameters, device)
    )
    samples = _exclude_leaked_samples(samples, snapshot.training, base_model, on_event)
    baseline_event = ValidationEvent(progress=0, scores=ZERO_SCORES, is_best=False, previews=())
    if forward and max(match_class_ids(snapshot.classes, base_model.classes)) >= 0:
        validator = Validator(samples, snapshot.classes, base_model.layers, base_model.preprocessing)
        scores, previews = validator.validate(forward, base_model.classes)
        baseline_event = replace(baseline_event, scores=scores, previews=previews)
    if options.horizontal_flip and not hyperparameters.horizontal_flip:
        names = format_name_list(find_chiral_classes(snapshot.classes))
        on_event(WarningEvent(f"Horizontal flip is off, because it would change the meaning of {names}."))
    state = TrainerState(
        hyperparameters=hyperparameters,
        base_model_name=base_model.name,
        classes=snapshot.classes,
        validation_image_ids=tuple(sample.image_id for sample in samples),
        validation_digest=_compute_label_digest(samples),
        baseline_scores=baseline_event.scores,
        elapsed_seconds=monotonic() - start_time,
    )
    return ResumeState(state, weights, {}, initial_model.training_image_digests), baseline_event


def _select_validation_image_count(
    samples: Sequence[TrainingSample], hyperparameters: Hyperparameters, device: TrainingDevice
) -> int:
    """Return how many images one validation can afford."""
    if hyperparameters.steps:
        return _MAX_VALIDATION_IMAGES
    preprocessing = hyperparameters.preprocessing
    input_count = compute_inputs_per_image(samples, hyperparameters.layers, preprocessing)
    macs_per_image = count_forward_macs(hyperparameters.layers, input_count * preprocessing.input_size**2)
    macs_per_image += input_count * count_transformer_macs(hyperparameters.layers, preprocessing.input_size)
    mac_budget = _SINGLE_VALIDATION_TIME_FRACTION * hyperparameters.seconds * device.macs_per_second
    min_count = math.ceil(_MIN_VALIDATION_IMAGES / input_count)
    return min(max(int(mac_budget / macs_per_image), min_count), _MAX_VALIDATION_IMAGES)


def _exclude_leaked_samples(
    validation: list[TrainingSample],
    training: Sequence[TrainingSample],
    base_model: Model,
    on_event: EventCallback,
) -> list[TrainingSample]:
    """Remove the validation images that `base_model` was trained on or that have a copy in `training`.

    If that would leave no ground truth, warn and keep them all.
    """
    # Only files of equal size can be copies, so the others need no hashing.
    file_sizes = set(map(_get_file_size, validation))
    leaked_digests = base_model.training_image_digests | {
        sample.compute_digest() for sample in training if _get_file_size(sample) in file_sizes
    }
    if not leaked_digests:
        return validation
    remaining = [sample for sample in validation if sample.compute_digest() not in leaked_digests]
    if not any(sample.has_ground_truth for sample in remaining):
        message = "Every validation image is or was also a training image, so scores are inflated."
        on_event(WarningEvent(message))
        return validation
    if excluded_count := len(validation) - len(remaining):
        message = (
            f"Validation excludes {excluded_count:,} of its images, because an earlier run trained on them "
            "or they are copies of training images."
        )
        on_event(WarningEvent(message))
    return remaining


def _get_file_size(sample: TrainingSample) -> int | None:
    with suppress(OSError):
        return sample.path.stat().st_size
    return None


def _load_unfinished_run(snapshot: DatasetSnapshot, output_path: Path) -> ResumeState:
    """Load the resume file, and check that the classes and validation labels are unchanged."""
    resume_path = get_resume_path(output_path)
    if not resume_path.exists():
        raise FileError(output_path, f"there is no unfinished run to resume: {resume_path.name} is missing")
    resume_state = load_resume_state(resume_path)
    state = resume_state.trainer_state
    validation_digest = _compute_label_digest(_find_samples(snapshot, state.validation_image_ids))
    if state.classes != snapshot.classes or state.validation_digest != validation_digest:
        raise FileError(
            output_path,
            "the classes or the validation labels have changed since this run began, so its scores would not "
            "be comparable; start a new run from this model instead",
        )
    # After a crash, the checkpoint may be newer than the resume file.
    state.best_scores = read_metadata(output_path).training.scores if output_path.exists() else None
    return resume_state


def _find_samples(snapshot: DatasetSnapshot, image_ids: Sequence[str]) -> list[TrainingSample]:
    """Return the samples of those `image_ids` that are in either split of `snapshot`."""
    samples_by_id = {sample.image_id: sample for sample in (*snapshot.training, *snapshot.validation)}
    return [samples_by_id[image_id] for image_id in image_ids if image_id in samples_by_id]


def _compute_label_digest(samples: Sequence[TrainingSample]) -> str:
    """Hash the samples' image sizes and labels. The result is stored in .resume files."""
    hasher = hashlib.sha256()
    for sample in samples:
        boxes = sample.boxes
        # Round, because saving and reloading labels can change a coordinate by a rounding error.
        fields = (sample.size, boxes.xyxy.round().tolist(), boxes.class_ids.tolist(), boxes.flags.tolist())
        hasher.update(repr(fields).encode())
    return hasher.hexdigest()
