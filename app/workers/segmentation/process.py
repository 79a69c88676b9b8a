"""The segmentation process: encodes views on one thread, and answers prompts on another."""

import os
import queue
import threading
from collections.abc import Callable

from app.workers.segmentation.messages import ErrorEvent, LoadedEvent, PromptRequest, PromptResult, ViewList
from model.errors import BoxwrightError
from model.images import Pixels
from model.segmentation.segmenter import FeatureMaps, Segmenter
from model.worker_process import ParentConnection


class SegmentationServer:
    """Holds the views that the window last listed, and the features of those that are encoded."""

    def __init__(self) -> None:
        self._condition = threading.Condition()
        self._pixels_by_key: dict[int, Pixels] = {}
        self._features_by_key: dict[int, FeatureMaps] = {}
        self._requests: queue.SimpleQueue[PromptRequest] = queue.SimpleQueue()

    def handle_message(self, message: ViewList | PromptRequest) -> None:
        if isinstance(message, PromptRequest):
            self._requests.put(message)
            return
        with self._condition:
            self._pixels_by_key = {
                key: self._pixels_by_key[key] if pixels is None else pixels
                for key, pixels in message.pixels_by_key.items()
            }
            for key in self._features_by_key.keys() - self._pixels_by_key.keys():
                del self._features_by_key[key]
            self._condition.notify_all()

    def encode_views(self, segmenter: Segmenter) -> None:
        """Encode the listed views in order, forever."""
        while True:
            with self._condition:
                key, pixels = self._condition.wait_for(self._get_unencoded_views)[0]
            feature_maps = segmenter.encode_image(pixels)
            with self._condition:
                if key in self._pixels_by_key:
                    self._features_by_key[key] = feature_maps
                self._condition.notify_all()

    def answer_prompts(self, segmenter: Segmenter, send_result: Callable[[PromptResult], object]) -> None:
        """Answer each request as soon as its view is encoded, forever."""
        while True:
            request = self._requests.get()
            feature_maps = self._wait_for_features(request.view_key)
            boxes = None if feature_maps is None else segmenter.decode_prompt(feature_maps, request.prompt)
            send_result(PromptResult(boxes))

    def _get_unencoded_views(self) -> list[tuple[int, Pixels]]:
        return [
            (key, pixels) for key, pixels in self._pixels_by_key.items() if key not in self._features_by_key
        ]

    def _wait_for_features(self, key: int) -> FeatureMaps | None:
        with self._condition:
            self._condition.wait_for(lambda: key in self._features_by_key or key not in self._pixels_by_key)
            return self._features_by_key.get(key)


def main() -> None:
    server = SegmentationServer()
    connection = ParentConnection(server.handle_message)
    try:
        segmenter = Segmenter()
    except BoxwrightError as error:
        connection.send_message(ErrorEvent(str(error)))
        return
    connection.send_message(LoadedEvent())
    # An exception on either thread must end the process, or the window would wait forever.
    threading.excepthook = _exit_on_exception
    threading.Thread(target=server.encode_views, args=[segmenter], daemon=True).start()
    server.answer_prompts(segmenter, connection.send_message)


def _exit_on_exception(arguments: threading.ExceptHookArgs) -> None:
    threading.__excepthook__(arguments)
    os._exit(1)


if __name__ == "__main__":
    main()
