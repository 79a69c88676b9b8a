"""Click to box: previews, adds, refines and tightens boxes with SAM."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from PySide6.QtCore import QObject, Signal

from app.state.display.editing import EditingController
from app.state.display.label_priors import LabelPriorsController
from app.state.display.overlay import OverlayController
from app.state.display.segmentation import SegmentationController
from app.state.display.source import DisplaySource
from app.state.notifications import Notifications
from model.boxes import FloatArray
from model.segmentation.prompts import MaskBoxes, PointLabel, Prompt
from model.segmentation.ranking import rank_mask_boxes

type _Point = tuple[float, float]


@dataclass(frozen=True, eq=False)
class _Choice:
    """The boxes for one prompt, best first, and the index of the one in use."""

    prompt: Prompt
    ranked_xyxy: FloatArray
    index: int = 0

    @property
    def xyxy(self) -> FloatArray:
        """Shape (1, 4)."""
        return self.ranked_xyxy[[self.index]]

    def get_next(self) -> _Choice:
        return replace(self, index=(self.index + 1) % len(self.ranked_xyxy))


class ClickToBoxController(QObject):
    """Holds the mode, the hover preview, and the prompt of the last box. Points are in image pixels."""

    changed = Signal()
    """`is_enabled` or `preview_xyxy` changed."""
    box_found = Signal(object)
    """The (1, 4) xyxy of a box to add. The receiver adds and selects it."""

    def __init__(
        self,
        *,
        segmentation: SegmentationController,
        display: DisplaySource,
        overlay: OverlayController,
        editing: EditingController,
        label_priors: LabelPriorsController,
        notifications: Notifications,
    ) -> None:
        super().__init__()
        self.segmentation = segmentation
        self.is_enabled = False
        self._display = display
        self._overlay = overlay
        self._editing = editing
        self._label_priors = label_priors
        self._notifications = notifications
        self._hover_point: _Point | None = None
        self._preview: _Choice | None = None
        self._last_choice: _Choice | None = None
        """The choice that the last added, refined or tightened box came from."""
        display.changed.connect(self._on_display_changed)
        segmentation.stopped.connect(partial(self.set_enabled, False))

    @property
    def preview_xyxy(self) -> FloatArray | None:
        return self._preview.xyxy if self._preview else None

    def set_enabled(self, is_enabled: bool) -> None:
        def apply_mode() -> None:
            self.is_enabled = is_enabled
            self._hover_point = None
            self._preview = None
            self.segmentation.set_encoding_ahead(is_enabled)
            self.changed.emit()

        if is_enabled:
            self.segmentation.start_process(apply_mode)
        else:
            apply_mode()

    def set_hover_point(self, point: _Point | None) -> None:
        """Preview the box that a click at `point` would add. There is none inside a selected box."""
        if point and not (self.is_enabled and self._is_in_image(point) and not self._is_in_selection(point)):
            point = None
        if point == self._hover_point:
            return
        self._hover_point = point
        if point:
            self._request_choice(Prompt.from_click(point), self._set_preview, is_preview=True)
        else:
            self._set_preview(None)

    def add_box_at(self, point: _Point, tolerance: float) -> None:
        """Add the object at `point`, as previewed if that was within `tolerance` pixels of it.

        A point inside the selected box refines that box instead.
        """
        if self._is_in_selection(point):
            self.refine_selected(point, is_object=True)
        elif self._preview and math.dist(self._preview.prompt.points[0], point) <= tolerance:
            self._add_box(self._preview)
        elif self._is_in_image(point):
            self._request_choice(Prompt.from_click(point), self._add_box)

    def refine_selected(self, point: _Point, *, is_object: bool) -> None:
        """Segment the selected box again, with `point` inside or outside its object."""
        selected = self._overlay.selected_boxes
        if len(selected) != 1:
            self._notifications.show_info(
                "Add or select one box first. Shift+click and Ctrl+click refine it."
            )
        elif self._is_in_image(point):
            choice = self._get_selected_choice()
            prompt = choice.prompt if choice else Prompt.from_box(tuple(selected.xyxy[0].tolist()))
            prompt = prompt.add_point(point, PointLabel.OBJECT if is_object else PointLabel.BACKGROUND)
            self._request_choice(prompt, partial(self._move_box, int(selected.ids[0]), "Refine box"))

    def tighten_selected(self) -> None:
        """Fit each selected box to the object in it."""

        def request_boxes() -> None:
            selected = self._overlay.selected_boxes
            for box_id, xyxy in zip(selected.ids.tolist(), selected.xyxy.tolist(), strict=True):
                self._request_choice(
                    Prompt.from_box(tuple(xyxy)), partial(self._move_box, box_id, "Tighten box")
                )

        self.segmentation.start_process(request_boxes)

    def cycle_masks(self) -> None:
        """Switch the preview, or else the box that was just added, to SAM's next mask."""
        if self._preview:
            self._set_preview(self._preview.get_next())
        elif choice := self._get_selected_choice():
            self._move_box(next(iter(self._overlay.selected_ids)), "Switch mask", choice.get_next())

    def _request_choice(
        self, prompt: Prompt, on_choice: Callable[[_Choice | None], object], *, is_preview: bool = False
    ) -> None:
        def on_boxes(boxes: MaskBoxes) -> None:
            if not len(boxes.xyxy) or self._overlay.labels is None:
                if not is_preview:
                    self._notifications.show_info("No object was found there. Drag to draw the box.")
                on_choice(None)
                return
            label_sizes = self._label_priors.priors.get_relative_sizes(self._editing.class_selection.class_id)
            on_choice(_Choice(prompt, rank_mask_boxes(boxes, prompt, self._overlay.labels.size, label_sizes)))

        self.segmentation.request_boxes(prompt, on_boxes, is_preview=is_preview)

    def _set_preview(self, choice: _Choice | None) -> None:
        choice = choice if self._hover_point else None
        if choice is not self._preview:
            self._preview = choice
            self.changed.emit()

    def _add_box(self, choice: _Choice | None) -> None:
        if choice:
            self._last_choice = choice
            self.box_found.emit(choice.xyxy)
            # Adding the box updates the hover point before the box is selected, so clear it afterwards.
            self.set_hover_point(None)

    def _move_box(self, box_id: int, description: str, choice: _Choice | None) -> None:
        if choice:
            self._last_choice = choice
            self._editing.set_coordinates([box_id], choice.xyxy, description)

    def _get_selected_choice(self) -> _Choice | None:
        """Return the last choice if its box, unchanged since, is the only one selected."""
        choice = self._last_choice
        xyxy = self._overlay.selected_boxes.xyxy
        # Some label formats round to whole pixels.
        return choice if choice and len(xyxy) == 1 and np.abs(xyxy - choice.xyxy).max() <= 1 else None

    def _is_in_image(self, point: _Point) -> bool:
        labels = self._overlay.labels
        return labels is not None and 0 <= point[0] <= labels.size[0] and 0 <= point[1] <= labels.size[1]

    def _is_in_selection(self, point: _Point) -> bool:
        xyxy = self._overlay.selected_boxes.xyxy
        return bool(((xyxy[:, :2] <= point) & (xyxy[:, 2:] >= point)).all(axis=1).any())

    def _on_display_changed(self) -> None:
        self._last_choice = None
        self.set_hover_point(None)
