"""Removing, restoring and splitting images, checked in the files as other trainers read them."""

import json
from random import Random
from xml.etree import ElementTree

import numpy as np
import pytest
import yaml
from pycocotools.coco import COCO

from model.boxes import Boxes
from model.data.discovery.open import open_dataset
from model.data.editing.edit import UndoConflictError
from model.data.storage.file_plan import Move, Rewrite
from model.errors import BoxwrightError, OperationCancelledError
from tests.support.editing_samples import TWO_IMAGE_DATASETS, get_class_names
from tests.support.label_samples import (
    BOX,
    TIMEOUT_SECONDS,
    YOLO_ROW,
    make_coco_json,
    make_labelme_json,
    make_voc_xml,
)


def create_files(image_template, label_template, content, stems="abc"):
    images = {image_template.format(stem): None for stem in stems}
    return images | {label_template.format(stem): content for stem in stems}


CVAT_BOX = '<box label="cat" xtl="10" ytl="10" xbr="30" ybr="30"/>'
CVAT_IMAGES = "".join(f'\n  <image name="{stem}.jpg">{CVAT_BOX}</image>' for stem in "abc")
CVAT_META = "<meta><labels><label><name>cat</name></label></labels></meta>"
CVAT_XML = f"<annotations>{CVAT_META}{CVAT_IMAGES}\n</annotations>"
LAYOUTS = {
    "ultralytics": create_files("images/train/{}.jpg", "labels/train/{}.txt", YOLO_ROW, "ab")
    | create_files("images/val/{}.jpg", "labels/val/{}.txt", YOLO_ROW, "c")
    | {"data.yaml": "train: images/train # mine\nval: images/val\nnames: [cat]\n"},
    "roboflow": create_files("train/images/{}.jpg", "train/labels/{}.txt", YOLO_ROW)
    | {"data.yaml": "train: ../train/images\nval: ../valid/images\ntest: ../test/images\nnames: [cat]\n"},
    "unsplit": create_files("images/{}.jpg", "labels/{}.txt", YOLO_ROW)
    | {"data.yaml": "train: images\nval: images\nnames: [cat]\n"},
    "flat": create_files("{}.jpg", "{}.txt", YOLO_ROW) | {"classes.txt": "cat\n"},
    "darknet": create_files("obj/{}.jpg", "obj/{}.txt", YOLO_ROW)
    | {
        "obj.names": "cat\n",
        "obj.data": "classes = 1\ntrain = data/train.txt\nnames = data/obj.names\n",
        "train.txt": "data/obj/a.jpg\r\ndata/obj/b.jpg\r\ndata/obj/c.jpg",
    },
    "voc": create_files("JPEGImages/{}.jpg", "Annotations/{}.xml", make_voc_xml()),
    "voc-trainval": create_files("JPEGImages/{}.jpg", "Annotations/{}.xml", make_voc_xml())
    | {"ImageSets/Main/trainval.txt": "a\nb\n", "ImageSets/Main/test.txt": "c\n"},
    "labelme": create_files("{}.jpg", "{}.json", make_labelme_json()),
    "coco": {"train2017/a.jpg": None, "train2017/b.jpg": None, "val2017/c.jpg": None}
    | {"annotations/instances_train2017.json": make_coco_json("a.jpg", "b.jpg")}
    | {"annotations/instances_val2017.json": make_coco_json("c.jpg", categories=("cat", "dog"))},
    "coco-roboflow": {f"train/{stem}.jpg": None for stem in "abc"}
    | {"train/_annotations.coco.json": make_coco_json("a.jpg", "b.jpg", "c.jpg")},
    "coco-single": {f"images/{stem}.jpg": None for stem in "abc"}
    | {"annotations.json": make_coco_json("a.jpg", "b.jpg", "c.jpg")},
    "voc-default": create_files("JPEGImages/{}.jpg", "Annotations/{}.xml", make_voc_xml())
    | {"ImageSets/Main/default.txt": "a\nb\nc\n"},
    "cvat": {f"images/{stem}.jpg": None for stem in "abc"} | {"annotations.xml": CVAT_XML},
    "cvat-project": {f"images/Train/{stem}.jpg": None for stem in "abc"}
    | {"annotations.xml": CVAT_XML.replace("<image ", '<image subset="Train" ')},
}
TRAIN_AS_VAL_FILES = create_files("images/train2017/{}.jpg", "labels/train2017/{}.txt", YOLO_ROW) | {
    "data.yaml": "train: images/train2017\nval: images/train2017\nnames: [cat]\n"
}
CVAT_SPLIT_FILES = {f"images/{stem}.jpg": None for stem in "abcdef"} | {
    "train.xml": CVAT_XML.replace("a.jpg", "d.jpg").replace("b.jpg", "e.jpg").replace("c.jpg", "f.jpg"),
    "val.xml": CVAT_XML,
}
for_each_layout = pytest.mark.parametrize("layout", LAYOUTS)


