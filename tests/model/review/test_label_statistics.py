"""Label statistics, and the outlier scores and relabeling that are built on them."""

import numpy as np
import pytest

from model.boxes import Boxes
from model.data.discovery.open import open_dataset
from model.errors import BoxwrightError, OperationCancelledError, ignore_progress
from model.inference.config import DetectorInfo
from model.review.label_statistics import LabelStatistics, get_effective_input_size
from model.review.outliers import compute_appearance_outlier_scores, compute_shape_outlier_scores
from model.review.relabel import relabel_boxes
from tests.support.noisy_dataset import create_noisy_dataset
from tests.support.toy_factories import create_toy_dataset


@pytest.fixture
def noisy_dataset(tmp_path, open_editor):
    dataset, editor = open_editor(create_noisy_dataset(tmp_path / "set"))
    return dataset, editor, LabelStatistics.from_dataset(dataset, ignore_progress)


def to_sorted_rows(statistics):
    labels = statistics.labels
    image_ids = [statistics.images[index] for index in labels.image_indices]
    return sorted(
        zip(image_ids, labels.boxes.class_ids.tolist(), labels.boxes.xyxy.round(2).tolist(), strict=True)
    )


def test_class_counts_and_size_histogram_match_labels(noisy_dataset):
    *_, statistics = noisy_dataset
    assert statistics.class_counts.tolist() == [18, 13]
    # At half size: the extra label is 15 px, the localization error 37, and the rest 24 and 30.
    assert statistics.compute_size_histogram(100).tolist() == [0, 1, 29, 1, 0, 0, 0]


def test_effective_input_size_grows_with_tile_count():
    untiled, tiled = (
        DetectorInfo("a", (), 320, "CPU", "fp32", "", tile_count=tile_count) for tile_count in (1, 3)
    )
    # Three tiles that overlap by a quarter span two and a half.
    assert [get_effective_input_size(detector_info) for detector_info in (None, untiled, tiled)] == [
        416,
        320,
        800,
    ]


def test_incremental_update_equals_full_recomputation(noisy_dataset):
    dataset, editor, statistics = noisy_dataset
    editor.set_boxes("unlabelled.png", Boxes.from_arrays([1, 2, 30, 40], 1), "Draw")
    editor.set_boxes("loose.png", Boxes.from_arrays(), "Delete")
    updated = statistics.update_images(dataset, ["unlabelled.png", "loose.png"])
    assert (
        to_sorted_rows(updated)
        == to_sorted_rows(LabelStatistics.from_dataset(dataset, ignore_progress))
        != to_sorted_rows(statistics)
    )


def test_cancelled_or_stale_relabeling_changes_nothing(noisy_dataset):
    dataset, editor, statistics = noisy_dataset
    box_ids = {
        image_id: statistics.labels.boxes.ids[indices]
        for image_id, indices in statistics.group_by_image(statistics.get_label_indices(1)).items()
    }

    def cancel_at_sixth_image(done, total):
        if done == 5:
            raise OperationCancelledError

    with pytest.raises(OperationCancelledError):
        relabel_boxes(dataset, editor, box_ids, "fox", "Relabel", cancel_at_sixth_image)
    with pytest.raises(BoxwrightError, match=r"missing\.png"):
        relabel_boxes(
            dataset, editor, box_ids | {"missing.png": np.array([10**6])}, None, "Delete", ignore_progress
        )
    assert to_sorted_rows(LabelStatistics.from_dataset(dataset, ignore_progress)) == to_sorted_rows(
        statistics
    )
    assert dataset.classes == ("cat", "dog")
    assert editor.next_undo is None


def test_shape_outlier_has_highest_score(noisy_dataset):
    *_, statistics = noisy_dataset
    indices = statistics.get_label_indices(1)
    assert (
        statistics.images[
            statistics.labels.image_indices[
                indices[compute_shape_outlier_scores(statistics, indices).argmax()]
            ]
        ]
        == "loose.png"
    )


def test_mislabeled_colors_have_highest_appearance_scores(tmp_path):
    root = create_toy_dataset(tmp_path, 80)
    mislabeled_paths = [path for path in sorted(root.glob("labels/*.txt")) if path.read_text()[0] == "1"][:2]
    for path in mislabeled_paths:
        path.write_text("0" + path.read_text()[1:])
    dataset = open_dataset(root)
    statistics = LabelStatistics.from_dataset(dataset, ignore_progress)
    indices = statistics.get_label_indices(0)
    outlier_indices = indices[
        np.argsort(-compute_appearance_outlier_scores(dataset, statistics, indices, ignore_progress))[:2]
    ]
    assert set(statistics.group_by_image(outlier_indices)) == {
        f"images/{path.stem}.png" for path in mislabeled_paths
    }
