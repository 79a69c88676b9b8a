"""Train the starter model: python -m scripts.starter DATASET BACKBONE OUTPUT."""

import argparse
from pathlib import Path

import cv2
import numpy as np
import torch

from app.cli.train import TrainingEventPrinter
from model.data.discovery.open import open_dataset
from model.images import read_image
from model.inference.config import DetectorConfig
from model.network.checkpoint import read_checkpoint, read_metadata, write_checkpoint
from model.network.layers import compute_feature_maps
from model.network.model import Model
from model.training.data.snapshot import DatasetSnapshot, create_snapshot, create_snapshot_from_samples
from model.training.options import TrainingOptions, get_resume_path
from model.training.train import train
from scripts.starter.network import INPUT_SIZE, build_untrained_starter
from scripts.starter.pruning import prune_channels

_HOLDOUT_INTERVAL = 30
_MAX_PRUNING_IMAGES = 180
_CHANNEL_KEEP_FRACTION = 0.75
_FIRST_TRAINABLE_STRIDE = 16


def main() -> None:
    parser = argparse.ArgumentParser(description="Train the starter model. Run it again to resume.")
    parser.add_argument("dataset", type=Path)
    parser.add_argument("backbone", type=Path, help="model.safetensors of timm/resnet18.a1_in1k")
    parser.add_argument(
        "output", type=Path, help="the int8 checkpoint; the float32 one is written next to it"
    )
    parser.add_argument("--minutes", type=float, default=45)
    arguments = parser.parse_args()
    float32_path = arguments.output.with_suffix(".float32.safetensors")
    snapshot = _load_snapshot(arguments.dataset)
    should_resume = get_resume_path(float32_path).exists()
    if should_resume or not float32_path.exists():
        base_model = _build_base_model(arguments.backbone, snapshot)
        strides = [feature_map.stride for feature_map in compute_feature_maps(base_model.layers)]
        options = TrainingOptions(
            output_path=float32_path,
            base_model=DetectorConfig(str(arguments.backbone), input_size=INPUT_SIZE, tile_count=1),
            seconds=60 * arguments.minutes,
            batch_size=16,
            # ImageNet's early layers transfer well, and cost the most to train.
            frozen_layer_count=strides.index(_FIRST_TRAINABLE_STRIDE),
            resume=should_resume,
        )
        train(snapshot, options, on_event=TrainingEventPrinter(), base_model=base_model)
    model = read_checkpoint(float32_path, "")
    metadata = read_metadata(float32_path)
    write_checkpoint(arguments.output, metadata, model.weights, model.training_image_digests, quantize=True)


def _load_snapshot(dataset_path: Path) -> DatasetSnapshot:
    """Validate on a holdout of the train split, which leaves the val split unseen for the final score."""
    snapshot = create_snapshot(open_dataset(dataset_path))
    training = [sample for index, sample in enumerate(snapshot.training) if index % _HOLDOUT_INTERVAL]
    return create_snapshot_from_samples(snapshot.classes, training, snapshot.training[::_HOLDOUT_INTERVAL])


def _build_base_model(backbone_path: Path, snapshot: DatasetSnapshot) -> Model:
    """Build the untrained starter, and prune its backbone using some training images."""
    samples = snapshot.training[:: len(snapshot.training) // _MAX_PRUNING_IMAGES + 1]
    pixels = [cv2.resize(read_image(sample.path).pixels, (INPUT_SIZE, INPUT_SIZE)) for sample in samples]
    images = torch.from_numpy(np.stack(pixels)).permute(0, 3, 1, 2) / 255
    return prune_channels(build_untrained_starter(backbone_path), images, _CHANNEL_KEEP_FRACTION)


if __name__ == "__main__":
    main()
