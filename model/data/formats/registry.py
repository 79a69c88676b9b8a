"""The registry of label formats. To add a format, define its `LabelFormat` and list it here."""

from model.data.formats import labelme, voc, yolo
from model.data.formats.coco import format as coco
from model.data.formats.cvat import format as cvat

LABEL_FORMATS = {
    label_format.name: label_format
    for label_format in (
        yolo.FORMAT,
        voc.FORMAT,
        coco.FORMAT,
        labelme.FORMAT,
        cvat.FORMAT,
    )
}
"""By name, in menu order."""

DEFAULT_FORMAT = yolo.FORMAT
"""The format of a dataset that has no labels yet."""


def format_supported_titles() -> str:
    """Return the titles of all formats as "A, B or C"."""
    *titles, last_title = (label_format.title for label_format in LABEL_FORMATS.values())
    return f"{', '.join(titles)} or {last_title}"
