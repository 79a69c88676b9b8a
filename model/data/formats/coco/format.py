"""The `LabelFormat` of COCO, and the detection of its files."""

import re
from collections.abc import Sequence
from pathlib import Path

from model.data.formats.base import DatasetListing, FormatMatch, LabelFormat, OpenedLabels
from model.data.layout.label_matching import exclude_per_image_files
from model.data.layout.naming import get_file_name
from model.data.text.sniffing import PREFIX_BYTES, read_file_prefix
from model.data.types import ClassReference
from model.errors import ProgressCallback

# Only COCO datasets need these modules and msgspec.
lazy from model.data.formats.coco.storage import CocoStorage
lazy from model.data.formats.coco.writer import CocoWriter

_TOP_LEVEL_ARRAY = re.compile(rb'"(images|annotations|categories)"\s*:\s*\[')
_ITEM_KEY = re.compile(rb'"(file_name|image_id|categories|coco_url|segmentation|bbox)"')
_DATA_KEY = re.compile(rb'"(images|annotations)"')
_FILE_NAME = re.compile(r"instances|annotations|coco")
_OTHER_TASK_PREFIXES = ("captions_", "person_keypoints_", "panoptic_", "stuff_", "image_info_")


def has_coco_signature(path: Path) -> bool:
    """Return whether `path` is a COCO file, even a corrupt one, whose images must not open as unlabeled."""
    prefix = read_file_prefix(path)
    # Label Studio writes a file that has only "categories" beside its YOLO labels.
    has_no_data = (
        len(prefix) < PREFIX_BYTES and prefix.rstrip().endswith(b"}") and not _DATA_KEY.search(prefix)
    )
    if _TOP_LEVEL_ARRAY.search(prefix) and _ITEM_KEY.search(prefix) and not has_no_data:
        return True
    is_other_format = b'"shapes"' in prefix or prefix.lstrip().startswith(b"[")
    return bool(_FILE_NAME.search(path.name.lower())) and not is_other_format


def _find_coco_files(root: Path, image_ids: Sequence[str], json_files: list[str]) -> list[str]:
    """Return the sorted COCO files, excluding those of other tasks if there are detection files."""
    json_files = exclude_per_image_files(image_ids, json_files)
    files = sorted(
        file for file in json_files if "runs" not in file.split("/") and has_coco_signature(root / file)
    )
    return [file for file in files if not get_file_name(file).startswith(_OTHER_TASK_PREFIXES)] or files


def _detect_labels(label_format: LabelFormat, listing: DatasetListing, json_files: list[str]) -> FormatMatch:
    files = _find_coco_files(listing.root, listing.image_ids, json_files)

    def open_labels(has_indexed_labels: bool, progress: ProgressCallback) -> OpenedLabels:
        image_ids = listing.image_ids
        opened_files = [listing.selected_file] if listing.selected_file else files
        storage = CocoStorage(listing.root, label_format, opened_files, image_ids, progress)
        if listing.selected_file and len(files) > 1:
            # Images that the other files label must not appear to be unlabeled.
            image_ids = [image_id for image_id in image_ids if storage.is_listed(image_id)]
            storage.hides_unlisted_images = True
        return OpenedLabels(storage, image_ids, lambda: files)

    # Counting the labeled images would mean parsing the files, so assume half.
    return FormatMatch(files, len(listing.image_ids) // 2, open_labels)


def _create_writer(root: Path) -> CocoWriter:
    return CocoWriter(root)


FORMAT = LabelFormat(
    name="coco",
    title="COCO",
    suffix=".json",
    class_reference=ClassReference.CATEGORY_ID,
    # The lowest, because COCO accepts any JSON file and then reports why it is invalid.
    priority=10,
    is_multi_image=True,
    accepts_file=lambda path: path.name.lower().endswith(".json"),
    has_signature=has_coco_signature,
    detect=_detect_labels,
    create_writer=_create_writer,
)