def find_image(dataset, stem):
    return next(image_id for image_id in dataset.images if image_id.endswith(f"{stem}.jpg"))


def assign_splits(dataset, editor, **splits):
    return editor.set_splits({find_image(dataset, stem): split for stem, split in splits.items()})


def describe_images(dataset):
    """Return {stem: (split, class names, is reviewed)}."""
    return {
        image_id[-5]: (
            dataset.get_split(image_id),
            get_class_names(dataset, image_id),
            dataset.get_labels(image_id).is_reviewed,
        )
        for image_id in dataset.images
    }


def delete_boxes(dataset, editor, image_id):
    editor.set_boxes(image_id, dataset.get_labels(image_id).boxes[:0], "Delete")


@for_each_layout
def test_set_splits_keeps_labels_and_marks_and_is_one_undo_step(
    layout, make_dataset, open_editor, read_files
):
    root = make_dataset(LAYOUTS[layout])
    original_files = read_files(root)
    dataset, editor = open_editor(root)
    editor.set_reviewed(find_image(dataset, "a"), True)
    original_images = describe_images(dataset)
    assign_splits(dataset, editor, a="val", b="test", c="train")
    expected = {"a": ("val", ["cat"], True), "b": ("test", ["cat"], False), "c": ("train", ["cat"], False)}
    reopened = open_dataset(root)
    reopened.build_index()
    assert describe_images(dataset) == describe_images(reopened) == expected
    assert reopened.get_problems() == []
    assert (sum(dataset.get_class_counts()), dataset.get_reviewed_count()) == (3, 1)
    assert not editor.reload_image(find_image(dataset, "c")), "the move counted as an external change"
    split_files = read_files(root)
    editor.undo()
    assert read_files(root) == original_files
    assert describe_images(dataset) == describe_images(open_dataset(root)) == original_images
    editor.redo()
    assert read_files(root) == split_files


@for_each_layout
def test_moved_background_image_is_not_an_external_change(layout, make_dataset, open_editor):
    dataset, editor = open_editor(make_dataset(LAYOUTS[layout]))
    delete_boxes(dataset, editor, find_image(dataset, "a"))
    editor.mark_as_background(find_image(dataset, "a"))
    assign_splits(dataset, editor, a="test")
    assert not editor.reload_image(find_image(dataset, "a"))


def test_class_edit_after_set_splits_starts_from_the_rewritten_data_yaml(make_dataset, open_editor):
    root = make_dataset(LAYOUTS["ultralytics"])
    dataset, editor = open_editor(root)
    assign_splits(dataset, editor, a="test")
    editor.rename_class(0, "dog")
    assert editor.close(TIMEOUT_SECONDS).conflicts == ()
    config = yaml.safe_load((root / "data.yaml").read_text())
    assert (config["names"], config["test"]) == (["dog"], "images/test")


@pytest.mark.parametrize(
    ("layout", "expected_paths"),
    [
        ("ultralytics", ["images/train", "images/val", "images/test"]),
        ("roboflow", ["../train/images", "../valid/images", "../test/images"]),
        ("unsplit", ["train/images", "val/images", "test/images"]),
        ("flat", ["train", "val", "test"]),
    ],
)
def test_data_yaml_names_directories_with_labels(layout, expected_paths, make_dataset, open_editor):
    root = make_dataset(LAYOUTS[layout])
    assign_splits(*open_editor(root), a="train", b="val", c="test")
    config = yaml.safe_load((root / "data.yaml").read_text())
    assert [config[split] for split in ("train", "val", "test")] == expected_paths
    assert config["names"] == ["cat"]
    for stem, path in zip("abc", expected_paths, strict=True):
        directory = path.removeprefix("../")
        assert [image.name for image in (root / directory).glob("*.jpg")] == [f"{stem}.jpg"]
        assert (root / directory.replace("images", "labels") / f"{stem}.txt").read_text() == YOLO_ROW


