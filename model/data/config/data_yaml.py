"""Parse and edit the `data.yaml` of Ultralytics and Roboflow.

Only the node graph is composed, so no object is constructed, no alias expanded and no scalar retyped.
"""

import json
import math
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode
from yaml.composer import Composer

from model.data.codec import ParseError
from model.data.config.dataset_config import DatasetConfig
from model.data.limits import MAX_CLASSES
from model.data.text.encoding import (
    mask_undecoded_bytes,
)
from model.data.text.splice import Splice, apply_splices, detect_newline
from model.data.text.values import sanitize_class_name

_SPLIT_BY_KEY = {"train": "train", "val": "val", "valid": "val", "validation": "val", "test": "test"}
_RESERVED_WORDS = ("y", "n", "yes", "no", "on", "off", "true", "false", "null")
# Composing a megabyte of tiny values would take seconds.
_MAX_ITEMS = 2 * MAX_CLASSES


class _Loader(Composer, yaml.CBaseLoader):
    """libyaml's parser with the Python composer, because libyaml's overflows the stack on deep nesting."""

    def __init__(self, text: str) -> None:
        yaml.CBaseLoader.__init__(self, text)
        Composer.__init__(self)


class _ClassEntry(NamedTuple):
    class_id: int
    first_node: Node
    """The key in a mapping; the name itself in a sequence."""
    name_node: Node


def parse_data_yaml(text: str) -> DatasetConfig:
    """Parse the class names, splits and keypoint shape. A missing class id is named by its number."""
    fields = _parse_fields(text.removeprefix("\ufeff"))
    splits = [
        (split, path)
        for key, split in _SPLIT_BY_KEY.items()
        for path in _get_scalars(fields.get(key))
        if path
    ]
    keypoint_shape = _get_integers(fields.get("kpt_shape"), max_digits=3)
    names = names_file = None
    if isinstance(node := fields.get("names"), ScalarNode):
        names_file = node.value
    elif node:
        by_id = {entry.class_id: sanitize_class_name(entry.name_node.value) for entry in _get_entries(node)}
        names = [by_id.get(class_id) or str(class_id) for class_id in range(max(by_id, default=-1) + 1)]
    return DatasetConfig(
        names=names,
        names_file=names_file,
        splits=splits,
        base_path=next(iter(_get_scalars(fields.get("path"))), ""),
        keypoint_value_count=math.prod(keypoint_shape) if len(keypoint_shape) == 2 else 0,
        class_count=next(iter(_get_integers(fields.get("nc"), max_digits=4)), 0),
    )


def replace_yaml_names(text: str, names: Sequence[str]) -> str:
    """Return `text` with `names` and `nc` updated, preserving comments, style and unchanged entries."""
    # libyaml's character offsets exclude a byte-order mark.
    if text.startswith("\ufeff"):
        return "\ufeff" + replace_yaml_names(text[1:], names)
    fields = _parse_fields(text)
    splices: list[Splice] = []
    if isinstance(count_node := fields.get("nc"), ScalarNode):
        splices.append((*_get_span(count_node), str(len(names))))
    node = fields.get("names")
    if node is None:
        newline = detect_newline(text)
        separator = "" if text.endswith(newline) else newline
        return apply_splices(text, splices) + f"{separator}names: {_format_flow_sequence(names)}{newline}"
    if isinstance(node, SequenceNode | MappingNode):
        splices += _compute_name_splices(text, node, names)
    return apply_splices(text, splices)


def format_yaml_string(value: str) -> str:
    """Format `value` as a scalar that every YAML parser reads as that string."""
    if re.fullmatch(r"[^\W\d][\w -]*(?<! )", value) and value.lower() not in _RESERVED_WORDS:
        return value
    # YAML forbids or folds some characters that JSON leaves unescaped.
    quoted = json.dumps(value, ensure_ascii=False)
    return "".join(char if char.isprintable() else f"\\U{ord(char):08x}" for char in quoted)


