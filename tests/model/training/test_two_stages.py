"""The linear probe, its feature cache, the choice of base and the choice of checkpoint."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from model.data.discovery.open import open_dataset
from model.inference.config import DetectorConfig
from model.inference.loading import load_model
from model.network.checkpoint import ValidationScores, read_metadata
from model.network.torch_module import Network
from model.training import schedule, tensor_cache
from model.training.data.loader import Batch
from model.training.data.snapshot import create_snapshot, create_snapshot_from_samples
from model.training.device import TrainingDevice
from model.training.loss.config import LOSS_CONFIGS
from model.training.loss.yolo_loss import YoloLoss
from model.training.options import TrainingOptions
from model.training.setup.hyperparameters import select_hyperparameters
from model.training.setup.weight_tying import find_tied_layers
from model.training.train import train
from model.training.train_step import TrainStep
from model.training.validation import Validator


@pytest.fixture
def options(toy_config, tmp_path, monkeypatch):
    monkeypatch.setenv("BOXWRIGHT_CACHE", str(tmp_path / "cache"))
    return TrainingOptions(tmp_path / "model.safetensors", toy_config, epochs=1)


def get_entry_inodes(tmp_path):
    return {path.name: path.stat().st_ino for path in (tmp_path / "cache" / "features").iterdir()}


def test_second_run_computes_features_only_for_new_images_and_gives_equal_weights(
    snapshot, options, tmp_path
):
    options = replace(options, base_model=replace(options.base_model, input_size=64), horizontal_flip=False)
    subset = replace(snapshot, training=snapshot.training[:10])
    expected = load_model(DetectorConfig(str(train(subset, options).path))).weights
    first_entries = get_entry_inodes(tmp_path)
    actual = load_model(DetectorConfig(str(train(subset, options).path))).weights
    assert all(np.array_equal(expected[key], actual[key]) for key in expected)
    train(replace(snapshot, classes=("a", "b"), training=snapshot.training[:13]), options)
    assert (len(first_entries), len(get_entry_inodes(tmp_path))) == (10, 13)
    assert first_entries.items() <= get_entry_inodes(tmp_path).items()


def test_feature_cache_replaces_corrupt_entries_and_stays_under_its_cap(
    snapshot, options, tmp_path, monkeypatch
):
    train(snapshot, options)
    directory = tmp_path / "cache" / "features"
    for path in directory.iterdir():
        path.write_bytes(path.read_bytes()[:-5])
    monkeypatch.setattr(tensor_cache, "MAX_CACHE_BYTES", 100_000)
    train(snapshot, options)
    assert 50_000 < sum(path.stat().st_size for path in directory.iterdir()) <= 100_000


def test_linear_probe_alone_learns_new_class_names(completed_run, snapshot, options):
    base_model = DetectorConfig(str(completed_run.result.path))
    result = train(
        replace(snapshot, classes=("a", "b")), replace(options, base_model=base_model, learning_rate=1e-9)
    )
    assert result.before.map50 == 0
    assert result.after.map50 > 0.8


def test_rebasing_batch_norms_makes_training_mode_match_the_base_model(toy_config, snapshot, options):
    device = TrainingDevice(torch.device("cpu"), torch.float32)
    options = replace(options, frozen_layer_count=0)
    hyperparameters, weights = select_hyperparameters(
        load_model(toy_config), snapshot, options, device, is_base_competent=False
    )
    train_step = TrainStep(
        hyperparameters, weights, YoloLoss(LOSS_CONFIGS["default"], np.ones(2, int)), device
    )
    pixels = np.random.default_rng(0).integers(0, 255, (16, 96, 96, 3), np.uint8)
    train_step.rebase_batch_norms(Batch(pixels, boxes=(), sources=()))
    state = train_step.get_optimizer_state()
    rebased = Network(hyperparameters.layers, {key: state[f"{key}.latest"] for key in weights}).train()
    expected = Network(hyperparameters.layers, weights).eval()(device.to_input_tensor(pixels))
    torch.testing.assert_close(rebased(device.to_input_tensor(pixels)), expected, atol=5e-3, rtol=5e-3)


@pytest.mark.parametrize(("validation_count", "expected_map"), [(2, 0.1), (12, 0.85)])
def test_only_a_significant_drop_on_enough_images_rejects_later_weights(
    snapshot, options, monkeypatch, validation_count, expected_map
):
    maps = iter([0.9, 0.85])

    def validate(*args):
        score = next(maps, 0.1)
        return ValidationScores(score, score, 0.5, {}), ()

    monkeypatch.setattr("model.training.train.is_competent", lambda *args: False)
    monkeypatch.setattr(Validator, "validate", validate)
    monkeypatch.setattr(schedule.TrainingSchedule, "is_validation_due", True)
    subset = replace(snapshot, classes=("a", "b"), validation=snapshot.validation[:validation_count])
    assert train(subset, options).after.map50_95 == expected_map


def test_new_objects_train_from_the_light_base_whose_heads_stay_tied(snapshot, options):
    subset = create_snapshot_from_samples(snapshot.classes, snapshot.training[:8], snapshot.validation[:4])
    result = train(subset, replace(options, base_model=DetectorConfig(input_size=96, device="cpu"), epochs=4))
    assert result.after.map50 > 0.8
    assert read_metadata(result.path).training.settings == result.settings
    assert result.settings.initial_weights == "starter-light"
    model = load_model(DetectorConfig(str(result.path)))
    sources = find_tied_layers(model.layers, model.weights)
    assert sum(index != source for index, source in sources.items()) == 6


def test_classes_that_the_starter_knows_train_from_the_starter_and_are_not_forgotten(shared, options):
    voc = create_snapshot(open_dataset(shared / "data" / "voc2007-320" / "valid"))
    samples = [*voc.training, *voc.validation]
    subset = create_snapshot_from_samples(voc.classes, samples[:8], samples[8:20])
    result = train(subset, replace(options, base_model=DetectorConfig(input_size=288, device="cpu")))
    assert result.settings.initial_weights == "Starter"
    assert result.after.map50 > 0.9 * result.before.map50
