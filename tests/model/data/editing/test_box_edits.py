"""Edits of one image change only what they must, and never overwrite unreadable files."""

import pytest
from PIL import Image

from model.boxes import Boxes
from model.data.discovery.open import open_dataset
from model.errors import BoxwrightError, FileError
from model.images import read_image
from tests.support.label_samples import BOX, TIMEOUT_SECONDS, YOLO_ROW, get_xyxy, make_voc_xml, move_first_box


@pytest.mark.parametrize(
    ("file", "text", "old", "new"),
    [
        (
            "a.txt",
            "\ufeff# note\r\n0\t.20 4e-1  .2 0.40 0.93 \r\nrubbish\r\n\r\n0 .5 .5 .1 .1",
            ".20 ",
            "0.220000 ",
        ),
        ("a.txt", "0 0,2 0,4 0,2 0,4\n", "0 0,2", "0 0,220000"),
        ("a.txt", "0 .2 .4 .2 .4 .15 .3 2 .25 .5 1\n", "0 .2", "0 0.220000"),
        ("a.txt", "0 .1 .2 .3 .2 .2 .6\n", ".1 .2 .3 .2 .2", "0.120000 .2 0.320000 .2 0.220000"),
        (
            "a.xml",
            "<?xml version='1.0' encoding='GB2312'?>\r\n<annotation a='>'><!-- <object> -->\r\n <object>"
            "<part><bndbox><xmin>11</xmin></bndbox></part><name>猫</name><bndbox><ymin>11.0</ymin>"
            "<xmin> 11 </xmin><xmax>30</xmax><ymax>030</ymax></bndbox></object><x/><object/></annotation>",
            " 11 </xmin><xmax>30",
            " 13 </xmin><xmax>32",
        ),
        (
            "a.json",
            '\ufeff{"x":"]\\"",'
            '"shapes" : [ {"label":"\\u732b","points":[[30,3e1],[10.0,10.00]],"k":NaN} , {} ]}',
            "[30,3e1],[10.0,",
            "[32,3e1],[12,",
        ),
        (
            "all.json",
            '{"note":"[{\\\\","annotations":[\n\t{"bbox":[10.0,1e1,20.00,20],"area":1,"segmentation":[[1,2]],'
            '"image_id":1,"category_id":1} ,{"image_id":9}\n],'
            '"images":[{"id":1,"file_name":"a.jpg"}],"categories":[{"id":1}]}\r\n',
            "[10.0,",
            "[12,",
        ),
    ],
)
def test_moving_box_changes_only_its_coordinates(file, text, old, new, make_dataset, open_editor, read_files):
    encoding = "gb2312" if "GB2312" in text else "utf-8"
    root = make_dataset({"a.jpg": None, file: text.encode(encoding), "classes.txt": "cat\n"})
    before = read_files(root)
    dataset, editor = open_editor(root)
    move_first_box(dataset, editor)
    editor.close(TIMEOUT_SECONDS)
    assert text.count(old) == 1
    assert read_files(root) == before | {file: text.replace(old, new).encode(encoding)}


def test_dismissal_and_review_mark_create_no_labels(make_dataset, open_editor, read_files):
    root = make_dataset({"a.jpg": None})
    before = read_files(root)
    dataset, editor = open_editor(root)
    editor.dismiss_prediction("a.jpg", "cat", BOX)
    editor.set_reviewed("a.jpg", True)
    editor.close(TIMEOUT_SECONDS)
    assert read_files(root) == before
    assert dataset.classes == ()
    assert dataset.get_labels("a.jpg").state == "unlabelled"


@pytest.mark.parametrize(
    "content", [b"0 24 16 44 30\n", YOLO_ROW.encode("utf-16")[:-1], b"\0" * 9, b"7" + YOLO_ROW[1:].encode()]
)
def test_unreadable_file_is_reported_and_never_overwritten(content, make_dataset, open_editor, read_files):
    root = make_dataset(
        {"a.jpg": None, "a.txt": content, "b.jpg": None, "b.txt": "\n", "c.jpg": None, "classes.txt": "cat\n"}
    )
    before = read_files(root)
    dataset, editor = open_editor(root)
    assert [dataset.get_labels(image_id).state for image_id in dataset.images] == [
        "unreadable",
        "empty",
        "unlabelled",
    ]
    assert [(problem.file, problem.image_id) for problem in dataset.get_problems()] == [("a.txt", "a.jpg")]
    for operation in (
        editor.mark_as_background,
        lambda image_id: editor.set_boxes(image_id, Boxes.from_arrays(BOX), "Draw"),
    ):
        with pytest.raises(FileError, match=r"a\.txt.*not overwritten"):
            operation("a.jpg")
    editor.delete_class(0)
    editor.close(TIMEOUT_SECONDS)
    assert read_files(root)["a.txt"] == before["a.txt"]


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_boxes_drawn_without_exif_rotation_follow_image_pixels(orientation, make_dataset, open_editor):
    root = make_dataset({"a.xml": make_voc_xml()})
    pil_image = Image.new("L", (100, 50))
    exif = Image.Exif()
    pil_image.paste(255, BOX)
    exif[0x0112] = orientation
    pil_image.save(root / "a.jpg", exif=exif, quality=100)
    dataset, editor = open_editor(root)
    oriented = read_image(root / "a.jpg")
    rows, columns = (oriented.pixels[..., 0] > 128).nonzero()
    box = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
    assert dataset.get_labels("a.jpg").size == oriented.size
    assert get_xyxy(dataset) == [box]
    move_first_box(dataset, editor, (1, 2, 3, 4))
    editor.close(TIMEOUT_SECONDS)
    assert get_xyxy(open_dataset(root)) == [[side + offset for offset, side in enumerate(box, 1)]]


def test_editing_is_rejected_when_two_images_share_label_file(make_dataset, open_editor):
    dataset, editor = open_editor(make_dataset({"a.jpg": None, "A.png": None, "classes.txt": "cat\n"}))
    dataset.build_index()
    assert "share" in dataset.get_problems()[0].message
    with pytest.raises(BoxwrightError, match="rename one"):
        editor.set_boxes("a.jpg", Boxes.from_arrays(BOX), "Draw")
