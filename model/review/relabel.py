"""Relabels or deletes boxes in many images as one undo step."""

from collections.abc import Mapping

import numpy as np

from model.data.dataset import Dataset
from model.data.editing.editor import DatasetEditor
from model.errors import ProgressCallback
from model.evaluation.matching import IndexArray
from model.review.label_issues import StaleLabelsError


def relabel_boxes(
    dataset: Dataset,
    editor: DatasetEditor,
    box_ids_by_image: Mapping[str, IndexArray],
    class_name: str | None,
    description: str,
    progress: ProgressCallback,
) -> None:
    """Move the given boxes to the class `class_name`, adding it if necessary. None deletes them.

    Nothing changes if the operation is cancelled or any of the boxes no longer exists.
    """
    with editor.group_edits(description):
        if class_name is not None and class_name not in dataset.classes:
            editor.add_class(class_name)
            class_name = dataset.classes[-1]
        for position, (image_id, box_ids) in enumerate(box_ids_by_image.items()):
            progress(position, len(box_ids_by_image))
            boxes = dataset.get_labels(image_id).boxes
            is_selected = np.isin(boxes.ids, box_ids)
            if is_selected.sum() != len(box_ids):
                raise StaleLabelsError(image_id)
            if class_name is None:
                boxes = boxes[~is_selected]
            else:
                class_id = dataset.classes.index(class_name)
                boxes = boxes.replace(class_ids=np.where(is_selected, class_id, boxes.class_ids))
            editor.set_boxes(image_id, boxes, description)