@pytest.mark.parametrize(
    ("layout", "expected"),
    [
        (
            "darknet",
            {
                "train.txt": b"data/obj/b.jpg\r\ndata/obj/c.jpg",
                "val.txt": b"data/obj/a.jpg\n",
                "obj.data": LAYOUTS["darknet"]["obj.data"].encode() + b"valid = data/val.txt\n",
            },
        ),
        ("voc-default", {"ImageSets/Main/val.txt": b"a\n", "ImageSets/Main/default.txt": b"b\nc\n"}),
        ("voc", {"ImageSets/Main/val.txt": b"a\n"}),
        (
            "voc-trainval",
            {
                "ImageSets/Main/train.txt": b"b\n",
                "ImageSets/Main/val.txt": b"a\n",
                "ImageSets/Main/trainval.txt": b"b\na\n",
            },
        ),
    ],
)
def test_set_splits_changes_only_lists(layout, expected, make_dataset, open_editor, read_files):
    root = make_dataset(LAYOUTS[layout])
    original_files = read_files(root)
    assign_splits(*open_editor(root), a="val")
    assert read_files(root) == original_files | expected


def test_moved_coco_image_gets_unique_ids_and_loads_in_pycocotools(make_dataset, open_editor):
    root = make_dataset(LAYOUTS["coco"])
    assign_splits(*open_editor(root), a="val")
    coco = COCO(root / "annotations/instances_val2017.json")
    assert sorted(coco.imgs[item["image_id"]]["file_name"] for item in coco.anns.values()) == [
        "a.jpg",
        "c.jpg",
    ]
    assert (root / "val2017/a.jpg").exists()
    assert len(COCO(root / "annotations/instances_train2017.json").anns) == 1


def test_name_collision_renames_image_together_with_labels(make_dataset, open_editor):
    label = make_labelme_json() | {"imagePath": "a.jpg"}
    root = make_dataset({"train/a.jpg": None, "train/a.json": label, "val/a.png": None})
    dataset, editor = open_editor(root)
    assert editor.set_splits({"train/a.jpg": "val"}).moved_images == {"train/a.jpg": "val/a-2.jpg"}
    assert json.loads((root / "val/a-2.json").read_text())["imagePath"] == "a-2.jpg"
    assert get_class_names(dataset, "val/a.png") == []


@for_each_layout
def test_removed_image_is_restored_after_reopening(layout, make_dataset, open_editor, read_files):
    root = make_dataset(LAYOUTS[layout])
    original_files = read_files(root)
    dataset, editor = open_editor(root)
    image_id = find_image(dataset, "a")
    editor.set_reviewed(image_id, True)
    expected = describe_images(dataset)
    assert editor.remove_images([image_id]).moved_images == {image_id: None}
    editor.undo()
    assert read_files(root) == original_files
    editor.redo()
    editor.close(TIMEOUT_SECONDS)
    assert len(list(root.rglob("*.jpg"))) == 2
    assert dataset.get_reviewed_count() == 0
    dataset, editor = open_editor(root)
    dataset.build_index()
    assert dataset.get_problems() == []
    [removed] = editor.list_removed_images()
    assert removed.path.read_bytes() == original_files[image_id]
    editor.restore_images([removed.id])
    assert describe_images(dataset) == describe_images(open_dataset(root)) == expected
    assert not (root / "_removed").exists()


@pytest.mark.parametrize("format_name", TWO_IMAGE_DATASETS)
def test_restored_labels_follow_class_merge(format_name, make_dataset, open_editor):
    dataset, editor = open_editor(make_dataset(TWO_IMAGE_DATASETS[format_name]))
    editor.remove_images(["a.jpg"])
    editor.merge_classes(2, 1)
    editor.restore_images(["a.jpg"])
    assert get_class_names(dataset) == ["dog"]


