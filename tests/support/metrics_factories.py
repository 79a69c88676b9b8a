"""Random samples for metrics, each one image's (labels, predictions), and pycocotools as an oracle."""

import contextlib
import io

import numpy as np
from hypothesis import strategies as st
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from model.boxes import CROWD, DIFFICULT, Boxes
from model.evaluation.metrics import compute_metrics

CLASS_COUNT = 3


def create_boxes(rows):
    """Build `Boxes` from rows of x, y, width, height and class id, and optionally score and flags."""
    return Boxes.concatenate(
        Boxes.from_arrays([x, y, x + width, y + height], *fields) for x, y, width, height, *fields in rows
    )


# A coarse grid and few distinct scores produce tied IoUs, tied scores and IoUs exactly at the thresholds.
_XYWH_AND_CLASS = (
    st.integers(0, 2),
    st.integers(0, 2),
    st.integers(0, 6),
    st.integers(3, 6),
    st.integers(0, 2),
)
_FLAGS = st.sampled_from([0, 0, 0, CROWD, DIFFICULT])
_SCORES = st.sampled_from([0.1, 0.3, 0.5, 0.9])
LABELS_STRATEGY = st.lists(st.tuples(*_XYWH_AND_CLASS, st.just(1), _FLAGS), max_size=8).map(create_boxes)
_PREDICTIONS_STRATEGY = st.lists(st.tuples(*_XYWH_AND_CLASS, _SCORES), max_size=14).map(create_boxes)
SAMPLES_STRATEGY = st.lists(st.tuples(LABELS_STRATEGY, _PREDICTIONS_STRATEGY), min_size=1, max_size=4)


def create_noisy_samples(image_count, seed=0, label_count=6, noise_pixels=3):
    """Return samples whose predictions are jittered copies of their labels, with random scores."""
    rng = np.random.default_rng(seed)
    samples = []
    for _ in range(image_count):
        top_left = rng.uniform(0, 300, (label_count, 2))
        xyxy = np.hstack([top_left, top_left + rng.uniform(25, 150, (label_count, 2))])
        class_ids = rng.integers(0, CLASS_COUNT, label_count)
        labels = Boxes.from_arrays(xyxy, class_ids, flags=rng.random(label_count) < 0.1)
        copies = labels[rng.integers(0, label_count, 2 * label_count)]
        jittered_xyxy = copies.xyxy + rng.normal(0, noise_pixels, copies.xyxy.shape)
        samples.append((labels, Boxes.from_arrays(jittered_xyxy, copies.class_ids, rng.random(len(copies)))))
    return samples


def compute_sample_metrics(samples):
    labels, predictions = zip(*samples, strict=True)
    return compute_metrics(labels, predictions, CLASS_COUNT)


def run_pycocotools(samples):
    """Return a `COCOeval` that has evaluated and summarized `samples`."""
    labels, predictions = zip(*samples, strict=True)
    with contextlib.redirect_stdout(io.StringIO()):
        evaluator = COCOeval(_build_coco(labels), _build_coco(predictions), "bbox")
        evaluator.evaluate()
        evaluator.accumulate()
        evaluator.summarize()
    return evaluator


def _build_coco(boxes_per_image):
    annotations = []
    for image_id, boxes in enumerate(boxes_per_image):
        columns = (boxes.xyxy, boxes.class_ids, boxes.scores, boxes.flags)
        for (x1, y1, x2, y2), class_id, score, flags in zip(*columns, strict=True):
            annotation = {
                "id": len(annotations) + 1,
                "image_id": image_id,
                "category_id": int(class_id),
                "score": score,
                "iscrowd": int(flags > 0),
                "bbox": [x1, y1, x2 - x1, y2 - y1],
                "area": (x2 - x1) * (y2 - y1),
            }
            annotations.append(annotation)
    coco = COCO()
    coco.dataset = {
        "images": [{"id": image_id} for image_id in range(len(boxes_per_image))],
        "categories": [{"id": class_id} for class_id in range(CLASS_COUNT)],
        "annotations": annotations,
    }
    coco.createIndex()
    return coco
