import json

import numpy as np
import pytest
from PIL import Image

from app.cli import main
from model.boxes import Boxes
from model.data.discovery.open import open_dataset
from model.data.editing.editor import DatasetEditor
from model.errors import OperationCancelledError
from model.images import find_images, read_image
from model.training.data.snapshot import create_snapshot
from model.video import VideoWriter
from model.video.frames import FrameSampling
from tests.support.label_samples import TIMEOUT_SECONDS


def write_solid_video(path, colors):
    with VideoWriter(path, 10, (96, 64)) as writer:
        for color in colors:
            writer.write(np.full((64, 96, 3), color, np.uint8))
    return path


@pytest.fixture
def gray_video(tmp_path):
    """A video whose frame n has gray level 2n."""
    return write_solid_video(tmp_path / "clip.mp4", range(0, 240, 2))


@pytest.fixture
def run_frames_command(capsys, tmp_path):
    def run(video, *options):
        assert main(["frames", str(video), "--out", str(tmp_path / "out"), "--json", *options]) == 0
        return json.loads(capsys.readouterr().out)

    return run


def get_frame_indices(images):
    return [int(image[-10:-4]) for image in images]


def test_frames_command_samples_at_the_interval_in_time_order(run_frames_command, gray_video, tmp_path):
    added = run_frames_command(gray_video, "--every", "2.5")["added"]
    assert added == find_images(tmp_path / "out")
    assert get_frame_indices(added) == [0, 25, 50, 75, 100]
    gray_levels = [read_image(tmp_path / "out" / image).pixels.mean() for image in added]
    assert gray_levels == pytest.approx([0, 50, 100, 150, 200], abs=4)


def test_frames_command_skips_existing_frames_after_a_move_or_video_rename(
    run_frames_command, gray_video, tmp_path
):
    first, second, _ = run_frames_command(gray_video, "--every", "4")["added"]
    (tmp_path / "out" / first).write_bytes(b"retouched")
    (tmp_path / "out/val").mkdir()
    (tmp_path / "out" / second).rename(tmp_path / "out/val" / second)
    second_run = run_frames_command(gray_video.rename(tmp_path / "holiday.mp4"), "--every", "2")
    assert (get_frame_indices(second_run["added"]), get_frame_indices(second_run["present"])) == (
        [20, 60, 100],
        [0, 40, 80],
    )
    assert (tmp_path / "out" / first).read_bytes() == b"retouched"
    assert all(image.startswith("clip-") for image in second_run["added"])


def test_frames_command_distinguishes_videos_with_the_same_name(run_frames_command, gray_video):
    run_frames_command(gray_video)
    assert get_frame_indices(run_frames_command(write_solid_video(gray_video, [200] * 15))["added"]) == [
        0,
        5,
        10,
    ]


def test_change_sampling_detects_cuts_and_ignores_exposure(run_frames_command, tmp_path):
    red = [(120 + step, 40 + step // 3, 40 + step // 3) for step in range(0, 60, 2)]
    video = write_solid_video(tmp_path / "cuts.mp4", [*red, *[(40, 40, 160)] * 14, *[(40, 160, 40)] * 10])
    assert get_frame_indices(run_frames_command(video, "--changes")["added"]) == [0, 30, 44]


def test_frames_command_rejects_a_non_video_and_creates_nothing(tmp_path, capsys):
    (tmp_path / "bad.mp4").write_text("not a video")
    assert main(["frames", str(tmp_path / "bad.mp4"), "--out", str(tmp_path / "out")]) == 1
    assert "bad.mp4: this is not a video" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def create_coco_json(name):
    box = {"id": 1, "image_id": 1, "category_id": 1, "bbox": [1, 1, 20, 20]}
    image = {"id": 1, "file_name": name, "width": 96, "height": 64}
    return json.dumps({"images": [image], "annotations": [box], "categories": [{"id": 1, "name": "cat"}]})


YOLO_ROW = "0 0.5 0.5 0.2 0.2\n"
VOC_XML = (
    "<annotation><object><name>cat</name><bndbox><xmin>2</xmin><ymin>2</ymin><xmax>20</xmax><ymax>20</ymax>"
    "</bndbox></object></annotation>"
)
YOLO_SPLITS = {"classes.txt": "cat\n", "train.txt": "images/a.jpg\n", "val.txt": "images/b.jpg\n"}
VOC_SPLITS = {"ImageSets/Main/train.txt": "a\n", "ImageSets/Main/val.txt": "b\n"}
COCO_SPLITS = {"train.json": create_coco_json("a.jpg"), "val.json": create_coco_json("b.jpg")}


@pytest.mark.parametrize(
    ("directory", "files", "opened_path"),
    [
        ("images", {**YOLO_SPLITS, "labels/a.txt": YOLO_ROW, "labels/b.txt": YOLO_ROW}, ""),
        ("images", {**YOLO_SPLITS, "labels/a.txt": YOLO_ROW, "labels/b.txt": YOLO_ROW}, "train.txt"),
        ("JPEGImages", {**VOC_SPLITS, "Annotations/a.xml": VOC_XML, "Annotations/b.xml": VOC_XML}, ""),
        ("images", COCO_SPLITS, ""),
        ("images", COCO_SPLITS, "train.json"),
    ],
)
def test_added_frames_persist_after_reopening_and_train_once_labeled(
    directory, files, opened_path, gray_video, tmp_path
):
    root = tmp_path / "set"
    (root / directory).mkdir(parents=True)
    for name in "ab":
        Image.new("RGB", (96, 64)).save(root / directory / f"{name}.jpg")
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    editor = DatasetEditor(open_dataset(root / opened_path), lambda _: None)
    pixels = np.zeros((64, 96, 3), np.uint8)
    added = [editor.add_image(pixels, "camera"), editor.add_frame(pixels, gray_video, 0)]
    extraction = editor.add_frames(gray_video, FrameSampling(6))
    assert (extraction.existing, get_frame_indices(extraction.added)) == (added[1:], [60])
    added += extraction.added
    assert editor.next_undo.images == tuple(extraction.added)
    assert editor.close(TIMEOUT_SECONDS).pending_count == 0

    dataset = open_dataset(root / opened_path)
    assert [dataset.get_labels(image).state for image in added if image in dataset.images] == [
        "unlabelled"
    ] * 3
    editor = DatasetEditor(dataset, lambda _: None)
    dataset.build_index()
    for image in added:
        editor.set_boxes(image, Boxes.from_arrays([5, 5, 40, 40]), "Draw")
    assert editor.close(TIMEOUT_SECONDS).pending_count == 0

    snapshot = create_snapshot(open_dataset(root / opened_path))
    held_out = snapshot.validation if snapshot.summary.uses_holdout else ()
    assert set(added) <= {sample.image_id for sample in (*snapshot.training, *held_out)}


def test_cancelling_extraction_keeps_the_frames_already_written(gray_video, tmp_path):
    def progress(completed, total):
        if completed == 25:
            raise OperationCancelledError

    (tmp_path / "set").mkdir()
    dataset = open_dataset(tmp_path / "set")
    editor = DatasetEditor(dataset, lambda _: None)
    assert isinstance(
        editor.add_frames(gray_video, FrameSampling(1), progress).error, OperationCancelledError
    )
    editor.close(TIMEOUT_SECONDS)
    assert (
        get_frame_indices(dataset.images) == get_frame_indices(find_images(tmp_path / "set")) == [0, 10, 20]
    )
