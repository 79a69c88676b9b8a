"""Pipelined detection over many images or video frames, with results in input order."""

from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from model.boxes import Boxes, Size
from model.drawing import draw_boxes
from model.errors import FileError
from model.images import DecodedImage, Pixels
from model.inference.config import DEFAULT_CONCURRENCY
from model.video import VideoReader, VideoWriter

_QUEUE_LENGTH = 4


def map_concurrently[T, R](
    function: Callable[[T], R], items: Iterable[T], thread_count: int = DEFAULT_CONCURRENCY
) -> Generator[R]:
    """Map `function` over `items` on a thread pool, in order, with a bounded prefetch.

    Close the generator before closing anything that `function` uses.
    """
    executor = ThreadPoolExecutor(thread_count)
    try:
        yield from executor.map(function, items, buffersize=thread_count + _QUEUE_LENGTH)
    finally:
        executor.shutdown(cancel_futures=True)


def detect_in_video(
    reader: VideoReader,
    detect: Callable[[DecodedImage], Boxes],
    on_frame: Callable[[int, Boxes, Size], object],
    writer: VideoWriter | None = None,
    classes: Sequence[str] = (),
    colors: Sequence[str] = (),
    thread_count: int = DEFAULT_CONCURRENCY,
) -> FileError | None:
    """Call `on_frame(index, boxes, size)` for each frame, and write the annotated frames to `writer`.

    Return the read error that ended the video early, if any.
    """
    read_error = None

    def iter_frames() -> Iterator[tuple[DecodedImage, float]]:
        nonlocal read_error
        try:
            for pixels in reader:
                yield DecodedImage.from_array(pixels), reader.timestamp_seconds
        except FileError as error:
            read_error = error

    def process_frame(item: tuple[DecodedImage, float]) -> tuple[Boxes, Size, Pixels | None, float]:
        frame, timestamp_seconds = item
        boxes = detect(frame)
        annotated_pixels = draw_boxes(frame, boxes, classes, colors) if writer else None
        return boxes, frame.size, annotated_pixels, timestamp_seconds

    with closing(map_concurrently(process_frame, iter_frames(), thread_count)) as results:
        for index, (boxes, size, annotated_pixels, timestamp_seconds) in enumerate(results):
            if writer and annotated_pixels is not None:
                writer.write(annotated_pixels, timestamp_seconds)
            on_frame(index, boxes, size)
    return read_error
