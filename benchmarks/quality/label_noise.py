"""Injects known label errors into a dataset."""

import json
import shutil
from collections.abc import Sequence
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from model.boxes import Boxes, FloatArray, clip_boxes_to_image, elementwise_iou
from model.review.label_issues import LabelIssueType
from model.training.data.sample import TrainingSample

_IOU_RANGES = {LabelIssueType.LOCALIZATION_ERROR: (0.3, 0.6), LabelIssueType.DUPLICATE: (0.7, 0.95)}
_MAX_JITTER_FRACTIONS = {LabelIssueType.LOCALIZATION_ERROR: 0.45, LabelIssueType.DUPLICATE: 0.12}
_MAX_EXTRA_LABEL_IOU = 0.1
_CANDIDATE_COUNT = 200


class InjectedError(NamedTuple):
    file_name: str
    error_type: LabelIssueType
    xyxy: FloatArray
    """The incorrect box, or the deleted one."""
    source_xyxy: FloatArray
    """The correct box that it was derived from."""


def inject_label_errors(
    samples: Sequence[TrainingSample], class_count: int, error_count: int, rng: np.random.Generator
) -> tuple[list[TrainingSample], list[InjectedError]]:
    """Return noisy copies of `samples`, and the errors in them.

    The error types alternate. Each applies to a box drawn uniformly from all boxes, at most one per image.
    """
    error_types = [name for name in LabelIssueType if class_count > 1 or name != LabelIssueType.WRONG_CLASS]
    box_keys = [
        (sample_index, box_index)
        for sample_index, sample in enumerate(samples)
        for box_index in np.flatnonzero(sample.boxes.flags == 0)
    ]
    shuffled_keys = iter(rng.permutation(np.array(box_keys)).tolist())
    noisy_samples: dict[int, TrainingSample] = {}
    errors = []
    for error_type in islice(cycle(error_types), error_count):
        for sample_index, box_index in shuffled_keys:
            sample = samples[sample_index]
            if sample_index in noisy_samples:
                continue
            if result := _corrupt_label(sample, box_index, error_type, class_count, rng):
                noisy_boxes, xyxy = result
                noisy_samples[sample_index] = replace(sample, boxes=noisy_boxes)
                errors.append(InjectedError(sample.path.name, error_type, xyxy, sample.boxes.xyxy[box_index]))
                break
    return [noisy_samples.get(index, sample) for index, sample in enumerate(samples)], errors


def _corrupt_label(
    sample: TrainingSample,
    box_index: int,
    error_type: LabelIssueType,
    class_count: int,
    rng: np.random.Generator,
) -> tuple[Boxes, FloatArray] | None:
    """Return the image's noisy labels and the affected box, or None if no box meets the IoU limits."""
    boxes = sample.boxes
    box = boxes[[box_index]]
    other_boxes = boxes[np.arange(len(boxes)) != box_index]
    xyxy = box.xyxy[0]
    if error_type == LabelIssueType.MISSING_LABEL:
        return other_boxes, xyxy
    if error_type == LabelIssueType.WRONG_CLASS:
        class_ids = (box.class_ids + rng.integers(1, class_count)) % class_count
        return Boxes.concatenate([other_boxes, box.replace(class_ids=class_ids)]), xyxy
    box_size = xyxy[2:] - xyxy[:2]
    if error_type == LabelIssueType.EXTRA_LABEL:
        top_left = rng.random((_CANDIDATE_COUNT, 2)) * (sample.size - box_size)
        candidates = np.hstack([top_left, top_left + box_size])
        is_valid = elementwise_iou(candidates[:, None], boxes.xyxy).max(axis=1) < _MAX_EXTRA_LABEL_IOU
    else:
        jitter = (
            rng.uniform(-1, 1, (_CANDIDATE_COUNT, 4))
            * np.tile(box_size, 2)
            * _MAX_JITTER_FRACTIONS[error_type]
        )
        candidates = clip_boxes_to_image(xyxy + jitter, sample.size)
        ious = elementwise_iou(candidates, xyxy)
        min_iou, max_iou = _IOU_RANGES[error_type]
        is_valid = (min_iou <= ious) & (ious <= max_iou)
    if not is_valid.any():
        return None
    noisy_xyxy = candidates[is_valid.argmax()]
    noisy_boxes = Boxes.concatenate(
        [
            other_boxes if error_type == LabelIssueType.LOCALIZATION_ERROR else boxes,
            box.replace(xyxy=noisy_xyxy),
        ]
    )
    # Shuffled, so that the row order does not reveal the error.
    return noisy_boxes[rng.permutation(len(noisy_boxes))], noisy_xyxy


def write_coco_samples(root: Path, class_names: Sequence[str], samples: Sequence[TrainingSample]) -> None:
    """Write a COCO dataset. Unlike YOLO, the format keeps the regions that evaluation must ignore."""
    root.mkdir(parents=True)
    images = []
    annotations: list[dict[str, object]] = []
    for image_id, sample in enumerate(samples, 1):
        shutil.copyfile(sample.path, root / sample.path.name)
        width, height = sample.size
        images.append({"id": image_id, "file_name": sample.path.name, "width": width, "height": height})
        boxes = sample.boxes
        for (x1, y1, x2, y2), class_id, flags in zip(
            boxes.xyxy.tolist(), boxes.class_ids.tolist(), boxes.flags.tolist(), strict=True
        ):
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": image_id,
                    "category_id": class_id + 1,
                    "bbox": [x1, y1, x2 - x1, y2 - y1],
                    "iscrowd": int(flags != 0),
                }
            )
    categories = [{"id": category_id, "name": name} for category_id, name in enumerate(class_names, 1)]
    document = {"images": images, "annotations": annotations, "categories": categories}
    (root / "_annotations.coco.json").write_text(json.dumps(document))
