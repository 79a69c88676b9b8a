"""What `boxwright convert` gives the next trainer by default."""

import json

import numpy as np
import pytest
import yaml
from PIL import Image
from pycocotools.coco import COCO
from torchvision.datasets import CocoDetection, VOCDetection

from app.cli import main
from model.boxes import Boxes
from model.data.discovery.open import open_dataset
from model.images import read_image
from model.training.data.snapshot import create_snapshot
from tests.support.label_samples import TIMEOUT_SECONDS, YOLO_ROW
from tests.support.split_samples import create_distinct_dataset, create_pattern, write_labeled_image


@pytest.fixture
def run_convert(capsys, tmp_path):
    """Run `boxwright convert` into `tmp_path / output_name`, and return its JSON."""

    def run_command(root, format_name, *options, output_name="out"):
        capsys.readouterr()
        output = str(tmp_path / output_name)
        assert main(["convert", str(root), "--to", format_name, "--out", output, "--json", *options]) == 0
        return json.loads(capsys.readouterr().out)

    return run_command


def list_names(directory):
    return sorted(path.name for path in directory.iterdir())


def test_unlabeled_and_model_labeled_images_are_left_out_and_counted(tmp_path, open_editor, run_convert):
    root = tmp_path / "set"
    labels = {
        "train/a": [0],
        "train/empty": [],
        "train/new": None,
        "train/guess": None,
        "val/b": [1],
        "loose": None,
    }
    for seed, (stem, class_ids) in enumerate(labels.items()):
        write_labeled_image(root, f"{stem}.png", create_pattern(seed), class_ids)
    _, editor = open_editor(root)
    editor.add_model_boxes("images/train/guess.png", Boxes.from_arrays([1, 1, 9, 9]))
    editor.close(TIMEOUT_SECONDS)
    report = run_convert(root, "yolo")
    assert report["losses"] == {"unlabelled images left out": 2, "model-labelled images left out": 1}
    assert list_names(tmp_path / "out/images/train") == ["a.png", "empty.png"]
    report = run_convert(root, "yolo", "--include-unlabelled", output_name="all")
    assert report["splits"] == {"train": 4, "val": 1, "unsplit": 1}
    assert list_names(tmp_path / "all/labels/train") == ["a.txt", "empty.txt", "guess.txt"]


def test_yolo_export_without_splits_holds_out_the_images_that_training_does(tmp_path, run_convert):
    root = create_distinct_dataset(tmp_path / "set", 20)
    run_convert(root, "yolo")
    config = yaml.safe_load((tmp_path / "out/data.yaml").read_text())
    snapshot = create_snapshot(open_dataset(root))
    for key, samples in (("train", snapshot.training), ("val", snapshot.validation)):
        assert (
            list_names(tmp_path / "out" / config[key]) == sorted(sample.path.name for sample in samples) != []
        )


def test_labeled_images_in_no_split_are_trained_on_unless_they_would_leak(tmp_path, run_convert):
    root = tmp_path / "set"
    for file, seed in {"train/a.png": 0, "val/b.png": 1, "new/c.png": 2, "new/b-copy.png": 1}.items():
        write_labeled_image(root, file, create_pattern(seed))
    run_convert(root, "yolo")
    assert list_names(tmp_path / "out/images/train") == ["a.png", "c.png"]
    assert list_names(tmp_path / "out/images/val") == ["b-copy.png", "b.png"]


def test_one_exported_split_is_never_declared_as_another(tmp_path, run_convert):
    root = create_distinct_dataset(tmp_path / "set", 4, "train/")
    write_labeled_image(root, "valid/held.png", create_pattern(9))
    assert run_convert(root, "yolo", "--split", "valid")["splits"] == {"val": 1}
    config = yaml.safe_load((tmp_path / "out/data.yaml").read_text())
    assert [list_names(tmp_path / "out" / config[key]) for key in ("train", "val")] == [[], ["held.png"]]


def test_ratio_applies_to_the_copy_only(tmp_path, run_convert, read_files):
    root = create_distinct_dataset(tmp_path / "set", 10)
    original_files = read_files(root)
    assert run_convert(root, "coco", "--val", "0.3", "--test", "0.2")["splits"] == {
        "train": 5,
        "val": 3,
        "test": 2,
    }
    assert read_files(root) == original_files


def test_torchvision_loads_voc_export_with_png_and_unlabeled_images(tmp_path, run_convert):
    root = create_distinct_dataset(tmp_path / "set", 2, "train/")
    write_labeled_image(root, "train/new.png", create_pattern(9), None)
    run_convert(root, "voc", "--include-unlabelled", output_name="VOCdevkit/VOC2012")
    items = list(VOCDetection(tmp_path, image_set="train"))
    assert [(image.size, target["annotation"]["object"][0]["name"]) for image, target in items] == [
        ((48, 32), "dog"),
        ((48, 32), "cat"),
    ]


