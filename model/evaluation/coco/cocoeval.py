"""The worker process that runs pycocotools' COCOeval for `model.evaluation.coco.summary`."""

import contextlib
import io
import os
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from model.worker_process import ParentConnection

_METRIC_COUNT = 12
_LOWEST_PRIORITY_NICENESS = 19


def run_cocoeval(labels: NDArray[np.float64], predictions: NDArray[np.float64]) -> list[float]:
    """Return `COCOeval.stats`, in which -1 means undefined.

    Both arguments have shape (N, 8): class id, image index, x, y, width, height, score and is-crowd.
    """
    # Evaluating one class at a time gives the same result in a fraction of the memory.
    class_results = []
    for class_id in np.unique(labels[:, 0]):
        class_labels = labels[labels[:, 0] == class_id]
        class_predictions = predictions[predictions[:, 0] == class_id]
        image_ids = np.union1d(class_labels[:, 1], class_predictions[:, 1]).astype(int).tolist()
        evaluator = COCOeval(
            _build_coco(class_labels, image_ids), _build_coco(class_predictions, image_ids), "bbox"
        )
        evaluator.evaluate()
        evaluator.accumulate()
        class_results.append(evaluator.eval)
    if not class_results:
        return [-1.0] * _METRIC_COUNT
    for key, class_axis in (("precision", 2), ("recall", 1)):
        evaluator.eval[key] = np.concatenate([result[key] for result in class_results], axis=class_axis)
    evaluator.summarize()
    return [float(value) for value in evaluator.stats]


def _build_coco(rows: NDArray[np.float64], image_ids: list[int]) -> Any:
    """Return an indexed single-category `COCO` object."""
    # Ids start at 1, because pycocotools never matches an annotation whose id is 0.
    annotations = [
        {
            "id": annotation_id,
            "category_id": 1,
            "image_id": int(image_id),
            "bbox": xywh,
            "area": xywh[2] * xywh[3],
            "score": score,
            "iscrowd": int(is_crowd),
        }
        for annotation_id, (_, image_id, *xywh, score, is_crowd) in enumerate(rows.tolist(), 1)
    ]
    coco = COCO()
    coco.dataset = {
        "images": [{"id": image_id} for image_id in image_ids],
        "categories": [{"id": 1}],
        "annotations": annotations,
    }
    coco.createIndex()
    return coco


def main() -> None:
    if hasattr(os, "nice"):
        os.nice(_LOWEST_PRIORITY_NICENESS)
    connection = ParentConnection()
    # pycocotools prints its progress for every class, which would fill the log.
    with contextlib.redirect_stdout(io.StringIO()):
        stats = run_cocoeval(*connection.request)
    connection.send_message(stats)


if __name__ == "__main__":
    main()
