"""Generates seeded random labels and predictions for 640 × 480 images."""

import numpy as np

from model.boxes import Boxes, FloatArray

IMAGE_SIZE = (640, 480)
_PREDICTIONS_PER_IMAGE = 100
_PREDICTIONS_NEAR_LABELS = 40
_CROWD_PROBABILITY = 0.01


def sample_xyxy(box_count: int, rng: np.random.Generator) -> FloatArray:
    """Return (box_count, 4) boxes inside the image, with sides of 16 to 200 pixels."""
    top_left = rng.uniform(0, (440, 280), (box_count, 2))
    return np.hstack([top_left, top_left + rng.uniform(16, 200, (box_count, 2))])


def generate_labels_and_predictions(image_count: int, class_count: int) -> tuple[list[Boxes], list[Boxes]]:
    """Return each image's labels, 7 on average as in COCO, and its 100 predictions.

    Class frequencies follow Zipf's law. Forty predictions are jittered labels, scored lower as jitter grows.
    """
    rng = np.random.default_rng(0)
    class_weights = 1 / np.arange(1, class_count + 1)

    def sample_boxes(box_count: int) -> Boxes:
        xyxy = sample_xyxy(box_count, rng)
        return Boxes.from_arrays(
            xyxy, rng.choice(class_count, box_count, p=class_weights / class_weights.sum())
        )

    labels = []
    predictions = []
    for _ in range(image_count):
        ground_truth = sample_boxes(int(rng.integers(1, 14)))
        jittered = ground_truth[rng.integers(0, len(ground_truth), _PREDICTIONS_NEAR_LABELS)]
        jitter = rng.uniform(0, 1, len(jittered))
        box_sizes = np.tile(jittered.xyxy[:, 2:] - jittered.xyxy[:, :2], 2)
        xyxy = jittered.xyxy + rng.uniform(-0.4, 0.4, box_sizes.shape) * box_sizes * jitter[:, None]
        background = sample_boxes(_PREDICTIONS_PER_IMAGE - len(jittered))
        jittered = jittered.replace(xyxy=xyxy, scores=(1 - jitter) ** 3 * rng.random(len(jittered)))
        labels.append(ground_truth.replace(flags=rng.random(len(ground_truth)) < _CROWD_PROBABILITY))
        background = background.replace(scores=rng.random(len(background)) ** 8 * 0.4)
        predictions.append(Boxes.concatenate([jittered, background]))
    return labels, predictions
