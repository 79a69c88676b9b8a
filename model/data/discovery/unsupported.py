"""Report unused label files, so that a labeled dataset is never mistaken for an unlabeled one."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from model.data.formats.registry import LABEL_FORMATS, format_supported_titles
from model.data.layout.label_matching import ORPHAN_LABEL_MESSAGE
from model.data.layout.naming import get_directory, get_suffix
from model.data.text.sniffing import read_file_prefix
from model.data.types import Problem

_MAX_FILES_PER_GROUP = 20
_IMAGE_NAME_AND_BOX = rb"\.(jpe?g|png|bmp|webp|tiff?)\"?([ ,;\t]+-?[\d.]++){4}"
# File suffix -> format title -> signature.
_UNSUPPORTED_SIGNATURES = {
    ".xml": {'"CVAT for video" tracks': rb"<track [^<>]{0,500}>\s*<\w+ [^<>]{0,500}frame="},
    ".json": {
        "CreateML JSON": rb'"coordinates"\s*:\s*\{\s*"(x|y|width|height)"',
        "Label Studio JSON": rb'"rectanglelabels"',
        "VIA JSON": rb'"shape_attributes"',
        "VoTT JSON": rb'"asset"\s*:\s*\{(?s:.{0,4000}?)"regions"\s*:\s*\[\s*\{',
        "Supervisely JSON": rb'"classTitle"\s*:',
    },
    ".csv": {"CSV": rb"(?i)\A[^\n]*(x_?min|bbox|\bx1\b|shape_attributes)|" + _IMAGE_NAME_AND_BOX},
    ".txt": {"Keras text": b"(?i)" + _IMAGE_NAME_AND_BOX},
    ".vott": {"VoTT JSON": rb""},
    ".tfrecord": {"TFRecord": rb""},
}
_BOX_KEY = rb"b_?box(es)?|box_?2d|bounding_?box|x_?min|rectangle|polygon|vertices"
_UNKNOWN_MARKUP = re.compile(rb'(?i)"(%b)"\s*:|<(%b)[\s>]' % (_BOX_KEY, _BOX_KEY))
_RESULTS_SIGNATURE = re.compile(rb'\s*\[\s*\{(?=[^{}]*"bbox")(?=[^{}]*"score")')
_DETECT_OUTPUT_SIGNATURE = re.compile(rb'\{"image": [^\n]{0,4000}?"size": \[\d+, \d+\], [^\n]{0,40}"boxes": ')
_RESULTS_MESSAGE = (
    "this is a results file, which holds a model's predictions and no labels; "
    "open the labeled dataset and evaluate this file against it"
)


def is_results_file(path: Path) -> bool:
    """Return whether `path` starts as COCO results or `detect --json` lines do."""
    prefix = read_file_prefix(path)
    return bool(_RESULTS_SIGNATURE.match(prefix) or _DETECT_OUTPUT_SIGNATURE.match(prefix))


def describe_unsupported_format(path: Path) -> str | None:
    """Return an error message if `path` is a known kind of file that cannot be opened as labels."""
    prefix = read_file_prefix(path)
    if path.suffix.lower() == ".zip":
        return "this is a zip archive; extract it first, or open it in the window"
    if is_results_file(path):
        return _RESULTS_MESSAGE
    for title, signature in _UNSUPPORTED_SIGNATURES.get(path.suffix.lower(), {}).items():
        if re.search(signature, prefix):
            return f"labels in {title} cannot be read; export them as {format_supported_titles()}"
    return None


def find_unused_label_files(root: Path, files: Iterable[str], has_labels: bool) -> Iterator[Problem]:
    """Yield a problem for each of `files` that contains labels, checking a few per directory and suffix.

    Results files and unknown formats are reported only if the dataset would otherwise seem unlabeled.
    """
    groups = defaultdict(list)
    for file in sorted(files):
        if (suffix := get_suffix(file).lower()) in _UNSUPPORTED_SIGNATURES:
            groups[get_directory(file), suffix].append(file)
    for group in groups.values():
        for checked_count, file in enumerate(group[:_MAX_FILES_PER_GROUP], 1):
            if message := _describe_unused_file(root / file, has_labels):
                if checked_count == _MAX_FILES_PER_GROUP < len(group):
                    message += (
                        f" ({len(group) - checked_count:,} more files in this directory were not checked)"
                    )
                yield Problem(file, message)


def _describe_unused_file(path: Path, has_labels: bool) -> str | None:
    if message := describe_unsupported_format(path):
        return None if has_labels and message == _RESULTS_MESSAGE else message
    suffix = path.suffix.lower()
    formats = (
        other for other in LABEL_FORMATS.values() if other.suffix == suffix and not other.is_multi_image
    )
    if any(label_format.has_signature(path) for label_format in formats):
        return ORPHAN_LABEL_MESSAGE
    if not has_labels and _UNKNOWN_MARKUP.search(read_file_prefix(path)):
        return f"labels in this unknown format cannot be read; export them as {format_supported_titles()}"
    return None
