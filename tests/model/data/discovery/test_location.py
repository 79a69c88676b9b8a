"""Subdirectories, parents, and files that point to a dataset elsewhere."""

import pytest
from PIL import Image

from model.boxes import Boxes
from model.data.discovery.open import open_dataset
from model.errors import FileError
from tests.support.label_samples import (
    BOX,
    TIMEOUT_SECONDS,
    YOLO_ROW,
    format_problems,
    make_coco_json,
    make_voc_xml,
    open_indexed,
)

CHILDREN = {
    **dict.fromkeys(["day1/a.jpg", "day2/a.jpg", "day3/a.jpg"]),
    **dict.fromkeys(["day1/a.txt", "day2/a.txt"], YOLO_ROW),
    "day1/classes.txt": "cat\ndog\n",
    "day2/classes.txt": "dog\nhen\n",
}


def create_yolo_files(directory):
    files = {"images/train/a.jpg": None, "images/val/b.jpg": None, "labels/train/a.txt": YOLO_ROW}
    return {f"{directory}/{file}": content for file, content in files.items()}


def get_class_names(dataset):
    return {
        image_id: [dataset.classes[class_id] for class_id in dataset.get_labels(image_id).boxes.class_ids]
        for image_id in dataset.images
    }


@pytest.fixture
def draw_box(open_editor):
    """Open `path`, and draw one box of the class `name` in the image whose id ends with `file_name`."""

    def open_and_draw(path, file_name, name):
        dataset, editor = open_editor(path)
        image_id = next(image_id for image_id in dataset.images if image_id.endswith(file_name))
        new_box = Boxes.from_arrays(BOX, [editor.get_or_create_class_id(name)])
        editor.set_boxes(image_id, Boxes.concatenate([dataset.get_labels(image_id).boxes, new_box]), "Draw")
        assert not editor.close(TIMEOUT_SECONDS).pending_count

    return open_and_draw


@pytest.mark.parametrize("name", ["photos", "trip"])
@pytest.mark.parametrize("opened_path", ["day2", "day2/noon", "day2/noon/b.jpg"])
def test_subdirectory_belongs_to_the_dataset_above_it(name, opened_path, make_dataset, draw_box):
    root = make_dataset({"a.jpg": None, "day2/noon/b.jpg": None}, name)
    draw_box(root, "a.jpg", "cat")
    draw_box(root / opened_path, "b.jpg", "dog")
    assert [*root.rglob("classes.txt"), *root.rglob(".boxwright")] == [
        root / "classes.txt",
        root / ".boxwright",
    ]
    assert get_class_names(open_indexed(root)) == {"a.jpg": ["cat"], "day2/noon/b.jpg": ["dog"]}


@pytest.mark.parametrize(
    "files",
    [
        {"a.jpg": None, "a.txt": YOLO_ROW, "classes.txt": "cat"},
        {"day1/a.jpg": None, "day1/a.xml": make_voc_xml(), "classes.txt": "cat"},
        {"all.json": make_coco_json("day2/b.jpg")},
    ],
)
def test_subdirectory_finds_a_dataset_that_has_no_sidecar(files, make_dataset):
    root = make_dataset({"day2/b.jpg": None, **files})
    dataset = open_dataset(root / "day2")
    assert (dataset.root, dataset.images, dataset.classes) == (root, ["day2/b.jpg"], ("cat",))


@pytest.mark.parametrize(
    "files", [{"b.xml": make_voc_xml()}, {"all.json": make_coco_json("b.jpg")}, {"data.yaml": "names: [ox]"}]
)
def test_separate_dataset_inside_an_edited_directory_keeps_its_root(files, make_dataset, draw_box):
    root = make_dataset({"a.jpg": None})
    draw_box(root, "a.jpg", "cat")
    child = make_dataset({"b.jpg": None, **files}, "set/download")
    assert open_dataset(child).root == child


@pytest.mark.parametrize("opened_path", ["", "classes.txt"])
def test_class_list_at_the_root_does_not_apply_to_a_child_with_its_own(opened_path, make_dataset):
    dataset = open_indexed(
        make_dataset(CHILDREN | {"classes.txt": "ox", "day3/a.txt": YOLO_ROW}) / opened_path
    )
    assert get_class_names(dataset) == {"day1/a.jpg": ["cat"], "day2/a.jpg": ["dog"], "day3/a.jpg": ["ox"]}
    assert format_problems(dataset) == ""


