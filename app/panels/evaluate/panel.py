"""The Evaluate panel: the run bar, the metrics header and the result pages."""

from collections.abc import Callable
from pathlib import Path
from typing import cast

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction, QHideEvent, QShowEvent
from PySide6.QtWidgets import QListView, QSizePolicy, QStackedWidget, QWidget

from app.panels.evaluate.class_mapping_dialog import ClassMappingDialog
from app.panels.evaluate.errors_page import ErrorsPage
from app.panels.evaluate.export_menu import ExportMenu
from app.panels.evaluate.match_overlay import build_match_overlay
from app.panels.evaluate.metrics_header import MetricsHeader
from app.panels.evaluate.pages import ClassesPage, ConfusionMatrixPage, CurvesPage, ResultPage, SummaryPage
from app.panels.evaluate.result_filter import ResultFilter
from app.panels.evaluate.run_bar import RunBar
from app.state.display.scene import ReviewOverlay
from app.state.workspace import Workspace
from app.theme import load_icon
from app.widgets.controls import (
    create_combo_box,
    create_hbox,
    create_label,
    create_segmented_control,
    create_tool_button,
    create_vbox,
    set_style_role,
)
from app.workers.timers import CoalescingTimer
from model.class_names import is_placeholder_class
from model.evaluation.matching import RULE_IOU_THRESHOLDS
from model.evaluation.reporting.plots import format_rule_title

_PAGE_TOOLTIPS = {
    "Curves": "Precision and recall at every confidence",
    "Classes": "The metrics of each class",
    "Matrix": "The confusion matrix",
    "Errors": "False positives and false negatives, by type",
    "Summary": "The VOC and COCO metrics",
}


