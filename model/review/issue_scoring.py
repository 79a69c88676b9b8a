"""Estimates the probability that each label is wrong, from its disagreement with a model's predictions.

How much a disagreement means depends on the model and the dataset. So errors are simulated in copies of the
labels, and classifiers learn to distinguish them from the real labels, given the same predictions.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from model.boxes import FloatArray
from model.evaluation.matching import COCO_MAX_DETECTIONS, NO_MATCH, IndexArray, find_overlapping_pairs
from model.iou_thresholds import SAME_OBJECT_IOU
from model.review.error_classifier import ErrorClassifier
from model.review.error_simulation import simulate_errors
from model.review.issue_features import (
    compute_class_log_scores,
    compute_duplicate_evidence,
    compute_label_evidence,
    compute_missing_label_evidence,
)
from model.review.label_comparison import LabelComparison
from model.review.label_issues import LIKELY_ISSUE_PROBABILITY, LabelIssueType

_MIN_ISSUE_PROBABILITY = 0.01
_PRIOR_ERROR_RATE = 0.005
_MIN_PRIOR_ERROR_COUNT = 10
"""The expected number of errors of each type before the data is seen: per label, and at least."""
_CALIBRATION_LABEL_COUNT = 5000
"""The classifiers are fitted to at most this many real labels, and errors are simulated in this many."""

_LABEL_ERROR_TYPES = (
    LabelIssueType.WRONG_CLASS,
    LabelIssueType.LOCALIZATION_ERROR,
    LabelIssueType.EXTRA_LABEL,
)


class IssueCandidate(NamedTuple):
    """A possible issue, as indices into a `LabelComparison`."""

    issue_type: LabelIssueType
    probability: float
    label_index: int
    """`NO_MATCH` for a missing label."""
    related_index: int
    """The prediction that corrects the label, or the label that it duplicates; `NO_MATCH` if it is extra."""


@dataclass(frozen=True, eq=False)
class IssueCalibration:
    """The classifiers for one model on one dataset. A few label edits do not invalidate them."""

    class_log_scores: FloatArray
    label_classifiers: tuple[ErrorClassifier, ...]
    """One for each of `_LABEL_ERROR_TYPES`."""
    missing_label_classifier: ErrorClassifier
    duplicate_classifier: ErrorClassifier

    @classmethod
    def fit(cls, comparison: LabelComparison) -> Self:
        rng = np.random.default_rng(0)
        class_log_scores = compute_class_log_scores(comparison)
        image_count = len(comparison.image_sizes)
        # Background images and low-scoring predictions also take time and memory.
        cost = max(len(comparison.labels), len(comparison.predictions) // COCO_MAX_DETECTIONS, image_count, 1)
        sample_size = _CALIBRATION_LABEL_COUNT * image_count // cost
        image_indices = np.resize(rng.permutation(image_count), max(sample_size, min(image_count, 1)))
        real = comparison.select_images(image_indices[:image_count])
        errors = simulate_errors(comparison.select_images(image_indices), rng)
        simulated = errors.comparison

        expected_count = max(_PRIOR_ERROR_RATE * len(real.labels), _MIN_PRIOR_ERROR_COUNT)
        real_features = compute_label_evidence(real, class_log_scores).features[real.is_auditable]
        label_features = compute_label_evidence(simulated, class_log_scores).features
        missing = compute_missing_label_evidence(simulated)
        pairs = find_overlapping_pairs(
            errors.deleted_labels, simulated.predictions[missing.prediction_indices]
        )
        deleted_rows = np.unique(pairs.prediction_indices[pairs.iou >= SAME_OBJECT_IOU])
        deleted_rows = deleted_rows[missing.is_unlabeled[deleted_rows]]
        duplicates = compute_duplicate_evidence(simulated)
        is_copy = errors.error_types == LabelIssueType.DUPLICATE
        has_copy = (duplicates.original_indices != NO_MATCH) & (
            is_copy | is_copy[duplicates.original_indices]
        )
        return cls(
            class_log_scores=class_log_scores,
            label_classifiers=tuple(
                ErrorClassifier.fit(
                    real_features,
                    label_features[(errors.error_types == error_type) & simulated.is_auditable],
                    expected_error_count=expected_count,
                    # A weak model's misses and confusions look exactly like these errors, in any number.
                    can_exceed_expectation=False,
                )
                for error_type in _LABEL_ERROR_TYPES
            ),
            missing_label_classifier=ErrorClassifier.fit(
                compute_missing_label_evidence(real).features,
                missing.features[deleted_rows],
                expected_error_count=expected_count,
                # A weak model's false positives score like its true positives, so all would seem unlabeled.
                can_exceed_expectation=comparison.is_model_reliable,
            ),
            duplicate_classifier=ErrorClassifier.fit(
                compute_duplicate_evidence(real).features,
                duplicates.features[has_copy],
                expected_error_count=expected_count,
            ),
        )

    def find_candidates(self, comparison: LabelComparison) -> list[IssueCandidate]:
        """Return at most one candidate per label or predicted object, since one fix resolves them all."""
        duplicates = self._find_duplicates(comparison)
        # The weaker of two copies has no prediction of its own, so it also resembles an extra label.
        duplicate_indices = {
            candidate.label_index
            for candidate in duplicates
            if candidate.probability >= LIKELY_ISSUE_PROBABILITY
        }
        others = [*self._find_label_errors(comparison), *self._find_missing_labels(comparison)]
        candidates = duplicates + [other for other in others if other.label_index not in duplicate_indices]
        selected = []
        used_labels = set[int]()
        used_predictions = set[int]()
        for candidate in sorted(candidates, key=lambda candidate: -candidate.probability):
            is_duplicate = candidate.issue_type is LabelIssueType.DUPLICATE
            prediction_index = NO_MATCH if is_duplicate else candidate.related_index
            is_explained = candidate.label_index == NO_MATCH and prediction_index in used_predictions
            if candidate.label_index not in used_labels and not is_explained:
                selected.append(candidate)
                used_labels |= {candidate.label_index} - {NO_MATCH}
                used_predictions.add(prediction_index)
        return selected

    def _find_label_errors(self, comparison: LabelComparison) -> list[IssueCandidate]:
        """Give each label its highest probability of error, and the most likely type that has a fix."""
        evidence = compute_label_evidence(comparison, self.class_log_scores)
        type_probabilities = np.column_stack(
            [classifier.predict_probabilities(evidence.features) for classifier in self.label_classifiers]
        )
        probabilities = type_probabilities.max(axis=1)
        label_indices = np.arange(len(type_probabilities))
        fixes = np.column_stack(
            [
                evidence.other_class_predictions,
                evidence.other_box_predictions,
                np.full_like(label_indices, NO_MATCH),
            ]
        )
        has_fix = (fixes != NO_MATCH) | (np.array(_LABEL_ERROR_TYPES) == LabelIssueType.EXTRA_LABEL)
        type_indices = np.where(has_fix, type_probabilities, -np.inf).argmax(axis=1)
        return [
            candidate
            for type_index, error_type in enumerate(_LABEL_ERROR_TYPES)
            for candidate in _create_candidates(
                error_type,
                probabilities * (comparison.is_auditable & (type_indices == type_index)),
                label_indices,
                fixes[:, type_index],
            )
        ]

    def _find_missing_labels(self, comparison: LabelComparison) -> list[IssueCandidate]:
        features, prediction_indices, is_unlabeled = compute_missing_label_evidence(comparison)
        probabilities = self.missing_label_classifier.predict_probabilities(features) * is_unlabeled
        no_labels = np.full(len(features), NO_MATCH)
        return _create_candidates(LabelIssueType.MISSING_LABEL, probabilities, no_labels, prediction_indices)

    def _find_duplicates(self, comparison: LabelComparison) -> list[IssueCandidate]:
        features, original_indices = compute_duplicate_evidence(comparison)
        probabilities = self.duplicate_classifier.predict_probabilities(features)
        probabilities[original_indices == NO_MATCH] = 0
        return _create_candidates(
            LabelIssueType.DUPLICATE, probabilities, np.arange(len(features)), original_indices
        )


def _create_candidates(
    issue_type: LabelIssueType,
    probabilities: FloatArray,
    label_indices: IndexArray,
    related_indices: IndexArray,
) -> list[IssueCandidate]:
    """Return a candidate for each row of the three (N,) arrays that reaches `_MIN_ISSUE_PROBABILITY`."""
    keep_mask = probabilities >= _MIN_ISSUE_PROBABILITY
    columns = (column[keep_mask].tolist() for column in (probabilities, label_indices, related_indices))
    return [IssueCandidate(issue_type, *row) for row in zip(*columns, strict=True)]
