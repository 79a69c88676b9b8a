"""Settings and fixtures for every test."""

import gc
import os
from pathlib import Path

import hypothesis
import pytest

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=30
)
hypothesis.settings.load_profile("seeded")

SHARED_DIRECTORY = Path(__file__).resolve().parents[2] / "shared"
_SLOWEST_PATHS = (
    "tests/app/panels/test_train_panel.py",
    "tests/stress/",
    "tests/app/canvas/test_click_to_box.py",
    "tests/model/training/",
    "tests/model/inference/",
    "tests/app/",
    "tests/model/evaluation/",
)


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Keep the garbage collector away from the imported libraries, which it would scan in vain."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def pytest_unconfigure():
    gc.unfreeze()


def pytest_collection_modifyitems(items):
    """Run `_SLOWEST_PATHS` first, so that parallel workers end on short files and finish together."""

    def get_rank(item):
        ranks = (rank for rank, path in enumerate(_SLOWEST_PATHS) if item.nodeid.startswith(path))
        return next(ranks, len(_SLOWEST_PATHS))

    items.sort(key=get_rank)


@pytest.fixture(scope="session")
def shared():
    """Return `../shared`, the directory of real models, datasets and reference outputs.

    If it is missing, the test is skipped, or fails when `CI` is set.
    """
    if not SHARED_DIRECTORY.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{SHARED_DIRECTORY} does not exist")
    return SHARED_DIRECTORY


@pytest.fixture(scope="session", autouse=True)
def isolate_cache_directory(tmp_path_factory):
    """Replace the user's cache directory with one for all tests, so that models are calibrated once."""
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("BOXWRIGHT_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield
