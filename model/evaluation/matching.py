"""Match predictions to labels, vectorized over all images and all matching rules.

A rule index refers to `RULE_IOU_THRESHOLDS`: COCO's greedy matching at each of its ten IoU thresholds,
followed by Pascal VOC's matching at 0.5.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from model.boxes import Boxes, FloatArray, box_area, elementwise_intersection_area, elementwise_iou
from model.sequences import rank_within_groups

IndexArray = NDArray[np.integer[Any]]

COCO_IOU_THRESHOLDS = np.linspace(0.5, 0.95, 10)
VOC_RULE_INDEX = len(COCO_IOU_THRESHOLDS)
RULE_IOU_THRESHOLDS = np.append(COCO_IOU_THRESHOLDS, 0.5)
COCO_MAX_DETECTIONS = 100
"""COCO scores this many predictions per image and class, and ignores the rest."""
MIN_LOCALIZATION_IOU = 0.1
"""Below this IoU, a prediction is unrelated to a label, rather than a localization error."""
NO_MATCH = -1

_PAIR_BATCH_SIZE = 50_000
_MIN_DETECTIONS_PER_LABEL = 2
"""Leaves room for one false positive per label before true positives fall over the limit."""


class MatchType(IntEnum):
    """The outcome for one box. `FALSE_NEGATIVE` applies to labels, and the others to predictions.

    Every value from `WRONG_CLASS` to `FALSE_POSITIVE` counts as a false positive in precision.
    `FALSE_POSITIVE` itself is for predictions that none of the more specific errors explains.
    """

    TRUE_POSITIVE = 0
    IGNORED = 1
    WRONG_CLASS = 2
    LOCALIZATION_ERROR = 3
    DUPLICATE = 4
    FALSE_POSITIVE = 5
    FALSE_NEGATIVE = 6

    @property
    def title(self) -> str:
        """The name shown to users."""
        return self.name.replace("_", " ").capitalize()

    @property
    def json_key(self) -> str:
        """The key in the output of `boxwright evaluate --json`."""
        return _JSON_KEYS.get(self, self.name.lower())


_JSON_KEYS = {
    MatchType.LOCALIZATION_ERROR: "loose_box",
    MatchType.FALSE_POSITIVE: "background",
    MatchType.FALSE_NEGATIVE: "missed",
}


@dataclass(frozen=True, eq=False)
class BatchedBoxes:
    """The concatenated boxes of many images, with each box's image index."""

    boxes: Boxes
    image_indices: IndexArray

    @classmethod
    def from_images(cls, boxes_per_image: Sequence[Boxes]) -> Self:
        box_counts = np.array([len(boxes) for boxes in boxes_per_image], np.int64)
        return cls(Boxes.concatenate(boxes_per_image), np.repeat(np.arange(len(boxes_per_image)), box_counts))

    @classmethod
    def concatenate(cls, batches: Sequence[Self]) -> Self:
        """Concatenate `batches`, leaving their image indices unchanged."""
        boxes = Boxes.concatenate(batch.boxes for batch in batches)
        return cls(boxes, np.concatenate([batch.image_indices for batch in batches]))

    def __len__(self) -> int:
        return len(self.image_indices)

    def __getitem__(self, selector: slice | NDArray[Any]) -> Self:
        return type(self)(self.boxes[selector], self.image_indices[selector])


@dataclass(frozen=True, eq=False)
class Matches:
    """The result of matching. It is greedy by score, so the result holds at any score threshold."""

    match_types: NDArray[np.int8]
    """`MatchType` values, with shape (rules, predictions)."""
    matched_prediction: NDArray[np.int32]
    """Shape (rules, labels): the index of each label's true positive, or `NO_MATCH`."""
    confused_prediction: NDArray[np.int32]
    """Shape (rules, labels): the index of each label's highest-scoring wrong-class match, or `NO_MATCH`."""


class BoxPairs(NamedTuple):
    """Pairs of a prediction and a label, with their IoU."""

    prediction_indices: IndexArray
    label_indices: IndexArray
    iou: FloatArray

    def select(self, selector: NDArray[Any] | slice) -> BoxPairs:
        return BoxPairs(self.prediction_indices[selector], self.label_indices[selector], self.iou[selector])

    def select_best_per_prediction(self) -> BoxPairs:
        """Return each prediction's pair of highest IoU, or the first of a tie.

        The pairs must be sorted by prediction index.
        """
        starts = _find_run_starts(self.prediction_indices)
        max_iou = np.repeat(np.maximum.reduceat(self.iou, starts), np.diff(starts, append=len(self.iou)))
        best_pairs = self.select(self.iou == max_iou)
        return best_pairs.select(_find_run_starts(best_pairs.prediction_indices))


