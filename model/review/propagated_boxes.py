"""Combines boxes propagated from an earlier frame with a detector's predictions."""

import re

import numpy as np

from model.boxes import Boxes, box_iou
from model.iou_thresholds import SAME_BOX_IOU, SAME_OBJECT_IOU

_DIGITS_PATTERN = re.compile("[0-9]+")
# Below this tracking score the object's appearance has changed, and the tracker localizes it poorly.
_MIN_RELIABLE_TRACKING_SCORE = 0.8


def is_same_sequence(first_image_id: str, second_image_id: str) -> bool:
    """Return whether two image ids differ, but only in their digits."""
    if first_image_id == second_image_id:
        return False
    return _DIGITS_PATTERN.sub("", first_image_id) == _DIGITS_PATTERN.sub("", second_image_id)


def merge_propagated_boxes(propagated: Boxes, predictions: Boxes) -> Boxes:
    """Return the `propagated` boxes, followed by the `predictions` of other objects.

    An object in both keeps its propagated class, and takes the predicted coordinates only if its tracking
    score is low.
    """
    if not len(propagated) or not len(predictions):
        return Boxes.concatenate([propagated, predictions])
    iou = box_iou(propagated.xyxy, predictions.xyxy)
    best_prediction = iou.argmax(axis=1)
    # Mutual best matches only, so that a prediction pairs with at most one propagated box.
    is_mutual = iou.argmax(axis=0)[best_prediction] == np.arange(len(propagated))
    is_paired = is_mutual & (iou.max(axis=1) >= SAME_OBJECT_IOU)

    use_prediction = is_paired & (propagated.scores < _MIN_RELIABLE_TRACKING_SCORE)
    xyxy = propagated.xyxy.copy()
    xyxy[use_prediction] = predictions.xyxy[best_prediction[use_prediction]]

    is_same_class = propagated.class_ids[:, None] == predictions.class_ids
    is_duplicate = (is_same_class & (iou >= SAME_OBJECT_IOU)).any(axis=0)
    paired_xyxy = predictions.xyxy[best_prediction[is_paired]]
    is_duplicate |= (box_iou(paired_xyxy, predictions.xyxy) >= SAME_BOX_IOU).any(axis=0)
    return Boxes.concatenate([propagated.replace(xyxy=xyxy), predictions[~is_duplicate]])
