"""Plan an export: which images, under which names and splits, with which boxes. Nothing is written."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, count
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from model.boxes import Boxes
from model.class_names import is_placeholder_class
from model.data.dataset import Dataset
from model.data.exporting.images import choose_image_encoding
from model.data.exporting.splits import choose_splits
from model.data.formats.base import LabelFormat
from model.data.formats.registry import LABEL_FORMATS
from model.data.formats.writer import UNSPLIT, OutputImage
from model.data.index.loaded_labels import LoadedLabels
from model.data.layout.naming import casefold_name, get_stem, get_suffix, is_image_directory_name
from model.data.splitting.assignment import SplitOptions
from model.data.splitting.plan import SplitCounts, count_split_contents
from model.data.splitting.sample import DatasetSample, iter_samples
from model.data.types import MODEL_LABELED, LabelState, MarkKey
from model.errors import BoxwrightError, ProgressCallback, ignore_progress
from model.images import ImageHeader

DAMAGED_IMAGE_LOSS = "damaged images left out, with their labels"
_EXCLUSION_LOSSES = {
    LabelState.UNLABELED.value: "unlabelled images left out",
    LabelState.UNREADABLE.value: "images left out, since their labels are unreadable",
    MODEL_LABELED: "model-labelled images left out",
}


@dataclass(frozen=True, kw_only=True)
class ExportOptions:
    """What to export. The defaults give other trainers only ground truth."""

    format_name: str
    image_ids: Sequence[str] | None = None
    """None means every image."""
    split: str | None = None
    """Exports only this split."""
    split_options: SplitOptions | None = None
    """Divides the exported images by ratio, instead of keeping their splits."""
    include_unlabeled: bool = False
    """Also exports unlabeled and model-labeled images."""
    is_verbatim: bool = False
    """Keeps every image, its bytes, its split and the class ids, for a backup."""


class PlannedImage(NamedTuple):
    image_id: str
    output: OutputImage
    header: ImageHeader
    reencode: bool
    boxes: Boxes | None
    """Indexing the plan's classes. None means that the image gets no label file."""


@dataclass(frozen=True, kw_only=True, eq=False)
class ExportPlan:
    """A snapshot of everything that `write_export` needs, apart from the image files."""

    options: ExportOptions
    dataset_root: Path
    classes: Sequence[str]
    category_ids: Mapping[str, int | str]
    """By class name, if the source is COCO."""
    images: Sequence[PlannedImage]
    marks: Mapping[MarkKey, str]
    counts: dict[str, SplitCounts]
    losses: dict[str, int]
    """The count of each kind of information that the copy drops or changes."""
    notes: list[str]


def plan_export(
    dataset: Dataset, options: ExportOptions, progress: ProgressCallback = ignore_progress
) -> ExportPlan:
    """Plan a copy that includes unsaved edits. Raise `BoxwrightError` if it would have no images."""
    if options.format_name not in LABEL_FORMATS:
        raise BoxwrightError(
            f"unknown label format {options.format_name}; expected one of {', '.join(LABEL_FORMATS)}"
        )
    label_format = LABEL_FORMATS[options.format_name]
    return dataset.retry_on_class_change(
        lambda: _ExportPlanner(dataset, label_format, options).create_plan(progress)
    )


