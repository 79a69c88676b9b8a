"""Ranking images for labeling."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from model.boxes import Boxes
from model.errors import OperationCancelledError
from model.review.active_learning import Uncertainties, rank_by_uncertainty, rank_images
from model.review.labeling_cost import count_actions
from tests.support.fake_detector import FakeDetector
from tests.support.label_samples import BOX, YOLO_ROW, open_indexed


def create_detector(root):
    """Return a detector that decodes a class id (red) and a percent score (green) from the first pixel."""

    def predict(decoded_image):
        class_id, percentage, _ = decoded_image.pixels[0, 0].tolist()
        return Boxes.from_arrays(BOX, class_id, percentage / 100)

    return FakeDetector(("cat", "dog", "car"), predict, fingerprint=str(root))


@pytest.fixture
def root(tmp_path):
    # (scene seed, predicted class id, percent score) by file stem.
    specifications = {
        "a-labelled": (0, 0, 50),
        "b-copy-of-labelled": (0, 1, 50),
        "c-confident-cat": (1, 0, 99),
        "d-uncertain-cat": (2, 0, 50),
        "e-car": (3, 2, 50),
        "f-dog": (4, 1, 40),
        "g-copy-of-dog": (4, 1, 35),
    }
    for name, (scene, class_id, percentage) in specifications.items():
        pixels = (
            np.random.default_rng(scene).integers(0, 255, (12, 12, 3), np.uint8).repeat(8, 0).repeat(8, 1)
        )
        pixels[0, 0] = class_id, percentage, 0
        Image.fromarray(pixels).save(tmp_path / f"{name}.png")
    (tmp_path / "h-damaged.png").write_text("no image")
    (tmp_path / "classes.txt").write_text("cat\ndog\n")
    (tmp_path / "a-labelled.txt").write_text(YOLO_ROW)
    return tmp_path


def get_initials(image_ids):
    return "".join(image_id[0] for image_id in image_ids)


def test_rank_images_puts_rare_uncertain_classes_first_and_duplicates_last(root):
    ranking = rank_images(open_indexed(root), create_detector(root))
    assert get_initials(ranking.pending) == "fdcehbg"
    assert get_initials(ranking.completed) == "a"


def test_cancelled_ranking_resumes_from_cache_and_partial_rankings_are_complete(root, monkeypatch):
    def cancel_at_third_image(done, total):
        if done == 3:
            raise OperationCancelledError

    monkeypatch.setattr("model.review.active_learning._FIRST_PARTIAL_RANKING_COUNT", 3)
    monkeypatch.setattr("model.review.active_learning._DESCRIPTOR_BATCH_SIZE", 3)
    dataset = open_indexed(root)
    detector = create_detector(root)
    partial_rankings = []
    with pytest.raises(OperationCancelledError):
        rank_images(dataset, detector, cancel_at_third_image)
    assert detector.call_count == 2
    rank_images(dataset, detector, on_partial_ranking=partial_rankings.append)
    assert detector.call_count == 6
    assert [get_initials(ranking.pending) for ranking in partial_rankings] == ["dcbefgh"]


@given(st.lists(st.integers(0, 5), min_size=1, max_size=30), st.integers(0, 10), st.integers(0, 99))
def test_rank_by_uncertainty_interleaves_duplicate_groups(scenes, labeled_count, seed):
    labeled_count = min(labeled_count, len(scenes) - 1)
    rng = np.random.default_rng(seed)
    uncertainties = Uncertainties.zeros(len(scenes) - labeled_count)
    for row in range(len(uncertainties.values)):
        uncertainties.set_image_predictions(
            row, Boxes.from_arrays([BOX] * 3, rng.integers(6, size=3), rng.random(3))
        )
    groups = [
        [index for index, image_scene in enumerate(scenes) if image_scene == scene] for scene in set(scenes)
    ]
    order = rank_by_uncertainty(uncertainties, rng.integers(9, size=6), groups).tolist()
    assert sorted(order) == list(range(len(scenes) - labeled_count))
    scene_order = scenes[:labeled_count] + [scenes[labeled_count + row] for row in order]
    rounds = [
        scene_order[:index].count(scene_order[index]) for index in range(labeled_count, len(scene_order))
    ]
    assert rounds == sorted(rounds)


def test_count_actions_counts_each_error_type():
    def make_xyxy(left, width=10):
        return [left, 0, left + width, 10]

    ground_truth = Boxes.from_arrays(
        [make_xyxy(0), make_xyxy(20), make_xyxy(40), make_xyxy(60), make_xyxy(80)]
    )
    # Correct, localization error, its duplicate, wrong class, IoU too low to adjust, and false positive.
    proposals = Boxes.from_arrays(
        [
            make_xyxy(0, 8),
            make_xyxy(20, 6),
            make_xyxy(24, 6),
            make_xyxy(40),
            make_xyxy(60, 3),
            make_xyxy(200),
        ],
        [0, 0, 0, 1, 0, 0],
    )
    assert count_actions(proposals, ground_truth) == {
        "accept all": 1,
        "adjust": 1,
        "relabel": 1,
        "draw": 2,
        "dismiss": 2,
    }
    assert count_actions(Boxes.from_arrays(), ground_truth) == {"draw": 5}
    assert count_actions(ground_truth, ground_truth) == {"accept all": 1}