@pytest.mark.parametrize("layout", ["ultralytics", "darknet", "coco"])
def test_random_edits_undo_to_original_state(layout, make_dataset, open_editor):
    root = make_dataset(LAYOUTS[layout])
    dataset, editor = open_editor(root)
    rng = Random(layout)
    history = [describe_images(dataset)]
    for _ in range(16):
        image_id = rng.choice(dataset.images)
        action = rng.choice(["split", "remove", "restore", "draw", "delete"])
        if action == "split":
            editor.set_splits({image_id: rng.choice(["train", "val", "test", None])})
        elif action == "remove" and len(dataset.images) > 1:
            editor.remove_images([image_id])
        elif action == "restore":
            editor.restore_images([item.id for item in editor.list_removed_images()])
        elif action == "delete":
            delete_boxes(dataset, editor, image_id)
        else:
            boxes = [dataset.get_labels(image_id).boxes, Boxes.from_arrays(BOX, 0)]
            editor.set_boxes(image_id, Boxes.concatenate(boxes), "Draw")
        history.append(describe_images(dataset))
    while editor.undo():
        pass
    assert describe_images(dataset) == history[0]
    while editor.redo():
        pass
    assert describe_images(dataset) == history[-1]


class SimulatedKill(BaseException):
    """Skips the rollback, as a kill does."""


@pytest.mark.parametrize("layout", ["flat", "darknet", "coco"])
@pytest.mark.parametrize("operation", ["split", "remove"])
def test_kill_before_each_operation_is_rolled_forward(
    layout, operation, make_dataset, open_editor, read_files
):
    def run_operation(name, kill_index):
        def report_progress(done, total):
            if done == kill_index and (root / ".boxwright/plan.json").exists():
                raise SimulatedKill

        root = make_dataset(LAYOUTS[layout], name)
        dataset, editor = open_editor(root)
        image_id = find_image(dataset, "a")
        editor.set_reviewed(image_id, True)
        was_killed = False
        try:
            if operation == "split":
                editor.set_splits({image_id: "test"}, report_progress)
            else:
                editor.remove_images([image_id], report_progress)
        except SimulatedKill:
            was_killed = True
        editor.close(TIMEOUT_SECONDS)
        return was_killed, (describe_images(open_dataset(root)), read_files(root))

    _, expected = run_operation("complete", None)
    kill_index = 0
    while (result := run_operation(str(kill_index), kill_index))[0]:
        assert result[1] == expected
        kill_index += 1
    assert kill_index >= 3


def test_cancellation_rolls_back(make_dataset, open_editor, read_files):
    root = make_dataset(LAYOUTS["ultralytics"])
    original_files = read_files(root)
    dataset, editor = open_editor(root)

    def cancel_after_first_move(done, total):
        if not (root / "images/train/a.jpg").exists():
            raise OperationCancelledError

    with pytest.raises(OperationCancelledError):
        editor.remove_images(dataset.images, cancel_after_first_move)
    assert read_files(root) == original_files
    assert editor.next_undo is None
    assert len(open_dataset(root).images) == 3


def test_undo_does_not_overwrite_new_file(make_dataset, open_editor, read_files):
    root = make_dataset(LAYOUTS["flat"])
    _, editor = open_editor(root)
    editor.remove_images(["a.jpg"])
    (root / "a.jpg").write_bytes(b"new")
    files = read_files(root)
    with pytest.raises(UndoConflictError, match="already exists"):
        editor.undo()
    assert read_files(root) == files


@pytest.mark.parametrize(
    "operation",
    [
        Move("a.txt", "../outside.txt"),
        Move("a.txt", "run.sh"),
        Rewrite.from_contents(".git/x.txt", None, b"x"),
    ],
)
def test_stored_plan_changes_only_dataset_files(operation, make_dataset, read_files, tmp_path):
    make_dataset(LAYOUTS["flat"] | {".boxwright/plan.json": {"operations": [operation], "marks": []}})
    files = read_files(tmp_path)
    open_dataset(tmp_path / "set")
    assert read_files(tmp_path) == files


