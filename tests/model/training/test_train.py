import pickle
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch

from model.data.discovery.open import open_dataset
from model.errors import BoxwrightError, DivergenceError, FileError, OperationCancelledError
from model.evaluation.runner import EvaluationRequest, evaluate
from model.files import compute_file_sha256
from model.inference.config import DetectorConfig
from model.inference.detector_factory import load_detector
from model.inference.loading import load_model
from model.network.architectures import build_yolov3
from model.network.checkpoint import read_metadata
from model.network.darknet.cfg import read_cfg
from model.training import schedule, trainer
from model.training.data.snapshot import create_snapshot, create_snapshot_from_samples
from model.training.events import StartEvent, StepEvent, ValidationEvent, WarningEvent
from model.training.options import TrainingOptions, get_resume_path
from model.training.train import train
from model.training.train_step import TrainStep
from model.training.validation import Validator
from tests.support.toy_factories import (
    create_toy_dataset,
    create_toy_model,
    stop_after_steps,
    write_random_weights,
)


class SimulatedCrashError(Exception):
    pass


@pytest.fixture
def options(toy_config, tmp_path):
    return TrainingOptions(tmp_path / "runs" / "model.safetensors", toy_config, epochs=3)


def load_flat_weights(path):
    return np.concatenate([array.ravel() for array in load_model(DetectorConfig(str(path))).weights.values()])


def filter_events(events, event_type):
    return [event for event in events if isinstance(event, event_type)]


def test_training_converges_and_evaluation_reproduces_its_scores(completed_run, dataset_root):
    result = completed_run.result
    assert result.before.map50 < 0.1
    assert result.after.map50 > 0.8
    assert result.has_improved
    request = EvaluationRequest([DetectorConfig(str(result.path))])
    [evaluation] = evaluate(open_dataset(dataset_root), request, on_error=pytest.fail)
    assert evaluation.metrics.map50 == pytest.approx(result.after.map50, abs=0.03)
    assert evaluation.metrics.map50_95 == pytest.approx(result.after.map50_95, abs=0.03)


def test_checkpoint_stores_the_best_scores_and_training_image_digests(completed_run, dataset_root):
    result, events = completed_run
    baseline, *validations = filter_events(pickle.loads(pickle.dumps(events)), ValidationEvent)
    assert isinstance(events[0], StartEvent)
    assert (baseline.progress, baseline.scores, validations[-1].progress) == (0, result.before, 1)
    assert result.after.map50_95 == [event for event in validations if event.is_best][-1].scores.map50_95
    assert len({tuple(preview.image_id for preview in event.previews) for event in validations}) == 1
    assert filter_events(events, StepEvent)[-1].epochs == result.epochs == 30
    metadata = read_metadata(result.path)
    assert (metadata.classes, metadata.training.scores) == (("red", "blue"), result.after)
    info = load_detector(DetectorConfig(str(result.path))).info
    training_paths = (dataset_root / "images/train").iterdir()
    assert info.training_image_digests == set(map(compute_file_sha256, training_paths))
    assert info.best_threshold == result.after.best_threshold
    assert list(result.path.parent.iterdir()) == [result.path]


def test_training_converges_with_the_classic_loss(snapshot, options):
    assert train(snapshot, replace(options, epochs=25, loss_name="classic")).after.map50 > 0.6


def test_retraining_with_a_new_class_preserves_the_existing_classes(completed_run, options, tmp_path):
    splits = {"train": 32, "val": 16}
    root = create_toy_dataset(tmp_path / "extended", classes=("green", "blue", "red"), splits=splits)
    base_model = DetectorConfig(str(completed_run.result.path))
    result = train(create_snapshot(open_dataset(root)), replace(options, base_model=base_model, epochs=25))
    assert result.before.ap50["green"] == 0
    assert result.before.ap50["red"] > 0.5
    assert min(result.after.ap50.values()) > 0.6
    retrained = load_model(DetectorConfig(str(result.path)))
    assert retrained.training_image_digests > load_model(base_model).training_image_digests


def test_seed_reproduces_the_weights_across_stop_and_resume(snapshot, options, monkeypatch):
    # With only the final validation, the checkpoint holds the last step's weights.
    monkeypatch.setattr(schedule.TrainingSchedule, "is_validation_due", False)
    expected = load_flat_weights(train(snapshot, options).path)
    assert not np.array_equal(expected, load_flat_weights(train(snapshot, replace(options, seed=1)).path))

    stopped = train(snapshot, options, should_stop=stop_after_steps(monkeypatch, 5))
    assert stopped.was_stopped
    assert read_metadata(options.output_path).training.scores == stopped.after
    options.output_path.unlink()
    resumed = train(snapshot, TrainingOptions(options.output_path, resume=True, seed=9))
    assert (resumed.was_stopped, resumed.epochs, resumed.before) == (False, 3, stopped.before)
    assert np.array_equal(expected, load_flat_weights(options.output_path))
    assert not get_resume_path(options.output_path).exists()


