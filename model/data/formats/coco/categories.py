"""Parse and edit the "categories" array of a COCO file."""

from typing import Any

from model.data.codec import ParseError
from model.data.formats.coco.codec import normalize_id
from model.data.limits import MAX_CLASSES
from model.data.text.encoding import (
    decode_text,
    encode_text,
)
from model.data.text.json_edit import format_array_item, parse_json, set_member, split_array
from model.data.text.values import sanitize_class_name


def parse_categories(content: bytes) -> list[tuple[Any, str]]:
    """Return the (id, name) of each category. A category with no name is named by its id."""
    entries = parse_json(decode_text(content))
    if not isinstance(entries, list) or len(entries) > MAX_CLASSES:
        raise ParseError(f'"categories" must be a list of at most {MAX_CLASSES:,} entries')
    categories = []
    names_by_id: dict[int | str, str] = {}
    for entry in entries:
        if not isinstance(entry, dict) or not isinstance(category_id := entry.get("id"), int | float | str):
            raise ParseError('each of the "categories" requires an "id" that is a number or a string')
        name = "" if entry.get("name") is None else sanitize_class_name(entry["name"])
        name = name or sanitize_class_name(category_id)
        if (other_name := names_by_id.setdefault(normalize_id(category_id), name)) != name:
            raise ParseError(f"category id {category_id} is assigned to both {other_name!r} and {name!r}")
        categories.append((category_id, name))
    return categories


def edit_categories(content: bytes, renames: dict[str, str | None], added: list[tuple[int, str]]) -> bytes:
    """Apply `renames`, in which None deletes, and append the (id, name) pairs in `added`. No id changes."""
    prefix, rows, suffix = split_array(decode_text(content), 0)
    new_rows = []
    for row, (_, name) in zip(rows, parse_categories(content), strict=True):
        if (new_name := renames.get(name, name)) is not None:
            new_rows.append(row if new_name == name else set_member(row, "name", new_name))
    template_row = rows[-1] if rows else ""
    new_rows += [format_array_item({"id": coco_id, "name": name}, template_row) for coco_id, name in added]
    return encode_text(prefix + ",".join(new_rows) + suffix, content)
