import json
import os
import sys

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from model.images import write_image

LABEL_XYWH = [10, 10, 20, 20]
BLACK_PIXELS = np.zeros((40, 40, 3), np.uint8)


@pytest.fixture
def write_results(tmp_path):
    """A function that writes an entry for each (image id, category id), and returns the CLI arguments."""

    def write(*id_pairs, **overrides):
        entries = [
            {"image_id": image_id, "category_id": category_id, "bbox": LABEL_XYWH, "score": 0.9} | overrides
            for image_id, category_id in id_pairs
        ]
        (tmp_path / "results.json").write_text(json.dumps(entries))
        return "--predictions", tmp_path / "results.json"

    return write


@pytest.fixture
def coco_root(tmp_path):
    """A COCO dataset whose two splits have the same image ids but different category ids."""
    for split, cat_id in (("train", 3), ("valid", 7)):
        write_image(tmp_path / f"coco/{split}/a.png", BLACK_PIXELS)
        content = {
            "images": [{"id": 0, "file_name": "a.png"}, {"id": 1, "file_name": "missing.png"}],
            "annotations": [{"id": 1, "image_id": 0, "category_id": cat_id, "bbox": LABEL_XYWH}],
            "categories": [{"id": cat_id, "name": "cat"}, {"id": 10 - cat_id, "name": "dog"}],
        }
        (tmp_path / f"coco/{split}/_annotations.coco.json").write_text(json.dumps(content))
    return tmp_path / "coco"


def test_reference_results_give_the_published_scores(shared, run_command):
    directory = shared / "reference/scoring"
    result = run_command(directory / "dataset", "--predictions", directory / "predictions.json")
    expected = json.loads((directory / "expected.json").read_text())
    assert {key: result[key] for key in expected} == pytest.approx(expected, abs=5e-5)


def test_pycocotools_reproduces_the_scores_from_exported_results(shared, run_command, tmp_path):
    directory = shared / "reference/scoring"
    arguments = (directory / "dataset", "--predictions", directory / "predictions.json")
    result = run_command(*arguments, "--report", tmp_path)
    ground_truth = COCO(directory / "dataset/_annotations.coco.json")
    evaluator = COCOeval(ground_truth, ground_truth.loadRes(str(tmp_path / "predictions.json")), "bbox")
    evaluator.evaluate()
    evaluator.accumulate()
    evaluator.summarize()
    assert list(result["coco_summary"].values()) == pytest.approx(evaluator.stats)
    assert result["map50_95"] == pytest.approx(evaluator.stats[0])


def test_ids_resolve_in_the_annotation_file_of_the_selected_split(coco_root, write_results, run_command):
    arguments = (coco_root, *write_results((0, 7), (1, 7)))
    assert "select one with --split" in run_command(*arguments)
    assert run_command(*arguments, "--split", "valid")["map50"] == 1
    assert run_command(*arguments, "--split", "train")["map50"] == 0
    message = run_command(coco_root, *write_results((5, 7)), "--split", "val")
    assert "image_id 5 is not in valid/_annotations" in message
    assert "category_id 0 is not in" in run_command(coco_root, *write_results((0, 0)), "--split", "val")


@pytest.mark.parametrize("image_id", ["a.png", "a", "valid/a.png"])
def test_coco_dataset_accepts_file_names_as_image_ids(coco_root, write_results, run_command, image_id):
    assert run_command(coco_root, *write_results((image_id, 7)), "--split", "val")["map50"] == 1
    assert run_command(coco_root, *write_results((image_id, 3)), "--split", "val")["map50"] == 0


def test_missing_field_error_names_the_entry(create_dataset, run_command, tmp_path):
    entry = {"image_id": "a", "category_id": 0, "bbox": LABEL_XYWH}
    (tmp_path / "r.json").write_text(json.dumps([entry | {"score": 1}, entry]))
    message = run_command(create_dataset({"a": "cat"}), "--predictions", tmp_path / "r.json")
    assert "r.json: entry 2 has no score" in message


