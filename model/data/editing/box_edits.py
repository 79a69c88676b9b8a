"""Edit operations on one image: its boxes, review state and dismissed predictions."""

import json
from collections.abc import Sequence
from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from model.boxes import NO_ID, Boxes
from model.data.dataset import Dataset
from model.data.editing.class_list_edits import declare_class, get_class_key, get_class_name
from model.data.editing.image_edits import (
    build_document_edit,
    build_marks_edit,
    get_document_or_empty,
    load_editable_labels,
)
from model.data.editing.row_edits import update_document_boxes
from model.data.editing.undo_stack import ChangeEvent, UndoStack
from model.data.storage.image_marks import EMPTIED_MARK
from model.data.types import DISMISSED_MARK, MODEL_LABELED, REVIEWED_MARK, STATE_MARK, LabelState, Marks
from model.errors import BoxwrightError


class BoxEditor:
    """Each public method is one undo step. Coordinates are in image pixels."""

    def __init__(self, dataset: Dataset, undo_stack: UndoStack) -> None:
        self._dataset = dataset
        self._undo_stack = undo_stack

    def set_boxes(self, image_id: str, boxes: Boxes, description: str) -> ChangeEvent:
        """Replace an image's boxes: known ids are updated, `NO_ID` is added, and absent ids are deleted."""
        dataset = self._dataset
        with self._undo_stack.record_step(description) as step:
            labels = load_editable_labels(dataset, image_id)
            if len(boxes) or len(labels.boxes):
                for class_id in set(boxes.class_ids.tolist()):
                    declare_class(dataset, self._undo_stack, labels.key, get_class_name(dataset, class_id))
                document, row_ids = update_document_boxes(
                    labels,
                    get_document_or_empty(dataset, image_id, labels),
                    dataset.storage.get_codec(labels.key),
                    boxes,
                    get_class_key=partial(get_class_key, dataset),
                    allocate_ids=dataset.label_cache.row_ids.allocate_ids,
                )
                marks: Marks = {
                    (STATE_MARK, image_id): self._select_state_mark(image_id, len(boxes)),
                    (EMPTIED_MARK, image_id): None if len(boxes) else "1",
                }
                content = document.to_bytes()
                # An empty YOLO file declares a background image, which deleting the last box does not.
                edit = build_document_edit(
                    dataset, image_id, labels, content=content or None, marks=marks, row_ids=row_ids
                )
                self._undo_stack.apply_edit(edit, document if content else None)
        return step.to_event()

    def add_model_boxes(self, image_id: str, boxes: Boxes) -> ChangeEvent:
        """Append unreviewed predictions. The image is model-labeled until it is reviewed."""
        with self._undo_stack.record_step("Accept predictions") as step:
            if len(boxes):
                current_boxes = load_editable_labels(self._dataset, image_id).boxes
                new_boxes = boxes.replace(ids=NO_ID, scores=1)
                self.set_boxes(image_id, Boxes.concatenate([current_boxes, new_boxes]), step.description)
                marks: Marks = {(STATE_MARK, image_id): MODEL_LABELED, (REVIEWED_MARK, image_id): None}
                self._undo_stack.apply_edit(build_marks_edit(self._dataset, marks, image_id))
        return step.to_event()

    def set_reviewed(self, image_id: str, is_reviewed: bool) -> ChangeEvent:
        """Set an image's review mark. A review clears the model-labeled state; removing it restores that."""
        reviewed_key = REVIEWED_MARK, image_id
        state_key = STATE_MARK, image_id
        old_value = self._dataset.working_copy.marks.get(reviewed_key)
        marks: Marks
        if not is_reviewed:
            marks = {reviewed_key: None}
            if old_value == MODEL_LABELED and len(self._dataset.get_labels(image_id).boxes):
                marks[state_key] = MODEL_LABELED
        elif self._is_model_labeled(image_id):
            marks = {reviewed_key: MODEL_LABELED, state_key: None}
        else:
            marks = {reviewed_key: old_value or "1"}
        description = "Mark as reviewed" if is_reviewed else "Mark as not reviewed"
        return self._undo_stack.apply_step(description, build_marks_edit(self._dataset, marks, image_id))

    def mark_as_background(self, image_id: str) -> ChangeEvent:
        """Confirm that an image contains no objects, and mark it as reviewed."""
        dataset = self._dataset
        with self._undo_stack.record_step("Mark as background image") as step:
            labels = load_editable_labels(dataset, image_id)
            if len(labels.boxes):
                raise BoxwrightError("An image with boxes cannot be a background image; delete them first")
            marks: Marks = {(STATE_MARK, image_id): LabelState.EMPTY, (REVIEWED_MARK, image_id): "1"}
            if labels.document:
                edit = build_marks_edit(dataset, marks, image_id)
            else:
                content = get_document_or_empty(dataset, image_id, labels).to_bytes()
                edit = build_document_edit(dataset, image_id, labels, content=content, marks=marks)
            self._undo_stack.apply_edit(edit)
        return step.to_event()

    def set_label_states(self, image_ids: Sequence[str], state: LabelState) -> ChangeEvent:
        """Declare images whose documents are empty to be `EMPTY` or `UNLABELED`. No label file changes."""
        edit = build_marks_edit(self._dataset, {(STATE_MARK, image_id): state for image_id in image_ids})
        description = "Mark as background images" if state == LabelState.EMPTY else "Mark as unlabeled"
        return self._undo_stack.apply_step(description, edit._replace(image_ids=tuple(image_ids)))

    def dismiss_prediction(self, image_id: str, class_name: str, xyxy: ArrayLike) -> ChangeEvent:
        """Record that the prediction at the (4,) box `xyxy` should not be proposed again."""
        dismissal = class_name, np.asarray(xyxy, float).ravel().tolist()
        dismissals = [*self._dataset.get_dismissed_predictions(image_id), dismissal]
        edit = build_marks_edit(self._dataset, {(DISMISSED_MARK, image_id): json.dumps(dismissals)}, image_id)
        return self._undo_stack.apply_step("Dismiss a prediction", edit)

    def _select_state_mark(self, image_id: str, box_count: int) -> str | None:
        """Return the image's state mark after an edit that leaves it with `box_count` boxes."""
        if not box_count:
            # Deleting the last box does not confirm that the image is a background image.
            return LabelState.UNLABELED
        # Correcting one of a model's boxes does not verify the others.
        return MODEL_LABELED if self._is_model_labeled(image_id) else None

    def _is_model_labeled(self, image_id: str) -> bool:
        has_mark = self._dataset.working_copy.marks.get((STATE_MARK, image_id)) == MODEL_LABELED
        return has_mark and self._dataset.get_labels(image_id).is_model_labeled
