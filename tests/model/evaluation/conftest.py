import json

import numpy as np
import pytest

from app.cli import main
from model.boxes import Boxes
from model.data.discovery.open import open_dataset
from model.evaluation.runner import EvaluationRequest, evaluate
from model.images import write_image
from tests.support.fake_detector import FakeDetector


@pytest.fixture
def create_detector(tmp_path, monkeypatch):
    """A factory of detectors that predict one square per class, scored by the image's brightness.

    They use a prediction cache that is private to the test.
    """
    monkeypatch.setenv("BOXWRIGHT_CACHE", str(tmp_path / "cache"))

    def create(classes=("cat",), **options):
        def predict(image):
            score = image.pixels[0, 0, 0] / 255
            return Boxes.from_arrays([[10, 10, 30, 30]] * len(classes), range(len(classes)), score)

        return FakeDetector(classes, predict, name="squares", **options)

    return create


@pytest.fixture
def create_dataset(tmp_path):
    """A factory of YOLO datasets whose 40 px images have the brightness 200, 199 and so on.

    It takes a dict from `split/stem` to the class of the label [10, 10, 30, 30], to "" for a background
    image, or to `None` for an unlabeled image.
    """

    def create(class_by_image, classes=("cat", "dog")):
        root = tmp_path / "dataset"
        for index, (stem, class_name) in enumerate(class_by_image.items()):
            write_image(root / f"images/{stem}.png", np.full((40, 40, 3), 200 - index, np.uint8))
            if class_name is not None:
                label_path = root / f"labels/{stem}.txt"
                label_path.parent.mkdir(parents=True, exist_ok=True)
                label_path.write_text(f"{classes.index(class_name)} 0.5 0.5 0.5 0.5\n" if class_name else "")
        (root / "classes.txt").write_text("\n".join(classes), "utf-8")
        return root

    return create


@pytest.fixture
def run_evaluation():
    """A function that evaluates sources on the dataset at a path, and returns their evaluations."""

    def run(root, *sources, **options):
        return evaluate(open_dataset(root), EvaluationRequest(sources, **options), on_error=pytest.fail)

    return run


@pytest.fixture
def run_command(capsys):
    """A function that runs `boxwright evaluate --json`, and returns the parsed output or the error text."""

    def run(*arguments):
        exit_status = main(["evaluate", *map(str, arguments), "--json"])
        stdout, stderr = capsys.readouterr()
        return stderr if exit_status else json.loads(stdout)

    return run
