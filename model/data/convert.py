"""Write a copy of a dataset in any label format."""

import shutil
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from model.data.dataset import Dataset
from model.data.exporting.images import DamagedImageError, export_image
from model.data.exporting.output_directory import replace_output_directory
from model.data.exporting.plan import DAMAGED_IMAGE_LOSS, ExportOptions, ExportPlan, PlannedImage, plan_export
from model.data.formats.registry import LABEL_FORMATS
from model.data.storage.sidecar import Sidecar
from model.data.types import COLOR_MARK, DISMISSED_MARK, MODEL_LABELED, REVIEWED_MARK, STATE_MARK, LabelState
from model.errors import ProgressCallback, ignore_progress


@dataclass(frozen=True)
class ConversionReport:
    """The result of a conversion. The field names and the keys of `losses` are printed by `--json`."""

    images: int
    boxes: int
    losses: dict[str, int]
    """The count of each kind of information that the copy dropped or changed."""
    splits: dict[str, int]
    """The number of images in each split."""


def convert_dataset(
    dataset: Dataset, format_name: str, output_directory: Path, progress: ProgressCallback = ignore_progress
) -> ConversionReport:
    """Write a backup of every image and label, including unsaved edits, to a new or empty directory."""
    plan = plan_export(dataset, ExportOptions(format_name=format_name, is_verbatim=True), progress)
    return write_export(plan, output_directory, progress)


def write_export(
    plan: ExportPlan,
    output_directory: Path,
    progress: ProgressCallback = ignore_progress,
    *,
    force: bool = False,
) -> ConversionReport:
    """Write `plan` to `output_directory`. With `force`, it replaces an earlier export there.

    Files are staged first, so a failed or canceled export changes nothing.
    """
    with replace_output_directory(output_directory, plan.dataset_root, force=force) as staging_directory:
        return _write_files(plan, staging_directory, progress)


def _write_files(plan: ExportPlan, directory: Path, progress: ProgressCallback) -> ConversionReport:
    writer = LABEL_FORMATS[plan.options.format_name].create_writer(directory)
    writer.source_category_ids = plan.category_ids
    losses = Counter(plan.losses)
    image_counts = Counter[str]()
    box_count = 0
    stems_by_split: dict[str, list[str]] = {}
    marks = {key: value.encode() for key, value in plan.marks.items() if key[0] == COLOR_MARK}
    for index, image in enumerate(plan.images):
        progress(index, len(plan.images))
        source = plan.dataset_root / image.image_id
        output_id = writer.get_image_file(image.output)
        try:
            if plan.options.is_verbatim:
                shutil.copyfile(source, writer.prepare_path(output_id))
            else:
                export_image(source, writer.prepare_path(output_id), image.header, reencode=image.reencode)
        except DamagedImageError:
            losses[DAMAGED_IMAGE_LOSS] += 1
            continue
        image_counts[image.output.split] += 1
        stems = stems_by_split.setdefault(image.output.split, [])
        if image.boxes is not None:
            writer.write_labels(image.output, image.header.size, image.boxes, plan.classes)
            stems.append(image.output.stem)
            box_count += len(image.boxes)
        marks |= {(kind, output_id): value.encode() for kind, value in _get_image_marks(plan, image)}
    writer.write_metadata(plan.classes, stems_by_split)
    if marks:
        sidecar = Sidecar(directory)
        sidecar.write_rows(marks)
        sidecar.close()
    splits = {split: count for split, count in image_counts.items() if split}
    return ConversionReport(image_counts.total(), box_count, dict(losses), splits)


def _get_image_marks(plan: ExportPlan, image: PlannedImage) -> Iterator[tuple[str, str]]:
    """Yield the (kind, value) of each mark that the copy of `image` gets."""
    for kind in (REVIEWED_MARK, DISMISSED_MARK):
        if value := plan.marks.get((kind, image.image_id)):
            yield kind, value
    if image.boxes is None:
        return
    if not len(image.boxes):
        yield STATE_MARK, LabelState.EMPTY.value
    elif plan.marks.get((STATE_MARK, image.image_id)) == MODEL_LABELED:
        yield STATE_MARK, MODEL_LABELED
