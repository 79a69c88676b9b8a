"""The Auto-label dialog: previews and accepts the model's predictions for many images."""

from collections.abc import Sequence
from contextlib import closing
from functools import partial
from typing import NamedTuple

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtWidgets import QCheckBox, QDialog, QGridLayout, QLabel, QScrollArea, QWidget

from app.state.jobs import JobSlot
from app.state.notifications import format_error
from app.state.workspace import Workspace
from app.text_format import format_count
from app.widgets.controls import (
    JumpSlider,
    create_hbox,
    create_label,
    create_push_button,
    create_vbox,
    escape_mnemonics,
    escape_tooltip,
    set_accessible_text,
)
from app.widgets.job_progress_bar import JobProgressBar
from app.widgets.painting import ALIGN_RIGHT
from app.workers.timers import CoalescingTimer
from model.class_names import match_class_ids
from model.data.editing.editor import ChangeEvent, DatasetEditor
from model.errors import ProgressCallback
from model.evaluation.batch_prediction import load_dataset_detector
from model.review.auto_label import (
    MIN_SCORE_THRESHOLD,
    AutoLabelCandidates,
    AutoLabelOptions,
    apply_auto_labels,
    find_auto_label_candidates,
)

_MAX_CLASS_NAME_LENGTH = 32
_HELP_TEXT = (
    "The images become model-labeled, and are neither trained on nor scored until you review them. "
    "Your own boxes, reviewed images and dismissed predictions stay as they are."
)


class _ClassRow(NamedTuple):
    checkbox: QCheckBox
    count_label: QLabel


