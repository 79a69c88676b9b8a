"""Near-duplicate images across splits."""

import numpy as np
from PIL import Image, ImageEnhance

from model.data.discovery.open import open_dataset
from model.errors import ignore_progress
from model.near_duplicates import find_connected_components, find_similar_pairs
from model.review.split_leakage import SplitLeak, find_split_leaks
from tests.support.toy_factories import create_toy_dataset


def test_only_duplicates_in_different_splits_are_leaks(tmp_path):
    image_directory = create_toy_dataset(tmp_path, splits={"train": 8, "val": 4}) / "images"
    with (
        Image.open(image_directory / "train/shape0.png") as first,
        Image.open(image_directory / "train/shape1.png") as second,
    ):
        ImageEnhance.Brightness(first.resize((64, 48))).enhance(0.8).save(image_directory / "val/copy.jpg")
        second.save(image_directory / "train/copy.jpg")
    (image_directory / "val/broken.png").write_text("not an image")
    leaks = find_split_leaks(open_dataset(tmp_path), ignore_progress)
    assert leaks == [SplitLeak({"images/train/shape0.png": "train", "images/val/copy.jpg": "val"}, "train")]


def test_near_duplicates_are_found_in_large_descriptor_set():
    rng = np.random.default_rng(0)
    descriptors = rng.standard_normal((3000, 144), np.float32)
    descriptors[2000:2100] = descriptors[:100] + 0.1 * rng.standard_normal((100, 144))
    descriptors /= np.linalg.norm(descriptors, axis=1, keepdims=True)
    groups = [
        group for group in find_connected_components(3000, find_similar_pairs(descriptors)) if len(group) > 1
    ]
    assert groups == [[index, 2000 + index] for index in range(100)]
