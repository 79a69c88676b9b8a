"""The `dinov2_weights` fixture, which provides the real weights."""

import pytest

from model.inference.catalog import DINOV2
from tests.support.hub_weights import fetch_hub_weights


@pytest.fixture
def dinov2_weights(monkeypatch, tmp_path):
    """Put the weights in an otherwise empty cache directory, and return their path."""
    downloaded_path = fetch_hub_weights(DINOV2, monkeypatch)
    monkeypatch.setenv("BOXWRIGHT_CACHE", str(tmp_path / "dinov2-cache"))
    DINOV2.path.parent.mkdir(parents=True)
    return downloaded_path.copy(DINOV2.path)
