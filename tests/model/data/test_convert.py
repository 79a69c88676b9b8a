import json
from itertools import product

import numpy as np
import pytest
from pycocotools.coco import COCO

from app.cli import main
from model.data.convert import convert_dataset
from model.data.discovery.open import open_dataset
from model.data.formats.registry import LABEL_FORMATS
from model.errors import FileError, OperationCancelledError
from model.files import atomic_write_bytes
from model.images import write_image
from model.review.retraining import is_in_training_split
from model.training.data.snapshot import create_snapshot
from tests.support.label_samples import SINGLE_IMAGE_DATASETS, YOLO_ROW, get_xyxy, move_first_box

EDGE_CASE_FILES = {
    "data.yaml": "names: ['no', '<a> & b', 'unused', '猫']",
    **dict.fromkeys(
        ["images/train/a.jpg", "images/train/a.b.jpg", "images/train/x/A.png", "images/val/a.jpg"]
    ),
    **dict.fromkeys(["images/test/empty.jpg", "images/test/new.jpg", "images/loose/a.jpg"]),
    "labels/train/a.txt": "1 0.5 0.5 1 1\n0 0.123457 0.234567 0.1 0.2\n",
    "labels/train/a.b.txt": "3 0.205 0.41 0.01 0.02\n",
    "labels/train/x/A.txt": "3 0.7 0.7 0.1 0.1\n",
    "labels/val/a.txt": YOLO_ROW,
    "labels/loose/a.txt": YOLO_ROW * 2,
    "labels/test/empty.txt": "",
}


def get_sorted_labels(dataset):
    """Return each image's labels without its name, which conversion may change."""
    rows = []
    for image in dataset.images:
        labels = dataset.get_labels(image)
        names = [dataset.classes[class_id] for class_id in labels.boxes.class_ids]
        rows.append((dataset.get_split(image) or "", labels.state, names, labels.boxes.xyxy.ravel().tolist()))
    return sorted(rows)


@pytest.mark.parametrize(("first", "second"), list(product(LABEL_FORMATS, repeat=2)))
def test_round_trips_preserve_labels_without_drift(first, second, make_dataset, tmp_path, read_files):
    dataset = source = open_dataset(make_dataset(EDGE_CASE_FILES))
    for step, format_name in enumerate([first, second] * 3):
        report = convert_dataset(dataset, format_name, tmp_path / str(step))
        dataset = open_dataset(tmp_path / str(step))
        dataset.build_index()
        assert (report.images, report.boxes) == (7, 7)
        assert (dataset.format, dataset.classes, dataset.get_problems()) == (format_name, source.classes, [])
    assert read_files(tmp_path / "5") == read_files(tmp_path / "3")
    tolerance = 0.001
    expected_rows = get_sorted_labels(source)
    if "voc" in (first, second):
        tolerance = 1.001
        # A VOC list may name only images that have XML, so an unlabeled image leaves its split.
        expected_rows = sorted(("" if row[1] == "unlabelled" else row[0], *row[1:]) for row in expected_rows)
    assert get_sorted_labels(dataset) == [
        (*row[:3], pytest.approx(row[3], abs=tolerance)) for row in expected_rows
    ]


def test_pycocotools_loads_converted_bccd(shared, tmp_path):
    report = convert_dataset(open_dataset(shared / "data/bccd"), "coco", tmp_path)
    assert report.losses["rows left out that did not load as boxes"] == 2
    coco = COCO(str(tmp_path / "annotations/instances_val.json"))
    entry = next(image for image in coco.imgs.values() if image["file_name"] == "BloodImage_00000.jpg")
    first = coco.imgToAnns[entry["id"]][0]
    assert (len(coco.imgs), coco.cats[first["category_id"]]["name"], first["bbox"]) == (
        87,
        "WBC",
        [260, 177, 231, 199],
    )
    assert min(coco.anns) > 0


