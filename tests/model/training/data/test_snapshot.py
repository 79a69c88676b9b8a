import pickle
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from model.boxes import Boxes
from model.data.discovery.open import open_dataset
from model.errors import ignore_progress
from model.training.data.sample import TrainingSample
from model.training.data.snapshot import create_snapshot, create_snapshot_from_samples, estimate_summary
from tests.support.toy_factories import create_toy_dataset


def get_image_ids(samples):
    return {sample.image_id for sample in samples}


def get_holdout_ids(samples):
    return get_image_ids(create_snapshot_from_samples(["a"], samples).validation)


def create_random_pixels(seed):
    return np.random.default_rng(seed).integers(0, 256, (6, 8, 3), np.uint8)


def write_sample(path, pixels, size=(64, 48)):
    Image.fromarray(pixels).resize(size).save(path)
    return TrainingSample(path.name, path, size, Boxes.from_arrays([1, 1, 20, 20]))


def write_distinct_samples(directory, sample_count, prefix=""):
    return [
        write_sample(directory / f"{prefix}{index}.png", create_random_pixels(index))
        for index in range(sample_count)
    ]


def test_estimated_summary_equals_the_snapshot_summary(tmp_path, monkeypatch):
    root = create_toy_dataset(tmp_path, splits={"train": 6, "val": 3, "test": 2})
    (root / "labels/train/shape0.txt").unlink()
    (root / "labels/train/shape1.txt").write_text("")
    assert estimate_summary(open_dataset(root), ignore_progress) is None
    monkeypatch.setattr("model.training.data.snapshot._MIN_ESTIMATED_IMAGE_COUNT", 1)
    summary = estimate_summary(open_dataset(root), ignore_progress)
    assert summary == create_snapshot(open_dataset(root)).summary
    assert summary.excluded_counts == {"unlabelled": 1, "test": 2}
    shutil.rmtree(root / "labels/val")
    assert estimate_summary(open_dataset(root), ignore_progress) is None


def test_snapshot_uses_train_and_val_splits_and_excludes_test(snapshot, dataset_root):
    assert {image_id.split("/")[1] for image_id in get_image_ids(snapshot.training)} == {"train"}
    assert {image_id.split("/")[1] for image_id in get_image_ids(snapshot.validation)} == {"val"}
    label_paths = (dataset_root / "labels/train").iterdir()
    class_ids = [row[0] for path in label_paths for row in path.read_text().splitlines()]
    summary = pickle.loads(pickle.dumps(snapshot)).summary
    assert summary.box_counts == {"red": class_ids.count("0"), "blue": class_ids.count("1")}
    assert (summary.training_image_count, summary.validation_image_count) == (32, 12)
    assert not summary.uses_holdout
    assert (summary.excluded_counts, summary.warnings, summary.error_message) == ({"test": 4}, (), None)


def test_snapshot_includes_background_images_and_excludes_unlabeled_or_unreadable_ones(tmp_path):
    create_toy_dataset(tmp_path, image_count=12)
    (tmp_path / "labels/shape0.txt").write_text("")
    (tmp_path / "labels/shape1.txt").unlink()
    (tmp_path / "labels/shape2.txt").write_text("not a label")
    (tmp_path / "images/shape3.png").write_bytes(b"not an image")
    (tmp_path / "classes.txt").write_text("red\nblue\nunseen")
    snapshot = create_snapshot(open_dataset(tmp_path))
    image_ids = get_image_ids(snapshot.training) | get_image_ids(snapshot.validation)
    assert image_ids == {f"images/shape{index}.png" for index in (0, *range(4, 12))}
    assert snapshot.summary.excluded_counts == {"unlabelled": 1, "unreadable": 2}
    assert "no training boxes of unseen" in snapshot.summary.warnings[0]


def test_snapshot_clips_boxes_to_the_image_and_drops_those_outside(tmp_path):
    create_toy_dataset(tmp_path, image_count=3)
    (tmp_path / "labels/shape0.txt").write_text("0 0 0.5 0.5 1\n1 1.3 0.5 0.2 0.2\n")
    snapshot = create_snapshot(open_dataset(tmp_path))
    [sample] = (
        sample for sample in (*snapshot.training, *snapshot.validation) if "shape0" in sample.image_id
    )
    assert (sample.boxes.xyxy / (sample.size * 2)).tolist() == [[0, 0, 0.25, 1]]


