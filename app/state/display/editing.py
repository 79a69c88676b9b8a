"""The user's edits to the boxes of the displayed image. Each action is one undo step."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from PySide6.QtCore import QObject

from app.state.dataset.navigator import ImageNavigator
from app.state.dataset.session import DatasetSession
from app.state.display.box_geometry import move_corner, offset_copies, translate_within_image
from app.state.display.class_selection import ClassSelection
from app.state.display.label_writer import LabelWriter
from app.state.display.overlay import OverlayController
from app.state.display.source import DisplaySource
from app.state.notifications import Notifications
from model.boxes import NO_ID, Boxes, FloatArray, box_area, clip_boxes_to_image
from model.data.editing.editor import DatasetEditor
from model.data.types import LabelState
from model.review.proposals import compare_with_labels

CLASS_KEYS = "1234567890"
"""The shortcut keys of the first ten classes."""


class EditingController(QObject):
    """Turns canvas gestures and commands into edits, and holds the current class and the clipboard."""

    def __init__(
        self,
        session: DatasetSession,
        navigator: ImageNavigator,
        display: DisplaySource,
        overlay: OverlayController,
        notifications: Notifications,
    ) -> None:
        super().__init__()
        self._session = session
        self._navigator = navigator
        self._display = display
        self._overlay = overlay
        self._notifications = notifications
        self._writer = LabelWriter(session, display, overlay, notifications)
        self.class_selection = ClassSelection(session)
        self._clipboard_boxes = Boxes.from_arrays()
        self._clipboard_class_names: Sequence[str] = ()

    @property
    def can_edit(self) -> bool:
        return self._writer.can_edit

    @property
    def can_paste(self) -> bool:
        return self.can_edit and len(self._clipboard_boxes) > 0

    @property
    def current_class(self) -> str | None:
        """The name of the class of new boxes, or None if the dataset has no classes."""
        class_id = self.class_selection.class_id
        return None if class_id is None else self._session.get_class_name(class_id)

    def assign_class(self, class_id: int) -> None:
        """Make `class_id` the current class, and assign it to the selected boxes."""
        # First, because the edit may load a class list that another program has reordered.
        self.class_selection.select_class(class_id)
        if self._overlay.selected_ids:
            self._writer.apply_edit(
                "Change class", partial(self._write_selected_class, class_id=class_id), select_added=True
            )

    def create_classes(self, names: Sequence[str], new_xyxy: FloatArray | None = None) -> None:
        """Add those of `names` that the dataset lacks, and make the first of `names` the current class.

        That class goes to a new box at the (1, 4) `new_xyxy`, or else to the selected boxes.
        """
        dataset = self._session.dataset
        if dataset is None:
            return
        names = list(dict.fromkeys(" ".join(name.split()) for name in names))

        def add_classes(editor: DatasetEditor) -> int:
            for name in names:
                if name not in dataset.classes:
                    editor.add_class(name)
            return dataset.classes.index(names[0])

        def add_classes_and_box(editor: DatasetEditor, image_id: str) -> None:
            class_id = add_classes(editor)
            if new_xyxy is None:
                self._write_selected_class(editor, image_id, class_id)
            else:
                self._writer.write_labels(editor, image_id, Boxes.from_arrays(new_xyxy, class_id))

        description = f"Add class {names[0]}" if len(names) == 1 else f"Add {len(names):,} classes"
        if new_xyxy is not None:
            self._writer.apply_edit("Draw box", add_classes_and_box, select_added=True)
        elif self._overlay.selected_ids and self.can_edit:
            self._writer.apply_edit(description, add_classes_and_box, select_added=True)
        else:
            self._session.apply_edit(description, add_classes)
        if names[0] in dataset.classes:
            self.class_selection.select_class(dataset.classes.index(names[0]))

    def add_box(self, xyxy: FloatArray, class_id: int) -> None:
        self.class_selection.select_class(class_id)
        self._writer.store_labels("Draw box", Boxes.from_arrays(xyxy, class_id))

    def set_coordinates(self, ids: Sequence[int], xyxy: FloatArray, description: str) -> None:
        """Move the boxes `ids` to (N, 4) pixel `xyxy`, in scene order. Predictions become labels."""
        scene = self._overlay.scene
        boxes = scene.boxes[scene.get_rows(ids)]
        if len(boxes) == len(xyxy) and not np.array_equal(boxes.xyxy, xyxy):
            self._writer.store_labels(description, boxes.replace(xyxy=xyxy), scene.get_predictions(ids))

    def nudge_selected(self, dx: float, dy: float) -> None:
        selected = self._overlay.selected_boxes
        if len(selected) and self._overlay.labels:
            xyxy = translate_within_image(selected.xyxy, dx, dy, self._overlay.labels.size)
            self.set_coordinates(selected.ids.tolist(), xyxy, "Nudge")

    def resize_selected(self, dx: float, dy: float, *, is_top_left: bool) -> None:
        """Move the top-left or the bottom-right corner of each selected box by (`dx`, `dy`) pixels."""
        selected = self._overlay.selected_boxes
        if len(selected) and self._overlay.labels:
            xyxy = move_corner(selected.xyxy, dx, dy, self._overlay.labels.size, is_top_left=is_top_left)
            self.set_coordinates(selected.ids.tolist(), xyxy, "Resize box")

    def switch_to_runner_up(self) -> None:
        """Give each selected box the model's next class for its object. Predictions are not accepted."""
        scene = self._overlay.scene
        rows = scene.get_rows(self._overlay.selected_ids).tolist()
        runners_up = {row: runner_up for row in rows if len(runner_up := scene.get_runner_up(row))}
        relabeled = []
        for row, runner_up in runners_up.items():
            if scene.is_prediction[row]:
                self._overlay.show_runner_up(int(scene.boxes.ids[row]), int(runner_up.ids[0]))
            else:
                relabeled.append(scene.boxes[[row]].replace(class_ids=runner_up.class_ids))
        if relabeled:
            labels = Boxes.concatenate(relabeled)
            self._writer.store_labels("Change class", labels, dismissed=self._get_overruled_proposals(labels))
        elif not runners_up:
            self._notifications.show_info(
                "The model predicts no other class for this object at this confidence."
            )

    def accept_selected(self) -> None:
        """Turn the selected predictions into labels. A class conflict only changes the existing label."""
        scene = self._overlay.scene
        labels = self._overlay.labels
        predictions = self._remove_matched(scene.get_predictions(self._overlay.selected_ids))
        if not len(predictions) or labels is None:
            return
        accepted = []
        for row, box_id in enumerate(predictions.ids.tolist()):
            if box_id in scene.class_conflicts:
                label = labels.boxes[labels.boxes.ids == scene.class_conflicts[box_id]]
                accepted.append(label.replace(class_ids=predictions.class_ids[row]))
            else:
                accepted.append(predictions[[row]])
        overruled = self._get_overruled_proposals(predictions)
        if self._writer.store_labels("Accept prediction", Boxes.concatenate(accepted), overruled):
            self._select_next_prediction()

    def accept_all(self) -> None:
        """Accept every prediction that conflicts with no label: a bulk action never overrides the user."""
        scene = self._overlay.scene
        predictions = self._remove_matched(scene.boxes[scene.is_prediction])
        accepted = predictions[~np.isin(predictions.ids, list(scene.class_conflicts))]
        is_foreign = self._writer.get_foreign_mask(accepted, scene.class_names)
        # Separately, so that only the foreign classes wait for confirmation.
        for boxes in (accepted[~is_foreign], accepted[is_foreign]):
            overruled = self._get_overruled_proposals(boxes)
            if len(boxes) and self._writer.store_labels("Accept all predictions", boxes, overruled):
                self._overlay.select_boxes(())
        if len(accepted) < len(predictions):
            self._notifications.show_info(
                "Predictions marked “≠ label” were left. Select one and press Enter to take its class."
            )

    def delete_selected(self) -> None:
        """Delete the selected labels and dismiss the selected predictions."""
        scene = self._overlay.scene
        deleted_ids = scene.get_labels(self._overlay.selected_ids).ids
        dismissed = scene.get_predictions(self._overlay.selected_ids)
        # Unless it is also dismissed, a deleted auto-label would be predicted and auto-labeled again.
        if self._overlay.labels and self._overlay.labels.is_model_labeled:
            dismissed = self._overlay.selected_boxes

        def delete_boxes(editor: DatasetEditor, image_id: str) -> None:
            if len(deleted_ids) and self._overlay.labels:
                labels = self._overlay.labels.boxes
                editor.set_boxes(image_id, labels[~np.isin(labels.ids, deleted_ids)], "Delete")
            self._writer.dismiss_predictions(editor, image_id, dismissed)

        if len(deleted_ids):
            self._writer.apply_edit("Delete box", delete_boxes)
        elif scene.highlights:
            self._notifications.show_info(
                "A scored prediction cannot be dismissed. Press Enter if it is right."
            )
        elif len(dismissed):
            self._writer.apply_edit("Dismiss prediction", delete_boxes)
            self._select_next_prediction()

    def copy_boxes(self) -> None:
        """Copy the selected boxes, or every visible label if none is selected."""
        scene = self._overlay.scene
        boxes = (
            self._overlay.selected_boxes if self._overlay.selected_ids else scene.boxes[~scene.is_prediction]
        )
        self._clipboard_boxes = boxes.replace(ids=NO_ID)
        self._clipboard_class_names = scene.class_names

    def paste_boxes(self) -> None:
        """Add the copied boxes, clipped to the image, and offset if any coincides with a label."""
        if (labels := self._overlay.labels) is None:
            return
        boxes = self._clipboard_boxes
        existing_xyxy = {tuple(xyxy) for xyxy in labels.boxes.xyxy.round().tolist()}
        if any(tuple(xyxy) in existing_xyxy for xyxy in boxes.xyxy.round().tolist()):
            boxes = offset_copies(boxes, labels.size)
        boxes = boxes.replace(xyxy=clip_boxes_to_image(boxes.xyxy, labels.size))
        boxes_in_image = boxes[box_area(boxes.xyxy) >= 1]
        if len(boxes_in_image):
            self._writer.store_labels("Paste", boxes_in_image, class_names=self._clipboard_class_names)
        if len(boxes_in_image) < len(boxes):
            self._notifications.show_info("Copied boxes that lie outside this image were left out.")

    def duplicate_selected(self) -> None:
        if self._overlay.labels and self._overlay.selected_ids:
            copies = offset_copies(self._overlay.selected_boxes.replace(ids=NO_ID), self._overlay.labels.size)
            self._writer.store_labels("Duplicate", copies)

    def mark_reviewed(self) -> None:
        """Mark the image as reviewed, and go to the next one."""
        if self._overlay.labels and not self._overlay.labels.is_reviewed:
            if self._overlay.labels.state == LabelState.UNLABELED:
                self._notifications.show_info(
                    "Reviewed images with no boxes stay unlabeled. Press N to mark a background image."
                )
            self._writer.apply_edit(
                "Mark reviewed", lambda editor, image_id: editor.set_reviewed(image_id, True)
            )
        self._navigator.step_by(1)

    def unmark_reviewed(self) -> None:
        self._writer.apply_edit(
            "Mark not reviewed", lambda editor, image_id: editor.set_reviewed(image_id, False)
        )

    def mark_background(self) -> None:
        """Record that the image contains no objects, and go to the next one."""
        if self._overlay.labels and len(self._overlay.labels.boxes):
            self._notifications.show_info(
                "This image has labels. Delete them first if it is a background image."
            )
        elif self._writer.apply_edit(
            "Mark as background", lambda editor, image_id: editor.mark_as_background(image_id)
        ):
            self._navigator.step_by(1)

    def restore_original(self) -> None:
        if image_id := self._display.image_id:
            self._session.apply_edit_in_background(
                "Restoring labels", lambda editor, _: editor.restore_original(image_id)
            )

    def _write_selected_class(self, editor: DatasetEditor, image_id: str, class_id: int) -> None:
        scene = self._overlay.scene
        self._writer.write_labels(editor, image_id, self._overlay.selected_boxes.replace(class_ids=class_id))
        self._writer.dismiss_predictions(editor, image_id, scene.get_predictions(self._overlay.selected_ids))

    def _get_overruled_proposals(self, boxes: Boxes) -> Boxes:
        """Return the proposals for the objects of `boxes` that have another class than those boxes."""
        object_predictions = self._overlay.scene.object_predictions
        overruled = []
        for row, class_id in enumerate(boxes.class_ids):
            proposal = object_predictions.get_object_predictions(boxes[[row]])[:1]
            overruled.append(proposal[proposal.class_ids != class_id])
        return Boxes.concatenate(overruled)

    def _remove_matched(self, predictions: Boxes) -> Boxes:
        """Drop the predictions that duplicate a label."""
        if self._overlay.labels is None:
            return predictions
        is_matched, _, _ = compare_with_labels(predictions, self._overlay.labels.boxes)
        return predictions[~is_matched]

    def _select_next_prediction(self) -> None:
        """Select the first remaining prediction, so that Enter and Delete alone can review an image."""
        scene = self._overlay.scene
        self._overlay.select_boxes(scene.boxes.ids[scene.is_prediction][:1].tolist())