@pytest.mark.parametrize(
    ("case", "format_name", "losses"),
    [
        ("coco-crowd-region", "yolo", {"crowd regions left out": 1, "polygons left out": 2}),
        (
            "coco-crowd-region",
            "voc",
            {"crowd regions written as difficult objects": 1, "polygons left out": 2},
        ),
        ("voc-parts-and-difficult", "coco", {"difficult marks left out": 1, "sets of parts left out": 1}),
        ("yolo-keypoint-rows", "labelme", {"keypoint sets left out": 3}),
        ("voc-cut-off-xml", "yolo", {"images left out, since their labels are unreadable": 1}),
    ],
)
def test_convert_command_counts_data_that_the_target_format_drops(
    case, format_name, losses, shared, tmp_path, capsys
):
    command = [
        "convert",
        str(shared / "cases" / case / "data"),
        "--to",
        format_name,
        "--out",
        str(tmp_path),
        "--json",
    ]
    assert main(command) == 0
    assert json.loads(capsys.readouterr().out)["losses"] == losses
    assert main(command) == 1
    assert "--force" in capsys.readouterr().err
    assert main([*command, "--force"]) == 0


def test_convert_includes_unsaved_edits_and_review_marks(make_dataset, open_editor, tmp_path):
    dataset, editor = open_editor(make_dataset(SINGLE_IMAGE_DATASETS["voc"] | {".boxwright": "in the way"}))
    move_first_box(dataset, editor)
    editor.set_reviewed("a.jpg", True)
    convert_dataset(dataset, "labelme", tmp_path / "out")
    converted = open_dataset(tmp_path / "out")
    assert (get_xyxy(converted), converted.get_reviewed_count()) == ([[12, 10, 32, 30]], 1)


def test_rejected_or_canceled_conversion_writes_no_files(make_dataset, tmp_path, read_files):
    dataset = open_dataset(make_dataset(EDGE_CASE_FILES))
    original_files = read_files(tmp_path)

    def cancel_after_three_images(done, total):
        if done == 3:
            raise OperationCancelledError

    with pytest.raises(FileError, match="must not be inside the dataset"):
        convert_dataset(dataset, "voc", dataset.root / "copy")
    with pytest.raises(OperationCancelledError):
        convert_dataset(dataset, "voc", tmp_path / "out", cancel_after_three_images)
    assert read_files(tmp_path) == original_files


def test_convert_keeps_an_undeclared_test_directory_out_of_training(tmp_path):
    root = tmp_path / "set"
    for split in ("train", "val", "test"):
        write_image(root / f"images/{split}/{split}.png", np.zeros((8, 8, 3), np.uint8))
        atomic_write_bytes(root / f"labels/{split}/{split}.txt", b"0 0.5 0.5 0.5 0.5\n")
    (root / "data.yaml").write_text("train: images/train\nval: images/val\nnames: [cat]\n")
    convert_dataset(open_dataset(root), "yolo", tmp_path / "copy")
    for dataset_root in (root, tmp_path / "copy"):
        assert [sample.path.name for sample in create_snapshot(open_dataset(dataset_root)).training] == [
            "train.png"
        ]


def test_infer_split_falls_back_to_the_directory_name(make_dataset, tmp_path):
    images = ["images/day/a.jpg", "images/night/b.jpg", "images/test/c.jpg", "images/train/d.jpg"]
    dataset = open_dataset(
        make_dataset(dict.fromkeys(images) | {"data.yaml": "train: images/day\nnames: [cat]\n"})
    )
    assert list(map(dataset.get_split, images)) == ["train", None, None, None]
    assert list(map(dataset.infer_split, images)) == ["train", None, "test", "train"]
    assert [is_in_training_split(dataset, image) for image in images] == [True, True, False, True]
    convert_dataset(dataset, "yolo", tmp_path / "copy")
    directories = {path.name: path.parent.name for path in (tmp_path / "copy").rglob("*.jpg")}
    assert directories == {"a.jpg": "train", "b.jpg": "unsplit", "c.jpg": "test", "d.jpg": "train"}
