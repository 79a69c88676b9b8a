"""The audit's list of likely label issues, and the issue under review."""

from collections.abc import Callable, Sequence

from PySide6.QtCore import QObject, Signal

from app.state.dataset.session import DatasetSession
from app.state.detection.controller import DetectionController
from app.state.display.box_locator import BoxLocator
from app.state.display.source import DisplaySource
from app.state.file_monitor import FileMonitor, FileSignatures
from app.state.jobs import JobManager
from app.state.notifications import Notifications
from app.state.review.label_analysis import LabelAnalysis
from model.boxes import NO_ID
from model.data.dataset import Dataset
from model.data.editing.editor import DatasetEditor
from model.errors import FileError, ProgressCallback
from model.review.audit import AuditResult, audit_dataset
from model.review.label_issues import LabelIssue, LabelIssueType, dismiss_issue, fix_issue

PROPOSAL_ID = NO_ID - 1
"""The scene id of the box that the current issue proposes."""


class AuditController(QObject):
    """Runs the label audit, and steps through its issues to fix or skip them."""

    changed = Signal()

    def __init__(
        self,
        session: DatasetSession,
        display: DisplaySource,
        detection: DetectionController,
        box_locator: BoxLocator,
        jobs: JobManager,
        notifications: Notifications,
    ) -> None:
        super().__init__()
        self.report = LabelAnalysis[AuditResult](session, jobs, update_title="Updating the audit")
        self.issues: Sequence[LabelIssue] = ()
        """Filtered by `issue_type` and `includes_unlikely`. Empty while `report` is out of date."""
        self.issue_type: LabelIssueType | None = None
        self.includes_unlikely = False
        self.current_issue: LabelIssue | None = None
        self.current_index = 0
        """The index in `issues` of the current issue, or of its successor once it is resolved."""
        self._session = session
        self._display = display
        self._detection = detection
        self._box_locator = box_locator
        self._notifications = notifications
        self._file_monitor = FileMonitor(session, display)
        self._pending_baseline: FileSignatures | None = None
        """Passed to the monitor once the new report is up to date, and so has its final image list."""
        self._resolved_issues: set[LabelIssue] = set()
        self.report.changed.connect(self._update_issues)
        self._file_monitor.image_invalidated.connect(
            lambda image_id: self.report.invalidate_images([image_id])
        )
        session.opened.connect(self._clear_baseline)

    @property
    def is_issue_displayed(self) -> bool:
        """Whether the canvas shows the current issue's image, in the version that was audited."""
        if self.current_issue is None:
            return False
        image_id = self.current_issue.image
        return (
            self._display.shows_current_image
            and self._display.image_id == image_id
            and self._file_monitor.is_baseline_displayed(image_id)
        )

    def start_audit(self, *, cross_validate: bool = False) -> None:
        """Audit the open dataset in the background, with the current model if there is one."""
        if (dataset := self._session.dataset) is None:
            return
        config = self._detection.config
        read_errors: list[FileError] = []
        signatures: FileSignatures | None = None

        def run_audit(progress: ProgressCallback) -> AuditResult:
            nonlocal signatures
            signatures = FileSignatures.from_dataset(dataset, dataset.images, progress)
            return audit_dataset(dataset, config, read_errors.append, progress, cross_validate=cross_validate)

        def on_success() -> None:
            self._pending_baseline = signatures
            self._notifications.show_error_summary("Not checked", read_errors)

        self._resolved_issues = set()
        self.current_index = 0
        self._clear_baseline()
        self.report.compute("Finding label issues", run_audit, on_success)

    def set_active(self, is_active: bool) -> None:
        self._file_monitor.set_active(is_active)
        self.report.set_active(is_active)

    def set_issue_type(self, issue_type: LabelIssueType | None) -> None:
        """List only issues of `issue_type`, or all issues for None."""
        self.issue_type = issue_type
        self.current_issue = None
        self.current_index = 0
        self._update_issues()

    def set_includes_unlikely(self, includes_unlikely: bool) -> None:
        self.includes_unlikely = includes_unlikely
        self._update_issues()

    def show_issue(self, index: int) -> None:
        """Make the issue at `index`, clamped to the list, current, and reveal it on the canvas."""
        if self.issues:
            self.current_index = min(index, len(self.issues) - 1)
            issue = self.current_issue = self.issues[self.current_index]
            self._box_locator.reveal_box(issue.image, issue.label_id if issue.label else PROPOSAL_ID)
            self.changed.emit()

    def fix_current_issue(self) -> None:
        self._resolve_current_issue(lambda issue: issue.fix_description, fix_issue)

    def skip_current_issue(self) -> None:
        self._resolve_current_issue(
            lambda _: "Skip a label issue", lambda _, editor, issue: dismiss_issue(editor, issue)
        )

    def close(self) -> None:
        self._file_monitor.close()

    def _resolve_current_issue(
        self,
        get_description: Callable[[LabelIssue], str],
        resolve: Callable[[Dataset, DatasetEditor, LabelIssue], None],
    ) -> None:
        """Apply `resolve` as one undo step. An issue that is not displayed is only shown, never edited."""
        dataset = self._session.dataset
        issue = self.current_issue
        if dataset is None or issue is None or not self.is_issue_displayed:
            self.show_issue(self.current_index)
        elif self._session.reload_if_changed(issue.image):
            self._notifications.show_error("Another program has just changed these labels. Check them again.")
        elif self._session.apply_edit(get_description(issue), lambda editor: resolve(dataset, editor, issue)):
            self._resolved_issues.add(issue)
            self.show_issue(self.current_index)

    def _clear_baseline(self) -> None:
        self._pending_baseline = None
        self._file_monitor.set_baseline(None)

    def _update_issues(self) -> None:
        result = self.report.value if self.report.is_up_to_date else None
        if result and self._pending_baseline:
            self._file_monitor.set_baseline(self._pending_baseline, result.images)
            self._pending_baseline = None
        self.issues = [
            issue
            for issue in (result.issues if result else ())
            if self.issue_type in (None, issue.issue_type)
            and (self.includes_unlikely or issue.is_likely)
            and issue.image not in self._file_monitor.replaced_images
        ]
        # Undoing a fix or a skip makes its issue current again. Filtering by image avoids hashing each issue.
        resolved_images = {issue.image for issue in self._resolved_issues}
        reopened = [
            issue
            for issue in self.issues
            if issue.image in resolved_images and issue in self._resolved_issues
        ]
        self._resolved_issues.difference_update(reopened)
        preferred_issue = reopened[0] if reopened else self.current_issue
        self.current_issue = None
        if preferred_issue and preferred_issue in self.issues:
            self.current_index = self.issues.index(preferred_issue)
            self.current_issue = self.issues[self.current_index]
        self.changed.emit()
