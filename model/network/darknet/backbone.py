"""Reads Darknet's .conv.N files: the pretrained first N layers of a network, used to initialize training."""

import re
from pathlib import Path

from model.errors import FileError
from model.files import get_file_signature
from model.network.architectures import OFFICIAL_ARCHITECTURES
from model.network.darknet.sibling_files import read_with_cfg
from model.network.darknet.weights import compute_payload_size, read_header_sizes, read_weights
from model.network.layers import Layers
from model.network.model import Model, Preprocessing
from model.network.weights import Weights, find_weight_error

_BACKBONE_FILE_NAME = re.compile(r".*\.conv\.([0-9]{1,4})(\.weights)?", re.IGNORECASE)


def parse_backbone_layer_count(path: Path) -> int | None:
    """Return the N of a file named `*.conv.N`, or None for any other name."""
    match = _BACKBONE_FILE_NAME.fullmatch(path.name)
    return int(match[1]) if match else None


def read_backbone(path: Path, checksum: str, cfg_path: Path | None) -> Model:
    """Return a model with no class names and with weights for only its first N layers.

    Without `cfg_path`, an official architecture whose size matches is preferred to a sibling cfg file.
    """
    layer_count = parse_backbone_layer_count(path)

    def read_first_layers(path: Path, layers: Layers, architecture_name: str) -> Weights:
        return read_weights(
            path, layers[:layer_count], f"the first {layer_count} layers of {architecture_name}"
        )

    file_size = get_file_signature(path).size
    payload_sizes = [file_size - header_size for header_size in read_header_sizes(path)]
    official_matches = [
        (layers, input_size)
        for layers, input_size in OFFICIAL_ARCHITECTURES.values()
        if compute_payload_size(layers[:layer_count]) in payload_sizes
    ]
    if official_matches and not cfg_path:
        layers, input_size = official_matches[0]
        preprocessing = Preprocessing(input_size, input_size, intensity_scaling="robust")
        weights = read_first_layers(path, layers, "YOLOv3")
    else:
        layers, preprocessing, weights = read_with_cfg(path, cfg_path, read_first_layers)
    if error_message := find_weight_error(weights):
        raise FileError(path, error_message)
    return Model(path.name, layers, weights, (), preprocessing, checksum)
