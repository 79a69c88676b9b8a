"""Resolve the category ids of a predictions file to class names, and detect ids that are shifted."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from model.boxes import box_iou
from model.class_names import match_class_ids
from model.data.dataset import Dataset
from model.data.formats.coco.codec import normalize_id
from model.errors import ignore_progress
from model.evaluation.coco.ids import CocoId
from model.evaluation.prediction_files.records import CategoryIdError, PredictionRecords
from model.evaluation.subset import GroundTruth
from model.iou_thresholds import SAME_OBJECT_IOU
from model.sequences import sample_evenly

FROM_0, FROM_1, COCO, DATASET = CATEGORY_NUMBERINGS = ("from-0", "from-1", "coco", "dataset")
"""How a detector turns a class index into a category id. `DATASET` is the ids of the dataset's COCO file."""

_UNUSED_COCO_CATEGORY_IDS = (12, 26, 29, 30, 45, 66, 68, 69, 71, 83)
COCO_CATEGORY_IDS = [number for number in range(1, 91) if number not in _UNUSED_COCO_CATEGORY_IDS]

_MAX_SAMPLED_IMAGES = 200
_MIN_SHIFTED_AGREEMENT = 0.5
_MIN_AGREEMENT_RATIO = 2
"""Ids are shifted if another numbering gets this many times more labels right, and the fraction above."""

type _CategoryNames = Mapping[CocoId, str]


def resolve_class_names(
    path: Path,
    dataset: Dataset,
    records: PredictionRecords,
    *,
    class_names: Sequence[str] | None,
    numbering: str | None,
) -> list[str]:
    """Return the class name of each of `records.categories`.

    Without `numbering`, raise `CategoryIdError` if the ids are ambiguous, or if the labels contradict the
    default numbering.
    """
    categories = records.categories
    class_names = class_names or records.class_names
    own_names = {} if class_names else records.dataset_categories or {}
    own_names = {normalize_id(category_id): name for category_id, name in own_names.items()}
    if all(isinstance(category, str) for category in categories):
        return [own_names.get(category, str(category)) for category in categories]

    agreement = _LabelAgreement(dataset, records)
    candidates = _find_fitting_numberings(dataset, categories, class_names, agreement)
    if own_names.keys() >= set(categories):
        candidates = {DATASET: own_names} | candidates
    has_class_order = class_names or own_names or dataset.storage.uses_class_indices
    if not (numbering or has_class_order or len(dataset.classes) == 1):
        if dataset.get_coco_ids():
            cause = "its class ids are indices into a class list that it does not include"
            raise CategoryIdError(path, cause, _sort_by_agreement(candidates, agreement))
        raise CategoryIdError(path, "it has numeric category ids, but the dataset's classes have only names")
    if not numbering and own_names and DATASET not in candidates:
        unknown_id = next(category for category in categories if category not in own_names)
        cause = f"category_id {unknown_id!r} is not in the dataset's COCO file"
        raise CategoryIdError(path, cause, _sort_by_agreement(candidates, agreement))
    if not candidates or (numbering and numbering not in candidates):
        cause = f"its category ids do not fit a list of {len(class_names or dataset.classes)} classes"
        raise CategoryIdError(path, f"{cause} with the numbering {numbering}" if numbering else cause)
    if not numbering and records.class_names and FROM_0 in candidates:
        numbering = FROM_0
    elif not numbering:
        default = DATASET if own_names else records.default_numbering
        numbering = _select_numbering(path, categories, candidates, default, agreement)
    return [candidates[numbering][category] for category in categories]


