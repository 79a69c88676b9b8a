"""A dataset with one label issue of each type, and a detector that predicts the correct labels."""

import numpy as np
from PIL import Image

from model.boxes import Boxes
from tests.support.fake_detector import FakeDetector

CAT_XYXY = [20, 20, 80, 80]
DOG_XYXY = [120, 30, 180, 70]
_CAT_ROW = "0 0.25 0.5 0.3 0.6\n"
_DOG_ROW = "1 0.75 0.5 0.3 0.4\n"
CORRECT_ROWS = _CAT_ROW + _DOG_ROW
NOISY_ROWS = {
    "missing": _CAT_ROW,
    "wrong-class": _CAT_ROW + "0" + _DOG_ROW[1:],
    "loose": _CAT_ROW + "1 0.75 0.5 0.3 0.9\n",
    "spurious": CORRECT_ROWS + "0 0.5 0.15 0.15 0.3\n",
    "duplicate": "0 0.26 0.5 0.3 0.6\n" + CORRECT_ROWS,
}
"""YOLO rows by `LabelIssueType` value."""


class CatDogDetector(FakeDetector):
    """A replacement for `load_detector`. `config.source` lists the class names, such as "cat,dog"."""

    total_call_count = 0
    """Across all instances."""

    def __init__(self, config, progress=None, throughput_mode=False):
        super().__init__(config.source.split(","), self._predict_cat_and_dog, fingerprint=config.source)

    @staticmethod
    def _predict_cat_and_dog(image):
        CatDogDetector.total_call_count += 1
        return Boxes.from_arrays([CAT_XYXY, DOG_XYXY], [0, 1], 0.9)


def create_noisy_dataset(root):
    """Write ten correct images, one unlabeled image, and one image named after each issue type."""
    root.mkdir()
    rows_by_stem = NOISY_ROWS | {f"right{index}": CORRECT_ROWS for index in range(10)} | {"unlabelled": None}
    for index, (stem, rows) in enumerate(rows_by_stem.items()):
        Image.new("RGB", (200, 100), (10 * index, 90, 90)).save(root / f"{stem}.png")
        if rows:
            (root / f"{stem}.txt").write_text(rows)
    (root / "classes.txt").write_text("cat\ndog\n")
    return root


def read_sorted_rows(path):
    """Parse a YOLO label file into rows that compare equal regardless of order and number formatting."""
    return sorted(np.loadtxt(path, ndmin=2).round(4).tolist())
