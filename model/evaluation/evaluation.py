"""One detector's metrics on one dataset, with the context and warnings needed to interpret them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from model.boxes import Boxes
from model.class_names import format_name_list, is_placeholder_class, match_class_ids
from model.evaluation.matching import COCO_IOU_THRESHOLDS, COCO_MAX_DETECTIONS, NO_MATCH
from model.evaluation.metrics import DetectionMetrics, compute_metrics
from model.evaluation.predictions import ClassMapping, Predictions
from model.evaluation.subset import ALL_SPLITS, EvaluationSubset, GroundTruth, format_exclusion_counts

_IOU_95_RULE_INDEX = len(COCO_IOU_THRESHOLDS) - 1
# Labels that were drawn independently of a model seldom reach an IoU of 0.95 with its predictions.
_MAX_EXACT_MATCH_FRACTION = 0.3
_MIN_EXACT_MATCH_COUNT = 5


@dataclass(frozen=True, eq=False)
class Evaluation:
    """A detector's predictions and metrics on an `EvaluationSubset`."""

    predictions: Predictions
    subset: EvaluationSubset
    """The image indices in `metrics` refer to `subset.image_ids`."""
    classes: tuple[str, ...]
    """The dataset's classes."""
    class_id_map: Sequence[int]
    """For each of the detector's classes, its index in `classes`, or `NO_MATCH`."""
    metrics: DetectionMetrics

    @classmethod
    def from_predictions(
        cls,
        subset: EvaluationSubset,
        ground_truth: GroundTruth,
        predictions: Predictions,
        class_mapping: ClassMapping,
    ) -> Self:
        """Map the predictions to the dataset's classes, and compute their metrics."""
        class_id_map = predictions.build_class_id_map(
            ground_truth.classes, class_mapping, ground_truth.translate_class_names
        )
        labels_per_image = [ground_truth.get_boxes(image_id) for image_id in subset.image_ids]
        metrics = compute_metrics(
            [boxes or Boxes.from_arrays() for boxes in labels_per_image],
            predictions.remap_classes(subset.image_ids, class_id_map),
            len(ground_truth.classes),
        )
        for image_index, boxes in enumerate(labels_per_image):
            if boxes is None:
                metrics = metrics.replace_labels(image_index, None)
        return cls(predictions, subset, ground_truth.classes, class_id_map, metrics)

    def replace_labels(self, image_id: str, boxes: Boxes | None) -> Self:
        """Return the evaluation after an edit of one image that did not change the class list."""
        image_index = self.subset.index_by_image_id[image_id]
        return replace(self, metrics=self.metrics.replace_labels(image_index, boxes))

    @property
    def name(self) -> str:
        return self.predictions.name

    @property
    def image_count(self) -> int:
        return len(self.subset.image_ids) - len(self.metrics.excluded_images)

    @property
    def has_common_class(self) -> bool:
        return any(class_id != NO_MATCH for class_id in self.class_id_map)

    @property
    def unpredicted_classes(self) -> list[str]:
        """The dataset's classes that have labels but to which no detector class maps. Their AP is 0."""
        mapped_ids = set(self.class_id_map)
        return [
            name
            for class_id, name in enumerate(self.classes)
            if self.metrics.label_counts[class_id] and class_id not in mapped_ids
        ]

    @property
    def unscored_classes(self) -> list[str]:
        """The detector's classes that map to no dataset class. Their predictions are discarded."""
        names = _filter_unmatched(self.predictions.classes, self.class_id_map)
        return [name for name in names if not is_placeholder_class(name)]

    @property
    def description(self) -> str:
        """The model, split, image count, input size and precision."""
        split = "all splits" if self.subset.split == ALL_SPLITS else f"{self.subset.split} split"
        noun = "image" if self.image_count == 1 else "images"
        parts = [self.name, split, f"{self.image_count:,} {noun}"]
        if info := self.predictions.info:
            parts += [info.input_description, f"{info.device} {info.precision}"]
        if self.metrics.max_detections != COCO_MAX_DETECTIONS:
            parts.append(f"max {self.metrics.max_detections:,} detections")
        return " · ".join(parts)

    @property
    def validity_warning(self) -> str:
        """Why the metrics do not estimate accuracy on new images, or an empty string if they do."""
        if not self.metrics.label_counts.any():
            return "These images contain no objects, so mAP is undefined."
        info = self.predictions.info
        if info and self.subset.includes_training_images and info.training_image_digests:
            return "Images that the model trained on are included, so the scores are inflated."
        is_exact = self.metrics.matches.matched_prediction[_IOU_95_RULE_INDEX] != NO_MATCH
        if is_exact.sum() >= _MIN_EXACT_MATCH_COUNT and is_exact.mean() > _MAX_EXACT_MATCH_FRACTION:
            return (
                f"{is_exact.mean():.0%} of the labels match the model's boxes almost exactly. "
                "If they were accepted from its predictions, the scores are inflated."
            )
        return ""

    @property
    def warnings(self) -> list[str]:
        """Messages about everything that limits how far the metrics can be trusted."""
        warnings = [self.validity_warning] if self.validity_warning else []
        if self.subset.excluded_counts:
            warnings.append(f"Images left out: {format_exclusion_counts(self.subset.excluded_counts)}.")
        if self.metrics.max_detections != COCO_MAX_DETECTIONS:
            warnings.append(
                f"The labels are dense, so up to {self.metrics.max_detections:,} predictions per image and "
                f"class are scored. The COCO summary keeps the pycocotools limit of {COCO_MAX_DETECTIONS}."
            )
        if count := sum(image_id not in self.predictions.boxes for image_id in self.subset.image_ids):
            warnings.append(
                f"The file has no boxes for {count:,} of the images, so their labels are false negatives."
            )
        if warning := self.predictions.unmatched_image_warning:
            warnings.append(warning)
        unknown_classes = _subtract_classes(self.unpredicted_classes, self.predictions.classes)
        if unknown_classes:
            warnings.append(f"Not known to the model, so scored 0: {format_name_list(unknown_classes)}.")
        if names := _subtract_classes(self.unpredicted_classes, unknown_classes):
            warnings.append(
                f"Excluded or remapped by the class mapping, so scored 0: {format_name_list(names)}."
            )
        if names := _subtract_classes(self.unscored_classes, self.classes):
            warnings.append(f"Not in the dataset, so not scored: {format_name_list(names)}.")
        return warnings


def _subtract_classes(names: Sequence[str], other_names: Sequence[str]) -> list[str]:
    """Return the `names` that match none of `other_names`."""
    return _filter_unmatched(names, match_class_ids(names, other_names))


def _filter_unmatched(names: Sequence[str], class_ids: Sequence[int]) -> list[str]:
    return [name for name, class_id in zip(names, class_ids, strict=True) if class_id == NO_MATCH]
