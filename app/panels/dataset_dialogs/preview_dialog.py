"""The base of dialogs that show a plan's summary before anything is written."""

from collections.abc import Callable, Iterable

from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QDialog, QLayout, QWidget

from app.panels.dataset_dialogs.counts_table import SplitCountsTable
from app.state.jobs import JobSlot
from app.state.notifications import format_error
from app.state.workspace import Workspace
from app.widgets.controls import create_hbox, create_label, create_push_button, create_vbox, set_style_role
from app.widgets.job_progress_bar import JobProgressBar
from model.data.dataset import Dataset
from model.errors import ProgressCallback

_PLAN_DELAY_MILLISECONDS = 200
"""Lets the user finish typing a number."""


class PreviewDialog[Plan](QDialog):
    """Recomputes a plan in the background when its options or the labels change, and applies it on request.

    The dialog is modeless, so that images can be inspected while it is open.
    """

    def __init__(self, workspace: Workspace, parent: QWidget, *, title: str, button_text: str) -> None:
        super().__init__(parent)
        self.setWindowTitle(title)
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._workspace = workspace
        self._plan: Plan | None = None
        self._job_slot = JobSlot(workspace.jobs)
        self._plan_timer = QTimer(self, singleShot=True, interval=_PLAN_DELAY_MILLISECONDS)
        self._plan_timer.timeout.connect(self._start_planning)
        self._progress_bar = JobProgressBar()
        self.table = SplitCountsTable()
        self.summary_label = create_label(wrap=True)
        self.apply_button = create_push_button(button_text, self._on_apply_clicked, title, "primary")
        self.apply_button.setDefault(True)
        self.finished.connect(self._stop_planning)
        workspace.session.opened.connect(self.reject)
        workspace.closing.connect(self.reject)
        workspace.session.edited.connect(self.invalidate_plan)
        workspace.session.status_changed.connect(self._update_apply_button)

    def invalidate_plan(self, *_: object) -> None:
        """Discard the plan, and compute a new one soon. Arguments are ignored, so any signal can connect."""
        self._job_slot.discard_job()
        self._plan = None
        self.table.setEnabled(False)
        self._update_apply_button()
        self._plan_timer.start()

    def _create_task(self, dataset: Dataset) -> Callable[[ProgressCallback], Plan]:
        """Return a thread-safe function that computes the plan for the current options."""
        raise NotImplementedError

    def _show_plan(self, plan: Plan) -> None:
        raise NotImplementedError

    def _can_apply(self, plan: Plan) -> bool:
        raise NotImplementedError

    def _apply_plan(self, plan: Plan) -> None:
        """Start the job that writes. It outlives the dialog, so its callbacks must capture no widget."""
        raise NotImplementedError

    def _create_layout(self, *option_rows: QWidget | QLayout) -> None:
        cancel_button = create_push_button("Cancel", self.reject, "Close, and change nothing")
        cancel_button.setAutoDefault(False)
        buttons = create_hbox(None, cancel_button, self.apply_button)
        self.setLayout(
            create_vbox(
                *option_rows,
                self.table,
                self._progress_bar,
                self.summary_label,
                buttons,
                margin=16,
                spacing=10,
            )
        )
        self.invalidate_plan()

    def _show_summary(self, lines: Iterable[str], role: str = "") -> None:
        self.summary_label.setText("\n".join(lines))
        set_style_role(self.summary_label, role)

    def _start_planning(self) -> None:
        session = self._workspace.session
        if session.dataset is None or not session.is_idle:
            self._plan_timer.start()
            return
        self._show_summary(["Comparing the images…"], "muted")
        job = self._job_slot.start_job(
            "Preparing the summary",
            self._create_task(session.dataset),
            on_success=self._set_plan,
            on_error=self._show_error,
            on_finished=lambda: self._progress_bar.set_job(None),
            on_cancel=self.reject,
        )
        self._progress_bar.set_job(job)

    def _stop_planning(self) -> None:
        self._plan_timer.stop()
        self._job_slot.discard_job()
        self._progress_bar.set_job(None)

    def _set_plan(self, plan: Plan) -> None:
        self._plan = plan
        self.table.setEnabled(True)
        self._show_plan(plan)
        self._update_apply_button()

    def _show_error(self, error: Exception) -> None:
        self.table.set_counts({})
        self._show_summary([format_error(error)], "danger")

    def _update_apply_button(self) -> None:
        self.apply_button.setEnabled(self._plan is not None and self._can_apply(self._plan))

    def _on_apply_clicked(self) -> None:
        if (plan := self._plan) is not None:
            self._apply_plan(plan)
            self.accept()
