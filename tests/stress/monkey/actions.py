"""The monkey's actions and their sampling weights."""

from collections import Counter
from collections.abc import Callable
from random import Random

import numpy as np
from PySide6.QtCore import QPoint, Qt
from PySide6.QtWidgets import QAbstractButton, QApplication, QDialog, QWidget

from app.main_window import MainWindow
from app.panels.evaluate.panel import EvaluatePanel
from app.panels.labels.panel import LabelsPanel
from app.panels.train.panel import TrainPanel
from tests.stress.monkey.control_actions import choose_control, dismiss_window, operate_control, operate_popup
from tests.stress.monkey.input_driver import LEFT_BUTTON, NO_MODIFIER, InputDriver
from tests.stress.monkey.input_files import ARCHIVE_NAME
from tests.stress.monkey.label_oracle import LabelOracle
from tests.support.label_files import read_labels

_SHIFT_MODIFIER = Qt.KeyboardModifier.ShiftModifier
_FREQUENT_KEYS = (  # noqa: SIM905
    "D D D A Tab Tab Tab Return Return Shift+Return Del Del Space N Ctrl+Z Ctrl+Z Ctrl+Y 1 2 3 F F S"
).split()
_LAYOUT_KEYS = ("Ctrl+1", "Ctrl+2", "Ctrl+3", "Shift+Del")
_DIALOG_COMMANDS = ("restore_images", "split_dataset", "export_dataset", "open_predictions")
"""They have no shortcut, and random clicks seldom reach them in the menus."""
_OPEN_SHORTCUTS = ("Ctrl+U", "Ctrl+U", "Ctrl+Shift+O", "Ctrl+Shift+O", "Ctrl+O")
_EXCLUDED_COMMANDS = ("quit", "show_shortcuts", "open_file", "open_directory", "open_model", "find_similar")
"""Not pressed at random with the other shortcuts. The open commands have rarer actions of their own."""


