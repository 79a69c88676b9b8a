"""Parses class lists, and matches a model's classes to a dataset's by name."""

import re
from collections.abc import Sequence

# Darknet and VOC spell six classes differently from COCO.
_COCO_SPELLINGS = {
    "motorbike": "motorcycle",
    "aeroplane": "airplane",
    "sofa": "couch",
    "pottedplant": "potted plant",
    "diningtable": "dining table",
    "tvmonitor": "tv",
}
_MAX_LISTED_NAMES = 8
_PLACEHOLDER_PATTERN = re.compile(r"unused-\d+")
_BYTE_ORDER_MARK = "\ufeff"
_LINE = re.compile(r"([^\r\n]*)(?:\r\n|\r|\n|\Z)")


def find_name_lines(text: str) -> list[re.Match[str]]:
    """Return one match per line of a class list; group 1 is the line without its terminator.

    A leading byte order mark and trailing whitespace are outside every match.
    """
    start = int(text.startswith(_BYTE_ORDER_MARK))
    return [line for line in _LINE.finditer(text, start, len(text.rstrip())) if line[0]]


def parse_class_list(text: str, *, skip_blank_lines: bool = False) -> list[str]:
    """Parse a list with one class name per line, such as `classes.txt` or `obj.names`.

    As in Darknet, a blank line before the last name occupies a class id, unless `skip_blank_lines` is
    set. Such a class is named by its id.
    """
    names = [line[1].strip(_BYTE_ORDER_MARK).strip() for line in find_name_lines(text)]
    return [name or str(class_id) for class_id, name in enumerate(names) if name or not skip_blank_lines]


def is_placeholder_class(name: str) -> bool:
    """Return whether `name` only reserves the id of a YOLO class that was merged or deleted."""
    return bool(_PLACEHOLDER_PATTERN.fullmatch(name))


def normalize_class_name(name: str) -> str:
    """Return a key that ignores case, underscores, spacing and the VOC spellings of COCO classes."""
    normalized = " ".join(name.casefold().replace("_", " ").split())
    return _COCO_SPELLINGS.get(normalized, normalized)


def match_class_ids(names: Sequence[str], target_names: Sequence[str]) -> list[int]:
    """Return each name's index in `target_names`, or -1. An exact match precedes a normalized one."""
    # Reversed, so that the first of two equal names is the one left in the dictionaries.
    targets = list(enumerate(target_names))[::-1]
    exact_ids = {name: class_id for class_id, name in targets}
    normalized_ids = {normalize_class_name(name): class_id for class_id, name in targets}
    return [exact_ids.get(name, normalized_ids.get(normalize_class_name(name), -1)) for name in names]


def format_name_list(names: Sequence[str]) -> str:
    """Join the first few names with commas, and count the remainder."""
    text = ", ".join(names[:_MAX_LISTED_NAMES])
    omitted_count = len(names) - _MAX_LISTED_NAMES
    return f"{text} and {omitted_count:,} more" if omitted_count > 0 else text
