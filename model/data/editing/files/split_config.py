"""Keeps the split paths in `data.yaml` and Darknet `.data` files in step with the images."""

import json
import os
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

lazy import yaml

from model.data.codec import ParseError
from model.data.config.config_file import has_config_suffix, is_yaml, parse_config, replace_class_names
from model.data.editing.files.plan import PlanBuilder
from model.data.editing.files.stored_paths import PathSpelling, count_common_suffix, format_stored_path
from model.data.layout.naming import get_directory
from model.data.text.encoding import decode_text, encode_text, mask_undecoded_bytes
from model.data.text.splice import apply_splices, detect_newline
from model.errors import FileError

type PathsBySplit = Mapping[str, Sequence[str]]
"""The image lists or directories of each split, relative to the dataset root."""

_NEW_CONFIG_FILE = "data.yaml"
_KEYS_BY_SPLIT = {"train": ("train",), "val": ("val", "valid", "validation"), "test": ("test",)}


class SplitConfigPlanner:
    """Edits the config files of a YOLO dataset, and creates one if it has none."""

    def __init__(self, builder: PlanBuilder) -> None:
        self._builder = builder
        dataset = builder.dataset
        files = [key.file for key in dataset.storage.class_list_keys if has_config_suffix(key.file)]
        if not files and dataset.storage.uses_class_indices:
            files = [_NEW_CONFIG_FILE]
        self._contents = {file: builder.read_file(file) for file in files}
        self._stored_paths = {file: self._parse_splits(file) for file in files}

    def get_configured_paths(self) -> list[tuple[str, str]]:
        """Return the (split, stored path) pairs of every file."""
        return [pair for pairs in self._stored_paths.values() for pair in pairs]

    def set_paths(self, old_paths: PathsBySplit, new_paths: PathsBySplit, splits: Collection[str]) -> None:
        """Plan the rewrites after which each file names `new_paths` for `splits` and for unnamed splits."""
        root = self._builder.dataset.root
        known_paths = [path for paths in (*old_paths.values(), *new_paths.values()) for path in paths]
        for file, content in self._contents.items():
            stored_paths = self._stored_paths[file]
            actual_by_stored = {
                stored: _find_actual_path(root, stored, known_paths) for _, stored in stored_paths
            }
            spellings = [PathSpelling.from_example(*pair) for pair in actual_by_stored.items() if pair[1]]
            directory = get_directory(file)
            spellings.append(PathSpelling("../" * directory.count("/"), ""))
            text = decode_text(content or b"")
            for split, paths in new_paths.items():
                old_values = [stored for stored_split, stored in stored_paths if stored_split == split]
                kept_values = [stored for stored in old_values if actual_by_stored[stored] in paths]
                covered_paths = tuple(f"{actual_by_stored[stored]}/" for stored in kept_values)
                missing_paths = [path for path in paths if not f"{path}/".startswith(covered_paths)]
                if missing_paths and (split in splits or not old_values):
                    values = kept_values + [format_stored_path(path, spellings) for path in missing_paths]
                    text = (_set_yaml_paths if is_yaml(file) else _set_darknet_path)(text, split, values)
            new_content = encode_text(text, content or b"")
            if content is None:
                new_content = replace_class_names(file, new_content, self._builder.dataset.classes)
            if text:
                self._builder.rewrite_file(file, content, new_content)

    def _parse_splits(self, file: str) -> list[tuple[str, str]]:
        try:
            return parse_config(file, self._contents[file] or b"").splits
        except ParseError as error:
            raise FileError(self._builder.dataset.root / file, str(error)) from None


def _find_actual_path(root: Path, stored_path: str, known_paths: Sequence[str]) -> str:
    """Return what `stored_path` refers to: an existing path, one of `known_paths` that ends alike, or ""."""
    names = [name for name in re.split(r"[/\\]", stored_path) if name.strip(".")]
    if os.path.lexists(root.joinpath(*names)):
        return "/".join(names)
    matches = [
        path
        for path in known_paths
        if names and count_common_suffix(names, path.split("/")) == min(len(names), path.count("/") + 1)
    ]
    return min(matches, key=lambda path: abs(path.count("/") + 1 - len(names)), default="")


def _set_yaml_paths(text: str, split: str, paths: Sequence[str]) -> str:
    if text.startswith("\ufeff"):
        return "\ufeff" + _set_yaml_paths(text[1:], split, paths)
    value = paths[0] if len(paths) == 1 else paths
    is_plain = isinstance(value, str) and re.fullmatch(r"[\w./-]*[^\W\d][\w./-]*", value)
    value_text = value if is_plain else json.dumps(value, ensure_ascii=False)
    root = yaml.compose(mask_undecoded_bytes(text), yaml.BaseLoader)
    for key, node in root.value if isinstance(root, yaml.MappingNode) else ():
        if str(key.value).lower() in _KEYS_BY_SPLIT[split]:
            # A block sequence's end mark lies at the next key.
            last_node = (
                node.value[-1] if isinstance(node, yaml.SequenceNode) and not node.flow_style else node
            )
            return apply_splices(text, [(key.end_mark.index, last_node.end_mark.index, f": {value_text}")])
    if isinstance(root, yaml.MappingNode) and root.flow_style:
        start = root.start_mark.index + 1
        return apply_splices(text, [(start, start, f'"{split}": {json.dumps(value, ensure_ascii=False)}, ')])
    return _append_line(text, f"{split}: {value_text}")


def _set_darknet_path(text: str, split: str, paths: Sequence[str]) -> str:
    """Set the image list of `split`. Darknet reads only one, and no directory."""
    if not paths[0].lower().endswith((".txt", ".list")):
        return text
    if match := re.search(
        rf"(?mi)^\ufeff?[ \t]*(?:{'|'.join(_KEYS_BY_SPLIT[split])})[ \t]*=[ \t]*([^\r\n]*)", text
    ):
        return apply_splices(text, [(*match.span(1), paths[0])])
    return _append_line(text, f"{'valid' if split == 'val' else split} = {paths[0]}")


def _append_line(text: str, line: str) -> str:
    newline = detect_newline(text)
    return text + (newline if text and not text.endswith(newline) else "") + line + newline
