import json
import sys

import numpy as np
import pytest

from app.cli import main
from model.boxes import Boxes
from model.data.discovery.open import open_dataset
from model.errors import FileError
from model.evaluation.prediction_files.reading import PredictionFile
from model.evaluation.prediction_files.writing import check_prediction_output, open_prediction_writer
from model.images import write_image

CAT_ROW = "0 0.5 0.5 0.5 0.5 0.9\n"
DOG_ROW = "1 0.5 0.5 0.5 0.5 0.8\n"


@pytest.fixture
def write_directory(tmp_path):
    def write(text_by_name, encoding="utf-8"):
        for name, text in text_by_name.items():
            path = tmp_path / "predict" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text, encoding)
        return "--predictions", tmp_path / "predict"

    return write


def format_line(image, size=(40, 40), xyxy=(10, 10, 30, 30), **fields):
    box = {"class": "cat", "class_id": 15, "score": 0.9, "xyxy": xyxy}
    return json.dumps({"image": image, "size": size, "boxes": [box], **fields}) + "\n"


def load_predictions(root, path):
    dataset = open_dataset(root)
    dataset.build_index()
    return PredictionFile(path).load_predictions(dataset, None)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_yolo_directory_uses_the_dataset_class_order(create_dataset, write_directory, run_command, encoding):
    root = create_dataset({"val/a": "cat", "val/b": "dog", "train/c": "cat"})
    tracked_row = DOG_ROW.replace("\n", " 17\r\n")
    result = run_command(
        root, *write_directory({"labels/a.txt": CAT_ROW, "labels/b.txt": tracked_row}, encoding)
    )
    assert (result["split"], result["map50_95"]) == ("val", 1)


def test_yolo_directory_prefers_its_own_class_list(create_dataset, write_directory, run_command, tmp_path):
    root = create_dataset({"a": "dog"})
    write_directory({"a.txt": CAT_ROW, "classes.txt": "dog\ncat\n"})
    assert run_command(root, "--predictions", tmp_path / "predict/a.txt")["map50"] == 1


def test_yolo_directory_with_shifted_ids_is_rejected(create_dataset, write_directory, run_command):
    arguments = (create_dataset({"a": "cat"}), *write_directory({"a.txt": DOG_ROW}))
    assert "appear to be shifted" in run_command(*arguments)
    assert run_command(*arguments, "--category-ids", "from-1")["map50"] == 1


@pytest.mark.parametrize(
    ("row", "expected_message"),
    [
        ("0 0.5 0.5 0.5 0.5", "save_conf=True"),
        ("0 0.9 10 10 30 30", "normalized"),
        ("0 0.5 0.5 0.5 0.5 90", "the score must be from 0 to 1, got 90"),
        ("0 0.5 0.5 nan 0.5 0.9", "normalized"),
        ("0.5 0.5 0.5 0.5 0.5 0.9", "the class must be an integer"),
        ("0 0.1 0.1 0.5 0.1 0.3 0.5", "expected 6 values"),
    ],
)
def test_invalid_yolo_row_error_names_file_and_line(
    create_dataset, write_directory, run_command, row, expected_message
):
    message = run_command(create_dataset({"a": "cat"}), *write_directory({"a.txt": CAT_ROW + row}))
    assert "a.txt: line 2: " in message
    assert expected_message in message


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_detection_lines_scale_to_resized_images_and_skip_unknown_ones(create_dataset, tmp_path, encoding):
    path = tmp_path / "output.txt"
    path.write_text(
        format_line("C:\\data\\a.png", (80, 80), (20, 20, 60, 60)) + format_line("b.png"), encoding
    )
    predictions = load_predictions(create_dataset({"a": "cat"}), path)
    assert predictions.boxes["images/a.png"].xyxy.tolist() == [[10, 10, 30, 30]]
    assert predictions.unmatched_images == ["b.png"]


def test_detection_lines_of_a_video_match_its_extracted_frames(create_dataset, tmp_path):
    (tmp_path / "clip.jsonl").write_text("".join(format_line("clip.mp4", frame=index) for index in (29, 30)))
    predictions = load_predictions(create_dataset({"clip-3fa9c1-000030": "cat"}), tmp_path / "clip.jsonl")
    assert list(predictions.boxes) == ["images/clip-3fa9c1-000030.png"]


@pytest.mark.parametrize(
    ("line", "expected_message"),
    [
        (format_line("a.png", size=(40, 80)), "refer to 40 × 80 px"),
        (format_line("a.png", xyxy=(30, 10, 10, 30)), "x1 <= x2"),
        (format_line("a.png")[:-5], "line 1 is not"),
        (format_line("x/a.png") + format_line("y/a.png"), "both 'x/a.png' and 'y/a.png' match"),
    ],
)
def test_invalid_detection_lines_are_rejected(create_dataset, run_command, tmp_path, line, expected_message):
    (tmp_path / "lines.jsonl").write_text(line)
    assert expected_message in run_command(
        create_dataset({"a": "cat"}), "--predictions", tmp_path / "lines.jsonl"
    )


def test_shared_file_names_resolve_to_the_directory_that_has_them_all(create_dataset, tmp_path):
    (tmp_path / "lines.jsonl").write_text(format_line("a.png") + format_line("b.png"))
    root = create_dataset({"train/a": "cat", "val/a": "cat", "val/b": "cat"})
    assert set(load_predictions(root, tmp_path / "lines.jsonl").boxes) == {
        "images/val/a.png",
        "images/val/b.png",
    }


