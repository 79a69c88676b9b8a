"""Base classes that write the label files and metadata of a new dataset."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from model.boxes import CROWD, DIFFICULT, Boxes, Size
from model.data.codec import ClassKey, LabelCodec

UNSPLIT = "unsplit"
"""The directory of images that are in no split, in a dataset that has splits."""
DEFAULT_SUBSET = "default"
"""CVAT's name for the images in no split. Its importers find labels only through a subset's file."""

type StemsBySplit = Mapping[str, Sequence[str]]
"""The stems of the images that have labels. A split whose images have none maps to an empty list."""


class OutputImage(NamedTuple):
    """The name of an image in the new dataset."""

    split: str
    """One of `SPLITS`, `UNSPLIT`, or "" in a dataset with no splits."""
    stem: str
    suffix: str
    coco_id: int | str | None = None
    """The image's id in the source dataset, if that is COCO."""

    @property
    def name(self) -> str:
        return self.stem + self.suffix

    @property
    def split_directory(self) -> str:
        return f"{self.split}/" if self.split else ""


class DatasetWriter(ABC):
    """Writes a dataset in one format. The caller copies the image files."""

    has_split_directories = True
    """Whether each split has its own directory, so that stems need to be unique only within a split."""
    supports_crowd = False
    requires_validation_split = False
    """Whether the format's trainers need a val split, so that an export must hold one out."""
    requires_jpeg = False
    """Whether the format's loaders find only images named `STEM.jpg`."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self.source_category_ids: Mapping[str, int | str] = {}
        """By class name, if the source dataset is COCO."""

    def get_image_file(self, image: OutputImage) -> str:
        """Return the path of the image file, relative to the root."""
        return f"images/{image.split_directory}{image.name}"

    def adapt_boxes(self, boxes: Boxes, losses: Counter[str]) -> Boxes:
        """Return the boxes that the format can store, and count the discarded information in `losses`."""
        losses["difficult marks left out"] += int((boxes.flags & DIFFICULT > 0).sum())
        if self.supports_crowd:
            return boxes
        crowd_mask = boxes.flags & CROWD > 0
        losses["crowd regions left out"] += int(crowd_mask.sum())
        return boxes[~crowd_mask]

    @abstractmethod
    def write_labels(self, image: OutputImage, size: Size, boxes: Boxes, classes: Sequence[str]) -> None:
        """Write one image's boxes, given in pixels. No boxes means a background image."""

    def write_metadata(self, classes: Sequence[str], stems_by_split: StemsBySplit) -> None:
        """Write the dataset-wide files, after every image. The default is a class list."""
        self.write_lines("classes.txt", (" ".join(name.splitlines()) for name in classes))

    def write_lines(self, file: str, lines: Iterable[str]) -> None:
        content = "".join(f"{line}\n" for line in lines).encode(errors="backslashreplace")
        self.prepare_path(file).write_bytes(content)

    def prepare_path(self, file: str) -> Path:
        """Create the parent directories of the relative path `file` and return its full path."""
        path = self._root / file
        path.parent.mkdir(parents=True, exist_ok=True)
        return path


class PerImageWriter(DatasetWriter):
    """Writes one label file per image with a codec."""

    codec: LabelCodec

    @abstractmethod
    def get_label_file(self, image: OutputImage) -> str:
        """Return the path of the label file, relative to the root."""

    def get_class_key(self, class_id: int, classes: Sequence[str]) -> ClassKey:
        """Return the value that identifies a class in a row. The default is its name."""
        return classes[class_id]

    def write_labels(self, image: OutputImage, size: Size, boxes: Boxes, classes: Sequence[str]) -> None:
        codec = self.codec
        file = self.get_label_file(image)
        document = codec.parse_document(codec.create_document(file, self.get_image_file(image), size))
        xyxy = boxes.xyxy / (size * 2) if codec.is_normalized else boxes.xyxy
        class_keys = [self.get_class_key(class_id, classes) for class_id in boxes.class_ids.tolist()]
        rows = [
            codec.create_row(document, class_key, corners, flags)
            for class_key, corners, flags in zip(class_keys, xyxy.tolist(), boxes.flags.tolist(), strict=True)
        ]
        self.prepare_path(file).write_bytes(replace(document, rows=rows).to_bytes())
