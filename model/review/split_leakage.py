"""Find and fix data leakage: copies of one image in different splits, which inflate a model's metrics."""

from collections.abc import Sequence
from dataclasses import dataclass

from model.data.dataset import Dataset
from model.data.splitting.assignment import get_group_split
from model.data.splitting.grouping import group_related_images
from model.data.splitting.sample import load_samples
from model.errors import BoxwrightError, ProgressCallback


@dataclass(frozen=True)
class SplitLeak:
    """Near-duplicates or augmented copies that span more than one split."""

    splits_by_image: dict[str, str]
    target_split: str
    """The split that the fix moves all of them to."""


def find_split_leaks(dataset: Dataset, progress: ProgressCallback) -> list[SplitLeak]:
    """Return the leaks. Labeled images in no split count as training images, since training uses them."""
    samples = [
        sample._replace(split=sample.split or "train")
        for sample in load_samples(dataset, progress)
        if sample.split or not sample.exclusion_reason
    ]
    if len({sample.split for sample in samples}) < 2:
        return []
    leaks = []
    for indices in group_related_images(samples, progress, joins_frames=False):
        group = [samples[index] for index in indices]
        splits_by_image = {sample.image_id: sample.split for sample in group if sample.split}
        if len(set(splits_by_image.values())) > 1 and (target_split := get_group_split(group)):
            leaks.append(SplitLeak(splits_by_image, target_split))
    return leaks


def plan_leak_fix(dataset: Dataset, leaks: Sequence[SplitLeak]) -> dict[str, str | None]:
    """Return the new split of each image that must move. Raise `BoxwrightError` if a split would be empty."""
    changes: dict[str, str | None] = {
        image_id: leak.target_split
        for leak in leaks
        for image_id, split in leak.splits_by_image.items()
        if split != leak.target_split
    }
    remaining_splits = {changes.get(image_id) or dataset.infer_split(image_id) for image_id in dataset.images}
    if emptied_splits := set(map(dataset.infer_split, changes)) - remaining_splits:
        split = emptied_splits.pop()
        raise BoxwrightError(
            f"every {split} image has a copy in another split; split the dataset again",
            cli_hint="run `boxwright split` without --fix-leaks",
        )
    return changes
