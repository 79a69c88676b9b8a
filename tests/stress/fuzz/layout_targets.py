"""Fuzz targets for the operations that move files: extracting, splitting, removing and restoring."""

import shutil
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from model.data.archive import extract_archive, inspect_archive
from model.data.dataset import Dataset
from model.data.discovery.open import open_dataset
from model.data.editing.editor import DatasetEditor
from model.errors import BoxwrightError, ignore_progress
from tests.stress.fuzz.container_mutations import mutate_zip
from tests.stress.fuzz.dataset_targets import (
    DATASET_TARGETS,
    SAVE_TIMEOUT_SECONDS,
    read_valid_labels,
)
from tests.stress.fuzz.text_mutations import mutate_json
from tests.stress.fuzz.trial import FuzzTarget, assert_not_rejected

_LAYOUT_SOURCES = ("yaml", "darknet-lists", "voc", "coco", "cvat")
_REMOVED_IMAGE = "images/train/one.png"


def _read_files(root: Path) -> dict[Path, bytes]:
    paths = (path for path in root.rglob("*") if path.is_file() and ".boxwright" not in path.parts)
    return {path: path.read_bytes() for path in paths}


def _count_boxes(dataset: Dataset) -> Counter[tuple[str, str]]:
    """Return the box count by image file name and class name."""
    return Counter(
        (Path(image_id).name, dataset.classes[class_id])
        for image_id, boxes in zip(dataset.images, read_valid_labels(dataset), strict=True)
        for class_id in boxes.class_ids
    )


def _consume_layout(directory: Path) -> None:
    """Check that each operation keeps every box, and that a rejection or an undo restores every byte."""
    root = directory / "dataset"
    dataset = open_dataset(root)
    expected_counts = _count_boxes(dataset)
    original_files = _read_files(root)
    editor = DatasetEditor(dataset, lambda _: None)

    def remove_and_restore() -> None:
        editor.remove_images(dataset.images[:1])
        with assert_not_rejected():
            editor.restore_images([image.id for image in editor.list_removed_images()])

    operations: tuple[Callable[[], object], ...] = (
        partial(editor.set_splits, dict(zip(dataset.images, ("test", "train"), strict=False))),
        remove_and_restore,
    )
    try:
        for operation in operations:
            with suppress(BoxwrightError):
                operation()
            with assert_not_rejected():
                assert _count_boxes(open_dataset(root)) == expected_counts, "moving images changed the boxes"
                while editor.undo():
                    pass
            assert _read_files(root) == original_files, "undo did not restore the files"
    finally:
        editor.close(SAVE_TIMEOUT_SECONDS)


def _write_removed_image(source_name: str, directory: Path) -> None:
    DATASET_TARGETS[source_name].write_inputs(directory)
    editor = DatasetEditor(open_dataset(directory / "dataset"), lambda _: None)
    editor.set_reviewed(_REMOVED_IMAGE, True)
    editor.remove_images([_REMOVED_IMAGE])
    editor.close(SAVE_TIMEOUT_SECONDS)


def _consume_removal_record(directory: Path) -> None:
    root = directory / "dataset"
    dataset = open_dataset(root)
    other_counts = _count_boxes(dataset)
    editor = DatasetEditor(dataset, lambda _: None)
    try:
        editor.restore_images([image.id for image in editor.list_removed_images()])
    finally:
        editor.close(SAVE_TIMEOUT_SECONDS)
        with assert_not_rejected():
            assert _count_boxes(open_dataset(root)) >= other_counts, "restoring changed another image"
        assert list(directory.iterdir()) == [root], "a file was written outside the dataset"


def _write_archive(directory: Path) -> None:
    DATASET_TARGETS["yaml"].write_inputs(directory)
    shutil.make_archive(str(directory / "dataset"), "zip", directory, "dataset")
    shutil.rmtree(directory / "dataset")


def _consume_archive(directory: Path) -> None:
    path = directory / "dataset.zip"
    output_directory = directory / "dataset"
    try:
        summary = inspect_archive(path)
        extract_archive(path, output_directory, ignore_progress)
    except BoxwrightError:
        assert list(directory.iterdir()) == [path], "a rejected archive left files behind"
        raise
    assert set(directory.iterdir()) == {path, output_directory}, "a file is outside the output directory"
    extracted_bytes = sum(file.stat().st_size for file in output_directory.rglob("*") if file.is_file())
    assert extracted_bytes <= summary.total_bytes, "the files are larger than the index declares"
    open_dataset(output_directory).build_index()


LAYOUT_TARGETS = {
    "zip": FuzzTarget(_write_archive, {"dataset.zip": mutate_zip}, _consume_archive),
    **{
        f"move-{name}": replace(DATASET_TARGETS[name], consume_inputs=_consume_layout, seed_step=4)
        for name in _LAYOUT_SOURCES
    },
    **{
        f"restore-{name}": FuzzTarget(
            partial(_write_removed_image, name),
            {f"dataset/_removed/{_REMOVED_IMAGE}.record": mutate_json},
            _consume_removal_record,
        )
        for name in ("darknet-lists", "coco", "cvat")
    },
}
