"""A cost model of the actions with which an annotator turns proposals into correct labels."""

from collections import Counter

import numpy as np

from model.boxes import Boxes, box_iou
from model.iou_thresholds import SAME_OBJECT_IOU
from model.review.proposals import compare_with_labels

ACTION_COSTS = {"draw": 3, "adjust": 2, "relabel": 1, "dismiss": 1, "accept all": 1}
MIN_ACCEPTABLE_IOU = 0.7
"""A proposal with a lower IoU must be adjusted."""


def count_actions(
    proposals: Boxes, ground_truth: Boxes, min_adjustable_iou: float = SAME_OBJECT_IOU
) -> Counter[str]:
    """Count the actions that turn one image's `proposals` into `ground_truth`.

    Proposals are matched to labels greedily, cheapest first, if their IoU reaches `min_adjustable_iou`. The
    annotator corrects those, draws the missed boxes, dismisses the visible false positives, and accepts the
    rest at once.
    """
    ious = box_iou(proposals.xyxy, ground_truth.xyxy)
    needs_adjustment = ious < MIN_ACCEPTABLE_IOU
    needs_relabeling = proposals.class_ids[:, None] != ground_truth.class_ids
    costs = ACTION_COSTS["adjust"] * needs_adjustment + ACTION_COSTS["relabel"] * needs_relabeling
    is_proposal_matched = np.zeros(len(proposals), bool)
    is_label_matched = np.zeros(len(ground_truth), bool)
    is_label_accepted = np.zeros(len(ground_truth), bool)
    action_counts = Counter[str]()
    pairs = np.argwhere(ious >= min_adjustable_iou).tolist()
    for proposal_index, label_index in sorted(pairs, key=lambda pair: (costs[*pair], -ious[*pair])):
        if not is_proposal_matched[proposal_index] and not is_label_matched[label_index]:
            is_proposal_matched[proposal_index] = True
            is_label_matched[label_index] = True
            is_label_accepted[label_index] = not costs[proposal_index, label_index]
            action_counts["adjust"] += int(needs_adjustment[proposal_index, label_index])
            action_counts["relabel"] += int(needs_relabeling[proposal_index, label_index])
    # A corrected proposal becomes a label, and the window then hides the proposals that duplicate it.
    is_hidden = compare_with_labels(proposals[~is_proposal_matched], ground_truth[~is_label_accepted])[0]
    action_counts["draw"] = int((~is_label_matched).sum())
    action_counts["dismiss"] = int((~is_hidden).sum())
    action_counts["accept all"] = int(is_label_accepted.any())
    return +action_counts


def compute_total_cost(action_counts: Counter[str]) -> int:
    return sum(ACTION_COSTS[action] * count for action, count in action_counts.items())
