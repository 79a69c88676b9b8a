"""`boxwright detect`: detect objects in an image, a directory or a video."""

import argparse
from collections.abc import Sequence
from contextlib import ExitStack, closing, nullcontext
from pathlib import Path
from threading import Lock

import cv2

from app.cli.argument_types import parse_fraction
from app.cli.console import create_progress_reporter, print_json, print_message, print_table
from app.cli.model_options import add_model_options, build_detector_config
from model.boxes import Boxes, Size
from model.drawing import draw_boxes
from model.errors import BoxwrightError, FileError, wrap_os_errors
from model.files import check_output_path, walk_files
from model.images import (
    FORMAT_NAMES,
    PREVIEW_LONG_SIDE,
    DecodedImage,
    describe_skipped_images,
    ensure_writable_suffix,
    find_images,
    find_skipped_images,
    read_image,
    write_image,
)
from model.inference.config import DetectorConfig
from model.inference.detector_factory import load_detector
from model.inference.postprocessing import DetectionFilter
from model.inference.quantization.calibration_data import CalibrationData
from model.inference.streaming import detect_in_video, map_concurrently
from model.iou_thresholds import DEFAULT_NMS_IOU
from model.video import VideoReader, VideoWriter, is_video_file

# Only `--format` needs these, and they import the dataset modules.
lazy from model.evaluation.prediction_files.image_names import format_frame_name
lazy from model.evaluation.prediction_files.writing import (
    PredictionWriter,
    check_prediction_output,
    open_prediction_writer,
)

_MIN_IMAGES_FOR_THROUGHPUT_MODE = 8
_TABLE_HEADER = ("image", "class", "score", "left", "top", "right", "bottom")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("path", type=Path, metavar="PATH", help="an image, a directory or a video")
    add("--conf", type=parse_fraction, default=0.25, help="confidence threshold (default: %(default)s)")
    add(
        "--nms", type=parse_fraction, default=DEFAULT_NMS_IOU, help="NMS IoU threshold (default: %(default)s)"
    )
    add("--agnostic-nms", action="store_true", help="suppress overlapping boxes of different classes too")
    add(
        "--class-thresholds",
        action="store_true",
        help="use each class's best-F1 confidence threshold, stored at training, instead of --conf",
    )
    add("--save", type=Path, metavar="DIR", help="write annotated copies to DIR")
    add("--format", choices=("yolo", "coco"), help="write YOLO text files with scores, or COCO results")
    add("--out", type=Path, metavar="PATH", help="the directory or the file that --format writes")
    add("--force", action="store_true", help="overwrite existing copies and predictions")
    add("--json", action="store_true", help="print one line of JSON per image or frame")
    add_model_options(parser, with_calibration=True)


def run_command(arguments: argparse.Namespace) -> None:
    path: Path = arguments.path
    with wrap_os_errors(path):
        path.stat()
    if bool(arguments.format) != bool(arguments.out):
        raise BoxwrightError("pass --format and --out together")
    if arguments.out:
        check_prediction_output(arguments.format, arguments.out, arguments.force)
    if path.is_dir():
        _detect_in_images(path, _list_input_images(path, arguments.save), arguments)
    elif is_video_file(path):
        _detect_in_video(path, arguments)
    else:
        _detect_in_images(path.parent, [path.name], arguments)
    if arguments.out:
        print_message(f"Wrote {arguments.out}")


class _DetectionSession:
    """A loaded detector and its output. `detect_objects` is thread-safe; results are reported in order."""

    def __init__(
        self,
        arguments: argparse.Namespace,
        config: DetectorConfig,
        stack: ExitStack,
        image_ids: Sequence[str] = (),
    ) -> None:
        detector = load_detector(
            config,
            create_progress_reporter("Calibrating INT8"),
            throughput_mode=(config.image_count or 0) >= _MIN_IMAGES_FOR_THROUGHPUT_MODE,
        )
        self._detector = stack.enter_context(closing(detector))
        self._arguments = arguments
        self._filter = DetectionFilter.from_detector_info(
            detector.info,
            score_threshold=arguments.conf,
            iou_threshold=arguments.nms,
            class_agnostic=arguments.agnostic_nms,
            use_class_thresholds=arguments.class_thresholds,
        )
        info = detector.info
        if info.int8_rejection_reason:
            print_message(f"INT8 is not in use: {info.int8_rejection_reason.rstrip('.')}.")
        print_message(
            f"Detecting with {info.name} at {info.input_description} on {info.runtime_description}."
        )
        self.thread_count = info.concurrency
        self._rows: list[tuple[object, ...]] = []
        self.classes = info.classes
        self._write_predictions: PredictionWriter | None = None
        if arguments.out:
            self._write_predictions = stack.enter_context(
                open_prediction_writer(
                    arguments.format,
                    arguments.out,
                    classes=self.classes,
                    source_directory=arguments.path if arguments.path.is_dir() else arguments.path.parent,
                    image_ids=image_ids,
                )
            )
        # Inference already uses every core.
        stack.callback(cv2.setNumThreads, cv2.getNumThreads())
        cv2.setNumThreads(1)

    def detect_objects(self, image: DecodedImage) -> Boxes:
        return self._filter.apply(self._detector.detect_candidates(image, self._filter.min_score))

    def report_result(self, boxes: Boxes, size: Size, name: str, frame_index: int | None = None) -> None:
        """Print one image's detections as JSON, and write them to `--out` or buffer them as table rows."""
        if self._write_predictions:
            image_name = name if frame_index is None else format_frame_name(name, frame_index)
            self._write_predictions(image_name, size, boxes)
        detections = zip(
            boxes.class_ids.tolist(),
            boxes.scores.round(4).tolist(),
            boxes.xyxy.round(2).tolist(),
            strict=True,
        )
        if self._arguments.json:
            records = [
                {"class": self.classes[class_id], "class_id": class_id, "score": score, "xyxy": xyxy}
                for class_id, score, xyxy in detections
            ]
            frame_field = {} if frame_index is None else {"frame": frame_index}
            print_json({"image": name, **frame_field, "size": size, "boxes": records})
        elif not self._write_predictions:
            source = name if frame_index is None else f"{name} frame {frame_index}"
            rows = [
                (source, self.classes[class_id], f"{score:.2f}", *map(round, xyxy))
                for class_id, score, xyxy in detections
            ]
            self._rows += rows or [(source, "-", "", "", "", "", "")]

    def print_buffered_rows(self) -> None:
        if self._rows:
            print_table(_TABLE_HEADER, self._rows)


