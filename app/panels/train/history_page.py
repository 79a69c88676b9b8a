"""The History page: the dataset's training runs."""

from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import QRect, Qt
from PySide6.QtGui import QAction, QKeySequence, QPainter
from PySide6.QtWidgets import QLineEdit, QWidget

from app.panels.train.formatting import format_duration
from app.state.training.controller import TrainingController
from app.state.training.run_state import format_score_change
from app.state.workspace import Workspace
from app.text_format import format_count
from app.theme import get_theme_colors
from app.widgets.controls import create_hbox, create_push_button, create_vbox
from app.widgets.painting import ALIGN_RIGHT, draw_elided_text
from app.widgets.virtual_list import VirtualList
from model.training.run_history import MAX_NAME_LENGTH, TrainingRun


class RunList(VirtualList):
    """One row for each run, with its name, status and change in mAP."""

    def __init__(self, training: TrainingController) -> None:
        super().__init__("Runs", 3.2)
        self._training = training
        self.selected_path: Path | None = None
        self.placeholder_text = "No runs on this dataset yet. Press Train to make the first."

    @property
    def selected_run(self) -> TrainingRun | None:
        """The run at `selected_path`, or else the newest."""
        runs = self._training.history.runs
        return next((run for run in runs if run.path == self.selected_path), runs[0] if runs else None)

    def is_row_selected(self, row: int) -> bool:
        return self._training.history.runs[row] is self.selected_run

    def describe_row(self, row: int) -> str:
        run = self._training.history.runs[row]
        return "\n".join([run.name, *self._format_details(run), str(run.path)])

    def paint_row(self, painter: QPainter, rect: QRect, row: int) -> None:
        run = self._training.history.runs[row]
        theme = get_theme_colors()
        line_rect = QRect(rect.x(), rect.y(), rect.width(), rect.height() // 3)
        is_current = self._training.history.is_current_model(run.path)
        flags = {"in use": is_current, "unfinished": run.is_unfinished}
        status = ", ".join(text for text, is_set in flags.items() if is_set).capitalize()
        draw_elided_text(
            painter, line_rect, status, theme.success if is_current else theme.warning, ALIGN_RIGHT
        )
        name_rect = line_rect.adjusted(0, 0, -self.fontMetrics().horizontalAdvance(status) - 8, 0)
        font = self.font()
        font.setBold(True)
        painter.setFont(font)
        draw_elided_text(painter, name_rect, run.name, theme.text)
        painter.setFont(self.font())
        colors = theme.text if run.record else theme.danger, theme.muted
        for text, color in zip(self._format_details(run), colors, strict=True):
            line_rect.translate(0, line_rect.height())
            draw_elided_text(painter, line_rect, text, color)

    def _format_details(self, run: TrainingRun) -> tuple[str, str]:
        timestamp = f"{run.saved_at.day} {run.saved_at:%b %H:%M}"
        if (record := run.record) is None:
            return f"No model: {run.error_message}", timestamp
        before = record.baseline_scores
        after = record.scores
        image_count = format_count(record.training_image_count, "image")
        duration = format_duration(record.elapsed_seconds)
        scores = (
            f"mAP50 {format_score_change(before.map50, after.map50)} · "
            f"mAP50:95 {format_score_change(before.map50_95, after.map50_95)}"
        )
        return (
            scores if record.validation_image_count else "Learned while labeling, not validated",
            f"{timestamp} · {image_count} · {duration} from {record.base_model}",
        )


class HistoryPage(QWidget):
    """The run list, with buttons to use, compare, resume, rename or delete the selected run."""

    def __init__(
        self, workspace: Workspace, training: TrainingController, focus_canvas: Callable[[], object]
    ) -> None:
        super().__init__()
        self._notifications = workspace.notifications
        self._training = training
        self._history = training.history
        self._focus_canvas = focus_canvas
        self.run_list = RunList(training)
        self.name_edit = QLineEdit(maxLength=MAX_NAME_LENGTH)
        self.name_edit.setAccessibleName("New name")
        self.name_edit.setToolTip("Enter renames the run; Esc leaves it")
        self.name_edit.hide()
        self.name_edit.returnPressed.connect(self._bind_selected_run(self._rename_run))
        cancel_action = QAction(
            self, shortcut=QKeySequence("Esc"), shortcutContext=Qt.ShortcutContext.WidgetShortcut
        )
        cancel_action.triggered.connect(self._close_name_edit)
        self.name_edit.addAction(cancel_action)
        actions: dict[str, tuple[Callable[[TrainingRun], object], str]] = {
            "Use": (self._load_model, "Detect with this model, at its best threshold"),
            "Compare": (
                lambda run: self._history.request_comparison(run.path),
                "Score it beside the current or the last model",
            ),
            "Resume": (lambda run: training.resume_training(run.path), "Resume from where it stopped"),
            "Rename": (self._open_name_edit, "Give the run and its model another name"),
            "Delete": (self._confirm_delete, "Remove the run and its model, after asking"),
        }
        self.buttons = {
            text: create_push_button(text, self._bind_selected_run(callback), tooltip, "chip")
            for text, (callback, tooltip) in actions.items()
        }
        self.setLayout(
            create_vbox(create_hbox(*self.buttons.values(), spacing=4), self.name_edit, self.run_list)
        )
        self.run_list.row_selected.connect(self._on_row_selected)
        self._history.changed.connect(self.refresh)
        self._history.run_moved.connect(self._on_run_moved)

    def refresh(self) -> None:
        history = self._history
        training = self._training
        run = self.run_list.selected_run
        self.run_list.set_row_count(len(history.runs))
        is_editable = run is not None and not self._is_being_trained(run)
        enabled = {
            "Use": run and run.record and not history.is_current_model(run.path),
            "Compare": run and run.record and history.get_comparison_model(run.path),
            "Resume": run and run.is_unfinished and not training.is_running,
            "Rename": is_editable,
            "Delete": is_editable,
        }
        for text, button in self.buttons.items():
            button.setVisible(run is not None)
            button.setEnabled(bool(enabled[text]))

    def _is_being_trained(self, run: TrainingRun) -> bool:
        run_state = self._training.run_state
        return (
            run_state is not None
            and not run_state.is_finished
            and run_state.checkpoint_path in (None, run.path)
        )

    def _bind_selected_run(self, callback: Callable[[TrainingRun], object]) -> Callable[[], object]:
        return lambda: (run := self.run_list.selected_run) and callback(run)

    def _on_row_selected(self, row: int) -> None:
        self.run_list.selected_path = self._history.runs[row].path
        self._close_name_edit()
        self.refresh()

    def _on_run_moved(self, _: Path, new_path: Path | None) -> None:
        self.run_list.selected_path = new_path

    def _load_model(self, run: TrainingRun) -> None:
        if run.record:
            self._history.load_run_model(run.path, run.record.scores.best_threshold)

    def _open_name_edit(self, run: TrainingRun) -> None:
        self.name_edit.setText(run.name)
        self.name_edit.show()
        self.name_edit.selectAll()
        self.name_edit.setFocus()

    def _close_name_edit(self) -> None:
        if self.name_edit.isVisible():
            self._focus_canvas()
        self.name_edit.hide()

    def _rename_run(self, run: TrainingRun) -> None:
        if not self._is_being_trained(run):
            self._history.rename_run(run.path, self.name_edit.text())
        self._close_name_edit()

    def _confirm_delete(self, run: TrainingRun) -> None:
        def delete_run() -> None:
            if not self._is_being_trained(run):
                self._history.delete_run(run.path)

        text = f"Delete “{run.name}” and its model? This cannot be undone."
        self._notifications.show_prompt(
            text, ("Delete run", delete_run), ("Keep it", lambda: None), topic="run"
        )
