"""A tiny Darknet model and a dataset of colored squares, which together train in about a second."""

import math
import struct
from contextlib import contextmanager

import numpy as np
from PIL import Image, ImageDraw
lazy import torch

from model.network.darknet.cfg import read_cfg
from model.network.weights import compute_weight_shapes
lazy from model.training.train_step import TrainStep

CLASS_COLORS = {"red": (220, 40, 40), "blue": (40, 60, 220), "green": (40, 200, 60)}


def create_toy_model(directory, classes=("red", "other"), seed=0):
    """Write toy.cfg, toy.names and a random toy.weights, and return the path of the weights."""
    sections = [
        "[net]\nwidth=64\nheight=64\nchannels=3\n",
        _format_conv_section(8, 3, stride=2),
        "[maxpool]\nsize=2\nstride=2\n",
        _format_conv_section(16, 3, stride=2),
        _format_conv_section(32, 3, stride=2),
        _format_conv_section(32, 3),
        "[shortcut]\nfrom=-2\nactivation=linear\n",
        _format_head_sections("2,3", len(classes)),
        "[route]\nlayers=-3\n[upsample]\nstride=2\n[route]\nlayers=-1,2\n",
        _format_conv_section(32, 3),
        _format_head_sections("0,1", len(classes)),
    ]
    directory.mkdir(parents=True, exist_ok=True)
    (directory / "toy.cfg").write_text("\n".join(sections))
    (directory / "toy.names").write_text("\n".join(classes))
    write_random_weights(directory / "toy.weights", read_cfg(directory / "toy.cfg")[0], seed)
    return directory / "toy.weights"


def write_random_weights(path, layers, seed=0):
    """Write a Darknet weights file for `layers`, scaled so that activations stay near 1."""
    rng = np.random.default_rng(seed)
    with path.open("wb") as file:
        file.write(struct.pack("<3iq", 0, 2, 0, 0))
        for key, shape in compute_weight_shapes(layers).items():
            if key.endswith("conv.weight"):
                values = rng.standard_normal(shape, np.float32) / math.sqrt(math.prod(shape[1:]))
            else:
                mean = 1 if key.endswith(("norm.weight", "running_var")) else 0
                values = mean + rng.uniform(-0.1, 0.1, shape)
            file.write(values.astype("<f4").tobytes())


def create_toy_dataset(directory, image_count=40, classes=("red", "blue"), splits=None):
    """Write a YOLO dataset with one or two squares per image, and return `directory`.

    `splits` maps split names to image counts, and overrides `image_count`.
    """
    rng = np.random.default_rng(0)
    for split, split_image_count in (splits or {"": image_count}).items():
        image_directory = directory / "images" / split
        label_directory = directory / "labels" / split
        image_directory.mkdir(parents=True, exist_ok=True)
        label_directory.mkdir(parents=True, exist_ok=True)
        for index in range(split_image_count):
            image, label_text = _draw_squares(classes, rng)
            image.save(image_directory / f"shape{index}.png")
            (label_directory / f"shape{index}.txt").write_text(label_text)
    (directory / "classes.txt").write_text("\n".join(classes))
    return directory


def stop_after_steps(monkeypatch, step_count):
    """Return a `should_stop` callback that becomes true after `step_count` end-to-end training steps."""
    steps = []
    run_step = TrainStep.run_step

    def count_step(train_step, batch, step, progress):
        steps.append(step)
        return run_step(train_step, batch, step, progress)

    monkeypatch.setattr(TrainStep, "run_step", count_step)
    return lambda: len(steps) >= step_count


@contextmanager
def use_one_torch_thread():
    """Limit torch to one thread. On the toy model, synchronization dominates, especially under load."""
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(thread_count)


def _format_conv_section(filters, kernel_size, stride=1, batch_normalize=1, activation="leaky"):
    return (
        f"[convolutional]\nbatch_normalize={batch_normalize}\nfilters={filters}\nsize={kernel_size}\n"
        f"stride={stride}\npad=1\nactivation={activation}\n"
    )


def _format_head_sections(mask, class_count):
    output = _format_conv_section(2 * (5 + class_count), 1, batch_normalize=0, activation="linear")
    return f"{output}[yolo]\nmask={mask}\nanchors=12,12,18,18,26,26,40,40\nnum=4\nclasses={class_count}\n"


def _draw_squares(classes, rng):
    """Return a 128 × 96 image with a square in one or both halves, and its YOLO label text."""
    background = rng.integers(90, 170, (6, 8, 1), np.uint8).repeat(3, axis=2)
    image = Image.fromarray(background).resize((128, 96))
    rows = []
    for half in rng.permutation(2)[: rng.integers(1, 3)]:
        class_id = rng.integers(len(classes))
        side = rng.integers(30, 56)
        left = 64 * half + rng.integers(64 - side)
        top = rng.integers(96 - side)
        corners = (left, top, left + side - 1, top + side - 1)
        ImageDraw.Draw(image).rectangle(corners, CLASS_COLORS[classes[class_id]])
        rows.append(
            f"{class_id} {(left + side / 2) / 128} {(top + side / 2) / 96} {side / 128} {side / 96}\n"
        )
    return image, "".join(rows)
