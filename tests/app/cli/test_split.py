"""`boxwright split`, checked through the files that other trainers read."""

import json
from collections import Counter

import pytest
import yaml
from pycocotools.coco import COCO

from app.cli import main
from model.boxes import Boxes
from model.data.convert import convert_dataset
from model.data.discovery.open import open_dataset
from model.data.editing.editor import DatasetEditor
from tests.support.label_samples import BOX, TIMEOUT_SECONDS
from tests.support.split_samples import create_distinct_dataset, create_pattern, write_labeled_image


@pytest.fixture
def run_split(capsys):
    def run_command(root, *options):
        capsys.readouterr()
        assert main(["split", str(root), "--json", *options]) == 0, capsys.readouterr().err
        return json.loads(capsys.readouterr().out)

    return run_command


def count_images(root, format_name, split):
    if format_name == "yolo":
        return len(list((root / yaml.safe_load((root / "data.yaml").read_text())[split]).iterdir()))
    if format_name == "voc":
        return len((root / f"ImageSets/Main/{split}.txt").read_text().split())
    return len(COCO(next(root.glob(f"annotations/*_{split}.json"))).imgs)


@pytest.mark.parametrize("format_name", ["yolo", "voc", "coco"])
def test_split_is_stratified_repeatable_and_in_the_datasets_convention(format_name, tmp_path, run_split):
    source_root = create_distinct_dataset(tmp_path / "source", 20)
    write_labeled_image(source_root, "new.png", create_pattern(99), None)
    root = tmp_path / "set"
    convert_dataset(open_dataset(source_root), format_name, root)
    options = ("--val", "0.25", "--test", "0.25", "--seed", "3")
    assert len(run_split(root, *options, "--dry-run")["changed"]) == 20
    assert open_dataset(root).splits == ()
    result = run_split(root, *options)
    assert [counts["boxes"]["dog"] for counts in result["splits"].values()] == [2, 1, 1]
    assert [count_images(root, format_name, split) for split in ("train", "val", "test")] == [10, 5, 5]
    assert run_split(root, *options)["changed"] == {}
    dataset = open_dataset(root)
    assert Counter(len(dataset.get_labels(image_id).boxes) for image_id in dataset.images) == {1: 20, 0: 1}


def test_split_takes_unlabeled_images_out_of_train(tmp_path, run_split):
    root = create_distinct_dataset(tmp_path, 5, "train/")
    write_labeled_image(root, "train/new.png", create_pattern(99), None)
    run_split(root, "--val", "0.2")
    assert [count_images(root, "yolo", split) for split in ("train", "val")] == [4, 1]


def test_split_takes_model_labeled_images_out_of_train(tmp_path, run_split):
    root = create_distinct_dataset(tmp_path, 5, "train/")
    write_labeled_image(root, "train/new.png", create_pattern(99), None)
    editor = DatasetEditor(open_dataset(root), lambda _: None)
    editor.add_model_boxes("images/train/new.png", Boxes.from_arrays(BOX, 0))
    editor.close(TIMEOUT_SECONDS)
    run_split(root, "--val", "0.2")
    assert [count_images(root, "yolo", split) for split in ("train", "val")] == [4, 1]
    assert open_dataset(root).get_labels("images/unsplit/new.png").is_model_labeled


def test_fix_leaks_moves_augmented_copies_to_train(tmp_path, run_split):
    for seed, file in enumerate(["train/a_jpg.rf.01.jpg", "val/a_jpg.rf.02.jpg", "val/b_jpg.rf.03.jpg"]):
        write_labeled_image(tmp_path, file, create_pattern(seed))
    assert run_split(tmp_path, "--fix-leaks")["changed"] == {"images/val/a_jpg.rf.02.jpg": "train"}
    assert run_split(tmp_path, "--fix-leaks")["changed"] == {}


def test_fix_leaks_never_empties_a_split(tmp_path, capsys):
    for file in ("train/a.png", "val/b.png"):
        write_labeled_image(tmp_path, file, create_pattern(0))
    assert main(["split", str(tmp_path), "--fix-leaks"]) == 1
    assert "every val image has a copy" in capsys.readouterr().err


def test_remove_duplicates_keeps_other_labels_and_changed_scenes(tmp_path, run_split):
    image = create_pattern(0, (400, 300))
    changed_image = image.copy()
    changed_image.paste("white", (200, 100, 208, 108))
    write_labeled_image(tmp_path, "original.png", image)
    write_labeled_image(tmp_path, "small.jpg", image.resize((200, 150)))
    write_labeled_image(tmp_path, "new.png", image, None)
    write_labeled_image(tmp_path, "relabeled.png", image, [1])
    write_labeled_image(tmp_path, "next_frame.png", changed_image)
    removed = run_split(tmp_path, "--remove-duplicates")["removed"]
    assert sorted(removed) == ["images/new.png", "images/small.jpg"]
    assert open_dataset(tmp_path).images == [
        "images/next_frame.png",
        "images/original.png",
        "images/relabeled.png",
    ]
