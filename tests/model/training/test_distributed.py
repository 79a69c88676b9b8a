"""Data-parallel training with two gloo processes on the loopback interface."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from model.network.model import Preprocessing
from model.training.data.loader import BatchLoader
from model.training.data.prefetch import prefetch_in_processes
from tests.support.distributed_worker import compute_gradients

REPOSITORY_ROOT = Path(__file__).parents[3]


def test_torchrun_matches_one_process_and_resumes_after_losing_a_worker(toy_config, dataset_root, tmp_path):
    torchrun = (
        "-m torch.distributed.run --standalone --local-addr 127.0.0.1 --nproc-per-node 2 --max-restarts 1"
    )
    output_path = tmp_path / "m.safetensors"
    arguments = [
        "train",
        dataset_root,
        "--model",
        toy_config.source,
        "--out",
        output_path,
        "--epochs",
        "4",
        "--json",
    ]
    process = subprocess.run(
        [sys.executable, *torchrun.split(), "-m", "tests.support.distributed_worker", *arguments],
        cwd=REPOSITORY_ROOT,
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr
    (line,) = process.stdout.splitlines()
    result = json.loads(line)
    assert (result["epochs"], result["hyperparameters"]["batch_size"]) == (4, 8)
    assert process.stderr.count("Resuming") == 1
    assert process.stderr.count("Training toy") == 2, "once per start, by rank 0"

    expected = compute_gradients(dataset_root, toy_config.source)
    assert np.abs(expected).max() > 0.01
    assert np.load(tmp_path / "gradients.npy") == pytest.approx(expected, rel=1e-3, abs=1e-5)


def test_worker_processes_load_the_same_shard_as_this_process(snapshot):
    loader = BatchLoader(
        snapshot.training,
        preprocessing=Preprocessing(64, 64),
        max_stride=16,
        crop_size=64,
        box_counts=np.ones(2, int),
        batch_size=5,
        augmentation_strength=1,
        horizontal_flip=True,
        seed=0,
    )
    batches = prefetch_in_processes(loader, 3, slice(1, None, 2))
    for step, batch in zip((3, 4), batches, strict=False):
        assert np.array_equal(batch.pixels, loader.load_batch(step).pixels[1::2])
    batches.close()
