"""The toolbar above the canvas: the current image's title, and the navigation, drawing and view tools."""

from collections.abc import Callable, Mapping

from PySide6.QtGui import QAction, QShowEvent
from PySide6.QtWidgets import QFormLayout, QMenu, QWidget, QWidgetAction

from app.state.workspace import Workspace
from app.theme import load_icon
from app.widgets.controls import (
    ElidedLabel,
    JumpSlider,
    create_hbox,
    create_label,
    create_push_button,
    create_tool_button,
    set_accessible_text,
)
from app.workers.timers import CoalescingTimer

type ToneCallback = Callable[[float, float], object]
"""Receives brightness and contrast, each from -1 to 1."""


class CanvasBar(QWidget):
    """Shows the editing tools for a still image, and the capture tools for a video."""

    def __init__(self, workspace: Workspace, actions: Mapping[str, QAction], set_tone: ToneCallback) -> None:
        super().__init__()
        self._workspace = workspace
        self.title_label = ElidedLabel()
        self.model_labeled_badge = create_label("Model-labeled", "warning")
        self.model_labeled_badge.setToolTip(
            "Auto-labeled. Not trained on or scored until you mark it reviewed (Space)"
        )
        self.model_labeled_badge.setContentsMargins(6, 0, 6, 0)
        self.tone_menu = ToneMenu(set_tone, self)
        tone_action = QAction(
            load_icon("light"), "Adjust", self, toolTip="Brightness and contrast, for viewing only"
        )
        tone_action.setMenu(self.tone_menu)
        step_buttons = [create_tool_button(actions[name], with_text=False) for name in ("previous", "next")]
        self._editing_buttons = [
            *(create_tool_button(actions[name], with_text=False) for name in ("undo", "redo")),
            create_tool_button(actions["draw"]),
            create_tool_button(actions["click_to_box"]),
        ]
        self._capture_button = create_tool_button(actions["capture"])
        self._extract_button = create_tool_button(actions["extract_frames"])
        self._close_video_button = create_tool_button(actions["close_video"])
        self.setLayout(
            create_hbox(
                *step_buttons,
                self.title_label,
                self.model_labeled_badge,
                *self._editing_buttons,
                self._capture_button,
                self._extract_button,
                self._close_video_button,
                create_tool_button(actions["fit"]),
                create_tool_button(tone_action),
                margin=4,
                spacing=2,
            )
        )
        self._update_timer = CoalescingTimer(self, self._update_view)
        for signal in (
            workspace.display.changed,
            workspace.overlay.changed,
            workspace.navigator.current_image_changed,
            workspace.navigator.list_changed,
            workspace.playback.changed,
        ):
            signal.connect(self._update_timer.schedule)
        self._update_view()

    def _update_view(self) -> None:
        is_video = self._workspace.display.is_video
        playback = self._workspace.playback
        labels = self._workspace.overlay.labels
        for button in self._editing_buttons:
            button.setVisible(not is_video)
        self.model_labeled_badge.setVisible(bool(labels and labels.is_model_labeled))
        self._capture_button.setVisible(is_video)
        self._extract_button.setVisible(is_video and playback.is_file)
        self._close_video_button.setVisible(playback.source is not None)
        self.title_label.setText(self._format_title())

    def _format_title(self) -> str:
        display = self._workspace.display
        navigator = self._workspace.navigator
        source = self._workspace.playback.source
        if source and display.is_video:
            parts = [source.title]
        else:
            index = navigator.current_index
            position = f"{index + 1:,} of {len(navigator.image_ids):,}" if index >= 0 else ""
            parts = [position, navigator.current_image_id or ""]
        if display.display_image and (display.is_video or display.shows_current_image):
            width, height = display.display_image.decoded.size
            parts.append(f"{width} × {height}")
        return "  ·  ".join(filter(None, parts))


class ToneMenu(QMenu):
    """A popup with brightness and contrast sliders."""

    def __init__(self, set_tone: ToneCallback, parent: QWidget) -> None:
        super().__init__(parent)
        self.brightness = JumpSlider()
        self.contrast = JumpSlider()
        container = QWidget()
        form = QFormLayout(container)
        for name, slider in (("Brightness", self.brightness), ("Contrast", self.contrast)):
            set_accessible_text(slider, name)
            slider.setRange(-100, 100)
            slider.setMinimumWidth(180)
            slider.valueChanged.connect(
                lambda: set_tone(self.brightness.value() / 100, self.contrast.value() / 100)
            )
            form.addRow(name, slider)
        form.addRow(create_push_button("Reset", self._reset_sliders, "Show the image unadjusted"))
        action = QWidgetAction(self)
        action.setDefaultWidget(container)
        self.addAction(action)

    def showEvent(self, event: QShowEvent) -> None:
        self.brightness.setFocus()

    def focusNextPrevChild(self, is_forward: bool) -> bool:
        """Bypass QMenu's handling of Tab, which moves between menu items and never reaches the sliders."""
        return QWidget.focusNextPrevChild(self, is_forward)

    def _reset_sliders(self) -> None:
        self.brightness.setValue(0)
        self.contrast.setValue(0)
