"""Selects what the canvas displays: a dataset image or a video frame."""

from weakref import WeakKeyDictionary

from PySide6.QtCore import QObject, Signal

from app.state.dataset.navigator import ImageNavigator
from app.state.dataset.session import DatasetSession
from app.state.detection.controller import DetectionController
from app.state.display.playback import PlaybackController, VideoFrame, VideoSource
from app.state.jobs import JobManager, JobSlot
from app.workers.image_loader import DisplayImage, load_full_resolution_image, to_qimage
from model.data.dataset import Dataset
from model.inference.quantization.calibration_data import CalibrationData


class DisplaySource(QObject):
    """Switches between the navigator and playback, and requests detections for what they supply."""

    changed = Signal()
    """`display_image`, `image_id` or `frame` changed."""
    full_resolution_loaded = Signal()
    """`full_resolution_image` was set."""

    def __init__(
        self,
        session: DatasetSession,
        navigator: ImageNavigator,
        playback: PlaybackController,
        detection: DetectionController,
        jobs: JobManager,
    ) -> None:
        super().__init__()
        self.display_image: DisplayImage | None = None
        self.image_id: str | None = None
        """The image displayed, or that failed to decode. It lags the navigator while the next one loads."""
        self.frame: VideoFrame | None = None
        self.full_resolution_image: DisplayImage | None = None
        self.is_video = False
        self._session = session
        self._navigator = navigator
        self._playback = playback
        self._detection = detection
        # Weak keys release the frames that inference skips.
        self._frames_awaiting_detection: WeakKeyDictionary[DisplayImage, VideoFrame] = WeakKeyDictionary()
        self._full_resolution_slot = JobSlot(jobs)
        self._is_full_resolution_requested = False
        self._calibration_source: VideoSource | Dataset | None = None
        session.opened.connect(self._on_dataset_opened)
        navigator.current_image_changed.connect(self._on_current_image_changed)
        navigator.image_loaded.connect(self._show_current_image)
        navigator.neighbors_changed.connect(self._request_detections)
        playback.frame_ready.connect(self._on_frame_ready)
        playback.changed.connect(self._on_playback_changed)
        detection.model_changed.connect(self._on_model_changed)
        detection.detected.connect(self._on_detected)

    @property
    def shows_current_image(self) -> bool:
        """Whether the navigator's image is displayed, so that an edit cannot apply to the previous one."""
        return (
            self.display_image is not None
            and self.image_id is not None
            and self.image_id == self._navigator.current_image_id
        )

    def load_full_resolution(self) -> None:
        """Decode a downscaled image again at full resolution, in the background and at most once."""
        image = self.display_image
        dataset = self._session.dataset
        if not (image and self.image_id and dataset and image.decoded.is_downscaled):
            return
        if self._is_full_resolution_requested:
            return
        self._is_full_resolution_requested = True
        path = dataset.get_image_path(self.image_id)
        self._full_resolution_slot.start_job(
            "Loading full resolution",
            lambda progress: load_full_resolution_image(image, path, progress),
            self._on_full_resolution_decoded,
        )

    def _on_full_resolution_decoded(self, image: DisplayImage) -> None:
        self.full_resolution_image = image
        self.full_resolution_loaded.emit()

    def _set_image(
        self, image: DisplayImage | None, *, image_id: str | None = None, frame: VideoFrame | None = None
    ) -> None:
        if image is not self.display_image:
            self._full_resolution_slot.discard_job()
            self._is_full_resolution_requested = False
            self.full_resolution_image = None
        self.display_image = image
        self.image_id = image_id
        self.frame = frame
        self.changed.emit()
        if image:
            self._update_calibration_data()

    def _update_calibration_data(self) -> None:
        """Recalibrate INT8 for a new source, because it is valid only for the data it was checked on."""
        source = self._playback.source if self.is_video else self._session.dataset
        if source is self._calibration_source:
            return
        self._calibration_source = source
        if isinstance(source, VideoSource):
            self._detection.int8.set_calibration_data(
                CalibrationData((source.path,)) if source.path else None
            )
        elif source:
            self._detection.int8.set_calibration_data(CalibrationData.from_images(source.root, source.images))

    def _show_current_image(self) -> None:
        if not self.is_video:
            self._set_image(self._navigator.display_image, image_id=self._navigator.current_image_id)

    def _request_detections(self) -> None:
        if self.display_image and not self.is_video:
            self._detection.request_detections([self.display_image, *self._navigator.get_neighbor_images()])

    def _on_dataset_opened(self) -> None:
        if not self.is_video:
            self._set_image(None)

    def _on_current_image_changed(self) -> None:
        if self.is_video and self._navigator.current_image_id and not self._navigator.is_change_automatic:
            self.is_video = False
            self._frames_awaiting_detection.clear()
            self._playback.set_playing(False)

    def _on_playback_changed(self) -> None:
        if self._playback.source is None and self.is_video:
            self.is_video = False
            self._frames_awaiting_detection.clear()
            self._show_current_image()
        elif self._playback.is_playing and self._playback.frame is None:
            self.is_video = True
            self._set_image(None)

    def _on_frame_ready(self, frame: VideoFrame) -> None:
        self.is_video = True
        self._detection.int8.add_calibration_frame(frame.image)
        image = DisplayImage(frame.image, mipmaps=(to_qimage(frame.image.pixels),))
        if self._detection.info is None:
            self._set_image(image, frame=frame)
        else:
            # A frame is displayed only together with its own detections.
            self._frames_awaiting_detection[image] = frame
            self._detection.request_detections([image])

    def _on_detected(self, image: DisplayImage) -> None:
        if frame := self._frames_awaiting_detection.pop(image, None):
            self._set_image(image, frame=frame)

    def _on_model_changed(self) -> None:
        self._frames_awaiting_detection.clear()
        if self.is_video and self._playback.frame:
            self._on_frame_ready(self._playback.frame)
        self._request_detections()
