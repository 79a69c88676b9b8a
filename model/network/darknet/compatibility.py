"""Determines which other programs give correct results for a model's Darknet export."""

from model.network.layers import Conv, MaxPool, Route, Shortcut, get_heads
from model.network.model import Model

_SCALE_XY = "scale_x_y"
_STRETCHING = "stretched inputs"
_GROUPED_ROUTES = "grouped routes"
_GROUPED_MULTI_SOURCE_ROUTES = "grouped routes with several sources"
_GROUPED_CONVOLUTIONS = "grouped convolutions"
_SHORTCUT_ACTIVATIONS = "activations after shortcuts"
_POOLING_PADDING = "this pooling padding"
_NON_SQUARE_INPUT = "a non-square input"
_FRACTIONAL_ANCHORS = "fractional anchors"

# From the source of each reader: the features that it ignores or rejects.
_UNSUPPORTED_FEATURES = {
    "Darknet (AlexeyAB's and Hank.ai's)": (),
    "the original Darknet": (_SCALE_XY, _STRETCHING, _GROUPED_ROUTES, "mish", "swish"),
    "pytorchyolo": (
        _SCALE_XY,
        _STRETCHING,
        _GROUPED_CONVOLUTIONS,
        _GROUPED_MULTI_SOURCE_ROUTES,
        "relu",
        _SHORTCUT_ACTIVATIONS,
        _POOLING_PADDING,
        _NON_SQUARE_INPUT,
        _FRACTIONAL_ANCHORS,
    ),
}


def describe_compatible_readers(model: Model) -> str:
    """Return sentences that name the readers that run the export, and what each of the others lacks."""
    features = _list_features(model)
    missing_features = {
        reader: [feature for feature in unsupported if feature in features]
        for reader, unsupported in _UNSUPPORTED_FEATURES.items()
    }
    readers = [reader for reader, missing in missing_features.items() if not missing]
    sentences = [f"These files run in {', '.join(readers)} and Boxwright."]
    sentences += [
        f"Do not use {reader}, which does not support {', '.join(missing)}."
        for reader, missing in missing_features.items()
        if missing
    ]
    return " ".join(sentences)


def _list_features(model: Model) -> set[str]:
    """Return the activations and the optional features that `model` uses."""
    heads = get_heads(model.layers)
    convolutions = [layer for layer in model.layers if isinstance(layer, Conv)]
    shortcuts = [layer for layer in model.layers if isinstance(layer, Shortcut)]
    pools = [layer for layer in model.layers if isinstance(layer, MaxPool)]
    grouped_routes = [layer for layer in model.layers if isinstance(layer, Route) and layer.groups > 1]
    is_used = {
        _SCALE_XY: any(head.scale_xy != 1 for head in heads),
        _STRETCHING: model.preprocessing.stretch,
        _GROUPED_ROUTES: bool(grouped_routes),
        _GROUPED_MULTI_SOURCE_ROUTES: any(len(route.sources) > 1 for route in grouped_routes),
        _GROUPED_CONVOLUTIONS: any(layer.groups > 1 for layer in convolutions),
        _SHORTCUT_ACTIVATIONS: any(layer.activation != "linear" for layer in shortcuts),
        _POOLING_PADDING: any(pool.padding[0] != (pool.kernel_size - 1) // 2 for pool in pools),
        _NON_SQUARE_INPUT: model.preprocessing.width != model.preprocessing.height,
        _FRACTIONAL_ANCHORS: any(side % 1 for head in heads for anchor in head.anchors for side in anchor),
    }
    activations = {layer.activation for layer in model.layers if isinstance(layer, Conv | Shortcut)}
    return {feature for feature, used in is_used.items() if used} | activations
