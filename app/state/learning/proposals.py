"""Proposals from the learning process, as the overlay needs them."""

from dataclasses import dataclass
from itertools import count
from typing import Self

import numpy as np

from model.boxes import Boxes
from model.data.dataset import Dataset
from model.review.proposals import map_model_classes

_FIRST_BOX_ID = -(10**10)
"""Ids count down from here, so that they never collide with those of other kinds of box."""
_IDS_PER_SET = 10_000
_set_indices = count()


@dataclass(frozen=True, eq=False)
class ProposalSet:
    """One image's proposals, whose class ids index `classes`."""

    boxes: Boxes
    classes: tuple[str, ...]

    @classmethod
    def from_boxes(cls, boxes: Boxes, classes: tuple[str, ...]) -> Self:
        """Give `boxes` ids that no other set has, so that a selection never moves to another box."""
        first_id = _FIRST_BOX_ID - _IDS_PER_SET * next(_set_indices)
        return cls(boxes.replace(ids=first_id - np.arange(len(boxes))), classes)

    def get_boxes(self, dataset: Dataset, score_threshold: float) -> Boxes:
        """Return the boxes that reach `score_threshold`, with the current class ids of `dataset`."""
        boxes = self.boxes[self.boxes.scores >= score_threshold]
        class_ids = map_model_classes(dataset, self.classes)[1][boxes.class_ids]
        return boxes.replace(class_ids=class_ids)[(class_ids >= 0) & (class_ids < len(dataset.classes))]
