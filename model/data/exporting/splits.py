"""Choose the split of each exported image."""

from collections.abc import Sequence

from model.data.formats.writer import UNSPLIT
from model.data.splitting.assignment import SplitOptions, assign_splits, get_group_split
from model.data.splitting.grouping import group_related_images
from model.data.splitting.holdout import select_holdout_images
from model.data.splitting.sample import DatasetSample, has_ground_truth
from model.data.types import MODEL_LABELED
from model.errors import ProgressCallback


def choose_splits(
    samples: Sequence[DatasetSample],
    progress: ProgressCallback,
    *,
    split_options: SplitOptions | None,
    requires_validation_split: bool,
) -> tuple[list[str], list[str]]:
    """Return the split of each sample, and notes for the user. Every split is "" if none is needed."""
    notes: list[str] = []
    if split_options:
        labeled_samples = [sample for sample in samples if not sample.exclusion_reason]
        splits, notes = assign_splits(labeled_samples, split_options, progress)
        split_by_id = dict(zip((sample.image_id for sample in labeled_samples), splits, strict=True))
        samples = [sample._replace(split=split_by_id.get(sample.image_id)) for sample in samples]
    elif requires_validation_split:
        samples, notes = _hold_out_validation_split(samples, progress)
    elif not any(sample.split for sample in samples):
        return [""] * len(samples), []
    return _assign_remaining_images(samples, progress), notes


def _hold_out_validation_split(
    samples: Sequence[DatasetSample], progress: ProgressCallback
) -> tuple[Sequence[DatasetSample], list[str]]:
    """Divide train and val as training does, if either has no ground truth."""
    candidates = [sample for sample in samples if not sample.exclusion_reason and sample.split != "test"]
    if {sample.split == "val" for sample in candidates if has_ground_truth(sample)} == {True, False}:
        return samples, []
    if sum(map(has_ground_truth, candidates)) < 2:
        return samples, ["There are too few labeled images to hold out a val split."]
    holdout_ids, is_independent = select_holdout_images(candidates, progress)
    notes = [f"Training needs both train and val, so {len(holdout_ids):,} images are held out for val."]
    if not is_independent:
        notes.append("The labeled images are all similar, so validation scores will be optimistic.")
    split_by_id = {sample.image_id: "train" for sample in candidates} | dict.fromkeys(holdout_ids, "val")
    return [
        sample._replace(split=split_by_id.get(sample.image_id, sample.split)) for sample in samples
    ], notes


def _assign_remaining_images(samples: Sequence[DatasetSample], progress: ProgressCallback) -> list[str]:
    """Put each labeled image that has no split in train, or else with its related images.

    Unlabeled images stay out of every split, and so do model labels that are related to held-out images.
    """
    splits = [sample.split or UNSPLIT for sample in samples]
    remaining_indices = {
        index
        for index, sample in enumerate(samples)
        if not sample.split and sample.exclusion_reason in (None, MODEL_LABELED)
    }
    if not remaining_indices:
        return splits
    for indices in group_related_images(samples, progress):
        group_split = get_group_split(samples[index] for index in indices) or "train"
        for index in remaining_indices.intersection(indices):
            if group_split == "train" or not samples[index].exclusion_reason:
                splits[index] = group_split
    return splits
