"""The Train panel: the Train button, a summary of the training set, and the run and history pages."""

from collections.abc import Callable
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtGui import QHideEvent, QShowEvent
from PySide6.QtWidgets import QSizePolicy, QStackedWidget, QWidget

from app.panels.train.formatting import format_box_counts, format_split_summary
from app.panels.train.history_page import HistoryPage
from app.panels.train.run_page import RunPage
from app.panels.train.settings import AdvancedSettings, DurationSelector
from app.state.training.run_history import get_model_name
from app.state.training.run_state import TrainingRunState
from app.state.workspace import Workspace
from app.text_format import format_count
from app.widgets.controls import (
    create_hbox,
    create_label,
    create_push_button,
    create_segmented_control,
    create_vbox,
    escape_tooltip,
    set_style_role,
)
from app.workers.timers import CoalescingTimer

_MAX_TOOLTIP_CLASSES = 200


class TrainPanel(QWidget):
    """Displays and controls the `TrainingController`. `focus_canvas` gives up the keyboard focus."""

    def __init__(
        self,
        workspace: Workspace,
        ask_open_path: Callable[[str, str], Path | None],
        focus_canvas: Callable[[], object],
    ) -> None:
        super().__init__()
        self._session = workspace.session
        self._detection = workspace.detection
        self._focus_canvas = focus_canvas
        self.training = training = workspace.training
        self._last_run_key: tuple[TrainingRunState | None, bool, float | None] = (None, False, None)
        self.duration = DurationSelector(focus_canvas)
        self.advanced = AdvancedSettings(training, ask_open_path, focus_canvas)
        training.create_options_factory = self.advanced.create_options_factory
        self.button = create_push_button(
            "Train", self._on_button_clicked, "Start or stop fine-tuning on your labels", "primary"
        )
        self.button.setMinimumWidth(self.fontMetrics().horizontalAdvance("Stop now") + 34)
        self.summary_label = create_label(wrap=True)
        self.box_counts_label = create_label(role="muted", wrap=True)
        self.warning_label = create_label(role="warning", wrap=True)
        self.hint_label = create_label(role="muted", wrap=True)
        self.hint_label.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.hint_label.setContentsMargins(24, 0, 24, 0)
        for label in (self.summary_label, self.box_counts_label, self.warning_label):
            label.setMinimumWidth(1)
        self.run_page = RunPage(workspace, training)
        self.history = HistoryPage(workspace, training, focus_canvas)
        self.tabs = create_segmented_control(
            "View", {"This run": "The run under way, or the last one", "History": "This dataset's runs"}
        )
        self._pages = QStackedWidget()
        for page in (self.hint_label, self.run_page, self.history):
            self._pages.addWidget(page)
        # Ignore the pages' size hints, which could make the window larger than the screen.
        self._pages.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        top_row = create_hbox(self.duration, self.button, spacing=8)
        top_row.setStretch(0, 1)
        summary_column = create_vbox(
            self.summary_label, self.box_counts_label, self.warning_label, self.advanced, spacing=3
        )
        layout = create_vbox(top_row, summary_column, self.tabs, self._pages, margin=10, spacing=8)
        layout.setStretchFactor(self._pages, 1)
        self.setLayout(layout)

        self._refresh_timer = CoalescingTimer(self, self._refresh, delay_ms=0)
        for signal in (
            training.summary_loader.changed,
            training.history.changed,
            self.advanced.changed,
            self.tabs.currentChanged,
            workspace.detection.model_changed,
        ):
            signal.connect(self._refresh_timer.schedule)
        training.changed.connect(self._on_run_state_changed)
        self.tabs.currentChanged.connect(lambda: self._set_active(self.isVisible()))
        self._on_run_state_changed()

    def showEvent(self, event: QShowEvent) -> None:
        self._set_active(True)
        self.training.history.refresh()
        self._refresh()

    def hideEvent(self, event: QHideEvent) -> None:
        self._set_active(False)

    def _set_active(self, is_visible: bool) -> None:
        """Enable the background work that only matters while its output is visible."""
        self.training.set_active(is_visible and self.tabs.currentIndex() == 0)
        self.training.summary_loader.set_active(is_visible and not self.training.is_running)

    def _on_button_clicked(self) -> None:
        if self.training.is_running:
            self.training.stop_training()
        else:
            self.training.start_training(self.advanced.create_options_factory(self.duration.seconds))
            if not self.button.hasFocus():
                self._focus_canvas()

    def _on_run_state_changed(self) -> None:
        training = self.training
        run_state = self.training.run_state
        run_key = (run_state, training.is_running, run_state.time_budget_seconds if run_state else None)
        if run_key != self._last_run_key:
            self._last_run_key = run_key
            if run_state and run_state.time_budget_seconds:
                self.duration.set_seconds(run_state.time_budget_seconds)
            self._set_active(self.isVisible())
            if training.is_running:
                self.advanced.collapse()
                self.tabs.setCurrentIndex(0)
                self.run_page.verticalScrollBar().setValue(0)
            elif (
                run_state
                and run_state.result
                and run_state.checkpoint_path
                and training.history.is_current_model(run_state.checkpoint_path)
            ):
                self.advanced.select_current_model()
        self._refresh_timer.schedule()

    def _refresh(self) -> None:
        if not self.isVisible():
            return
        training = self.training
        run_state = self.training.run_state
        self._refresh_controls()
        self._refresh_summary()
        run_count = len(training.history.runs)
        self.tabs.setTabText(1, f"History ({run_count:,})" if run_count else "History")
        self.tabs.setVisible(bool(run_count or run_state))
        if self.tabs.currentIndex() and self.tabs.isVisible():
            self.history.refresh()
            self._pages.setCurrentWidget(self.history)
        elif run_state:
            self.run_page.show_run(run_state)
            self._pages.setCurrentWidget(self.run_page)
        else:
            self.hint_label.setText(self._get_hint())
            self._pages.setCurrentWidget(self.hint_label)

    def _refresh_controls(self) -> None:
        run_state = self.training.run_state
        summary = self.training.summary_loader.summary
        is_running = self.training.is_running
        can_train = self._session.dataset is not None and not (summary and summary.error_message)
        stop_text = "Stop now" if run_state and run_state.is_stopping else "Stop"
        self.button.setText(stop_text if is_running else "Train")
        set_style_role(self.button, "" if is_running else "primary")
        self.button.setEnabled(is_running or can_train)
        self.duration.setEnabled(not is_running and not self.advanced.epochs.value())
        self.advanced.setVisible(can_train and not is_running)

    def _refresh_summary(self) -> None:
        training = self.training
        run_state = self.training.run_state
        summary = self.training.summary_loader.summary
        summary_text = counts_text = warning_text = ""
        if run_state and training.is_running:
            name = f"“{run_state.checkpoint_path.stem}”" if run_state.checkpoint_path else "a model"
            dataset_note = (
                ""
                if training.is_run_dataset_open
                else f" on {run_state.dataset.root.name}, which is no longer open"
            )
            summary_text = f"Training {name}{dataset_note}. You can go on labeling."
        elif summary and not summary.error_message:
            epochs = self.advanced.epochs.value()
            epochs_note = f" Runs for {format_count(epochs, 'epoch')}." if epochs else ""
            base_name = get_model_name(self.advanced.base_model)
            summary_text = format_split_summary(summary, base_name) + epochs_note
            info = self._detection.info
            if info and not info.capabilities.can_train and not self.advanced.base_model_combo.currentData():
                summary_text += f" “{info.name}” cannot be fine-tuned: it has no trainable layers."
            counts_text = format_box_counts(summary)
            warnings = list(summary.warnings)
            if summary.uses_holdout and training.history.is_online_run(self.advanced.base_model):
                warnings.append(f"“{base_name}” has learned the held-out images, so scores will be inflated.")
            warning_text = "\n".join(warnings)
            self.box_counts_label.setToolTip(escape_tooltip(format_box_counts(summary, _MAX_TOOLTIP_CLASSES)))
        elif summary and summary.error_message and (run_state or training.history.runs):
            warning_text = summary.error_message
        for label, text in (
            (self.summary_label, summary_text),
            (self.box_counts_label, counts_text),
            (self.warning_label, warning_text),
        ):
            label.setText(text)
            label.setVisible(bool(text))

    def _get_hint(self) -> str:
        summary = self.training.summary_loader.summary
        if self._session.dataset is None:
            return "Open a folder of images and label a few, then train a model that proposes the rest."
        if summary and summary.error_message:
            hint = "Drag on an image to draw a box, or accept the model's predictions."
            return f"{summary.error_message}\n\n{hint}"
        return "Choose a time and press Train.\nYou can go on labeling meanwhile."
