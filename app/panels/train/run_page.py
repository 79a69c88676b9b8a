"""The page for the current or most recent training run."""

from functools import partial

from PySide6.QtCore import Qt
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QFrame, QGridLayout, QProgressBar, QScrollArea, QWidget

from app.panels.train.curves import TrainingCurves
from app.panels.train.formatting import format_duration
from app.panels.train.previews import PreviewGrid
from app.state.notifications import NotificationAction
from app.state.training.controller import TrainingController
from app.state.training.run_state import TrainingRunState, format_score_change
from app.state.workspace import Workspace
from app.text_format import format_count
from app.widgets.controls import (
    TAB_FOCUS_ONLY,
    create_hbox,
    create_label,
    create_push_button,
    create_vbox,
    escape_mnemonics,
    escape_tooltip,
    set_accessible_text,
    set_style_role,
)
from model.training.events import TrainingResult

_PROGRESS_STEPS = 1000
_MAX_TOOLTIP_CLASSES = 30
_MAX_ACTION_TEXT_WIDTHS = (0, 280, 200, 130)
"""In pixels, indexed by the number of actions, so that the buttons fit the narrowest panel."""


class MetricsComparison(QWidget):
    """Validation mAP before and after training, with per-class AP50 in the tooltip."""

    def __init__(self) -> None:
        super().__init__()
        self.map50 = create_label(role="title")
        self.map50_95 = create_label(role="title")
        self.description_label = create_label(role="muted", wrap=True)
        grid = QGridLayout(self)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setVerticalSpacing(0)
        grid.setHorizontalSpacing(20)
        for index, (name, value_label) in enumerate({"mAP50": self.map50, "mAP50:95": self.map50_95}.items()):
            grid.addWidget(create_label(name, "heading"), 0, index)
            grid.addWidget(value_label, 1, index)
        grid.addWidget(self.description_label, 2, 0, 1, 2)

    def show_result(self, result: TrainingResult, validation_image_count: int) -> None:
        before = result.before
        after = result.after
        evaluated_count = result.validation_image_count
        self.map50.setText(format_score_change(before.map50, after.map50))
        self.map50_95.setText(format_score_change(before.map50_95, after.map50_95))
        images = format_count(max(validation_image_count, evaluated_count), "validation image")
        prefix = f"{evaluated_count:,} of " if evaluated_count < validation_image_count else ""
        self.description_label.setText(
            f"Before and after {format_duration(result.elapsed_seconds)}, on the same {prefix}{images}. "
            f"{result.epochs:.1f} epochs, {result.settings.description}."
        )
        lines = [
            f"{name}: {format_score_change(before.ap50.get(name, 0), ap)}" for name, ap in after.ap50.items()
        ]
        self.setToolTip(escape_tooltip("\n".join(["AP50 by class", *lines[:_MAX_TOOLTIP_CLASSES]])))