class Monkey:
    """Performs weighted random actions on a window."""

    def __init__(
        self,
        window: MainWindow,
        driver: InputDriver,
        oracle: LabelOracle,
        rng: Random,
        event_counts: Counter[str],
    ) -> None:
        self._window = window
        self._workspace = window.workspace
        self._driver = driver
        self._oracle = oracle
        self._rng = rng
        self._event_counts = event_counts
        commands = window.commands.commands
        assert commands.keys() >= set(_EXCLUDED_COMMANDS)
        self._shortcuts = [
            shortcut
            for name, command in commands.items()
            for shortcut in command.shortcuts[:1]
            if name not in _EXCLUDED_COMMANDS
        ]
        self._action_weights: dict[Callable[[], object], float] = {
            self._drag_on_canvas: 16,
            self._click_on_canvas: 7,
            lambda: driver.press_key(rng.choice(_FREQUENT_KEYS)): 22,
            lambda: driver.press_key(rng.choice(self._shortcuts)): 10,
            lambda: self._operate_random_control(window.right_tabs.currentWidget()): 26,
            lambda: self._operate_random_control(window): 8,
            lambda: self._operate_random_control(window.notification_stack): 2,
            lambda: operate_control(window.right_tabs.tabBar(), driver, rng): 3,
            self._open_class_menu: 2,
            self._open_menu: 1,
            lambda: driver.press_key("Ctrl+Shift+Return"): 0.5,
            self._open_other_input: 0.7,
            self._open_other_input_during_job: 0.4,
            self._train_to_completion: 0.1,
            self._play_video: 0.3,
            self._undo_and_redo_all: 0.3,
            lambda: driver.press_key(rng.choice(_LAYOUT_KEYS)): 2,
            lambda: window.commands[rng.choice(_DIALOG_COMMANDS)].trigger(): 1,
            self._open_archive: 0.2,
        }

    def perform_random_action(self) -> None:
        rng = self._rng
        dialogs = [dialog for dialog in self._window.findChildren(QDialog) if dialog.isVisible()]
        if popup := QApplication.activePopupWidget():
            operate_popup(popup, self._driver, rng)
        elif dialogs and rng.random() < 0.7:
            if rng.random() < 0.95:
                self._operate_random_control(dialogs[0])
            else:
                dismiss_window(dialogs[0], self._driver)
        else:
            self._driver.activate_window(self._window)
            (action,) = rng.choices(list(self._action_weights), list(self._action_weights.values()))
            action()
        # Usually the next action follows at once, so that it races with the work that this one started.
        self._driver.run_event_loop(rng.choice((0, 0, 0, 0.005, 0.03)))
        if rng.random() < 0.1:
            self._wait_until_idle()

    def visit_every_image(self) -> None:
        """Display each image in turn, so that the oracle records all labels."""
        dataset = self._workspace.session.dataset
        self._focus_canvas()
        self._driver.press_key("Ctrl+W")
        for image_id in dataset.images if dataset else ():
            self._workspace.navigator.go_to_image(image_id)
            self._driver.wait_for("an image", lambda: self._workspace.display.shows_current_image)
            self._oracle.record_displayed_labels()

    def _wait_until_idle(self) -> None:
        """Wait for all work except training, video playback, and the jobs that those two pause."""
        workspace = self._workspace
        session = workspace.session

        def is_idle() -> bool:
            jobs = workspace.jobs.running_jobs
            may_pause_jobs = workspace.training.is_running or workspace.playback.is_playing
            is_saving = (
                session.save_status and session.save_status.pending_count and not session.is_save_blocked
            )
            return (
                all(job.title == "Training" or "paused" in job.title for job in jobs)
                and (may_pause_jobs or not jobs)
                and not is_saving
                and (workspace.navigator.is_image_loaded or not workspace.navigator.current_image_id)
            )

        self._driver.wait_for("background work", is_idle)

    def _focus_canvas(self) -> None:
        while popup := QApplication.activePopupWidget():
            dismiss_window(popup, self._driver)
        self._wait_until_idle()
        self._driver.activate_window(self._window)
        if not self._window.canvas.hasFocus():
            self._driver.press_key("F6")

    def _choose_canvas_position(self) -> QPoint:
        """Return a random position, half of the time at a box's corner, edge midpoint or center."""
        rng = self._rng
        canvas = self._window.canvas
        boxes = self._workspace.overlay.scene.boxes
        if len(boxes) and rng.random() < 0.5:
            left, top, right, bottom = canvas.viewport.to_canvas(boxes.xyxy[rng.randrange(len(boxes))])
            x = rng.choice(np.linspace(left, right, 3).tolist())
            y = rng.choice(np.linspace(top, bottom, 3).tolist())
            if canvas.rect().contains(position := QPoint(round(x), round(y))):
                return position
        return QPoint(rng.randrange(canvas.width()), rng.randrange(canvas.height()))

    def _drag_on_canvas(self) -> None:
        """Drag between random positions, sometimes pressing a key midway."""
        rng = self._rng
        workspace = self._workspace
        modifier = _SHIFT_MODIFIER if rng.random() < 0.1 else NO_MODIFIER
        button = Qt.MouseButton.MiddleButton if rng.random() < 0.05 else LEFT_BUTTON
        is_uninterrupted = rng.random() < 0.85 and workspace.editing.can_edit
        image_id = workspace.display.image_id
        labels_before = workspace.overlay.labels
        with self._driver.hold_button(
            self._window.canvas, self._choose_canvas_position(), modifier, button
        ) as drag_to:
            drag_to(self._choose_canvas_position())
            if not is_uninterrupted:
                self._driver.press_key(rng.choice(rng.choice((self._shortcuts, _FREQUENT_KEYS))))
            drag_to(self._choose_canvas_position() + QPoint(rng.randint(-40, 40), rng.randint(-40, 40)))
        labels_after = workspace.overlay.labels
        is_comparable = (
            is_uninterrupted and image_id == workspace.display.image_id and workspace.session.is_idle
        )
        if is_comparable and labels_before and labels_after:
            assert set(labels_before.boxes.ids) <= set(labels_after.boxes.ids), "a drag removed a label"

    def _click_on_canvas(self) -> None:
        canvas = self._window.canvas
        position = self._choose_canvas_position()
        match self._rng.choices(("double-click", "scroll", "click", "shift-click"), (15, 15, 50, 20))[0]:
            case "double-click":
                self._driver.double_click_widget(canvas, position)
            case "scroll":
                self._driver.scroll_wheel(canvas, position, self._rng.choice((-3, -1, 1, 2)))
            case "click":
                self._driver.click_widget(canvas, position)
            case "shift-click":
                self._driver.click_widget(canvas, position, _SHIFT_MODIFIER)

    def _operate_random_control(self, container: QWidget) -> None:
        if control := choose_control(container, self._rng):
            operate_control(control, self._driver, self._rng)
        else:
            self._click_on_canvas()

    def _open_class_menu(self) -> None:
        panel = self._window.get_panel("labels")
        assert isinstance(panel, LabelsPanel)
        if panel.classes.isVisible() and (rows := panel.classes.get_visible_rows()):
            button_rect = panel.classes.get_menu_button_rect(self._rng.choice(rows))
            self._driver.click_widget(panel.classes.viewport(), button_rect.center())
        else:
            self._click_tab("Labels")

    def _open_menu(self) -> None:
        menu_bar = self._window.menuBar()
        self._driver.click_widget(
            menu_bar, menu_bar.actionGeometry(self._rng.choice(menu_bar.actions())).center()
        )

    def _click_tab(self, title: str) -> None:
        tab_bar = self._window.right_tabs.tabBar()
        index = [tab_bar.tabText(index) for index in range(tab_bar.count())].index(title)
        self._driver.click_widget(tab_bar, tab_bar.tabRect(index).center())

    def _open_other_input(self) -> None:
        """Open another dataset, another model, or the video."""
        self._driver.press_key(self._rng.choice(_OPEN_SHORTCUTS))

    def _open_other_input_during_job(self) -> None:
        if self._rng.random() < 0.3:
            self._start_training()
        else:
            self._click_tab("Evaluate")
            panel = self._window.get_panel("evaluate")
            assert isinstance(panel, EvaluatePanel)
            self._driver.click_widget(panel.run_bar.button)
        self._open_other_input()

    def _open_archive(self) -> None:
        """Open the zipped dataset as a drop does, and usually accept the prompt to extract it."""
        if self._oracle.root:
            self._workspace.open_location(str(self._oracle.root.parent / ARCHIVE_NAME))
            self._wait_until_idle()
            self._driver.run_event_loop(0.03)
        for button in self._window.notification_stack.findChildren(QAbstractButton):
            if button.text() == "Extract and open" and button.isVisible() and self._rng.random() < 0.8:
                self._driver.click_widget(button)
                return

    def _play_video(self) -> None:
        self._driver.press_key("Ctrl+O")
        playback = self._workspace.playback
        self._driver.wait_for("a frame", lambda: playback.frame or not playback.is_playing)

    def _train_to_completion(self) -> None:
        self._start_training()
        self._driver.wait_for("training", lambda: not self._workspace.training.is_running)

    def _start_training(self) -> None:
        self._click_tab("Train")
        panel = self._window.get_panel("train")
        assert isinstance(panel, TrainPanel)
        self._wait_until_idle()
        if self._workspace.detection.config and not self._workspace.training.is_running:
            panel.advanced.epochs.setValue(self._rng.choice((2, 10)))
            self._driver.click_widget(panel.button)

    def _undo_and_redo_all(self) -> None:
        """Assert that undoing every edit restores the initial files, and redoing the edited ones."""
        self._focus_canvas()
        oracle = self._oracle
        editor = self._workspace.session.editor
        if not (editor and oracle.root and self._window.canvas.hasFocus()):
            return
        oracle.record_displayed_labels()
        oracle.assert_files_match_display()
        edited_labels = read_labels(oracle.root)
        step_count = 0
        while editor.next_undo:
            self._step_undo_stack("Ctrl+Z")
            step_count += 1
        self._wait_until_idle()
        oracle.assert_files_equal(oracle.initial_labels, "undoing every edit")
        for _ in range(step_count):
            self._step_undo_stack("Ctrl+Y")
        self._wait_until_idle()
        oracle.assert_files_equal(edited_labels, "redoing every edit")
        self._event_counts["steps undone and redone"] += step_count

    def _step_undo_stack(self, shortcut: str) -> None:
        session = self._workspace.session
        assert session.editor
        previous_step = session.editor.next_undo
        self._driver.press_key(shortcut)
        self._driver.wait_for(shortcut, lambda: session.is_idle)
        assert session.editor.next_undo is not previous_step, f"{shortcut} had no effect"
