"""Corrupts copies of a dataset's labels, to show the audit what each type of error looks like there."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from model.boxes import FloatArray, elementwise_iou
from model.evaluation.matching import BatchedBoxes, find_overlapping_pairs
from model.iou_thresholds import SAME_BOX_IOU, SAME_OBJECT_IOU
from model.review.label_comparison import LabelComparison
from model.review.label_issues import LabelIssueType

_CORRUPTED_FRACTION = 0.3
"""Low enough that most corrupted labels have intact neighbors."""
_MAX_LOCALIZATION_SHIFT = 0.5
_MAX_DUPLICATE_SHIFT = 0.15
"""Each edge moves by up to this fraction of the box's side."""


@dataclass(frozen=True, eq=False)
class SimulatedErrors:
    """Corrupted labels beside the unchanged predictions."""

    comparison: LabelComparison
    error_types: NDArray[np.str_]
    """(labels,) each label's `LabelIssueType`, or an empty string if it is intact."""
    deleted_labels: BatchedBoxes


def simulate_errors(comparison: LabelComparison, rng: np.random.Generator) -> SimulatedErrors:
    """Give a random fraction of the labels an error of a uniformly random type."""
    labels = comparison.labels
    is_corrupted = (rng.random(len(labels)) < _CORRUPTED_FRACTION) & (labels.boxes.flags == 0)
    drawn_types = np.where(is_corrupted, rng.choice(np.array(LabelIssueType), len(labels)), "")
    sizes = comparison.image_sizes[labels.image_indices]
    used_class_ids = np.unique(labels.boxes.class_ids)
    other_class_ids = labels.boxes.class_ids
    if len(used_class_ids) > 1:
        offsets = rng.integers(1, len(used_class_ids), len(labels))
        other_class_ids = used_class_ids.take(
            used_class_ids.searchsorted(other_class_ids) + offsets, mode="wrap"
        )

    def replace_columns(**columns: NDArray[np.generic]) -> BatchedBoxes:
        return replace(labels, boxes=labels.boxes.replace(**columns))

    xyxy = labels.boxes.xyxy
    shifted = replace_columns(xyxy=_shift_edges(xyxy, _MAX_LOCALIZATION_SHIFT, sizes, rng))
    box_sizes = xyxy[:, 2:] - xyxy[:, :2]
    top_left = rng.random(box_sizes.shape) * (sizes - box_sizes)
    moved = replace_columns(xyxy=np.hstack([top_left, top_left + box_sizes]))
    moved_pairs = find_overlapping_pairs(labels, moved)
    # Two annotators who label one object may disagree about its class.
    duplicates = replace_columns(
        xyxy=_shift_edges(xyxy, _MAX_DUPLICATE_SHIFT, sizes, rng),
        class_ids=np.where(
            rng.random(len(labels)) < _CORRUPTED_FRACTION, other_class_ids, labels.boxes.class_ids
        ),
    )
    variants = {
        LabelIssueType.WRONG_CLASS: (replace_columns(class_ids=other_class_ids), len(used_class_ids) > 1),
        LabelIssueType.LOCALIZATION_ERROR: (
            shifted,
            elementwise_iou(shifted.boxes.xyxy, xyxy) < SAME_BOX_IOU,
        ),
        LabelIssueType.EXTRA_LABEL: (moved, ~np.isin(np.arange(len(labels)), moved_pairs.prediction_indices)),
        LabelIssueType.DUPLICATE: (
            duplicates,
            elementwise_iou(duplicates.boxes.xyxy, xyxy) >= SAME_OBJECT_IOU,
        ),
    }
    masks = {name: (drawn_types == name) & is_valid for name, (_, is_valid) in variants.items()}
    is_deleted = drawn_types == LabelIssueType.MISSING_LABEL
    is_replaced = masks[LabelIssueType.WRONG_CLASS] | masks[LabelIssueType.LOCALIZATION_ERROR]
    parts = {"": labels[~is_deleted & ~is_replaced]}
    parts |= {name: variant[masks[name]] for name, (variant, _) in variants.items()}
    noisy_labels = BatchedBoxes.concatenate(list(parts.values()))
    order = np.argsort(noisy_labels.image_indices, kind="stable")
    return SimulatedErrors(
        comparison=replace(comparison, labels=noisy_labels[order]),
        error_types=np.repeat(list(parts), list(map(len, parts.values())))[order],
        deleted_labels=labels[is_deleted],
    )


def _shift_edges(
    xyxy: FloatArray, max_fraction: float, image_sizes: FloatArray, rng: np.random.Generator
) -> FloatArray:
    """Move each edge of the (N, 4) boxes by a random fraction of their side, within their (N, 2) images."""
    shifts = rng.uniform(-max_fraction, max_fraction, xyxy.shape) * np.tile(xyxy[:, 2:] - xyxy[:, :2], 2)
    return np.clip(xyxy + shifts, 0, np.tile(image_sizes, 2))
