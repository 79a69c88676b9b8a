"""Detection and storage for formats with one label file per image and optional class lists."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from re import Pattern

from model.data.codec import LabelCodec, ParseError
from model.data.config.config_file import is_class_list, parse_config, replace_class_names
from model.data.formats.base import DatasetListing, FormatMatch, LabelFormat, OpenedLabels
from model.data.layout.label_matching import LabelFileMatcher
from model.data.layout.naming import casefold_name, get_directory, get_file_name, get_suffix
from model.data.layout.path_resolver import PathResolver
from model.data.limits import MAX_MARKUP_BYTES
from model.data.storage.base import SIDECAR_DIRECTORY, LabelStorage
from model.data.text.sniffing import read_file_prefix
from model.data.types import ClassReference, DocumentKey, Documents, Problem
from model.errors import FileError, ProgressCallback, wrap_os_errors
from model.files import atomic_write_bytes, read_bytes
from model.images import read_image_header
from model.images.writing import WRITABLE_SUFFIXES

_SNIFFED_FILE_COUNT = 20
# CVAT writes an empty file for every frame, so the first files with rows can be far apart.
_MAX_SAMPLED_FILES = 2_000
# LabelMe's own class lists begin with these entries, which are not classes.
_PLACEHOLDER_NAMES = ("__ignore__", "_background_")


def detect_per_image_labels(
    label_format: LabelFormat,
    listing: DatasetListing,
    files: list[str],
    *,
    codec: LabelCodec,
    signature: Pattern[bytes] | None = None,
    default_label_directory: str = "annotations",
    max_file_bytes: int = MAX_MARKUP_BYTES,
    storage_type: type[PerImageStorage] | None = None,
) -> FormatMatch:
    """Implement `LabelFormat.detect` for a format with one file per image.

    The format is present if any of the first few label files is empty or matches `signature`, so that a
    corrupt file still counts. `default_label_directory` receives the first labels of a new dataset.
    """
    create_matcher = partial(
        LabelFileMatcher,
        listing.image_ids,
        suffix=label_format.suffix,
        default_label_directory=default_label_directory,
        select_image=partial(_select_declared_image, listing.root, codec, max_file_bytes),
    )
    matcher = create_matcher(files)
    if (
        listing.selected_file
        and listing.selected_file in files
        and not matcher.is_in_use(listing.selected_file)
    ):
        # The user opened another set of labels for the same images.
        directory = get_directory(listing.selected_file)
        matcher = create_matcher(
            [file for file in files if get_directory(file) == directory], is_explicit=True
        )
    sampled_files = islice(matcher.iter_label_files(), _SNIFFED_FILE_COUNT)
    prefixes = (read_file_prefix(listing.root / file).strip() for file in sampled_files)
    is_present = any(not prefix or signature is None or signature.search(prefix) for prefix in prefixes)

    def open_labels(has_indexed_labels: bool, progress: ProgressCallback) -> OpenedLabels:
        candidates = islice(matcher.iter_label_files(), _MAX_SAMPLED_FILES)
        samples = filter(None, (read_file_prefix(listing.root / file).strip() for file in candidates))
        storage = (storage_type or PerImageStorage)(
            listing,
            label_format,
            codec=codec.adapt_to_dataset(list(islice(samples, _SNIFFED_FILE_COUNT))),
            matcher=matcher,
            has_indexed_labels=has_indexed_labels,
            max_file_bytes=max_file_bytes,
        )
        return OpenedLabels(
            storage,
            listing.image_ids,
            lambda: set(files) - matcher.unmatched_files,
            reads_class_lists=label_format.class_reference is ClassReference.INDEX,
        )

    return FormatMatch(files if is_present else [], len(files), open_labels)


def _select_declared_image(
    root: Path, codec: LabelCodec, max_file_bytes: int, file: str, image_ids: list[str]
) -> str | None:
    """Return the one of `image_ids` that has the name, or else the size, that the label `file` states."""
    candidates = image_ids
    with suppress(FileError, ParseError):
        document = codec.parse_document(read_bytes(root / file, max_file_bytes))
        name = casefold_name(get_file_name(document.declared_name.strip().replace("\\", "/")))
        named = [image_id for image_id in image_ids if casefold_name(get_file_name(image_id)) == name]
        candidates = named or image_ids
        if len(candidates) > 1 and (size := document.declared_size):
            candidates = [other for other in candidates if read_image_header(root / other).size == size]
        if len(candidates) > 1 and named:
            return PathResolver(candidates).resolve_path(document.declared_name, file)
    if len(candidates) > 1:
        # Labeling tools read the JPEG that was converted from a HEIC photo, not the original beside it.
        candidates = [other for other in candidates if other.lower().endswith(WRITABLE_SUFFIXES)]
    return candidates[0] if len(candidates) == 1 else None


class PerImageStorage(LabelStorage):
    """Stores each document as a whole file."""

    def __init__(
        self,
        listing: DatasetListing,
        label_format: LabelFormat,
        *,
        codec: LabelCodec,
        matcher: LabelFileMatcher,
        has_indexed_labels: bool,
        max_file_bytes: int,
    ) -> None:
        self.root = listing.root
        self.format = label_format.name
        self.class_reference = label_format.class_reference
        self.has_labels = matcher.has_files
        self._codec = codec
        self._matcher = matcher
        self._max_file_bytes = max_file_bytes
        self._assign_class_lists(listing, has_indexed_labels)
        class_files = [key.file for key in self.class_list_keys]
        self._reserved_files = set(map(casefold_name, (*class_files, *listing.reserved_files)))

    def get_document_key(self, image_id: str) -> DocumentKey:
        file = self._matcher.get_label_file(image_id)
        # The image `train.jpg` must not use the image list `train.txt` as its label file.
        return DocumentKey(
            image_id + get_suffix(file) if casefold_name(file) in self._reserved_files else file
        )

    def get_codec(self, key: DocumentKey) -> LabelCodec:
        return self._codec

    def read_document(self, key: DocumentKey) -> bytes | None:
        return self._read_file(self.root / key.file)

    def read_backup(self, key: DocumentKey, backup_path: Path) -> bytes | None:
        return self._read_file(backup_path)

    def write_documents(self, documents: Documents) -> None:
        for key, content in documents.items():
            path = self.root / key.file
            if content is not None:
                atomic_write_bytes(path, content)
            else:
                with wrap_os_errors(path):
                    path.unlink(missing_ok=True)

    def parse_class_lists(self, documents: Documents) -> list[str]:
        names = self._parse_names(documents)
        if self.uses_class_indices:
            return names
        return [name for name in names if name not in _PLACEHOLDER_NAMES]

    def update_class_lists(
        self, documents: Documents, classes: Sequence[str], new_names: Sequence[str | None]
    ) -> Documents:
        names = [name for name in new_names if name is not None]
        known_names = set(classes)
        updated: Documents = {}
        for key, content in documents.items():
            # Entries that are not classes of the dataset, such as placeholders, stay in the file.
            other_names = []
            if not self.uses_class_indices:
                other_names = [name for name in self._parse_names({key: content}) if name not in known_names]
            updated[key] = self._replace_names(key, content, other_names + names)
        return updated

    def get_edit_error(self, image_id: str) -> str | None:
        if group := self._matcher.collisions.get(image_id):
            return f"{group[0]} and {group[1]} share a label file; rename one and reopen the dataset"
        return None

    def find_problems(self) -> list[Problem]:
        return list(self._matcher.iter_problems())

    def _assign_class_lists(self, listing: DatasetListing, has_indexed_labels: bool) -> None:
        """Set `class_list_keys` to the class lists that class edits must update."""
        if self.uses_class_indices:
            class_files = listing.class_files or ["classes.txt"]
        else:
            class_files = [file for file in listing.class_files if is_class_list(get_file_name(file))]
            # Editing a list that another format's rows index would change the classes of those rows.
            if has_indexed_labels or not class_files:
                class_files = [f"{SIDECAR_DIRECTORY}/classes.txt"]
        self.class_list_keys = list(map(DocumentKey, class_files))

    def _parse_names(self, documents: Documents) -> list[str]:
        """Return the longest list of names in `documents`, or numbers if they only give a class count."""
        configs = []
        for key, content in documents.items():
            try:
                configs.append(parse_config(key.file, content or b""))
            except ParseError as error:
                raise FileError(self.root / key.file, str(error)) from None
        names: list[str] = max((config.names or [] for config in configs), key=len, default=[])
        return list(names or map(str, range(max((config.class_count for config in configs), default=0))))

    def _replace_names(self, key: DocumentKey, content: bytes | None, names: list[str]) -> bytes:
        path = self.root / key.file
        if not path.is_relative_to(self.root):
            cause = f"it is outside the dataset in {self.root}, so it is read-only; use a text editor"
            raise FileError(path, cause)
        try:
            return replace_class_names(key.file, content, names)
        except ParseError as error:
            raise FileError(path, str(error)) from None

    def _read_file(self, path: Path) -> bytes | None:
        """Return the content of `path`, or None if it does not exist. A dangling symlink is an error."""
        try:
            return read_bytes(path, self._max_file_bytes)
        except FileError as error:
            if isinstance(error.__cause__, FileNotFoundError | NotADirectoryError) and not path.is_symlink():
                return None
            raise
