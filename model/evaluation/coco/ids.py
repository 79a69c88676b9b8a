"""The COCO image and category ids of a dataset's images and classes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import PurePosixPath

from model.data.dataset import Dataset
from model.data.formats.coco.codec import normalize_id

type CocoId = int | str

_UNDECODABLE_BYTE = re.compile("[\ud800-\udfff]")
_MAX_ID_DIGITS = 18


@dataclass(frozen=True)
class CocoIdTable:
    """The ids in one of a dataset's COCO annotation files, as they are stored there."""

    file_name: str
    """Relative to the dataset's root."""
    coco_id_by_image: dict[str, CocoId]
    category_names: dict[CocoId, str]

    @cached_property
    def image_by_coco_id(self) -> dict[CocoId, str]:
        """Keyed by normalized id."""
        return {normalize_id(coco_id): image_id for image_id, coco_id in self.coco_id_by_image.items()}


def get_id_tables(dataset: Dataset) -> list[CocoIdTable]:
    """Return a table for each COCO annotation file. Other label formats have none."""
    return [CocoIdTable(file_name, *ids) for file_name, ids in dataset.get_coco_ids().items()]


def sort_images_by_coco_id(dataset: Dataset) -> Sequence[str]:
    """Return the dataset's image ids in the order in which pycocotools breaks ties between equal scores."""
    coco_ids: dict[str, CocoId] = {}
    for table in get_id_tables(dataset):
        coco_ids |= table.coco_id_by_image
    if not coco_ids:
        return dataset.images

    def get_sort_key(image_id: str) -> tuple[bool, CocoId]:
        coco_id = coco_ids.get(image_id) or 0
        return isinstance(coco_id, str), coco_id

    return sorted(dataset.images, key=get_sort_key)


def get_stem_id(image_id: str) -> CocoId:
    """Return the id that detectors derive from a file name: 12 for 000012.jpg, and "cat" for cat.jpg."""
    stem = PurePosixPath(image_id).stem
    return int(stem) if stem.isdecimal() and len(stem) <= _MAX_ID_DIGITS else stem


def escape_undecodable_bytes(name: str) -> str:
    """Percent-encode the bytes of a file name that are not UTF-8, which JSON cannot hold."""
    return _UNDECODABLE_BYTE.sub(lambda match: f"%{ord(match[0]) & 0xFF:02X}", name)
