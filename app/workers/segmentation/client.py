"""The window's end of the segmentation process."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np
from PySide6.QtCore import QRectF
from PySide6.QtGui import QImage

from app.workers.dispatcher import MainThreadDispatcher
from app.workers.image_loader import DisplayImage
from app.workers.segmentation.messages import ErrorEvent, LoadedEvent, PromptRequest, PromptResult, ViewList
from model.data.types import Corners
from model.images import Pixels
from model.segmentation.prompts import INPUT_SIZE, MaskBoxes, Prompt
from model.worker_process import ExitStatus, WorkerProcess

_PROCESS_MODULE = "app.workers.segmentation.process"


@dataclass(frozen=True)
class View:
    """An image, or a region of it, that is encoded as a whole."""

    image: DisplayImage
    region: Corners
    """In pixels of the full-resolution image."""

    @classmethod
    def from_image(cls, image: DisplayImage) -> View:
        return cls(image, (0, 0, *image.decoded.size))

    def read_pixels(self) -> Pixels:
        """Return the region's (H, W, 3) RGB pixels, from the smallest mipmap that fills SAM's input."""
        width, height = self.image.decoded.size
        if self.region == (0, 0, width, height):
            return self.image.decoded.pixels
        left, top, right, bottom = self.region
        min_width = width * INPUT_SIZE / max(right - left, bottom - top)
        mipmaps = self.image.mipmaps
        mipmap = next((level for level in reversed(mipmaps) if level.width() >= min_width), mipmaps[0])
        scale = mipmap.width() / width
        rect = QRectF(left * scale, top * scale, (right - left) * scale, (bottom - top) * scale).toRect()
        crop = mipmap.copy(rect).convertToFormat(QImage.Format.Format_RGBX8888)
        rgbx = np.frombuffer(crop.constBits(), np.uint8).reshape(crop.height(), crop.width(), 4)
        return rgbx[..., :3].copy()


@dataclass(frozen=True, eq=False)
class _Query:
    view: View
    prompt: Prompt
    on_result: Callable[[MaskBoxes], object]
    is_preview: bool


class SegmentationClient:
    """Sends prompts one at a time, in order. No method blocks, and callbacks run on the GUI thread."""

    def __init__(self, on_loaded: Callable[[], object], on_failed: Callable[[str], object]) -> None:
        self._on_loaded = on_loaded
        self._on_failed = on_failed
        self._key_by_view: dict[View, int] = {}
        self._keys = count()
        self._queries: deque[_Query] = deque()
        self._sent_query: _Query | None = None
        self._dispatcher = dispatcher = MainThreadDispatcher()
        self._process = WorkerProcess(
            _PROCESS_MODULE,
            request="start",
            on_message=lambda message: dispatcher.dispatch(lambda: self._on_message(message)),
            on_exit=lambda status: dispatcher.dispatch(lambda: self._on_exit(status)),
        )

    def set_views(self, views: Sequence[View]) -> None:
        """Encode `views`, highest priority first, and release all others together with their prompts."""
        previous_keys = self._key_by_view
        if list(views) == list(previous_keys):
            return
        self._key_by_view = {view: previous_keys.get(view, next(self._keys)) for view in views}
        pixels_by_key = {
            key: None if view in previous_keys else view.read_pixels()
            for view, key in self._key_by_view.items()
        }
        self._process.send_message(ViewList(pixels_by_key))

    def request_boxes(
        self,
        view: View,
        prompt: Prompt,
        on_result: Callable[[MaskBoxes], object],
        *,
        is_preview: bool = False,
    ) -> None:
        """Queue `prompt`, replacing any queued preview. It and its result are in image pixels."""
        self._queries = deque(query for query in self._queries if not query.is_preview)
        self._queries.append(_Query(view, prompt, on_result, is_preview))
        self._send_next_query()

    def close(self) -> None:
        self._dispatcher.close()
        self._process.kill()

    def _send_next_query(self) -> None:
        while self._queries and self._sent_query is None:
            query = self._queries.popleft()
            if query.view in self._key_by_view:
                self._sent_query = query
                prompt = query.prompt.normalize_to_region(query.view.region)
                self._process.send_message(PromptRequest(self._key_by_view[query.view], prompt))

    def _on_message(self, message: LoadedEvent | ErrorEvent | PromptResult) -> None:
        if isinstance(message, LoadedEvent):
            self._on_loaded()
        elif isinstance(message, ErrorEvent):
            self._on_failed(message.message)
        elif query := self._sent_query:
            self._sent_query = None
            if message.boxes is not None:
                query.on_result(message.boxes.scale_to_region(query.view.region))
            self._send_next_query()

    def _on_exit(self, status: ExitStatus) -> None:
        cause = f"exited with status {status}" if isinstance(status, int) else f"could not start: {status}"
        self._on_failed(f"the segmentation process {cause}")
