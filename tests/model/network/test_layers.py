import msgspec

from model.network.layers import Layers
from tests.support.small_models import MIXED_LAYERS


def test_layers_round_trip_through_json():
    assert msgspec.json.decode(msgspec.json.encode(MIXED_LAYERS), type=Layers) == MIXED_LAYERS
