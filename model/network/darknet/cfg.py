"""Parses Darknet's .cfg files, and rejects by name any unsupported option that would change the results."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from model.errors import FileError
from model.files import read_bytes
from model.network.layers import (
    Conv,
    Head,
    Identity,
    Layer,
    LayerError,
    Layers,
    MaxPool,
    Route,
    Shortcut,
    Upsample,
    validate_detector_layers,
)
from model.network.model import Preprocessing

MAX_CFG_BYTES = 1_000_000
EXTENSION_PREFIX = "# boxwright: "
"""Hides an option from other readers: Hank.ai's Darknet exits on one that it does not know."""

_SECTION_ALIASES = {"network": "net", "conv": "convolutional", "max": "maxpool"}
# Only AlexeyAB's fork of Darknet reads these, and it stretches its input unless `letter_box=1`.
_FORK_OPTIONS = {"letter_box", "mosaic", "scale_x_y", "iou_loss", "iou_normalizer", "nms_kind"}
# Identifies the exports that Boxwright wrote before it recorded `intensity_scaling`.
_FIRST_EXPORT_NET_OPTIONS = {"batch", "subdivisions", "width", "height", "channels", "letter_box"}
_TRAINING_OPTIONS = set(
    """
    stopbackward onlyforward dont_update burnin_update train_only_bn learning_rate smooth num max jitter
    random ignore_thresh truth_thresh iou_thresh iou_thresh_kind iou_loss iou_normalizer cls_normalizer
    obj_normalizer delta_normalizer max_delta focal_loss label_smooth_eps counters_per_class objectness_smooth
    show_details beta_nms assisted_excitation grad_centr probability dropblock dropblock_size_rel
    dropblock_size_abs resize
    """.split()  # noqa: SIM905
)
# Any other option is accepted only with a value that disables it: "0", unless listed here.
_DISABLED_VALUES = {
    "dilation": ("1",),
    "scale": ("1",),
    "alpha": ("1",),
    "beta": ("1",),
    "nms_kind": ("default", "greedynms"),
    "weights_type": ("none",),
    "weights_normalization": ("none",),
}


@dataclass
class _Section:
    """A `[name]` block. Reading an option removes it, so that only unrecognized options remain."""

    name: str
    line_number: int
    options: dict[str, str] = field(default_factory=dict)

    def pop_value[T](self, option: str, value_type: type[T], default: T) -> T:
        values: list[T] = self.pop_list(option, value_type) or [default]
        if len(values) > 1:
            raise LayerError(f"{option} must be one value")
        return values[0]

    def pop_list(self, option: str, value_type: Any) -> list[Any]:
        text = self.options.pop(option, "")
        try:
            return [value_type(token) for token in text.split(",") if token]
        except ValueError:
            raise LayerError(f"{option}={text[:40]} is not a valid number") from None


def read_cfg(path: Path, has_fork_weights: bool = False) -> tuple[Layers, Preprocessing]:
    """Parse and validate a cfg file. Raise `FileError`, with the line number where there is one.

    `has_fork_weights` says that AlexeyAB's Darknet wrote the weights, which the cfg alone may not show.
    """
    sections = _read_sections(path)
    if not sections or sections[0].name != "net":
        raise FileError(path, "this is not a Darknet cfg: it does not start with [net]")
    is_from_fork = has_fork_weights or any(_FORK_OPTIONS & section.options.keys() for section in sections)
    section = sections[0]
    layers: list[Layer] = []
    try:
        preprocessing = _parse_preprocessing(section, is_from_fork)
        for index, section in enumerate(sections[1:]):
            layers.append(_validate_fields(_parse_layer(section, index)))
            _reject_unsupported_options(section)
    except (LayerError, msgspec.ValidationError) as error:
        raise FileError(path, f"line {section.line_number}, [{section.name[:40]}]: {error}") from None
    try:
        validate_detector_layers(tuple(layers))
    except LayerError as error:
        raise FileError(path, str(error)) from None
    return tuple(layers), preprocessing


def _read_sections(path: Path) -> list[_Section]:
    sections: list[_Section] = []
    # Only comments can be non-ASCII, and they may be in any encoding.
    text = read_bytes(path, MAX_CFG_BYTES).decode("utf-8-sig", errors="replace")
    for line_number, raw_line in enumerate(text.splitlines(), 1):
        content = raw_line.removeprefix(EXTENSION_PREFIX).partition("#")[0].partition(";")[0]
        line = "".join(content.split()).lower()
        if line.startswith("[") and line.endswith("]"):
            sections.append(_Section(_SECTION_ALIASES.get(line[1:-1], line[1:-1]), line_number))
        elif sections and "=" in line:
            option, _, value = line.partition("=")
            # Darknet keeps the first value of a repeated option.
            sections[-1].options.setdefault(option, value)
        elif line:
            raise FileError(
                path, f"line {line_number} is not a [section] or an option=value of a Darknet cfg"
            )
    return sections


