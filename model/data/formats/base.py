"""The `LabelFormat` record, and the values that it exchanges with dataset discovery."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from model.data.formats.writer import DatasetWriter
from model.data.storage.base import LabelStorage
from model.data.types import ClassReference
from model.errors import ProgressCallback


@dataclass(frozen=True)
class DatasetListing:
    """The files under a dataset root, as relative POSIX paths, before its format is known."""

    root: Path
    image_ids: list[str]
    class_files: list[str]
    """The class lists and config files that declare classes."""
    class_files_by_scope: dict[str, list[str]]
    """Empty unless subdirectories have class lists that differ. Each key is a directory."""
    reserved_files: list[str]
    """Text files, such as image lists, that are not the labels of any image."""
    keypoint_value_count: int
    selected_file: str | None
    """The file that the user opened, unless that was an image or a directory."""


@dataclass(frozen=True)
class OpenedLabels:
    """The result of opening a dataset in one format."""

    storage: LabelStorage
    image_ids: list[str]
    """The images to show."""
    get_label_files: Callable[[], Iterable[str]]
    """Returns the files that the format accounts for. It is called after `storage.find_problems`."""
    reads_class_lists: bool = False
    """Whether the labels have no meaning without the listing's class files."""


@dataclass(frozen=True)
class FormatMatch:
    """The detection result for one format."""

    files: Sequence[str]
    """The format's label files; empty if the dataset has none."""
    score: int
    """The estimated number of labeled images. The format with the highest score is opened."""
    open_labels: Callable[[bool, ProgressCallback], OpenedLabels]
    """Opens the dataset, even if `files` is empty. The flag says that some labels index its class lists."""


@dataclass(frozen=True, kw_only=True)
class LabelFormat:
    """Everything that the program needs to detect, open and write one label format."""

    name: str
    """The identifier on the command line and in JSON output."""
    title: str
    """The name in the window and in messages."""
    suffix: str
    """The lowercase suffix of label files."""
    class_reference: ClassReference
    priority: int
    """The higher value wins if two formats have equal scores or both accept the selected file."""
    is_multi_image: bool = False
    """Whether one label file holds the labels of many images."""
    accepts_file: Callable[[Path], bool]
    """Returns whether opening this file selects the format."""
    has_signature: Callable[[Path], bool] = lambda path: False
    """Returns whether the content of a file with `suffix` is this format's. It locates dataset roots."""
    detect: Callable[[LabelFormat, DatasetListing, list[str]], FormatMatch]
    """Inspects the unreserved files that have `suffix`."""
    create_writer: Callable[[Path], DatasetWriter]
    """Returns a writer for a new dataset in an empty directory."""