def test_exports_without_splits_have_the_default_subset_of_cvat(tmp_path, run_convert):
    root = create_distinct_dataset(tmp_path / "set", 2)
    run_convert(root, "voc")
    run_convert(root, "coco", output_name="coco")
    assert (tmp_path / "out/ImageSets/Main/default.txt").read_text() == "photo0\nphoto1\n"
    assert (
        len(CocoDetection(tmp_path / "coco/images", tmp_path / "coco/annotations/instances_default.json"))
        == 2
    )


def test_coco_to_coco_keeps_category_and_image_ids(make_dataset, tmp_path, run_convert):
    categories = [{"id": 0, "name": "cat"}, {"id": 7, "name": "unseen"}, {"id": 90, "name": "dog"}]
    document = {
        "images": [{"id": 139, "file_name": "a.jpg", "width": 100, "height": 50}],
        "annotations": [{"id": 0, "image_id": 139, "category_id": 90, "bbox": [5, 5, 20, 20]}],
        "categories": categories,
    }
    run_convert(make_dataset({"a.jpg": None, "annotations.json": document}), "coco")
    coco = COCO(tmp_path / "out/annotations/instances_default.json")
    assert list(coco.cats.values()) == categories
    assert [(row["image_id"], row["category_id"]) for row in coco.anns.values()] == [(139, 90)]


def test_torchvision_loads_coco_export_of_string_ids(shared, tmp_path, run_convert):
    report = run_convert(shared / "cases/coco-string-ids/data", "coco")
    dataset = CocoDetection(tmp_path / "out/images", tmp_path / "out/annotations/instances_default.json")
    assert sum(len(dataset[index][1]) for index in range(len(dataset))) == report["boxes"] > 0


def test_image_with_only_a_crowd_region_does_not_become_background(make_dataset, run_convert):
    document = {
        "images": [{"id": index, "file_name": f"{index}.jpg"} for index in (0, 1)],
        "annotations": [
            {"id": index + 1, "image_id": index, "category_id": 1, "bbox": [5, 5, 20, 20], "iscrowd": index}
            for index in (0, 1)
        ],
        "categories": [{"id": 1, "name": "cat"}],
    }
    report = run_convert(make_dataset({"0.jpg": None, "1.jpg": None, "annotations.json": document}), "yolo")
    assert (report["images"], report["losses"]["images left out, since they have only crowd regions"]) == (
        1,
        1,
    )


def test_deleted_classes_are_not_exported(make_dataset, tmp_path, run_convert):
    root = make_dataset(
        {"a.jpg": None, "a.txt": "2 0.5 0.5 0.5 0.5\n", "classes.txt": "cat\nunused-1\ndog\n"}
    )
    run_convert(root, "yolo")
    assert yaml.safe_load((tmp_path / "out/data.yaml").read_text())["names"] == {0: "cat", 1: "dog"}
    assert (tmp_path / "out/labels/train/a.txt").read_text().startswith("1 ")


def test_plain_pillow_sees_each_exported_image_as_it_was_labeled(make_dataset, tmp_path, run_convert):
    names = [
        "animated.gif",
        "deep.png",
        "misnamed.jpg",
        "photo.avif",
        "plain.jfif",
        "rotated.jpg",
        "scan.tif",
    ]
    root = make_dataset({f"{name.partition('.')[0]}.txt": YOLO_ROW for name in [*names, "truncated"]})
    image = create_pattern(0, (96, 64))
    exif = Image.Exif()
    exif[0x0112] = 6
    for name in ("animated.gif", "photo.avif", "plain.jfif", "scan.tif", "truncated.jpg"):
        image.save(root / name)
    image.save(root / "misnamed.jpg", "PNG")
    image.save(root / "rotated.jpg", exif=exif)
    Image.fromarray(np.asarray(image)[..., 0].astype(np.uint16) + 7000).save(root / "deep.png")
    (root / "truncated.jpg").write_bytes((root / "truncated.jpg").read_bytes()[:-300])
    assert run_convert(root, "coco")["losses"]["damaged images left out, with their labels"] == 1
    output_names = list_names(tmp_path / "out/images")
    assert output_names == [
        "animated.png",
        "deep.png",
        "misnamed.png",
        "photo.jpg",
        "plain.jpg",
        "rotated.jpg",
        "scan.png",
    ]
    for name, output_name in zip(names, output_names, strict=True):
        with Image.open(tmp_path / "out/images" / output_name) as exported:
            assert (
                np.abs(np.asarray(exported.convert("RGB"), int) - read_image(root / name).pixels).mean() < 4
            )
    assert (tmp_path / "out/images/plain.jpg").read_bytes() == (root / "plain.jfif").read_bytes()


def test_dataset_without_labels_is_refused_with_the_option_to_use(make_dataset, tmp_path, capsys):
    assert (
        main(["convert", str(make_dataset({"a.jpg": None})), "--to", "voc", "--out", str(tmp_path / "out")])
        == 1
    )
    assert "--include-unlabelled" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()
