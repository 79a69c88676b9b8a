"""Applies edits to the labels of the displayed image."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray
from PySide6.QtCore import QObject

from app.state.dataset.session import DatasetSession
from app.state.display.box_geometry import upsert_boxes
from app.state.display.overlay import OverlayController
from app.state.display.source import DisplaySource
from app.state.notifications import Notifications
from model.boxes import Boxes
from model.class_names import format_name_list
from model.data.editing.editor import DatasetEditor
from model.review.proposals import find_dataset_class_id, resolve_classes

_NEW_CLASS_TOPIC = "new class"


class LabelWriter(QObject):
    """Rejects edits of a stale image, and asks before a box adds a class to a dataset that has classes."""

    def __init__(
        self,
        session: DatasetSession,
        display: DisplaySource,
        overlay: OverlayController,
        notifications: Notifications,
    ) -> None:
        super().__init__()
        self._session = session
        self._display = display
        self._overlay = overlay
        self._notifications = notifications
        self._written_class_ids: set[int] = set()
        display.changed.connect(self._clear_prompt)
        session.edited.connect(self._clear_prompt)

    @property
    def can_edit(self) -> bool:
        return (
            self._session.can_edit and self._display.shows_current_image and self._overlay.labels is not None
        )

    def get_foreign_mask(self, boxes: Boxes, class_names: Sequence[str]) -> NDArray[np.bool_]:
        """Return the mask of `boxes`, indexing `class_names`, whose class needs confirmation to be added."""
        dataset = self._session.dataset
        if dataset is None or not dataset.active_class_ids:
            return np.zeros(len(boxes), bool)
        foreign_ids = [
            class_id
            for class_id in set(boxes.class_ids.tolist())
            if find_dataset_class_id(dataset, class_id, class_names) is None
        ]
        return np.isin(boxes.class_ids, foreign_ids)

    def apply_edit(
        self, description: str, edit: Callable[[DatasetEditor, str], object], *, select_added: bool = False
    ) -> bool:
        """Call `edit(editor, image_id)` as one undo step. Return False if it was rejected."""
        image_id = self._display.image_id
        labels = self._overlay.labels
        if not (self.can_edit and image_id and labels):
            return False
        if self._session.reload_if_changed(image_id):
            self._notifications.show_error(
                "Another program has just changed these labels. Check them, and repeat the edit."
            )
            return False
        self._written_class_ids = set()
        if not self._session.apply_edit(description, lambda editor: edit(editor, image_id)):
            return False
        class_names = self._overlay.scene.class_names
        self._overlay.set_classes_hidden([class_names[index] for index in self._written_class_ids], False)
        if select_added and self._overlay.labels:
            added_ids = np.setdiff1d(self._overlay.labels.boxes.ids, labels.boxes.ids)
            self._overlay.select_boxes([*self._overlay.selected_ids, *added_ids.tolist()])
        return True

    def store_labels(
        self,
        description: str,
        boxes: Boxes,
        dismissed: Boxes | None = None,
        class_names: Sequence[str] | None = None,
    ) -> bool:
        """Add or replace labels by id, and select them. Return False if that was rejected or deferred.

        The class ids of `boxes` index `class_names`, by default the scene's. `dismissed` holds the
        predictions that `boxes` correct, which would otherwise reappear beside them.
        """
        dataset = self._session.dataset
        previous_labels = self._overlay.labels
        if dataset is None or previous_labels is None or not self.can_edit:
            return False
        class_names = class_names or self._overlay.scene.class_names
        had_classes = bool(dataset.active_class_ids)

        def write_boxes(editor: DatasetEditor, image_id: str) -> None:
            self.write_labels(editor, image_id, resolve_classes(dataset, editor, boxes, class_names))
            if dismissed is not None:
                self.dismiss_predictions(editor, image_id, dismissed)

        def apply_and_select() -> bool:
            if not self.apply_edit(description, write_boxes) or self._overlay.labels is None:
                return False
            added_ids = np.setdiff1d(self._overlay.labels.boxes.ids, previous_labels.boxes.ids)
            self._overlay.select_boxes([*boxes.ids.tolist(), *added_ids.tolist()])
            if not had_classes:
                self._report_hidden_predictions()
            return True

        foreign_ids = np.unique(boxes.class_ids[self.get_foreign_mask(boxes, class_names)])
        if not len(foreign_ids):
            return apply_and_select()
        names = format_name_list([f"“{class_names[class_id]}”" for class_id in foreign_ids])
        noun = "class" if len(foreign_ids) == 1 else "classes"
        self._notifications.show_prompt(
            f"This dataset does not have the {noun} {names}.",
            (f"Add the {noun}", apply_and_select),
            topic=_NEW_CLASS_TOPIC,
        )
        return False

    def write_labels(self, editor: DatasetEditor, image_id: str, boxes: Boxes) -> None:
        """Within `apply_edit`, add or replace labels by id. `boxes` has the dataset's class ids."""
        assert self._overlay.labels is not None
        new_labels = upsert_boxes(self._overlay.labels.boxes, boxes.replace(scores=1))
        editor.set_boxes(image_id, new_labels, "Edit boxes")
        self._written_class_ids = set(boxes.class_ids.tolist())

    def dismiss_predictions(self, editor: DatasetEditor, image_id: str, boxes: Boxes) -> None:
        """Within `apply_edit`, dismiss `boxes` and the proposals that they are displayed in place of."""
        scene = self._overlay.scene
        predictions = scene.object_predictions.predictions
        boxes = Boxes.concatenate([boxes, predictions[np.isin(predictions.ids, boxes.ids)]])
        dismissals = zip(boxes.class_ids.tolist(), map(tuple, boxes.xyxy.tolist()), strict=True)
        for class_id, xyxy in dict.fromkeys(dismissals):
            editor.dismiss_prediction(image_id, scene.class_names[class_id], xyxy)

    def _report_hidden_predictions(self) -> None:
        if self._overlay.scene.hidden_foreign_count:
            self._notifications.show_info(
                "This dataset now has classes, so predictions of other classes are hidden.",
                ("Show them (O)", lambda: self._overlay.set_foreign_classes_visible(True)),
            )

    def _clear_prompt(self) -> None:
        self._notifications.clear_topic(_NEW_CLASS_TOPIC)
