"""The Problems panel: the unreadable files and invalid rows found so far."""

from PySide6.QtCore import QRect, Qt, Signal
from PySide6.QtGui import QPainter

from app.state.dataset.image_check import ImageCheckController
from app.state.workspace import Workspace
from app.theme import get_theme_colors
from app.widgets.painting import draw_elided_text
from app.widgets.virtual_list import VirtualList
from app.workers.timers import CoalescingTimer
from model.data.types import Problem


class ProblemList(VirtualList):
    """Lists image decoding errors and label problems. Selecting a row navigates to its image."""

    count_changed = Signal(int)

    def __init__(self, workspace: Workspace) -> None:
        super().__init__("Problems", 4.1)
        self.problems: list[Problem] = []
        self._workspace = workspace
        self._image_check = ImageCheckController(workspace.session, workspace.jobs, self)
        workspace.closing.connect(self._image_check.reset_state)
        self._progress_text = ""
        self._update_timer = CoalescingTimer(self, self._update_view, 200)
        for signal in (
            self._image_check.changed,
            workspace.session.opened,
            workspace.session.indexed,
            workspace.session.edited,
            workspace.navigator.image_loaded,
        ):
            signal.connect(self._update_timer.schedule)
        self.row_selected.connect(self._go_to_image)
        self._update_view()

    def describe_row(self, row: int) -> str:
        problem = self._get_row_content(row)
        return f"{problem.file}\n{problem.message}"

    def paint_row(self, painter: QPainter, rect: QRect, row: int) -> None:
        problem = self._get_row_content(row)
        line_height = self.fontMetrics().height()
        draw_elided_text(
            painter,
            QRect(rect.x(), rect.y(), rect.width(), line_height),
            problem.file,
            get_theme_colors().text,
        )
        message_rect = QRect(rect.x(), rect.y() + line_height + 2, rect.width(), 3 * line_height)
        # Three wrapped lines hold about 2.6 line widths of text.
        text = self.fontMetrics().elidedText(
            problem.message, Qt.TextElideMode.ElideRight, int(2.6 * rect.width())
        )
        painter.setPen(get_theme_colors().muted)
        painter.drawText(message_rect, Qt.TextFlag.TextWordWrap, text)

    def _get_row_content(self, row: int) -> Problem:
        """Return a problem or, for the row after the last one, the progress of the image check."""
        return (
            self.problems[row]
            if row < len(self.problems)
            else Problem("Checking images…", self._progress_text)
        )

    def _update_view(self) -> None:
        session = self._workspace.session
        if session.is_busy:
            return
        problems = session.dataset.get_problems() if session.dataset else []
        decode_errors = {problem.file: problem for problem in self._image_check.problems}
        decode_errors |= self._workspace.navigator.decode_errors
        if decode_errors:
            problems = [
                *decode_errors.values(),
                *(problem for problem in problems if problem.file not in decode_errors),
            ]
        self.problems = problems
        progress = self._image_check.progress
        self._progress_text = "{:,} of {:,} checked".format(*progress) if progress else ""
        self.placeholder_text = (
            f"Checking images: {self._progress_text}" if progress else "No problems found."
        )
        self.set_row_count(len(problems) + bool(problems and progress))
        self.viewport().update()
        self.count_changed.emit(len(problems))

    def _go_to_image(self, row: int) -> None:
        if image_id := self._get_row_content(row).image_id:
            self._workspace.navigator.go_to_image(image_id)