def test_crashed_run_resumes_unless_validation_labels_changed(snapshot, options, monkeypatch):
    monkeypatch.setattr(trainer, "_MAX_SAVE_INTERVAL_SECONDS", 0)
    should_crash = stop_after_steps(monkeypatch, 4)

    def raise_after_steps():
        if should_crash():
            raise SimulatedCrashError

    with pytest.raises(SimulatedCrashError):
        train(snapshot, options, should_stop=raise_after_steps)
    options = replace(options, resume=True)
    with pytest.raises(FileError, match="validation labels have changed"):
        train(replace(snapshot, validation=snapshot.validation[1:]), options)
    assert train(snapshot, options).epochs == 3
    with pytest.raises(FileError, match="no unfinished run"):
        train(snapshot, options)


def test_stopping_before_the_first_step_writes_no_file(snapshot, options):
    with pytest.raises(OperationCancelledError):
        train(snapshot, options, should_stop=lambda: True)
    assert not any(options.output_path.parent.iterdir())


def test_time_budget_includes_validation(snapshot, options, monkeypatch):
    fake_time = 0.0

    def add_fake_duration(function, seconds):
        def wrapper(*args):
            nonlocal fake_time
            fake_time += seconds
            return function(*args)

        return wrapper

    monkeypatch.setattr(schedule, "monotonic", lambda: fake_time)
    monkeypatch.setattr(TrainStep, "run_step", add_fake_duration(TrainStep.run_step, seconds=1))
    monkeypatch.setattr(Validator, "validate", add_fake_duration(Validator.validate, seconds=2))
    events = []
    result = train(snapshot, replace(options, epochs=None, seconds=100), events.append)
    assert 98 <= result.elapsed_seconds <= 101
    assert 3 <= len(filter_events(events, ValidationEvent)) <= 5
    remaining_seconds = [event.remaining_seconds for event in filter_events(events, StepEvent)]
    assert remaining_seconds == sorted(remaining_seconds, reverse=True)


@pytest.mark.parametrize(
    ("failing_step", "error_type", "expected_message"),
    [
        (lambda *args: float("nan"), DivergenceError, "no longer finite"),
        (lambda *args: torch.empty(2**50), BoxwrightError, "ran out of memory"),
    ],
)
def test_failed_step_raises_a_clear_error_and_keeps_the_best_checkpoint(
    snapshot, options, monkeypatch, failing_step, error_type, expected_message
):
    events = []

    def on_event(event):
        events.append(event)
        if isinstance(event, ValidationEvent) and event.is_best:
            monkeypatch.setattr(TrainStep, "run_step", failing_step)

    with pytest.raises(error_type, match=expected_message):
        train(snapshot, replace(options, epochs=20), on_event)
    last_validation = filter_events(events, ValidationEvent)[-1]
    assert read_metadata(options.output_path).training.scores == last_validation.scores


def test_training_skips_corrupt_images_and_cross_split_duplicates(dataset_root, options, tmp_path):
    root = shutil.copytree(dataset_root, tmp_path / "copy")
    for split in ("train", "val"):
        path = root / "images" / split / "shape1.png"
        path.write_bytes(path.read_bytes()[:200])
    shutil.copy(root / "images/train/shape0.png", root / "images/val/shape0.png")
    events = []
    train(create_snapshot(open_dataset(root)), options, events.append)
    warnings = [event.message for event in filter_events(events, WarningEvent)]
    assert len(warnings) == 3
    assert "excludes 1 of its images" in warnings[0]
    assert all("shape1.png: the image is damaged" in warning for warning in warnings[1:])


def test_training_writes_no_checkpoint_if_no_training_image_is_readable(snapshot, options, tmp_path):
    missing_samples = [replace(sample, path=tmp_path / "missing.png") for sample in snapshot.training]
    with pytest.raises(BoxwrightError, match="none of the training images"):
        train(create_snapshot_from_samples(snapshot.classes, missing_samples, snapshot.validation), options)
    assert not options.output_path.exists()


def test_backbone_weights_can_be_trained_but_not_loaded_as_a_detector(snapshot, options, tmp_path):
    create_toy_model(tmp_path).unlink()
    write_random_weights(tmp_path / "toy.conv.3", read_cfg(tmp_path / "toy.cfg")[0][:3])
    backbone = DetectorConfig(str(tmp_path / "toy.conv.3"))
    assert train(snapshot, replace(options, base_model=backbone, epochs=25)).after.map50 > 0.6
    with pytest.raises(FileError, match="only the first layers"):
        load_detector(backbone)


def test_full_yolov3_trains_from_darknet53(snapshot, options, tmp_path):
    write_random_weights(tmp_path / "darknet53.conv.74", build_yolov3()[:74])
    backbone = DetectorConfig(str(tmp_path / "darknet53.conv.74"), input_size=64)
    subset = create_snapshot_from_samples(snapshot.classes, snapshot.training[:4], snapshot.validation[:2])
    result = train(subset, replace(options, base_model=backbone, epochs=2))
    model = load_model(DetectorConfig(str(result.path)))
    assert [type(layer) for layer in model.layers] == [type(layer) for layer in build_yolov3()]
    # The three output kernels are initialized to zero.
    assert all(model.weights[f"blocks.{index}.conv.weight"].any() for index in (81, 93, 105))