class RunPage(QScrollArea):
    """A run's status, follow-up actions, metrics, curves and previews."""

    def __init__(self, workspace: Workspace, training: TrainingController) -> None:
        super().__init__(widgetResizable=True)
        self._workspace = workspace
        self._training = training
        self._actions: list[NotificationAction] = []
        self.status_label = create_label(wrap=True)
        self.warning_label = create_label(role="warning", wrap=True)
        self.progress = QProgressBar(textVisible=False)
        self.metrics = MetricsComparison()
        self.curves = TrainingCurves()
        self.previews = PreviewGrid()
        self._buttons = [create_push_button("", partial(self._trigger_action, index)) for index in range(3)]
        self._preview_placeholder = create_label(
            "Predictions on validation images will appear here.", "muted", wrap=True
        )
        self._preview_placeholder.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self._content = content = QWidget()
        widgets = (
            self.status_label,
            self.progress,
            create_hbox(*self._buttons, None),
            self.metrics,
            self.warning_label,
            self.curves,
        )
        self._layout = create_vbox(*widgets, self._preview_placeholder, self.previews, None, spacing=8)
        content.setLayout(self._layout)
        for label in (self.status_label, self.warning_label):
            label.setMinimumWidth(1)
        self.setWidget(content)
        self.setFrameShape(QFrame.Shape.NoFrame)
        set_accessible_text(self, "This run")
        self.setFocusPolicy(TAB_FOCUS_ONLY)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.previews.image_activated.connect(self._reveal_image)
        workspace.closing.connect(self.previews.close_loader)

    def resizeEvent(self, event: QResizeEvent) -> None:
        # Always reserve the scroll bar's width. Preview height depends on width, so it would oscillate.
        self._content.setFixedWidth(max(self.width() - self.verticalScrollBar().sizeHint().width(), 0))
        super().resizeEvent(event)

    def show_run(self, run_state: TrainingRunState) -> None:
        self.status_label.setText(
            self._training.get_outcome_text() if run_state.is_finished else self._format_progress(run_state)
        )
        set_style_role(
            self.status_label, "danger" if run_state.is_finished and run_state.error_message else ""
        )
        self.progress.setVisible(not run_state.is_finished)
        self.progress.setRange(0, _PROGRESS_STEPS if run_state.last_step else 0)
        self.progress.setValue(
            round(run_state.last_step.progress * _PROGRESS_STEPS) if run_state.last_step else 0
        )
        self.metrics.setVisible(run_state.is_finished and run_state.result is not None)
        if run_state.result:
            self.metrics.show_result(run_state.result, run_state.validation_image_count)
        self.warning_label.setText("\n".join(run_state.warnings))
        self.warning_label.setVisible(bool(run_state.warnings))
        self.curves.setVisible(run_state.last_step is not None or not run_state.is_finished)
        self.curves.show_run(run_state)
        # The curves are above the previews during a run, and below them afterwards.
        self._layout.removeWidget(self.curves)
        index = (
            self._layout.indexOf(self.previews) + 1
            if run_state.is_finished
            else self._layout.indexOf(self._preview_placeholder)
        )
        self._layout.insertWidget(index, self.curves)
        self.previews.show_run(run_state)
        self._preview_placeholder.setVisible(not (run_state.is_finished or self.previews.tiles))
        self._refresh_actions(run_state)

    def _refresh_actions(self, run_state: TrainingRunState) -> None:
        training = self._training
        path = run_state.checkpoint_path
        self._actions = training.get_outcome_actions()
        if (
            run_state.is_finished
            and run_state.result
            and path
            and training.is_run_dataset_open
            and training.history.get_comparison_model(path)
        ):
            self._actions.append(("Compare", lambda: training.history.request_comparison(path)))
        for index, button in enumerate(self._buttons):
            button.setVisible(index < len(self._actions))
        for button, (text, _) in zip(self._buttons, self._actions, strict=False):
            max_width = _MAX_ACTION_TEXT_WIDTHS[len(self._actions)]
            elided_text = self.fontMetrics().elidedText(text, Qt.TextElideMode.ElideRight, max_width)
            button.setToolTip(escape_tooltip(text))
            button.setText(escape_mnemonics(elided_text))

    def _trigger_action(self, index: int) -> None:
        self._actions[index][1]()

    def _format_progress(self, run_state: TrainingRunState) -> str:
        if run_state.is_stopping:
            return "Stopping, and keeping the best model so far…"
        if run_state.start_event is None:
            return "Loading the model…" if run_state.checkpoint_path else "Reading the labels…"
        if run_state.last_step is None:
            return "Fitting the heads to cached features…"
        remaining = (
            f"{format_duration(run_state.last_step.remaining_seconds)} left"
            if run_state.last_step.progress < 1
            else "Scoring"
        )
        event = run_state.start_event
        setup = f"{event.input_description} · {event.device} {event.precision}"
        return f"{remaining} · epoch {run_state.last_step.epochs:.1f} · {setup}"

    def _reveal_image(self, image_id: str) -> None:
        if self._training.is_run_dataset_open:
            self._workspace.reveal_box(image_id)
