"""Select the images to evaluate, load their ground truth, and count the excluded images by reason."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from model.boxes import Boxes
from model.data.dataset import Dataset
from model.data.types import ImageLabels, LabelState, to_ui_spelling
from model.errors import BoxwrightError, FileError, ProgressCallback, check_cancelled, ignore_progress
from model.evaluation.coco.ids import sort_images_by_coco_id
from model.files import compute_file_sha256

ALL_SPLITS = "all"
TRAIN_SPLIT = "train"
_DEFAULT_SPLITS = ("val", "test", ALL_SPLITS)

# Exclusion reasons, which are also JSON keys.
_TRAINED_ON = "trained on"
_UNREADABLE = LabelState.UNREADABLE.value

type ClassNameTranslator = Callable[[Sequence[str]], list[str | None]]
"""Maps a model's class names to their current names; see `Dataset.translate_class_names`."""


@dataclass(frozen=True)
class EvaluationSubset:
    """The images of one split that are eligible for evaluation."""

    split: str
    image_ids: tuple[str, ...]
    excluded_counts: Counter[str]
    """The number of the split's images that are excluded, by reason."""
    excluded_digests: frozenset[str]
    """The SHA-256 digests of the training images that must be excluded."""
    includes_training_images: bool = False

    @cached_property
    def index_by_image_id(self) -> dict[str, int]:
        return {image_id: index for index, image_id in enumerate(self.image_ids)}

    def is_newly_eligible(self, dataset: Dataset, image_id: str) -> bool:
        """Return whether an image of the split that is not in the subset has since become eligible."""
        if image_id in self.index_by_image_id or self.split not in (ALL_SPLITS, dataset.get_split(image_id)):
            return False
        ground_truth = GroundTruth.load(dataset, [image_id], ignore_progress)
        return not _find_exclusion_reason(dataset, image_id, ground_truth, self.excluded_digests)

    def exclude_unreadable(self, unreadable_ids: set[str]) -> Self:
        """Return the subset without `unreadable_ids`. Raise `BoxwrightError` if no image remains."""
        image_ids = tuple(image_id for image_id in self.image_ids if image_id not in unreadable_ids)
        excluded_counts = self.excluded_counts + Counter({_UNREADABLE: len(unreadable_ids)})
        return replace(self, image_ids=image_ids, excluded_counts=excluded_counts).require_images()

    def require_images(self) -> Self:
        """Return `self`, or raise a `BoxwrightError` that explains why the subset is empty."""
        if self.image_ids:
            return self
        scope = "the dataset" if self.split == ALL_SPLITS else f"the {self.split} split"
        reasons = format_exclusion_counts(self.excluded_counts) or "it has no images"
        message = f"There is nothing to score in {scope}: {reasons}."
        if _TRAINED_ON in self.excluded_counts:
            message += " Select the train split to score the images that the model trained on."
        raise BoxwrightError(message)


@dataclass(frozen=True, eq=False)
class GroundTruth:
    """A consistent copy of some images' labels and of the class list that their class ids index."""

    labels: Mapping[str, ImageLabels]
    classes: tuple[str, ...]
    translate_class_names: ClassNameTranslator

    @classmethod
    def load(cls, dataset: Dataset, image_ids: Sequence[str], progress: ProgressCallback) -> GroundTruth:
        """Load the labels of `image_ids`, omitting images whose header is unreadable."""

        def load_labels() -> GroundTruth:
            labels = {}
            for index, image_id in enumerate(image_ids):
                progress(index, len(image_ids))
                with suppress(FileError):
                    labels[image_id] = dataset.get_labels(image_id)
            return cls(labels, dataset.classes, dataset.translate_class_names)

        return dataset.retry_on_class_change(load_labels)

    def get_boxes(self, image_id: str) -> Boxes | None:
        """Return an image's boxes, or `None` if its labels are not valid ground truth."""
        labels = self.labels.get(image_id)
        return labels.boxes if labels and not labels.exclusion_reason else None


def format_exclusion_counts(counts: Counter[str]) -> str:
    return to_ui_spelling(", ".join(f"{count:,} {reason}" for reason, count in counts.most_common()))


def count_split_images(dataset: Dataset, split: str | None) -> int:
    """Return the size of `split`, or of the default split, before any image is excluded."""
    counts = Counter(map(dataset.get_split, dataset.images))
    split = split or next((name for name in _DEFAULT_SPLITS if counts[name]), ALL_SPLITS)
    return counts[split] or len(dataset.images)


def select_subset(
    dataset: Dataset, split: str | None, training_digests: frozenset[str], progress: ProgressCallback
) -> tuple[EvaluationSubset, GroundTruth]:
    """Select the labeled and background images of `split`, or of the first of val, test and all with any.

    Model-labeled images are always excluded. Images whose digest is in `training_digests` are excluded unless
    `split` is "train". In a dataset with no train split, they define that split.
    """
    selects_by_digest = split == TRAIN_SPLIT and TRAIN_SPLIT not in dataset.splits and bool(training_digests)
    if split not in (None, ALL_SPLITS, *dataset.splits) and not selects_by_digest:
        choices = ", ".join([*dataset.splits, ALL_SPLITS])
        raise FileError(dataset.root, f"the dataset has no {split} split; choose from {choices}")
    all_ids = sort_images_by_coco_id(dataset)
    excluded_digests = frozenset() if split == TRAIN_SPLIT else training_digests
    for split_name in [split] if split else _DEFAULT_SPLITS:
        if selects_by_digest:
            split_ids = list(_iter_by_digest(dataset, all_ids, training_digests, progress))
        else:
            split_ids = [
                image_id for image_id in all_ids if split_name in (ALL_SPLITS, dataset.get_split(image_id))
            ]
        ground_truth = GroundTruth.load(dataset, split_ids, progress)
        eligible_ids = []
        excluded_counts = Counter[str]()
        for index, image_id in enumerate(split_ids):
            progress(index, len(split_ids))
            if reason := _find_exclusion_reason(dataset, image_id, ground_truth, excluded_digests):
                excluded_counts[reason] += 1
            else:
                eligible_ids.append(image_id)
        if eligible_ids:
            break
    includes_training_images = False
    if split == TRAIN_SPLIT and training_digests:
        includes_training_images = any(_iter_by_digest(dataset, eligible_ids, training_digests, progress))
    subset = EvaluationSubset(
        split=split_name,
        image_ids=tuple(eligible_ids),
        excluded_counts=excluded_counts,
        excluded_digests=excluded_digests,
        includes_training_images=includes_training_images,
    )
    return subset.require_images(), ground_truth


def _iter_by_digest(
    dataset: Dataset, image_ids: Sequence[str], digests: frozenset[str], progress: ProgressCallback
) -> Iterator[str]:
    """Yield the `image_ids` whose files are readable and have one of `digests`."""
    for image_id in image_ids:
        check_cancelled(progress)
        with suppress(FileError):
            if compute_file_sha256(dataset.get_image_path(image_id)) in digests:
                yield image_id


def _find_exclusion_reason(
    dataset: Dataset, image_id: str, ground_truth: GroundTruth, excluded_digests: frozenset[str]
) -> str | None:
    if image_id not in ground_truth.labels:
        return _UNREADABLE
    if reason := ground_truth.labels[image_id].exclusion_reason:
        return reason
    if not excluded_digests:
        return None
    try:
        digest = compute_file_sha256(dataset.get_image_path(image_id))
    except FileError:
        return _UNREADABLE
    return _TRAINED_ON if digest in excluded_digests else None
