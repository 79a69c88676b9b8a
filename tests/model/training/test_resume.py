from dataclasses import replace

import msgspec
import numpy as np
import pytest

from model.errors import FileError
from model.training.options import TrainingOptions, get_resume_path
from model.training.resume import load_resume_state, save_resume_state
from model.training.train import train
from tests.support.toy_factories import stop_after_steps


@pytest.fixture(scope="module")
def resume_state(toy_config, snapshot, tmp_path_factory):
    """The state of a run that was stopped after one step."""
    output_path = tmp_path_factory.mktemp("run") / "a.safetensors"
    with pytest.MonkeyPatch.context() as monkeypatch:
        options = TrainingOptions(output_path, toy_config, epochs=5)
        train(snapshot, options, should_stop=stop_after_steps(monkeypatch, 1))
    return load_resume_state(get_resume_path(output_path))


@pytest.mark.parametrize("changes", [{"frozen_layer_count": 999}, {"crop_size": 7}, {"learning_rate": 1e308}])
def test_load_rejects_invalid_hyperparameters(changes, resume_state, tmp_path):
    hyperparameters = msgspec.structs.replace(resume_state.trainer_state.hyperparameters, **changes)
    trainer_state = msgspec.structs.replace(resume_state.trainer_state, hyperparameters=hyperparameters)
    save_resume_state(tmp_path / "a", replace(resume_state, trainer_state=trainer_state))
    with pytest.raises(FileError, match=r"hyperparameters are invalid|plan\.rate"):
        load_resume_state(tmp_path / "a")


@pytest.mark.parametrize("corrupt", [np.ravel, np.float64, lambda array: array * np.nan])
def test_load_rejects_corrupt_optimizer_state(corrupt, resume_state, tmp_path):
    optimizer_state = dict(resume_state.optimizer_state)
    key = next(key for key in optimizer_state if key.endswith("conv.weight.exp_avg"))
    optimizer_state[key] = corrupt(optimizer_state[key])
    save_resume_state(tmp_path / "a", replace(resume_state, optimizer_state=optimizer_state))
    with pytest.raises(FileError, match="optimizer state is corrupt"):
        load_resume_state(tmp_path / "a")