def _list_input_images(directory: Path, output_directory: Path | None) -> list[str]:
    image_ids = find_images(directory)
    if output_directory and directory.resolve() in output_directory.resolve().parents:
        prefix = output_directory.resolve().relative_to(directory.resolve()).as_posix() + "/"
        if any(image_id.startswith(prefix) for image_id in image_ids):
            raise FileError(output_directory, "this contains input images; save to another directory")
    if skipped_files := find_skipped_images(directory, walk_files(directory)):
        print_message(f"{directory}: {describe_skipped_images(skipped_files)}")
    if not image_ids:
        raise FileError(directory, f"there are no {FORMAT_NAMES} images in this directory")
    return image_ids


def _detect_in_images(directory: Path, image_ids: Sequence[str], arguments: argparse.Namespace) -> None:
    """Process the images concurrently. An unreadable one is fatal only if it is the only input."""

    def process_image(image_id: str) -> tuple[Boxes, Size] | FileError:
        try:
            image = read_image(directory / image_id, PREVIEW_LONG_SIDE)
            boxes = session.detect_objects(image)
        except FileError as error:
            return error
        if arguments.save:
            # A large photograph takes hundreds of megabytes at full resolution, so decode one at a time.
            with full_resolution_lock if image.is_downscaled else nullcontext():
                full_image = read_image(directory / image_id) if image.is_downscaled else image
                write_image(
                    arguments.save / ensure_writable_suffix(image_id),
                    draw_boxes(full_image, boxes, session.classes),
                )
        return boxes, image.size

    full_resolution_lock = Lock()
    if arguments.save:
        input_paths = [directory / image_id for image_id in image_ids]
        output_paths = [arguments.save / ensure_writable_suffix(image_id) for image_id in image_ids]
        _check_output_paths(input_paths, output_paths, arguments)
    progress = create_progress_reporter("Detecting")
    failure_count = 0
    with ExitStack() as stack:
        calibration_data = CalibrationData.from_images(directory, image_ids)
        config = build_detector_config(arguments).with_job(len(image_ids), calibration_data)
        session = _DetectionSession(arguments, config, stack, image_ids)
        results = stack.enter_context(
            closing(map_concurrently(process_image, image_ids, session.thread_count))
        )
        for done, (image_id, result) in enumerate(zip(image_ids, results, strict=True), 1):
            if not isinstance(result, FileError):
                session.report_result(*result, image_id)
            elif arguments.path.is_dir():
                print_message(result)
                failure_count += 1
            else:
                raise result
            progress(done, len(image_ids))
        session.print_buffered_rows()
        if failure_count == len(image_ids):
            raise BoxwrightError(f"{directory}: none of the images could be read")


def _detect_in_video(path: Path, arguments: argparse.Namespace) -> None:
    def on_frame(index: int, boxes: Boxes, size: Size) -> None:
        session.report_result(boxes, size, path.name, index)
        progress(index + 1, reader.frame_count)

    progress = create_progress_reporter("Detecting")
    with ExitStack() as stack:
        reader = stack.enter_context(VideoReader(path))
        writer = None
        if arguments.save:
            output_path = arguments.save / f"{path.stem}.mp4"
            _check_output_paths([path], [output_path], arguments)
            writer = stack.enter_context(VideoWriter(output_path, reader.fps, reader.size))
        config = build_detector_config(arguments).with_job(
            reader.frame_count, CalibrationData((path,)), reader.size
        )
        session = _DetectionSession(arguments, config, stack)
        decode_error = detect_in_video(
            reader,
            session.detect_objects,
            on_frame,
            writer,
            session.classes,
            thread_count=session.thread_count,
        )
        if decode_error:
            print_message(decode_error)
        session.print_buffered_rows()


def _check_output_paths(
    input_paths: Sequence[Path], output_paths: Sequence[Path], arguments: argparse.Namespace
) -> None:
    """Raise `FileError` if an output exists. `--force` permits that, but never overwriting an input."""
    with wrap_os_errors(arguments.save):
        if arguments.save.exists() and not arguments.save.is_dir():
            raise FileError(arguments.save, "this is not a directory")
        existing_paths = [path for path in output_paths if path.exists()]
        input_ids = {_get_file_id(path) for path in input_paths if path.exists()} if existing_paths else set()
        for path in existing_paths:
            if _get_file_id(path) in input_ids:
                raise FileError(
                    path, "an annotated copy would overwrite this input; save to another directory"
                )
            check_output_path(path, arguments.force)


def _get_file_id(path: Path) -> tuple[int, int]:
    """Return (device, inode), which is equal for all links to one file."""
    status = path.stat()
    return status.st_dev, status.st_ino
