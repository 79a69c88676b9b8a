"""The Label issues page: the label issues that an audit found."""

from collections import Counter
from collections.abc import Callable

from PySide6.QtCore import Qt
from PySide6.QtGui import QHideEvent, QKeySequence, QShortcut, QShowEvent
from PySide6.QtWidgets import QCheckBox, QPushButton, QWidget

from app.panels.review.issue_rendering import ISSUE_TITLES, build_issue_overlay, create_issue_tile
from app.state.display.scene import ReviewOverlay
from app.state.workspace import Workspace
from app.text_format import format_count
from app.widgets.controls import (
    TAB_FOCUS_ONLY,
    ElidedLabel,
    create_combo_box,
    create_hbox,
    create_label,
    create_push_button,
    create_vbox,
    set_accessible_text,
    set_style_role,
)
from app.widgets.gallery import Gallery, GalleryTile
from app.widgets.run_cancel_toggle import RunCancelToggle
from app.workers.crop_loader import create_crop_loader
from model.review.label_issues import LabelIssueType


class IssuesPage(QWidget):
    """A gallery of issues, each of which one key fixes or skips. The current one is shown on the canvas."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._workspace = workspace
        self.controller = controller = workspace.audit
        self.type_combo = create_combo_box("Issue type", "Show one type of issue, or all")
        for issue_type in (None, *LabelIssueType):
            self.type_combo.addItem("", issue_type)
        self.type_combo.activated.connect(self._on_type_activated)
        self._toggle = RunCancelToggle(
            self._start_audit,
            lambda: controller.report.job,
            "Compare every label with the model's predictions",
        )
        self.button = self._toggle.button
        self.unlikely_checkbox = _create_checkbox(
            "Unlikely issues", "Also list issues with a probability under 50%"
        )
        self.unlikely_checkbox.clicked.connect(controller.set_includes_unlikely)
        self.cross_validate_checkbox = _create_checkbox(
            "Cross-validate",
            "Check each image with a model trained on the others. Automatic if the model lacks the classes",
        )
        option_row = create_hbox(self.unlikely_checkbox, None, self.cross_validate_checkbox)
        self.warning_label = create_label(wrap=True)
        self.gallery = Gallery(create_crop_loader, "Likely label issues")
        self.gallery.tile_activated.connect(controller.show_issue)
        self.fix_label = ElidedLabel()
        self._fix_button = self._create_shortcut_button(
            "Fix", "F", controller.fix_current_issue, "Apply the suggested fix", "primary"
        )
        self._skip_button = self._create_shortcut_button(
            "Skip", "S", controller.skip_current_issue, "Dismiss this issue"
        )
        self._action_bar = QWidget()
        self._action_bar.setLayout(create_hbox(self.fix_label, self._skip_button, self._fix_button))
        top_row = create_hbox(self.type_combo, self.button)
        top_row.setStretch(0, 1)
        self.setLayout(
            create_vbox(
                top_row,
                option_row,
                self._toggle.progress_bar,
                self.warning_label,
                self.gallery,
                self._action_bar,
            )
        )

        controller.changed.connect(self._update_view)
        workspace.detection.model_changed.connect(self._update_view)
        workspace.session.opened.connect(self.gallery.crop_cache.clear)
        workspace.closing.connect(self.gallery.close_loader)

    def showEvent(self, event: QShowEvent) -> None:
        self._workspace.overlay.set_review_provider(self._get_review_overlay)
        self.controller.set_active(True)
        self._update_view()

    def hideEvent(self, event: QHideEvent) -> None:
        self._workspace.overlay.set_review_provider(None)
        self.controller.set_active(False)

    def _create_shortcut_button(
        self, text: str, key: str, on_click: Callable[[], None], tooltip: str, role: str = ""
    ) -> QPushButton:
        button = create_push_button(f"{text} ({key})", on_click, tooltip, role)
        # The shortcut is active regardless of focus, while its button is visible.
        shortcut = QShortcut(QKeySequence(key), button, on_click, context=Qt.ShortcutContext.WindowShortcut)
        shortcut.setAutoRepeat(False)
        return button

    def _start_audit(self) -> None:
        self.gallery.crop_cache.clear()
        self.gallery.reset_position()
        checkbox = self.cross_validate_checkbox
        self.controller.start_audit(cross_validate=checkbox.isEnabled() and checkbox.isChecked())

    def _on_type_activated(self, index: int) -> None:
        self.gallery.reset_position()
        self.controller.set_issue_type([None, *LabelIssueType][index])

    def _get_review_overlay(self, image_id: str) -> ReviewOverlay | None:
        issue = self.controller.current_issue
        dataset = self._workspace.session.dataset
        is_shown = issue and issue.image == image_id and self.controller.is_issue_displayed
        return build_issue_overlay(issue, dataset) if issue and dataset and is_shown else None

    def _update_view(self) -> None:
        if not self.isVisible():
            return
        controller = self.controller
        dataset = self._workspace.session.dataset
        report = controller.report.value
        issues = controller.issues
        self._toggle.refresh(
            "Rerun audit" if report else "Run audit",
            can_start=dataset is not None and not self._workspace.detection.is_loading,
            is_primary=not issues,
        )
        info = self._workspace.detection.info
        self.cross_validate_checkbox.setEnabled(bool(info and info.capabilities.can_train))
        all_issues = report.issues if report else ()
        unlikely_count = sum(not issue.is_likely for issue in all_issues)
        self.unlikely_checkbox.setText("Unlikely issues" + (f" ({unlikely_count:,})" if report else ""))
        self.unlikely_checkbox.setEnabled(report is not None)
        counts = Counter(
            issue.issue_type for issue in all_issues if controller.includes_unlikely or issue.is_likely
        )
        for index, issue_type in enumerate((None, *LabelIssueType)):
            count = "" if report is None else f" ({counts[issue_type] if issue_type else counts.total():,})"
            self.type_combo.setItemText(
                index, (ISSUE_TITLES[issue_type] if issue_type else "All types") + count
            )
        self.type_combo.setEnabled(report is not None)
        self.warning_label.setText(controller.report.error_message or (report.warning if report else ""))
        set_style_role(self.warning_label, "danger" if controller.report.error_message else "warning")
        self.warning_label.setVisible(bool(self.warning_label.text()))

        def create_tile(index: int) -> GalleryTile:
            assert dataset
            return create_issue_tile(issues[index], dataset)

        self.gallery.placeholder_text = self._get_hint()
        self.gallery.set_tiles(len(issues), create_tile)
        self.gallery.set_current_tile(controller.current_index if controller.current_issue else None)
        self._action_bar.setVisible(bool(issues))
        self.fix_label.setText(
            f"{controller.current_issue.fix_description}?"
            if controller.current_issue
            else "Pick one, or press F"
        )
        self._workspace.overlay.rebuild_scene()

    def _get_hint(self) -> str:
        report = self.controller.report
        info = self._workspace.detection.info
        if self._workspace.session.dataset is None:
            return "Open a folder of labeled images to check its labels."
        if report.job or (report.value and not report.is_up_to_date):
            return "Checking the labels.\nThe audit runs in the background."
        if report.error_message:
            return ""
        if report.value:
            qualifier = " of this type" if self.controller.issue_type else ""
            noun = "issue" if self.controller.includes_unlikely else "likely issue"
            return f"No {noun}{qualifier} is left in {format_count(len(report.value.images), 'image')}."
        if self._workspace.detection.is_loading:
            return "Loading the model…"
        if info is None:
            return "Choose a model in the toolbar to check your labels. With none, only duplicates are found."
        hint = (
            f"Press Run audit to have {info.name} find missing labels, wrong classes, localization errors "
            "and duplicates."
        )
        return (
            f"{hint} If it lacks your classes, it learns them first." if info.capabilities.can_train else hint
        )


def _create_checkbox(text: str, tooltip: str) -> QCheckBox:
    checkbox = QCheckBox(text)
    checkbox.setFocusPolicy(TAB_FOCUS_ONLY)
    set_accessible_text(checkbox, text, tooltip)
    return checkbox
