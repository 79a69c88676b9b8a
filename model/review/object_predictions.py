"""An image's predictions grouped by object, so that one box is proposed for each."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from numpy.typing import NDArray

from model.boxes import Boxes
from model.iou_thresholds import SAME_OBJECT_IOU
from model.review.proposals import StackedClasses, compute_label_iou, group_by_object


@dataclass(frozen=True, eq=False)
class ObjectPredictions:
    """An object's first prediction is its proposal, and the others are runners-up."""

    predictions: Boxes = field(default_factory=Boxes.from_arrays)
    """In descending order of priority, with unique ids."""
    proposal_ids: NDArray[np.int64] = field(default_factory=lambda: np.zeros(0, np.int64))
    """For each prediction, the id of its object's proposal."""
    stacked_classes: StackedClasses = frozenset()

    @classmethod
    def from_predictions(
        cls, predictions: Boxes, stacked_classes: StackedClasses = frozenset(), pinned_count: int = 0
    ) -> Self:
        """Group `predictions` as `group_by_object` does."""
        proposal_rows = group_by_object(predictions, stacked_classes, pinned_count)
        return cls(predictions, predictions.ids[proposal_rows], stacked_classes)

    @property
    def proposals(self) -> Boxes:
        return self.predictions[self.predictions.ids == self.proposal_ids]

    def replace_proposals(self, proposals: Boxes, runner_up_ids: Mapping[int, int]) -> Boxes:
        """Substitute runners-up, given by proposal id, for some of `proposals`, whose ids are kept."""
        if not runner_up_ids:
            return proposals
        row_by_id = {box_id: row for row, box_id in enumerate(self.predictions.ids.tolist())}
        rows = [
            row_by_id.get(runner_up_ids.get(box_id, box_id), row_by_id[box_id])
            for box_id in proposals.ids.tolist()
        ]
        return self.predictions[rows].replace(ids=proposals.ids)

    def get_object_predictions(self, box: Boxes) -> Boxes:
        """Return all predictions of the object that one proposal or label covers, its proposal first."""
        is_member = self.proposal_ids == box.ids[0]
        if not is_member.any() and len(proposals := self.proposals):
            iou = compute_label_iou(proposals, box, self.stacked_classes)[:, 0]
            if iou.max() >= SAME_OBJECT_IOU:
                is_member = self.proposal_ids == proposals.ids[iou.argmax()]
        return self.predictions[is_member]

    def get_runner_up(self, box: Boxes) -> Boxes:
        """Return the prediction of the object's next class after that of `box`, cyclically, or no rows."""
        members = self.get_object_predictions(box)
        members = members[np.sort(np.unique(members.class_ids, return_index=True)[1])]
        is_current_class = members.class_ids == box.class_ids[0]
        if is_current_class.all():
            return members[:0]
        next_row = int(is_current_class.argmax()) + 1 if is_current_class.any() else 0
        return members[[next_row % len(members)]]
