"""A new label format needs only a `LabelFormat` and a registry entry."""

from functools import partial

from model.data.codec import LabelCodec, ParsedDocument, create_box_row
from model.data.convert import convert_dataset
from model.data.discovery.open import open_dataset
from model.data.formats.base import LabelFormat
from model.data.formats.per_image_storage import detect_per_image_labels
from model.data.formats.registry import LABEL_FORMATS
from model.data.formats.writer import PerImageWriter
from model.data.types import ClassReference
from tests.support.label_samples import BOX, SINGLE_IMAGE_DATASETS, TIMEOUT_SECONDS, get_xyxy, move_first_box


class TsvCodec(LabelCodec):
    row_noun = "line"

    def parse_document(self, content):
        rows = content.decode().splitlines(keepends=True)
        return ParsedDocument("", rows, list(map(self.parse_row, rows)))

    def parse_row(self, row):
        name, *xyxy = row.split("\t")
        return create_box_row(name, *map(float, xyxy))

    def create_document(self, file, image_id, size):
        return b""

    def create_row(self, document, class_key, xyxy, flags):
        return "\t".join([class_key, *(f"{value:g}" for value in xyxy)]) + "\n"

    def update_row_class(self, row, class_key):
        return self.create_row(None, class_key, self.parse_row(row).xyxy, 0)

    def update_row_box(self, row, old_xyxy, new_xyxy):
        return self.create_row(None, self.parse_row(row).class_key, new_xyxy, 0)


class TsvWriter(PerImageWriter):
    codec = TsvCodec()

    def get_label_file(self, image):
        return f"labels/{image.split_directory}{image.stem}.tsv"


TSV_FORMAT = LabelFormat(
    name="tsv",
    title="TSV",
    suffix=".tsv",
    class_reference=ClassReference.NAME,
    priority=0,
    accepts_file=lambda path: path.suffix == ".tsv",
    detect=partial(detect_per_image_labels, codec=TsvCodec()),
    create_writer=TsvWriter,
)


def test_registered_format_can_be_written_detected_and_edited(
    make_dataset, open_editor, tmp_path, monkeypatch
):
    monkeypatch.setitem(LABEL_FORMATS, "tsv", TSV_FORMAT)
    root = tmp_path / "converted"
    convert_dataset(open_dataset(make_dataset(SINGLE_IMAGE_DATASETS["coco"])), "tsv", root)
    assert open_dataset(root / "labels/a.tsv").format == "tsv"

    dataset, editor = open_editor(root)
    assert (dataset.format, get_xyxy(dataset, "images/a.jpg")) == ("tsv", [BOX])
    move_first_box(dataset, editor, image_id="images/a.jpg")
    editor.rename_class(0, "dog")
    editor.close(TIMEOUT_SECONDS)
    assert (root / "labels/a.tsv").read_text() == "dog\t12\t10\t32\t30\n"
