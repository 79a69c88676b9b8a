from dataclasses import replace
from pathlib import Path

import pytest
import torch

from model.boxes import Boxes
from model.errors import BoxwrightError
from model.inference.config import DetectorConfig
from model.network.architectures import COCO_CLASSES, build_yolov3_tiny
from model.network.model import Model, Preprocessing
from model.network.torch_module import Network
from model.training.data.sample import TrainingSample
from model.training.data.snapshot import create_snapshot_from_samples
from model.training.device import TrainingDevice
from model.training.options import TrainingOptions
from model.training.setup.hyperparameters import select_hyperparameters


@pytest.fixture(scope="module")
def tiny_model():
    layers = build_yolov3_tiny()
    return Model("tiny", layers, Network(layers, {}).get_weights(), COCO_CLASSES, Preprocessing(416, 416), "")


@pytest.fixture
def select_for(tiny_model, monkeypatch):
    """A function that selects hyperparameters for a synthetic single-class dataset."""

    def select(
        class_name="cell",
        macs_per_second=8e10,
        base_model=tiny_model,
        image_size=(640, 480),
        box_sides=(100,) * 10,
        input_size=None,
        is_base_competent=False,
        **options,
    ):
        monkeypatch.setattr(TrainingDevice, "macs_per_second", macs_per_second)
        boxes = Boxes.from_arrays([[0, 0, side, side] for side in box_sides])
        samples = [TrainingSample(str(index), Path("unread.jpg"), image_size, boxes) for index in range(50)]
        snapshot = create_snapshot_from_samples([class_name], samples, samples[:1])
        options = TrainingOptions(Path("m.safetensors"), DetectorConfig(input_size=input_size), **options)
        device = TrainingDevice(torch.device("cpu"), torch.float32)
        return select_hyperparameters(
            base_model, snapshot, options, device, is_base_competent=is_base_competent
        )[0]

    return select


def test_long_run_trains_every_layer_in_larger_batches(select_for):
    short_run = select_for(seconds=15)
    long_run = select_for(seconds=3600)
    assert short_run.frozen_layer_count > long_run.frozen_layer_count == 0
    assert short_run.batch_size < long_run.batch_size


def test_device_speed_affects_a_time_budget_but_not_an_epoch_budget(select_for):
    assert select_for(macs_per_second=1e13).batch_size > select_for().batch_size
    assert select_for(macs_per_second=1e13, epochs=5) == select_for(epochs=5)


def test_learning_rate_drops_if_the_base_model_already_finds_the_objects(select_for):
    assert select_for(is_base_competent=True).learning_rate < select_for().learning_rate / 2


def test_expert_options_override_the_selected_values(select_for):
    settings = select_for(learning_rate=0.5, batch_size=3, frozen_layer_count=0).settings
    assert (settings.learning_rate, settings.batch_size, settings.frozen_layers) == (0.5, 3, 0)
    with pytest.raises(BoxwrightError, match="at most 22 layers"):
        select_for(frozen_layer_count=23)


def test_batch_size_shrinks_for_large_crops(select_for, tiny_model):
    large_model = replace(tiny_model, preprocessing=Preprocessing(2048, 2048))
    large_run = select_for(base_model=large_model, input_size=2048, box_sides=[480], epochs=1000)
    assert large_run.batch_size < select_for(epochs=1000).batch_size


@pytest.mark.parametrize(("box_side", "expected_size"), [(300, 256), (125, 416), (30, 640)])
def test_input_size_follows_the_objects_unless_it_is_set(select_for, box_side, expected_size):
    assert select_for(box_sides=[box_side], seconds=3600).preprocessing.input_size == expected_size
    assert select_for(box_sides=[box_side], input_size=416).preprocessing.input_size == 416


def test_short_run_uses_smaller_crops_and_inputs(select_for):
    short_run = select_for(box_sides=[100], seconds=15)
    assert short_run.crop_size == 160
    assert (
        short_run.preprocessing.input_size
        < select_for(box_sides=[100], seconds=3600).preprocessing.input_size
    )


def test_crop_grows_to_contain_large_objects(select_for):
    assert select_for(box_sides=[30] * 10, seconds=3600).crop_size == 256
    assert 400 <= select_for(box_sides=[30] * 7 + [400] * 3).crop_size < 640


@pytest.mark.parametrize(("box_side", "is_tiled"), [(600, False), (120, False), (40, True)])
def test_tiling_applies_only_where_the_largest_input_size_is_not_enough(select_for, box_side, is_tiled):
    preprocessing = select_for(image_size=(4000, 3000), box_sides=[box_side]).preprocessing
    assert (preprocessing.tile_count > 1) == is_tiled


def test_directional_class_name_disables_horizontal_flip(select_for):
    assert select_for("sign").horizontal_flip
    assert not select_for("turn_left").horizontal_flip
    assert not select_for("sign", horizontal_flip=False).horizontal_flip