class _ExportPlanner:
    def __init__(self, dataset: Dataset, label_format: LabelFormat, options: ExportOptions) -> None:
        self._dataset = dataset
        self._options = options
        # Only the writer's capabilities are used, so it needs no directory.
        self._writer = label_format.create_writer(Path())
        self._losses = Counter[str]()
        self._headers: dict[str, ImageHeader] = {}
        self._used_stems: set[tuple[str, str]] = set()

    def create_plan(self, progress: ProgressCallback) -> ExportPlan:
        dataset = self._dataset
        samples, splits, notes = self._select_samples(progress)
        classes, class_id_map = self._select_classes()
        coco_files = dataset.get_coco_ids().values()
        coco_ids = {image_id: coco_id for ids in coco_files for image_id, coco_id in ids.images.items()}
        images = []
        for index, (sample, split) in enumerate(zip(samples, splits, strict=True)):
            progress(index, len(samples))
            header = self._headers[sample.image_id]
            suffix = get_suffix(sample.image_id)
            reencode = False
            if not self._options.is_verbatim:
                suffix, reencode = choose_image_encoding(
                    header, suffix, requires_jpeg=self._writer.requires_jpeg
                )
            self._losses["images re-encoded, so that other trainers read them correctly"] += reencode
            stem = self._allocate_stem(sample.image_id, split)
            output = OutputImage(split, stem, suffix, coco_ids.get(sample.image_id))
            boxes = sample.boxes.replace(class_ids=class_id_map[sample.boxes.class_ids])
            self._count_marks(sample)
            has_labels = len(boxes) or not sample.exclusion_reason
            images.append(
                PlannedImage(sample.image_id, output, header, reencode, boxes if has_labels else None)
            )
        no_boxes = Boxes.from_arrays()
        return ExportPlan(
            options=self._options,
            dataset_root=dataset.root,
            classes=classes,
            category_ids={name: coco_id for ids in coco_files for coco_id, name in ids.categories.items()},
            images=images,
            marks=dict(dataset.working_copy.marks),
            counts=count_split_contents(
                ((image.output.split, image.boxes or no_boxes) for image in images), classes
            ),
            losses=dict(+self._losses),
            notes=notes,
        )

    def _select_samples(self, progress: ProgressCallback) -> tuple[list[DatasetSample], list[str], list[str]]:
        """Return the samples to export, their splits, and notes for the user."""
        dataset = self._dataset
        options = self._options
        image_ids = dataset.images
        if options.image_ids is not None:
            # The dataset's order makes names and the holdout independent of how a list was sorted.
            image_ids = list(filter(set(options.image_ids).__contains__, image_ids))
        if options.split:
            image_ids = [image_id for image_id in image_ids if dataset.infer_split(image_id) == options.split]
            if not image_ids:
                raise BoxwrightError(f"{dataset.root} has no images in the {options.split} split")
        samples = []
        self._losses[DAMAGED_IMAGE_LOSS] += len(image_ids)
        for readable_sample in iter_samples(dataset, progress, image_ids):
            self._losses[DAMAGED_IMAGE_LOSS] -= 1
            if sample := self._adapt_sample(readable_sample):
                labels = dataset.load_labels(sample.image_id)
                self._count_dropped_fields(labels)
                self._headers[sample.image_id] = labels.header
                samples.append(sample)
        if options.is_verbatim:
            return samples, [sample.split or (UNSPLIT if dataset.splits else "") for sample in samples], []
        if not samples:
            hint = "" if options.include_unlabeled else "pass --include-unlabelled to export the others"
            raise BoxwrightError(f"{dataset.root} has no labeled images to export", cli_hint=hint)
        splits, notes = choose_splits(
            samples,
            progress,
            split_options=options.split_options,
            requires_validation_split=self._writer.requires_validation_split and not options.split,
        )
        return samples, splits, notes

    def _adapt_sample(self, sample: DatasetSample) -> DatasetSample | None:
        """Return `sample` with the boxes that the format can store, or None if the image is left out."""
        keeps_every_image = self._options.include_unlabeled or self._options.is_verbatim
        if sample.exclusion_reason and not keeps_every_image:
            self._losses[_EXCLUSION_LOSSES[sample.exclusion_reason]] += 1
            return None
        boxes = self._writer.adapt_boxes(sample.boxes, self._losses)
        if len(boxes) or not len(sample.boxes):
            return sample._replace(boxes=boxes)
        # An image whose only box was a crowd region must not become a background image.
        if keeps_every_image:
            return sample._replace(boxes=boxes, exclusion_reason=LabelState.UNLABELED.value)
        self._losses["images left out, since they have only crowd regions"] += 1
        return None

    def _select_classes(self) -> tuple[list[str], NDArray[np.int64]]:
        """Return the classes without the placeholders of deleted ones, and the new id of each old id."""
        classes = self._dataset.classes
        keep_mask = [
            self._options.is_verbatim or box_count > 0 or not is_placeholder_class(name)
            for name, box_count in zip(classes, self._dataset.get_class_counts(), strict=False)
        ]
        self._losses["deleted classes left out, so that later class ids are lower"] += keep_mask.count(False)
        kept_classes = [name for name, is_kept in zip(classes, keep_mask, strict=True) if is_kept]
        return kept_classes, np.cumsum(keep_mask, dtype=np.int64) - 1

    def _allocate_stem(self, image_id: str, split: str) -> str:
        """Return a unique stem: the original, else with a directory prefix, else also with a number."""
        namespace = split if self._writer.has_split_directories else ""
        stem = get_stem(image_id).strip()
        directories = image_id.split("/")[:-1]
        specific_directories = [
            name for name in directories if not is_image_directory_name(name)
        ] or directories
        prefixed_stem = "_".join([*specific_directories[-1:], stem])
        numbered_stems = (f"{prefixed_stem}-{number}" for number in count(len(self._used_stems) + 1))
        candidates = map(_replace_unprintable, chain([stem, prefixed_stem], numbered_stems))
        unique_stem = next(
            name for name in candidates if (namespace, casefold_name(name)) not in self._used_stems
        )
        self._used_stems.add((namespace, casefold_name(unique_stem)))
        self._losses["images renamed, since another has the same name"] += (
            unique_stem != _replace_unprintable(stem)
        )
        return unique_stem

    def _count_marks(self, sample: DatasetSample) -> None:
        self._losses["model-labelled marks, which other programs will not see"] += (
            sample.exclusion_reason == MODEL_LABELED and len(sample.boxes) > 0
        )
        self._losses["images left unlabelled, since their labels are unreadable"] += (
            sample.exclusion_reason == LabelState.UNREADABLE
        )

    def _count_dropped_fields(self, labels: LoadedLabels) -> None:
        """Count the data in the source document that is not a box."""
        if document := labels.document:
            codec = self._dataset.storage.get_codec(labels.key)
            for index in labels.row_indices:
                for noun in codec.get_extra_fields(document.rows[index]):
                    self._losses[f"{noun} left out"] += 1
            object_count = sum(row is not None for row in document.parsed_rows)
            self._losses["rows left out that did not load as boxes"] += object_count - len(labels.boxes)


def _replace_unprintable(stem: str) -> str:
    """Replace line breaks and undecodable bytes, which image lists and label files cannot refer to."""
    return stem if stem.isprintable() else "".join(char if char.isprintable() else "_" for char in stem)
