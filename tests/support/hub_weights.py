"""Downloads real weights from the Hugging Face hub for the tests."""

import os

import platformdirs
import pytest

from model.errors import BoxwrightError, ignore_progress
from model.inference.download import download_model


def fetch_hub_weights(entry, monkeypatch):
    """Use a cache directory that outlives the test session, and return the path of `entry` in it.

    If it cannot be downloaded, the test is skipped, or fails when `CI` is set.
    """
    monkeypatch.setenv("BOXWRIGHT_CACHE", platformdirs.user_cache_dir("boxwright-tests"))
    try:
        return download_model(entry, ignore_progress)
    except BoxwrightError as error:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(str(error))
