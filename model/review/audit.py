"""Runs a detector over a dataset to find label issues, and updates the result incrementally."""

import tempfile
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from model.boxes import NO_ID, Boxes
from model.class_names import format_name_list
from model.data.dataset import Dataset
from model.errors import BoxwrightError, FileError, ProgressCallback, check_cancelled, ignore_progress
from model.evaluation.batch_prediction import load_dataset_detector, predict_labeled_images
from model.evaluation.matching import NO_MATCH
from model.evaluation.predictions import Predictions
from model.evaluation.stored_detector import StoredDetector
from model.evaluation.subset import GroundTruth
from model.inference.config import DetectorConfig, DetectorInfo
from model.review.issue_scoring import IssueCalibration, IssueCandidate
from model.review.label_comparison import LabelComparison
from model.review.label_issues import LabelIssue, LabelIssueType, get_named_box, is_issue_dismissed
from model.training.data.sample import TrainingSample
from model.worker_process import run_in_worker_process

_NO_MODEL_PREDICTIONS = Predictions("", (), {})
MIN_CROSS_VALIDATION_IMAGES = 20
"""With fewer images that contain objects, the folds' models learn too little to check anything."""
_RETRAIN_ADVICE = "Train on these labels as they are, then check again with that model."


@dataclass(frozen=True, eq=False)
class AuditResult:
    """The label issues of a dataset. Immutable, so any thread may read it."""

    predictions: Predictions
    images: frozenset[str]
    """The ids of the audited images."""
    classes: tuple[str, ...]
    calibration: IssueCalibration
    issues: Sequence[LabelIssue]
    """In descending order of probability, including the unlikely ones."""
    warning: str
    """What the model could not check, and how to fix that. Empty if there is nothing to report."""

    @classmethod
    def from_predictions(
        cls, dataset: Dataset, image_ids: Sequence[str], predictions: Predictions, progress: ProgressCallback
    ) -> Self:
        """Audit the current labels of `image_ids` against `predictions`."""
        ground_truth = GroundTruth.load(dataset, image_ids, progress)
        classes = ground_truth.classes
        labeled_image_ids, comparison = _build_comparison(ground_truth, image_ids, predictions)
        calibration = IssueCalibration.fit(comparison)
        candidates = calibration.find_candidates(comparison)
        issues = _sort_issues(_iter_issues(dataset, labeled_image_ids, classes, comparison, candidates))
        warning = _format_warning(predictions, classes, comparison)
        return cls(predictions, frozenset(image_ids), classes, calibration, issues, warning)

    def update_images(
        self, dataset: Dataset, edited_ids: Collection[str], progress: ProgressCallback = ignore_progress
    ) -> Self:
        """Audit the images `edited_ids` again, or every image if the classes have changed."""
        image_ids = sorted(self.images.intersection(edited_ids))
        ground_truth = GroundTruth.load(dataset, image_ids, progress)
        if ground_truth.classes != self.classes:
            return self.from_predictions(dataset, sorted(self.images), self.predictions, progress)
        labeled_image_ids, comparison = _build_comparison(ground_truth, image_ids, self.predictions)
        candidates = self.calibration.find_candidates(comparison)
        new_issues = _iter_issues(dataset, labeled_image_ids, self.classes, comparison, candidates)
        unaffected_issues = (issue for issue in self.issues if issue.image not in edited_ids)
        return replace(self, issues=_sort_issues([*unaffected_issues, *new_issues]))


