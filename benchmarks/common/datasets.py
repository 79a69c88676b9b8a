"""Reads samples from datasets, and writes derived datasets and videos."""

import shutil
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
import yaml

from benchmarks.common.paths import SAMPLE_VIDEO
from model.boxes import Boxes, Size
from model.data.dataset import Dataset
from model.training.data.sample import TrainingSample
from model.video.reader import VideoReader
from model.video.writer import VideoWriter


def load_sample(dataset: Dataset, image_id: str) -> TrainingSample:
    labels = dataset.get_labels(image_id)
    return TrainingSample(image_id, dataset.get_image_path(image_id), labels.size, labels.boxes)


def load_samples(dataset: Dataset, split: str | None = None) -> list[TrainingSample]:
    """Return the images of `split` with their labels, or all images if `split` is None."""
    return [
        load_sample(dataset, image_id)
        for image_id in dataset.images
        if split is None or dataset.get_split(image_id) == split
    ]


def write_yolo_splits(
    root: Path, class_names: Sequence[str], samples_by_split: Mapping[str, Sequence[TrainingSample]]
) -> None:
    """Write `images/SPLIT/`, `labels/SPLIT/` and `data.yaml`. Crowd and difficult boxes are omitted."""
    for split, samples in samples_by_split.items():
        image_directory = root / "images" / split
        label_directory = root / "labels" / split
        image_directory.mkdir(parents=True)
        label_directory.mkdir(parents=True)
        for sample in samples:
            shutil.copyfile(sample.path, image_directory / sample.path.name)
            _write_yolo_labels(label_directory / f"{sample.path.stem}.txt", sample.ground_truth, sample.size)
    config = {"names": list(class_names), **{split: f"images/{split}" for split in samples_by_split}}
    (root / "data.yaml").write_text(yaml.safe_dump(config))


def write_flat_yolo_dataset(
    root: Path, class_names: Sequence[str], images: Iterable[tuple[bytes, Boxes, Size]]
) -> None:
    """Write `INDEX.jpg` and `INDEX.txt` for each tuple of JPEG content, labels and image size."""
    root.mkdir()
    (root / "classes.txt").write_text("\n".join(class_names), "utf-8")
    for index, (jpeg, boxes, size) in enumerate(images):
        # Decoders ignore trailing bytes, which give each copy of an image its own prediction cache key.
        (root / f"{index}.jpg").write_bytes(jpeg + str(index).encode())
        _write_yolo_labels(root / f"{index}.txt", boxes, size)


def write_repeated_dataset(root: Path, source: Dataset, copy_count: int) -> None:
    """Write a YOLO dataset that holds each JPEG of `source` `copy_count` times."""
    images = [(sample.path.read_bytes(), sample.boxes, sample.size) for sample in load_samples(source)]
    write_flat_yolo_dataset(root, source.classes, images * copy_count)


def write_repeated_video(directory: Path, copy_count: int) -> Path:
    """Return a video that repeats `SAMPLE_VIDEO` `copy_count` times. A single copy is not re-encoded."""
    if copy_count == 1:
        return SAMPLE_VIDEO
    path = directory / "repeated.mp4"
    with VideoReader(SAMPLE_VIDEO) as reader, VideoWriter(path, reader.fps, reader.size) as writer:
        for _ in range(copy_count):
            for pixels in reader:
                writer.write(pixels)
    return path


def _write_yolo_labels(path: Path, boxes: Boxes, image_size: Size) -> None:
    top_left, bottom_right = np.hsplit(boxes.xyxy / (image_size * 2), 2)
    rows = np.column_stack([boxes.class_ids, (top_left + bottom_right) / 2, bottom_right - top_left])
    np.savetxt(path, rows, "%d %.6f %.6f %.6f %.6f")