def test_equal_scores_rank_by_image_id_as_in_pycocotools(write_results, run_command, tmp_path):
    for stem in "ab":
        write_image(tmp_path / f"ties/{stem}.png", BLACK_PIXELS)
    content = {
        "images": [{"id": 2, "file_name": "a.png"}, {"id": 1, "file_name": "b.png"}],
        "annotations": [{"id": 1, "image_id": 1, "category_id": 1, "bbox": LABEL_XYWH}],
        "categories": [{"id": 1, "name": "cat"}],
    }
    (tmp_path / "ties/labels.json").write_text(json.dumps(content))
    assert run_command(tmp_path / "ties", *write_results((2, 1), (1, 1)))["map50"] == 1


def test_exported_results_round_trip_despite_ambiguous_ids(coco_root, write_results, run_command, tmp_path):
    run_command(coco_root, *write_results(("0", "7")), "--split", "val", "--report", tmp_path / "report")
    exported_path = tmp_path / "report/predictions.json"
    entries = json.loads(exported_path.read_text())
    assert [(entry["image_id"], entry["category_id"]) for entry in entries] == [(0, 7)]
    result = run_command(coco_root, "--predictions", exported_path)
    assert (result["split"], result["map50"]) == ("val", 1)


@pytest.mark.parametrize("image_id", [12, "000012", "000012.png", "images/test/000012.png"])
@pytest.mark.parametrize("category_id", [0, "Cat"])
def test_yolo_dataset_resolves_images_by_name_and_infers_the_split(
    create_dataset, write_results, run_command, image_id, category_id
):
    root = create_dataset({"test/000012": "cat", "val/b": "dog"})
    result = run_command(root, *write_results((image_id, category_id)))
    assert (result["split"], result["map50"]) == ("test", 1)


def test_ambiguous_category_numbering_must_be_specified(create_dataset, write_results, run_command):
    root = create_dataset({"a": "cat"})
    arguments = (root, *write_results(("a", 1)))
    assert "--category-ids from-0 or --category-ids from-1" in run_command(*arguments)
    assert run_command(*arguments, "--category-ids", "from-1")["map50"] == 1
    assert run_command(*arguments, "--category-ids", "from-0")["map50"] == 0
    assert run_command(root, *write_results(("a", 1), ("a", 2)))["map50"] == 1
    assert "do not fit a list of 2 classes" in run_command(root, *write_results(("a", 3)))


def test_sparse_coco_category_ids_are_recognized(shared, create_dataset, write_results, run_command):
    root = create_dataset({"a": "toothbrush"}, ("toothbrush",))
    assert run_command(root, *write_results(("a", 90)), "--names", shared / "models/coco.names")["map50"] == 1


def test_voc_dataset_requires_the_detector_class_names(shared, write_results, run_command, tmp_path):
    arguments = (shared / "data/bccd", *write_results(("BloodImage_00000", 0), bbox=[260, 177, 231, 199]))
    assert "--names" in run_command(*arguments)
    (tmp_path / "detector.names").write_text("WBC\r\nRBC\r\nPlatelets\r\n")
    classes = run_command(*arguments, "--names", tmp_path / "detector.names")["classes"]
    assert (classes["WBC"]["precision"], classes["RBC"]["ap50"]) == (1, 0)


def test_file_name_shared_by_two_splits_requires_a_split(create_dataset, write_results, run_command):
    arguments = (create_dataset({"train/a": "dog", "val/a": "cat"}), *write_results(("a", 0)))
    assert "matches both images/train/a.png and images/val/a.png" in run_command(*arguments)
    assert run_command(*arguments, "--split", "val")["map50"] == 1


def test_results_for_another_split_are_rejected(create_dataset, write_results, run_command):
    root = create_dataset({"train/a": "cat", "val/b": "cat"})
    message = run_command(root, *write_results(("a", 0)), "--split", "val")
    assert "none of its images is in the val split" in message


