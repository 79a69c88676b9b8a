"""A `torchrun` worker: runs `boxwright train`, loses rank 1 once, and records gradients."""

import os
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import torch

from app.cli import main
from model.data.discovery.open import open_dataset
from model.inference.config import DetectorConfig
from model.inference.loading import load_model
from model.training import train, trainer
from model.training.data.loader import BatchLoader
from model.training.data.snapshot import create_snapshot
from model.training.device import TrainingDevice
from model.training.distributed import ProcessGroup, join_process_group
from model.training.loss.config import LOSS_CONFIGS
from model.training.loss.yolo_loss import YoloLoss
from model.training.options import TrainingOptions
from model.training.setup.hyperparameters import select_hyperparameters
from model.training.train_step import TrainStep

_CRASH_STEP = 5


def compute_gradients(dataset_root, model_source, group=None):
    """Return the flattened, gradients of one batch of 5, read from the optimizers' first moments."""
    group = group or ProcessGroup()
    snapshot = create_snapshot(open_dataset(Path(dataset_root)))
    device = TrainingDevice(torch.device("cpu"), torch.float32)
    options = TrainingOptions(Path("unused.safetensors"), epochs=1, batch_size=5, frozen_layer_count=0)
    model = load_model(DetectorConfig(model_source))
    hyperparameters, weights = select_hyperparameters(
        model, snapshot, options, device, is_base_competent=False
    )
    box_counts = np.ones(2, int)
    train_step = TrainStep(hyperparameters, weights, YoloLoss(LOSS_CONFIGS["default"], box_counts), device)
    # Batch statistics are per process, so only stored statistics make the gradients comparable.
    train_step._network.eval()
    train_step.distribute(group)
    loader = BatchLoader(
        snapshot.training,
        preprocessing=hyperparameters.preprocessing,
        max_stride=16,
        crop_size=64,
        box_counts=box_counts,
        batch_size=5,
        augmentation_strength=1,
        horizontal_flip=True,
        seed=0,
    )
    train_step.run_step(loader.load_batch(0, shard=group.shard), 0, 0)
    state = train_step.get_optimizer_state()
    return np.concatenate(
        [state[key].ravel() for key in sorted(state) if key.endswith((".exp_avg", ".momentum"))]
    )


def run_worker(argv):
    run_step = TrainStep.run_step

    def run_step_or_exit(train_step, batch, step, progress):
        if step == _CRASH_STEP and (os.environ["RANK"], os.environ["TORCHELASTIC_RESTART_COUNT"]) == (
            "1",
            "0",
        ):
            os._exit(1)
        return run_step(train_step, batch, step, progress)

    @contextmanager
    def join_and_record_gradients(device):
        with join_process_group(device) as group:
            gradients = compute_gradients(argv[1], argv[3], group)
            if group.is_primary:
                np.save(Path(argv[5]).with_name("gradients.npy"), gradients)
            yield group

    TrainStep.run_step = run_step_or_exit
    train.join_process_group = join_and_record_gradients
    trainer._MAX_SAVE_INTERVAL_SECONDS = 0
    return main(argv)


if __name__ == "__main__":
    sys.exit(run_worker(sys.argv[1:]))