def compute_max_detections(labels: BatchedBoxes) -> int:
    """Return how many predictions to score per image and class: a multiple of `COCO_MAX_DETECTIONS`.

    COCO's own limit would turn most labels of a dense image into false negatives.
    """
    class_ids = labels.boxes.class_ids
    group_ids = labels.image_indices * (class_ids.max(initial=0) + 1) + class_ids
    max_label_count = int(np.unique_counts(group_ids[labels.boxes.flags == 0]).counts.max(initial=1))
    return COCO_MAX_DETECTIONS * math.ceil(_MIN_DETECTIONS_PER_LABEL * max_label_count / COCO_MAX_DETECTIONS)


def match_predictions(labels: BatchedBoxes, predictions: BatchedBoxes, max_detections: int) -> Matches:
    """Match under every rule. COCO's rules ignore all but `max_detections` predictions per image and class.

    `labels` must be sorted by image index, and `predictions` by class and then by descending score.
    Crowd regions and difficult objects are both ignore regions: they are never false negatives, and the
    predictions that match them are ignored.
    """
    ignore_mask = labels.boxes.flags != 0
    pairs = find_overlapping_pairs(labels, predictions)
    predicted_class_ids = predictions.boxes.class_ids
    is_same_class = (
        predicted_class_ids[pairs.prediction_indices] == labels.boxes.class_ids[pairs.label_indices]
    )
    same_class_pairs = pairs.select(is_same_class)
    other_class_pairs = pairs.select(~is_same_class & ~ignore_mask[pairs.label_indices])
    object_pairs = same_class_pairs.select(~ignore_mask[same_class_pairs.label_indices])
    crowd_pairs = same_class_pairs.select(ignore_mask[same_class_pairs.label_indices])

    matched_prediction = np.empty((len(RULE_IOU_THRESHOLDS), len(labels)), np.int32)
    group_ids = (
        predicted_class_ids * (predictions.image_indices.max(initial=0) + 1) + predictions.image_indices
    )
    is_over_limit = rank_within_groups(group_ids) >= max_detections
    coco_pairs = object_pairs.select(~is_over_limit[object_pairs.prediction_indices])
    matched_prediction[:VOC_RULE_INDEX] = _match_coco(coco_pairs, group_ids, len(labels))
    # VOC considers only each prediction's best label, even if that label is already matched.
    voc_pairs = same_class_pairs.select_best_per_prediction()
    voc_pairs = voc_pairs.select(voc_pairs.iou >= RULE_IOU_THRESHOLDS[VOC_RULE_INDEX])
    is_voc_ignored = ignore_mask[voc_pairs.label_indices]
    matched_prediction[VOC_RULE_INDEX] = _select_top_scoring(
        voc_pairs.select(~is_voc_ignored), predictions, len(labels)
    )

    # COCO matches crowd regions by intersection over the prediction's area (IoA).
    xyxy = predictions.boxes.xyxy[crowd_pairs.prediction_indices]
    crowd_xyxy = labels.boxes.xyxy[crowd_pairs.label_indices]
    crowd_ioa = elementwise_intersection_area(xyxy, crowd_xyxy) / box_area(xyxy)
    best_same = object_pairs.select_best_per_prediction()
    best_other = other_class_pairs.select_best_per_prediction()
    match_types = np.full((len(RULE_IOU_THRESHOLDS), len(predictions)), MatchType.FALSE_POSITIVE, np.int8)
    confused_prediction = np.empty_like(matched_prediction)
    for rule_index, (types, threshold) in enumerate(zip(match_types, RULE_IOU_THRESHOLDS, strict=True)):
        # Each assignment takes precedence over the previous ones.
        types[best_same.prediction_indices[best_same.iou >= MIN_LOCALIZATION_IOU]] = (
            MatchType.LOCALIZATION_ERROR
        )
        types[best_other.prediction_indices[best_other.iou >= threshold]] = MatchType.WRONG_CLASS
        types[best_same.prediction_indices[best_same.iou >= threshold]] = MatchType.DUPLICATE
        if rule_index == VOC_RULE_INDEX:
            types[voc_pairs.prediction_indices[is_voc_ignored]] = MatchType.IGNORED
        else:
            types[crowd_pairs.prediction_indices[crowd_ioa >= threshold]] = MatchType.IGNORED
            types[is_over_limit] = MatchType.IGNORED
        matched_indices = matched_prediction[rule_index]
        types[matched_indices[matched_indices != NO_MATCH]] = MatchType.TRUE_POSITIVE
        confused_pairs = best_other.select(types[best_other.prediction_indices] == MatchType.WRONG_CLASS)
        confused_prediction[rule_index] = _select_top_scoring(confused_pairs, predictions, len(labels))
    return Matches(match_types, matched_prediction, confused_prediction)


