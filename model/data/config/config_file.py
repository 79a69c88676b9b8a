"""Identify a dataset's configuration files, and dispatch to the parser or editor for each type."""

import re
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from model.class_names import parse_class_list
from model.data.codec import ParseError
from model.data.config.class_list import parse_label_map, replace_label_map_names, replace_list_names
from model.data.config.darknet_data import parse_darknet_data, replace_class_count
from model.data.config.dataset_config import DatasetConfig
from model.data.layout.naming import get_file_name
from model.data.limits import MAX_CLASSES, MAX_CONFIG_BYTES
from model.data.text.encoding import (
    check_name_encoding,
    decode_text,
    encode_text,
)
from model.data.text.sniffing import read_file_prefix
from model.errors import FileError
from model.files import read_bytes

# PyYAML is slow to import.
lazy from model.data.config.data_yaml import parse_data_yaml, replace_yaml_names

_CLASS_LIST_NAMES = ("classes.txt", "labels.txt", "_classes.txt", "predefined_classes.txt", "class_names.txt")
# A key starts its line, or follows a brace or comma in flow-style YAML.
_YAML_KEY = rb"(?mi)(^|[{,]\s*)[\"']?(%s)[\"']?\s*:"
_YAML_CLASS_KEY = re.compile(_YAML_KEY % b"names|nc")
_YAML_DATASET_KEY = re.compile(_YAML_KEY % b"train|val|names")
_DARKNET_CLASS_KEY = re.compile(rb"(?mi)^[ \t]*(classes|names)[ \t]*=")


def is_yaml(file: str) -> bool:
    return file.lower().endswith((".yaml", ".yml"))


def is_darknet_data(file: str) -> bool:
    return file.lower().endswith(".data")


def has_config_suffix(file: str) -> bool:
    """Return whether `file` is named like a YAML or Darknet `.data` file."""
    return is_yaml(file) or is_darknet_data(file)


def is_label_map(file: str) -> bool:
    """Return whether `file` is named like CVAT's class list."""
    return get_file_name(file).lower() == "labelmap.txt"


def is_class_list(file_name: str) -> bool:
    """Return whether `file_name`, which has no directory, is a conventional name for a class list."""
    name = file_name.lower()
    return name in _CLASS_LIST_NAMES or is_label_map(name) or name.endswith((".names", ".labels"))


def is_dataset_config(path: Path) -> bool:
    """Return whether `path` is a YAML or `.data` file that describes a dataset, not a model or a program."""
    if is_yaml(path.name):
        prefix = read_file_prefix(path)
        return bool(_YAML_CLASS_KEY.search(prefix) and _YAML_DATASET_KEY.search(prefix))
    return is_darknet_data(path.name) and bool(_DARKNET_CLASS_KEY.search(read_file_prefix(path)))


def read_config(path: Path) -> DatasetConfig:
    """Read a class list or a config file. Raise `FileError` if it is invalid."""
    try:
        return parse_config(path.name, read_bytes(path, MAX_CONFIG_BYTES))
    except ParseError as error:
        raise FileError(path, str(error)) from None


@lru_cache(maxsize=8)
def parse_config(file: str, content: bytes) -> DatasetConfig:
    """Parse `content` as the type of file that the name `file` implies. Raise `ParseError` if invalid."""
    text = decode_text(content)
    if is_yaml(file):
        return parse_data_yaml(text)
    if is_darknet_data(file):
        return parse_darknet_data(text)
    names = parse_label_map(text) if is_label_map(file) else parse_class_list(text)
    for name in names:
        check_name_encoding(name)
    if len(names) > MAX_CLASSES:
        raise ParseError(f"the file lists more than {MAX_CLASSES:,} classes")
    return DatasetConfig(names)


def replace_class_names(file: str, content: bytes | None, names: Sequence[str]) -> bytes:
    """Return `content` with `names` as its classes, rewriting only the entries that differ.

    Raise `ParseError` if the result does not parse back to `names`.
    """
    content = content or b""
    text = decode_text(content)
    if is_darknet_data(file):
        return encode_text(replace_class_count(text, len(names)), content)
    if is_yaml(file):
        text = replace_yaml_names(text, names)
    elif is_label_map(file):
        text = replace_label_map_names(text, names)
    else:
        text = replace_list_names(text, names)
    edited = encode_text(text, content)
    if parse_config(file, edited).names not in (None, list(names)):
        raise ParseError("the class names use a syntax that cannot be edited safely")
    return edited
