"""Storage for a COCO dataset, which has one file or one file per split."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import count
from pathlib import Path

from model.data.codec import ParseError
from model.data.formats.base import LabelFormat
from model.data.formats.coco.categories import edit_categories, parse_categories
from model.data.formats.coco.codec import CocoCodec, normalize_id
from model.data.formats.coco.file import CocoFile, NotCocoError
from model.data.layout.naming import get_directory, infer_directory_split, infer_file_split, is_trainval_file
from model.data.layout.path_resolver import PathResolver
from model.data.storage.base import LabelStorage
from model.data.text.json_edit import parse_json
from model.data.types import CATEGORIES_KEY, CocoIds, DocumentKey, Documents, Problem
from model.errors import FileError, ProgressCallback, ignore_progress
from model.images import find_images


class CocoStorage(LabelStorage):
    """Stores each document as a part of the COCO file that lists its image."""

    is_multi_image = True

    def __init__(
        self,
        root: Path,
        label_format: LabelFormat,
        files: Sequence[str],
        image_ids: Sequence[str],
        progress: ProgressCallback,
    ) -> None:
        """Read `files`. One that is not COCO, or that repeats per-split files, is skipped as a problem."""
        self.root = root
        self.format = label_format.name
        self.class_reference = label_format.class_reference
        self._files: dict[str, CocoFile] = {}
        self._codecs: defaultdict[str, CocoCodec] = defaultdict(CocoCodec)
        self._file_by_image: dict[str, str] = {}
        self._file_by_directory: dict[str, str] = {}
        self._skipped_files: list[Problem] = []
        self._write_lock = threading.Lock()
        resolver = PathResolver(image_ids)
        for file in sorted(files, key=_may_span_splits):
            try:
                resolve_image = partial(resolver.resolve_path, referrer=file)
                coco_file = CocoFile(root, file, resolve_image, self._codecs[file], progress)
                self._check_not_redundant(coco_file)
                self._register_file(coco_file)
            except NotCocoError as error:
                self._skipped_files.append(Problem(file, error.cause))
        if not self._files:
            raise NotCocoError(root / self._skipped_files[0].file, self._skipped_files[0].message)
        self.class_list_keys = [DocumentKey(file, CATEGORIES_KEY) for file in self._files]

    def get_split_assignments(self) -> dict[str, str]:
        splits = {file: infer_file_split(file) for file in self._files}
        return {image_id: split for image_id, file in self._file_by_image.items() if (split := splits[file])}

    def is_listed(self, image_id: str) -> bool:
        """Return whether any opened file has an entry for the image."""
        return image_id in self._file_by_image

    def get_document_key(self, image_id: str) -> DocumentKey:
        file = (
            self._file_by_image.get(image_id)
            or self._file_by_directory.get(get_directory(image_id))
            or self._find_nearest_file(image_id)
        )
        return DocumentKey(file, image_id)

    def get_codec(self, key: DocumentKey) -> CocoCodec:
        return self._codecs[key.file]

    def read_document(self, key: DocumentKey) -> bytes | None:
        coco_file = self._files[key.file]
        if key.part in coco_file.ambiguous_images:
            raise FileError(coco_file.path, coco_file.ambiguous_images[key.part])
        return coco_file.read_document(key.part)

    def read_backup(self, key: DocumentKey, backup_path: Path) -> bytes | None:
        return self._load_file(key.file, backup_path).read_document(key.part)

    def write_documents(self, documents: Documents) -> None:
        file = next(iter(documents)).file
        with self._write_lock:
            self._files[file].write_documents({key.part: content for key, content in documents.items()})

    def is_stale(self, file: str) -> bool:
        return not self._write_lock.locked() and self._files[file].is_stale()

    def reload_if_stale(self, file: str) -> bool:
        # During a save the file briefly differs from its signature, which is not an external change.
        if not self._write_lock.acquire(blocking=False):
            return False
        try:
            if is_stale := self._files[file].is_stale():
                self._register_file(self._load_file(file, self.root / file))
            return is_stale
        finally:
            self._write_lock.release()

    def parse_class_lists(self, documents: Documents) -> list[str]:
        names: list[str] = []
        for key, content in documents.items():
            names_by_id = {
                normalize_id(coco_id): name for coco_id, name in self._parse_categories(key, content)
            }
            sorted_ids = sorted(names_by_id, key=lambda coco_id: (isinstance(coco_id, str), coco_id))
            names += (names_by_id[coco_id] for coco_id in sorted_ids)
        return list(dict.fromkeys(names))

    def set_class_documents(self, documents: Documents) -> None:
        for key, content in documents.items():
            self._codecs[key.file].set_categories(self._parse_categories(key, content))

    def update_class_lists(
        self, documents: Documents, classes: Sequence[str], new_names: Sequence[str | None]
    ) -> Documents:
        renames = dict(zip(classes, new_names, strict=False))
        categories = [item for codec in self._codecs.values() for item in codec.category_names.items()]
        existing_ids = {name: coco_id for coco_id, name in categories}
        max_id = max((coco_id for coco_id, _ in categories if isinstance(coco_id, int)), default=0)
        updated: Documents = {}
        for key, content in documents.items():
            codec = self._codecs[key.file]
            unused_ids = count(max_id + 1)
            used_ids = set(codec.category_names)
            present_names = {renames.get(name, name) for name in codec.category_ids}
            added = []
            for name in new_names[len(classes) :]:
                if name is not None and name not in present_names:
                    # A class has the same id in every file where that id is free.
                    coco_id = existing_ids.get(name)
                    if not isinstance(coco_id, int) or coco_id in used_ids:
                        coco_id = next(unused_ids)
                    used_ids.add(coco_id)
                    added.append((coco_id, name))
            updated[key] = edit_categories(content or b"[]", renames, added)
        return updated

    def has_class(self, key: DocumentKey, name: str) -> bool:
        return name in self._codecs[key.file].category_ids

    def iter_indexed_class_ids(self, classes: Sequence[str]) -> Iterator[tuple[str, tuple[int, ...]]]:
        class_ids = {name: class_id for class_id, name in enumerate(classes)}
        for file, coco_file in self._files.items():
            categories = self._codecs[file].category_names.items()
            yield from coco_file.iter_class_ids(
                {coco_id: class_ids.get(name, -1) for coco_id, name in categories}
            )

    def get_coco_ids(
        self, read_document: Callable[[DocumentKey], bytes | None], image_ids: Sequence[str]
    ) -> dict[str, CocoIds]:
        ids_by_file = {
            key.file: CocoIds({}, dict(self._parse_categories(key, read_document(key))))
            for key in self.class_list_keys
        }
        for image_id in image_ids:
            key = self.get_document_key(image_id)
            with suppress(FileError, ParseError):
                entry = parse_json((read_document(key) or b"{}").partition(b"\0")[0].decode(errors="replace"))
                if isinstance(entry.get("id"), int | float | str):
                    ids_by_file[key.file].images[image_id] = entry["id"]
        return ids_by_file

    def find_problems(self) -> list[Problem]:
        return self._skipped_files + [problem for file in self._files.values() for problem in file.problems]

    def _parse_categories(self, key: DocumentKey, content: bytes | None) -> list[tuple[int | str, str]]:
        try:
            return parse_categories(content or b"[]")
        except ParseError as error:
            raise FileError(self.root / key.file, str(error)) from None

    def _load_file(self, file: str, path: Path) -> CocoFile:
        """Read the current or backup version of `file` from `path`."""
        resolve_image = partial(PathResolver(find_images(self.root)).resolve_path, referrer=file)
        relative_path = path.relative_to(self.root).as_posix()
        return CocoFile(self.root, relative_path, resolve_image, self._codecs[file], ignore_progress)

    def _check_not_redundant(self, coco_file: CocoFile) -> None:
        """Raise `NotCocoError` for a combined file whose images are also in per-split files."""
        shared_images = self._file_by_image.keys() & coco_file.entry_indices.keys()
        other_files = {self._file_by_image[image_id] for image_id in shared_images}
        if other_files and _may_span_splits(coco_file.file) and not any(map(_may_span_splits, other_files)):
            cause = f"it is not used, because {min(other_files)} labels the same images; open it to use it"
            raise NotCocoError(coco_file.path, cause)

    def _register_file(self, coco_file: CocoFile) -> None:
        """Make `coco_file` the owner of its images. Raise `FileError` if another file lists one of them."""
        file = coco_file.file
        for image_id in coco_file.entry_indices:
            if (other_file := self._file_by_image.setdefault(image_id, file)) != file:
                cause = f"both this file and {other_file} label {image_id}; open one of the two files"
                raise FileError(coco_file.path, cause)
        for directory in set(map(get_directory, coco_file.entry_indices)):
            if directory not in self._file_by_directory or infer_file_split(file) == "train":
                self._file_by_directory[directory] = file
        self._codecs[file].template_row = coco_file.template_row
        self._codecs[file].image_directory = coco_file.image_directory
        self._files[file] = coco_file

    def _find_nearest_file(self, image_id: str) -> str:
        """Choose the file for an image in an unlisted directory: by deepest ancestor, then by split."""
        split = infer_directory_split(get_directory(image_id)) or "train"

        def score_file(file: str) -> tuple[int, bool]:
            directory = get_directory(file)
            return len(directory) if image_id.startswith(directory) else 0, infer_file_split(file) == split

        return max(self._files, key=score_file)


def _may_span_splits(file: str) -> bool:
    return is_trainval_file(file) or infer_file_split(file) is None
