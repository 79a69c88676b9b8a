"""Saves images and videos with their boxes drawn on them, as background jobs."""

import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import numpy as np
from PySide6.QtGui import QGuiApplication

from app.file_dialogs import FileDialogs
from app.state.workspace import Workspace
from app.workers.image_loader import to_qimage
from model.boxes import Boxes
from model.drawing import draw_boxes
from model.errors import FileError, ProgressCallback, check_cancelled, wrap_os_errors
from model.images import DecodedImage, Pixels, ensure_writable_suffix, read_image, write_image
from model.inference.detector import Detector
from model.inference.quantization.calibration_data import CalibrationData
from model.review.proposals import map_model_classes
from model.video import VideoReader, VideoWriter, is_video
lazy from model.inference.detector_factory import load_detector
lazy from model.inference.streaming import detect_in_video


def save_annotated_image(workspace: Workspace, dialogs: FileDialogs) -> None:
    """Save the displayed image with its boxes drawn on it. A file of the dataset is never overwritten."""
    render = _create_image_renderer(workspace)
    dataset = workspace.session.dataset
    selected_path = dialogs.ask_save_path(
        "Save image with boxes", f"{_get_display_stem(workspace)}-boxes.jpg", "Images (*.jpg *.png *.webp)"
    )
    if selected_path is None:
        return
    output_path = selected_path.with_name(ensure_writable_suffix(selected_path.name))

    def save_output(_: ProgressCallback) -> None:
        if dataset and output_path.exists() and output_path.resolve().is_relative_to(dataset.root.resolve()):
            raise FileError(output_path, "this file belongs to the dataset, so it is not overwritten")
        _check_overwrite_confirmed(output_path, selected_path)
        write_image(output_path, render())

    workspace.jobs.start_job(
        "Saving", save_output, lambda _: workspace.notifications.show_info(f"Saved {output_path}")
    )


def copy_annotated_image(workspace: Workspace) -> None:
    """Copy the displayed image with its boxes drawn on it to the clipboard."""
    render = _create_image_renderer(workspace)

    def on_success(pixels: Pixels) -> None:
        QGuiApplication.clipboard().setImage(to_qimage(pixels))
        workspace.notifications.show_info("Copied the image with its boxes.")

    workspace.jobs.start_job("Copying", lambda _: render(), on_success)


def save_annotated_video(workspace: Workspace, dialogs: FileDialogs) -> None:
    """Save the open video with the current model's detections of the visible classes drawn on it."""
    source = workspace.playback.source
    detection = workspace.detection
    if source is None or source.path is None or detection.config is None or detection.info is None:
        return
    video_path = source.path
    config = detection.config
    model_classes = detection.info.classes
    detection_filter = detection.detection_filter
    scene = workspace.overlay.scene
    _, scene_class_ids = map_model_classes(workspace.session.dataset, model_classes)
    is_class_visible = np.array(
        [
            index >= 0 and not workspace.overlay.is_class_hidden(scene.class_names[index])
            for index in scene_class_ids
        ]
    )
    selected_path = dialogs.ask_save_path(
        "Save video with boxes", f"{video_path.stem}-boxes.mp4", "Videos (*.mp4 *.mov *.mkv *.avi)"
    )
    if selected_path is None:
        return
    output_path = selected_path if is_video(selected_path.name) else Path(f"{selected_path}.mp4")

    def save_output(progress: ProgressCallback) -> FileError | None:
        def detect_objects(image: DecodedImage) -> Boxes:
            boxes = detection_filter.apply(detector.detect_candidates(image, detection_filter.min_score))
            visible_mask = is_class_visible[boxes.class_ids]
            return boxes.replace(class_ids=scene_class_ids[boxes.class_ids])[visible_mask]

        def load_video_detector(reader: VideoReader) -> Detector:
            job_config = config.with_job(reader.frame_count, CalibrationData((video_path,)), reader.size)
            return load_detector(job_config, lambda *_: check_cancelled(progress), throughput_mode=True)

        with wrap_os_errors(output_path):
            if output_path.exists() and output_path.samefile(video_path):
                raise FileError(output_path, "this is the original video; choose another name")
            _check_overwrite_confirmed(output_path, selected_path)
        with (
            VideoReader(video_path) as reader,
            VideoWriter(output_path, reader.fps, reader.size) as writer,
            closing(load_video_detector(reader)) as detector,
        ):
            if detector.info.classes != model_classes:
                raise FileError(config.source, "the model has changed since it was loaded; open it again")
            return detect_in_video(
                reader,
                detect_objects,
                lambda index, *_: progress(index + 1, reader.frame_count),
                writer,
                scene.class_names,
                scene.class_colors,
                thread_count=detector.info.concurrency,
            )

    def on_success(decode_error: FileError | None) -> None:
        if decode_error:
            workspace.notifications.show_error(f"{decode_error}\nSaved the part before that as {output_path}")
        else:
            workspace.notifications.show_info(f"Saved {output_path}")

    workspace.playback.set_playing(False)
    workspace.jobs.start_job("Saving the video", save_output, on_success)


def _check_overwrite_confirmed(output_path: Path, selected_path: Path) -> None:
    """Raise if appending a suffix to `selected_path` produced an existing file."""
    if output_path != selected_path and output_path.exists():
        raise FileError(output_path, "this file already exists; to replace it, choose it by its full name")


def _get_display_stem(workspace: Workspace) -> str:
    """Return a file name stem for the displayed image, video frame or camera frame."""
    display = workspace.display
    source = workspace.playback.source
    if display.frame and source and source.path:
        return f"{source.path.stem}-{display.frame.index:06}"
    return Path(display.image_id).stem if display.image_id else time.strftime("capture-%Y%m%d-%H%M%S")


def _create_image_renderer(workspace: Workspace) -> Callable[[], Pixels]:
    """Snapshot the canvas contents and return a thread-safe function that draws them at full resolution."""
    display = workspace.display
    scene = workspace.overlay.scene
    dataset = workspace.session.dataset
    assert display.display_image is not None
    decoded = display.display_image.decoded
    path = dataset.get_image_path(display.image_id) if dataset and display.image_id else None
    return lambda: draw_boxes(
        read_image(path) if path else decoded, scene.boxes, scene.class_names, scene.class_colors
    )