def test_parent_merges_classes_by_name_and_writes_each_childs_own_ids(make_dataset, draw_box):
    root = make_dataset(CHILDREN)
    assert open_dataset(root).classes == ("cat", "dog", "hen")
    draw_box(root, "day2/a.jpg", "cat")
    draw_box(root, "day3/a.jpg", "hen")
    assert (root / "day1/classes.txt").read_text() == "cat\ndog\n"
    assert (root / "day2/classes.txt").read_text() == "dog\nhen\ncat\n"
    assert [line[0] for line in (root / "day2/a.txt").read_text().splitlines()] == ["0", "2"]
    assert get_class_names(open_indexed(root / "day2")) == {"day2/a.jpg": ["dog", "cat"]}
    assert get_class_names(open_indexed(root / "day3")) == {"day3/a.jpg": ["hen"]}


def test_class_edits_in_a_parent_update_every_child(make_dataset, open_editor, read_files, wait_until_saved):
    root = make_dataset(CHILDREN)
    original_files = read_files(root)
    _, editor = open_editor(root)
    editor.rename_class(1, "wolf")
    editor.merge_classes(0, 2)
    wait_until_saved(editor)
    assert (root / "day1/classes.txt").read_text() == "unused-0\nwolf\nhen\n"
    assert get_class_names(open_indexed(root)) == {
        "day1/a.jpg": ["hen"],
        "day2/a.jpg": ["wolf"],
        "day3/a.jpg": [],
    }
    editor.undo()
    editor.undo()
    wait_until_saved(editor)
    assert read_files(root) == original_files


def test_parent_has_the_marks_of_its_children(make_dataset, open_editor):
    root = make_dataset(CHILDREN)
    _, editor = open_editor(root / "day2")
    editor.add_model_boxes("a.jpg", Boxes.from_arrays(BOX))
    editor.close(TIMEOUT_SECONDS)
    assert open_dataset(root).get_labels("day2/a.jpg").is_model_labeled


@pytest.mark.parametrize(
    ("file", "text"),
    [
        ("project/set.yaml", "path: {root}/datasets/v2\ntrain: images/train\nval: images/val"),
        ("project/set.yaml", "path: v2\ntrain: images/train\nval: images/val"),
        ("project/data/set.yaml", "path: ../datasets/v2\ntrain: images/train\nval: images/val"),
        ("project/set.yaml", "train: {root}/datasets/v2/images/train\nval: ..\\datasets\\v2\\images\\val"),
        ("datasets/set.yaml", "path: D:/old/v2\ntrain: images/train\nval: images/val"),
        ("datasets/set.yaml", "train: v2/images/train\nval: v2/images/val"),
        ("datasets/v2/set.yaml", "path: {root}/datasets/v1\ntrain: images/train\nval: images/val"),
        ("cfg/set.data", "names = cfg/set.names\ntrain = cfg/one.txt\nvalid = cfg/two.txt"),
    ],
)
def test_config_file_opens_only_the_dataset_that_it_points_to(file, text, make_dataset):
    root = make_dataset(
        create_yolo_files("datasets/v1")
        | create_yolo_files("datasets/v2")
        | {"project/plot.png": None, "project/data/plot.png": None, "cfg/set.names": "cat"}
        | {"cfg/one.txt": "datasets/v2/images/train/a.jpg", "cfg/two.txt": "datasets/v2/images/val/b.jpg"}
    )
    (root / file).write_text(text.format(root=root) + "\nnames: [cat]")
    dataset = open_indexed(root / file)
    assert {dataset.get_image_path(image_id): dataset.get_split(image_id) for image_id in dataset.images} == {
        root / "datasets/v2/images/train/a.jpg": "train",
        root / "datasets/v2/images/val/b.jpg": "val",
    }
    assert (list(get_class_names(dataset).values()), format_problems(dataset)) == ([["cat"], []], "")


