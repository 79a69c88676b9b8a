"""A two-head anchor grid with random boxes and network outputs, for testing the loss and its assignment."""

import numpy as np
import torch

from model.boxes import Boxes
from model.network.layers import Conv, Head, Route
from model.training.loss.assignment import build_anchor_grid

CLASS_COUNT = 3
INPUT_SIZE = WIDTH, HEIGHT = (64, 48)
ANCHORS_BY_STRIDE = {16: ((30, 22), (50, 44)), 8: ((6, 8), (12, 10), (14, 24))}


def create_grid(scale_xy=1.0):
    def create_head_layers(stride):
        anchors = ANCHORS_BY_STRIDE[stride]
        return Conv(len(anchors) * (5 + CLASS_COUNT), 1, batch_norm=False), Head(
            anchors, CLASS_COUNT, scale_xy
        )

    layers = (Conv(4, 9, 8), Conv(4, 3, 2), *create_head_layers(16), Route((0,)), *create_head_layers(8))
    return build_anchor_grid(layers, INPUT_SIZE)


def create_outputs(image_count, rng=None):
    """Return each head's logits as a leaf tensor: normally distributed with `rng`, and otherwise zeros."""
    outputs = []
    for stride, anchors in ANCHORS_BY_STRIDE.items():
        shape = (image_count, len(anchors) * (5 + CLASS_COUNT), HEIGHT // stride, WIDTH // stride)
        logits = rng.normal(size=shape) if rng else np.zeros(shape)
        outputs.append(torch.tensor(logits, dtype=torch.float32, requires_grad=True))
    return outputs


def create_random_boxes(rng, box_count):
    """Return boxes of at least 1 px, about 15 % of which are flagged."""
    corners = np.sort(rng.uniform(0, 1, (box_count, 2, 2)), axis=1) * np.subtract(INPUT_SIZE, 1)
    corners[:, 1] += 1
    class_ids = rng.integers(CLASS_COUNT, size=box_count)
    return Boxes.from_arrays(corners, class_ids, flags=rng.random(box_count) < 0.15)
