"""Rotated boxes, polygons, masks, tracker rows and coordinate origins, read and edited in place."""

import json
import math
from xml.etree import ElementTree

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocotools import mask as coco_mask

from model.boxes import DIFFICULT, Boxes
from model.data.formats.rotated_boxes import enclose_rotated_box, fit_rotated_box
from tests.support.label_samples import (
    BOX,
    TIMEOUT_SECONDS,
    format_problems,
    get_xyxy,
    make_coco_json,
    make_labelme_json,
    move_first_box,
    open_indexed,
)

ROTATION_XML = "<attributes><attribute><name>rotation</name><value>{}</value></attribute></attributes>"
LABELIMG_HEADER = "<path>C:/a.jpg</path><source><database>Unknown</database></source>"


def create_voc_files(shape_xml, header=""):
    return {"a.xml": f"<annotation>{header}<object><name>cat</name>{shape_xml}</object></annotation>"}


def format_tags(**values):
    return "".join(f"<{tag}>{value}</{tag}>" for tag, value in values.items())


def format_bndbox(xmin, ymin, xmax, ymax):
    return format_tags(bndbox=format_tags(xmin=xmin, ymin=ymin, xmax=xmax, ymax=ymax))


def create_coco_files(**fields):
    document = make_coco_json("a.jpg")
    document["annotations"][0] |= fields
    return {"all.json": document}


def create_cvat_files(shape_xml):
    return {"annotations.xml": f'<annotations><image id="0" name="a.jpg">{shape_xml}</image></annotations>'}


def encode_mask():
    mask = np.zeros((50, 100), np.uint8, order="F")
    mask[10:30, 10:20] = 1
    return {"size": [50, 100], "counts": coco_mask.encode(mask)["counts"].decode()}


SIDE = 20 / math.sqrt(2)
LOW = 20 - SIDE / 2
HIGH = 20 + SIDE / 2
TALL_BOX = [10, 10, 20, 30]
SHAPES = {
    "coco 90": (create_coco_files(bbox=[5, 15, 20, 10], attributes={"rotation": 90}), TALL_BOX),
    "coco 45": (create_coco_files(bbox=[LOW, LOW, SIDE, SIDE], attributes={"rotation": 45}), BOX),
    "coco text": (create_coco_files(attributes={"rotation": "left"}), BOX),
    "coco mask": (create_coco_files(bbox=[], segmentation=encode_mask()), TALL_BOX),
    "voc 90": (create_voc_files(format_bndbox(5, 15, 25, 25) + ROTATION_XML.format(270)), TALL_BOX),
    "voc 45": (create_voc_files(format_bndbox(LOW, LOW, HIGH, HIGH) + ROTATION_XML.format(45)), BOX),
    "robndbox": (
        create_voc_files(format_tags(robndbox=format_tags(cx=15, cy=20, w=20, h=10, angle=math.pi / 2))),
        TALL_BOX,
    ),
    "voc polygon": (
        create_voc_files(format_tags(polygon=format_tags(x1=10, y1=10, x2=30, y2=12, x3=20, y3=30))),
        BOX,
    ),
    "voc points": (
        create_voc_files("<polygon><pt><x>10</x><y>30</y></pt><pt><y>10</y><x>30</x></pt></polygon>"),
        BOX,
    ),
    "labelImg": (create_voc_files(format_bndbox(*BOX), LABELIMG_HEADER), BOX),
    "devkit": (
        create_voc_files(format_bndbox(11, 11, 30, 30), "<source><database>The VOC2007</database></source>"),
        BOX,
    ),
    "cvat 90": (
        create_cvat_files('<box label="cat" xtl="5" ytl="15" xbr="25" ybr="25" rotation="90"/>'),
        TALL_BOX,
    ),
    "cvat polygon": (create_cvat_files('<polygon label="cat" points="10,10;30,12;20,30"/>'), BOX),
    "cvat ellipse": (
        create_cvat_files('<ellipse label="cat" cx="15" cy="20" rx="10" ry="5" rotation="90"/>'),
        TALL_BOX,
    ),
    "score and id 1": ({"a.txt": "0 0.2 0.4 0.2 0.4 0.93 1"}, BOX),
    "score and id 7": ({"a.txt": "0 0.2 0.4 0.2 0.4 0.93 7.0"}, BOX),
    "id and score": ({"a.txt": "0 0.2 0.4 0.2 0.4 7 0.93"}, BOX),
    "tracked polygon": ({"a.txt": "0 .1 .2 .3 .2 .2 .6 0.93 7"}, BOX),
    "edge triangle": ({"a.txt": "0 .1 .2 .3 .2 .2 1\n0 .5 .5 .6 .5 .6 .6"}, [10, 10, 30, 50]),
}


