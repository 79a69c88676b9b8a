"""A label file whose stem matches several images."""

import pytest
from PIL import Image

from model.boxes import Boxes
from tests.support.label_samples import (
    BOX,
    TIMEOUT_SECONDS,
    YOLO_ROW,
    format_problems,
    get_xyxy,
    make_labelme_json,
    make_voc_xml,
    open_indexed,
)


@pytest.mark.parametrize(
    ("files", "owner", "other"),
    [
        ({"a.xml": make_voc_xml().replace("<size>", "<filename>A.png</filename><size>")}, "a.png", "a.jpg"),
        ({"a.json": make_labelme_json() | {"imagePath": "..\\a.png"}}, "a.png", "a.jpg"),
        (
            {"boxes/a.xml": make_voc_xml().replace("<size>", "<filename>y/a.jpg</filename><size>")},
            "y/a.jpg",
            "x/a.jpg",
        ),
        ({"a.txt": YOLO_ROW, "classes.txt": "cat"}, "a.jpg", "a.gif"),
    ],
)
def test_label_file_belongs_to_the_image_that_it_names(files, owner, other, make_dataset, open_editor):
    root = make_dataset({owner: None, other: None, **files})
    dataset, editor = open_editor(root)
    assert (get_xyxy(dataset, owner), get_xyxy(dataset, other)) == ([BOX], [])
    editor.set_boxes(other, Boxes.from_arrays([40, 10, 60, 30]), "Draw")
    editor.close(TIMEOUT_SECONDS)
    dataset = open_indexed(root)
    assert (get_xyxy(dataset, owner), get_xyxy(dataset, other)) == ([BOX], [[40, 10, 60, 30]])
    assert format_problems(dataset) == ""


def test_label_file_belongs_to_the_image_of_its_declared_size(make_dataset):
    root = make_dataset({"a.png": None, "a.xml": make_voc_xml()})
    Image.new("RGB", (64, 64)).save(root / "a.jpg")
    dataset = open_indexed(root)
    assert (get_xyxy(dataset, "a.png"), get_xyxy(dataset), format_problems(dataset)) == ([BOX], [], "")