@pytest.mark.parametrize("layout", ["darknet", "voc-trainval", "coco"])
def test_emptied_image_is_unlisted_until_it_is_labeled_again(layout, make_dataset, open_editor, read_files):
    root = make_dataset(LAYOUTS[layout])
    dataset, editor = open_editor(root)
    image_id = find_image(dataset, "c")
    expected = describe_images(dataset)
    delete_boxes(dataset, editor, image_id)
    editor.close(TIMEOUT_SECONDS)
    contents = [content for file, content in read_files(root).items() if file.endswith((".txt", ".json"))]
    assert not any(b"c.jpg" in content or b"c\n" in content for content in contents)
    dataset, editor = open_editor(root)
    dataset.build_index()
    assert dataset.get_labels(image_id).state == "unlabelled"
    editor.set_boxes(image_id, Boxes.from_arrays(BOX, 0), "Draw")
    editor.close(TIMEOUT_SECONDS)
    assert describe_images(open_dataset(root)) == expected


@pytest.mark.parametrize("layout", ["ultralytics", "roboflow", "unsplit", "train-as-val"])
def test_emptied_image_leaves_split_directory_until_it_is_labeled_again(layout, make_dataset, open_editor):
    root = make_dataset(LAYOUTS.get(layout, TRAIN_AS_VAL_FILES))
    config_text = (root / "data.yaml").read_text()
    dataset, editor = open_editor(root)
    image_id = find_image(dataset, "b")
    expected = describe_images(dataset)
    delete_boxes(dataset, editor, image_id)
    editor.close(TIMEOUT_SECONDS)
    train_directory = root / yaml.safe_load((root / "data.yaml").read_text())["train"].removeprefix("../")
    assert (train_directory / "a.jpg").exists()
    assert not list(train_directory.rglob("b.*"))
    dataset, editor = open_editor(root)
    dataset.build_index()
    editor.set_boxes(find_image(dataset, "b"), Boxes.from_arrays(BOX, 0), "Draw")
    editor.close(TIMEOUT_SECONDS)
    assert (root / image_id).exists()
    assert describe_images(open_dataset(root)) == expected
    assert (root / "data.yaml").read_text() == config_text


@pytest.mark.parametrize("layout", ["cvat", "cvat-project", "cvat-files"])
def test_emptied_image_leaves_cvat_xml_until_it_is_labeled_again(layout, make_dataset, open_editor):
    root = make_dataset(LAYOUTS.get(layout, CVAT_SPLIT_FILES))

    def read_elements():
        """Return {(file name, image name): (attributes, shape count)}."""
        images = (
            (path, item) for path in root.glob("*.xml") for item in ElementTree.parse(path).iter("image")
        )
        return {(path.name, item.get("name")): (item.attrib, len(item)) for path, item in images}

    original_elements = read_elements()
    dataset, editor = open_editor(root)
    expected = describe_images(dataset)
    delete_boxes(dataset, editor, find_image(dataset, "c"))
    editor.close(TIMEOUT_SECONDS)
    assert read_elements() == {key: value for key, value in original_elements.items() if key[1] != "c.jpg"}
    dataset, editor = open_editor(root)
    editor.set_boxes(find_image(dataset, "c"), Boxes.from_arrays(BOX, 0), "Draw")
    editor.close(TIMEOUT_SECONDS)
    assert describe_images(open_dataset(root)) == expected
    for key, (attributes, shape_count) in read_elements().items():
        assert attributes.items() >= original_elements.pop(key)[0].items()
        assert shape_count == 1
    assert not original_elements


def test_emptied_image_with_other_annotations_stays_listed(make_dataset, open_editor):
    tag = '<tag label="cat"/>'
    root = make_dataset(LAYOUTS["cvat"] | {"annotations.xml": CVAT_XML.replace(CVAT_BOX, CVAT_BOX + tag)})
    dataset, editor = open_editor(root)
    delete_boxes(dataset, editor, "images/a.jpg")
    editor.close(TIMEOUT_SECONDS)
    assert (root / "annotations.xml").read_text().count(tag) == 3


def test_emptied_image_that_the_user_assigns_to_a_split_stays_there(make_dataset, open_editor):
    root = make_dataset(LAYOUTS["ultralytics"])
    dataset, editor = open_editor(root)
    delete_boxes(dataset, editor, "images/train/a.jpg")
    assign_splits(dataset, editor, a="val")
    editor.close(TIMEOUT_SECONDS)
    assert (root / "images/val/a.jpg").exists()


