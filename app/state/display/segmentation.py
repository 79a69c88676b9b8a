"""Downloads SAM on request, runs its process, and keeps the displayed and neighboring images encoded."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray
from PySide6.QtCore import QObject, QTimer, Signal

from app.state.dataset.navigator import ImageNavigator
from app.state.display.source import DisplaySource
from app.state.jobs import Job, JobManager, JobSlot
from app.state.notifications import Notifications
from model.boxes import FloatArray, box_area, clip_boxes_to_image
from model.segmentation.prompts import MaskBoxes, Prompt
from model.segmentation.weights import SAM_WEIGHTS
lazy from app.workers.segmentation.client import SegmentationClient, View
lazy from model.inference.download import download_model

_TOPIC = "segmentation"
_MAX_NEIGHBOR_COUNT = 2
_VIEW_DELAY_MILLISECONDS = 250
"""A zoomed region is encoded once the viewport has been still for this long."""
_MAX_REGION_FRACTION = 0.5
"""Of the image's area. A larger visible region gains too little resolution to be encoded separately."""
_MIN_REGION_SIDE = 32
_REGION_EDGE_TOLERANCE = 0.01
"""Of the region's size. A box this close to the region's edge may be cut off by it."""


class SegmentationController(QObject):
    """Starts nothing until `start_process` is called."""

    stopped = Signal()
    """The process failed, or the user cancelled its start."""

    def __init__(
        self,
        navigator: ImageNavigator,
        display: DisplaySource,
        jobs: JobManager,
        notifications: Notifications,
    ) -> None:
        super().__init__()
        self._navigator = navigator
        self._display = display
        self._jobs = jobs
        self._notifications = notifications
        self._client: SegmentationClient | None = None
        self._load_job: Job | None = None
        self._download_slot = JobSlot(jobs)
        self._is_encoding_ahead = False
        self._visible_xyxy: FloatArray | None = None
        self._region_view: View | None = None
        self._view_timer = QTimer(self, singleShot=True, interval=_VIEW_DELAY_MILLISECONDS)
        self._view_timer.timeout.connect(self._update_views)
        for signal in (display.changed, display.full_resolution_loaded, navigator.neighbors_changed):
            signal.connect(self._schedule_update)

    @property
    def is_loading(self) -> bool:
        return self._load_job is not None

    def start_process(self, on_started: Callable[[], object]) -> None:
        """Start the process if necessary and call `on_started`. Without the weights, offer them first."""
        if self._client is None and not SAM_WEIGHTS.is_downloaded:
            if not self._download_slot.is_running:
                self._notifications.show_prompt(
                    f"Click to box needs {SAM_WEIGHTS.title} (Apache-2.0), a download of "
                    f"{SAM_WEIGHTS.byte_count / 1e6:.0f} MB from huggingface.co. It then works offline.",
                    ("Download", partial(self._download_weights, on_started)),
                    topic=_TOPIC,
                )
            return
        if self._client is None:
            self._notifications.clear_topic(_TOPIC)
            self._client = SegmentationClient(self._remove_load_job, self._on_failed)
            self._load_job = Job(f"Loading {SAM_WEIGHTS.title}", on_cancel=self._stop_process)
            self._jobs.add_job(self._load_job)
        on_started()

    def set_encoding_ahead(self, is_enabled: bool) -> None:
        """Choose between encoding images before they are needed, and only when a prompt arrives."""
        self._is_encoding_ahead = is_enabled
        self._schedule_update()

    def set_visible_region(self, xyxy: FloatArray) -> None:
        """Record the (4,) part of the image that the canvas shows."""
        if self._visible_xyxy is None or not np.array_equal(xyxy, self._visible_xyxy):
            self._visible_xyxy = xyxy
            if self._is_encoding_ahead:
                self._view_timer.start()

    def request_boxes(
        self, prompt: Prompt, on_result: Callable[[MaskBoxes], object], *, is_preview: bool = False
    ) -> None:
        """Segment the displayed image, and call `on_result` unless another is displayed by then."""
        image = self._display.display_image
        client = self._client
        if image is None or client is None or (is_preview and self._view_timer.isActive()):
            return
        self._update_views()
        whole_view = View.from_image(image)
        view = self._region_view or whole_view
        points = np.array(prompt.points)
        if (points < view.region[:2]).any() or (points > view.region[2:]).any():
            view = whole_view

        def on_boxes(boxes: MaskBoxes, view: View) -> None:
            if image is not self._display.display_image:
                return
            is_whole = ~_get_truncated_mask(boxes.xyxy, view)
            if view == whole_view or (is_whole.any() and is_whole[boxes.scores.argmax()]):
                on_result(MaskBoxes(boxes.xyxy[is_whole], boxes.scores[is_whole]))
            else:
                client.request_boxes(
                    whole_view, prompt, partial(on_boxes, view=whole_view), is_preview=is_preview
                )

        client.request_boxes(view, prompt, partial(on_boxes, view=view), is_preview=is_preview)

    def close(self) -> None:
        self._view_timer.stop()
        self._remove_load_job()
        if self._client:
            self._client.close()
        self._client = None
        self._region_view = None

    def _download_weights(self, on_started: Callable[[], object]) -> None:
        self._download_slot.start_job(
            f"Downloading {SAM_WEIGHTS.title}",
            lambda progress: download_model(SAM_WEIGHTS, progress),
            on_success=lambda _: self.start_process(on_started),
        )

    def _schedule_update(self) -> None:
        if self._is_encoding_ahead:
            # Queued, so that the canvas has reported its viewport for a new image.
            QTimer.singleShot(0, self, self._update_views)

    def _update_views(self) -> None:
        self._view_timer.stop()
        image = self._display.display_image
        if self._client is None or image is None or self._display.is_video:
            return
        self._region_view = self._create_region_view()
        neighbors = self._navigator.get_neighbor_images() if self._is_encoding_ahead else []
        views = [self._region_view, *map(View.from_image, [image, *neighbors[:_MAX_NEIGHBOR_COUNT]])]
        self._client.set_views([view for view in views if view])

    def _create_region_view(self) -> View | None:
        """Return the visible region at the highest available resolution, or None unless zoomed in."""
        image = self._display.full_resolution_image or self._display.display_image
        if image is None or self._visible_xyxy is None:
            return None
        width, height = image.decoded.size
        xyxy = clip_boxes_to_image(self._visible_xyxy, (width, height)).round()
        if (
            box_area(xyxy) > _MAX_REGION_FRACTION * width * height
            or min(xyxy[2:] - xyxy[:2]) < _MIN_REGION_SIDE
        ):
            return None
        return View(image, tuple(xyxy.tolist()))

    def _remove_load_job(self) -> None:
        if job := self._load_job:
            self._load_job = None
            self._jobs.remove_job(job)

    def _stop_process(self) -> None:
        self.close()
        self.stopped.emit()

    def _on_failed(self, cause: str) -> None:
        self._stop_process()
        self._notifications.show_error(f"Click to box stopped: {cause}.", topic=_TOPIC)


def _get_truncated_mask(xyxy: FloatArray, view: View) -> NDArray[np.bool_]:
    """Return which of (N, 4) boxes touch an edge of the view that is not an edge of the image."""
    region = np.array(view.region)
    is_inner_edge = region != (0, 0, *view.image.decoded.size)
    tolerances = _REGION_EDGE_TOLERANCE * np.tile(region[2:] - region[:2], 2)
    return np.asarray(((np.abs(xyxy - region) <= tolerances) & is_inner_edge).any(axis=1))
