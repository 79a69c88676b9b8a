"""Build the light base: python -m scripts.light_base DATASET BACKBONE OUTPUT."""

import argparse
from datetime import UTC, datetime
from pathlib import Path
from time import monotonic

import numpy as np
from safetensors.numpy import load_file

from model.data.discovery.open import open_dataset
from model.images import read_image
from model.network.checkpoint import CheckpointMetadata, TrainingRecord, write_checkpoint
from model.network.model import Preprocessing
from model.sequences import sample_evenly
from model.training.data.snapshot import create_snapshot
from model.training.device import configure_malloc
from model.training.resume import ZERO_SCORES
from scripts.light_base.network import build_architecture
from scripts.light_base.pretraining import BATCH_SIZE, fit_skip_projections, pretrain
from scripts.light_base.scenes import SceneGenerator
from scripts.light_base.synthetic import create_sprite

_BACKBONE_NAME = "mobilenetv4_conv_small.e2400_r224_in1k"
_INPUT_SIZE = 256
_SPRITE_COUNT = 3000
_PCA_IMAGE_COUNT = 230


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", type=Path, help="only its train split is used")
    parser.add_argument("backbone", type=Path, help=f"model.safetensors of timm/{_BACKBONE_NAME}")
    parser.add_argument("output", type=Path)
    parser.add_argument("--steps", type=int, default=1200)
    arguments = parser.parse_args()
    configure_malloc()
    start_time = monotonic()
    snapshot = create_snapshot(open_dataset(arguments.dataset))
    samples = snapshot.training
    photographs = [read_image(sample.path).pixels for sample in samples]
    sprites = [create_sprite(photographs, np.random.default_rng(seed)) for seed in range(_SPRITE_COUNT)]
    classes = (*snapshot.classes, "procedural object")
    scenes = SceneGenerator(photographs, [sample.boxes for sample in samples], sprites, len(classes) - 1)

    architecture = build_architecture(load_file(arguments.backbone), len(classes))
    weights = pretrain(architecture, scenes, arguments.steps)
    weights = fit_skip_projections(architecture, weights, sample_evenly(photographs, _PCA_IMAGE_COUNT))
    record = TrainingRecord(
        base_model=_BACKBONE_NAME,
        saved_at=datetime.now(UTC).isoformat(timespec="seconds"),
        loss_name="default",
        seed=0,
        elapsed_seconds=monotonic() - start_time,
        epochs=arguments.steps * BATCH_SIZE / len(samples),
        training_image_count=len(samples),
        validation_image_count=0,
        baseline_scores=ZERO_SCORES,
        scores=ZERO_SCORES,
    )
    metadata = CheckpointMetadata(
        architecture.layers, classes, Preprocessing(_INPUT_SIZE, _INPUT_SIZE), record
    )
    digests = frozenset(sample.compute_digest() for sample in samples)
    write_checkpoint(arguments.output, metadata, weights, digests, quantize=True)


if __name__ == "__main__":
    main()
