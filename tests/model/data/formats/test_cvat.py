"""CVAT's own XML, edited in place."""

from xml.etree import ElementTree

import pytest

from model.boxes import Boxes
from model.data.discovery.open import open_dataset
from model.errors import BoxwrightError, FileError
from tests.support.label_samples import (
    BOX,
    TIMEOUT_SECONDS,
    format_problems,
    get_xyxy,
    move_first_box,
    open_indexed,
)

ANNOTATIONS = """<?xml version="1.0" encoding="utf-8"?>
<annotations>
  <version>1.1</version>
  <meta>
    <project>
      <name>pets</name>
      <labels>
        <label>
          <name>dog</name>
          <color>#fa3253</color>
          <type>any</type>
          <attributes>
          </attributes>
        </label>
        <label>
          <name>cat</name>
          <type>rectangle</type>
        </label>
      </labels>
    </project>
  </meta>
  <image id="0" name="a.jpg" subset="Train" task_id="1" width="100" height="50">
    <box label="cat" source="manual" occluded="0" xtl="10.00" ytl="10.00" xbr="30.00" ybr="30.00" z_order="0">
      <attribute name="age">3</attribute>
    </box>
    <!-- checked -->
    <points label="dog" source="manual" occluded="0" points="5.00,5.00" z_order="0">
    </points>
  </image>
  <image id="1" name="a.jpg" subset="Validation" task_id="2" width="100" height="50">
    <mask label="dog" rle="0, 400" left="10" top="10" width="20" height="20"/>
  </image>
  <image id="2" name="frame_000002" subset="Train" width="100" height="50"/>
</annotations>
"""
TRAIN_IMAGE = "images/Train/a.jpg"
VAL_IMAGE = "images/Validation/a.jpg"
FRAME = "images/Train/frame_000002.PNG"
NEW_IMAGE = "images/Train/new.jpg"
FILES = {"annotations.xml": ANNOTATIONS, **dict.fromkeys([TRAIN_IMAGE, VAL_IMAGE, FRAME, NEW_IMAGE])}


@pytest.mark.parametrize("opened_path", ["", "annotations.xml", TRAIN_IMAGE])
def test_project_export_loads_classes_splits_and_states(opened_path, make_dataset):
    dataset = open_indexed(make_dataset(FILES) / opened_path)
    assert (dataset.format, dataset.classes, format_problems(dataset)) == ("cvat", ("dog", "cat"), "")
    assert list(map(dataset.get_split, dataset.images)) == ["train", "train", "train", "val"]
    assert [get_xyxy(dataset, image_id) for image_id in dataset.images] == [[BOX], [], [], [BOX]]
    assert [dataset.get_labels(image_id).state for image_id in (FRAME, NEW_IMAGE)] == ["empty", "unlabelled"]


def test_move_changes_only_its_coordinates(make_dataset, open_editor):
    root = make_dataset(FILES)
    dataset, editor = open_editor(root)
    move_first_box(dataset, editor, image_id=TRAIN_IMAGE)
    move_first_box(dataset, editor, image_id=VAL_IMAGE)
    with pytest.raises(BoxwrightError, match="not resized"):
        move_first_box(dataset, editor, (0, 0, 5, 0), VAL_IMAGE)
    editor.close(TIMEOUT_SECONDS)
    expected_text = ANNOTATIONS.replace('xtl="10.00"', 'xtl="12"').replace('xbr="30.00"', 'xbr="32"')
    assert (root / "annotations.xml").read_text() == expected_text.replace('left="10"', 'left="12"')


@pytest.mark.parametrize(
    "text",
    [ANNOTATIONS, ANNOTATIONS.replace("\n", "\r\n"), ANNOTATIONS.replace("labels>", "old>")],
    ids=["LF", "CRLF", "no labels"],
)
def test_edits_are_saved_and_undo_restores_the_bytes(text, make_dataset, open_editor, wait_until_saved):
    root = make_dataset(FILES | {"annotations.xml": text})
    dataset, editor = open_editor(root)
    editor.add_class('a "hen" & <egg>')
    for image_id in (FRAME, NEW_IMAGE):
        editor.set_boxes(image_id, Boxes.from_arrays(BOX, [2]), "Draw")
    editor.rename_class(dataset.classes.index("cat"), "lynx")
    wait_until_saved(editor)
    tree = ElementTree.parse(root / "annotations.xml")
    assert [box.get("label") for box in tree.iter("box")] == ["lynx", *['a "hen" & <egg>'] * 2]
    assert tree.findall("meta//labels/label/name")[-1].text == 'a "hen" & <egg>'
    assert [image.get("id") for image in tree.iter("image")] == ["0", "1", "2", "3"]
    assert get_xyxy(open_dataset(root), NEW_IMAGE) == [BOX]
    while editor.undo():
        pass
    wait_until_saved(editor)
    assert (root / "annotations.xml").read_bytes() == text.encode()


def test_rename_reaches_an_image_that_has_only_keypoints_of_the_class(make_dataset, open_editor):
    root = make_dataset(FILES)
    _, editor = open_editor(root)
    editor.rename_class(0, "wolf")
    editor.close(TIMEOUT_SECONDS)
    assert (root / "annotations.xml").read_text() == ANNOTATIONS.replace("dog", "wolf")


def test_external_change_to_another_image_survives_a_save(make_dataset, open_editor):
    root = make_dataset(FILES)
    dataset, editor = open_editor(root)
    (root / "annotations.xml").write_text(ANNOTATIONS.replace('left="10"', 'left="40.0"'))
    move_first_box(dataset, editor, image_id=TRAIN_IMAGE)
    editor.close(TIMEOUT_SECONDS)
    dataset = open_dataset(root)
    assert [get_xyxy(dataset, image_id)[0][0] for image_id in (TRAIN_IMAGE, VAL_IMAGE)] == [12, 40]


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        (ANNOTATIONS[:-30], "truncated"),
        ("", "truncated"),
        (ANNOTATIONS.replace("Validation", "Train"), "two <image> elements"),
        (ANNOTATIONS.replace("<annotations>", '<!DOCTYPE a [<!ENTITY x "y">]><annotations>'), "entities"),
    ],
    ids=["truncated", "empty", "duplicate", "entity"],
)
def test_invalid_file_raises_file_error(text, expected_message, make_dataset):
    with pytest.raises(FileError, match=f"annotations.xml: .*{expected_message}"):
        open_dataset(make_dataset(FILES | {"annotations.xml": text}))
