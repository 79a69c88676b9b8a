"""Stratified, group-aware splits and the holdout."""

from collections import Counter, defaultdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from model.data.discovery.open import open_dataset
from model.data.splitting.assignment import SplitOptions, assign_splits
from model.data.splitting.grouping import group_related_images
from model.data.splitting.holdout import select_holdout_images
from model.data.splitting.sample import load_samples
from model.data.splitting.stratification import Group, stratify_groups
from model.errors import BoxwrightError, ignore_progress
from tests.support.split_samples import (
    create_distinct_dataset,
    create_pattern,
    create_roboflow_dataset,
    write_labeled_image,
)

FRACTIONS = [0.7, 0.2, 0.1]


def read_samples(root):
    return load_samples(open_dataset(root), ignore_progress)


def get_source_name(image_id):
    return image_id.partition(".rf.")[0]


@given(
    st.lists(
        st.lists(st.lists(st.integers(0, 4), max_size=3), min_size=1, max_size=3), min_size=6, max_size=30
    )
)
def test_stratification_trains_every_class_and_is_a_fixed_point(class_ids):
    splits = stratify_groups([Group(images, None) for images in class_ids], FRACTIONS, ignore_progress)
    training_groups = [images for images, split in zip(class_ids, splits, strict=True) if split == 0]
    assert {class_id for images in training_groups for ids in images for class_id in ids} == {
        class_id for images in class_ids for ids in images for class_id in ids
    }
    assert set(splits) == {0, 1, 2}
    assert (
        stratify_groups(list(map(Group, class_ids, splits, strict=True)), FRACTIONS, ignore_progress)
        == splits
    )


def test_stratification_divides_rare_classes_by_the_ratio():
    class_ids = np.random.default_rng(0).permutation([0] * 167 + [1] * 20 + [2] * 10 + [3] * 3).tolist()
    splits = stratify_groups(
        [Group([[class_id]], None) for class_id in class_ids], FRACTIONS, ignore_progress
    )
    counts = Counter(zip(class_ids, splits, strict=True))
    assert np.bincount(splits).tolist() == [140, 40, 20]
    assert [[counts[class_id, split] for split in range(3)] for class_id in (1, 2, 3)] == [
        [14, 4, 2],
        [7, 2, 1],
        [1, 1, 1],
    ]


def test_rebalancing_moves_only_the_surplus():
    current_splits = [0] * 90 + [1] * 10
    splits = stratify_groups([Group([[0]], split) for split in current_splits], FRACTIONS, ignore_progress)
    assert Counter(zip(current_splits, splits, strict=True)) == {
        (0, 0): 70,
        (0, 1): 10,
        (0, 2): 10,
        (1, 1): 10,
    }


def test_seed_determines_the_split(tmp_path):
    samples = read_samples(create_distinct_dataset(tmp_path, 20))
    first, repeated, other = (
        assign_splits(samples, SplitOptions(seed=seed), ignore_progress) for seed in (1, 1, 2)
    )
    assert first == repeated != other


@pytest.mark.parametrize("source_count", [2, 20])
def test_holdout_keeps_roboflow_copies_together(tmp_path, source_count):
    samples = read_samples(create_roboflow_dataset(tmp_path, source_count))
    holdout_ids, is_independent = select_holdout_images(samples, ignore_progress)
    assert is_independent
    assert len(holdout_ids) == 3 * len(set(map(get_source_name, holdout_ids))) > 0


def test_splits_keep_roboflow_copies_together(tmp_path):
    samples = read_samples(create_roboflow_dataset(tmp_path, 10))
    splits, notes = assign_splits(samples, SplitOptions(), ignore_progress)
    splits_by_source = defaultdict(set)
    for sample, split in zip(samples, splits, strict=True):
        splits_by_source[get_source_name(sample.image_id)].add(split)
    assert Counter(map(tuple, splits_by_source.values())) == {("train",): 7, ("val",): 2, ("test",): 1}
    assert notes == []


def test_groups_span_split_directories_only_for_related_images(tmp_path):
    files = ["train/a.jpg", "val/a_jpg.rf.0f3a.jpg", "test/a_aug_2.png", "train/1.jpg", "val/1.jpg"]
    for seed, file in enumerate(files):
        write_labeled_image(tmp_path, file, create_pattern(seed))
    for index, split in enumerate(["train", "val", "train"]):
        frame = np.asarray(create_pattern(10)) * (1 - index / 4) + np.asarray(create_pattern(11)) * (
            index / 4
        )
        write_labeled_image(tmp_path, f"{split}/clip{index}.png", Image.fromarray(frame.astype(np.uint8)))
    samples = read_samples(tmp_path)
    groups = [
        sorted(samples[index].path.stem for index in group)
        for group in group_related_images(samples, ignore_progress)
    ]
    assert sorted(groups) == [["1"], ["1"], ["a", "a_aug_2", "a_jpg.rf.0f3a"], ["clip0", "clip1", "clip2"]]


def test_single_shot_is_cut_into_consecutive_runs(tmp_path):
    for index in range(10):
        write_labeled_image(tmp_path, f"frame{index}.png", create_pattern(0))
    splits, notes = assign_splits(read_samples(tmp_path), SplitOptions(), ignore_progress)
    assert splits == ["train"] * 7 + ["val"] * 2 + ["test"]
    assert "optimistic" in notes[0]


def test_impossible_ratios_are_refused(tmp_path):
    samples = read_samples(create_distinct_dataset(tmp_path, 2))
    with pytest.raises(BoxwrightError, match="no images for training"):
        assign_splits(samples, SplitOptions(val_fraction=0.7, test_fraction=0.3), ignore_progress)
    with pytest.raises(BoxwrightError, match="at least 3 labeled images"):
        assign_splits(samples, SplitOptions(), ignore_progress)