def _reject_unsupported_options(section: _Section) -> None:
    for option, value in section.options.items():
        is_disabled = value.removesuffix(".0") in _DISABLED_VALUES.get(option, ("0",))
        if option not in _TRAINING_OPTIONS and not is_disabled:
            raise LayerError(f"the option {option[:40]}={value[:40]} is not supported")


def _validate_fields[T](struct: T) -> T:
    """Check the constraints on a struct's fields, which msgspec applies only when converting."""
    return msgspec.convert(msgspec.to_builtins(struct), type(struct))


def _parse_preprocessing(section: _Section, is_from_fork: bool) -> Preprocessing:
    is_first_export_format = section.options.keys() - {"tiles"} == _FIRST_EXPORT_NET_OPTIONS
    default_scaling: Any = "bit_depth" if is_first_export_format else "robust"
    if (channels := section.pop_value("channels", int, 3)) != 3:
        raise LayerError(f"channels={channels} is not supported: the input must be RGB")
    preprocessing = Preprocessing(
        stretch=is_from_fork and not section.pop_value("letter_box", int, 0),
        width=section.pop_value("width", int, 416),
        height=section.pop_value("height", int, 416),
        tile_count=section.pop_value("tiles", int, 1),
        intensity_scaling=section.pop_value("intensity_scaling", str, default_scaling),  # type: ignore[arg-type]
    )
    return _validate_fields(preprocessing)


def _parse_layer(section: _Section, index: int) -> Layer:
    match section.name:
        case "convolutional":
            return _parse_convolution(section)
        case "maxpool":
            stride = section.pop_value("stride", int, 1)
            kernel_size = section.pop_value("size", int, stride)
            padding = section.pop_value("padding", int, kernel_size - 1)
            return MaxPool(kernel_size, stride, (padding // 2, padding - padding // 2))
        case "upsample":
            return Upsample(section.pop_value("stride", int, 2))
        case "route":
            return Route(
                sources=_parse_sources(section, "layers", index),
                groups=section.pop_value("groups", int, 1),
                group_id=section.pop_value("group_id", int, 0),
            )
        case "shortcut":
            sources = _parse_sources(section, "from", index)
            if len(sources) != 1:
                raise LayerError("from must name exactly one layer")
            return Shortcut(sources[0], _parse_activation(section, "linear"))
        case "dropout":
            return Identity()
        case "yolo":
            return _parse_head(section)
    raise LayerError("this layer type is not supported")


def _parse_convolution(section: _Section) -> Conv:
    layer = Conv(
        filters=section.pop_value("filters", int, 1),
        kernel_size=section.pop_value("size", int, 1),
        stride=section.pop_value("stride", int, 1),
        groups=section.pop_value("groups", int, 1),
        batch_norm=bool(section.pop_value("batch_normalize", int, 0)),
        activation=_parse_activation(section, "logistic"),
    )
    padding = section.pop_value("padding", int, 0)
    if section.pop_value("pad", int, 0):
        padding = layer.kernel_size // 2
    if padding != layer.padding:
        raise LayerError(f"size={layer.kernel_size} is supported only with a padding of {layer.padding}")
    return layer


def _parse_activation(section: _Section, default: str) -> Any:
    return section.pop_value("activation", str, default)


def _parse_sources(section: _Section, option: str, index: int) -> tuple[int, ...]:
    """Return absolute layer indices. Negative values are relative to `index`."""
    return tuple(source + index if source < 0 else source for source in section.pop_list(option, int))


def _parse_head(section: _Section) -> Head:
    sides = section.pop_list("anchors", float)
    if not sides or len(sides) % 2:
        raise LayerError("anchors must be pairs of width and height")
    anchors = list(zip(sides[::2], sides[1::2], strict=True))
    mask = section.pop_list("mask", int) or range(section.pop_value("num", int, 1))
    if not all(0 <= index < len(anchors) for index in mask):
        raise LayerError(f"mask has an anchor index beyond the {len(anchors)} given")
    return Head(
        anchors=tuple(anchors[index] for index in mask),
        class_count=section.pop_value("classes", int, 20),
        scale_xy=section.pop_value("scale_x_y", float, 1.0),
    )
