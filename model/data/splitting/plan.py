"""Plan the splits of a dataset in place. `DatasetEditor.set_splits` applies the plan's `changes`."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from model.boxes import Boxes
from model.data.dataset import Dataset
from model.data.splitting.assignment import SplitOptions, assign_splits
from model.data.splitting.sample import load_samples
from model.data.types import MODEL_LABELED
from model.errors import ProgressCallback


@dataclass
class SplitCounts:
    """The contents of one split."""

    image_count: int = 0
    box_counts: Counter[str] = field(default_factory=Counter)
    """By class name."""


@dataclass(frozen=True, kw_only=True)
class SplitPlan:
    changes: dict[str, str | None]
    """The new split of each image whose split changes. None takes the image out of every split."""
    counts: dict[str, SplitCounts]
    """The resulting ground truth, by split."""
    excluded_count: int
    """The number of images that are not assigned, because their labels are not ground truth."""
    notes: list[str]


def plan_splits(dataset: Dataset, options: SplitOptions, progress: ProgressCallback) -> SplitPlan:
    """Assign labeled and background images by ratio, and take unconfirmed ones out of train and val."""
    fractions = options.get_fractions()
    all_samples, classes = dataset.retry_on_class_change(
        lambda: (load_samples(dataset, progress), dataset.classes)
    )
    samples = [sample for sample in all_samples if not sample.exclusion_reason]
    splits, notes = assign_splits(samples, options, progress)
    changes: dict[str, str | None] = {
        sample.image_id: split
        for sample, split in zip(samples, splits, strict=True)
        if dataset.get_split(sample.image_id) != split
    }
    # An unlabeled test set is common, and must stay out of training once it is labeled.
    unconfirmed_ids = [
        sample.image_id
        for sample in all_samples
        if (sample.is_unlabeled or sample.exclusion_reason == MODEL_LABELED)
        and dataset.get_split(sample.image_id) in ("train", "val")
    ]
    if unconfirmed_ids:
        changes |= dict.fromkeys(unconfirmed_ids)
        notes.append(
            f"Unlabeled and model-labeled images ({len(unconfirmed_ids):,}) leave train and val, "
            "where other trainers would take them for ground truth."
        )
    counts = count_split_contents(zip(splits, (sample.boxes for sample in samples), strict=True), classes)
    return SplitPlan(
        changes=changes,
        counts={split: counts.get(split, SplitCounts()) for split in fractions},
        excluded_count=len(dataset.images) - len(samples),
        notes=notes,
    )


def count_split_contents(
    images: Iterable[tuple[str, Boxes]], classes: Sequence[str]
) -> dict[str, SplitCounts]:
    """Count the images and boxes by split, given the split and the boxes of each image."""
    counts: dict[str, SplitCounts] = {}
    for split, boxes in images:
        if split not in counts:
            counts[split] = SplitCounts()
        counts[split].image_count += 1
        counts[split].box_counts.update(classes[class_id] for class_id in boxes.class_ids.tolist())
    return counts
