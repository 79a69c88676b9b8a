"""Suggests tiled inference for a dataset whose objects are too small at the model's input size."""

from contextlib import suppress
from dataclasses import replace

from PySide6.QtCore import QObject

from app.state.dataset.session import DatasetSession
from app.state.detection.controller import DetectionController
from app.state.jobs import JobManager, JobSlot
from app.state.notifications import Notifications
from model.boxes import Boxes, Size
from model.data.dataset import Dataset
from model.errors import FileError, ProgressCallback
from model.sequences import sample_evenly
lazy from model.inference.tiling import DEFAULT_INPUT_SIZE, suggest_tile_count

_SAMPLE_IMAGE_COUNT = 100
_TOPIC = "tiling"


class TilingAdvisor(QObject):
    """Measures each dataset's labels once, when it is indexed and a model is loaded."""

    def __init__(
        self,
        session: DatasetSession,
        detection: DetectionController,
        jobs: JobManager,
        notifications: Notifications,
    ) -> None:
        super().__init__()
        self._session = session
        self._detection = detection
        self._notifications = notifications
        self._slot = JobSlot(jobs)
        self._is_dataset_measured = False
        session.opened.connect(self._on_dataset_opened)
        session.indexed.connect(self._update_advice)
        detection.model_changed.connect(self._update_advice)

    def _on_dataset_opened(self) -> None:
        self._slot.discard_job()
        self._is_dataset_measured = False
        self._notifications.clear_topic(_TOPIC)

    def _update_advice(self) -> None:
        dataset = self._session.dataset
        info = self._detection.info
        if info and (info.tile_count > 1 or not info.capabilities.can_tile):
            self._notifications.clear_topic(_TOPIC)
        elif dataset and info and self._session.is_indexed and not self._is_dataset_measured:
            self._is_dataset_measured = True
            self._slot.start_job(
                "Measuring objects",
                lambda progress: _suggest_tiling(dataset, info.input_size, progress),
                lambda suggestion: self._show_prompt(*suggestion),
            )

    def _show_prompt(self, input_size: int, tile_count: int) -> None:
        def enable_tiling() -> None:
            config = self._detection.config
            info = self._detection.info
            if config and info:
                size = (
                    input_size
                    if info.capabilities.can_resize and input_size > info.input_size
                    else config.input_size
                )
                self._detection.load_model(replace(config, input_size=size, tile_count=tile_count))

        if tile_count > 1:
            self._notifications.show_prompt(
                "Most labeled objects here are too small to detect at the model's input size. "
                "Tiles keep the detail, and take longer.",
                (f"Detect with {tile_count} tiles across", enable_tiling),
                topic=_TOPIC,
            )


def _suggest_tiling(dataset: Dataset, input_size: int, progress: ProgressCallback) -> tuple[int, int]:
    """Return the input size in pixels and the tile count that suit a sample of the ground truth.

    Model-labeled images are excluded, because their labels lack exactly the objects that are too small.
    """
    image_ids = [
        image_id
        for image_id in dataset.images
        if (summary := dataset.get_summary(image_id)) and summary.class_ids and not summary.exclusion_reason
    ]
    samples: list[tuple[Size, Boxes]] = []
    for image_id in sample_evenly(image_ids, _SAMPLE_IMAGE_COUNT):
        progress(len(samples), _SAMPLE_IMAGE_COUNT)
        with suppress(FileError):
            labels = dataset.get_labels(image_id)
            samples.append((labels.size, labels.boxes[labels.boxes.flags == 0]))
    return max(input_size, DEFAULT_INPUT_SIZE), suggest_tile_count(samples, input_size)