@pytest.mark.parametrize("name", SHAPES)
def test_shape_loads_as_its_enclosing_box_and_keeps_edits(name, make_dataset, open_editor):
    files, expected_xyxy = SHAPES[name]
    root = make_dataset({"a.jpg": None, **files})
    dataset, editor = open_editor(root)
    assert (get_xyxy(dataset)[0], format_problems(dataset)) == (expected_xyxy, "")
    for offset in ([2, 0, 2, 0], [0, 0, 7, 0]):
        move_first_box(dataset, editor, offset)
        expected_xyxy = np.add(expected_xyxy, offset).tolist()
        assert get_xyxy(dataset)[0] == pytest.approx(expected_xyxy, abs=0.02)
    editor.close(TIMEOUT_SECONDS)
    assert get_xyxy(open_indexed(root))[0] == pytest.approx(expected_xyxy, abs=0.02)


@given(
    degrees=st.integers(0, 359), width=st.integers(2, 90), height=st.integers(2, 90), growth=st.integers(0, 9)
)
def test_rotated_box_agrees_with_opencv_and_fits_a_resized_box(degrees, width, height, growth):
    xyxy = (0, 0, width, height)
    radians = math.radians(degrees)
    corners = cv2.boxPoints(((width / 2, height / 2), (width, height), degrees))
    x1, y1, x2, y2 = enclose_rotated_box(xyxy, radians)
    assert [x1, y1, x2, y2] == pytest.approx([*corners.min(0), *corners.max(0)], abs=1e-3)
    target = (x1, y1, x2 + growth, y2)
    fitted_xyxy, resets_rotation = fit_rotated_box(xyxy, radians, target)
    assert enclose_rotated_box(fitted_xyxy, 0 if resets_rotation else radians) == pytest.approx(target)


@pytest.mark.parametrize(
    "segmentation",
    [{"size": [0, 5], "counts": "1"}, {"size": [5, 5], "counts": "oo"}, {"size": [5, 5], "counts": [9]}, 3],
)
def test_invalid_coco_mask_is_reported(segmentation, make_dataset):
    dataset = open_indexed(
        make_dataset({"a.jpg": None, **create_coco_files(bbox=None, segmentation=segmentation)})
    )
    assert '"segmentation" is invalid' in format_problems(dataset)


def test_new_file_in_a_labelimg_dataset_counts_from_zero(make_dataset, open_editor):
    root = make_dataset({"a.jpg": None, "b.jpg": None, **SHAPES["labelImg"][0]})
    _, editor = open_editor(root)
    editor.set_boxes("b.jpg", Boxes.from_arrays(BOX, [editor.get_or_create_class_id("cat")]), "Draw")
    editor.close(TIMEOUT_SECONDS)
    assert [int(tag.text) for tag in ElementTree.parse(root / "b.xml").find("object/bndbox")] == BOX
    assert get_xyxy(open_indexed(root), "b.jpg") == [BOX]


@pytest.mark.parametrize(
    ("row", "expected_values"),
    [
        ("0 .5 .5 .6 .5 .7 .6 .6 .7 .5 .6", [0, 0.1, 0.2, 0.3, 0.2, 0.3, 0.6, 0.1, 0.6]),
        ("0 .5 .5 .6 .4 .7 .5 .6 .6", [0, 0.1, 0.2, 0.3, 0.2, 0.3, 0.6, 0.1, 0.6]),
        ("0 .5 .5 .2 .2 .5 .5 2 .6 .6 2", [0, 0.2, 0.4, 0.2, 0.4, *[0] * 6]),
        ("0 .5 .5 .2 .2 .9 4", [0, 0.2, 0.4, 0.2, 0.4]),
    ],
    ids=["segment", "OBB", "pose", "tracker"],
)
def test_first_row_of_a_file_takes_the_form_of_the_dataset(row, expected_values, make_dataset, open_editor):
    files = {
        f"{index}.{suffix}": content
        for index in range(25)
        for suffix, content in (("png", None), ("txt", ""))
    }
    root = make_dataset(files | {"a.jpg": None, "z.jpg": None, "z.txt": row, "classes.txt": "cat"})
    _, editor = open_editor(root)
    editor.set_boxes("a.jpg", Boxes.from_arrays(BOX), "Draw")
    editor.close(TIMEOUT_SECONDS)
    assert list(map(float, (root / "a.txt").read_text().split())) == expected_values
    assert get_xyxy(open_indexed(root)) == [BOX]


def test_labelme_difficult_loads_and_keypoints_are_kept_without_problems(make_dataset, open_editor):
    document = make_labelme_json()
    document["shapes"][0]["difficult"] = True
    document["shapes"] += [{"label": "eye", "points": [[15, 15]], "shape_type": "point"}] * 17
    root = make_dataset({"a.jpg": None, "a.json": document})
    dataset, editor = open_editor(root)
    assert dataset.get_labels("a.jpg").boxes.flags.tolist() == [DIFFICULT]
    assert (dataset.classes, format_problems(dataset)) == (("cat",), "")
    move_first_box(dataset, editor)
    editor.close(TIMEOUT_SECONDS)
    assert json.loads((root / "a.json").read_text())["shapes"][1:] == document["shapes"][1:]
