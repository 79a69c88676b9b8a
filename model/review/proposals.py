"""Filters a model's predictions against an image's labels and dismissals before they are proposed."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from model.boxes import Boxes, FloatArray, box_iou
from model.class_names import is_placeholder_class, match_class_ids
from model.data.dataset import Dataset
from model.data.editing.editor import DatasetEditor
from model.data.types import Corners
from model.inference.nms import compute_keep_mask, find_overlapping_pairs
from model.iou_thresholds import SAME_BOX_IOU, SAME_OBJECT_IOU

type StackedClasses = frozenset[tuple[int, int]]
"""Pairs of class ids, each ascending, that may label the same object, such as "person" and "driver"."""
type _Indices = NDArray[np.intp]


def merge_class_lists(
    dataset_classes: Sequence[str], model_classes: Sequence[str]
) -> tuple[list[str], NDArray[np.int64]]:
    """Return `dataset_classes` extended by the unmatched `model_classes`, and each model class's id in it."""
    class_ids = match_class_ids(model_classes, dataset_classes)
    unmatched_names = [name for name, class_id in zip(model_classes, class_ids, strict=True) if class_id < 0]
    classes = [*dataset_classes, *unmatched_names]
    class_ids = match_class_ids(model_classes, classes)
    # A name that occurs twice is identified by its index.
    for class_id, (model_name, dataset_name) in enumerate(zip(model_classes, dataset_classes, strict=False)):
        if model_name == dataset_name:
            class_ids[class_id] = class_id
    return classes, np.array(class_ids, np.int64)


def map_model_classes(
    dataset: Dataset | None, model_classes: Sequence[str]
) -> tuple[list[str], NDArray[np.int64]]:
    """Return `merge_class_lists` after the renames and merges of `dataset`. A deleted class has id -1."""
    if dataset:
        current_names = dataset.translate_class_names(model_classes)
    else:
        current_names = [None if is_placeholder_class(name) else name for name in model_classes]
    dataset_classes = dataset.classes if dataset else ()
    is_deleted = np.array([name is None for name in current_names], bool)
    # A deleted class borrows another's name, so that it adds no class and shifts no index.
    substitute_name = next(filter(None, current_names), None)
    if substitute_name is None:
        return list(dataset_classes), np.full(len(model_classes), -1)
    classes, class_ids = merge_class_lists(
        dataset_classes, [name or substitute_name for name in current_names]
    )
    return classes, np.where(is_deleted, -1, class_ids)


def find_dataset_class_id(dataset: Dataset, class_id: int, classes: Sequence[str]) -> int | None:
    """Return the id in `dataset` of `classes[class_id]`, or None if it has no such class.

    The id is kept wherever it still has that name, because two classes may have the same name.
    """
    name = classes[class_id]
    if dataset.classes[class_id : class_id + 1] == (name,):
        return class_id
    (matched_id,) = match_class_ids([dataset.translate_class_names([name])[0] or name], dataset.classes)
    return matched_id if matched_id >= 0 else None


def resolve_classes(dataset: Dataset, editor: DatasetEditor, boxes: Boxes, classes: Sequence[str]) -> Boxes:
    """Convert the class ids of `boxes` from `classes` to those of `dataset`, adding the missing classes."""
    used_class_ids, inverse_indices = np.unique(boxes.class_ids, return_inverse=True)
    dataset_class_ids = []
    for class_id in used_class_ids.tolist():
        matched_id = find_dataset_class_id(dataset, class_id, classes)
        dataset_class_ids.append(
            editor.get_or_create_class_id(classes[class_id]) if matched_id is None else matched_id
        )
    return boxes.replace(class_ids=np.array(dataset_class_ids, np.int64)[inverse_indices])


def get_dismissed_mask(
    predictions: Boxes, classes: Sequence[str], dismissals: Sequence[tuple[str, Corners]]
) -> NDArray[np.bool_]:
    """Return the mask of predictions that have the class name of a dismissal and nearly the same box."""
    if not dismissals or not len(predictions):
        return np.zeros(len(predictions), bool)
    names, xyxy = zip(*dismissals, strict=True)
    dismissed = Boxes.from_arrays(xyxy, match_class_ids(names, classes))
    is_same_box = box_iou(predictions.xyxy, dismissed.xyxy) >= SAME_BOX_IOU
    first_class_ids = np.array(match_class_ids(classes, classes))[predictions.class_ids]
    return np.asarray((is_same_box & (first_class_ids[:, None] == dismissed.class_ids)).any(axis=1))