@pytest.mark.parametrize("format_name", ["yolo", "coco"])
def test_written_predictions_read_back_despite_colliding_names(create_dataset, tmp_path, format_name):
    root = create_dataset({"train/a": "cat", "val/a": "cat", "train/classes": None, "val/classes": None})
    for split in ("train", "val"):
        write_image(root / f"images/{split}/a.jpg", np.zeros((40, 40, 3), np.uint8))
    names = ["a.png", "a.jpg", "classes.png"]
    expected = {
        name: Boxes.from_arrays([index, 2.5, 30, 40], index, 0.25) for index, name in enumerate(names)
    }
    classes = ("bird", "dog", "猫")
    with open_prediction_writer(
        format_name, tmp_path / "out", classes=classes, source_directory=root / "images/val", image_ids=names
    ) as write:
        for name, boxes in expected.items():
            write(name, (40, 40), boxes)
    predictions = load_predictions(root, tmp_path / "out")
    for index, name in enumerate(names):
        boxes = predictions.boxes[f"images/val/{name}"]
        assert boxes.xyxy == pytest.approx(expected[name].xyxy, abs=1e-3)
        assert (predictions.classes[boxes.class_ids[0]], boxes.scores[0]) == (classes[index], 0.25)


def test_force_replaces_earlier_predictions_but_never_labels(create_dataset, tmp_path):
    root = create_dataset({"a": "cat"})
    for name in ("old.png", "new.png"):
        check_prediction_output("yolo", tmp_path / "out", force=True)
        with open_prediction_writer(
            "yolo", tmp_path / "out", classes=["cat"], source_directory=root, image_ids=[name]
        ) as write:
            write(name, (40, 40), Boxes.from_arrays())
    assert {path.name for path in (tmp_path / "out").glob("*.txt")} == {"classes.txt", "new.txt"}
    (tmp_path / "labels.json").write_text('{"annotations": []}')
    for format_name, path in (("yolo", root / "labels"), ("coco", tmp_path / "labels.json")):
        with pytest.raises(FileError, match="other than predictions"):
            check_prediction_output(format_name, path, force=True)


def test_two_prediction_files_are_compared(create_dataset, write_directory, run_command, tmp_path):
    (tmp_path / "lines.jsonl").write_text(format_line("a.png"))
    arguments = write_directory({"a.txt": CAT_ROW, "b.txt": DOG_ROW})
    result = run_command(
        create_dataset({"a": "cat", "b": "dog"}), *arguments, "--compare", tmp_path / "lines.jsonl"
    )
    assert (result["recall_at_best_threshold"], result["compared"]["recall_at_best_threshold"]) == (1, 0.5)


@pytest.mark.parametrize("format_name", ["yolo", "coco"])
def test_detect_output_scores_like_the_model(shared, run_command, tmp_path, capsys, format_name):
    root = tmp_path / "few"
    for subdirectory in ("images", "labels"):
        (root / subdirectory / "val").mkdir(parents=True)
        for path in sorted((shared / f"data/coco128/{subdirectory}/val").iterdir())[:4]:
            path.copy_into(root / subdirectory / "val")
    (shared / "models/coco.names").copy(root / "classes.txt")
    model = ["--model", str(shared / "models/yolo-fastest-1.1-xl.weights"), "--precision", "fp32"]
    output = ["--format", format_name, "--out", str(tmp_path / "out")]
    assert main(["detect", str(root / "images/val"), "--conf", "0.005", *model, *output]) == 0
    assert capsys.readouterr().out == ""
    expected_map = run_command(root, *model)["map50_95"]
    assert run_command(root, "--predictions", tmp_path / "out")["map50_95"] == pytest.approx(expected_map)
    assert expected_map > 0.1


def test_yolo_directory_on_a_coco_dataset_names_the_numbering(tmp_path, write_directory, run_command):
    root = tmp_path / "coco"
    root.mkdir()
    write_image(root / "a.png", np.zeros((40, 40, 3), np.uint8))
    document = {
        "images": [{"id": 1, "file_name": "a.png", "width": 40, "height": 40}],
        "categories": [{"id": 1, "name": "cat"}, {"id": 2, "name": "dog"}],
        "annotations": [{"id": 1, "image_id": 1, "category_id": 2, "bbox": [10, 10, 20, 20]}],
    }
    (root / "labels.json").write_text(json.dumps(document))
    arguments = (root, *write_directory({"a.txt": DOG_ROW}))
    assert "pass --category-ids from-0" in run_command(*arguments)
    assert run_command(*arguments, "--category-ids", "from-0")["map50"] == 1


@pytest.mark.skipif(sys.platform != "linux", reason="needs a file name that is not UTF-8")
@pytest.mark.parametrize("stem", ["caf\udce9", "\U0001f4f7"])
def test_coco_results_with_surrogate_escapes_match_their_image(create_dataset, run_command, tmp_path, stem):
    root = create_dataset({stem: "cat"})
    entry = {"image_id": stem, "category_id": "cat", "bbox": [10, 10, 20, 20], "score": 0.9}
    (tmp_path / "results.json").write_text(json.dumps([entry]))
    assert run_command(root, "--predictions", tmp_path / "results.json")["map50"] == 1
