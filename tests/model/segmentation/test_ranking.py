import numpy as np
import pytest

from model.segmentation.mask_boxes import compute_mask_boxes
from model.segmentation.prompts import MaskBoxes, Prompt
from model.segmentation.ranking import rank_mask_boxes

PART_XYXY = [45, 45, 55, 55]
OBJECT_XYXY = [30, 20, 70, 80]
CLICK = Prompt.from_click((50, 50))


@pytest.mark.parametrize(
    ("prompt", "label_sizes", "expected_xyxy"),
    [
        (CLICK, [], PART_XYXY),
        (CLICK, [[0.4, 0.6], [0.35, 0.55]], OBJECT_XYXY),
        (CLICK, [[0.9, 0.02]], PART_XYXY),
        (Prompt.from_box((40, 40, 60, 60)), [[0.4, 0.6]], PART_XYXY),
    ],
)
def test_first_choice_for_click_weighs_label_sizes(prompt, label_sizes, expected_xyxy):
    boxes = MaskBoxes(np.array([OBJECT_XYXY, PART_XYXY], float), np.array([0.7, 0.9]))
    ranked_xyxy = rank_mask_boxes(boxes, prompt, (100, 100), np.reshape(label_sizes, (-1, 2)))
    assert ranked_xyxy[0].tolist() == expected_xyxy


def test_mask_boxes_omit_noise_and_empty_masks():
    logits = np.full((2, 128, 128), -5, np.float32)
    logits[1, 32:96, 48:80] = 5
    logits[1, 2, 2] = 5
    boxes = compute_mask_boxes(logits, np.array([0.9, 0.8]))
    assert boxes.xyxy == pytest.approx(np.array([[0.371, 0.246, 0.629, 0.754]]))
    assert boxes.scores.tolist() == [0.8]
