"""Small Darknet models with random weights, and helpers to load and run them."""

import struct

import numpy as np

from model.inference.config import DetectorConfig
from model.inference.loading import load_model
from model.network.darknet.cfg import read_cfg
from model.network.layers import Conv, Head, MaxPool, Route, Shortcut, Upsample
from model.network.model import Model, Preprocessing
from model.network.weights import compute_weight_shapes

SMALL_CFG = """\
[net]
width=64
height=64
channels=3

[convolutional]
batch_normalize=1
filters=8
size=3
stride=2
pad=1
activation=leaky

[maxpool]
size=2
stride=2

[convolutional]
filters=14
size=1
activation=linear

[yolo]
mask=0,1
anchors=10,14, 23,27, 37,58
classes=2
num=3
"""

# Uses every layer type and activation that changes the features.
MIXED_LAYERS = (
    Conv(8, 7, stride=2, activation="relu"),
    MaxPool(3, 2, (1, 1)),
    Conv(16, 3, stride=2, activation="mish"),
    Conv(16, 3, groups=4, activation="swish"),
    Route((1,)),
    Conv(16, 1, stride=2, activation="linear"),
    Shortcut(3, "relu"),
    MaxPool(5, 1, (2, 2)),
    MaxPool(2, 1, (0, 1)),
    Upsample(),
    Route((9, 1), groups=2, group_id=1),
    Conv(8, 3, activation="logistic"),
    Conv(6, 1, batch_norm=False, activation="linear"),
    Head(((8.0, 8.0),), 1),
)


def create_random_weights(layers):
    """Return seeded weights whose batch norm statistics are far from the identity."""
    rng = np.random.default_rng(0)
    return {
        key: (
            rng.normal(0, np.prod(shape[1:]) ** -0.5, shape)
            if len(shape) > 1
            else rng.uniform(0.5, 1.5, shape) - key.endswith(("bias", "mean"))
        ).astype(np.float32)
        for key, shape in compute_weight_shapes(layers).items()
    }


def create_random_model(layers):
    return Model("random", layers, create_random_weights(layers), (), Preprocessing(96, 96), "")


def create_noise_images(count, shape=(48, 64, 3)):
    return list(np.random.default_rng(0).integers(0, 256, (count, *shape), np.uint8))


def write_small_model(directory):
    """Write the two-class `small.cfg` and `small.weights`, and return the path of the weights."""
    directory.mkdir()
    (directory / "small.cfg").write_text(SMALL_CFG)
    layers, _ = read_cfg(directory / "small.cfg")
    payload = b"".join(array.tobytes() for array in create_random_weights(layers).values())
    (directory / "small.weights").write_bytes(struct.pack("<3iq", 0, 2, 0, 0) + payload)
    return directory / "small.weights"


def load_model_file(path, **config_fields):
    return load_model(DetectorConfig(str(path), **config_fields))