class _LabelAgreement:
    """Counts, for a sample of the labels, the category of the top prediction that overlaps each."""

    def __init__(self, dataset: Dataset, records: PredictionRecords) -> None:
        image_ids = sample_evenly(list(records.boxes), _MAX_SAMPLED_IMAGES)
        ground_truth = GroundTruth.load(dataset, image_ids, ignore_progress)
        self._ground_truth = ground_truth
        self._counts = Counter[tuple[CocoId, int]]()
        for image_id in image_ids:
            predictions = records.boxes[image_id]
            if not (labels := ground_truth.get_boxes(image_id)) or not predictions:
                continue
            for xyxy, class_id in zip(labels.xyxy, labels.class_ids.tolist(), strict=True):
                is_overlapping = box_iou(xyxy[None], predictions.xyxy)[0] >= SAME_OBJECT_IOU
                if is_overlapping.any():
                    best_index = np.where(is_overlapping, predictions.scores, -1).argmax()
                    self._counts[records.categories[predictions.class_ids[best_index]], class_id] += 1

    def compute_fraction(self, names: _CategoryNames) -> float:
        """Return the fraction of the detected labels whose class is right under `names`, or 0 for none."""
        current_names = self._ground_truth.translate_class_names(list(names.values()))
        class_ids = match_class_ids([name or "" for name in current_names], self._ground_truth.classes)
        agreeing_count = sum(self._counts[pair] for pair in zip(names, class_ids, strict=True))
        return agreeing_count / max(self._counts.total(), 1)


def _find_fitting_numberings(
    dataset: Dataset,
    categories: Sequence[CocoId],
    class_names: Sequence[str] | None,
    agreement: _LabelAgreement,
) -> dict[str, _CategoryNames]:
    """Return the names under each numbering that covers all `categories`."""
    class_lists = [class_names] if class_names else _get_possible_class_lists(dataset)
    candidates: dict[str, _CategoryNames] = {}
    for numbering in (FROM_0, FROM_1, COCO):
        fitting_names: list[_CategoryNames] = []
        for classes in class_lists:
            first_id = int(numbering == FROM_1)
            ids = COCO_CATEGORY_IDS if numbering == COCO else range(first_id, first_id + len(classes))
            if len(ids) == len(classes) and set(categories) <= set(ids):
                fitting_names.append(dict(zip(ids, classes, strict=True)))
        if fitting_names:
            candidates[numbering] = max(fitting_names, key=agreement.compute_fraction)
    return candidates


def _get_possible_class_lists(dataset: Dataset) -> list[Sequence[str]]:
    """Return the class lists that a detector trained on `dataset` may have, the more likely one first.

    Roboflow's COCO exports begin with an unused parent category of id 0, which its YOLO exports omit.
    """
    classes = dataset.classes
    category_tables = [category_names for _, category_names in dataset.get_coco_ids().values()]
    if not category_tables or len(classes) < 2 or dataset.get_class_counts()[0]:
        return [classes]
    return [classes[1:], classes] if category_tables[0].get(0) == classes[0] else [classes, classes[1:]]


def _select_numbering(
    path: Path,
    categories: Sequence[CocoId],
    candidates: Mapping[str, _CategoryNames],
    default: str | None,
    agreement: _LabelAgreement,
) -> str:
    """Return `default` if it fits and agrees with the labels, or else the only interpretation that fits."""
    if default is None or default not in candidates:
        if len({tuple(map(names.get, categories)) for names in candidates.values()}) > 1:
            raise CategoryIdError(path, "its category ids are ambiguous", list(candidates))
        return next(iter(candidates))
    best = _sort_by_agreement(candidates, agreement)[0]
    best_fraction = agreement.compute_fraction(candidates[best])
    default_fraction = agreement.compute_fraction(candidates[default])
    if best_fraction >= _MIN_SHIFTED_AGREEMENT and best_fraction > _MIN_AGREEMENT_RATIO * default_fraction:
        cause = (
            f"its category ids appear to be shifted: {best_fraction:.0%} of the detected labels get their "
            f"class with the numbering {best}, and {default_fraction:.0%} with the numbering {default}"
        )
        raise CategoryIdError(path, cause, [best, default])
    return default


def _sort_by_agreement(candidates: Mapping[str, _CategoryNames], agreement: _LabelAgreement) -> list[str]:
    return sorted(candidates, key=lambda numbering: -agreement.compute_fraction(candidates[numbering]))