def test_empty_results_score_zero(create_dataset, write_results, run_command):
    assert run_command(create_dataset({"a": "cat"}), *write_results())["map50"] == 0


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        ({"score": 91}, "entry 1: its score must be a number from 0 to 1"),
        ({"score": "nan"}, "entry 1: its score must be a number from 0 to 1"),
        ({"bbox": [1, 2, -3, 4]}, "entry 1: its bbox must be four numbers"),
        ({"bbox": [1, 2, 3]}, "entry 1: its bbox must be four numbers"),
        ({"score": float("nan")}, "unexpected token, such as NaN, at byte"),
        ({"bbox": [0.25, 0.25, 0.5, 0.5]}, "appear to be normalized"),
        ({"bbox": [20, 20, 35, 35]}, "appear to be [x1, y1, x2, y2]"),
        ({"image_id": 4}, "4 matches no image"),
    ],
)
def test_invalid_entry_error_names_file_and_cause(
    create_dataset, write_results, run_command, overrides, expected_message
):
    message = run_command(create_dataset({"a": "cat"}), *write_results(("a", 0), **overrides))
    assert "results.json" in message
    assert expected_message in message


@pytest.mark.parametrize(
    "content",
    [b"", b"{}", b'[{"x":' + b"[" * 100_000, b"\xff\xfe[\x00"],
    ids=["empty", "object", "deeply-nested", "utf-16"],
)
def test_file_that_is_not_a_results_list_is_rejected(create_dataset, run_command, tmp_path, content):
    (tmp_path / "other.json").write_bytes(content)
    message = run_command(create_dataset({"a": "cat"}), "--predictions", tmp_path / "other.json")
    assert "other.json: this is not" in message


def test_file_name_overrides_a_numeric_stem_that_equals_another_id(shared, run_command):
    directory = shared / "inputs/results-file-names-ignored/data"
    assert run_command(directory / "dataset", "--predictions", directory / "results.json")["map50"] == 1


def test_shifted_category_ids_are_rejected_until_a_numbering_is_given(shared, run_command):
    directory = shared / "inputs/results-classes-off-by-one/data"
    arguments = (directory / "dataset", "--predictions", directory / "results.json")
    assert "--category-ids from-0 or --category-ids dataset" in run_command(*arguments)
    assert run_command(*arguments, "--category-ids", "from-0")["map50"] == 1
    assert run_command(*arguments, "--category-ids", "dataset")["map50"] == 0


@pytest.mark.parametrize(
    ("category_ids", "numbering"),
    [((0, 1), "from-0"), ((1, 2), "from-1"), ((1, 2), "from-0"), ((2, 3), "from-1")],
)
def test_numbering_works_beside_an_unused_parent_category(
    write_results, run_command, tmp_path, category_ids, numbering
):
    for stem in "ab":
        write_image(tmp_path / f"export/{stem}.png", BLACK_PIXELS)
    content = {
        "images": [{"id": 0, "file_name": "a.png"}, {"id": 1, "file_name": "b.png"}],
        "annotations": [
            {"id": index, "image_id": index, "category_id": index + 1, "bbox": LABEL_XYWH}
            for index in range(2)
        ],
        "categories": [
            {"id": index, "name": name, "supercategory": "pets" if index else "none"}
            for index, name in enumerate(["pets", "cat", "dog"])
        ],
    }
    (tmp_path / "export/_annotations.coco.json").write_text(json.dumps(content))
    arguments = (tmp_path / "export", *write_results(*enumerate(category_ids)))
    assert run_command(*arguments, "--category-ids", numbering)["map50"] == 1
    if category_ids != (1, 2):
        assert f"pass --category-ids {numbering}" in run_command(*arguments)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems require Unicode file names")
def test_report_round_trips_a_latin1_file_name(create_dataset, write_results, run_command, tmp_path):
    root = create_dataset({os.fsdecode(b"caf\xe9"): "cat"})
    run_command(root, *write_results(("caf%E9", "cat"), ("caf%E9", "dog")), "--report", tmp_path / "report")
    assert run_command(root, "--predictions", tmp_path / "report/predictions.json")["map50"] == 1