class AutoLabelDialog(QDialog):
    """Modeless, so that the predictions can be inspected on the canvas while it is open."""

    def __init__(self, workspace: Workspace, parent: QWidget, image_ids: Sequence[str] | None = None) -> None:
        """`image_ids` defaults to the images in the list."""
        super().__init__(parent)
        self.setWindowTitle("Auto-label")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._workspace = workspace
        self._image_ids = workspace.navigator.image_ids if image_ids is None else image_ids
        self._candidates: AutoLabelCandidates | None = None
        self._job_slot = JobSlot(workspace.jobs)
        self.class_rows: dict[int, _ClassRow] = {}
        """By index in the candidates' classes."""
        self._update_timer = CoalescingTimer(self, self._update_view)

        self.threshold_slider = JumpSlider()
        set_accessible_text(
            self.threshold_slider, "Threshold", "Predictions with at least this confidence are accepted"
        )
        self.threshold_slider.setRange(round(100 * MIN_SCORE_THRESHOLD), 99)
        self.threshold_slider.setValue(round(100 * workspace.detection.score_threshold))
        self.threshold_slider.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
        self.threshold_slider.valueChanged.connect(self._update_timer.schedule)
        self._threshold_label = create_label()
        self.include_labeled_checkbox = QCheckBox("Also add to images that already have labels")
        self.include_labeled_checkbox.setToolTip(
            "They become model-labeled, and so leave training and scoring until reviewed"
        )
        self.include_labeled_checkbox.toggled.connect(self._update_timer.schedule)
        self._class_area = QScrollArea(widgetResizable=True)
        self._class_area.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self._progress_bar = JobProgressBar()
        self.total_label = create_label(role="heading", wrap=True)
        self.accept_button = create_push_button(
            "Accept", self._apply_labels, "One Undo takes all of it back", "primary"
        )
        self.accept_button.setDefault(True)
        self._create_layout()
        self.resize(440, 500)

        self.finished.connect(self._discard_job)
        for signal in (workspace.session.opened, workspace.detection.model_changed, workspace.closing):
            signal.connect(self.reject)
        workspace.session.edited.connect(self._on_edited)
        workspace.session.status_changed.connect(self._update_timer.schedule)
        self._start_prediction()

    def _create_layout(self) -> None:
        check_buttons = [
            create_push_button(
                text, partial(self._set_all_checked, is_checked), f"Tick {text.lower()} of the classes"
            )
            for text, is_checked in (("All", True), ("None", False))
        ]
        cancel_button = create_push_button("Cancel", self.reject, "Close, and accept nothing")
        self.setLayout(
            create_vbox(
                create_hbox(
                    create_label("Threshold"), self.threshold_slider, self._threshold_label, spacing=10
                ),
                self.include_labeled_checkbox,
                create_hbox(create_label("Classes", "heading"), None, *check_buttons),
                self._class_area,
                self._progress_bar,
                self.total_label,
                create_label(_HELP_TEXT, "muted", wrap=True),
                create_hbox(None, cancel_button, self.accept_button),
                margin=16,
                spacing=10,
            )
        )

    def _start_prediction(self) -> None:
        dataset = self._workspace.session.dataset
        config = self._workspace.detection.config
        image_ids = self._image_ids
        assert dataset is not None and config is not None

        def find_candidates(progress: ProgressCallback) -> AutoLabelCandidates:
            with closing(load_dataset_detector(config, dataset, len(image_ids), progress)) as detector:
                return find_auto_label_candidates(dataset, image_ids, detector, progress)

        job = self._job_slot.start_job(
            "Predicting",
            find_candidates,
            on_success=self._set_candidates,
            on_error=lambda error: self.total_label.setText(format_error(error)),
            on_finished=lambda: self._progress_bar.set_job(None),
            on_cancel=self.reject,
        )
        self._candidates = None
        self.total_label.setText(f"Predicting in {format_count(len(image_ids), 'image')}…")
        self._progress_bar.set_job(job)
        self._update_view()

    def _discard_job(self) -> None:
        self._job_slot.discard_job()
        self._progress_bar.set_job(None)

    def _on_edited(self, change: ChangeEvent) -> None:
        if change.classes_changed and self.isVisible():
            self._start_prediction()

    def _set_candidates(self, candidates: AutoLabelCandidates) -> None:
        """List the predicted classes: the dataset's own first, each group by descending box count."""
        self._candidates = candidates
        self.class_rows = {}
        class_count = len(candidates.classes)
        predictions = candidates.select_predictions(
            self._get_options()._replace(class_ids=range(class_count))
        )
        box_counts = np.bincount(predictions.boxes.class_ids, minlength=class_count)
        dataset_classes = self._workspace.session.class_names
        is_in_dataset = np.array(match_class_ids(candidates.classes, dataset_classes)) >= 0
        class_ids = np.unique(candidates.predictions.boxes.class_ids).tolist()
        class_ids.sort(key=lambda class_id: (not is_in_dataset[class_id], -box_counts[class_id]))
        container = QWidget()
        grid = QGridLayout(container)
        grid.setContentsMargins(0, 0, 8, 0)
        grid.setColumnStretch(0, 1)
        for row, class_id in enumerate(class_ids):
            is_new = bool(dataset_classes) and not is_in_dataset[class_id]
            checkbox = self._create_class_checkbox(candidates.classes[class_id], is_new=is_new)
            count_label = create_label(role="muted")
            self.class_rows[class_id] = _ClassRow(checkbox, count_label)
            grid.addWidget(checkbox, row, 0)
            grid.addWidget(count_label, row, 1, ALIGN_RIGHT)
        grid.setRowStretch(len(class_ids), 1)
        self._class_area.setWidget(container)
        self._update_view()

    def _create_class_checkbox(self, name: str, *, is_new: bool) -> QCheckBox:
        text = escape_mnemonics(name[:_MAX_CLASS_NAME_LENGTH])
        checkbox = QCheckBox(f"{text} (new class)" if is_new else text)
        checkbox.setToolTip(escape_tooltip(f"Accept the predictions of “{name}”"))
        checkbox.setChecked(not is_new and not self._workspace.overlay.is_class_hidden(name))
        checkbox.toggled.connect(self._update_timer.schedule)
        return checkbox

    def _set_all_checked(self, is_checked: bool) -> None:
        for row in self.class_rows.values():
            row.checkbox.setChecked(is_checked)

    def _get_options(self) -> AutoLabelOptions:
        return AutoLabelOptions(
            score_threshold=self.threshold_slider.value() / 100,
            class_ids=[class_id for class_id, row in self.class_rows.items() if row.checkbox.isChecked()],
            include_labeled=self.include_labeled_checkbox.isChecked(),
        )

    def _update_view(self) -> None:
        options = self._get_options()
        self._threshold_label.setText(f"{options.score_threshold:.2f}")
        self.accept_button.setEnabled(False)
        if (candidates := self._candidates) is None:
            return
        selected = candidates.select_predictions(options)
        available = candidates.select_predictions(options._replace(class_ids=list(self.class_rows)))
        selected_counts = np.bincount(selected.boxes.class_ids, minlength=len(candidates.classes))
        available_counts = np.bincount(available.boxes.class_ids, minlength=len(candidates.classes))
        for class_id, row in self.class_rows.items():
            if row.checkbox.isChecked():
                count = int(selected_counts[class_id])
                row.count_label.setText(format_count(count, "box", "boxes"))
            else:
                count = int(available_counts[class_id])
                row.count_label.setText(f"{count:,} left out")
            for widget in row:
                widget.setVisible(bool(count or available_counts[class_id]))
        if len(selected):
            image_count = np.count_nonzero(np.bincount(selected.image_indices))
            total_images = format_count(len(self._image_ids), "image")
            text = f"{format_count(len(selected), 'box', 'boxes')} in {image_count:,} of {total_images}."
        else:
            text = "Nothing to accept. Lower the threshold, tick a class, or list unlabeled images."
        if candidates.unreadable_count:
            text += f" {format_count(candidates.unreadable_count, 'image')} could not be read."
        self.total_label.setText(text)
        self.accept_button.setEnabled(len(selected) > 0 and self._workspace.session.can_edit)

    def _apply_labels(self) -> None:
        # The job outlives the dialog, so its callbacks capture no widget.
        session = self._workspace.session
        notifications = self._workspace.notifications
        dataset = session.dataset
        candidates = self._candidates
        options = self._get_options()
        assert dataset is not None and candidates is not None
        change: ChangeEvent | None = None

        def apply_edit(editor: DatasetEditor, progress: ProgressCallback) -> ChangeEvent | None:
            nonlocal change
            change = apply_auto_labels(dataset, editor, candidates, options, progress)
            return change

        def show_summary() -> None:
            image_count = len(change.images) if change else 0
            text = f"Accepted predictions in {format_count(image_count, 'image')}."
            notifications.show_info(f"{text} Undo takes them back." if image_count else text)

        session.apply_edit_in_background("Accepting predictions", apply_edit, show_summary)
        self.accept()
