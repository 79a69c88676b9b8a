"""Detecting and opening CVAT datasets."""

import re
from pathlib import Path

from model.data.formats.base import DatasetListing, FormatMatch, LabelFormat, OpenedLabels
from model.data.formats.cvat.storage import CvatStorage
from model.data.formats.cvat.writer import CvatWriter
from model.data.layout.label_matching import exclude_per_image_files
from model.data.text.sniffing import read_file_prefix
from model.errors import ProgressCallback

_SIGNATURE = re.compile(rb"<annotations\b[^<>]*>\s*<(version|meta|image)\b")


def _has_signature(path: Path) -> bool:
    prefix = read_file_prefix(path) if path.name.lower().endswith(".xml") else b""
    if not prefix.strip():
        # The images of a failed export must not open as unlabeled.
        return path.name == "annotations.xml"
    return bool(_SIGNATURE.search(prefix)) and b"<track " not in prefix


def _detect_labels(label_format: LabelFormat, listing: DatasetListing, xml_files: list[str]) -> FormatMatch:
    candidates = exclude_per_image_files(listing.image_ids, xml_files)
    files = sorted(file for file in candidates if _has_signature(listing.root / file))

    def open_labels(has_indexed_labels: bool, progress: ProgressCallback) -> OpenedLabels:
        storage = CvatStorage(listing, [listing.selected_file] if listing.selected_file else files, progress)
        # Images that the other files label must not appear to be unlabeled.
        storage.hides_unlisted_images = bool(listing.selected_file) and len(files) > 1
        image_ids = listing.image_ids
        if storage.hides_unlisted_images:
            image_ids = list(filter(storage.is_listed, image_ids))
        return OpenedLabels(storage, image_ids, lambda: files)

    return FormatMatch(files, len(listing.image_ids) // 2, open_labels)


FORMAT = LabelFormat(
    name=CvatStorage.format,
    title="CVAT for images",
    suffix=".xml",
    class_reference=CvatStorage.class_reference,
    # Above VOC, which accepts any XML file.
    priority=50,
    is_multi_image=True,
    accepts_file=_has_signature,
    has_signature=_has_signature,
    detect=_detect_labels,
    create_writer=CvatWriter,
)