def audit_dataset(
    dataset: Dataset,
    detector_config: DetectorConfig | None,
    on_unreadable: Callable[[FileError], object],
    progress: ProgressCallback = ignore_progress,
    *,
    cross_validate: bool = False,
) -> AuditResult:
    """Audit every labeled or background image, including those that the model was trained on.

    With `cross_validate`, or if the model lacks the classes of most labels or does not detect most, the
    predictions come from models that are fine-tuned on the other images. Without `detector_config`, only
    duplicate labels are found. `progress` counts the images predicted on.
    """

    def poll_cancellation(done: int, total: int) -> None:
        check_cancelled(progress)

    ground_truth = GroundTruth.load(dataset, dataset.images, poll_cancellation)
    image_ids = [image_id for image_id in dataset.images if ground_truth.get_boxes(image_id) is not None]
    if not image_ids:
        message = f"{dataset.root}: no image has labels of yours, so there is nothing to check."
        if dataset.get_model_labeled_count():
            message += " Model-labeled images count once you have reviewed them."
        raise BoxwrightError(message)
    if detector_config is None:
        predictions = _NO_MODEL_PREDICTIONS
    elif isinstance(detector_config.stored_detector, StoredDetector):
        predictions = detector_config.stored_detector.predictions
        # A file often covers one split, and says nothing about the labels of the others.
        splits = {dataset.get_split(image_id) for image_id in predictions.boxes}
        image_ids = [image_id for image_id in image_ids if dataset.get_split(image_id) in splits]
    else:
        samples = [
            TrainingSample(image_id, dataset.get_image_path(image_id), labels.size, labels.boxes)
            for image_id, labels in ground_truth.labels.items()
            if not labels.exclusion_reason
        ]
        with closing(load_dataset_detector(detector_config, dataset, len(image_ids), progress)) as detector:
            predictions = Predictions(detector.info.name, detector.info.classes, {}, detector.info)
            class_id_map = _build_class_id_map(predictions, ground_truth)
            can_cross_validate = _can_cross_validate(detector.info, samples, is_required=cross_validate)
            should_cross_validate = can_cross_validate and (
                cross_validate or not _has_classes_of_most_labels(class_id_map, samples)
            )
            if not should_cross_validate and any(class_id != NO_MATCH for class_id in class_id_map):
                boxes = predict_labeled_images(
                    detector, dataset, image_ids, ground_truth, on_unreadable, progress
                )
                predictions = replace(predictions, boxes=boxes)
                image_ids = list(boxes)
                if can_cross_validate:
                    _, comparison = _build_comparison(ground_truth, image_ids, predictions)
                    should_cross_validate = not comparison.is_model_reliable
                    # Unreadable images have been reported.
                    samples = [sample for sample in samples if sample.image_id in boxes]
        if should_cross_validate:
            boxes = _cross_validate(detector_config, ground_truth.classes, samples, on_unreadable, progress)
            predictions = Predictions(f"{predictions.name} (cross-validated)", ground_truth.classes, boxes)
            image_ids = sorted(boxes)
    return AuditResult.from_predictions(dataset, image_ids, predictions, poll_cancellation)


def _cross_validate(
    config: DetectorConfig,
    classes: tuple[str, ...],
    samples: Sequence[TrainingSample],
    on_unreadable: Callable[[FileError], object],
    progress: ProgressCallback,
) -> dict[str, Boxes]:
    """Return out-of-fold predictions, from a worker process that keeps torch out of this one."""
    # Cancelling kills the worker, so this process owns the directory.
    with tempfile.TemporaryDirectory(prefix="boxwright-") as directory:
        request = (config, classes, samples, Path(directory))
        result: tuple[dict[str, Boxes], list[FileError]] = run_in_worker_process(
            "model.review.cross_validation", request, progress
        )
    boxes_by_image, read_errors = result
    for error in read_errors:
        on_unreadable(error)
    return boxes_by_image


def _can_cross_validate(info: DetectorInfo, samples: Sequence[TrainingSample], *, is_required: bool) -> bool:
    """Return whether the model can be fine-tuned on `samples`. If not and `is_required`, raise an error."""
    positive_count = sum(sample.has_ground_truth for sample in samples)
    if is_required and not info.capabilities.can_train:
        raise BoxwrightError(f"{info.name} cannot be trained, so it cannot be cross-validated")
    if is_required and positive_count < MIN_CROSS_VALIDATION_IMAGES:
        raise BoxwrightError(
            f"cross-validation needs {MIN_CROSS_VALIDATION_IMAGES} images with objects, got {positive_count}"
        )
    return info.capabilities.can_train and positive_count >= MIN_CROSS_VALIDATION_IMAGES


def _has_classes_of_most_labels(class_id_map: Sequence[int], samples: Sequence[TrainingSample]) -> bool:
    is_known = np.isin(np.concatenate([sample.boxes.class_ids for sample in samples]), class_id_map)
    return 2 * int(is_known.sum()) > len(is_known)


