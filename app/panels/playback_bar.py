"""The playback controls below the canvas, for a video file, camera or stream."""

from collections.abc import Callable

from PySide6.QtCore import QSignalBlocker, Qt, QTimer
from PySide6.QtWidgets import QToolButton, QWidget

from app.state.display.playback import PlaybackController
from app.theme import load_icon
from app.widgets.controls import (
    TAB_FOCUS_ONLY,
    ElidedLabel,
    JumpSlider,
    create_hbox,
    create_label,
    create_push_button,
    create_vbox,
    set_accessible_text,
)

_STATISTICS_INTERVAL_MILLISECONDS = 500
"""Values that change on every frame are unreadable."""


class PlaybackBar(QWidget):
    """Displays and controls a `PlaybackController`. Hidden while no source is open."""

    def __init__(self, playback: PlaybackController, parent: QWidget | None = None) -> None:
        super().__init__(parent)
        self._playback = playback
        self.back_button = _create_button("previous", "Previous frame", lambda: playback.step_by(-1))
        self.play_button = _create_button(
            "play", "Play", lambda: playback.set_playing(not playback.is_playing)
        )
        self.forward_button = _create_button("next", "Next frame", lambda: playback.step_by(1))
        self.slider = JumpSlider()
        set_accessible_text(self.slider, "Position", "Drag to move through the video")
        self.slider.valueChanged.connect(playback.seek)
        self.slider.sliderPressed.connect(self._on_slider_pressed)
        self.slider.sliderReleased.connect(self._on_slider_released)
        self._resume_after_drag = False
        self.title_label = ElidedLabel()
        self.time_label = create_label("")
        self.statistics_label = create_label("", "muted")
        self.statistics_label.setToolTip(
            "Displayed frames per second, and the latency from decoding to display"
        )
        self.statistics_label.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self.error_label = create_label("", "danger", wrap=True)
        self.retry_button = create_push_button(
            "Retry", playback.reconnect, "Open the video, camera or stream again"
        )
        self.retry_button.setIcon(load_icon("retry"))

        error_row = create_hbox(self.error_label, self.retry_button)
        error_row.setStretchFactor(self.error_label, 1)
        buttons = (self.back_button, self.play_button, self.forward_button)
        control_row = create_hbox(
            *buttons, self.slider, self.title_label, self.time_label, self.statistics_label
        )
        self.setLayout(create_vbox(error_row, control_row, margin=8))

        self._statistics_timer = QTimer(self, interval=_STATISTICS_INTERVAL_MILLISECONDS)
        self._statistics_timer.timeout.connect(self._update_statistics)
        playback.changed.connect(self._refresh)
        playback.frame_ready.connect(self._update_position)
        self._refresh()

    def _on_slider_pressed(self) -> None:
        self._resume_after_drag = self._playback.is_playing
        self._playback.set_playing(False)

    def _on_slider_released(self) -> None:
        if self._resume_after_drag and self.slider.value() < self.slider.maximum():
            self._playback.set_playing(True)

    def _refresh(self) -> None:
        playback = self._playback
        is_seekable = playback.is_file and playback.frame_count > 0
        for widget in (self.back_button, self.forward_button):
            widget.setVisible(playback.is_file)
        self.slider.setVisible(is_seekable)
        self.title_label.setVisible(not is_seekable)
        self.title_label.setText(playback.source.title if playback.source else "")
        with QSignalBlocker(self.slider):
            self.slider.setMaximum(max(playback.frame_count - 1, 0))
            self.slider.setPageStep(max(round(playback.fps), 1))
        _set_icon_and_text(
            self.play_button, *(("pause", "Pause") if playback.is_playing else ("play", "Play"))
        )
        self.error_label.setText(playback.error_message or "")
        self.error_label.setVisible(playback.error_message is not None)
        self.retry_button.setVisible(playback.error_message is not None)
        if playback.is_playing:
            self._statistics_timer.start()
        else:
            self._statistics_timer.stop()
        self._update_position()
        self._update_statistics()
        self.setVisible(playback.source is not None)

    def _update_position(self) -> None:
        playback = self._playback
        if not self.slider.isSliderDown():
            with QSignalBlocker(self.slider):
                self.slider.setValue(playback.frame_index)
        text = ""
        if playback.frame is not None and playback.fps:
            duration = _format_timestamp(playback.duration_seconds)
            text = f"{_format_timestamp(playback.frame.timestamp_seconds)} / {duration}"
        elif playback.frame is not None:
            text = "{} × {}".format(*playback.frame.image.size)
        self.time_label.setText(text)
        if not playback.is_playing or playback.display_fps is None:
            self._update_statistics()

    def _update_statistics(self) -> None:
        playback = self._playback
        if playback.display_fps is not None and playback.latency_seconds is not None:
            text = f"{playback.display_fps:.1f} fps · {playback.latency_seconds * 1000:.0f} ms"
        elif playback.frame is None:
            text = "" if playback.error_message else "Opening…"
        elif playback.is_file and not playback.is_playing:
            text = f"Frame {playback.frame.index}"
        else:
            text = ""
        self.statistics_label.setText(text)
        # A constant width keeps the seek bar from shifting under the pointer.
        self.statistics_label.setMinimumWidth(
            self.statistics_label.fontMetrics().horizontalAdvance("000.0 fps · 000 ms")
        )


def _create_button(icon_name: str, text: str, on_click: Callable[[], None]) -> QToolButton:
    button = QToolButton()
    _set_icon_and_text(button, icon_name, text)
    button.setFocusPolicy(TAB_FOCUS_ONLY)
    button.clicked.connect(lambda: on_click())
    return button


def _set_icon_and_text(button: QToolButton, icon_name: str, text: str) -> None:
    button.setIcon(load_icon(icon_name))
    set_accessible_text(button, text)


def _format_timestamp(seconds: float) -> str:
    """Format `seconds` as M:SS, or as H:MM:SS from one hour."""
    minutes, second = divmod(int(seconds), 60)
    hour, minute = divmod(minutes, 60)
    return f"{hour}:{minute:02}:{second:02}" if hour else f"{minute}:{second:02}"