def _compute_name_splices(text: str, node: SequenceNode | MappingNode, names: Sequence[str]) -> list[Splice]:
    """Return the splices that rename, delete and append entries so that `node` lists `names`."""
    entries = _get_entries(node)
    retained = {entry.class_id: entry.name_node for entry in entries if entry.class_id < len(names)}
    if not retained:
        start, end = _get_span(node)
        if text[start] in "[{":
            return [(start, end, _format_flow_sequence(names))]
        return [(start, _get_span(entries[-1].name_node)[1], " " + _format_flow_sequence(names))]

    splices: list[Splice] = []
    for class_id, name_node in retained.items():
        if (sanitize_class_name(name_node.value) or str(class_id)) != names[class_id]:
            start, end = _get_span(name_node)
            padding = " " if start == end else ""
            splices.append((start, end, padding + format_yaml_string(names[class_id])))

    for index, entry in enumerate(entries):
        if entry.class_id not in retained:
            start = _get_span(entry.first_node)[0]
            end = _get_span(entry.name_node)[1]
            if not node.flow_style:
                splices.append((text.rindex(detect_newline(text), 0, start), _find_line_end(text, end), ""))
            elif index:
                splices.append((_get_span(entries[index - 1].name_node)[1], end, ""))

    is_mapping = isinstance(node, MappingNode)
    added = [
        f"{class_id}: {format_yaml_string(name)}" if is_mapping else format_yaml_string(name)
        for class_id, name in enumerate(names)
        if class_id not in retained
    ]
    end = _get_span(entries[-1].name_node)[1]
    separator = ", "
    if not node.flow_style:
        separator = detect_newline(text) + " " * node.start_mark.column + ("" if is_mapping else "- ")
        end = _find_line_end(text, end)
    return [*splices, (end, end, "".join(separator + item for item in added))]


def _format_flow_sequence(names: Sequence[str]) -> str:
    return f"[{', '.join(map(format_yaml_string, names))}]"


@lru_cache(maxsize=1)  # An edit is parsed to verify it, and the next edit starts from the same text.
def _parse_fields(text: str) -> dict[str, Node]:
    """Return the top-level value nodes by lowercase key."""
    if text.count(",") + text.count("\n") > _MAX_ITEMS:
        raise ParseError(f"the YAML exceeds the limit of {_MAX_ITEMS:,} lines and list items")
    try:
        root = _Loader(mask_undecoded_bytes(text)).get_single_node()
    except RecursionError:
        raise ParseError("the YAML is nested too deeply") from None
    except yaml.YAMLError as error:
        raise ParseError(_format_yaml_error(error, text)) from None
    pairs = root.value if isinstance(root, MappingNode) else []
    return {key.value.lower(): value for key, value in pairs if isinstance(key, ScalarNode)}


def _format_yaml_error(error: yaml.YAMLError, text: str) -> str:
    if isinstance(error, yaml.MarkedYAMLError) and (mark := error.problem_mark):
        cause = "indent with spaces, not tabs" if text.startswith("\t", mark.index) else error.problem
        return f"the YAML is invalid at line {mark.line + 1}, column {mark.column + 1}: {cause}"
    return f"the YAML is invalid: {str(error).splitlines()[0]}"


def _get_entries(names_node: Node) -> list[_ClassEntry]:
    """Validate the entries of a `names` sequence or mapping and return them in file order."""
    if isinstance(names_node, SequenceNode):
        entries = [_ClassEntry(index, node, node) for index, node in enumerate(names_node.value)]
    else:
        keys = [key.value if isinstance(key, ScalarNode) else "" for key, _ in names_node.value]
        if not all(key.isdecimal() and len(key) < 9 for key in keys):
            raise ParseError('the keys under "names" must be class ids, such as 0 and 1')
        entries = [_ClassEntry(int(key.value), key, value) for key, value in names_node.value]
    if not all(isinstance(entry.name_node, ScalarNode) and entry.class_id < MAX_CLASSES for entry in entries):
        raise ParseError(f'"names" must contain only strings, with class ids below {MAX_CLASSES:,}')
    if len({entry.class_id for entry in entries}) < len(entries):
        raise ParseError('"names" has a duplicate class id')
    return entries


def _get_scalars(node: Node | None) -> list[str]:
    """Return the non-null values of a scalar or of a sequence of scalars."""
    nodes = node.value if isinstance(node, SequenceNode) else [node]
    return [item.value for item in nodes if isinstance(item, ScalarNode) and item.value not in ("null", "~")]


def _get_integers(node: Node | None, max_digits: int) -> list[int]:
    return [int(value) for value in _get_scalars(node) if value.isdecimal() and len(value) <= max_digits]


def _get_span(node: Node) -> tuple[int, int]:
    return node.start_mark.index, node.end_mark.index


def _find_line_end(text: str, offset: int) -> int:
    end = text.find(detect_newline(text), offset)
    return len(text) if end < 0 else end