class EvaluatePanel(QWidget):
    """Refreshes only the visible page. While shown, it colors the canvas's boxes by match type."""

    def __init__(self, workspace: Workspace, ask_model_path: Callable[[], Path | None]) -> None:
        super().__init__()
        self._workspace = workspace
        self.controller = controller = workspace.evaluation
        self._filter = result_filter = ResultFilter()
        self._class_names: tuple[str, ...] = ()
        self.run_bar = RunBar(workspace, controller, ask_model_path)
        self.message_label = create_label(wrap=True)
        self.message_label.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.class_mapping_dialog = ClassMappingDialog(controller, self)
        self.header = MetricsHeader(workspace, controller, self.class_mapping_dialog.show_mapping)
        self.curves = CurvesPage(result_filter, workspace.detection)
        self.classes = ClassesPage(result_filter, self.class_mapping_dialog.show_mapping)
        self.matrix = ConfusionMatrixPage(result_filter)
        self.errors = ErrorsPage(workspace, result_filter)
        self.summary = SummaryPage(controller)
        self._results_widget = self._create_results_widget()
        self.setLayout(
            create_vbox(self.run_bar, self.message_label, self._results_widget, margin=10, spacing=8)
        )

        self._page_update_timer = CoalescingTimer(self, self._update_page, delay_ms=0)
        result_filter.changed.connect(self._page_update_timer.schedule)
        result_filter.gallery_requested.connect(
            lambda: self.tabs.setCurrentIndex(self._pages.indexOf(self.errors))
        )
        controller.changed.connect(self._on_result_changed)
        controller.status_changed.connect(self._update_status)
        workspace.detection.model_changed.connect(self._update_status)
        workspace.session.opened.connect(self.errors.gallery.crop_cache.clear)
        self.run_bar.button.clicked.connect(lambda: self.errors.gallery.crop_cache.clear())
        self._update_status()

    def showEvent(self, event: QShowEvent) -> None:
        self._workspace.overlay.set_review_provider(self._get_review_overlay)
        self._on_tab_changed()

    def hideEvent(self, event: QHideEvent) -> None:
        self._workspace.overlay.set_review_provider(None)
        self.controller.set_active(False, needs_coco_summary=False)

    def _create_results_widget(self) -> QWidget:
        self.class_combo = create_combo_box("Class", "Look at one class, or all together")
        self.class_combo.activated.connect(lambda index: self._filter.set_class(index - 1 if index else None))
        self.iou_combo = create_combo_box(
            "IoU", "The IoU at which a prediction matches a label", min_characters=8
        )
        self.iou_combo.addItems(
            [format_rule_title(rule_index) for rule_index in range(len(RULE_IOU_THRESHOLDS))]
        )
        self.iou_combo.activated.connect(self.controller.set_iou_index)
        self.export_menu = ExportMenu(self._workspace, self.controller, self._filter, self)
        export_action = QAction(
            load_icon("export"), "Export", self, toolTip="Save a report, plots, tables or predictions"
        )
        export_action.setMenu(self.export_menu)
        filter_row = create_hbox(self.class_combo, self.iou_combo, create_tool_button(export_action))
        filter_row.setStretch(0, 1)

        self.tabs = create_segmented_control("View", _PAGE_TOOLTIPS)
        self._pages = QStackedWidget()
        for page in (self.curves, self.classes, self.matrix, self.errors, self.summary):
            self._pages.addWidget(page)
        self.tabs.currentChanged.connect(self._on_tab_changed)
        # Ignore the pages' size hints, which could make the window larger than the screen.
        self._pages.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        widget = QWidget()
        layout = create_vbox(self.header, filter_row, self.tabs, self._pages, spacing=8)
        layout.setStretchFactor(self._pages, 1)
        widget.setLayout(layout)
        widget.setSizePolicy(QSizePolicy.Policy.Preferred, QSizePolicy.Policy.Expanding)
        return widget

    def _get_review_overlay(self, image_id: str) -> ReviewOverlay | None:
        result = self.controller.result
        dataset = self._workspace.session.dataset
        is_evaluated_version = self.controller.file_monitor.is_baseline_displayed(image_id)
        return (
            build_match_overlay(result, dataset, image_id)
            if result and dataset and is_evaluated_version
            else None
        )

    def _on_tab_changed(self) -> None:
        self._pages.setCurrentIndex(self.tabs.currentIndex())
        self.controller.set_active(True, needs_coco_summary=self._pages.currentWidget() is self.summary)
        self._update_page()

    def _on_result_changed(self) -> None:
        result = self.controller.result
        if (classes := result.primary_evaluation.classes if result else ()) != self._class_names:
            self._class_names = classes
            self.class_combo.clear()
            self.class_combo.addItems(["All classes", *classes])
            for item_index, name in enumerate(classes, 1):
                cast(QListView, self.class_combo.view()).setRowHidden(item_index, is_placeholder_class(name))
            self._filter.reset()
        if self.isVisible():
            self._workspace.overlay.rebuild_scene()
            self._page_update_timer.schedule()

    def _update_page(self) -> None:
        page = self._pages.currentWidget()
        class_id = self._filter.class_id
        if (result := self.controller.result) and isinstance(page, ResultPage):
            self.class_combo.setCurrentIndex(0 if class_id is None else class_id + 1)
            self.class_combo.setEnabled(page not in (self.classes, self.summary))
            page.show_result(result)

    def _update_status(self) -> None:
        result = self.controller.result
        error_message = self.controller.error_message
        self.message_label.setText(error_message or self._get_hint())
        set_style_role(self.message_label, "danger" if error_message else "muted")
        self.message_label.setSizePolicy(
            QSizePolicy.Policy.Ignored,
            QSizePolicy.Policy.Preferred if result else QSizePolicy.Policy.Expanding,
        )
        self.message_label.setVisible(bool(error_message or not result))
        self._results_widget.setVisible(result is not None)
        if result:
            self.header.show_result(result)
            if self._pages.currentWidget() is self.summary:
                self._page_update_timer.schedule()

    def _get_hint(self) -> str:
        if self._workspace.session.dataset is None:
            return "Open a folder of labeled images to score a model on it."
        if self.controller.job:
            return "Running the model on the labeled images.\nEvaluation runs in the background."
        if (info := self._workspace.detection.info) is None:
            return "Choose a model in the toolbar to score it against your labels."
        return f"Press Evaluate to score {info.name} against your labels, and see where it goes wrong."
