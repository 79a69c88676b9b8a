"""Plans the removal of images to a directory that no trainer reads, and their restoration."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec

from model.data.codec import ParseError
from model.data.dataset import Dataset
from model.data.editing.files.coco_files import CocoFilePlanner
from model.data.editing.files.coco_items import CocoImage
from model.data.editing.files.cvat_files import CvatFilePlanner
from model.data.editing.files.image_lists import ImageListPlanner
from model.data.editing.files.plan import PlanBuilder
from model.data.editing.row_edits import RowClassNames, get_row_class_names, set_row_classes
from model.data.storage.image_marks import IMAGE_MARK_KINDS, build_moved_marks
from model.data.text.encoding import decode_text, encode_text
from model.data.types import DocumentKey
from model.errors import BoxwrightError, FileError, ProgressCallback, escape_control_characters
from model.files import REMOVED_DIRECTORY_NAME, sort_naturally, walk_files

REMOVED_DIRECTORY = f"{REMOVED_DIRECTORY_NAME}/"
# The suffix keeps the files from trainers that search the whole dataset directory.
_REMOVED_SUFFIX = ".removed"
_RECORD_SUFFIX = ".record"


class RemovedImage(NamedTuple):
    id: str
    """What `DatasetEditor.restore_images` takes."""
    image_id: str
    """The image's path before its removal, with a number appended if an earlier removal has that path."""
    path: Path


class _RemovalRecord(msgspec.Struct):
    """Everything needed to restore one image, stored as JSON beside it."""

    format: str
    moves: list[tuple[str, str]]
    """The (original, current) path of the image and then of each label file."""
    marks: dict[str, str]
    list_entries: list[tuple[str, str]]
    class_names: RowClassNames
    """Of the rows in the first label file, whose class ids may be reassigned before it is restored."""
    shared_file: str
    """The COCO or CVAT file that listed the image."""
    coco_image: CocoImage | None
    cvat_element: str = ""


def list_removed_images(dataset: Dataset) -> list[RemovedImage]:
    """Return the images that can be restored, in natural order."""
    directory = dataset.root / REMOVED_DIRECTORY
    files = walk_files(directory) if directory.is_dir() else []
    names = sort_naturally(
        [file.removesuffix(_RECORD_SUFFIX) for file in files if file.endswith(_RECORD_SUFFIX)]
    )
    return [RemovedImage(name, name, directory / (name + _REMOVED_SUFFIX)) for name in names]


def plan_removal(builder: PlanBuilder, image_ids: Sequence[str], progress: ProgressCallback) -> None:
    """Add the operations that move images and their labels to `REMOVED_DIRECTORY`."""
    dataset = builder.dataset
    marks = dataset.working_copy.marks
    lists = ImageListPlanner(builder)
    coco = CocoFilePlanner(builder)
    cvat = CvatFilePlanner(builder)
    for position, image_id in enumerate(image_ids):
        progress(position, len(image_ids))
        files = [image_id, *builder.find_label_files(image_id)]
        record = _RemovalRecord(
            format=dataset.format,
            moves=[
                (file, builder.find_unused_name(REMOVED_DIRECTORY + file, _REMOVED_SUFFIX)) for file in files
            ],
            marks={kind: marks[kind, image_id] for kind in IMAGE_MARK_KINDS if (kind, image_id) in marks},
            list_entries=lists.delete_image(image_id),
            class_names=_read_class_names(dataset, image_id) if dataset.format != "coco" else [],
            shared_file=dataset.storage.get_document_key(image_id).file
            if dataset.storage.is_multi_image
            else "",
            coco_image=coco.delete_image(image_id),
            cvat_element=cvat.delete_image(image_id),
        )
        # Unlike msgspec, `json` encodes the lone surrogates of undecodable file names.
        content = json.dumps(msgspec.structs.asdict(record)).encode()
        builder.rewrite_file(record.moves[0][1].removesuffix(_REMOVED_SUFFIX) + _RECORD_SUFFIX, None, content)
        for move in record.moves:
            builder.move_file(*move)
        builder.plan.image_pairs.append((image_id, None))
    builder.set_marks(build_moved_marks(marks, dict.fromkeys(image_ids)))
    lists.finish()
    coco.finish()
    cvat.finish()


