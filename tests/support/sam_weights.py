"""The `sam_weights` fixture, which provides the real weights."""

import pytest

from model.segmentation.weights import SAM_WEIGHTS
from tests.support.hub_weights import fetch_hub_weights


@pytest.fixture
def sam_weights(monkeypatch):
    return fetch_hub_weights(SAM_WEIGHTS, monkeypatch)
