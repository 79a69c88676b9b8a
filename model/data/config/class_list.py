"""Edit plain class lists, with one name per line, and parse and edit CVAT label maps."""

import re
from collections.abc import Sequence

from model.class_names import find_name_lines, parse_class_list
from model.data.text.splice import apply_splices, detect_newline

# Matches lines such as `cat:255,0,0::`. The groups are the name and the attributes.
_LABEL_MAP_ENTRY = re.compile(
    r"(?<![^\r\n])[\ufeff \t]*+(?!#|background *:)([^:\r\n]+)(:[^\r\n]*)(?:\r\n|\r|\n|\Z)"
)


def replace_list_names(text: str, names: Sequence[str]) -> str:
    """Return a plain class list with `names` as its classes, rewriting only the lines that differ."""
    lines = find_name_lines(text)
    newline = detect_newline(text)
    if not lines:
        return "".join(name + newline for name in names)
    renames = [
        (*line.span(1), name)
        for line, old_name, name in zip(lines, parse_class_list(text), names, strict=False)
        if old_name != name
    ]
    tail_start = lines[min(len(names), len(lines)) - 1].end(1) if names else 0
    added_text = "".join(newline + name for name in names[len(lines) :])
    return apply_splices(text, [*renames, (tail_start, lines[-1].end(1), added_text)])


def parse_label_map(text: str) -> list[str]:
    """Return the class names in a CVAT label map, excluding `background`."""
    return [entry[1].strip() for entry in _LABEL_MAP_ENTRY.finditer(text)]


def replace_label_map_names(text: str, names: Sequence[str]) -> str:
    """Return a CVAT label map with `names` as its classes. A renamed class keeps its color."""
    attributes = {entry[1].strip(): entry[2] for entry in _LABEL_MAP_ENTRY.finditer(text)}
    new_names = set(names)
    attributes |= {
        new_name: attributes[old_name]
        for old_name, new_name in zip(attributes, names, strict=False)
        if old_name not in new_names and new_name not in attributes
    }
    other_lines = _LABEL_MAP_ENTRY.sub("", text).splitlines()
    class_lines = [name + attributes.get(name, ":::") for name in names]
    newline = detect_newline(text)
    return "".join(line + newline for line in other_lines + class_lines)
