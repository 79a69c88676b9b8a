"""The Extract frames dialog: selects how a video is sampled, and estimates the number of frames."""

import math
from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt, QTimer
from PySide6.QtWidgets import QDialog, QDoubleSpinBox, QGridLayout, QLayout, QRadioButton, QSpinBox, QWidget

from app.state.jobs import JobSlot
from app.state.notifications import format_error
from app.state.workspace import Workspace
from app.text_format import format_count
from app.widgets.controls import (
    create_hbox,
    create_label,
    create_push_button,
    create_vbox,
    set_accessible_text,
)
from app.workers.timers import CoalescingTimer
from model.data.editing.add_images import select_capture_directory
from model.errors import ProgressCallback
from model.video import VideoReader
from model.video.frames import (
    DEFAULT_CHANGE_THRESHOLD,
    DEFAULT_INTERVAL_SECONDS,
    FrameSampling,
    sample_frames,
)

_SPLIT_NOTES = {"val": " That is the val split.", "test": " That is the test split, which never trains."}


class FrameExtractionDialog(QDialog):
    """Modeless, so that the video can be scrubbed while it is open.

    `start_extraction` receives the sampling, and whether to ask for an output directory.
    """

    def __init__(
        self,
        workspace: Workspace,
        video_path: Path,
        start_extraction: Callable[[FrameSampling, bool], object],
        parent: QWidget,
    ) -> None:
        super().__init__(parent)
        self.setWindowTitle("Extract frames")
        self.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        self._workspace = workspace
        self._video_path = video_path
        self._start_extraction = start_extraction
        self._job_slot = JobSlot(workspace.jobs)
        self._sampled_indices: list[int] = []
        self._count_timer = CoalescingTimer(self, self._count_frames, delay_ms=200)
        self._poll_timer = QTimer(self, interval=200)
        self._poll_timer.timeout.connect(self._update_estimate)

        sampling_grid = self._create_sampling_grid()
        self.total_label = create_label(role="heading", wrap=True)
        self.extract_button = create_push_button(
            "Extract",
            partial(self._submit_sampling, ask_directory=False),
            "Frames that are already there are kept as they are",
            "primary",
        )
        self.extract_button.setDefault(True)
        other_directory_button = create_push_button(
            "To another folder…",
            partial(self._submit_sampling, ask_directory=True),
            "Extract to a folder that you choose",
        )
        if workspace.session.dataset is None or workspace.is_sample_dataset_open:
            other_directory_button.hide()
        cancel_button = create_push_button("Cancel", self.reject, "Close, and extract nothing")
        buttons = create_hbox(other_directory_button, None, cancel_button, self.extract_button)
        destination_label = create_label(self._describe_destination(), "muted", wrap=True)
        self.setLayout(
            create_vbox(
                sampling_grid, self.total_label, destination_label, None, buttons, margin=16, spacing=10
            )
        )
        self.resize(420, 220)

        self.finished.connect(self._stop_counting)
        for signal in (workspace.session.opened, workspace.closing):
            signal.connect(self.reject)
        workspace.playback.changed.connect(self._on_playback_changed)
        self._count_frames()

    def _create_sampling_grid(self) -> QLayout:
        self.interval_radio = QRadioButton("Every")
        self.interval_radio.setChecked(True)
        self.interval_radio.setToolTip("Frames evenly spaced in time")
        self.interval_spin_box = QDoubleSpinBox(suffix=" s", minimum=0.01, maximum=3600, singleStep=0.25)
        self.interval_spin_box.setValue(DEFAULT_INTERVAL_SECONDS)
        set_accessible_text(self.interval_spin_box, "Seconds between frames")
        self.change_radio = QRadioButton("When the image changes by")
        self.change_radio.setToolTip("Skips the static parts of the video")
        self.change_spin_box = QSpinBox(suffix=" %", minimum=1, maximum=100)
        self.change_spin_box.setValue(round(100 * DEFAULT_CHANGE_THRESHOLD))
        set_accessible_text(
            self.change_spin_box, "Change", "How much of the image must differ from the last extracted frame"
        )
        grid = QGridLayout()
        modes = ((self.interval_radio, self.interval_spin_box), (self.change_radio, self.change_spin_box))
        for row, (radio, spin_box) in enumerate(modes):
            grid.addWidget(radio, row, 0)
            grid.addWidget(spin_box, row, 1)
            spin_box.setButtonSymbols(QSpinBox.ButtonSymbols.NoButtons)
            spin_box.setEnabled(radio.isChecked())
            radio.toggled.connect(spin_box.setEnabled)
        for signal in (
            self.interval_radio.toggled,
            self.interval_spin_box.valueChanged,
            self.change_spin_box.valueChanged,
        ):
            signal.connect(self._count_timer.schedule)
        return grid

    def _describe_destination(self) -> str:
        dataset = self._workspace.session.dataset
        if dataset is None or self._workspace.is_sample_dataset_open:
            return "You choose a folder for them next."
        directory, split = select_capture_directory(dataset)
        return f"They go to {dataset.root.name}/{directory}, unlabeled.{_SPLIT_NOTES.get(split or '', '')}"

    def _get_sampling(self) -> FrameSampling:
        return FrameSampling(
            interval_seconds=self.interval_spin_box.value(),
            change_threshold=self.change_spin_box.value() / 100 if self.change_radio.isChecked() else None,
        )

    def _submit_sampling(self, *, ask_directory: bool) -> None:
        sampling = self._get_sampling()
        self.accept()
        self._start_extraction(sampling, ask_directory)

    def _on_playback_changed(self) -> None:
        source = self._workspace.playback.source
        if source is None or source.path != self._video_path:
            self.reject()

    def _count_frames(self) -> None:
        """Compute the count for interval sampling, or start decoding the video to count changes."""
        self._stop_counting()
        sampling = self._get_sampling()
        playback = self._workspace.playback
        if sampling.change_threshold is None:
            count = math.floor((playback.frame_count - 1) / playback.fps / sampling.interval_seconds) + 1
            self.total_label.setText(f"About {format_count(min(count, playback.frame_count), 'frame')}")
            return
        video_path = self._video_path
        indices = self._sampled_indices = []

        def scan_video(progress: ProgressCallback) -> None:
            with VideoReader(video_path) as reader:
                for index in sample_frames(reader, sampling, progress):
                    indices.append(index)  # noqa: PERF402 - _update_estimate reads the list as it grows.

        self._job_slot.start_job(
            "Counting changes",
            scan_video,
            on_success=lambda _: self.total_label.setText(format_count(len(indices), "frame")),
            on_error=lambda error: self.total_label.setText(
                f"{format_count(len(indices), 'frame')}, then: {format_error(error)}"
            ),
            on_finished=self._poll_timer.stop,
        )
        self.total_label.setText("Counting…")
        self._poll_timer.start()

    def _update_estimate(self) -> None:
        """Extrapolate the count from the part of the video scanned so far."""
        job = self._job_slot.job
        if job and job.completed and job.total:
            fraction = min(job.completed / job.total, 1)
            estimate = 1 + round(max(len(self._sampled_indices) - 1, 0) / fraction)
            self.total_label.setText(
                f"About {format_count(estimate, 'frame')}, judging by the first {fraction:.0%}"
            )

    def _stop_counting(self) -> None:
        self._job_slot.discard_job()
        self._poll_timer.stop()
        self._count_timer.stop()
