"""The status bar: pointer hint, job progress, learning, review count, save status and inference latency."""

import time
from collections.abc import Callable

from PySide6.QtCore import QTimer
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QProgressBar, QStatusBar, QWidget

from app.state.jobs import Job
from app.state.workspace import Workspace
from app.theme import load_icon
from app.widgets.controls import (
    ElidedLabel,
    create_hbox,
    create_label,
    create_tool_button,
    set_style_role,
)
from app.workers.timers import CoalescingTimer

_JOB_DISPLAY_DELAY_SECONDS = 0.4
_PROGRESS_STEPS = 1000
_LEARNING_TOOLTIP = (
    "A model learns from each image that you finish. Its saving compares correcting its proposals with\n"
    "drawing every box, on your latest images, before it learned from them. Turn it off in the Review menu."
)


class JobProgress(QWidget):
    """Shows the newest job that has run longer than `_JOB_DISPLAY_DELAY_SECONDS`, with a Cancel button."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self._jobs = workspace.jobs
        self.job: Job | None = None
        self.title_label = create_label()
        self._progress_bar = QProgressBar(textVisible=False)
        self._progress_bar.setFixedWidth(120)
        cancel_action = QAction(load_icon("close"), "Cancel", self)
        cancel_action.triggered.connect(lambda: self.job and self.job.cancel())
        self.cancel_button = create_tool_button(cancel_action)
        self.cancel_button.setStyleSheet("padding: 0 4px")
        self.setLayout(create_hbox(self.title_label, self._progress_bar, self.cancel_button))
        self._poll_timer = QTimer(self, interval=100)
        self._poll_timer.timeout.connect(self._update_view)
        self._jobs.changed.connect(self._update_view)
        self._update_view()

    def _update_view(self) -> None:
        running_jobs = self._jobs.running_jobs
        if not running_jobs:
            self._poll_timer.stop()
        elif not self._poll_timer.isActive():
            self._poll_timer.start()
        slow_jobs = (
            job
            for job in reversed(running_jobs)
            if time.monotonic() - job.start_time > _JOB_DISPLAY_DELAY_SECONDS
        )
        self.job = next((job for job in slow_jobs if not job.is_cancelled), None)
        self.setVisible(self.job is not None)
        if self.job:
            self.title_label.setText(self.job.title[:60])
            self._progress_bar.setRange(0, _PROGRESS_STEPS if self.job.total else 0)
            self._progress_bar.setValue(_PROGRESS_STEPS * self.job.completed // max(self.job.total, 1))


class StatusBar(QStatusBar):
    """Updates through `update_timer`, so that a burst of signals causes one update."""

    def __init__(self, workspace: Workspace, get_hint: Callable[[], str]) -> None:
        super().__init__(sizeGripEnabled=False)
        self._workspace = workspace
        self._get_hint = get_hint
        self.hint_label = ElidedLabel(muted=True)
        self.job_progress = JobProgress(workspace)
        self.learning_label = create_label(role="muted")
        self.reviewed_label = create_label(role="muted")
        self.save_status_label = create_label(role="muted")
        self.latency_label = create_label(role="muted")
        self.learning_label.setToolTip(_LEARNING_TOOLTIP)
        self.learning_label.hide()
        container = QWidget()
        layout = create_hbox(
            self.hint_label,
            self.job_progress,
            self.learning_label,
            self.reviewed_label,
            self.save_status_label,
            self.latency_label,
            spacing=22,
        )
        layout.setStretch(0, 1)
        container.setLayout(layout)
        container.setContentsMargins(8, 0, 8, 0)
        container.setFixedHeight(self.fontMetrics().height() + 8)
        self.addWidget(container, 1)
        self.update_timer = CoalescingTimer(self, self.update_view, delay_ms=60)
        session = workspace.session
        detection = workspace.detection
        detection_signals = (detection.model_changed, detection.int8.changed, detection.detected)
        for signal in (
            session.status_changed,
            session.indexed,
            workspace.learning.changed,
            *detection_signals,
        ):
            signal.connect(self.update_timer.schedule)

    def update_view(self) -> None:
        session = self._workspace.session
        detection = self._workspace.detection
        self.hint_label.setText(self._get_hint() if self._workspace.display.display_image else "")
        if not session.is_busy:
            dataset = session.dataset
            text = f"{dataset.get_reviewed_count():,} of {len(dataset.images):,} reviewed" if dataset else ""
            if dataset and (count := dataset.get_model_labeled_count()):
                text += f", {count:,} model-labeled"
            self.reviewed_label.setText(text)
        self._update_learning_label()
        self.save_status_label.setText(self._format_save_status())
        self.save_status_label.setToolTip(
            "File > Save labels shows why, and what to do" if session.is_save_blocked else ""
        )
        set_style_role(self.save_status_label, "danger" if session.is_save_blocked else "muted")
        if detection.config and detection.config.stored_detector:
            self.latency_label.setText("")
        elif info := detection.info:
            latency = f"{detection.latency_milliseconds:.0f} ms, " if detection.latency_milliseconds else ""
            self.latency_label.setText(f"{latency}{info.device} {detection.precision}")
        else:
            self.latency_label.setText("" if detection.is_loading else "No model")

    def _update_learning_label(self) -> None:
        learning = self._workspace.learning
        self.learning_label.setVisible(learning.is_learning)
        text = "Learning"
        if (status := learning.status) and status.savings.image_count:
            fraction = status.savings.saved_fraction
            if learning.is_proposing:
                text = f"Learning: saves {fraction:.0%} of actions"
            else:
                text = f"Learning: would save {max(fraction, 0):.0%}, not proposing yet"
        self.learning_label.setText(text)

    def _format_save_status(self) -> str:
        session = self._workspace.session
        status = session.save_status
        if status is None:
            return ""
        if status.read_only_reason:
            return "Read only"
        if session.is_save_blocked or status.pending_count:
            return "Not saved" if session.is_save_blocked else "Saving…"
        return "Saved" if session.editor and (session.editor.next_undo or session.editor.next_redo) else ""