def _build_class_id_map(predictions: Predictions, ground_truth: GroundTruth) -> list[int]:
    return predictions.build_class_id_map(ground_truth.classes, {}, ground_truth.translate_class_names)


def _build_comparison(
    ground_truth: GroundTruth, image_ids: Sequence[str], predictions: Predictions
) -> tuple[list[str], LabelComparison]:
    """Return the `image_ids` that are still labeled, and a comparison whose image indices refer to them."""
    labeled_ids = [image_id for image_id in image_ids if ground_truth.get_boxes(image_id) is not None]
    image_labels = [ground_truth.labels[image_id] for image_id in labeled_ids]
    image_sizes = np.array([labels.size for labels in image_labels], float).reshape(-1, 2)
    class_id_map = _build_class_id_map(predictions, ground_truth)
    # A model that matched no class was never run, so it cannot check a class that was later renamed to match.
    is_known_class = np.isin(np.arange(len(ground_truth.classes)), class_id_map) & bool(predictions.boxes)
    return labeled_ids, LabelComparison.from_images(
        labels=[labels.boxes for labels in image_labels],
        predictions=predictions.remap_classes(labeled_ids, class_id_map),
        image_sizes=image_sizes,
        is_known_class=is_known_class,
    )


def _iter_issues(
    dataset: Dataset,
    image_ids: Sequence[str],
    classes: tuple[str, ...],
    comparison: LabelComparison,
    candidates: list[IssueCandidate],
) -> Iterator[LabelIssue]:
    """Convert `candidates` to issues, omitting those that the user has dismissed."""
    labels = comparison.labels
    predictions = comparison.predictions
    for issue_type, probability, label_index, related_index in candidates:
        if issue_type is LabelIssueType.MISSING_LABEL:
            image_id = image_ids[predictions.image_indices[related_index]]
            suggestion = get_named_box(predictions.boxes, related_index, classes)
            issue = LabelIssue(
                image_id, issue_type, probability, label=None, label_id=NO_ID, suggestion=suggestion
            )
        else:
            image_id = image_ids[labels.image_indices[label_index]]
            label = get_named_box(labels.boxes, label_index, classes)
            label_id = int(labels.boxes.ids[label_index])
            issue = LabelIssue(image_id, issue_type, probability, label, label_id, suggestion=None)
            if issue_type is LabelIssueType.DUPLICATE:
                issue = replace(issue, duplicate_of=get_named_box(labels.boxes, related_index, classes))
            elif issue_type is not LabelIssueType.EXTRA_LABEL:
                suggestion = get_named_box(predictions.boxes, related_index, classes)
                if issue_type is LabelIssueType.WRONG_CLASS:
                    # Only the class is in question, so the label keeps its coordinates.
                    suggestion = suggestion._replace(xyxy=label.xyxy)
                issue = replace(issue, suggestion=suggestion)
        if not is_issue_dismissed(dataset, issue):
            yield issue


def _sort_issues(issues: Iterable[LabelIssue]) -> list[LabelIssue]:
    return sorted(issues, key=lambda issue: (-issue.probability, issue.image))


def _format_warning(predictions: Predictions, classes: tuple[str, ...], comparison: LabelComparison) -> str:
    if predictions is _NO_MODEL_PREDICTIONS:
        return "With no model, only duplicates can be found. Choose a model that knows these classes."
    if not comparison.is_known_class.any():
        return (
            f"{predictions.name} knows none of these classes ({format_name_list(classes)}), so only "
            f"duplicates were looked for. {_RETRAIN_ADVICE}"
        )
    label_counts = Counter(comparison.labels.boxes.class_ids.tolist())
    unknown_names = [
        classes[class_id]
        for class_id, _ in label_counts.most_common()
        if not comparison.is_known_class[class_id]
    ]
    if unknown_names:
        return (
            f"{predictions.name} does not know {format_name_list(unknown_names)}; those labels were checked "
            f"only for duplicates. {_RETRAIN_ADVICE}"
        )
    if not comparison.is_model_reliable:
        return (
            f"{predictions.name} detects only {comparison.recall:.0%} of these labels, so it misses many "
            f"issues. {_RETRAIN_ADVICE}"
        )
    return ""