def test_config_file_outside_the_dataset_is_never_written(make_dataset, open_editor):
    text = "path: ../v2\ntrain: images/train\nnames: [cat]"
    root = make_dataset(create_yolo_files("v2") | {"configs/set.yaml": text})
    _, editor = open_editor(root / "configs/set.yaml")
    with pytest.raises(FileError, match=r"set\.yaml: it is outside the dataset"):
        editor.add_class("dog")
    editor.set_boxes("images/val/b.jpg", Boxes.from_arrays(BOX), "Draw")
    editor.close(TIMEOUT_SECONDS)
    assert (root / "v2/labels/val/b.txt").exists()
    assert [path.read_text() for path in (root / "configs").iterdir()] == [text]


def test_config_file_with_a_missing_path_does_not_open_an_unrelated_image(make_dataset):
    root = make_dataset({"plot.png": None, "set.yaml": "path: ../gone\ntrain: images/train\nnames: [cat]"})
    with pytest.raises(FileError, match=r"not found; correct the path \.\./gone/images/train"):
        open_dataset(root / "set.yaml")


@pytest.mark.parametrize(
    ("file", "content"),
    [
        ("vendor/all.json", make_coco_json("a.jpg", categories=["ox"])),
        ("vendor/boxes/a.xml", make_voc_xml("ox")),
    ],
)
def test_opening_the_file_that_a_problem_names_uses_its_labels(file, content, make_dataset):
    files = {f"images/{stem}.jpg": None for stem in "abc"} | {
        f"labels/{stem}.txt": YOLO_ROW for stem in "abc"
    }
    root = make_dataset(files | {"classes.txt": "cat", file: content})
    assert format_problems(open_indexed(root)).startswith(
        f"{file}: the YOLO labels are in use; open this file"
    )
    assert get_class_names(open_indexed(root / file))["images/a.jpg"] == ["ox"]


@pytest.mark.parametrize(
    ("content", "expected_message"),
    [
        ([{"image_id": 1, "category_id": 1, "bbox": [1, 1, 9, 9], "score": 0.9}], "is a results file"),
        ([{"name": "a.jpg", "labels": [{"category": "cat", "box2d": {"x1": 1}}]}], "unknown format"),
    ],
)
def test_unreadable_json_is_reported_only_if_there_are_no_labels(content, expected_message, make_dataset):
    assert expected_message in format_problems(
        open_indexed(make_dataset({"a.jpg": None, "out.json": content}))
    )
    assert format_problems(open_indexed(make_dataset({"a.txt": YOLO_ROW}))) == ""


def test_directory_without_images_opens_the_dataset_of_its_only_config(tmp_path):
    root = tmp_path / "store/harbor"
    (root / "images/train").mkdir(parents=True)
    Image.new("RGB", (8, 8)).save(root / "images/train/a.png")
    config_path = tmp_path / "configs/a.yaml"
    config_path.parent.mkdir()
    config_path.write_text("path: ../store/harbor\ntrain: images/train\nnames: [boat]\n")
    dataset = open_dataset(config_path.parent)
    assert (dataset.root, list(dataset.images)) == (root, ["images/train/a.png"])

    config_path.copy(config_path.with_name("b.yaml"))
    with pytest.raises(FileError, match=r"open one of its dataset files: a\.yaml.*b\.yaml"):
        open_dataset(config_path.parent)


@pytest.mark.parametrize(
    "files",
    [
        ("coco.names", "set/classes.txt", "set/labels/a.txt"),
        ("best.names", "best.weights", "predict/a.txt"),
        ("coco.names", "a.txt"),
        ("coco.names", "predict/a.txt"),
    ],
)
def test_unrelated_class_list_does_not_make_the_parent_a_root(tmp_path, files):
    for file in files:
        (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / file).write_text("0 0.5 0.5 0.5 0.5\n" if file.endswith("a.txt") else "boat\n")
    root = tmp_path / "holiday"
    root.mkdir()
    Image.new("RGB", (8, 8)).save(root / "b.png")
    assert open_dataset(root).root == root


def test_names_file_applies_to_a_subdirectory_whose_labels_are_beside_it(make_dataset):
    root = make_dataset({"obj.names": "boat", "b.txt": "0 0.5 0.5 0.5 0.5\n", "holiday/b.png": None})
    assert open_dataset(root / "holiday").root == root