def find_overlapping_pairs(labels: BatchedBoxes, predictions: BatchedBoxes) -> BoxPairs:
    """Return the same-image pairs with an IoU of at least `MIN_LOCALIZATION_IOU`, sorted by prediction.

    Any overlap with an ignore region counts, since a small prediction inside a crowd has a tiny IoU with it.
    """
    no_indices = np.empty(0, np.int64)
    batches = [BoxPairs(no_indices, no_indices, np.empty(0))]
    for prediction_indices, label_indices in _iter_same_image_pairs(labels, predictions):
        iou = elementwise_iou(
            predictions.boxes.xyxy.take(prediction_indices, 0), labels.boxes.xyxy.take(label_indices, 0)
        )
        keep_mask = (iou >= MIN_LOCALIZATION_IOU) | ((iou > 0) & (labels.boxes.flags[label_indices] != 0))
        batches.append(BoxPairs(prediction_indices, label_indices, iou).select(keep_mask))
    return BoxPairs(*map(np.concatenate, zip(*batches, strict=True)))


def _iter_same_image_pairs(
    labels: BatchedBoxes, predictions: BatchedBoxes
) -> Iterator[tuple[IndexArray, IndexArray]]:
    """Yield prediction and label indices in batches, which bound memory use and fit the CPU cache."""
    labels_per_image = np.bincount(
        labels.image_indices, minlength=predictions.image_indices.max(initial=0) + 1
    )
    first_label_indices = (labels_per_image.cumsum() - labels_per_image)[predictions.image_indices]
    pair_counts = labels_per_image[predictions.image_indices]
    batch_starts = _find_run_starts(pair_counts.cumsum() // _PAIR_BATCH_SIZE)
    for prediction_indices in np.split(np.arange(len(predictions)), batch_starts[1:]):
        repeats = pair_counts[prediction_indices]
        offsets = np.repeat(first_label_indices[prediction_indices] - (repeats.cumsum() - repeats), repeats)
        yield np.repeat(prediction_indices, repeats), offsets + np.arange(len(offsets))


def _match_coco(pairs: BoxPairs, group_ids: IndexArray, label_count: int) -> NDArray[np.int32]:
    """Return each label's matched prediction at each COCO threshold, with shape (thresholds, labels).

    In score order, each prediction takes its unmatched label of highest IoU, or the last of a tie.
    Predictions compete only within a group, which is one image and class, so each iteration handles one
    rank of every group.
    """
    pairs = pairs.select(pairs.iou >= COCO_IOU_THRESHOLDS[0])
    unique_predictions, inverse = np.unique(pairs.prediction_indices, return_inverse=True)
    ranks = rank_within_groups(group_ids[unique_predictions])[inverse]
    order = np.lexsort((pairs.iou, pairs.prediction_indices, ranks))
    matched_prediction = np.full((len(COCO_IOU_THRESHOLDS), label_count), NO_MATCH, np.int32)
    for pair_indices in np.split(order, _find_run_starts(ranks[order])[1:]):
        rank_pairs = pairs.select(pair_indices)
        is_unmatched = matched_prediction[:, rank_pairs.label_indices] == NO_MATCH
        is_available = (rank_pairs.iou >= COCO_IOU_THRESHOLDS[:, None]) & is_unmatched
        # A prediction's pairs are sorted by ascending IoU, so its best has the highest index.
        candidates = np.where(is_available, np.arange(len(pair_indices)), NO_MATCH)
        best = np.maximum.reduceat(candidates, _find_run_starts(rank_pairs.prediction_indices), axis=1)
        rule_indices, _ = np.nonzero(best != NO_MATCH)
        selected = best[best != NO_MATCH]
        matched_prediction[rule_indices, rank_pairs.label_indices[selected]] = rank_pairs.prediction_indices[
            selected
        ]
    return matched_prediction


def _select_top_scoring(pairs: BoxPairs, predictions: BatchedBoxes, label_count: int) -> NDArray[np.int32]:
    """Return, for each label, the index of the highest-scoring prediction paired with it, or `NO_MATCH`."""
    scores = predictions.boxes.scores[pairs.prediction_indices]
    sorted_pairs = pairs.select(np.lexsort((-scores, pairs.label_indices)))
    best_pairs = sorted_pairs.select(_find_run_starts(sorted_pairs.label_indices))
    prediction_indices = np.full(label_count, NO_MATCH, np.int32)
    prediction_indices[best_pairs.label_indices] = best_pairs.prediction_indices
    return prediction_indices


def _find_run_starts(values: IndexArray) -> IndexArray:
    """Return the first index of each run of equal `values`, which must be non-negative."""
    return np.flatnonzero(np.diff(values, prepend=-1))