def remove_dismissed(
    predictions: Boxes, classes: Sequence[str], dismissals: Sequence[tuple[str, Corners]]
) -> Boxes:
    """Drop the predictions that `get_dismissed_mask` selects."""
    return predictions[~get_dismissed_mask(predictions, classes, dismissals)]


def get_stacked_mask(
    first_class_ids: NDArray[np.int64], second_class_ids: NDArray[np.int64], stacked_classes: StackedClasses
) -> NDArray[np.bool_]:
    """Return whether each two class ids, from arrays that broadcast, are in `stacked_classes`."""
    if not stacked_classes:
        return np.zeros(np.broadcast_shapes(first_class_ids.shape, second_class_ids.shape), bool)
    keys = np.minimum(first_class_ids, second_class_ids) << 32 | np.maximum(first_class_ids, second_class_ids)
    return np.isin(keys, [first << 32 | second for first, second in stacked_classes])


def find_competing_pairs(
    boxes: Boxes, stacked_classes: StackedClasses = frozenset()
) -> tuple[_Indices, _Indices]:
    """Return the earlier and the later row of each two boxes that give one object exclusive classes."""
    if len(boxes) < 2:
        return np.zeros(0, np.intp), np.zeros(0, np.intp)
    earlier, later = find_overlapping_pairs(boxes.xyxy, np.zeros(len(boxes), np.int64), SAME_OBJECT_IOU)
    earlier_class_ids = boxes.class_ids[earlier]
    later_class_ids = boxes.class_ids[later]
    is_stacked = get_stacked_mask(earlier_class_ids, later_class_ids, stacked_classes)
    is_competing = (earlier_class_ids != later_class_ids) & ~is_stacked
    return earlier[is_competing], later[is_competing]


def group_by_object(
    predictions: Boxes, stacked_classes: StackedClasses = frozenset(), pinned_count: int = 0
) -> _Indices:
    """Return, for each prediction, the row of the one that is proposed for its object.

    `predictions` are in descending order of priority. The first `pinned_count` are always proposed.
    """
    earlier, later = find_competing_pairs(predictions, stacked_classes)
    earlier = earlier[later >= pinned_count]
    later = later[later >= pinned_count]
    is_proposed = compute_keep_mask(len(predictions), earlier, later)
    proposed_rows = np.arange(len(predictions))
    np.minimum.at(proposed_rows, later[is_proposed[earlier]], earlier[is_proposed[earlier]])
    return proposed_rows


def compute_label_iou(predictions: Boxes, labels: Boxes, stacked_classes: StackedClasses) -> FloatArray:
    """Return the (predictions, labels) IoU, with 0 where the two classes may share an object."""
    iou = box_iou(predictions.xyxy, labels.xyxy)
    iou[get_stacked_mask(predictions.class_ids[:, None], labels.class_ids, stacked_classes)] = 0
    return iou


def compare_with_labels(
    predictions: Boxes, labels: Boxes, stacked_classes: StackedClasses = frozenset()
) -> tuple[NDArray[np.bool_], dict[int, float], dict[int, int]]:
    """Match `predictions`, which are in descending order of score, with `labels`.

    Returns a (predictions,) mask of those that duplicate a label; the best score of each duplicated label,
    by label id; and the id of the label that gives the same object another class, by prediction id.
    """
    if not len(labels) or not len(predictions):
        return np.zeros(len(predictions), bool), {}, {}
    iou = compute_label_iou(predictions, labels, stacked_classes)
    same_class_iou = np.where(predictions.class_ids[:, None] == labels.class_ids, iou, 0)
    is_duplicate = same_class_iou.max(axis=1) >= SAME_OBJECT_IOU
    is_class_conflict = ~is_duplicate & (iou.max(axis=1) >= SAME_OBJECT_IOU)

    duplicated_label_ids = labels.ids[same_class_iou[is_duplicate].argmax(axis=1)].tolist()
    duplicate_scores = predictions.scores[is_duplicate].tolist()
    # Reversed, so that the highest score is written last.
    score_by_label_id = dict(zip(reversed(duplicated_label_ids), reversed(duplicate_scores), strict=True))

    conflicting_label_ids = labels.ids[iou[is_class_conflict].argmax(axis=1)].tolist()
    conflicts = dict(zip(predictions.ids[is_class_conflict].tolist(), conflicting_label_ids, strict=True))
    return is_duplicate, score_by_label_id, conflicts
