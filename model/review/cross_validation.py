"""Out-of-fold predictions: each image is predicted by a model that was fine-tuned without its labels.

This module imports torch, and is the worker process of `model.review.audit`.
"""

from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

import cv2
import msgspec

from model.boxes import Boxes
from model.errors import BoxwrightError, FileError, ProgressCallback
from model.evaluation.batch_prediction import predict_images
from model.inference.config import DetectorConfig
from model.inference.detector_factory import load_detector
from model.inference.loading import load_model
from model.network.model import Model
from model.training.base_model import load_light_base
from model.training.data.sample import TrainingSample
from model.training.data.snapshot import create_snapshot_from_samples
from model.training.device import TrainingDevice, configure_malloc
from model.training.distributed import ProcessGroup
from model.training.events import StepEvent
from model.training.options import TrainingOptions
from model.training.resume import ZERO_SCORES, ResumeState, TrainerState
from model.training.setup.hyperparameters import select_hyperparameters
from model.training.thread_governor import ThreadGovernor
from model.training.trainer import Trainer
from model.worker_process import ParentConnection, WorkerProgress

FOLD_COUNT = 3
_MIN_STEP_COUNT = 250
_MAX_STEP_COUNT = 2000
"""Each fold trains for one epoch within these limits. A step budget makes the audit reproducible."""
_TRAINING_PROGRESS_FRACTION = 0.8
_VALIDATION_IMAGE_COUNT = 3


def predict_out_of_fold(
    config: DetectorConfig,
    classes: Sequence[str],
    samples: Sequence[TrainingSample],
    *,
    directory: Path,
    progress: ProgressCallback,
) -> tuple[dict[str, Boxes], list[FileError]]:
    """Return each readable image's predictions in `classes`, and the read errors of the others.

    At least `FOLD_COUNT` samples must have ground truth. The folds' models are written to `directory`.
    """

    def report_progress(fold_index: int, fold_fraction: float) -> None:
        progress(int(len(samples) * (fold_index + fold_fraction) / FOLD_COUNT), len(samples))

    # INT8 could pass its check in some folds and fail it in others.
    config = config.without_int8()
    is_starter = config.source == DetectorConfig.source
    base_model = load_light_base(config) if is_starter else load_model(config, for_training=True)
    # Sorting by class stratifies the folds, so that each model learns every class.
    ordered = sorted(samples, key=lambda sample: sample.ground_truth.class_ids[:1].tolist())
    boxes_by_image = {}
    read_errors = []
    for fold_index in range(FOLD_COUNT):
        options = TrainingOptions(directory / f"fold-{fold_index}.safetensors", config, epochs=1)
        training_samples = [
            sample for index, sample in enumerate(ordered) if index % FOLD_COUNT != fold_index
        ]
        _train_fold(base_model, classes, training_samples, options, partial(report_progress, fold_index))
        held_out = ordered[fold_index::FOLD_COUNT]
        with (
            closing(load_detector(config.with_source(str(options.output_path)))) as detector,
            closing(predict_images(detector, [sample.path for sample in held_out])) as results,
        ):
            for count, (sample, result) in enumerate(zip(held_out, results, strict=True), 1):
                remaining_fraction = (1 - _TRAINING_PROGRESS_FRACTION) * (1 - count / len(held_out))
                report_progress(fold_index, 1 - remaining_fraction)
                if isinstance(result, FileError):
                    read_errors.append(result)
                else:
                    boxes_by_image[sample.image_id] = result
    return boxes_by_image, read_errors


def _train_fold(
    base_model: Model,
    classes: Sequence[str],
    samples: Sequence[TrainingSample],
    options: TrainingOptions,
    report_fraction: Callable[[float], None],
) -> None:
    """Fine-tune `base_model` on `samples`, and write the final weights to `options.output_path`."""

    def on_event(event: object) -> None:
        if isinstance(event, StepEvent):
            report_fraction(_TRAINING_PROGRESS_FRACTION * event.progress)

    device = TrainingDevice.from_config(options.base_model)
    # The trainer requires validation images. With so few, it keeps its last weights whatever they score.
    validation_samples = samples[:_VALIDATION_IMAGE_COUNT]
    snapshot = create_snapshot_from_samples(classes, samples, validation_samples)
    hyperparameters, weights = select_hyperparameters(
        base_model, snapshot, options, device, is_base_competent=False
    )
    step_count = min(max(hyperparameters.steps or 0, _MIN_STEP_COUNT), _MAX_STEP_COUNT)
    state = TrainerState(
        hyperparameters=msgspec.structs.replace(hyperparameters, steps=step_count),
        base_model_name=base_model.name,
        classes=snapshot.classes,
        validation_image_ids=tuple(sample.image_id for sample in validation_samples),
        validation_digest="",
        baseline_scores=ZERO_SCORES,
        elapsed_seconds=0,
    )
    Trainer(
        ResumeState(state, weights, {}, frozenset()),
        training_samples=samples,
        validation_samples=validation_samples,
        output_path=options.output_path,
        device=device,
        group=ProcessGroup(),
        on_event=on_event,
    ).run(None, should_stop=lambda: False)


def main() -> None:
    connection = ParentConnection()
    configure_malloc()
    cv2.setNumThreads(1)
    config, classes, samples, directory = connection.request
    governor = ThreadGovernor()

    def send_progress(done: int, total: int) -> None:
        governor.update_thread_count()
        connection.send_message(WorkerProgress(done, total))

    try:
        result = predict_out_of_fold(config, classes, samples, directory=directory, progress=send_progress)
    except BoxwrightError as error:
        connection.send_message(BoxwrightError(str(error), cli_hint=error.cli_hint))
    else:
        connection.send_message(result)


if __name__ == "__main__":
    main()
