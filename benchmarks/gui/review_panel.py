"""Measures the Review panel in a real window, on 100,000 boxes of one class in 10,000 photos.

python -m benchmarks.gui.review_panel PHOTO_DIRECTORY [--images N]
"""

import argparse
import statistics
from functools import partial
from itertools import cycle, islice
from pathlib import Path

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest

from app.launch import open_window
from app.main_window import MainWindow
from app.panels.review.panel import ReviewPanel
from app.state.dataset.session import DatasetSession
from app.widgets.gallery import Gallery
from benchmarks.common.datasets import write_flat_yolo_dataset
from benchmarks.common.measurement import measure_seconds
from benchmarks.common.stalls import measure_longest_stall
from benchmarks.common.synthetic_boxes import IMAGE_SIZE, sample_xyxy
from benchmarks.gui.application import create_application
from benchmarks.gui.step_timing import StepRecorder
from model.boxes import Boxes
from model.data.dataset import Dataset
from model.evaluation.predictions import Predictions
from model.inference.config import DetectorConfig
from model.review.audit import AuditResult
from model.review.label_issues import fix_issue

_BOXES_PER_IMAGE = 10
_OFFSET_STANDARD_DEVIATIONS = (4, 100, 100, 100, 100)
"""In pixels, for each of the predictions derived from one label."""
_JUMP_COUNT = 30
_RELABEL_COUNTS = (1, 100)
_ISSUES_PAGE_INDEX = 0
_CROPS_PAGE_INDEX = 1


def write_dataset(photo_directory: Path, root: Path, image_count: int) -> None:
    """Repeat the photos, with random boxes. YOLO labels are normalized, so image sizes do not matter."""
    rng = np.random.default_rng(0)
    jpegs = [path.read_bytes() for path in sorted(photo_directory.rglob("*.jpg"))]
    images = (
        (jpeg, Boxes.from_arrays(sample_xyxy(_BOXES_PER_IMAGE, rng)), IMAGE_SIZE)
        for jpeg in islice(cycle(jpegs), image_count)
    )
    write_flat_yolo_dataset(root, ("many", "other"), images)


def generate_predictions(dataset: Dataset) -> Predictions:
    """Simulate a weak model: per label, one nearby high-scoring box and four distant low-scoring ones."""
    rng = np.random.default_rng(1)
    boxes_by_image_id = {}
    for image_id in dataset.images:
        label_xyxy = dataset.get_labels(image_id).boxes.xyxy
        offsets = [
            rng.normal(0, deviation, (len(label_xyxy), 2)) for deviation in _OFFSET_STANDARD_DEVIATIONS
        ]
        xyxy = np.vstack([label_xyxy + np.tile(offset, 2) for offset in offsets])
        scores = rng.random(len(xyxy)) ** np.where(np.arange(len(xyxy)) < len(label_xyxy), 0.5, 100)
        boxes_by_image_id[image_id] = Boxes.from_arrays(xyxy, scores=scores)
    return Predictions("synthetic", dataset.classes, boxes_by_image_id)


def are_visible_crops_loaded(gallery: Gallery) -> bool:
    get_tile = gallery.get_tile
    if not gallery.tile_count or get_tile is None:
        return False
    return all(get_tile(index).crop_request in gallery.crop_cache for index in gallery.get_visible_range())


def measure_crops_page(panel: ReviewPanel, session: DatasetSession, recorder: StepRecorder) -> None:
    gallery = panel.crops.gallery
    is_loaded = partial(are_visible_crops_loaded, gallery)
    show_page = partial(panel.tabs.setCurrentIndex, _CROPS_PAGE_INDEX)
    recorder.measure_step("First screen of crops", action=show_page, until=is_loaded)
    recorder.measure_step("Outliers first", until=lambda: not panel.class_crops.outlier_job)

    load_seconds = []
    paint_seconds = []
    tile_count = gallery.tile_count
    for index in np.random.default_rng(0).integers(tile_count, size=_JUMP_COUNT).tolist():
        gallery.scroll_to_tile(index)
        load_seconds.append(measure_seconds(partial(measure_longest_stall, is_loaded)))
        paint_seconds.append(measure_seconds(gallery.viewport().repaint))
    recorder.add_row("Load a screen after a jump (median)", statistics.median(load_seconds))
    recorder.add_row("Paint a screen (median)", statistics.median(paint_seconds))

    select_all = partial(QTest.keyClick, gallery, Qt.Key.Key_A, Qt.KeyboardModifier.ControlModifier)
    recorder.measure_step("Select all", action=select_all)
    for count in _RELABEL_COUNTS:
        gallery.selection_mask[:] = np.arange(tile_count) < count
        relabel_selection = partial(QTest.keyClick, gallery, Qt.Key.Key_2)
        recorder.measure_step(
            f"Relabel {count}", action=relabel_selection, until=lambda: gallery.tile_count < tile_count
        )
        recorder.measure_step("Undo", action=session.undo, until=lambda: gallery.tile_count == tile_count)


def measure_issues_page(panel: ReviewPanel, session: DatasetSession, recorder: StepRecorder) -> None:
    dataset = session.dataset
    assert dataset
    controller = panel.issues.controller
    audit_labels = partial(
        AuditResult.from_predictions, dataset, dataset.images, generate_predictions(dataset)
    )
    panel.tabs.setCurrentIndex(_ISSUES_PAGE_INDEX)
    recorder.measure_step(
        "Rank label issues",
        action=lambda: controller.report.compute("Ranking", audit_labels),
        until=lambda: controller.issues,
    )
    issue = controller.issues[0]
    recorder.measure_step(
        f"Fix one of {len(controller.issues):,}",
        action=lambda: session.apply_edit("Fix", lambda editor: fix_issue(dataset, editor, issue)),
    )


def measure_panel(window: MainWindow, recorder: StepRecorder) -> None:
    session = window.workspace.session
    recorder.measure_step("Open the dataset", until=lambda: session.is_indexed)
    panel = window.show_panel("review")
    assert isinstance(panel, ReviewPanel)
    measure_crops_page(panel, session, recorder)
    measure_issues_page(panel, session, recorder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("photo_directory", type=Path, help="a directory of JPEGs, which are repeated")
    parser.add_argument("--images", type=int, default=10_000)
    arguments = parser.parse_args()
    with create_application() as temporary_directory:
        root = temporary_directory / "dataset"
        write_dataset(arguments.photo_directory, root, arguments.images)
        window = open_window(str(root), DetectorConfig(), is_model_explicit=False)
        recorder = StepRecorder()
        measure_panel(window, recorder)
        recorder.print_results(f"{arguments.images * _BOXES_PER_IMAGE:,} boxes")
        window.close()


if __name__ == "__main__":
    main()
