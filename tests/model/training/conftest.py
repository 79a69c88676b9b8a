from pathlib import Path
from typing import NamedTuple

import pytest

from model.data.discovery.open import open_dataset
from model.inference.config import DetectorConfig
from model.training.data.snapshot import create_snapshot
from model.training.events import TrainingEvent, TrainingResult
from model.training.options import TrainingOptions
from model.training.train import train
from tests.support.toy_factories import create_toy_dataset, create_toy_model, use_one_torch_thread


class CompletedRun(NamedTuple):
    result: TrainingResult
    events: list[TrainingEvent]


@pytest.fixture(autouse=True)
def one_torch_thread():
    with use_one_torch_thread():
        yield


@pytest.fixture(scope="session")
def toy_config(tmp_path_factory):
    return DetectorConfig(str(create_toy_model(tmp_path_factory.mktemp("model"))), device="cpu")


@pytest.fixture(scope="session")
def dataset_root(tmp_path_factory) -> Path:
    """A shared dataset, which tests must not modify."""
    return create_toy_dataset(tmp_path_factory.mktemp("shapes"), splits={"train": 32, "val": 12, "test": 4})


@pytest.fixture(scope="session")
def snapshot(dataset_root):
    return create_snapshot(open_dataset(dataset_root))


@pytest.fixture(scope="session")
def completed_run(toy_config, snapshot, tmp_path_factory):
    """A run that has converged on the shared dataset. Tests must not modify its checkpoint."""
    events = []
    options = TrainingOptions(tmp_path_factory.mktemp("run") / "shapes.safetensors", toy_config, epochs=30)
    with use_one_torch_thread():
        return CompletedRun(train(snapshot, options, events.append), events)
