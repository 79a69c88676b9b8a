"""Reading and editing the <labels> element, which lists the classes of a CVAT file."""

from collections.abc import Sequence
lazy from xml.etree.ElementTree import Element

from model.data.formats.cvat.codec import INDENT
from model.data.text import xml_edit
from model.data.text.encoding import check_name_encoding
from model.data.text.splice import apply_splices, get_leading_whitespace
from model.data.text.xml_edit import escape_text, parse_xml


def get_class_name(label: Element) -> str | None:
    """Return the name of a <label>, or None for a skeleton's keypoint or a label of tags or points."""
    if label.findtext("parent") or label.findtext("type") in ("tag", "points", "skeleton"):
        return None
    name = label.findtext("name", "").strip()
    check_name_encoding(name)
    return name or None


def edit_labels(text: str, renames: dict[str, str | None], added_names: Sequence[str]) -> str:
    """Apply `renames`, in which None deletes, to a <labels> element, and append `added_names`."""
    prefix, rows, element_mask, suffix = xml_edit.split_children(text, "")
    indent = get_leading_whitespace(rows[-1]) if rows else "\n" + INDENT * 4
    new_rows = []
    for row, is_element in zip(rows, element_mask, strict=True):
        name = get_class_name(parse_xml(row)) if is_element else None
        if name is None or renames.get(name, name) == name:
            new_rows.append(row)
        elif new_name := renames[name]:
            span = xml_edit.find_text_span(row, "label", "name")
            new_rows.append(apply_splices(row, [(*span, escape_text(new_name))]))
    fields = "<type>any</type><attributes></attributes>"
    new_rows += (f"{indent}<label><name>{escape_text(name)}</name>{fields}</label>" for name in added_names)
    return prefix + "".join(new_rows) + suffix
