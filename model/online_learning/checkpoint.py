"""Saves the online learner's model as a training run."""

from datetime import UTC, datetime
from pathlib import Path

from model.errors import BoxwrightError
from model.network.checkpoint import CheckpointMetadata, TrainingRecord, ValidationScores, write_checkpoint
from model.online_learning.learner import OnlineLearner
from model.training.resume import ZERO_SCORES
from model.training.run_history import acquire_training_lock


def save_run(learner: OnlineLearner, root: Path) -> Path:
    """Add the model to the runs of the dataset at `root`, and return the checkpoint's path.

    The run has no scores: there is no validation set, and accepted proposals would be their own labels.
    """
    if not learner.update_count:
        raise BoxwrightError("Nothing has been learned yet. Label an image and go to the next one.")
    model = learner.get_model()
    hyperparameters = learner.hyperparameters
    record = TrainingRecord(
        base_model=learner.base_name,
        saved_at=datetime.now(UTC).isoformat(timespec="seconds"),
        loss_name=hyperparameters.loss_name,
        seed=hyperparameters.seed,
        elapsed_seconds=learner.training_seconds,
        epochs=0,
        training_image_count=len(learner.samples),
        validation_image_count=0,
        baseline_scores=ZERO_SCORES,
        scores=ValidationScores(0, 0, learner.tracker.threshold, {}),
        settings=hyperparameters.settings,
    )
    metadata = CheckpointMetadata(model.layers, model.classes, model.preprocessing, record)
    lock = acquire_training_lock(root)
    with lock.handle:
        write_checkpoint(lock.output_path, metadata, model.weights, model.training_image_digests)
    return lock.output_path
