"""Exporting a dataset as CVAT XML."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from model.boxes import Boxes, Size
from model.data.formats.cvat.class_list import edit_labels
from model.data.formats.cvat.codec import CvatCodec
from model.data.formats.writer import DatasetWriter, OutputImage, StemsBySplit
from model.data.text.xml_edit import set_attribute


class CvatWriter(DatasetWriter):
    """Writes `annotations.xml` and `images/`, as CVAT exports a project."""

    def __init__(self, root: Path) -> None:
        super().__init__(root)
        self._codec = CvatCodec()
        self._image_elements: list[str] = []

    def write_labels(self, image: OutputImage, size: Size, boxes: Boxes, classes: Sequence[str]) -> None:
        document = self._codec.parse_document(self._codec.create_document("", image.name, size))
        rows = [
            self._codec.create_row(document, classes[class_id], xyxy, 0)
            for class_id, xyxy in zip(boxes.class_ids.tolist(), boxes.xyxy.tolist(), strict=True)
        ]
        prefix = set_attribute(document.prefix, "subset", image.split) if image.split else document.prefix
        self._image_elements.append(replace(document, prefix=prefix, rows=rows).to_bytes().decode())

    def write_metadata(self, classes: Sequence[str], stems_by_split: StemsBySplit) -> None:
        labels = edit_labels("<labels>\n      </labels>", {}, classes)
        lines = [
            '<?xml version="1.0" encoding="utf-8"?>\n<annotations>\n  <version>1.1</version>',
            f"  <meta>\n    <task>\n      {labels}\n    </task>\n  </meta>{''.join(self._image_elements)}",
            "</annotations>",
        ]
        self.write_lines("annotations.xml", lines)
