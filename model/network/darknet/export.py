"""Serializes a model to Darknet's .cfg, .weights and .names formats."""

import struct

from model.errors import BoxwrightError
from model.network.darknet.cfg import EXTENSION_PREFIX
from model.network.layers import (
    Conv,
    Head,
    Identity,
    Layer,
    MaxPool,
    Route,
    Shortcut,
    Upsample,
    VisionTransformer,
    get_heads,
)
from model.network.model import Model
from model.network.weights import compute_weight_shapes

type _Section = tuple[str, dict[str, object]]

_WEIGHTS_HEADER = struct.pack("<3iq", 0, 2, 5, 0)
# pytorchyolo requires these keys even for inference. The values are Darknet's usual ones for fine-tuning.
_TRAINING_OPTIONS = {
    "momentum": 0.9,
    "decay": 0.0005,
    "learning_rate": 0.001,
    "burn_in": 1000,
    "max_batches": 6000,
    "policy": "steps",
    "steps": "4800,5400",
    "scales": ".1,.1",
}


def serialize_cfg(model: Model) -> str:
    """Return the text of the model's .cfg file."""
    sections = [_build_net_section(model)]
    anchors = [anchor for head in reversed(get_heads(model.layers)) for anchor in head.anchors]
    anchors_text = ",  ".join(f"{width:.9g},{height:.9g}" for width, height in anchors)
    first_anchor = len(anchors)
    for index, layer in enumerate(model.layers):
        name, options = _build_layer_section(layer, index)
        if isinstance(layer, Head):
            first_anchor -= len(layer.anchors)
            mask = ",".join(str(first_anchor + offset) for offset in range(len(layer.anchors)))
            options = {"mask": mask, "anchors": anchors_text, "num": len(anchors), **options}
        sections.append((name, options))
    return "\n".join(
        f"[{name}]\n" + "".join(f"{option}={value}\n" for option, value in options.items())
        for name, options in sections
    )


def serialize_weights(model: Model) -> bytes:
    """Return the content of the model's .weights file."""
    arrays = (model.weights[key].astype("<f4").tobytes() for key in compute_weight_shapes(model.layers))
    return b"".join([_WEIGHTS_HEADER, *arrays])


def serialize_names(model: Model) -> str:
    """Return one line per class. A blank name becomes its class id, because some readers skip blank lines."""
    return "".join(f"{' '.join(name.split()) or class_id}\n" for class_id, name in enumerate(model.classes))


def _build_net_section(model: Model) -> _Section:
    preprocessing = model.preprocessing
    # Explicit, because readers differ in their defaults for the input shape.
    options: dict[str, object] = {
        "batch": 1,
        "subdivisions": 1,
        "width": preprocessing.width,
        "height": preprocessing.height,
        "channels": 3,
        "letter_box": int(not preprocessing.stretch),
        **_TRAINING_OPTIONS,
        f"{EXTENSION_PREFIX}intensity_scaling": preprocessing.intensity_scaling,
    }
    if preprocessing.tile_count > 1:
        options[f"{EXTENSION_PREFIX}tiles"] = preprocessing.tile_count
    return "net", options


def _build_layer_section(layer: Layer, index: int) -> _Section:
    match layer:
        case Conv():
            padding = {"pad": 1} if layer.kernel_size % 2 else {"padding": layer.padding}
            return "convolutional", {
                **({"batch_normalize": 1} if layer.batch_norm else {}),
                **({"groups": layer.groups} if layer.groups > 1 else {}),
                "filters": layer.filters,
                "size": layer.kernel_size,
                "stride": layer.stride,
                **padding,
                "activation": layer.activation,
            }
        case MaxPool():
            total_padding = sum(layer.padding)
            if layer.padding[0] != total_padding // 2:
                raise BoxwrightError(f"Darknet cannot express the padding of layer {index}; export to ONNX")
            padding = {} if total_padding == layer.kernel_size - 1 else {"padding": total_padding}
            return "maxpool", {"size": layer.kernel_size, "stride": layer.stride, **padding}
        case Upsample():
            return "upsample", {"stride": layer.factor}
        case Route():
            grouping = {"groups": layer.groups, "group_id": layer.group_id} if layer.groups > 1 else {}
            return "route", {"layers": ",".join(str(source - index) for source in layer.sources), **grouping}
        case Shortcut():
            return "shortcut", {"from": layer.source - index, "activation": layer.activation}
        case VisionTransformer():
            raise BoxwrightError("Darknet cannot express this model's vision transformer; export to ONNX")
        case Identity():
            return "route", {"layers": -1}
        case Head():
            scaling = {} if layer.scale_xy == 1 else {"scale_x_y": layer.scale_xy}
            return "yolo", {"classes": layer.class_count, **scaling}
