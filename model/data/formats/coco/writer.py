"""Write a new COCO dataset."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import count
from pathlib import Path

from model.boxes import Boxes, Size
from model.data.formats.coco.codec import create_annotation, create_image_entry, normalize_id
from model.data.formats.writer import DEFAULT_SUBSET, UNSPLIT, DatasetWriter, OutputImage, StemsBySplit


class CocoWriter(DatasetWriter):
    """Writes one file per split, with one item per line.

    A COCO source's category and image ids are kept, because models and results files refer to them.
    """

    supports_crowd = True

    def __init__(self, root: Path) -> None:
        super().__init__(root)
        self._labels_by_split: defaultdict[str, list[tuple[OutputImage, Size, Boxes]]] = defaultdict(list)

    def write_labels(self, image: OutputImage, size: Size, boxes: Boxes, classes: Sequence[str]) -> None:
        self._labels_by_split[image.split].append((image, size, boxes))

    def write_metadata(self, classes: Sequence[str], stems_by_split: StemsBySplit) -> None:
        category_ids = _complete_ids([self.source_category_ids.get(name) for name in classes], first_id=1)
        categories = [
            json.dumps({"id": category_id, "name": name})
            for category_id, name in zip(category_ids, classes, strict=True)
        ]
        # pycocotools never matches an annotation whose id is 0.
        annotation_ids = count(1)
        first_image_id = 1
        for split in [split for split, stems in stems_by_split.items() if stems or split != UNSPLIT] or [""]:
            labels = self._labels_by_split[split]
            image_ids = _complete_ids([image.coco_id for image, _, _ in labels], first_id=first_image_id)
            first_image_id += len(labels)
            images = []
            annotations: list[str] = []
            for image_id, (image, size, boxes) in zip(image_ids, labels, strict=True):
                images.append(json.dumps(create_image_entry(image_id, image.name, size)))
                rows = zip(boxes.class_ids.tolist(), boxes.xyxy.tolist(), boxes.flags.tolist(), strict=True)
                annotations += (
                    json.dumps(
                        create_annotation(next(annotation_ids), image_id, category_ids[class_id], xyxy, flags)
                    )
                    for class_id, xyxy, flags in rows
                )
            arrays = {"images": images, "annotations": annotations, "categories": categories}
            body = ",\n".join(f'"{key}": [\n' + ",\n".join(items) + "\n]" for key, items in arrays.items())
            file = f"annotations/instances_{split or DEFAULT_SUBSET}.json"
            self.write_lines(file, ['{"info": {},', body, "}"])


def _complete_ids(source_ids: Iterable[int | str | None], first_id: int) -> list[int]:
    """Return `source_ids` as unique integers, which pycocotools requires. New ids are at least `first_id`."""
    numbers = [value if isinstance(value, int) else None for value in map(normalize_id, source_ids)]
    new_ids = count(max(first_id, max(filter(None, numbers), default=0) + 1))
    unique_ids: dict[int, None] = {}
    for number in numbers:
        unique_ids[next(new_ids) if number is None or number in unique_ids else number] = None
    return list(unique_ids)