def test_config_outside_the_root_is_named_as_the_reason_for_refusing_splits(
    make_dataset, open_editor, tmp_path_factory
):
    root = make_dataset(create_files("images/train/{}.jpg", "labels/train/{}.txt", YOLO_ROW))
    config_path = tmp_path_factory.mktemp("configs") / "pets.yaml"
    config_path.write_text(yaml.safe_dump({"path": str(root), "train": "images/train", "names": ["cat"]}))
    _, editor = open_editor(config_path)
    with pytest.raises(BoxwrightError, match=r"pets\.yaml defines the splits .* outside the dataset"):
        editor.set_splits({"images/train/a.jpg": "val"})


@pytest.mark.parametrize(
    ("layout", "directory"),
    [("ultralytics", "images/unsplit/"), ("roboflow", "unsplit/images/"), ("darknet", "obj/")],
)
def test_added_image_is_in_no_split_and_can_be_undone(layout, directory, make_dataset, open_editor):
    dataset, editor = open_editor(make_dataset(LAYOUTS[layout]))
    image_id = editor.add_image(np.zeros((50, 100, 3), np.uint8), "frame")
    assert (image_id, dataset.get_split(image_id)) == (f"{directory}frame.jpg", None)
    editor.undo()
    assert len(dataset.images) == len(list(dataset.root.rglob("*.jpg"))) == 3
    editor.redo()
    editor.set_boxes(image_id, Boxes.from_arrays(BOX, 0), "Draw")
    editor.set_splits({image_id: "train"})
    assert describe_images(open_dataset(dataset.root))["e"] == ("train", ["cat"], False)


def test_scan_loads_added_renamed_and_deleted_images(make_dataset, open_editor):
    root = make_dataset(LAYOUTS["flat"])
    dataset, editor = open_editor(root)
    dataset.build_index()
    editor.set_reviewed("a.jpg", True)
    assert editor.scan_disk() is None
    for suffix in (".jpg", ".txt"):
        (root / f"a{suffix}").rename(root / f"z{suffix}")
    (root / "b.jpg").unlink()
    make_dataset({"new/d.png": None})
    assert editor.scan_disk()().moved_images == {"a.jpg": "z.jpg", "b.jpg": None}
    dataset.build_index()
    assert dataset.images == ["c.jpg", "new/d.png", "z.jpg"]
    assert dataset.get_labels("z.jpg").is_reviewed
    assert dataset.get_class_counts() == [2]


def test_redo_after_dataset_was_renamed_does_not_recreate_it(make_dataset, open_editor, wait_until_saved):
    root = make_dataset(LAYOUTS["flat"] | {"d.jpg": None})
    _, editor = open_editor(root)
    editor.set_boxes("d.jpg", Boxes.from_arrays(BOX, 0), "Draw")
    editor.undo()
    wait_until_saved(editor)
    root.rename(root.with_name("renamed"))
    with pytest.raises(BoxwrightError, match="has been moved"):
        editor.redo()
    editor.close(TIMEOUT_SECONDS)
    assert not root.exists()


def test_coco_image_without_an_id_is_not_removed(make_dataset, open_editor, read_files):
    document = {
        "images": [{"file_name": "a.jpg"}],
        "annotations": [],
        "categories": [{"id": 1, "name": "cat"}],
    }
    root = make_dataset({"a.jpg": None, "annotations.json": document})
    original_files = read_files(root)
    with pytest.raises(BoxwrightError, match=r'annotations\.json: the "id" of an image is missing'):
        open_editor(root)[1].remove_images(["a.jpg"])
    assert read_files(root) == original_files


def test_cvat_shape_after_stray_text_can_be_edited(make_dataset, open_editor):
    root = make_dataset(LAYOUTS["cvat"] | {"annotations.xml": CVAT_XML.replace(CVAT_BOX, f"/{CVAT_BOX}")})
    dataset, editor = open_editor(root)
    boxes = dataset.get_labels("images/a.jpg").boxes
    editor.set_boxes("images/a.jpg", boxes.replace(xyxy=boxes.xyxy + 1), "Nudge")
    editor.close(TIMEOUT_SECONDS)
    assert ElementTree.parse(root / "annotations.xml").find("image/box").get("xtl") in ("11", "11.00")
