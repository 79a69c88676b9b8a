"""Scores boxes with pycocotools, as a reference that shares no code with Boxwright's evaluation."""

import io
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from model.boxes import Boxes
from model.images import PREVIEW_LONG_SIDE, find_images, read_image
from model.inference.detector import Detector
from model.inference.nms import non_max_suppression


def create_coco_evaluator(labels: Sequence[Boxes], predictions: Sequence[Boxes], class_count: int) -> Any:
    """Return a `COCOeval` for boxes given per image. Labels with any flag count as crowd regions."""
    with redirect_stdout(io.StringIO()):
        return COCOeval(_create_coco(labels, class_count), _create_coco(predictions, class_count), "bbox")


def compute_coco_map(detector: Detector, dataset_root: Path) -> tuple[float, float]:
    """Return the detector's mAP50 and mAP50:95, in percent, on the `val` split of a YOLO dataset."""
    image_directory = dataset_root / "images/val"
    labels = []
    predictions = []
    for image_id in find_images(image_directory):
        image = read_image(image_directory / image_id, PREVIEW_LONG_SIDE)
        label_path = (dataset_root / "labels/val" / image_id).with_suffix(".txt")
        rows = np.array(label_path.read_text().split() if label_path.exists() else [], float).reshape(-1, 5)
        centers = rows[:, 1:3] * image.size
        half_sizes = rows[:, 3:] * image.size / 2
        xyxy = np.hstack([centers - half_sizes, centers + half_sizes])
        labels.append(Boxes.from_arrays(xyxy, rows[:, 0].astype(int)))
        candidates = detector.detect_candidates(image)
        predictions.append(non_max_suppression(candidates, score_threshold=0.005, iou_threshold=0.45))
    evaluator = create_coco_evaluator(labels, predictions, len(detector.info.classes))
    with redirect_stdout(io.StringIO()):
        evaluator.evaluate()
        evaluator.accumulate()
        evaluator.summarize()
    return 100 * evaluator.stats[1], 100 * evaluator.stats[0]


def _create_coco(boxes_per_image: Sequence[Boxes], class_count: int) -> Any:
    annotations: list[dict[str, Any]] = []
    for image_id, boxes in enumerate(boxes_per_image):
        columns = (column.tolist() for column in (boxes.xyxy, boxes.class_ids, boxes.scores, boxes.flags))
        for (x1, y1, x2, y2), class_id, score, flags in zip(*columns, strict=True):
            annotations.append(
                {
                    "id": len(annotations) + 1,
                    "image_id": image_id,
                    "category_id": class_id,
                    "bbox": [x1, y1, x2 - x1, y2 - y1],
                    "area": (x2 - x1) * (y2 - y1),
                    "iscrowd": int(flags != 0),
                    "score": score,
                }
            )
    coco = COCO()
    coco.dataset = {
        "images": [{"id": image_id} for image_id in range(len(boxes_per_image))],
        "categories": [{"id": class_id} for class_id in range(class_count)],
        "annotations": annotations,
    }
    coco.createIndex()
    return coco
