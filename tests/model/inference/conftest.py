import pytest

from tests.support.small_models import write_small_model


@pytest.fixture
def small_weights(tmp_path):
    """The path of a two-class Darknet model, with `small.cfg` in the same directory."""
    return write_small_model(tmp_path / "model")


@pytest.fixture(scope="session")
def tiny_weights(shared):
    """The path of the official YOLOv3-tiny weights."""
    return shared / "models/yolov3-tiny.weights"