def test_snapshot_excludes_a_test_directory_that_data_yaml_omits(dataset_root, tmp_path):
    root = shutil.copytree(dataset_root, tmp_path / "shapes")
    (root / "data.yaml").write_text("train: images/train\nval: images/val\nnames: [red, blue]\n")
    assert create_snapshot(open_dataset(root)).summary.excluded_counts == {"test": 4}


def test_snapshot_rejects_one_labeled_image_and_splits_two(tmp_path):
    samples = write_distinct_samples(tmp_path, 2)
    assert "too few labels" in create_snapshot_from_samples(["a"], samples[:1]).summary.error_message
    summary = create_snapshot_from_samples(["a"], samples).summary
    assert (summary.training_image_count, summary.validation_image_count) == (1, 1)
    assert summary.error_message is None


def test_snapshot_warns_of_a_class_that_is_only_in_validation_images(tmp_path):
    training_sample, validation_sample = write_distinct_samples(tmp_path, 2)
    validation_sample = replace(validation_sample, boxes=validation_sample.boxes.replace(class_ids=1))
    snapshot = create_snapshot_from_samples(["a", "bin"], [training_sample], [validation_sample])
    assert snapshot.summary.warnings[0].startswith("All boxes of bin are on validation images")


def test_holdout_is_stable_as_images_are_added(tmp_path):
    samples = write_distinct_samples(tmp_path, 200, prefix="photo")
    holdout_ids = get_holdout_ids(samples)
    assert 20 <= len(holdout_ids) <= 45
    for subset in (samples[:60], samples[:120], samples[::2]):
        assert get_holdout_ids(subset) == holdout_ids & get_image_ids(subset)


@pytest.mark.parametrize("prefix", "abcdef")
def test_holdout_of_twenty_images_has_at_most_three(tmp_path, prefix):
    assert 2 <= len(get_holdout_ids(write_distinct_samples(tmp_path, 20, prefix=prefix))) <= 3


@pytest.mark.parametrize("image_count", [5, 20])
def test_small_holdout_leaves_every_class_for_training(tmp_path, image_count):
    samples = write_distinct_samples(tmp_path, image_count)
    hashed_ids = get_holdout_ids(samples)
    classes = ["common", *hashed_ids]
    samples = [
        replace(sample, boxes=sample.boxes.replace(class_ids=classes.index(sample.image_id)))
        if sample.image_id in hashed_ids
        else sample
        for sample in samples
    ]
    summary = create_snapshot_from_samples(classes, samples).summary
    assert summary.validation_image_count >= image_count / 10
    assert all(summary.box_counts.values())


def test_holdout_keeps_duplicates_together_across_names_sizes_and_formats(tmp_path):
    originals = write_distinct_samples(tmp_path, 60, prefix="a")
    duplicates = [
        write_sample(tmp_path / f"z{index}.jpg", create_random_pixels(index * 7 % 60), (128, 96))
        for index in range(60)
    ]
    holdout_ids = get_holdout_ids(originals + duplicates)
    assert holdout_ids
    for index in range(60):
        assert (f"z{index}.jpg" in holdout_ids) == (f"a{index * 7 % 60}.png" in holdout_ids)


def test_holdout_keeps_the_frames_of_a_shot_together(tmp_path):
    frames = []
    for index in range(120):
        shot, frame_index = divmod(index, 10)
        blend = frame_index / 9
        pixels = create_random_pixels(2 * shot) * (1 - blend) + create_random_pixels(2 * shot + 1) * blend
        frames.append(write_sample(tmp_path / f"clip_{index:04}.png", pixels.astype(np.uint8)))
    holdout_ids = get_holdout_ids(frames)
    shots = {int(image_id[5:9]) // 10 for image_id in holdout_ids}
    assert 1 <= len(shots) <= 4
    assert len(holdout_ids) == 10 * len(shots)


def test_holdout_of_a_single_shot_takes_its_last_frames_and_warns(tmp_path):
    frames = [write_sample(tmp_path / f"clip_{index:02}.png", create_random_pixels(0)) for index in range(20)]
    snapshot = create_snapshot_from_samples(["a"], frames)
    assert get_image_ids(snapshot.validation) == get_image_ids(frames[17:])
    assert "all similar" in snapshot.summary.warnings[0]


def test_modules_used_by_the_window_import_no_heavy_library():
    modules = ("data.snapshot", "options", "events", "run_history", "loss.config")
    script = "".join(f"import model.training.{name}\n" for name in modules)
    script += "import sys; print({'torch', 'torchvision', 'cv2', 'onnx', 'openvino'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "set()\n"
