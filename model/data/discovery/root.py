"""Find a dataset's root directory from any directory inside it."""

import os
from pathlib import Path

from model.data.discovery.scanning import (
    declares_classes,
    find_dataset_configs,
    find_label_formats,
    has_label_directory,
    has_sidecar,
    is_user_directory,
    iter_label_files,
    iter_subtree,
    scan_directory,
)
from model.data.formats.base import LabelFormat
from model.data.formats.writer import UNSPLIT
from model.data.layout.naming import (
    get_matching_key,
    get_stem,
    infer_directory_split,
    is_image_directory_name,
    is_label_directory_name,
)
from model.data.storage.sidecar import read_state
from model.data.text.sniffing import read_file_prefix
from model.data.types import ClassReference
from model.images import is_image_file

_MAX_LAYOUT_DEPTH = 5
_MAX_SUBDIRECTORY_DEPTH = 8
_MAX_PROBED_IMAGES = 300


def find_dataset_root(directory: Path) -> Path | None:
    """Return the ancestor of `directory` that is its dataset's root, or None if it is a root itself."""
    root = find_layout_root(directory)
    for ancestor in (root or directory).parents[:_MAX_SUBDIRECTORY_DEPTH]:
        if is_user_directory(ancestor):
            break
        if _is_part_of(root or directory, ancestor):
            root = ancestor
    return root


def find_layout_root(directory: Path) -> Path | None:
    """Return the root that conventional directory names imply, as `ds` is for `ds/images/train`."""
    root = None
    formats = find_label_formats(directory)
    has_labels = bool(formats or read_file_prefix(directory / "_annotations.coco.json"))
    current = directory
    for _ in range(_MAX_LAYOUT_DEPTH):
        parent = current.parent
        if parent == current or has_sidecar(current):
            break
        name = current.name
        has_role_name = is_image_directory_name(name) or is_label_directory_name(name)
        if has_role_name and _has_images_and_labels(current):
            # A whole dataset can be in a directory named `labels` or `photos`.
            return root if current == directory else current
        if has_role_name or infer_directory_split(name) or name == UNSPLIT:
            if _is_root(parent, current, child_has_labels=has_labels or root is not None):
                root = parent
        elif root or declares_classes(current) or has_label_directory(current):
            break
        elif not any(is_image_directory_name(ancestor.name) for ancestor in current.parents[:3]):
            # A Darknet dataset keeps images and labels together in a directory of any name.
            has_indexed_labels = any(other.class_reference is ClassReference.INDEX for other in formats)
            return (
                parent if current == directory and has_indexed_labels and declares_classes(parent) else None
            )
        current = parent
    return root


def _is_part_of(directory: Path, ancestor: Path) -> bool:
    """Return whether `ancestor` is a dataset, and `directory` is not a separate dataset stored inside it."""
    prefix = directory.relative_to(ancestor).as_posix() + "/"
    is_edited = has_sidecar(ancestor)
    if is_edited and any(name.startswith(prefix) for _, name in read_state(ancestor)[0]):
        return True
    if not is_edited and not declares_classes(ancestor, include_model_names=False):
        return not _is_self_contained(directory) and _has_labels_that_list(ancestor, prefix)
    subtree = list(iter_subtree(directory))
    if any(map(_is_self_contained, subtree)):
        return False
    formats: set[LabelFormat] = set().union(*map(find_label_formats, subtree))
    if any(label_format.is_multi_image for label_format in formats):
        return False
    other_directories = list(
        iter_subtree(ancestor, lambda path: path == directory or _is_self_contained(path))
    )
    if not (is_edited or formats or declares_classes(ancestor, include_names_files=False)):
        # Downloaded models leave `.names` files anywhere, so only labels of these images show a relation.
        return _has_labels_for(other_directories, subtree)
    ancestor_formats: set[LabelFormat] = set().union(*map(find_label_formats, other_directories))
    if not ancestor_formats:
        # An unrelated class list above a directory of images is not enough.
        return is_edited and not formats
    return formats <= ancestor_formats


def _has_labels_for(label_directories: list[Path], image_directories: list[Path]) -> bool:
    """Return whether a file in `label_directories` is named like the labels of one of the first images."""
    entries = (entry for directory in image_directories for entry in scan_directory(directory))
    stems = [get_stem(entry.name) for entry in entries if is_image_file(entry.name)][:_MAX_PROBED_IMAGES]
    return any(
        os.path.lexists(directory / f"{stem}{label_format.suffix}")
        for directory in label_directories
        for label_format in find_label_formats(directory)
        for stem in stems
    )


def _is_self_contained(directory: Path) -> bool:
    return has_sidecar(directory) or declares_classes(directory)


def _has_labels_that_list(directory: Path, path_prefix: str) -> bool:
    """Return whether a label file in `directory` lists images whose paths start with `path_prefix`."""
    quoted_prefix = b'"' + os.fsencode(path_prefix)
    label_files = iter_label_files(scan_directory(directory))
    return any(quoted_prefix in read_file_prefix(path) for _, path in label_files)


def _has_images_and_labels(directory: Path) -> bool:
    names = [entry.name for entry in scan_directory(directory) if entry.is_dir()]
    return any(map(is_image_directory_name, names)) and any(map(is_label_directory_name, names))


def _is_root(directory: Path, child: Path, child_has_labels: bool) -> bool:
    """Return whether the siblings of `child` show that `directory` is a dataset root."""
    siblings = [entry for entry in scan_directory(directory) if entry.name != child.name]
    directory_names = [entry.name for entry in siblings if entry.is_dir()]
    has_split_directory = any(map(infer_directory_split, directory_names))
    if find_dataset_configs(siblings) or any(map(is_label_directory_name, directory_names)):
        return True
    child_key = get_matching_key(f"{child.name}/")
    if child_key and any(get_matching_key(f"{name}/") == child_key for name in directory_names):
        return True
    has_image_directory = has_split_directory or any(map(is_image_directory_name, directory_names))
    if is_label_directory_name(child.name) and has_image_directory:
        return True
    if any(label_format.is_multi_image for label_format, _ in iter_label_files(siblings)):
        return True
    # An unrelated class list above a directory of unlabeled images is not enough.
    return child_has_labels and (has_split_directory or declares_classes(directory))
