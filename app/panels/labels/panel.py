"""The Labels panel: the class list, the box list, and the buttons that complete an image."""

from collections import Counter
from collections.abc import Mapping

from PySide6.QtCore import QPoint, Qt
from PySide6.QtGui import QAction, QResizeEvent
from PySide6.QtWidgets import QSplitter, QWidget

from app.panels.labels.box_list import BoxList
from app.panels.labels.class_list import ClassList, ClassRow
from app.panels.labels.class_menu import ClassMenu
from app.state.workspace import Workspace
from app.text_format import format_count
from app.widgets.controls import (
    ElidedLabel,
    create_action_button,
    create_hbox,
    create_label,
    create_push_button,
    create_vbox,
)
from app.widgets.name_picker import NamePicker
from app.workers.timers import CoalescingTimer
from model.data.types import LabelState

_MIN_CLASS_ROWS = 3
_MODEL_CLASS_ROWS = 6
_MAX_CLASS_LIST_FRACTION = 0.5
"""Of the height of both lists, until the user drags the splitter."""
# Video changes the scene far more often than a list can be read.
_VIDEO_REFRESH_MILLISECONDS = 100
_STILL_REFRESH_MILLISECONDS = 25


class LabelsPanel(QWidget):
    """Refreshes on a timer, so that the canvas is painted first."""

    def __init__(self, workspace: Workspace, actions: Mapping[str, QAction]) -> None:
        super().__init__()
        self._workspace = workspace
        self.classes = ClassList(workspace)
        self.boxes = BoxList(workspace)
        self.classes.menu_requested.connect(self._show_class_menu)
        self.add_class_button = create_push_button(
            "Add class", self._ask_new_class_name, "Add a class to the dataset"
        )
        self.foreign_classes_button = create_push_button(
            "",
            actions["show_foreign_classes"].trigger,
            "Predictions of classes that this dataset does not have (O)",
        )
        self.totals_label = ElidedLabel(muted=True)
        self.class_counts_label = ElidedLabel(muted=True)
        self.model_labeled_warning = create_label(
            "Model-labeled: not trained on or scored until you mark this image reviewed.",
            "warning",
            wrap=True,
        )
        self.model_labeled_warning.setMinimumWidth(1)
        class_heading = create_hbox(
            create_label("Classes", "heading"),
            create_label("shown / labeled in all", "muted"),
            None,
            self.add_class_button,
            spacing=10,
        )
        box_heading = create_vbox(
            create_hbox(create_label("This image", "heading"), self.totals_label, spacing=10),
            self.class_counts_label,
            self.model_labeled_warning,
            spacing=0,
        )
        for heading in (class_heading, box_heading):
            heading.setContentsMargins(10, 8, 10, 0)
        buttons = [
            create_action_button(actions["accept_all"]),
            create_action_button(actions["mark_background"]),
        ]
        button_row = create_hbox(
            *buttons, create_action_button(actions["mark_reviewed"], "primary"), margin=10
        )
        box_section = QWidget()
        foreign_classes_row = create_hbox(self.foreign_classes_button)
        foreign_classes_row.setContentsMargins(10, 0, 10, 0)
        box_section.setLayout(create_vbox(box_heading, self.boxes, foreign_classes_row, spacing=4))
        self.classes.setMinimumHeight(_MIN_CLASS_ROWS * self.classes.verticalHeader().defaultSectionSize())
        self.splitter = QSplitter(Qt.Orientation.Vertical, handleWidth=1, childrenCollapsible=False)
        self.splitter.addWidget(self.classes)
        self.splitter.addWidget(box_section)
        self.splitter.setStretchFactor(1, 1)
        self.splitter.splitterMoved.connect(self._on_splitter_moved)
        self.setLayout(create_vbox(class_heading, self.splitter, button_row, spacing=4))
        self._refresh_timer = CoalescingTimer(self, self.update_view)
        overlay = workspace.overlay
        for signal in (overlay.changed, overlay.selection_changed, workspace.session.status_changed):
            signal.connect(self._refresh_timer.schedule)
        workspace.editing.class_selection.changed.connect(self._on_current_class_changed)
        self.update_view()

    def update_view(self) -> None:
        workspace = self._workspace
        scene = self._workspace.overlay.scene
        self._refresh_timer.setInterval(
            _VIDEO_REFRESH_MILLISECONDS if workspace.playback.is_playing else _STILL_REFRESH_MILLISECONDS
        )
        self.add_class_button.setEnabled(workspace.session.can_edit)
        self.boxes.placeholder_text = self._get_hint()
        self.classes.update_rows()
        self._update_splitter()
        self._update_foreign_classes_button()
        self.boxes.update_rows()
        labels = workspace.overlay.labels
        self.model_labeled_warning.setVisible(bool(labels and labels.is_model_labeled))
        prediction_count = int(scene.is_prediction.sum())
        totals = ((len(scene.boxes) - prediction_count, "label"), (prediction_count, "prediction"))
        self.totals_label.setText(", ".join(format_count(count, noun) for count, noun in totals if count))
        class_counts = Counter(scene.boxes.class_ids.tolist()).most_common(8)
        self.class_counts_label.setText(
            " · ".join(f"{scene.class_names[index]} {count:,}" for index, count in class_counts)
        )

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._update_splitter()

    def _update_splitter(self) -> None:
        """Give the class list the height that the user chose, or else the height of its rows."""
        total_height = sum(self.splitter.sizes())
        height = self._workspace.settings.class_list_height
        if not height:
            # The model's classes vary between images, and would shift the layout.
            row_count = sum(row.class_id is not None for row in self.classes.rows)
            height = (row_count or _MODEL_CLASS_ROWS) * self.classes.verticalHeader().defaultSectionSize()
            height = min(height, round(_MAX_CLASS_LIST_FRACTION * total_height))
        height = max(height, self.classes.minimumHeight())
        if height != self.splitter.sizes()[0]:
            self.splitter.setSizes([height, max(total_height - height, 1)])

    def _on_splitter_moved(self) -> None:
        self._workspace.settings.class_list_height = self.splitter.sizes()[0]

    def _update_foreign_classes_button(self) -> None:
        overlay = self._workspace.overlay
        hidden_count = overlay.scene.hidden_foreign_count
        self.foreign_classes_button.setVisible(bool(hidden_count or overlay.shows_foreign_classes))
        self.foreign_classes_button.setText(
            "Hide predictions of other classes"
            if overlay.shows_foreign_classes
            else f"Show {format_count(hidden_count, 'prediction')} of other classes"
        )

    def _get_hint(self) -> str:
        workspace = self._workspace
        labels = self._workspace.overlay.labels
        if workspace.display.display_image is None:
            return "The labels and predictions of the image on the canvas are listed here."
        if labels and labels.state == LabelState.UNREADABLE:
            return "This image's label file cannot be read, so it is left as it is. See Problems."
        if labels and labels.state == LabelState.EMPTY:
            return "Marked as a background image."
        if workspace.overlay.hidden_classes and (labels or workspace.detection.info):
            return "Nothing to show. Some classes are hidden."
        if workspace.detection.is_loading:
            return "Loading the model…"
        if (
            workspace.detection.info
            and workspace.detection.get_predictions(workspace.display.display_image) is None
        ):
            return "Detecting…"
        if workspace.overlay.scene.hidden_foreign_count:
            return "The model found none of this dataset's classes. Drag on the image to draw a box."
        hint = (
            "Nothing found at this confidence."
            if workspace.detection.info
            else "Choose a model to see predictions."
        )
        return hint + (" Drag on the image to draw a box." if workspace.editing.can_edit else "")

    def _on_current_class_changed(self) -> None:
        self.update_view()
        for index in range(self.classes.row_count):
            if self.classes.is_row_selected(index):
                self.classes.set_current_row(index)

    def _show_class_menu(self, class_row: ClassRow, position: QPoint) -> None:
        ClassMenu(self._workspace, class_row, position, self).popup(position)

    def _ask_new_class_name(self) -> None:
        self._workspace.overlay.select_boxes(())
        create_classes = self._workspace.editing.create_classes
        picker = NamePicker(
            self,
            prompt="A class name, or a pasted list",
            names=(),
            on_picked=lambda name: create_classes([name]),
            create_verb="Create",
            on_list_picked=create_classes,
        )
        picker.show_at(
            self.add_class_button.mapToGlobal(
                self.add_class_button.rect().bottomRight() - QPoint(picker.width(), -4)
            )
        )