def plan_restoration(builder: PlanBuilder, removed_ids: Sequence[str], progress: ProgressCallback) -> None:
    """Add the operations that return images to their paths, lists and COCO files, with their marks."""
    dataset = builder.dataset
    lists = ImageListPlanner(builder)
    coco = CocoFilePlanner(builder)
    cvat = CvatFilePlanner(builder)
    shared_files = [key.file for key in dataset.storage.class_list_keys if key.part]
    record_contents = {}
    for position, removed_id in enumerate(removed_ids):
        progress(position, len(removed_ids))
        record_file = REMOVED_DIRECTORY + removed_id + _RECORD_SUFFIX
        content = record_contents[record_file] = builder.read_file(record_file)
        record = _parse_record(dataset.root / record_file, content)
        image_id = record.moves[0][0]
        for file, removed_file in record.moves:
            if builder.has_file(file):
                raise FileError(
                    dataset.root / file, "the file exists again; rename it to restore the removed one"
                )
            builder.move_file(removed_file, file)
        if record.class_names and record.format == dataset.format:
            _plan_class_update(builder, record)
        for list_file, entry in record.list_entries:
            if lists.has_list(list_file):
                lists.add_entry(list_file, entry)
        if (record.coco_image or record.cvat_element) and record.shared_file not in shared_files:
            cause = f"{record.shared_file} must be open to restore it"
            raise FileError(dataset.root / image_id, cause)
        if image := record.coco_image:
            class_names = _translate_class_names(dataset, image_id, image.class_names)
            coco.get_editor(record.shared_file).add_image(image._replace(class_names=class_names))
        elif record.cvat_element:
            cvat.add_image(record.shared_file, _update_element_classes(dataset, record))
        builder.set_marks({(kind, image_id): record.marks.get(kind) for kind in IMAGE_MARK_KINDS})
        builder.plan.image_pairs.append((None, image_id))
    lists.finish()
    coco.finish()
    cvat.finish()
    # Last, because a record holds the only copy of COCO annotations.
    for record_file, content in record_contents.items():
        builder.rewrite_file(record_file, content, None)


def _parse_record(path: Path, content: bytes | None) -> _RemovalRecord:
    try:
        record = msgspec.convert(json.loads(content or b""), _RemovalRecord)
        # Raises for a lone surrogate, which the sidecar cannot store.
        "".join(record.marks.values()).encode()
        if image := record.coco_image:
            for item, _ in zip([image.entry, *image.annotations], [None, *image.class_names], strict=True):
                msgspec.convert(json.loads(item), dict)
            msgspec.convert(json.loads(image.entry).get("id"), int | float | str)
    except (ValueError, RecursionError) as error:
        raise FileError(
            path, "the record of this removed image is missing or invalid", detail=str(error)
        ) from None
    if not record.moves or not all(_is_removal(*move) for move in record.moves):
        raise FileError(path, f"the record must name files in {REMOVED_DIRECTORY}, each with its former path")
    return record


def _is_removal(file: str, removed_file: str) -> bool:
    """Return whether `plan_removal` could have moved `file` to `removed_file`."""
    pattern = rf"{re.escape(REMOVED_DIRECTORY + file)}(-[0-9]+)?{re.escape(_REMOVED_SUFFIX)}"
    return re.fullmatch(pattern, removed_file) is not None


def _read_class_names(dataset: Dataset, image_id: str) -> RowClassNames:
    storage = dataset.storage
    key = storage.get_document_key(image_id)
    with suppress(FileError, ParseError):
        if content := storage.read_document(key):
            return get_row_class_names(storage.get_codec(key).parse_document(content), dataset.classes)
    return []


def _plan_class_update(builder: PlanBuilder, record: _RemovalRecord) -> None:
    """Apply the renames and merges of classes since the removal to the restored label file."""
    dataset = builder.dataset
    image_id = record.moves[0][0]
    names = _translate_class_names(dataset, image_id, record.class_names)
    for file, removed_file in record.moves[1:2]:
        # The rows of a file that was edited since no longer correspond to `names`.
        with suppress(ValueError):
            if content := builder.read_file(removed_file):
                key = dataset.storage.get_document_key(image_id)
                builder.rewrite_file(
                    file, content, set_row_classes(dataset.storage, key, content, names, dataset.classes)
                )


def _update_element_classes(dataset: Dataset, record: _RemovalRecord) -> str:
    """Return the CVAT element of `record` with the renames and merges of classes since its removal."""
    image_id = record.moves[0][0]
    names = _translate_class_names(dataset, image_id, record.class_names)
    key = DocumentKey(record.shared_file, image_id)
    try:
        content = encode_text(record.cvat_element, b"")
        return decode_text(set_row_classes(dataset.storage, key, content, names, dataset.classes))
    except ValueError as error:
        raise FileError(image_id, "the record of this removed image is invalid", detail=str(error)) from None


def _translate_class_names(dataset: Dataset, image_id: str, names: RowClassNames) -> RowClassNames:
    """Return the current name of each row's class. Raise if a YOLO row's class no longer has an id."""
    old_names = list(filter(None, dict.fromkeys(names)))
    new_names = dict(zip(old_names, dataset.translate_class_names(old_names), strict=True))
    if dataset.format == "yolo":
        for old_name, new_name in new_names.items():
            # Without a class list, a numeric name is just the class id.
            if new_name not in dataset.classes and not old_name.isdecimal():
                raise BoxwrightError(
                    f"{image_id} has boxes of the class {escape_control_characters(old_name)}, "
                    "which no longer exists; add a class of that name to restore it"
                )
    return [new_names.get(name or "") or name for name in names]
