"""Assign images to train, val and test by ratio: stratified by class, with related images together."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from model.data.layout.naming import SPLITS, get_directory, get_stem
from model.data.splitting.grouping import group_by_source_name, group_related_images, remove_split_directories
from model.data.splitting.holdout import hash_to_fraction
from model.data.splitting.sample import DatasetSample
from model.data.splitting.stratification import Group, stratify_groups
from model.errors import BoxwrightError, ProgressCallback

DEFAULT_VAL_FRACTION = 0.2
DEFAULT_TEST_FRACTION = 0.1
_MAX_FRACTION_ERROR = 0.05
"""A larger difference between a requested and an actual fraction is explained to the user."""


@dataclass(frozen=True, kw_only=True)
class SplitOptions:
    """The requested fractions of the labeled images. The training split gets the rest."""

    val_fraction: float = DEFAULT_VAL_FRACTION
    test_fraction: float = DEFAULT_TEST_FRACTION
    seed: int | None = None
    """Reshuffles every image. With None, images stay in their current split where the ratio allows."""

    def get_fractions(self) -> dict[str, float]:
        """Return the positive fractions by split. Raise `BoxwrightError` if none is left for training."""
        train_fraction = round(1 - self.val_fraction - self.test_fraction, 9)
        if train_fraction <= 0:
            raise BoxwrightError(
                f"the val fraction {self.val_fraction:g} and the test fraction {self.test_fraction:g} leave "
                "no images for training; their sum must be below 1"
            )
        fractions = zip(SPLITS, (train_fraction, self.val_fraction, self.test_fraction), strict=True)
        return {split: fraction for split, fraction in fractions if fraction > 0}


def assign_splits(
    samples: Sequence[DatasetSample], options: SplitOptions, progress: ProgressCallback
) -> tuple[list[str], list[str]]:
    """Return the split of each sample, and notes that explain any deviation from `options`."""
    fractions = options.get_fractions()
    if len(samples) < len(fractions):
        raise BoxwrightError(
            f"the ratio needs at least {len(fractions)} labeled images, but there are {len(samples)}"
        )
    groups = group_related_images(samples, progress)
    if len(groups) < len(fractions):
        note = (
            "The images are too similar to form independent splits, so they were divided in order of name. "
            "Validation scores will be optimistic."
        )
        return _assign_consecutive_runs(samples, fractions), [note]

    def hash_group(indices: list[int]) -> float:
        """Hash the names without their splits, so that a seed gives the same result after images move."""
        image_ids = (samples[index].image_id for index in indices)
        name = min(remove_split_directories(get_directory(path)) + get_stem(path) for path in image_ids)
        return hash_to_fraction(f"{options.seed or 0}/{name}")

    groups.sort(key=hash_group)
    names = list(fractions)
    rows = []
    for indices in groups:
        current_split = get_group_split(samples[index] for index in indices) if options.seed is None else None
        class_ids = [samples[index].boxes.class_ids.tolist() for index in indices]
        rows.append(Group(class_ids, names.index(current_split) if current_split in names else None))
    splits = [""] * len(samples)
    split_indices = stratify_groups(rows, list(fractions.values()), progress)
    for indices, split_index in zip(groups, split_indices, strict=True):
        for index in indices:
            splits[index] = names[split_index]
    counts = Counter(splits)
    max_error = max(abs(counts[split] / len(samples) - fraction) for split, fraction in fractions.items())
    largest_size = max(map(len, groups))
    if max_error > _MAX_FRACTION_ERROR and largest_size > 1:
        return splits, [
            f"The ratio is approximate, because up to {largest_size:,} related images stay together."
        ]
    return splits, []


def get_group_split(samples: Iterable[DatasetSample]) -> str | None:
    """Return the first of `SPLITS` that has one of `samples`: what was trained on can never be held out."""
    current_splits = {sample.split for sample in samples}
    return next((split for split in SPLITS if split in current_splits), None)


def _assign_consecutive_runs(samples: Sequence[DatasetSample], fractions: dict[str, float]) -> list[str]:
    """Cut the sequence of source images once per split, so that few frames adjoin another split."""
    sources = list(group_by_source_name(samples).values())
    splits = ["train"] * len(samples)
    for split_index, (split, fraction) in reversed(list(enumerate(fractions.items()))):
        remaining_count = max(round(fraction * len(samples)), 1)
        while remaining_count > 0 and len(sources) > split_index:
            for index in sources.pop():
                splits[index] = split
                remaining_count -= 1
    return splits
