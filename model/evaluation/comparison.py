"""Compare two detectors that were evaluated on the same images."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from model.evaluation.error_analysis import ErrorAnalysis
from model.evaluation.evaluation import Evaluation
from model.evaluation.matching import IndexArray


@dataclass(frozen=True, eq=False)
class Disagreements:
    """The images on which two detectors differ, by descending difference, with each one's error counts."""

    image_indices: IndexArray
    first_error_counts: IndexArray
    second_error_counts: IndexArray


def find_disagreements(first: ErrorAnalysis, second: ErrorAnalysis) -> Disagreements:
    """Find the images where only one detector matches a label, or the false positive counts differ."""
    metrics = first.metrics
    label_indices = np.setxor1d(
        first.false_negative_indices, second.false_negative_indices, assume_unique=True
    )
    differences = np.bincount(metrics.labels.image_indices[label_indices], minlength=metrics.image_count)
    differences += np.abs(first.false_positives_per_image - second.false_positives_per_image)
    image_indices = np.argsort(-differences, kind="stable")[: np.count_nonzero(differences)]
    return Disagreements(
        image_indices, first.errors_per_image[image_indices], second.errors_per_image[image_indices]
    )


def get_unique_names(evaluations: Sequence[Evaluation]) -> list[str]:
    """Return the model names, numbered if they collide, as files in different directories can."""
    names = [evaluation.name for evaluation in evaluations]
    if len(set(names)) == len(names):
        return names
    return [f"{name} ({number})" for number, name in enumerate(names, 1)]
